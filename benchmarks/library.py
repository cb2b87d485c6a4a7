"""Checks and times tn.ops beside CUB, Triton and torch.

python benchmarks/library.py [bars] [others] [sweep] [--plot FILE]

It needs a GPU, torch, Triton and nvcc; and for the plot, matplotlib.
"""

import argparse
import ctypes
import math
import operator
import subprocess
import timeit
from functools import cache, partial
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from run import ROOT, median_seconds
from torch.nn import functional

import tenorite as tn

N, COLUMNS = 2**28, 4096
TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 4e-3}


class Case(NamedTuple):
    """One of our operators and the library's version of it, as functions of no arguments."""

    ours: object
    peer: object
    peer_name: str
    exact: object
    """A function that returns the right answer, in float64 where there is rounding."""
    nbytes: int
    """The minimum number of bytes that must be read and written."""


def random_tensor(*shape, dtype=torch.float32):
    if dtype.is_floating_point:
        return torch.randn(shape, device="cuda", dtype=dtype)
    return torch.randint(
        torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, device="cuda", dtype=dtype
    )


def nan_like(x):
    """Return an output full of NaN, so that an element left unwritten fails the check."""
    return torch.full_like(x, math.nan)


@cache
def cub_library():
    source, built = ROOT / "benchmarks/cub.cu", ROOT / "build/cub.so"
    if not built.exists() or built.stat().st_mtime < source.stat().st_mtime:
        built.parent.mkdir(exist_ok=True)
        options = "-O3", "-arch=native", "-shared", "-Xcompiler", "-fPIC"
        subprocess.run(["nvcc", *options, "-o", built, source], check=True)
    return ctypes.CDLL(str(built))


def prepare_cub(name, x):
    """Return a function that calls CUB. Its scratch space and result are allocated only once."""
    function, size, out = cub_library()[f"cub_{name}"], ctypes.c_size_t(), torch.empty_like(x)

    def call(scratch):
        pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, out))
        start = None if scratch is None else ctypes.c_void_p(scratch.data_ptr())
        if status := function(start, ctypes.byref(size), *pointers, len(x)):
            raise RuntimeError(f"CUB failed with error {status}")

    call(None)
    return partial(call, torch.empty(size.value, dtype=torch.uint8, device="cuda"))


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8, 16)], key=["WIDTH"])
@triton.jit
def row_softmax(x, out, WIDTH: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + offsets).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + offsets, weights / tl.sum(weights, 0))


def add_case(n):
    a, b = random_tensor(n), random_tensor(n)
    ours, peer = (
        partial(tn.ops.map, operator.add, a, b, out=(out := nan_like(a))),
        partial(torch.add, a, b, out=out),
    )
    return Case(ours, peer, "torch.add", lambda: a.double() + b, 12 * n)


def chain_case(n):
    a, b = random_tensor(n), random_tensor(n)

    def steps(x, y):
        return abs((x * y + 1) * 0.5 - y)

    ours = partial(tn.ops.map, steps, a, b)
    return Case(ours, partial(steps, a, b), "eager torch", lambda: steps(a.double(), b), 12 * n)


def sum_case(n):
    x = random_tensor(n) + 1
    return Case(
        partial(tn.ops.sum, x), prepare_cub("sum", x), "CUB", lambda: x.double().sum(), 4 * n
    )


def scan_case(n):
    x = random_tensor(n) + 1
    ours = partial(tn.ops.cumsum, x, out=nan_like(x))
    return Case(ours, prepare_cub("scan", x), "CUB", lambda: x.double().cumsum(0), 8 * n)


def sort_case(n, dtype=torch.int32):
    x = random_tensor(n, dtype=dtype)
    peer = prepare_cub(f"sort_{str(dtype).removeprefix('torch.')}", x)
    return Case(partial(tn.ops.sort, x), peer, "CUB", lambda: x.sort().values, 8 * n)


