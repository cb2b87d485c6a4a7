// RUN: not tenorite opt --split-input-file %s 2>&1 | filecheck %s

// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}i32 is not a mir value type
mir.func @f(%a: i32) {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}i32 is not a mir value type
mir.func @f() {
  %0 = mir.constant 1 : i32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}f16 is not a mir value type
mir.func @f() {
  %0 = mir.undef : f16
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}index is not a mir value type
mir.func @f() {
  %0 = mir.alloca : !mir.slot<index>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}an array cannot hold i32
mir.func @f(%a: !mir.array<?xi32>) {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}'mir.add': {{.*}}position 1
mir.func @f(%a: f32, %b: f64) {
  %0 = "mir.add"(%a, %b) : (f32, f64) -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes i1, signed integers, unsigned integers or vectors of them, not f32
mir.func @f(%a: f32) {
  %0 = mir.and %a, %a : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes floats or vectors of them, not si32
mir.func @f(%a: si32) {
  %0 = mir.div %a, %a : si32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}floats, not vector<2xsi32>
mir.func @f(%a: vector<2xsi32>) {
  %0 = mir.mod %a, %a : vector<2xsi32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unsigned integers, not f32
mir.func @f(%a: si32, %b: f32) {
  %0 = mir.shl %a, %b : si32, f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}floats, not i1
mir.func @f(%a: i1) {
  %0 = mir.neg %a : i1
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown predicate "less"
mir.func @f(%a: f32) {
  %0 = mir.cmp "less" %a, %a : f32, f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot compare f32 with si64
mir.func @f(%a: f32, %b: si64) {
  %0 = mir.cmp "lt" %a, %b : f32, si64
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 3]]:{{.*}}is not a mir value type
mir.func @f(%c: i1) {
  %0 = mir.alloca : !mir.slot<f32>
  %1 = mir.select %c, %0, %0 : !mir.slot<f32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the types must differ
mir.func @f(%a: f32) {
  %0 = mir.convert %a : f32 to f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the widths must match
mir.func @f(%a: f32) {
  %0 = mir.convert %a : f32 to vector<2xf64>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}sizes must match
mir.func @f(%a: f32) {
  %0 = mir.bitcast %a : f32 to si64
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown function "sine"
mir.func @f(%a: f32) {
  %0 = mir.math "sine"(%a) : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}"pow" takes 2 operands
mir.func @f(%a: f32) {
  %0 = mir.math "pow"(%a) : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unsigned integers, not f32
mir.func @f(%a: f32) {
  %0 = mir.math "clz"(%a) : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes floats, not si64
mir.func @f(%a: si64) {
  %0 = mir.ldexp %a, %a : si64
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the result must be a vector
mir.func @f(%a: f32) {
  %0 = mir.vector(%a : f32) : f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}elements: expected (f32, f32), but got (f32)
mir.func @f(%a: f32) {
  %0 = mir.vector(%a : f32) : vector<2xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}has no element 2
mir.func @f(%a: vector<2xf32>) {
  %0 = mir.extract %a[2] : vector<2xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}result: expected (f32), but got (f64)
mir.func @f(%a: vector<2xf32>) {
  %0 = mir.extract %a[0] : vector<2xf32> -> f64
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}only shared and local arrays are allocated
mir.func @f() {
  %0 = mir.alloc "a" : !mir.array<4xf32, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the shape must be known
mir.func @f() {
  %0 = mir.alloc "a" : !mir.array<?xf32, shared, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the layout must be contiguous
mir.func @f() {
  %0 = mir.alloc "a" : !mir.array<4xf32, local>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}has no axis 1
mir.func @f(%a: !mir.array<?xf32>) {
  %0 = mir.dim %a, 1 : !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the width must be positive
mir.func @f(%i: si64) {
  %0 = mir.in_bounds %i, %i width 0
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}an array of rank 1 cannot take 2 indices
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  %0 = mir.read %a[%i, %i] : !mir.array<?xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the array does not hold si64
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  mir.write %i, %a[%i] : si64, !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}a vector needs an axis
mir.func @f(%a: !mir.array<f32>) {
  %0 = mir.read %a[] : !mir.array<f32> -> vector<2xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}too many indices
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  %0 = mir.subarray %a[%i] : !mir.array<?xf32> -> !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}result: expected (!mir.array<4xf32>)
mir.func @f(%a: !mir.array<?x4xf32>, %i: si64) {
  %0 = mir.subarray %a[%i] : !mir.array<?x4xf32> -> !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}does not follow from
mir.func @f(%a: !mir.array<?xf32>) {
  %0 = mir.forget %a : !mir.array<?xf32> to !mir.array<?xf32, unit>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}expected an array, not f32
mir.func @f(%a: f32) {
  %0 = mir.forget %a : f32 to !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}"Oops" is not a built-in exception
mir.func @f(%c: i1) {
  mir.assert %c, "Oops", ""
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}needs one {} for each value
mir.func @f(%c: i1) {
  mir.assert %c, "ValueError", "{}"
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}bad message
mir.func @f(%c: i1) {
  mir.assert %c, "ValueError", "{"
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}expected a number or a vector
mir.func @f(%c: i1, %a: !mir.array<?xf32>) {
  mir.assert %c, "ValueError", "{}" (%a : !mir.array<?xf32>)
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown coordinate "thread_idx.w"
mir.func @f() {
  %0 = mir.coordinate "thread_idx.w"
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown scope "warp"
mir.func @f() {
  mir.fence "warp"
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown mode "left"
mir.func @f(%m: ui32, %i: si64) {
  %0 = mir.shuffle "left" %m, %i, %i : si64
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes i1, not ui32
mir.func @f(%m: ui32) {
  %0 = mir.vote "any" %m, %m : ui32 -> i1
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}result: expected (ui32), but got (i1)
mir.func @f(%m: ui32, %c: i1) {
  %0 = mir.vote "ballot" %m, %c : i1 -> i1
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown action "nand"
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  %0 = mir.atomic "nand" "relaxed" "device" %a[%i] : !mir.array<?xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the order of an atomic load is one of
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  %0 = mir.atomic "load" "release" "device" %a[%i] : !mir.array<?xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the scope is one of
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  %0 = mir.atomic "load" "relaxed" "gpu" %a[%i] : !mir.array<?xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}an atomic xor needs integers
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  %0 = mir.atomic "xor" "relaxed" "device" %a[%i] : !mir.array<?xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}values: expected (f32), but got ()
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  %0 = mir.atomic "add" "relaxed" "device" %a[%i] : !mir.array<?xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}result: expected (f32), but got ()
mir.func @f(%a: !mir.array<?xf32>, %i: si64) {
  mir.atomic "load" "relaxed" "device" %a[%i] : !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}needs 1 indices
mir.func @f(%a: !mir.array<?xf32>) {
  %0 = mir.atomic "load" "relaxed" "device" %a[] : !mir.array<?xf32> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}atomics need 32- or 64-bit elements
mir.func @f(%a: !mir.array<ui8>) {
  %0 = mir.atomic "load" "relaxed" "device" %a[] : !mir.array<ui8> -> ui8
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}a local array belongs to one thread
mir.func @f(%a: !mir.array<f32, local>) {
  %0 = mir.atomic "load" "relaxed" "device" %a[] : !mir.array<f32, local> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 3]]:{{.*}}'mir.load': {{.*}}position 0
mir.func @f() {
  %s = mir.alloca : !mir.slot<f32>
  %0 = "mir.load"(%s) : (!mir.slot<f32>) -> f64
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}unknown kernel option 'quick'
mir.func @f() attributes {kernel, quick = true} {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}has 2048 threads, but the limit is 1024
mir.func @f() attributes {kernel, block = 2048} {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}unknown fact 'sorted'
mir.func @f(%a: !mir.array<?xf32> {sorted}) attributes {kernel} {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}a kernel returns nothing
mir.func @f(%a: f32) -> f32 attributes {kernel} {
  mir.return %a : f32
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}a kernel cannot take vector<2xf32>
mir.func @f(%a: vector<2xf32>) attributes {kernel} {
  mir.return
}
