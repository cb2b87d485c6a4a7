# RUN: tenorite compile %s --emit mem2reg | tenorite opt -p inline,simplify,remove-checks --no-locations | filecheck %s
import tenorite as tn

Floats = tn.Array[tn.f32]


# CHECK-LABEL: @guarded
# CHECK-NOT: mir.assert
# CHECK-NOT: mir.wrap_index
# CHECK: mir.return
@tn.kernel
def guarded(a: Floats):
    i = tn.global_idx.x
    inside = 1 <= i and i + 1 < len(a)
    if inside:
        a[i] = a[i - 1] + a[i + 1]


# CHECK-LABEL: @loops
# CHECK-NOT: mir.assert
# CHECK-NOT: mir.wrap_index
# CHECK: mir.return
@tn.kernel
def loops(a: Floats, n: int):
    for k in range(len(a) // 2):
        a[2 * k] = a[2 * k + 1]
    for k in range(len(a) - 1, 0, -1):
        a[k] = a[k - 1]
    for k in range(tn.global_idx.x, min(n, len(a)), tn.global_dim.x):
        a[k] = a[(k + n) % len(a)]
    for k, x in enumerate(a):
        a[k] = x + 1


# CHECK-LABEL: @threads
# CHECK-NOT: mir.assert
# CHECK: mir.return
@tn.kernel(block=(16, 8))
def threads(data: tn.Array[tn.u8]):
    tile, counts = tn.shared((8, 16), tn.f32), tn.shared(256, tn.i32)
    tile[tn.thread_idx.y, tn.thread_idx.x] = 0
    for byte in data:
        counts[byte] = counts[tn.warp.lane() ^ 1]


# A check that has passed makes a later one redundant.
# CHECK-LABEL: @again
# CHECK: mir.assert
# CHECK-NOT: mir.assert
# CHECK: mir.return
@tn.kernel
def again(a: Floats):
    i = tn.global_idx.x
    a[i] = a[i + 1] + a[i]


# `n + 1` may wrap, and `n` may be negative.
# CHECK-LABEL: @unproven
# CHECK: mir.wrap_index
# CHECK: mir.assert
# CHECK: mir.assert
@tn.kernel
def unproven(a: Floats, b: Floats, n: int):
    if n + 1 < len(a):
        a[n] = 0
    if 0 <= n <= len(b):
        b[n] = 0
