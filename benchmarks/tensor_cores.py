"""Times tn.ops.matmul and tn.ops.attention beside cuBLAS, cuDNN and torch's flash kernel.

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
"""The maximum relative error: the norm of the error over the norm of the result."""


def random_tensor(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype)


def measure_tflops(flops, *functions, rounds=5, duration=100):
    """Return each function's TFLOP/s. They take turns, to run at the same temperature and power."""
    times = [
        [do_bench(run, warmup=10, rep=duration, return_mode="median") for run in functions]
        for _ in range(rounds)
    ]
    return [flops / statistics.median(samples) / 1e9 for samples in zip(*times, strict=True)]


def check_error(run, out, exact):
    out.fill_(math.nan)
    run()
    error = ((out.double() - exact).norm() / exact.norm()).item()
    assert error < TOLERANCE[out.dtype], error
    return error


def compare(name, flops, ours, out, exact, peers, **timing_options):
    """Check and time `ours` beside its peers, and print one line.

    `peers` maps a name to a function, and the fraction of its speed that is our target.
    """
    error = check_error(ours, out, exact)
    our_rate, *peer_rates = measure_tflops(
        flops, ours, *(run for run, _ in peers.values()), **timing_options
    )
    line = f"{name:<34}{our_rate:6.1f} TFLOP/s, error {error:.0e}"
    for (peer, (_, bar)), rate in zip(peers.items(), peer_rates, strict=True):
        verdict = "" if bar is None else f" (bar {bar}{', MISSED' * (our_rate < bar * rate)})"
        line += f"; {peer} {rate:.1f}, ratio {our_rate / rate:.2f}{verdict}"
    print(line, flush=True)


def launch_with(choose, *arrays):
    """Return a function that launches the kernel that `choose` picks, not the default one."""
    *inputs, out = (host.as_operand("array", array) for array in arrays)

    def plan(schedule):
        choose(schedule, *schedule.given, None)

    return partial(host.run, "matmul", plan, inputs, [out])


def compare_matmul(name, a, b, bar=None, choose=None, **timing_options):
    exact = a.double() @ b.double()
    c, d = (torch.empty_like(exact, dtype=a.dtype) for _ in range(2))
    ours = launch_with(choose, a, b, c) if choose else partial(tn.ops.matmul, a, b, out=c)
    peers = {"cuBLAS": (partial(torch.matmul, a, b, out=d), bar)}
    compare(name, 2 * exact.numel() * a.shape[-1], ours, c, exact, peers, **timing_options)


def compare_fused(n):
    a, b, bias, c = (
        random_tensor(n, n),
        random_tensor(n, n) / n**0.5,
        random_tensor(n),
        random_tensor(n, n),
    )

    def epilogue(value, row, column):
        x = value + bias[column]
        return 0.5 * x * (1 + math.erf(x * math.sqrt(0.5)))

    exact = gelu(a.double() @ b.double() + bias.double())
    ours = partial(tn.ops.matmul, a, b, out=c, epilogue=epilogue)
    peers = {"torch": (lambda: gelu(a @ b + bias), 1)}
    compare(f"bf16 {n}, bias and GELU", 2 * n**3, ours, c, exact, peers)


def compare_matmuls():
    for n in (4096, 8192):
        a, b = random_tensor(n, n), random_tensor(n, n)
        compare_matmul(f"bf16 {n}", a, b, 0.97)
        compare_matmul(f"bf16 {n}, b transposed", a, b.T, 0.97)
        compare_fused(n)
    compare_matmul(
        "bf16 4096 by mma.sync",
        random_tensor(4096, 4096),
        random_tensor(4096, 4096),
        0.55,
        gemm.plan_pipelined,
    )
    a, b = (random_tensor(4096, 4096, dtype=torch.float32) for _ in range(2))
    compare_matmul("f32 4096", a, b, 0.80)


def shapes():
    """Time shapes that have no target speed, and the host's side of a call."""
    sizes = (512,) * 3, (1024,) * 3, (2048,) * 3, (16, 8192, 8192), (256, 256, 65536), (4095,) * 3
    for m, n, k in sizes:
        compare_matmul(
            f"bf16 {m} x {n} x {k}", random_tensor(m, k), random_tensor(k, n), rounds=3, duration=20
        )
    a, b = random_tensor(64, 512, 512), random_tensor(64, 512, 512)
    compare_matmul("bf16 64 batches of 512", a, b, rounds=3, duration=20)
    a, c = random_tensor(64, 64), random_tensor(64, 64)
    for name, call in ("tn.ops.matmul", tn.ops.matmul), ("torch.matmul", torch.matmul):
        seconds = min(timeit.repeat(partial(call, a, a, out=c), number=500, repeat=5)) / 500
        print(f"host time of {name}: {seconds * 1e6:.1f} µs")


def attention():
    for dim, causal, bars in (128, False, (0.85, 1.4)), (128, True, None), (64, False, None):
        q, k, v, out = (random_tensor(4, 16, 4096, dim) for _ in range(4))
        attend = partial(scaled_dot_product_attention, is_causal=causal)
        heads = zip(*(tensor.flatten(0, 1).double() for tensor in (q, k, v)), strict=True)
        exact = torch.stack([attend(*head) for head in heads]).view(q.shape)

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
    """Time each step of the tutorial in docs/gemm.md."""
    a, b, c = random_tensor(n, n), random_tensor(n, n), random_tensor(n, n)
    short, registers, specialised = (
        runpy.run_path(str(ROOT / f"examples/gemm/{name}.py"))
        for name in ("steps", "register_tiled", "warp_specialised")
    )
    launches, gpu = short["launches"](n, n), torch.cuda.get_device_properties(a.device)
    runs = {
        "1. A thread for each element": partial(launches["naive"], a, b, c),
        "2. Tiles in shared memory": partial(launches["tiled"], a, b, c),
        "3. Tiles in registers": partial(registers["launch"](n, n), a, b, c),
        "4. Tensor cores": partial(launches["by_warps"], a, b, c),
        "5. Copies ahead of time": launch_with(gemm.plan_pipelined, a, b, c),
        "6. TMA and wgmma": partial(launches["by_warpgroup"], a, b, c),
        "7. Specialised warps": partial(specialised["launch"](gpu.multi_processor_count), a, b, c),
        "cuBLAS": partial(torch.matmul, a, b, out=c),
    }
    exact = a.double() @ b.double()
    for run in runs.values():
        check_error(run, c, exact)
    results = dict(zip(runs, measure_tflops(2 * n**3, *runs.values(), rounds=3), strict=True))
    for name, rate in results.items():
        print(f"{name:<34}{rate:6.1f} TFLOP/s")
    return results


def plot(results, path):
    from matplotlib import pyplot, rcParams

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = pyplot.subplots(figsize=(7.5, 3.4), layout="constrained")
    colours = ["#76b900" if name == "cuBLAS" else "#3b6ea5" for name in results]
    axes.bar_label(axes.barh([*results], [*results.values()], color=colours), fmt="%.0f", padding=3)
    axes.set_xlabel(f"TFLOP/s for a bf16 product of 4096³, on an {torch.cuda.get_device_name()}")
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parts = {"gemm": compare_matmuls, "attention": attention, "shapes": shapes, "steps": steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part")
    parser.add_argument("--plot", help="where to draw the steps of docs/gemm.md")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    torch.backends.cuda.matmul.allow_tf32 = False
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}")
    for name in options.parts or parts:
        results = parts[name]()
        if results and options.plot:
            plot(results, options.plot)


if __name__ == "__main__":
    main()
