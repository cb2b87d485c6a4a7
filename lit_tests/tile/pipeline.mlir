// RUN: tenorite opt %s -p tile-pipeline --split-input-file --no-locations | filecheck %s

// With no producer, TMA fills a ring, and each product runs on into the next trip.
// CHECK-LABEL: @by_tma
// CHECK: %[[RING:[0-9]+]] = tile.ring : () -> !tile.ring<3>
// CHECK: tile.buffer : () -> !tile.buffer<64x64xf16, dense 1, stages 3>
// CHECK: tile.claim %[[RING]], {{.*}} <{nbytes = 8192}>
// CHECK: tile.tma %[[RING]]
// CHECK: ^body:
// CHECK-NOT: tile.copy
// CHECK: tile.pop %[[RING]]
// CHECK: tile.dot {{.*}} <{in_flight = true, unit = "wgmma"}>
// CHECK: tile.release %[[RING]] <{keep = 1}>
// CHECK: tile.tma %[[RING]]
// CHECK: %[[TOTAL:[a-z0-9_]+]] = tile.settle %total
// CHECK: tile.drain %[[RING]]
// CHECK: tile.store %[[TOTAL]]
builtin.module attributes {tenorite.target = "sm_90a"} {
  mir.func @by_tma(%a: !mir.array<?x?xf16, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, producer = false, block = [128, 1, 1], stages = 3} {
    %zero = mir.constant 0 : si64
    %size = mir.constant 64 : si64
    %start = tile.splat %x : (f32) -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
    mir.br ^head(%zero, %start : si64, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>)
  ^head(%k: si64, %total: !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>):
    %more = mir.cmp "lt" %k, %n : si64, si64
    mir.cond_br %more, ^body, ^done
  ^body:
    %buffer = tile.buffer : () -> !tile.buffer<64x64xf16, dense 1>
    tile.copy %buffer, %a, %zero, %k, %size, %size <{axes = [0, 1], dense = 1, edges = [0, 1], invariant = true, mappable = true, width = 8}> : (!tile.buffer<64x64xf16, dense 1>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
    tile.commit : () -> ()
    tile.await %buffer : (!tile.buffer<64x64xf16, dense 1>) -> ()
    %sum = tile.dot %buffer, %buffer, %total <{unit = "wgmma"}> : (!tile.buffer<64x64xf16, dense 1>, !tile.buffer<64x64xf16, dense 1>, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>) -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
    %next = mir.advance %k, %size : si64
    mir.br ^head(%next, %sum : si64, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>)
  ^done:
    tile.store %total, %out, %zero, %zero, %size, %size <{axes = [0, 1]}> : (!tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    mir.return
  }
}

// -----

// Two groups of copies start before the loop, and each trip leaves one pending.
// CHECK-LABEL: @by_groups
// CHECK: tile.commit
// CHECK: tile.commit
// CHECK-NOT: tile.commit
// CHECK: ^body:
// CHECK: tile.await {{.*}} <{pending = 1}>
// CHECK: tile.copy
// CHECK-NEXT: tile.commit
// CHECK: tile.dot
// CHECK: tile.await %{{[0-9]+}} : (!tile.buffer<64x64xf16, dense 1, stages 3>)
builtin.module attributes {tenorite.target = "sm_80"} {
  mir.func @by_groups(%a: !mir.array<?x?xf16, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [128, 1, 1], stages = 3} {
    %zero = mir.constant 0 : si64
    %size = mir.constant 64 : si64
    %start = tile.splat %x : (f32) -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
    mir.br ^head(%zero, %start : si64, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>)
  ^head(%k: si64, %total: !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>):
    %more = mir.cmp "lt" %k, %n : si64, si64
    mir.cond_br %more, ^body, ^done
  ^body:
    %buffer = tile.buffer : () -> !tile.buffer<64x64xf16, dense 1>
    tile.copy %buffer, %a, %zero, %k, %size, %size <{axes = [0, 1], dense = 1, edges = [0, 1], invariant = true, mappable = true, width = 8}> : (!tile.buffer<64x64xf16, dense 1>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
    tile.commit : () -> ()
    tile.await %buffer : (!tile.buffer<64x64xf16, dense 1>) -> ()
    %sum = tile.dot %buffer, %buffer, %total <{unit = "mma"}> : (!tile.buffer<64x64xf16, dense 1>, !tile.buffer<64x64xf16, dense 1>, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>) -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
    %next = mir.advance %k, %size : si64
    mir.br ^head(%next, %sum : si64, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>)
  ^done:
    tile.store %total, %out, %zero, %zero, %size, %size <{axes = [0, 1]}> : (!tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    mir.return
  }
}

// -----

// An array that may change is not read ahead of its trip.
// CHECK-LABEL: @changing
// CHECK-NOT: tile.{{ring|copy}}
// CHECK: ^body:
// CHECK: tile.copy %buffer, %a, %zero, %k,
builtin.module attributes {tenorite.target = "sm_90a"} {
  mir.func @changing(%a: !mir.array<?x?xf16, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [128, 1, 1], stages = 3} {
    %zero = mir.constant 0 : si64
    %size = mir.constant 64 : si64
    %start = tile.splat %x : (f32) -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
    mir.br ^head(%zero, %start : si64, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>)
  ^head(%k: si64, %total: !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>):
    %more = mir.cmp "lt" %k, %n : si64, si64
    mir.cond_br %more, ^body, ^done
  ^body:
    %buffer = tile.buffer : () -> !tile.buffer<64x64xf16, dense 1>
    tile.copy %buffer, %a, %zero, %k, %size, %size <{axes = [0, 1], dense = 1, width = 8}> : (!tile.buffer<64x64xf16, dense 1>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
    tile.commit : () -> ()
    tile.await %buffer : (!tile.buffer<64x64xf16, dense 1>) -> ()
    %sum = tile.dot %buffer, %buffer, %total <{unit = "wgmma"}> : (!tile.buffer<64x64xf16, dense 1>, !tile.buffer<64x64xf16, dense 1>, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>) -> !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>
    %next = mir.advance %k, %size : si64
    mir.br ^head(%next, %sum : si64, !tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>)
  ^done:
    tile.store %total, %out, %zero, %zero, %size, %size <{axes = [0, 1]}> : (!tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    mir.return
  }
}
