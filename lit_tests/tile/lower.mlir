// RUN: tenorite opt %s -p tile-memory,tile-barriers,tile-lower --split-input-file --no-locations | filecheck %s

// A thread's part of a tile is a local array, which loops that LLVM will unroll fill and read.
// CHECK-LABEL: @copy
// CHECK-SAME: tile = "lowered"
// CHECK-SAME: fails_together
// CHECK: mir.alloc {{.*}} : !mir.array<8xf32, local, contiguous>
// CHECK-NOT: tile.
// CHECK: mir.read {{.*}} {aligned} : {{.*}} -> vector<4xf32>
// CHECK: mir.cond_br {{.*}} {unroll}
// CHECK-NOT: tile.
// CHECK: mir.write {{.*}} {aligned} : vector<4xf32>
// CHECK: mir.cond_br {{.*}} {unroll}
mir.func @copy(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [64, 1, 1]} {
  %size = mir.constant 512 : si64
  %t = tile.load %a, %n, %size <{axes = [0], dense = 0, width = 4}> : (!mir.array<?xf32, contiguous>, si64, si64) -> !tile.value<512xf32, [a1, a2, a128], [a4, a8, a16, a32, a64], [a256]>
  tile.store %t, %out, %n, %size <{axes = [0], dense = 0, width = 4}> : (!tile.value<512xf32, [a1, a2, a128], [a4, a8, a16, a32, a64], [a256]>, !mir.array<?xf32, contiguous>, si64, si64) -> ()
  mir.return
}

// -----

// A reduction combines lanes by shuffles, and then warps through shared memory.
// CHECK-LABEL: @total
// CHECK-COUNT-5: mir.shuffle "xor"
// CHECK-NOT: mir.shuffle
// CHECK: mir.write {{.*}}shared
// CHECK: mir.barrier
// CHECK: mir.read {{.*}}shared
mir.func @total(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [64, 1, 1]} {
  %t = tile.load %a, %n, %n <{axes = [0], dense = 0, width = 4}> : (!mir.array<?xf32, contiguous>, si64, si64) -> !tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>
  %total = tile.reduce %t, %x <{axes = [0]}> : (!tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>, f32) -> !tile.value<1xf32, [], [0, 0, 0, 0, 0], [0]> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.store %total, %out, %n, %n <{axes = [0]}> : (!tile.value<1xf32, [], [0, 0, 0, 0, 0], [0]>, !mir.array<?xf32, contiguous>, si64, si64) -> ()
  mir.return
}

// -----

// CHECK-LABEL: @product
// CHECK: mir.alloc {{.*}} align 1024
// CHECK: "wgmma.fence"
// CHECK-COUNT-4: "wgmma.mma_async"
// CHECK-NEXT: "wgmma.commit_group"
// CHECK-NEXT: "wgmma.wait_group" ["0"]
builtin.module attributes {tenorite.target = "sm_90a"} {
  mir.func @product() attributes {kernel, tile, block = [128, 1, 1]} {
    %buffer = tile.buffer : () -> !tile.buffer<64x64xf16, dense 1>
    %product = tile.dot %buffer, %buffer <{unit = "wgmma"}> : (!tile.buffer<64x64xf16, dense 1>, !tile.buffer<64x64xf16, dense 1>) -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
    mir.return
  }
}

// -----

// A check in thread code may stop only some of the threads.
// CHECK-LABEL: @fails_apart
// CHECK-NOT: fails_together
// CHECK: mir.assert
mir.func @fails_apart(%n: si64) attributes {kernel, tile, block = [32, 1, 1]} {
  tile.threads : () -> () {
  ^each(%thread: si64):
    %fits = mir.cmp "lt" %thread, %n : si64, si64
    mir.assert %fits, "ValueError", "too many threads"
    tile.yield : () -> ()
  }
  mir.return
}

// -----

// Sixteen narrow loads have a version with no masks, for a tile that is whole.
// CHECK-LABEL: @narrow_runs
// CHECK: mir.cond_br {{.*}}likely
// CHECK-NOT: mir.cmp "gt"
// CHECK: mir.read {{.*}}?xf16
// CHECK: mir.cmp "gt"
// CHECK: mir.read {{.*}}?xf16
mir.func @narrow_runs(%a: !mir.array<?xf16, contiguous> {small, distinct}, %out: !mir.array<?xf16, contiguous> {small, distinct}, %n: si64) attributes {kernel, tile, block = [32, 1, 1]} {
  %t = tile.load %a, %n, %n <{axes = [0], dense = 0}> : (!mir.array<?xf16, contiguous>, si64, si64) -> !tile.value<512xf16, [a32, a64, a128, a256], [a1, a2, a4, a8, a16], []>
  tile.store %t, %out, %n, %n <{axes = [0], dense = 0}> : (!tile.value<512xf16, [a32, a64, a128, a256], [a1, a2, a4, a8, a16], []>, !mir.array<?xf16, contiguous>, si64, si64) -> ()
  mir.return
}
