// RUN: tenorite opt %s -p simplify --no-locations | filecheck %s

// CHECK-LABEL: @sizes
// CHECK-NEXT: %i = mir.coordinate
// CHECK-NEXT: %n = mir.dim %a, 1
// CHECK-NEXT: %sum = mir.add %i, %n
// CHECK-NEXT: mir.write %sum, %a[%sum, %n]
// CHECK-NEXT: mir.return
mir.func @sizes(%a: !mir.array<?x?xsi64>) attributes {kernel} {
  %i = mir.coordinate "global_idx.x"
  %row = mir.subarray %a[%i] : !mir.array<?x?xsi64> -> !mir.array<?xsi64>
  %n = mir.dim %row, 0 : !mir.array<?xsi64>
  %sum = mir.add %i, %n : si64
  mir.br ^next(%i : si64)
^next(%j: si64):
  %m = mir.dim %a, 1 : !mir.array<?x?xsi64>
  %same = mir.add %m, %j : si64
  mir.write %same, %a[%sum, %m] : si64, !mir.array<?x?xsi64>
  mir.return
}
