"""Prints and plots the sweep's figures."""

import math
import statistics

from benchmarks.models.measure import OURS

BARS = {
    "matmul": (0.97, 0.8),
    "wide floats": (0, 0),
    "8 bits": (0.9, 0.9),
    "grouped": (0.9, 0.9),
    "attention": (0.97, 0.8),
    "backward": (0.8, 0.8),
    "windowed": (1, 1),
    "rows": (0.9, 0.9),
    "convolution": (0.8, 0),
    "bias and ReLU": (1.1, 0),
}
"""For each family, the least geometric mean and the least ratio that Tenorite aims for."""


def line(figures):
    text = f"{figures.family:<14}{figures.name:<54}"
    if seconds := figures.ours.get(OURS):
        rate = f"{figures.flops / seconds / 1e12:5.0f} TFLOP/s" if figures.flops else ""
        text += f"{1e6 * seconds:9.1f} µs{rate:>14}"
    if figures.baselines:
        name, seconds = min(figures.baselines.items(), key=lambda item: item[1])
        text += f"  {name:>13}{1e6 * seconds:9.1f} µs  {figures.ratio:.2f}"
    return "; ".join([text, *figures.faults])


def by_family(results):
    families = {name: [item for item in results if item.family == name] for name in BARS}
    return {name: members for name, members in families.items() if members}


def geometric_mean(members):
    ratios = [figures.ratio for figures in members]
    return statistics.geometric_mean(ratios) if all(ratios) else 0


def summary(results):
    for family, members in by_family(results).items():
        mean, worst = geometric_mean(members), min(members, key=lambda figures: figures.ratio)
        verdict = ", MISSED" * any(
            x < bar for x, bar in zip((mean, worst.ratio), BARS[family], strict=True)
        )
        yield (
            f"{family}, {len(members)} shapes: geometric mean {mean:.2f}, "
            f"worst {worst.ratio:.2f} ({worst.name}){verdict}"
        )


def plot(results, device, path):
    """Draw each shape's ratio as a bar, with a panel for each family."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import NullLocator

    families, columns = by_family(results), [[], [], []]
    for name in sorted(families, key=lambda name: -len(families[name])):
        min(columns, key=lambda column: sum(len(families[n]) + 3 for n in column)).append(name)
    plt.rcParams |= {"font.size": 7, "svg.fonttype": "none", "svg.hashsalt": "models"}
    figure = plt.figure(figsize=(14, 0.07 * len(results) + 2), layout="constrained")
    figure.suptitle(f"Tenorite's speed over that of torch's fastest back end, on an {device}")
    for names, part in zip(columns, figure.subfigures(1, len(columns)), strict=True):
        heights = [len(families[name]) + 1 for name in names] or [1]
        panels = part.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for name, axes in zip(names, panels, strict=False):
            members = families[name][::-1]
            ratios = [max(figures.ratio, 1e-2) for figures in members]
            colours = ["#b35806" if ratio < 1 else "#2166ac" for ratio in ratios]
            widths = [ratio - 1 for ratio in ratios]
            axes.barh([figures.name for figures in members], widths, left=1, color=colours)
            top = max(2, 2 ** math.ceil(math.log2(max(ratios))))
            ticks = [tick for tick in (0.5, 0.7, 1, 1.4, 2, 4, 8, 16) if tick <= top]
            title = f"{name}: {geometric_mean(members):.2f} in geometric mean"
            axes.set(xscale="log", xlim=(0.5, top), ylim=(-0.7, len(members) - 0.3), title=title)
            axes.set_xticks(ticks, [*map(str, ticks)])
            axes.xaxis.set_minor_locator(NullLocator())
            axes.axvline(1, color="black", linewidth=0.6)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
