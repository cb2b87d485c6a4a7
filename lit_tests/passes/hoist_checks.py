# RUN: tenorite compile %s --emit mem2reg | tenorite opt -p inline,simplify,remove-checks,hoist-checks --no-locations | filecheck %s
import tenorite as tn

Floats = tn.Array[tn.f32]


# CHECK-LABEL: @rows
# CHECK: ^guard:
# CHECK: mir.cond_br {{.*}}, ^for({{.*}}), ^original({{.*}}) {likely}
# CHECK-NOT: mir.assert
# CHECK-NOT: mir.wrap_index
# CHECK: ^original(
# CHECK: mir.assert {{.*}} {fallback}
# CHECK: ^done(%{{.*}}: f32)
@tn.kernel
def rows(a: Floats, out: Floats, n: int):
    total = 0.0
    for k in range(n):
        total += a[k * n + tn.global_idx.x]
    out[0] = total


# One guard serves a nest, where the inner bounds are known outside it.
# CHECK-LABEL: @nest
# CHECK: ^guard:
# CHECK-NOT: ^guard:
# CHECK: mir.return
@tn.kernel
def nest(a: tn.Array2[tn.f32], n: int):
    for i in range(n):
        for j in range(i):
            a[i, j] = a[j, i]


# An index from memory keeps its check, in both copies.
# CHECK-LABEL: @gather
# CHECK: ^guard:
# CHECK-NOT: 'picks'
# CHECK: mir.assert {{.*}} 'a', {{.*}}si64){{$}}
# CHECK: ^original(
# CHECK: 'picks'
@tn.kernel
def gather(a: Floats, picks: tn.Array[tn.i32], n: int):
    for k in range(n):
        a[picks[k]] = 0


# CHECK-LABEL: @meets
# CHECK-NOT: ^guard:
# CHECK: mir.return
@tn.kernel
def meets(a: Floats, n: int):
    for k in range(n):
        a[k] = 0
        tn.barrier()
    for k in range(n):
        a[k] = tn.warp.shuffle(a[k], 0, mask=0xFFFFFFFF)
