"""`pipeline --time`: where the time of a compile goes."""

import time
from collections.abc import Callable

from tenorite import pipeline


def table(make_unit: Callable[[], pipeline.Unit]) -> str:
    """As for a launch: with no verifier, and after a first run that loads the tools."""
    pipeline.finish(make_unit())
    seconds, start = {}, time.perf_counter()
    unit = make_unit()
    unit.verify = False
    for stage in pipeline.run(unit):
        seconds[stage.name] = (now := time.perf_counter()) - start
        start = now
    seconds["total"] = total = sum(seconds.values())
    rows = (f"{name:<10}{1e3 * each:9.1f} ms{each / total:6.0%}" for name, each in seconds.items())
    return "\n".join(rows)
