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
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}f80 is not a mir value type
mir.func @f() {
  %0 = mir.undef : f80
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
  %0 = mir.subarray %a[%i, %i] : !mir.array<?xf32> -> !mir.array<f32>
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
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}unknown hint 'sorted'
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

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}f8E5M2 is only for storage
mir.func @f(%a: f8E5M2) {
  %0 = mir.add %a, %a : f8E5M2
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}f8E4M3FN is only for storage
mir.func @f(%a: f8E4M3FN) {
  %0 = mir.cmp "lt" %a, %a : f8E4M3FN, f8E4M3FN
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}cannot compare f16 with bf16
mir.func @f(%a: f16, %b: bf16) {
  %0 = mir.cmp "lt" %a, %b : f16, bf16
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}nextafter takes f32 or f64
mir.func @f(%a: bf16) {
  %0 = mir.math "nextafter"(%a, %a) : bf16
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes floats, not vector<2xf16>
mir.func @f(%a: vector<2xf16>) {
  %0 = mir.math "sqrt"(%a) : vector<2xf16>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}a record has a size, then an alignment and a grain
mir.func @f(%a: !mir.array<?x!mir.record<12, 3, 1>>) {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}must divide the one before
mir.func @f(%a: !mir.array<?x!mir.record<12, 8, 4>>) {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}!mir.record<8, 4, 4> is not a mir value type
mir.func @f(%a: !mir.record<8, 4, 4>) {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the array does not hold f32
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>, %n: si64) {
  %0 = mir.read %a[%n] : !mir.array<?x!mir.record<16, 4, 4>> -> f32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}atomics need an array of numbers
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>, %n: si64) {
  %0 = mir.atomic "load" "relaxed" "device" %a[%n] : !mir.array<?x!mir.record<16, 4, 4>> -> ui32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}a table is global and contiguous
mir.table @t : !mir.array<?xui8, contiguous> = ""

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}a table is global and contiguous
mir.table @t : !mir.array<1xui8, shared, contiguous> = "00"

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}needs 4 bytes, in hex
mir.table @t : !mir.array<2xsi16, contiguous> = "0102"

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}needs 1 bytes, in hex
mir.table @t : !mir.array<1xui8, contiguous> = "zz"

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}'mir.table': belongs in the module
mir.func @f() {
  mir.table @t : !mir.array<2xui8, contiguous> = "0102"
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}@t is not defined
mir.func @f() {
  %0 = mir.get_table @t : !mir.array<2xui8, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}@f is not a table
mir.func @f() {
  %0 = mir.get_table @f : !mir.array<2xui8, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 3]]:{{.*}}result: expected (!mir.array<2xui8, contiguous>)
mir.table @t : !mir.array<2xui8, contiguous> = "0102"
mir.func @f() {
  %0 = mir.get_table @t : !mir.array<4xui8, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}result: expected (!mir.array<?xf32, shared, contiguous>)
mir.func @f() {
  %0 = mir.dynamic_shared "tile" : !mir.array<8xf32, shared, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}'mir.slice': !mir.array<?xf32> has no axis 1
mir.func @f(%a: !mir.array<?xf32>, %n: si64) {
  %0 = mir.slice %a, 1[%n, %n, %n] : !mir.array<?xf32> -> !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}!mir.array<?xf32, unit> does not follow from !mir.array<?xf32>
mir.func @f(%a: !mir.array<?xf32, contiguous>, %n: si64) {
  %0 = mir.slice %a, 0[%n, %n, %n] : !mir.array<?xf32, contiguous> -> !mir.array<?xf32, unit>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}!mir.array<8xf32> does not follow from !mir.array<?xf32>
mir.func @f(%a: !mir.array<8xf32>, %n: si64) {
  %0 = mir.slice %a, 0[%n, %n, %n] : !mir.array<8xf32> -> !mir.array<8xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}needs each axis once
mir.func @f(%a: !mir.array<?x?xf32>) {
  %0 = mir.permute %a, [0, 0] : !mir.array<?x?xf32> -> !mir.array<?x?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}does not follow from !mir.array<3x2xf32>
mir.func @f(%a: !mir.array<2x3xf32, contiguous>) {
  %0 = mir.permute %a, [1, 0] : !mir.array<2x3xf32, contiguous> -> !mir.array<3x2xf32, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}needs a contiguous or 1-D array
mir.func @f(%a: !mir.array<?x?xf32, unit>, %n: si64) {
  %0 = mir.reshape %a[%n] : !mir.array<?x?xf32, unit> -> !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}does not follow from !mir.array<?x?xf32>
mir.func @f(%a: !mir.array<?xf32>, %n: si64) {
  %0 = mir.reshape %a[%n, %n] : !mir.array<?xf32> -> !mir.array<?x?xf32, contiguous>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}does not hold records
