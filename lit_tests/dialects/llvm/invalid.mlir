// RUN: not tenorite opt --split-input-file %s 2>&1 | filecheck %s

// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}si32 is not an LLVM type
llvm.func @f(%a: si32) {
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes integers, not f32
llvm.func @f(%a: f32) {
  %0 = llvm.add %a, %a : f32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes no overflow flags
llvm.func @f(%a: i32) {
  %0 = llvm.xor %a, %a overflow<nsw> : i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes floats, not i32
llvm.func @f(%a: i32) {
  %0 = llvm.fadd %a, %a : i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes floats, not i32
llvm.func @f(%a: i32) {
  %0 = llvm.fneg %a : i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown predicate "olt"
llvm.func @f(%a: i32) {
  %0 = llvm.icmp "olt" %a, %a : i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot compare i32
llvm.func @f(%a: i32) {
  %0 = llvm.fcmp "olt" %a, %a : i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot turn i32 into i64
llvm.func @f(%a: i32) {
  %0 = llvm.trunc %a : i32 to i64
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot turn i32 into i32
llvm.func @f(%a: i32) {
  %0 = llvm.zext %a : i32 to i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot turn i32 into f64
llvm.func @f(%a: i32) {
  %0 = llvm.bitcast %a : i32 to f64
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot turn i32 into vector<2xf32>
llvm.func @f(%a: i32) {
  %0 = llvm.sitofp %a : i32 to vector<2xf32>
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot turn i64 into !llvm.ptr
llvm.func @f(%a: i64) {
  %0 = llvm.addrspacecast %a : i64 to !llvm.ptr
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}i32 is not a vector
llvm.func @f(%a: i32) {
  %0 = llvm.extractelement %a[%a : i32] : i32 -> i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}element: expected (f32), but got (i32)
llvm.func @f(%a: i32, %v: vector<2xf32>) {
  %0 = llvm.insertelement %a, %v[%a : i32] : i32, vector<2xf32>
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}"sqrt" is not an intrinsic
llvm.func @f() {
  llvm.call_intrinsic "sqrt"() : () -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}use an nvvm op
llvm.func @f() {
  llvm.call_intrinsic "llvm.nvvm.exit"() : () -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}alignment 0 is not a power of two
llvm.func @f() {
  %0 = llvm.alloca f32 {alignment = 0} : !llvm.ptr
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}alignment 3 is not a power of two
llvm.func @f(%p: !llvm.ptr) {
  %0 = llvm.load %p {alignment = 3} : !llvm.ptr -> f32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}alignment 6 is not a power of two
llvm.func @f(%p: !llvm.ptr) {
  llvm.store %p, %p {alignment = 6} : !llvm.ptr, !llvm.ptr
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}i64 is not a pointer
llvm.func @f(%a: i64) {
  %0 = llvm.getelementptr %a[%a] : (i64, i64) -> i64, f32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the offset must be an integer
llvm.func @f(%p: !llvm.ptr) {
  %0 = llvm.getelementptr %p[%p] : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr, f32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}@f is not a global
llvm.func @f() {
  %0 = llvm.mlir.addressof @f : !llvm.ptr
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}unknown attribute 'noinline'
llvm.func @f() attributes {noinline} {
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}bad value for 'nvvm.maxnreg'
llvm.func @f() attributes {nvvm.maxnreg = "many"} {
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}'nvvm.reqntid' needs 3 integers
llvm.func @f() attributes {nvvm.reqntid = [32]} {
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}unknown attribute 'llvm.byval'
llvm.func @f(%p: !llvm.ptr {llvm.byval}) {
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}returns too many values
llvm.func @f(%a: f32) -> f32 attributes {nvvm.kernel} {
  llvm.return %a : f32
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}unknown linkage "weak"
llvm.mlir.global "weak" @g() {addr_space = 3, alignment = 4} : f32

// -----
// CHECK: .mlir:[[# @LINE + 3]]:{{.*}}result: expected (!llvm.ptr<3>)
llvm.mlir.global "internal" @g() {addr_space = 3, alignment = 4} : f32
llvm.func @f() {
  %0 = llvm.mlir.addressof @g : !llvm.ptr<1>
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}f8E5M2 is not an LLVM type
llvm.func @f(%a: f8E5M2) {
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}no PTX register holds f16
llvm.func @f(%a: f16) {
  llvm.inline_asm "// $0"(%a) : (f16) -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}there is no operand $1
llvm.func @f() {
  %0 = llvm.inline_asm "mov.b32 $0, $1;"() : () -> i32
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}there is no operand $
llvm.func @f() {
  llvm.inline_asm "bra $done;"() : () -> ()
  llvm.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}only global bytes have a value
llvm.mlir.global "internal" @g() {addr_space = 3, value = "00", alignment = 16} : !llvm.array<1 x i8>

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}only global bytes have a value
llvm.mlir.global "external" @g() {addr_space = 1, value = "00", alignment = 16} : !llvm.array<1 x i8>

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}only global bytes have a value
llvm.mlir.global "internal" @g() {addr_space = 1, value = "0000", alignment = 16} : !llvm.array<1 x i16>

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}needs 2 bytes, in hex
llvm.mlir.global "internal" @g() {addr_space = 1, value = "00", alignment = 16} : !llvm.array<2 x i8>
