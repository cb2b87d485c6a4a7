# RUN: tenorite compile %s > %t
# RUN: filecheck %s < %t
# RUN: not grep f64 %t
import math

import tenorite as tn

Floats = tn.Array[tn.f32]


# CHECK-LABEL: .entry fused(
# CHECK: fma.rn.f32
@tn.kernel
def fused(a: Floats, alpha: tn.f32):
    a[0] = a[1] * alpha + 0.1


# Without `.rn`, ptxas would fuse them itself.
# CHECK-LABEL: .entry unfused(
# CHECK: mul.rn.f32
# CHECK: add.rn.f32
@tn.kernel(fma=False)
def unfused(a: Floats, alpha: tn.f32):
    a[0] = a[1] * alpha + 0.1


# CHECK-LABEL: .entry exact(
# CHECK: sqrt.rn.f32
# CHECK: div.rn.f32
@tn.kernel
def exact(a: Floats):
    a[0] = math.sqrt(a[1]) / a[2]


# CHECK-LABEL: .entry approximate(
# CHECK: div.approx.f32
# CHECK: sqrt.approx.f32
@tn.kernel(fastmath=True)
def approximate(a: Floats):
    a[0] = a[1] / a[2]
    a[3] = math.sqrt(a[4])


# CHECK-LABEL: .entry inlined_library(
# CHECK-NOT: call
# CHECK: ex2.approx
# CHECK-NOT: call
@tn.kernel
def inlined_library(a: Floats, n: int):
    total = 0.0
    for i in range(n):
        total += math.exp(a[i] / 3) * i
    a[0] = max(total, 1e-3)
