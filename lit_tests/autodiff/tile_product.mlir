// RUN: tenorite compile %s --arch sm_90a --emit tile-schedule --no-locations | filecheck %s

// Each block computes whole tiles of db and then of da, in two pipelined loops with no atomics.
// CHECK-LABEL: @matmul
// CHECK-SAME: tenorite.covers = {{\[}}[1 : i64, 128 : i64], []]
// CHECK-SAME: tenorite.covers = {{\[}}[], [0 : i64, 256 : i64]]
// CHECK-NOT: adds = true
// CHECK: tile.dot {{.*}}in_flight = true, unit = "wgmma"{{.*}} -> !tile.value<128x256xf32
// CHECK-NOT: adds = true
// CHECK: tile.dot {{.*}}in_flight = true, unit = "wgmma"{{.*}} -> !tile.value<128x256xf32
// CHECK-NOT: tile.dot
// CHECK-NOT: adds = true
// CHECK: tile.tma {{.*}} %a,
mir.func @matmul(
    %a: !mir.array<?x?xbf16, contiguous> {aligned, small, distinct}, %b: !mir.array<?x?xbf16, contiguous> {aligned, small, distinct}, %c: !mir.array<?x?xbf16, contiguous> {aligned, small, distinct},
    %da: !mir.array<?x?xbf16, contiguous> {aligned, small, distinct, tenorite.shadow_of = 0 : i64, tenorite.fresh},
    %db: !mir.array<?x?xbf16, contiguous> {aligned, small, distinct, tenorite.shadow_of = 1 : i64, tenorite.fresh},
    %dc: !mir.array<?x?xbf16, contiguous> {aligned, small, distinct, tenorite.shadow_of = 2 : i64, tenorite.keep})
    attributes {kernel, tile, differentiate = "backward", single_axes = "z"} {
  %start = mir.constant 0 : si64
  %one = mir.constant 1 : si64
  %depth = mir.constant 64 : si64
  %zero = mir.constant 0.0 : f32
  %y = mir.coordinate "block_idx.y"
  %top.size = mir.constant 128 : si64
  %top = mir.mul %y, %top.size : si64
  %top.end = mir.add %top, %top.size : si64
  %x = mir.coordinate "block_idx.x"
  %left.size = mir.constant 256 : si64
  %left = mir.mul %x, %left.size : si64
  %left.end = mir.add %left, %left.size : si64
  %out.m = mir.dim %c, 0 : !mir.array<?x?xbf16, contiguous>
  %out.n = mir.dim %c, 1 : !mir.array<?x?xbf16, contiguous>
  %out.i, %out.rows = tile.clip %top, %top.end, %out.m : (si64, si64, si64) -> (si64, si64)
  %out.j, %out.columns = tile.clip %left, %left.end, %out.n : (si64, si64, si64) -> (si64, si64)
  %out.band = mir.slice %c, 0[%out.i, %out.rows, %one] : !mir.array<?x?xbf16, contiguous> -> !mir.array<?x?xbf16, contiguous>
  %out = mir.slice %out.band, 1[%out.j, %out.columns, %one] : !mir.array<?x?xbf16, contiguous> -> !mir.array<?x?xbf16, unit>
  %zeros = tile.full %zero, %out.rows, %out.columns : (f32, si64, si64) -> !tile.value<?x?xf32>
  %stop = mir.dim %a, 1 : !mir.array<?x?xbf16, contiguous>
  mir.br ^head(%zeros, %start : !tile.value<?x?xf32>, si64)
^head(%total: !tile.value<?x?xf32>, %k: si64):
  %goes_on = mir.cmp "lt" %k, %stop : si64, si64
  mir.cond_br %goes_on, ^body, ^done
^body:
  %length = tile.piece %k, %stop <{size = 64}> : (si64, si64) -> si64
  %k.end = mir.add %k, %length : si64
  %p.m = mir.dim %a, 0 : !mir.array<?x?xbf16, contiguous>
  %p.n = mir.dim %a, 1 : !mir.array<?x?xbf16, contiguous>
  %p.i, %p.rows = tile.clip %top, %top.end, %p.m : (si64, si64, si64) -> (si64, si64)
  %p.j, %p.columns = tile.clip %k, %k.end, %p.n : (si64, si64, si64) -> (si64, si64)
  %p.band = mir.slice %a, 0[%p.i, %p.rows, %one] : !mir.array<?x?xbf16, contiguous> -> !mir.array<?x?xbf16, contiguous>
  %p = mir.slice %p.band, 1[%p.j, %p.columns, %one] : !mir.array<?x?xbf16, contiguous> -> !mir.array<?x?xbf16, unit>
  %q.m = mir.dim %b, 0 : !mir.array<?x?xbf16, contiguous>
  %q.n = mir.dim %b, 1 : !mir.array<?x?xbf16, contiguous>
  %q.i, %q.rows = tile.clip %k, %k.end, %q.m : (si64, si64, si64) -> (si64, si64)
  %q.j, %q.columns = tile.clip %left, %left.end, %q.n : (si64, si64, si64) -> (si64, si64)
  %q.band = mir.slice %b, 0[%q.i, %q.rows, %one] : !mir.array<?x?xbf16, contiguous> -> !mir.array<?x?xbf16, contiguous>
  %q = mir.slice %q.band, 1[%q.j, %q.columns, %one] : !mir.array<?x?xbf16, contiguous> -> !mir.array<?x?xbf16, unit>
  %first = tile.read %p : (!mir.array<?x?xbf16, unit>) -> !tile.value<?x?xbf16>
  %second = tile.read %q : (!mir.array<?x?xbf16, unit>) -> !tile.value<?x?xbf16>
  %term = tile.matmul %first, %second : (!tile.value<?x?xbf16>, !tile.value<?x?xbf16>) -> !tile.value<?x?xf32>
  %next = tile.map %total, %term : (!tile.value<?x?xf32>, !tile.value<?x?xf32>) -> !tile.value<?x?xf32> {
  ^bb0(%u: f32, %v: f32):
    %sum = mir.add %u, %v : f32
    tile.yield %sum : (f32) -> ()
  }
  %later = mir.advance %k, %depth : si64
  mir.br ^head(%next, %later : !tile.value<?x?xf32>, si64)
^done:
  %result = tile.map %total : (!tile.value<?x?xf32>) -> !tile.value<?x?xbf16> {
  ^bb0(%wide: f32):
    %narrow = mir.convert %wide : f32 to bf16
    tile.yield %narrow : (bf16) -> ()
  }
  tile.write %result, %out : (!tile.value<?x?xbf16>, !mir.array<?x?xbf16, unit>) -> ()
  mir.return
}
