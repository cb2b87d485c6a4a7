// RUN: tenorite opt %s -p tile-pipeline --no-locations | filecheck %s

// The consumers only wait for stages and release them. The producer has the loop's counter and copy.
// CHECK: %[[RING:[0-9]+]] = tile.ring <{blocks = 2}> : () -> !tile.ring<3>
// CHECK: tile.fork <{skips_checks = true, warps = 1}>
// CHECK: ^consumer:
// CHECK-NOT: tile.{{claim|tma}}
// CHECK: tile.pop %[[RING]]
// CHECK: tile.dot {{.*}} <{in_flight = true, unit = "wgmma"}>
// CHECK: tile.release %[[RING]] <{keep = 1}>
// CHECK: %[[TOTAL:[a-z0-9_]+]] = tile.settle %total
// CHECK: tile.send %[[SLOTS:[0-9]+]], %[[TOTAL]], %out
// CHECK-NEXT: tile.flush %[[SLOTS]]
// CHECK: ^producer:
// CHECK-NOT: tile.{{dot|splat}}
// CHECK: tile.claim %[[RING]]
// CHECK-NEXT: tile.tma %[[RING]], {{.*}} multicasts = true
// CHECK: tile.close %[[RING]]
builtin.module attributes {tenorite.target = "sm_90a"} {
  mir.func @by_tma(%a: !mir.array<?x?xf16, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, cluster = 2 : i64, block = [128, 1, 1], stages = 3} {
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
    tile.store %total, %out, %zero, %zero, %size, %size <{axes = [0, 1], dense = 1, mappable = true, width = 4}> : (!tile.value<64x64xf32, [b1, a8, b8, b16, b32], [b2, b4, a1, a2, a4], [a16, a32]>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    mir.return
  }
}
