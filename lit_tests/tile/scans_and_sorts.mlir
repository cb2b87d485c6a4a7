// RUN: tenorite opt %s -p tile-layouts --split-input-file --no-locations | filecheck %s --check-prefix=LAYOUT
// RUN: tenorite opt %s -p tile-layouts,tile-memory,tile-barriers,tile-lower --split-input-file --no-locations | filecheck %s

// A scan takes a shuffle for each bit of a lane's number, and one trip through shared memory.
// CHECK-LABEL: @scan
// CHECK-COUNT-5: mir.shuffle "xor"
// CHECK-NOT: mir.shuffle
// CHECK: mir.barrier
// CHECK-NOT: mir.barrier
// CHECK: mir.return
mir.func @scan(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [64, 1, 1]} {
  %t = tile.load %a, %n, %n <{axes = [0], dense = 0, width = 4}> : (!mir.array<?xf32, contiguous>, si64, si64) -> !tile.value<512xf32>
  %result = tile.scan %t, %x <{axis = 0}> : (!tile.value<512xf32>, f32) -> !tile.value<512xf32> {
  ^each(%p: f32, %q: f32):
    %r = mir.add %p, %q : f32
    tile.yield %r : (f32) -> ()
  }
  tile.store %result, %out, %n, %n <{axes = [0], dense = 0, width = 4}> : (!tile.value<512xf32>, !mir.array<?xf32, contiguous>, si64, si64) -> ()
  mir.return
}

// -----

// A sort gives each thread consecutive elements, and all its merges share one shuffle.
// LAYOUT: tile.sort {{.*}} -> !tile.value<512xf32, [a1, a2, a4], [a8, a16, a32, a64, a128], [a256]>
// CHECK-LABEL: @sort
// CHECK: mir.shuffle "xor"
// CHECK-NOT: mir.shuffle
// CHECK: mir.return
mir.func @sort(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [64, 1, 1]} {
  %t = tile.load %a, %n, %n <{axes = [0], dense = 0, width = 4}> : (!mir.array<?xf32, contiguous>, si64, si64) -> !tile.value<512xf32>
  %result = tile.sort %t, %x <{axis = 0}> : (!tile.value<512xf32>, f32) -> !tile.value<512xf32> {
  ^each(%p: f32, %q: f32):
    %r = mir.cmp "lt" %p, %q : f32, f32
    tile.yield %r : (i1) -> ()
  }
  tile.store %result, %out, %n, %n <{axes = [0], dense = 0, width = 4}> : (!tile.value<512xf32>, !mir.array<?xf32, contiguous>, si64, si64) -> ()
  mir.return
}
