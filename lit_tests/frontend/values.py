# RUN: tenorite compile --emit mir --no-locations %s | filecheck %s
from dataclasses import dataclass

import numpy as np

import tenorite as tn

PRIMES = np.array([2, 3, 261], tn.u16)


# CHECK-LABEL: mir.func @table(%i: si64)
# CHECK: [[TABLE:%\w+]] = mir.get_table @PRIMES : !mir.array<3xui16, contiguous>
# CHECK: mir.read [[TABLE]]
# CHECK: mir.get_table @PRIMES :
@tn.kernel(checks=False)
def table(i: int):
    x = PRIMES[i] + PRIMES[0]


# A closure's captures lead its arguments, and are read afresh at each call.
# CHECK-LABEL: mir.func @closure
# CHECK: mir.call @scaled(%{{\w+}}, %{{\w+}}) : (f32, si32) -> f32
# CHECK: [[NEGATED:%\w+]] = mir.neg
# CHECK-NEXT: mir.store [[NEGATED]], [[SLOT:%\w+]] : f32
# CHECK: [[X:%\w+]] = mir.load [[SLOT]] : f32
# CHECK-NEXT: mir.call @scaled([[X]], %{{\w+}})
@tn.kernel
def closure(x: tn.f32, n: tn.i32):
    def scaled(k):
        return k * x

    scaled(n)
    x = -x
    scaled(n)


@dataclass
class Body:
    mass: tn.f32
    hits: tn.i32


# A struct is its fields. Only one that is assigned lives in a local array.
# CHECK-LABEL: mir.func @struct(%{{\w+}}: f32, %{{\w+}}: si32)
# CHECK: %body = mir.alloca : !mir.slot<f32>
# CHECK-NEXT: %body.1 = mir.alloca : !mir.slot<!mir.array<si32, local, contiguous>>
# CHECK: mir.alloc "Body.hits" : !mir.array<si32, local, contiguous>
# CHECK: [[CELL:%\w+]] = mir.load %body.1
# CHECK-NEXT: [[SEVEN:%\w+]] = mir.constant 7 : si32
# CHECK-NEXT: mir.write [[SEVEN]], [[CELL]][]
@tn.kernel
def struct(given: Body):
    body = Body(given.mass, given.hits)
    body.hits = 7


# An optional is a flag and a value, and using the value checks the flag.
# CHECK-LABEL: mir.func @optional
# CHECK: ^chosen([[FLAG:%\w+]]: i1, [[VALUE:%\w+]]: f32):
# CHECK-NEXT: mir.store [[FLAG]], %found : i1
# CHECK-NEXT: mir.store [[VALUE]], %found.1 : f32
# CHECK: mir.assert %{{\w+}}, "TypeError", "'found' is None
# CHECK-NEXT: mir.neg
@tn.kernel
def optional(p: bool, x: tn.f32):
    found = x if p else None
    if found is not None:
        y = -found


# A slice's type keeps what is known of its shape and layout.
# CHECK-LABEL: mir.func @sliced
# CHECK: [[START:%\w+]] = mir.constant 2 : si64
# CHECK-NEXT: [[COUNT:%\w+]] = mir.constant 3 : si64
# CHECK-NEXT: [[STEP:%\w+]] = mir.constant 1 : si64
# CHECK-NEXT: mir.slice %{{\w+}}, 0{{.}}[[START]], [[COUNT]], [[STEP]]{{.*}} -> !mir.array<3x6xf32, shared, contiguous>
# CHECK: mir.slice %{{\w+}}, 1{{.*}} -> !mir.array<8x2xf32, shared, unit>
# CHECK: mir.slice %{{\w+}}, 1{{.*}} -> !mir.array<8x?xf32, shared>
@tn.kernel(checks=False)
def sliced(step: int):
    tile = tn.shared((8, 6), tn.f32)
    rows = tile[2:5]
    columns = tile[:, :2]
    some = tile[:, ::step]


# A table is in the module once, however often it is used.
# CHECK: mir.table @PRIMES : !mir.array<3xui16, contiguous> = "020003000501"
# CHECK-NOT: mir.table
