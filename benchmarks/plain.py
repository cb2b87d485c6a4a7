"""Times plainly written kernels, with checks on, beside unchecked CUDA C++ and numba-cuda.

python benchmarks/plain.py   # needs a GPU, torch, CuPy and numba-cuda
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np

import tenorite as tn

TILE = 16


@tn.kernel
def add(a, b, out):
    i, j = tn.global_idx.y, tn.global_idx.x
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = a[i, j] + b[i, j]


@tn.kernel
def stencil(a, out):
    i, j = tn.global_idx.y, tn.global_idx.x
    if 1 <= i < out.shape[0] - 1 and 1 <= j < out.shape[1] - 1:
        out[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@tn.kernel
def naive(a, b, out):
    i, j = tn.global_idx.y, tn.global_idx.x
    if i < out.shape[0] and j < out.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = total


@tn.kernel
def tiled(a, b, out):
    a_tile, b_tile = tn.shared((TILE, TILE), tn.f32), tn.shared((TILE, TILE), tn.f32)
    y, x, i, j = tn.thread_idx.y, tn.thread_idx.x, tn.global_idx.y, tn.global_idx.x
    (rows, cols), depth, total = out.shape, a.shape[1], 0.0
    for start in range(0, depth, TILE):
        a_tile[y, x] = a[i, start + x] if i < rows and start + x < depth else 0.0
        b_tile[y, x] = b[start + y, j] if start + y < depth and j < cols else 0.0
        tn.barrier()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        tn.barrier()
    if i < rows and j < cols:
        out[i, j] = total


def collatz(int_type):
    """Return a kernel that counts the steps to 1, computing in `int_type`."""

    @tn.kernel
    def count_steps(starts, out):
        i = tn.global_idx.x
        if i < len(out):
            n, steps = int_type(starts[i]), 0
            while n != 1:
                if n % 2 == 0:
                    n //= 2
                else:
                    n = 3 * n + 1
                steps += 1
            out[i] = steps

    return count_steps


CUDA = f"""
#define TILE {TILE}
#define KERNEL extern "C" __global__ void
#define IN const float* __restrict__
#define OUT float* __restrict__
#define INDEX(axis) blockIdx.axis * blockDim.axis + threadIdx.axis
#define PLACE int i = INDEX(y), j = INDEX(x)
KERNEL add(IN a, IN b, OUT out, int rows, int cols, int depth) {{
    PLACE;
    if (i < rows && j < cols) out[i * cols + j] = a[i * cols + j] + b[i * cols + j];
}}
KERNEL stencil(IN a, OUT out, int rows, int cols, int depth) {{
    PLACE;
    int idx = i * cols + j;
    if (1 <= i && i < rows - 1 && 1 <= j && j < cols - 1)
        out[idx] = 0.2f * (a[idx] + a[idx - cols] + a[idx + cols] + a[idx - 1] + a[idx + 1]);
}}
KERNEL naive(IN a, IN b, OUT out, int rows, int cols, int depth) {{
    PLACE;
    if (i < rows && j < cols) {{
        float total = 0;
        for (int k = 0; k < depth; k++) total += a[i * depth + k] * b[k * cols + j];
        out[i * cols + j] = total;
    }}
}}
KERNEL tiled(IN a, IN b, OUT out, int rows, int cols, int depth) {{
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    PLACE, y = threadIdx.y, x = threadIdx.x;
    float total = 0;
    for (int start = 0; start < depth; start += TILE) {{
        a_tile[y][x] = i < rows && start + x < depth ? a[i * depth + start + x] : 0;
        b_tile[y][x] = start + y < depth && j < cols ? b[(start + y) * cols + j] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }}
    if (i < rows && j < cols) out[i * cols + j] = total;
}}
"""


def numba_kernels():
    """Return numba's `cuda` module, and the same kernels written for it.

    Their constants are f32, since numba would otherwise compute in f64.
    """
    np.row_stack = np.vstack  # which numba-cuda still uses
    from numba import cuda, float32

    def add(a, b, out):
        j, i = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] = a[i, j] + b[i, j]

    def stencil(a, out):
        j, i = cuda.grid(2)
        if 1 <= i < out.shape[0] - 1 and 1 <= j < out.shape[1] - 1:
            around = a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
            out[i, j] = float32(0.2) * around

    def naive(a, b, out):
        j, i = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            total = float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total

    def tiled(a, b, out):
        a_tile = cuda.shared.array((TILE, TILE), float32)
        b_tile = cuda.shared.array((TILE, TILE), float32)
        (j, i), y, x = cuda.grid(2), cuda.threadIdx.y, cuda.threadIdx.x
        (rows, cols), depth, total = out.shape, a.shape[1], float32(0)
        for start in range(0, depth, TILE):
            a_tile[y, x] = a[i, start + x] if i < rows and start + x < depth else float32(0)
            b_tile[y, x] = b[start + y, j] if start + y < depth and j < cols else float32(0)
            cuda.syncthreads()
            for k in range(TILE):
                total += a_tile[y, k] * b_tile[k, x]
            cuda.syncthreads()
        if i < rows and j < cols:
            out[i, j] = total

    return cuda, {
        function.__name__: cuda.jit(function) for function in (add, stencil, naive, tiled)
    }


def stencil_reference(a):
    around = a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    return 0.2 * around


CASES = [
    (add, 16384, 2, (32, 8), lambda a, b: a + b),
    (stencil, 16384, 1, (32, 8), stencil_reference),
    (naive, 2048, 2, (TILE, TILE), lambda a, b: a @ b),
    (tiled, 4096, 2, (TILE, TILE), lambda a, b: a @ b),
]
"""Each case is a kernel, the side of its square arrays, the number of inputs, its thread block, and
a function that computes the right answer.
"""


def compare(kernel, n, input_count, block, reference, cpp_kernel, cuda, numba_kernel):
    import cupy
    import torch
    from run import median_seconds

    arrays = [torch.randn(n, n, device="cuda") for _ in range(input_count + 1)]
    grid, out, sizes = (n // block[0], n // block[1]), arrays[-1], (np.int32(n),) * 3
    in_cupy, in_numba = ([*map(view, arrays)] for view in (cupy.asarray, cuda.as_cuda_array))
    contenders = [
        lambda: kernel[grid, block](*arrays),
        lambda: cpp_kernel(grid, block, (*in_cupy, *sizes)),
        lambda: numba_kernel[grid, block](*in_numba),
    ]
    expected = reference(*(array.double() for array in arrays[:-1]))
    for run in contenders:
        out.fill_(torch.nan)
        run()
        result = out if out.shape == expected.shape else out[1:-1, 1:-1]
        if not (result - expected).norm() / expected.norm() < 1e-5:
            sys.exit(f"{kernel.__name__} is wrong")
    return median_seconds(*contenders)


def compare_collatz(count=2**24):
    """Measure the cost of checking `int` for overflow, in a loop that does nothing else."""
    import torch
    from run import median_seconds

    starts = torch.arange(1, count + 1, device="cuda")
    outs = [torch.zeros_like(starts) for _ in range(2)]
    launches = [collatz(int_type).over(count) for int_type in (int, tn.i64)]
    checked, wrapping = median_seconds(*map(partial, launches, [starts] * 2, outs))
    if not torch.equal(*outs) or outs[0][26] != 111:
        sys.exit("collatz is wrong")
    times = f"int {1e3 * checked:.3f}, tn.i64 {1e3 * wrapping:.3f}"
    print(f"collatz of 2^24 starts: {times}, ratio {checked / wrapping:.3f}")


def main():
    import cupy
    import torch

    module, (cuda, jitted) = cupy.RawModule(code=CUDA), numba_kernels()
    print(f"{torch.cuda.get_device_name()}, milliseconds")
    print(f"{'kernel':<10}{'ours':>8}{'C++':>8}{'numba':>8}{'/ C++':>8}{'/ numba':>8}")
    for case in CASES:
        name = case[0].__name__
        ours, *peers = compare(*case, module.get_function(name), cuda, jitted[name])
        times = "".join(f"{1e3 * seconds:8.3f}" for seconds in (ours, *peers))
        print(f"{name:<10}{times}{''.join(f'{ours / seconds:8.3f}' for seconds in peers)}")
    compare_collatz()


if __name__ == "__main__":
    main()
