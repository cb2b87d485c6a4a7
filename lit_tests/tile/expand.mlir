// RUN: tenorite opt %s -p tile-expand --no-locations | filecheck %s

// A scan sums pairs on the way up, and hands each element its prefix on the way down.
// CHECK-LABEL: @scan
// CHECK-NOT: tile.scan
// CHECK: tile.reduce {{.*}} -> !tile.value<2x1xf32>
// CHECK: tile.flip {{.*}} -> !tile.value<2xf32>
// CHECK: tile.flip %t <{axis = 0, distance = 1}>
// CHECK-NOT: tile.scan
// CHECK: tile.store
mir.func @scan(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile} {
  %t = tile.load %a, %n, %n <{axes = [0]}> : (!mir.array<?xf32, contiguous>, si64, si64) -> !tile.value<4xf32>
  %prefixes = tile.scan %t, %x <{axis = 0}> : (!tile.value<4xf32>, f32) -> !tile.value<4xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.store %prefixes, %out, %n, %n <{axes = [0]}> : (!tile.value<4xf32>, !mir.array<?xf32, contiguous>, si64, si64) -> ()
  mir.return
}
