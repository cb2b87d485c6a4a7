// RUN: tenorite opt %s -p tile-layouts --split-input-file --no-locations | filecheck %s

// Each thread takes 16 bytes, and the layout spreads to the other tiles with no conversion.
// CHECK-LABEL: @coalesced
// CHECK: tile.load {{.*}} -> !tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>
// CHECK-NOT: tile.convert
// CHECK: tile.splat {{.*}} -> !tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>
// CHECK-NEXT: tile.map {{.*}} -> !tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>
// CHECK-NOT: tile.convert
// CHECK: tile.store
mir.func @coalesced(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [64, 1, 1]} {
  %t = tile.load %a, %n, %n <{axes = [0], dense = 0, width = 4}> : (!mir.array<?xf32, contiguous>, si64, si64) -> !tile.value<256xf32>
  %same = tile.splat %x : (f32) -> !tile.value<256xf32>
  %sums = tile.map %t, %same : (!tile.value<256xf32>, !tile.value<256xf32>) -> !tile.value<256xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.store %sums, %out, %n, %n <{axes = [0], dense = 0, width = 4}> : (!tile.value<256xf32>, !mir.array<?xf32, contiguous>, si64, si64) -> ()
  mir.return
}

// -----

// After a reduction, every thread is a replica.
// CHECK-LABEL: @reduced
// CHECK: tile.reduce {{.*}} -> !tile.value<1xf32, [], [0, 0, 0, 0, 0], [0]>
mir.func @reduced(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [64, 1, 1]} {
  %t = tile.load %a, %n, %n <{axes = [0], dense = 0, width = 4}> : (!mir.array<?xf32, contiguous>, si64, si64) -> !tile.value<256xf32>
  %total = tile.reduce %t, %x <{axes = [0]}> : (!tile.value<256xf32>, f32) -> !tile.value<1xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.store %total, %out, %n, %n <{axes = [0]}> : (!tile.value<1xf32>, !mir.array<?xf32, contiguous>, si64, si64) -> ()
  mir.return
}

// -----

// A product's result has the accumulator's layout.
// CHECK-LABEL: @accumulator
// CHECK: tile.dot {{.*}} -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
mir.func @accumulator() attributes {kernel, tile, block = [128, 1, 1]} {
  %buffer = tile.buffer : () -> !tile.buffer<64x64xf16, dense 1>
  %product = tile.dot %buffer, %buffer <{unit = "wgmma"}> : (!tile.buffer<64x64xf16, dense 1>, !tile.buffer<64x64xf16, dense 1>) -> !tile.value<64x64xf32>
  mir.return
}

// -----

// Four lanes hold each row, and the rest of the reduced axis is in their registers.
// CHECK-LABEL: @short_rows
// CHECK: tile.load {{.*}} -> !tile.value<16x64xf32, [b1, b2, b16, b32], [b4, b8, a2, a4, a1], [a8]>
// CHECK-NOT: tile.convert
mir.func @short_rows(%a: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [64, 1, 1]} {
  %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 4}> : (!mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> !tile.value<16x64xf32>
  %total = tile.reduce %t, %x <{axes = [1]}> : (!tile.value<16x64xf32>, f32) -> !tile.value<16x1xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.store %total, %out, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<16x1xf32>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
  mir.return
}