def softmax_case(n, dtype=torch.float32):
    x = random_tensor(n // COLUMNS, COLUMNS, dtype=dtype)
    ours = partial(tn.ops.softmax, x, out=(out := nan_like(x)))
    peer = partial(row_softmax[(len(x),)], x, out, COLUMNS)
    return Case(ours, peer, "Triton", lambda: x.double().softmax(1), 2 * x.nbytes)


def norm_case(n, name="layer_norm", dtype=torch.float32, columns=COLUMNS):
    x = random_tensor(n // columns, columns, dtype=dtype)
    weights = [random_tensor(columns, dtype=dtype) for _ in range(2 if name == "layer_norm" else 1)]

    def peer(x, *weights):
        return getattr(functional, name)(x, (columns,), *weights, eps=1e-5)

    def exact():
        return peer(*(tensor.double() for tensor in (x, *weights)))

    ours = partial(getattr(tn.ops, name), x, *weights)
    return Case(ours, partial(peer, x, *weights), "torch", exact, 2 * x.nbytes)


def sort_pairs_case(n, dtype):
    x, indices = random_tensor(n, dtype=dtype), torch.arange(n, device="cuda")
    peer = partial(torch.sort, x, stable=True)
    return Case(
        lambda: tn.ops.sort(x, indices)[1],
        peer,
        "torch",
        lambda: peer().indices,
        2 * (x.nbytes + indices.nbytes),
    )


def axis_sum_case(n, columns, axis):
    x = random_tensor(n // columns, columns)
    ours, peer = partial(tn.ops.sum, x, axis=axis), partial(torch.sum, x, axis)
    return Case(ours, peer, "torch", lambda: x.double().sum(axis), x.nbytes)


def broadcast_case(n):
    a, b = random_tensor(n // COLUMNS, COLUMNS), random_tensor(COLUMNS)
    ours, peer = partial(tn.ops.map, operator.add, a, b), partial(torch.add, a, b)
    return Case(ours, peer, "torch.add", lambda: a.double() + b, 8 * n)


BARS = {
    "map": (add_case, N, 0.98),
    "map of five steps": (chain_case, N, 3),
    "sum": (sum_case, N, 0.97),
    "scan": (scan_case, N, 0.95),
    "sort of i32": (sort_case, N // 4, 0.85),
    "sort of f32": (partial(sort_case, dtype=torch.float32), N // 4, 0.85),
    "softmax": (softmax_case, N, 0.97),
    "layer norm": (norm_case, N, 1.25),
}
"""For each name: the function that makes the case, its size, and the target speed ratio."""
OTHERS = {
    "map, with a row broadcast": (broadcast_case, N, None),
    "sum down 4,096 columns": (partial(axis_sum_case, columns=4096, axis=0), N, None),
    "sum of rows of 4,096": (partial(axis_sum_case, columns=4096, axis=1), N, None),
    "sum of rows of 100": (partial(axis_sum_case, columns=100, axis=1), N, None),
    "sort of i64, with indices": (partial(sort_pairs_case, dtype=torch.int64), N // 4, None),
    "softmax of bf16": (partial(softmax_case, dtype=torch.bfloat16), N, None),
    "layer norm of bf16": (partial(norm_case, dtype=torch.bfloat16), N, None),
    "layer norm, rows of 65,536": (partial(norm_case, columns=65536), N, None),
    "RMS norm": (partial(norm_case, name="rms_norm"), N, None),
}
SWEPT = "map", "sum", "scan", "sort of i32", "softmax", "layer norm"


def check_and_time(case):
    """Check our result, then return our time and the peer's."""
    result, exact = case.ours(), case.exact()
    if result.dtype == exact.dtype:
        assert torch.equal(result, exact)
    else:
        error = ((result - exact).norm() / exact.norm()).item()
        assert error < TOLERANCE[result.dtype], error
    return median_seconds(case.ours, case.peer)


def print_table(cases):
    for name, (make, n, bar) in cases.items():
        ours, peer = check_and_time(case := make(n))
        verdict = "" if bar is None else f" (bar {bar}{', MISSED' * (peer < bar * ours)})"
        rate = f"{ours * 1e3:6.3f} ms, {case.nbytes / ours / 1e9:4.0f} GB/s"
        other = f"{case.peer_name} {peer * 1e3:.3f} ms"
        print(f"{name:<28}{rate}; {other}, ratio {peer / ours:.3f}{verdict}")


def sweep():
    """Time each operator over a range of sizes.

    Returns, for each name, the peer's name and rows of (size, our time, the peer's time).
    """
    results = {}
    for name in SWEPT:
        make, max_size, _ = BARS[name]
        rows = [(n, *check_and_time(make(n))) for n in (max_size >> k for k in range(14, -1, -2))]
        results[name] = (case := make(COLUMNS)).peer_name, rows
        host = min(timeit.repeat(case.ours, number=100, repeat=5)) / 100
        ratios = ", ".join(f"2^{n.bit_length() - 1} {peer / ours:.2f}" for n, ours, peer in rows)
        print(f"{name:<12}{host * 1e6:4.0f} µs a small call; {ratios}")
    return results


def plot(results, path):
    from matplotlib import pyplot, rcParams

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, panels = pyplot.subplots(2, 3, figsize=(8.5, 5), layout="constrained")
    for axes, (name, (peer_name, rows)) in zip(panels.flat, results.items(), strict=True):
        sizes, *times = zip(*rows, strict=True)
        for label, colour, series in zip(
            ("Tenorite", peer_name), ("#3b6ea5", "#76b900"), times, strict=True
        ):
            axes.plot(sizes, [1e6 * time for time in series], ".-", color=colour, label=label)
        axes.set_xscale("log", base=2)
        axes.set(title=name, yscale="log")
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(f"Elements, on an {torch.cuda.get_device_name()}", size="medium")
    figure.supylabel("µs a call", size="medium")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parts = {
        "bars": partial(print_table, BARS),
        "others": partial(print_table, OTHERS),
        "sweep": sweep,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part")
    parser.add_argument("--plot", help="where to draw the sweep")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}")
    for name in options.parts or parts:
        if (results := parts[name]()) and options.plot:
            plot(results, options.plot)


if __name__ == "__main__":
    main()
