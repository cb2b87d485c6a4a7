# RUN: tenorite compile %s --arch sm_90a --emit llvm-ir | grep 'define\|wgmma.mma_async' | filecheck %s
import tenorite as tn


# CHECK-LABEL: @from_tiles
# CHECK-NEXT: $3}, $4, $5, 0, {{.*}}$3}, $6, $7, 1, {{.*}}$3}, $8, $9, 1, {{.*}}"=&f,=&f,=&f,=&f,l,l,l,l,l,l,~
@tn.kernel(checks=False)
def from_tiles():
    tn.wgmma.multiply(tn.swizzled((64, 48), tn.f16), tn.swizzled((8, 48), tn.f16).T).result()


# CHECK-NEXT: @from_registers
# CHECK-NEXT: $11}, $12, 1, {{.*}}$13, $14, $15, $16}, $17, 1, {{.*}}=&f,0,1,2,3,r,r,r,r,l,r,r,r,r,l,~
@tn.kernel(checks=False)
def from_registers():
    a = tn.wgmma.zeros((64, 32)).result().astype(tn.f16)
    tn.wgmma.multiply(a, tn.swizzled((8, 32), tn.f16).T, tn.wgmma.zeros((64, 8))).result()


# The steps of two accumulators alternate, so each is a call of its own.
# CHECK-NEXT: @two_accumulators
# CHECK-NEXT: "=f,=f,=f,=f,l,l,~
# CHECK-NEXT: "=f,=f,=f,=f,l,l,~
# CHECK-NEXT: "=f,=f,=f,=f,0,1,2,3,l,l,~
# CHECK-NEXT: "=f,=f,=f,=f,0,1,2,3,l,l,~
@tn.kernel(checks=False)
def two_accumulators():
    tn.wgmma.multiply(tn.swizzled((128, 32), tn.f16), tn.swizzled((8, 32), tn.f16).T).result()
