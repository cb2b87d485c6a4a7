"""Times the host's side of one launch with three arrays. Needs a GPU, torch, Triton and CuPy.

python benchmarks/launch.py [another checkout, whose package to time]
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = str(sys.argv[1] if sys.argv[1:] else ROOT), str(ROOT / "examples")

import cupy
import numpy as np
import torch
import triton
import triton.language as tl
from vecadd import vecadd

import tenorite as tn

N, BATCH, ROUNDS = 1024, 500, 60

CUDA = """
extern "C" __global__ void add(const float* a, const float* b, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = a[i] + b[i];
}
"""

HOST = f"""
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>
int main() {{
    float* p;
    if (cudaMalloc(&p, 12 * {N})) return 1;
    std::vector<double> times;
    for (int round = 0; round < {ROUNDS}; round++) {{
        cudaDeviceSynchronize();
        auto start = std::chrono::steady_clock::now();
        for (int k = 0; k < {BATCH}; k++) add<<<4, 256>>>(p, p + {N}, p + 2 * {N});
        std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - start;
        times.push_back(spent.count() / {BATCH});
    }}
    std::sort(times.begin(), times.end());
    printf("%f", times[{ROUNDS} / 2]);
    return cudaDeviceSynchronize();
}}
"""


TABLE = np.zeros(256, np.float32)
"""A table of 1 KiB, which each launch compares with the copy compiled into the kernel."""


@tn.kernel
def add_table(a: tn.Array[tn.f32], b: tn.Array[tn.f32], out: tn.Disjoint[tn.f32]):
    i = tn.global_idx.x
    if i < len(out):
        out[i] = a[i] + b[i] + TABLE[i % 256]


@triton.jit
def triton_add(a, b, out):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, tl.load(a + i) + tl.load(b + i))


def contenders():
    """Return each launch function with its arrays, after checking its result.

    Each is written as a user would write it, launch configuration included, and has its own output.
    """
    a, b = np.random.default_rng().random((2, N), np.float32)
    raw, prepared = cupy.RawKernel(CUDA, "add"), vecadd[4, 256]

    def case(to_device, launch):
        arrays = to_device(a), to_device(b), to_device(np.full(N, np.nan, np.float32))
        launch(*arrays)
        np.testing.assert_array_equal(tn.to_device(arrays[2]).numpy(), a + b)
        return launch, arrays

    def tensor(host):
        return torch.from_numpy(host).cuda()

    return {
        "CuPy RawKernel": case(cupy.asarray, lambda a, b, c: raw((4,), (256,), (a, b, c))),
        "Triton": case(tensor, lambda a, b, c: triton_add[(4,)](a, b, c)),
        "torch.add": case(tensor, lambda a, b, c: torch.add(a, b, out=c)),
        "ours, device arrays": case(tn.to_device, lambda a, b, c: vecadd[4, 256](a, b, c)),
        "ours, shape kept": case(tn.to_device, prepared),
        "ours, 1 KiB table": case(tn.to_device, lambda a, b, c: add_table[4, 256](a, b, c)),
        "ours, torch tensors": case(tensor, lambda a, b, c: vecadd[4, 256](a, b, c)),
        "ours, CuPy arrays": case(cupy.asarray, lambda a, b, c: vecadd[4, 256](a, b, c)),
    }


def launch_microseconds(cases):
    """Return the median time of each case's launch.

    The cases take turns, in batches too short to fill the GPU's queue.
    """
    times = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, (launch, (a, b, out)) in cases.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(BATCH):
                launch(a, b, out)
            times[name].append((time.perf_counter() - start) / BATCH * 1e6)
    return {name: statistics.median(samples) for name, samples in times.items()}


def cpp_launch_microseconds():
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "launch.cu")).write_text(CUDA + HOST)
        program = source.with_suffix("")
        subprocess.run(["nvcc", "-O2", "-arch=native", "-o", program, source], check=True)
        return float(subprocess.check_output([program]))


def main():
    times = launch_microseconds(contenders())
    if shutil.which("nvcc"):
        times["C++"] = cpp_launch_microseconds()
    print(f"{torch.cuda.get_device_name()}, microseconds a launch")
    for name, elapsed in times.items():
        print(f"{name:<22}{elapsed:6.2f}")
    for ours, peer in (("device arrays", "CuPy RawKernel"), ("torch tensors", "Triton")):
        print(f"{ours} over {peer}: {times[f'ours, {ours}'] / times[peer]:.2f}")


if __name__ == "__main__":
    main()
