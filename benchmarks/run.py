"""Checks our kernels, then times them beside PyTorch's. Needs a GPU and torch.

python benchmarks/run.py [NAME ...]
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = str(ROOT), str(ROOT / "examples")

import histogram
import matmul
import reduction
import relu
import softmax
import vecadd

import tenorite as tn

try:
    import torch
except ImportError:
    sys.exit("the benchmarks need PyTorch with CUDA: pip install torch")

N = 2**28
WARM_UP, ROUNDS = 5, 40


@dataclass
class Case:
    ours: Callable[[], object]
    peer: Callable[[], object]
    peer_name: str
    result: torch.Tensor
    """The tensor that our kernel writes."""
    reference: Callable[[], torch.Tensor]
    """A function that returns the right answer, in float64."""
    work: float
    """The number of bytes moved or of floating-point operations, as `unit` says."""
    unit: str = "GB/s"
    tolerance: float = 1e-6


def nan_tensor(*shape):
    """Return an output full of NaN, so that an element left unwritten fails the check."""
    return torch.full(shape, torch.nan, device="cuda")


def add_case(launch):
    a, b, out = torch.randn(N, device="cuda"), torch.randn(N, device="cuda"), nan_tensor(N)
    return Case(
        lambda: launch(a, b, out),
        lambda: torch.add(a, b, out=out),
        "torch.add",
        out,
        lambda: a.double() + b,
        12 * N,
    )


def relu_case():
    x, out, launch = torch.randn(N, device="cuda"), nan_tensor(N), relu.relu.over(N // relu.WIDTH)
    return Case(
        lambda: launch(x, out),
        lambda: torch.clamp(x, min=0, out=out),
        "torch.clamp",
        out,
        lambda: x.double().relu(),
        8 * N,
    )


def sum_case():
    x, total = torch.rand(N, device="cuda"), nan_tensor(1)
    launch = reduction.reduce_sum[tn.cdiv(N, reduction.TILE), reduction.THREADS]
    return Case(
        lambda: launch(x, total.zero_()),
        lambda: torch.sum(x),
        "torch.sum",
        total,
        lambda: x.double().sum(),
        4 * N,
        tolerance=1e-5,
    )


def histogram_case():
    data = torch.randint(256, (N,), dtype=torch.uint8, device="cuda")
    words, launch = torch.full((256,), -1, dtype=torch.int32, device="cuda"), histogram.histogram
    return Case(
        lambda: launch[4096, 256](data, words.zero_().view(torch.uint32)),
        lambda: torch.bincount(data, minlength=256),
        "torch.bincount",
        words,
        lambda: torch.bincount(data, minlength=256).double(),
        N,
        tolerance=0,
    )


def softmax_case():
    rows, cols = 65536, 4096
    x, out = torch.randn(rows, cols, device="cuda"), nan_tensor(rows, cols)
    launch = softmax.softmax[rows, softmax.THREADS]
    return Case(
        lambda: launch(x, out),
        lambda: torch.softmax(x, 1, out=out),
        "torch.softmax",
        out,
        lambda: x.double().softmax(1),
        8 * rows * cols,
    )


def matmul_case():
    n = 4096
    a, b, out = torch.randn(n, n, device="cuda"), torch.randn(n, n, device="cuda"), nan_tensor(n, n)
    launch = matmul.matmul.over(n, n)
    return Case(
        lambda: launch(a, b, out),
        lambda: torch.mm(a, b, out=out),
        "cuBLAS",
        out,
        lambda: a.double() @ b.double(),
        2 * n**3,
        "GFLOP/s",
        tolerance=1e-5,
    )


CASES = {
    "add": lambda: add_case(vecadd.vecadd4.over(N // 4)),
    "add-scalar": lambda: add_case(vecadd.vecadd.over(N)),
    "relu": relu_case,
    "sum": sum_case,
    "histogram": histogram_case,
    "softmax": softmax_case,
    "matmul": matmul_case,
}


def check(name, case):
    case.ours()
    tn.synchronize()
    reference = case.reference()
    error = ((case.result - reference).norm() / reference.norm()).item()
    if not error <= case.tolerance:
        sys.exit(f"{name} is wrong: its relative error is {error:.1e}, above {case.tolerance:.0e}")


def median_seconds(*contenders):
    """Return the median GPU time of each function.

    They take turns. Nothing waits between launches, so the host's time is not counted.
    """
    timings = [[] for _ in contenders]
    for _ in range(WARM_UP + ROUNDS):
        for run, events in zip(contenders, timings, strict=True):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            run()
            stop.record()
            events.append((start, stop))
    torch.cuda.synchronize()
    return [
        statistics.median(start.elapsed_time(stop) for start, stop in events[WARM_UP:]) / 1e3
        for events in timings
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}")
    names = parser.parse_args().names or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        sys.exit("the benchmarks need a GPU that PyTorch can use")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"{'kernel':<12}{'ours':>8}{'peer':>8}  {'':<9}{'ratio':>5}  peer")
    for name in names:
        case = CASES[name]()
        check(name, case)
        ours, peer = (case.work / seconds / 1e9 for seconds in median_seconds(case.ours, case.peer))
        print(
            f"{name:<12}{ours:8.0f}{peer:8.0f}  {case.unit:<9}{ours / peer:5.3f}  {case.peer_name}"
        )


if __name__ == "__main__":
    main()
