"""tn.ops.matmul and tn.ops.attention beside cuBLAS, cuDNN and torch's flash kernel.

python benchmarks/tensor_cores.py [gemm] [attention] [shapes] [steps] [--plot FILE]

It needs a Hopper GPU, torch and Triton; and for the plot, matplotlib.
"""

import argparse
import math
import runpy
import statistics
import sys
import timeit
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import gelu, scaled_dot_product_attention
from triton.testing import do_bench

import tenorite as tn
from tenorite.ops import gemm, host

TOLERANCE = {torch.bfloat16: 4e-3, torch.float16: 5e-4, torch.float32: 1e-5}
"""Of the error's norm over the result's."""


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype)


def rates(flops, *functions, rounds=5, duration=100):
    """TFLOP/s. They take turns, so that each meets the same temperature and power."""
    times = [
        [do_bench(each, warmup=10, rep=duration, return_mode="median") for each in functions]
        for _ in range(rounds)
    ]
    return [flops / statistics.median(each) / 1e9 for each in zip(*times, strict=True)]


def error_of(run, out, exact):
    out.fill_(math.nan)
    run()
    error = ((out.double() - exact).norm() / exact.norm()).item()
    assert error < TOLERANCE[out.dtype], error
    return error


def compare(name, flops, ours, out, exact, peers, **effort):
    """`peers` has each one's function, and the share of its speed that we must reach."""
    error = error_of(ours, out, exact)
    own, *others = rates(flops, ours, *(run for run, _ in peers.values()), **effort)
    line = f"{name:<34}{own:6.1f} TFLOP/s, error {error:.0e}"
    for (peer, (_, bar)), rate in zip(peers.items(), others, strict=True):
        verdict = "" if bar is None else f" (bar {bar}{', MISSED' * (own < bar * rate)})"
        line += f"; {peer} {rate:.1f}, ratio {own / rate:.2f}{verdict}"
    print(line, flush=True)


def by_kernel(choose, *arrays):
    return partial(host.launch, choose, [host.given("array", each) for each in arrays], None)


def product(name, a, b, bar=None, choose=None, **effort):
    exact = a.double() @ b.double()
    c, d = (torch.empty_like(exact, dtype=a.dtype) for _ in range(2))
    ours = by_kernel(choose, a, b, c) if choose else partial(tn.ops.matmul, a, b, out=c)
    peers = {"cuBLAS": (partial(torch.matmul, a, b, out=d), bar)}
    compare(name, 2 * exact.numel() * a.shape[-1], ours, c, exact, peers, **effort)


def fused(n):
    a, b, bias, c = random(n, n), random(n, n) / n**0.5, random(n), random(n, n)

    def epilogue(value, row, column):
        x = value + bias[column]
        return 0.5 * x * (1 + math.erf(x * math.sqrt(0.5)))

    exact = gelu(a.double() @ b.double() + bias.double())
    ours = partial(tn.ops.matmul, a, b, out=c, epilogue=epilogue)
    peers = {"torch": (lambda: gelu(a @ b + bias), 1)}
    compare(f"bf16 {n}, bias and GELU", 2 * n**3, ours, c, exact, peers)


def products():
    for n in (4096, 8192):
        a, b = random(n, n), random(n, n)
        product(f"bf16 {n}", a, b, 0.97)
        product(f"bf16 {n}, b transposed", a, b.T, 0.97)
        fused(n)
    product("bf16 4096 by mma.sync", random(4096, 4096), random(4096, 4096), 0.55, gemm.by_mma)
    a, b = (random(4096, 4096, dtype=torch.float32) for _ in range(2))
    product("f32 4096", a, b, 0.80)


def shapes():
    """Those with no bar."""
    sizes = (512,) * 3, (1024,) * 3, (2048,) * 3, (16, 8192, 8192), (256, 256, 65536), (4095,) * 3
    for m, n, k in sizes:
        product(f"bf16 {m} x {n} x {k}", random(m, k), random(k, n), rounds=3, duration=20)
    a, b = random(64, 512, 512), random(64, 512, 512)
    product("bf16 64 batches of 512", a, b, rounds=3, duration=20)
    a, c = random(64, 64), random(64, 64)
    for name, call in ("tn.ops.matmul", tn.ops.matmul), ("torch.matmul", torch.matmul):
        seconds = min(timeit.repeat(partial(call, a, a, out=c), number=500, repeat=5)) / 500
        print(f"host time of {name}: {seconds * 1e6:.1f} µs")


def attention():
    for dim, causal, bars in (128, False, (0.85, 1.4)), (128, True, None), (64, False, None):
        q, k, v, out = (random(4, 16, 4096, dim) for _ in range(4))
        attend = partial(scaled_dot_product_attention, is_causal=causal)
        heads = zip(*(each.flatten(0, 1).double() for each in (q, k, v)), strict=True)
        exact = torch.stack([attend(*each) for each in heads]).view(q.shape)

        def peer(backend, run=partial(attend, q, k, v)):  # noqa: B008
            with sdpa_kernel(backend):
                run()

        backends = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
        pairs = zip(backends.items(), bars or (None, None), strict=True)
        peers = {name: (partial(peer, backend), bar) for (name, backend), bar in pairs}
        ours = partial(tn.ops.attention, q, k, v, causal=causal, out=out)
        flops = 4 * q.numel() * 4096 // (2 if causal else 1)
        compare(f"attention, dim {dim}{', causal' * causal}", flops, ours, out, exact, peers)


def steps(n=4096):
    a, b, c = random(n, n), random(n, n), random(n, n)
    short = runpy.run_path(str(ROOT / "examples/gemm/steps.py"))["launches"](n, n)
    runs = {
        "1. A thread for each element": partial(short["naive"], a, b, c),
        "2. Tiles in shared memory": partial(short["tiled"], a, b, c),
        "3. Tiles in registers": by_kernel(gemm.by_registers, a, b, c),
        "4. Tensor cores": partial(short["by_warps"], a, b, c),
        "5. Copies ahead of time": by_kernel(gemm.by_mma, a, b, c),
        "6. TMA and wgmma": partial(short["by_warpgroup"], a, b, c),
        "7. Specialised warps": partial(tn.ops.matmul, a, b, out=c),
        "cuBLAS": partial(torch.matmul, a, b, out=c),
    }
    exact = a.double() @ b.double()
    for run in runs.values():
        error_of(run, c, exact)
    found = dict(zip(runs, rates(2 * n**3, *runs.values(), rounds=3), strict=True))
    for name, rate in found.items():
        print(f"{name:<34}{rate:6.1f} TFLOP/s")
    return found


def plot(found, path):
    from matplotlib import pyplot, rcParams

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = pyplot.subplots(figsize=(7.5, 3.4), layout="constrained")
    colours = ["#76b900" if name == "cuBLAS" else "#3b6ea5" for name in found]
    axes.bar_label(axes.barh([*found], [*found.values()], color=colours), fmt="%.0f", padding=3)
    axes.set_xlabel(f"TFLOP/s for a bf16 product of 4096³, on an {torch.cuda.get_device_name()}")
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parts = {"gemm": products, "attention": attention, "shapes": shapes, "steps": steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part")
    parser.add_argument("--plot", help="where to draw the steps of docs/gemm.md")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    torch.backends.cuda.matmul.allow_tf32 = False
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}")
    for name in options.parts or parts:
        found = parts[name]()
        if found and options.plot:
            plot(found, options.plot)


if __name__ == "__main__":
    main()
