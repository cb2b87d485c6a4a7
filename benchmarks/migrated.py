"""Runs the programs of examples/numba_programs under numba-cuda, and with their imports changed.

python benchmarks/migrated.py [NAME ...]   # needs a GPU, torch, Triton, CuPy and numba-cuda
"""

import re
import statistics
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = str(ROOT), str(ROOT / "examples" / "numba_programs")

import numpy as np
import torch
from check import NAMES, PATHS, assert_agree
from launch import launch_microseconds

import tenorite as tn

np.row_stack = np.vstack  # which numba-cuda still uses

ROUNDS = 3

ADD = """
from numba import cuda

@cuda.jit
def add(a, b, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] + b[i]
"""


def load_both(source):
    """Load `source` twice: with its imports changed to ours, and as it is, for numba-cuda."""
    changed = re.sub("^from numba", "from tenorite.compat.numba", source, flags=re.M)
    return tn.from_source(changed), tn.from_source(source)


def run_profiled(program):
    """Run a program, and return its results and the milliseconds spent in its kernels."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        results = program.run(program.LARGE)
        torch.cuda.synchronize()
    kernel_times = [
        event.device_time
        for event in profile.events()
        if event.device_type.name == "CUDA" and not event.name.startswith(("Memcpy", "Memset"))
    ]
    return results, sum(kernel_times) / 1e3


def compare(name):
    """Check that the two versions agree, and return the median kernel time of each."""
    programs = load_both(PATHS[name].read_text())
    times = []
    for _ in range(ROUNDS):
        results, milliseconds = zip(*map(run_profiled, programs), strict=True)
        times.append(milliseconds)
    assert_agree(*results)
    return [*map(statistics.median, zip(*times, strict=True))]


def launch_case(module):
    a, b = np.random.default_rng().random((2, 1024), np.float32)
    arrays, add = [*map(module.cuda.to_device, (a, b, 0 * a))], module.add
    add[4, 256](*arrays)
    np.testing.assert_array_equal(arrays[2].copy_to_host(), a + b)
    return lambda a, b, out: add[4, 256](a, b, out), arrays


def main():
    from numba.cuda import config

    config.CUDA_LOW_OCCUPANCY_WARNINGS = 0  # which would slow its launches
    print(f"{torch.cuda.get_device_name()}, milliseconds in kernels")
    print(f"{'program':<22}{'ours':>9}{'numba':>9}{'ratio':>7}")
    ratios, wrong = [], []
    for name in sys.argv[1:] or NAMES:
        try:
            ours, peer = compare(name)
        except AssertionError as error:
            wrong.append(name)
            print(f"{name} differs: {error}")
            continue
        ratios.append(ours / peer)
        print(f"{name:<22}{ours:9.3f}{peer:9.3f}{ratios[-1]:7.3f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")
    ours, peer = launch_microseconds(dict(enumerate(map(launch_case, load_both(ADD))))).values()
    print(f"a launch: {ours:.2f} against {peer:.2f} microseconds, or {ours / peer:.3f}")
    if wrong:
        sys.exit(f"these differ from numba-cuda: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
