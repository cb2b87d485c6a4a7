"""Checks, then times, a block reduction on our simulator and on numba's. Needs numba, and no GPU.

python benchmarks/simulator.py
"""

import multiprocessing
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np

import tenorite as tn

BLOCK = 256
WARPS = BLOCK // 32
ROUNDS = 3


class Result(NamedTuple):
    rate: float
    """Threads simulated each second."""
    seconds: float
    megabytes: float


def warp_sum(value):
    for distance in (16, 8, 4, 2, 1):
        value += tn.warp.shuffle_xor(value, distance)
    return value


@tn.kernel
def with_shuffles(x, sums):
    partial = tn.shared(WARPS, tn.f32)
    warp, lane = divmod(tn.thread_idx.x, 32)
    value = warp_sum(x[tn.global_idx.x])
    if lane == 0:
        partial[warp] = value
    tn.barrier()
    if warp == 0:
        value = warp_sum(partial[lane] if lane < WARPS else 0.0)
        if lane == 0:
            sums[tn.block_idx.x] = value


def make_numba_kernel():
    """Return the kernel for numba's simulator, which has no warp operations."""
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda still uses it
    global cuda  # the simulator swaps this global for each thread's own
    from numba import cuda, float32

    @cuda.jit
    def kernel(x, sums):
        partial, t = cuda.shared.array(BLOCK, float32), cuda.threadIdx.x
        partial[t] = x[cuda.grid(1)]
        cuda.syncthreads()
        half = BLOCK // 2
        while half:
            if t < half:
                partial[t] += partial[t + half]
            cuda.syncthreads()
            half //= 2
        if t == 0:
            sums[cuda.blockIdx.x] = partial[0]

    return kernel


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )


def measure(is_ours, threads):
    """Return the first launch's time, the median time of the rest, and the peak memory."""
    kernel, timings = with_shuffles if is_ours else make_numba_kernel(), []
    tn.use_device("sim")
    for blocks in (1, *[threads // BLOCK] * ROUNDS):
        x = np.random.default_rng().random(blocks * BLOCK, np.float32)
        sums = np.full(blocks, np.nan, np.float32)
        start = time.perf_counter()
        kernel[blocks, BLOCK](x, sums)
        timings.append(time.perf_counter() - start)
        np.testing.assert_allclose(sums, x.reshape(blocks, -1).sum(1, np.float64), rtol=1e-5)
    return timings[0], statistics.median(timings[1:]), peak_megabytes()


def main():
    os.environ.pop("TENORITE_SIM_SKIP", None)
    print(
        f"{'simulator':<10}{'threads':>12}{'first, s':>10}{'s':>8}{'threads/s':>12}{'peak MB':>9}"
    )
    results = []
    for is_ours, threads in ((False, 2**11), (True, 2**20), (True, 10 * 2**20)):
        # Each runs in a new process, so that its peak memory is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            first, seconds, memory = pool.submit(measure, is_ours, threads).result()
        name, rate = "tenorite" if is_ours else "numba", threads / seconds
        print(f"{name:<10}{threads:12,}{first:10.2f}{seconds:8.2f}{rate:12,.0f}{memory:9.0f}")
        results.append(Result(rate, seconds, memory))
    peer, small, large = results
    print(f"ours over numba's: {small.rate / peer.rate:,.0f} times")
    print(f"at ten times the size: {large.seconds / small.seconds:.1f} times the time, ", end="")
    print(f"{large.megabytes / small.megabytes:.1f} times the memory")


if __name__ == "__main__":
    main()
