// RUN: tenorite opt %s -p check-overflow --split-input-file --no-locations | filecheck %s

// A product whose whole value is stored is checked. With a constant, that is a comparison.

// CHECK-LABEL: @exact
// CHECK:       [[FITS:%.*]] = mir.fits "mul" %a, %b
// CHECK-NEXT:  mir.assert [[FITS]], "OverflowError", "{} * {} does not fit a 64-bit int"
// CHECK-NEXT:  %product = mir.mul %a, %b : si64
// CHECK:       [[END:%.*]] = mir.constant 9223372036854775806
// CHECK-NEXT:  [[BELOW:%.*]] = mir.cmp "le" %product, [[END]]
// CHECK-NEXT:  mir.assert [[BELOW]], "OverflowError"
// CHECK-NEXT:  %sum = mir.add %product, %one : si64
mir.func @exact(%a: si64, %b: si64, %out: !mir.array<si64>) attributes {kernel} {
  %one = mir.constant 1 : si64
  %product = mir.mul %a, %b {checked} : si64
  %sum = mir.add %product, %one {checked} : si64
  mir.write %sum, %out[] : si64, !mir.array<si64>
  mir.return
}

// -----

// Bits 16 to 47 of a product are right whatever overflows. `tn.i64` leaves nothing behind.

// CHECK-LABEL: @low_bits
// CHECK-NOT:   {{mir.assert|checked|bitcast}}
// CHECK:       mir.return
mir.func @low_bits(%a: si64, %b: si64, %out: !mir.array<si64>) attributes {kernel} {
  %count = mir.constant 16 : si64
  %mask = mir.constant 4294967295 : si64
  %product = mir.mul %a, %b {checked} : si64
  %shifted = mir.shr %product, %count : si64, si64
  %masked = mir.and %shifted, %mask : si64
  mir.write %masked, %out[] : si64, !mir.array<si64>
  %sized = mir.bitcast %product : si64 to si64
  mir.write %sized, %out[] : si64, !mir.array<si64>
  mir.return
}

// -----

// Only the divisor tells whether the high bits matter, so a flag goes round the loop with the value.

// CHECK-LABEL: @flag
// CHECK:       ^loop(%h: si64, %{{.*}}: i1):
// CHECK:       mir.fits "mul" %h, %a
// CHECK-NOT:   mir.assert
// CHECK:       ^done:
// CHECK:       mir.assert %{{.*}}, "OverflowError", "the left operand of % does not fit a 64-bit int"
// CHECK-NEXT:  mir.mod %next, %n
mir.func @flag(%a: si64, %n: si64, %again: i1, %out: !mir.array<si64>) attributes {kernel} {
  mir.br ^loop(%a : si64)
^loop(%h: si64):
  %next = mir.mul %h, %a {checked} : si64
  mir.cond_br %again, ^loop(%next : si64), ^done
^done:
  %rest = mir.mod %next, %n : si64
  mir.write %rest, %out[] : si64, !mir.array<si64>
  mir.return
}