mir.func @f(%a: !mir.array<?xf64>) {
  %0 = mir.field %a, 0 : !mir.array<?xf64> -> !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the shape of a field must be known
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>) {
  %0 = mir.field %a, 0 : !mir.array<?x!mir.record<16, 4, 4>> -> !mir.array<?x?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the field is outside the record
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>) {
  %0 = mir.field %a, 8 : !mir.array<?x!mir.record<16, 4, 4>> -> !mir.array<?x3xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}f32 at offset 2 does not suit
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>) {
  %0 = mir.field %a, 2 : !mir.array<?x!mir.record<16, 4, 4>> -> !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}f64 at offset 0 does not suit
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>) {
  %0 = mir.field %a, 0 : !mir.array<?x!mir.record<16, 4, 4>> -> !mir.array<?xf64>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}u8 at offset 0 does not suit
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>) {
  %0 = mir.field %a, 0 : !mir.array<?x!mir.record<16, 4, 4>> -> !mir.array<?xui8>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the strides would not be whole
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>) {
  %0 = mir.field %a, 0 : !mir.array<?x!mir.record<16, 4, 4>> -> !mir.array<?x!mir.record<12, 4, 4>>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}'mir.field': !mir.array<?xf32, unit> does not follow
mir.func @f(%a: !mir.array<?x!mir.record<16, 4, 4>>) {
  %0 = mir.field %a, 0 : !mir.array<?x!mir.record<16, 4, 4>> -> !mir.array<?xf32, unit>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}'mir.print': bad message: needs one {} for each value
mir.func @f(%p: i1, %x: f32) {
  mir.print %p, "{!c}" (%x : f32)
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}bad message: a field has only a format
mir.func @f(%p: i1, %x: f32) {
  mir.print %p, "{0.real}" (%x : f32)
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}bad message: Unknown format code 'x'
mir.func @f(%p: i1, %x: f32) {
  mir.print %p, "{:x}" (%x : f32)
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}not vector<2xf32>
mir.func @f(%p: i1, %x: vector<2xf32>) {
  mir.print %p, "{}" (%x : vector<2xf32>)
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}"k.Mine(Oops)" is not a built-in exception
mir.func @f(%p: i1) {
  mir.assert %p, "k.Mine(Oops)", ""
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}numbers of 16, 32 or 64 bits, not u8
mir.func @f(%a: ui8) {
  mir.asm "nanosleep.u32 %0;"(%a) : (ui8) -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}numbers of 16, 32 or 64 bits, not f32[:]
mir.func @f() {
  %0 = mir.asm "mov.b64 %0, 0;"() : () -> !mir.array<?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the PTX names %1, but its results and operands number 1
mir.func @f() {
  %0 = mir.asm "mov.b32 %0, %1;"() : () -> ui32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unbalanced braces
mir.func @f() {
  mir.asm "{ membar.gl;"() : () -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}must end with a semicolon
mir.func @f() {
  mir.asm "membar.gl"() : () -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}never writes its result %0
mir.func @f() {
  %0 = mir.asm "membar.gl; // %0"() : () -> ui32
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}'mir.grid_counter': {{.*}}position 0
mir.func @f() {
  %0 = "mir.grid_counter"() : () -> !mir.array<?xui64>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}the depth must be positive
mir.func @f() {
  %0 = mir.stack 0 : !mir.stack<f32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}'mir.stack': i32 is not a mir value type
mir.func @f() {
  %0 = mir.stack 4 : !mir.stack<i32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 1]]:{{.*}}!mir.stack<f32> is not a mir value type
mir.func @f(%a: !mir.stack<f32>) {
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 3]]:{{.*}}'mir.save': {{.*}}position 1
mir.func @f(%x: f64, %n: si64) {
  %0 = mir.stack 4 : !mir.stack<f32>
  "mir.save"(%x, %0, %n) : (f64, !mir.stack<f32>, si64) -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 3]]:{{.*}}'mir.restore': {{.*}}position 0
mir.func @f(%n: si64) {
  %0 = mir.stack 4 : !mir.stack<f32>
  %1 = "mir.restore"(%0, %n) : (!mir.stack<f32>, si64) -> f64
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown instruction "trap"
mir.func @f() {
  mir.instruction "trap" []() : () -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}unknown pending "9"
mir.func @f() {
  mir.instruction "cp.async.wait_group" ["9"]() : () -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}takes shared, not !mir.array<ui64>
mir.func @f(%a: !mir.array<ui64>) {
  mir.instruction "mbarrier.arrive" [](%a) : (!mir.array<ui64>) -> ()
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}rows of 32, 64 or 128 bytes
mir.func @f(%a: !mir.array<?x?xf32>) {
  %0 = mir.tensor_map %a, 8, 64 : !mir.array<?x?xf32>
  mir.return
}

// -----
// CHECK: .mlir:[[# @LINE + 2]]:{{.*}}only a shared array is aligned further
mir.func @f() {
  %0 = mir.alloc "a" align 1024 : !mir.array<4xf32, local, contiguous>
  mir.return
}
