// RUN: not tenorite opt --split-input-file %s 2>&1 | filecheck %s

// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cta
llvm.func @f() {
  nvvm.fence warp
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}needs the modifier 'scope'
llvm.func @f() {
  "nvvm.fence"() : () -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown scope "warp"
llvm.func @f() {
  "nvvm.fence"() <{scope = "warp"}> : () -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}has a property that its spec lacks
llvm.func @f() {
  "nvvm.trap"() <{scope = "cta"}> : () -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes 1 operands
llvm.func @f(%a: i32) {
  nvvm.barrier %a, %a : (i32, i32) -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}operand: expected (i32), but got (i64)
llvm.func @f(%a: i64) {
  nvvm.barrier %a : (i64) -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}result: expected (i32), but got (i64)
llvm.func @f() {
  %0 = nvvm.read.ptx.sreg tid.x : i64
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes a generic, global or shared pointer
llvm.func @f(%p: !llvm.ptr<5>) {
  %0 = nvvm.ld relaxed gpu b32 %p : (!llvm.ptr<5>) -> i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}operand: expected (f32), but got (i32)
llvm.func @f(%p: !llvm.ptr, %a: i32) {
  %0 = nvvm.atom relaxed gpu add.f32 %p, %a : (!llvm.ptr, i32) -> f32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}expected (i32), but got (i64)
llvm.func @f() {
  %0 = nvvm.dynamic_smem_size : i64
  llvm.return
}
