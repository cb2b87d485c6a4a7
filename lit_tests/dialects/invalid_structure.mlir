// RUN: not tenorite opt --split-input-file %s 2>&1 | filecheck %s

// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the definition of %b does not dominate this use
mir.func @f() {
  %a = mir.neg %b : f32
  %b = mir.undef : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the definition of %a does not dominate this use
mir.func @f() {
  %a = mir.neg %a : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 7]]:{{.*}}the definition of %a does not dominate this use
mir.func @f(%c: i1) {
  mir.cond_br %c, ^then, ^join
^then:
  %a = mir.undef : f32
  mir.br ^join
^join:
  %b = mir.neg %a : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 6]]:{{.*}}the definition of %a does not dominate this use
mir.func @f() {
  mir.br ^join
^dead(%a: f32):
  mir.br ^join
^join:
  %b = mir.neg %a : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}branch operands: expected (f64), but got (f32)
mir.func @f(%a: f32) {
  mir.br ^next(%a : f32)
^next(%b: f64):
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}branch operands: expected (i1), but got ()
mir.func @f(%c: i1) {
  mir.cond_br %c, ^next(%c : i1), ^next
^next(%b: i1):
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}missing block declarations for block(s) nowhere
mir.func @f() {
  mir.br ^nowhere
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}values used but not defined: [%absent]
mir.func @f() {
  %0 = mir.neg %absent : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}must be the last operation
mir.func @f() {
  mir.return
  mir.barrier
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}a block must end with a terminator
mir.func @f() {
  mir.barrier
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}nothing may branch to the entry block
mir.func @f() {
^entry:
  mir.br ^entry
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}results: expected (), but got (f32)
mir.func @f(%a: f32) {
  mir.return %a : f32
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}@g is not defined
mir.func @f() {
  mir.call @g() : () -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}arguments: expected (f32), but got ()
mir.func @f(%a: f32) {
  mir.call @f() : () -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}results: expected (), but got (f32)
mir.func @f() {
  %0 = mir.call @f() : () -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 3]]:{{.*}}@g is not a mir.func
llvm.func @g()
mir.func @f() {
  mir.call @g() : () -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}@f is defined twice
llvm.func @f()
llvm.func @f()

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}a kernel needs a body
mir.func @f() attributes {kernel}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}a call cannot pass !mir.array<?xf32>
mir.func @f(!mir.array<?xf32>)

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}only functions and globals stand in a module
mir.barrier

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot stand in a mir.func
mir.func @f() {
  nvvm.trap
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot stand in a llvm.func
llvm.func @f() {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}belongs in the module
mir.func @f() {
  llvm.func @g()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}mir.jump
mir.func @f() {
  mir.jump
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}this file has format version 2; this Tenorite reads 1
builtin.module attributes {tenorite.version = 2 : i64} {
  mir.from_the_future
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}this file has format version 2
builtin.module attributes {
  tenorite.version = 2 : i64
} {
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}tenorite.version must be an integer
builtin.module attributes {tenorite.version = "one"} {
}
