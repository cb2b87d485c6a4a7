# RUN: tenorite compile %s --remarks -o %t 2>&1 | filecheck %s
import tenorite as tn

Floats, Indices = tn.Array[tn.f32], tn.Array[tn.i32]


@tn.kernel
def spmv(starts: Indices, columns: Indices, values: Floats, x: Floats, out: Floats):
    row, total = tn.global_idx.x, 0.0
    for k in range(starts[row], starts[row + 1]):
        # CHECK: remarks.py:[[# @LINE + 2]]: 1 IndexError check remains in a loop
        # CHECK-NEXT: total += values[k] * x[columns[k]]
        total += values[k] * x[columns[k]]
    out[row] = total


@tn.kernel
def drifts(out: Floats, n: int):
    out[0] = out[1] * (2 / 3)
    # CHECK-NEXT: remarks.py:[[# @LINE + 1]]: f64 arithmetic
    out[1] = tn.global_idx.x / n


@tn.kernel
def wide(out: tn.Array[tn.f64], n: int):
    out[1] = tn.global_idx.x / n


@tn.kernel
def tables(out: Floats, picks: Indices):
    fixed, picked = tn.local(2, tn.f32), tn.local(64, tn.f32)
    fixed[0] = out[0]
    # CHECK-NOT: f64 arithmetic
    # CHECK-NOT: fixed[0] =
    # CHECK: remarks.py:[[# @LINE + 1]]: local memory
    picked[picks[0]] = fixed[0]
    out[1] = picked[picks[1]]


@tn.kernel
def meets(a: Floats, b: Floats, n: int):
    for k in range(n):
        # CHECK: remarks.py:[[# @LINE + 1]]: 2 IndexError checks remain in a loop
        a[k] = b[k]
        tn.barrier()
