"""Measures memory while a process compiles thousands of distinct kernels. Needs Linux, and no GPU.

python benchmarks/compile_memory.py [--kernels 5000] [--simulator]

It fails if LLVM's worker grows by more than 50 MB after the first tenth of the kernels.
"""

import argparse
import gc
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ["TENORITE_CACHE_MB"] = "0"

import numpy as np

import tenorite as tn
from tenorite.codegen.nvptx.backends import LLVMLITE

ALLOWED_MEGABYTES = 50
SOURCE = """
import math
import tenorite as tn

@tn.kernel
def kernel_{number}(a):
    a[0] = {function}(a[1]) * {number}.5
"""


def resident_megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def compile_kernel(number, simulated):
    function = "abs" if number % 10 else "math.exp"
    module = tn.from_source(SOURCE.format(number=number, function=function))
    kernel, array = getattr(module, f"kernel_{number}"), np.ones(2, np.float32)
    if simulated:
        with tn.use_device("sim"):
            kernel[1, 1](array)
    else:
        tn.compile(kernel, [array])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--kernels", type=int, default=5000)
    parser.add_argument("--simulator", action="store_true", help="launch them, and make no PTX")
    options = parser.parse_args()
    step, worker_sizes = options.kernels // 10, []
    print(f"{'kernels':>8}{'worker MB':>11}{'parent MB':>11}{'ms each':>9}")
    for first in range(0, 10 * step, step):
        start = time.perf_counter()
        for number in range(first, first + step):
            compile_kernel(number, options.simulator)
        milliseconds = (time.perf_counter() - start) / step * 1000
        gc.collect()
        worker_sizes.append(sum(resident_megabytes(worker.child.pid) for worker in LLVMLITE._idle))
        parent_size = resident_megabytes(os.getpid())
        print(
            f"{first + step:8}{worker_sizes[-1]:11.1f}{parent_size:11.1f}{milliseconds:9.1f}",
            flush=True,
        )
    sys.exit(max(worker_sizes) - worker_sizes[0] > ALLOWED_MEGABYTES)


if __name__ == "__main__":
    main()
