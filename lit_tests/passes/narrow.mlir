// RUN: tenorite opt %s -p narrow --no-locations | filecheck %s
// RUN: tenorite opt %s -p narrow,lower --no-locations | filecheck %s --check-prefix LLVM

// A step past the end may need the 32nd bit.
// CHECK-LABEL: @stride
// CHECK: ^head(%k: ui32):
// CHECK: mir.cmp "lt" %k, %{{.*}} : ui32, ui32
// CHECK: mir.read %a[%{{.*}}] {narrow}
// CHECK: mir.advance %k, %{{.*}} {no_wrap} : ui32
// LLVM-LABEL: @stride
// LLVM-NOT: add.sat
// LLVM: llvm.getelementptr {{.*}}(!llvm.ptr<1>, i32)
// LLVM-NOT: add.sat
mir.func @stride(%a: !mir.array<?xf32> {small}) attributes {kernel, small_grid} {
  %i = mir.coordinate "global_idx.x"
  %step = mir.coordinate "global_dim.x"
  %n = mir.dim %a, 0 : !mir.array<?xf32>
  mir.br ^head(%i : si64)
^head(%k: si64):
  %more = mir.cmp "lt" %k, %n : si64, si64
  mir.cond_br %more, ^body, ^done
^body:
  %x = mir.read %a[%k] : !mir.array<?xf32> -> f32
  %next = mir.advance %k, %step : si64
  mir.br ^head(%next : si64)
^done:
  mir.return
}

// CHECK-LABEL: @divide
// CHECK: %row = mir.floordiv {{.*}} : ui32
// CHECK: %wide = mir.mul {{.*}} : si64
// CHECK: %rest = mir.mod {{.*}} : ui64
// CHECK: %any = mir.floordiv {{.*}} : si64
// LLVM-LABEL: @divide
// LLVM: llvm.udiv {{.*}} : i32
mir.func @divide(%a: !mir.array<?xsi64> {small}, %m: si64) attributes {kernel, small_grid} {
  %i = mir.coordinate "global_idx.x"
  %n = mir.dim %a, 0 : !mir.array<?xsi64>
  %row = mir.floordiv %i, %n : si64
  %wide = mir.mul %row, %n : si64
  %rest = mir.mod %wide, %n : si64
  %any = mir.floordiv %rest, %m : si64
  mir.write %any, %a[%i] : si64, !mir.array<?xsi64>
  mir.return
}

// With no hints from a launch, nothing is known to fit.
// CHECK-LABEL: @large
// CHECK-NOT: i32
// CHECK-NOT: narrow
// CHECK: mir.return
mir.func @large(%a: !mir.array<?xsi64>) attributes {kernel} {
  %i = mir.coordinate "global_idx.x"
  %twice = mir.add %i, %i : si64
  mir.write %twice, %a[%i] : si64, !mir.array<?xsi64>
  mir.return
}
