// Every op and type prints as it is written here, also after a trip through text with locations.
// RUN: grep -v '^//' %s > %t
// RUN: tenorite opt %s | tenorite opt --no-locations | diff -u %t -
builtin.module attributes {tenorite.version = 1 : i64, tenorite.stage = "mir", tenorite.target = "sm_90a"} {
  mir.func @numpy(%a: !mir.array<?x?xf32, contiguous> {aligned, tenorite.example = [[3 : i64, 8 : i64], [8 : i64, 1 : i64]]}, %n: si64, %x: f32) attributes {kernel, tile, warps = 2 : i64, tf32 = true} {
    %slot = mir.alloca : !mir.slot<!tile.value<?x?xf32>>
    %t = tile.read %a : (!mir.array<?x?xf32, contiguous>) -> !tile.value<?x?xf32>
    %either = tile.read %a <{merged = true}> : (!mir.array<?x?xf32, contiguous>) -> !tile.value<?x?xf32>
    mir.store %t, %slot : !tile.value<?x?xf32>
    %rows = tile.size %t <{axis = 0}> : (!tile.value<?x?xf32>) -> si64
    %first, %count = tile.clip %n, %n, %rows : (si64, si64, si64) -> (si64, si64)
    %length = tile.piece %first, %rows <{size = 64}> : (si64, si64) -> si64
    %filled = tile.full %x, %rows, %n : (f32, si64, si64) -> !tile.value<?x?xf32>
    %positions = tile.arange %first, %count, %n : (si64, si64, si64) -> !tile.value<?xsi64>
    %spread = tile.broadcast_to %t, %rows, %n : (!tile.value<?x?xf32>, si64, si64) -> !tile.value<?x?xf32>
    %part = tile.slice %t, %first, %count, %n <{axis = 1}> : (!tile.value<?x?xf32>, si64, si64, si64) -> !tile.value<?x?xf32>
    %joined = tile.concatenate %t, %part <{axis = 1}> : (!tile.value<?x?xf32>, !tile.value<?x?xf32>) -> !tile.value<?x?xf32>
    %flat = tile.reshape %t, %n : (!tile.value<?x?xf32>, si64) -> !tile.value<?xf32>
    %product = tile.matmul %t, %filled : (!tile.value<?x?xf32>, !tile.value<?x?xf32>) -> !tile.value<?x?xf32>
    %updated = tile.update %t, %product : (!tile.value<?x?xf32>, !tile.value<?x?xf32>) -> !tile.value<?x?xf32>
    tile.write %updated, %a : (!tile.value<?x?xf32>, !mir.array<?x?xf32, contiguous>) -> ()
    mir.return
  }
  mir.func @adjoints(%a: !mir.array<?x?xf32, contiguous>, %n: si64, %t: !tile.value<?x?xf32>, %positions: !tile.value<?x?xsi32>, %sized: !tile.value<8xf32>) {
    %wide = tile.stretch %t, %n, %n <{axes = [1]}> : (!tile.value<?x?xf32>, si64, si64) -> !tile.value<?x?xf32>
    %narrow = tile.sum_to %wide, %n, %n <{axes = [1]}> : (!tile.value<?x?xf32>, si64, si64) -> !tile.value<?x?xf32>
    %whole = tile.embed %t, %n, %n, %n, %n <{axis = 0}> : (!tile.value<?x?xf32>, si64, si64, si64, si64) -> !tile.value<?x?xf32>
    %sums = tile.scatter_add %t, %positions, %n : (!tile.value<?x?xf32>, !tile.value<?x?xsi32>, si64) -> !tile.value<?xf32>
    tile.write %t, %a <{adds = true}> : (!tile.value<?x?xf32>, !mir.array<?x?xf32, contiguous>) -> ()
    %stack = mir.stack 4 : !mir.stack<f32>
    tile.save %sized, %stack, %n : (!tile.value<8xf32>, !mir.stack<f32>, si64) -> ()
    %saved = tile.restore %stack, %n : (!mir.stack<f32>, si64) -> !tile.value<8xf32>
    mir.return
  }
  mir.func @values(%a: !mir.array<?x?xf32, contiguous>, %n: si64, %x: f32) attributes {kernel, tile, tenorite.assumes = [["bound", [0 : i64, 1 : i64], 16 : i64]]} {
    %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, invariant = true, width = 4}> : (!mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> !tile.value<8x16xf32>
    %same = tile.splat %x : (f32) -> !tile.value<8x16xf32>
    %column = tile.iota <{axis = 1}> : () -> !tile.value<8x16xsi32>
    %padded = tile.pad %t, %n, %x <{axis = 1}> : (!tile.value<8x16xf32>, si64, f32) -> !tile.value<8x16xf32>
    %sums = tile.map %t, %same : (!tile.value<8x16xf32>, !tile.value<8x16xf32>) -> !tile.value<8x16xf32> {
    ^each(%p: f32, %q: f32):
      %sum = mir.add %p, %q : f32
      tile.yield %sum : (f32) -> ()
    }
    %tops = tile.reduce %padded, %x <{axes = [1]}> : (!tile.value<8x16xf32>, f32) -> !tile.value<8x1xf32> {
    ^pair(%left: f32, %right: f32):
      %top = mir.math "maximum"(%left, %right) : f32
      tile.yield %top : (f32) -> ()
    }
    %prefixes = tile.scan %t, %x <{axis = 1}> : (!tile.value<8x16xf32>, f32) -> !tile.value<8x16xf32> {
    ^step(%before: f32, %own: f32):
      %prefix = mir.add %before, %own : f32
      tile.yield %prefix : (f32) -> ()
    }
    %sorted = tile.sort %padded, %x <{axis = 1}> : (!tile.value<8x16xf32>, f32) -> !tile.value<8x16xf32> {
    ^order(%early: f32, %late: f32):
      %precedes = mir.cmp "lt" %early, %late : f32, f32
      tile.yield %precedes : (i1) -> ()
    }
    %taken = tile.take %t, %column, %column : (!tile.value<8x16xf32>, !tile.value<8x16xsi32>, !tile.value<8x16xsi32>) -> !tile.value<8x16xf32>
    %turned = tile.transpose %t <{axes = [1, 0]}> : (!tile.value<8x16xf32>) -> !tile.value<16x8xf32>
    %flat = tile.reshape %t : (!tile.value<8x16xf32>) -> !tile.value<128xf32>
    %last = tile.resize %flat <{starts = [127]}> : (!tile.value<128xf32>) -> !tile.value<1xf32>
    %number = tile.item %last : (!tile.value<1xf32>) -> f32
    tile.store %sums, %a, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<8x16xf32>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    tile.threads : () -> () {
    ^body(%thread: si64):
      mir.write %number, %a[%thread, %n] : f32, !mir.array<?x?xf32, contiguous>
      tile.yield : () -> ()
    }
    mir.return
  }
  mir.func @layouts(%x: f32) attributes {kernel, tile, block = [64 : i64, 1 : i64, 1 : i64]} {
    %t = tile.splat %x : (f32) -> !tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>
    %moved = tile.convert %t <{scratch = 0}> : (!tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>) -> !tile.value<256xf32, [a64, a128], [a1, a2, a4, a8, a16], [a32]>
    %replicated = tile.splat %x : (f32) -> !tile.value<1xf32, [], [0, 0, 0, 0, 0], [0]>
    mir.return
  }
  mir.func @products(%a: !mir.array<?x?xf16, contiguous>, %n: si64, %runs: i1) attributes {kernel, tile, block = [128 : i64, 1 : i64, 1 : i64]} {
    %buffer = tile.buffer : () -> !tile.buffer<64x64xf16, dense 1>
    tile.copy %buffer, %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 8, zeroed = [1]}> : (!tile.buffer<64x64xf16, dense 1>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
    tile.commit : () -> ()
    tile.await %buffer <{pending = 1}> : (!tile.buffer<64x64xf16, dense 1>) -> ()
    tile.barrier : () -> ()
    %t = tile.get %buffer : (!tile.buffer<64x64xf16, dense 1>) -> !tile.value<64x64xf16>
    tile.put %buffer, %t : (!tile.buffer<64x64xf16, dense 1>, !tile.value<64x64xf16>) -> ()
    tile.barrier <{fence = true}> : () -> ()
    %plain = tile.dot %t, %t : (!tile.value<64x64xf16>, !tile.value<64x64xf16>) -> !tile.value<64x64xf32>
    %ring = tile.ring : () -> !tile.ring<3>
    %stages = tile.buffer <{offset = 8192}> : () -> !tile.buffer<64x64xf16, dense 1, stages 3>
    %free = tile.claim %ring, %runs, %stages <{nbytes = 8192}> : (!tile.ring<3>, i1, !tile.buffer<64x64xf16, dense 1, stages 3>) -> ui32
    tile.tma %ring, %runs, %free, %stages, %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 8}> : (!tile.ring<3>, i1, ui32, !tile.buffer<64x64xf16, dense 1, stages 3>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
    %full = tile.pop %ring : (!tile.ring<3>) -> ui32
    %stage = tile.stage %stages, %full : (!tile.buffer<64x64xf16, dense 1, stages 3>, ui32) -> !tile.buffer<64x64xf16, dense 1>
    tile.clear %stage, %n <{axis = 1}> : (!tile.buffer<64x64xf16, dense 1>, si64) -> ()
    %running = tile.dot %stage, %buffer, %plain <{in_flight = true, unit = "wgmma"}> : (!tile.buffer<64x64xf16, dense 1>, !tile.buffer<64x64xf16, dense 1>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32>
    tile.release %ring <{keep = 1}> : (!tile.ring<3>) -> ()
    %total = tile.settle %running, %stages : (!tile.value<64x64xf32>, !tile.buffer<64x64xf16, dense 1, stages 3>) -> !tile.value<64x64xf32>
    tile.drain %ring, %stages : (!tile.ring<3>, !tile.buffer<64x64xf16, dense 1, stages 3>) -> ()
    %turned = tile.recast %buffer : (!tile.buffer<64x64xf16, dense 1>) -> !tile.buffer<64x64xf16, dense 0>
    %is_producer = tile.fork <{warps = 4}> : () -> i1
    %has_work = tile.role <{registers = 40}> : () -> i1
    tile.close %ring : (!tile.ring<3>) -> ()
    %late = tile.dot %t, %buffer, %plain, %runs <{runs_on = true, unit = "wgmma"}> : (!tile.value<64x64xf16>, !tile.buffer<64x64xf16, dense 1>, !tile.value<64x64xf32>, i1) -> !tile.value<64x64xf32>
    tile.send %buffer, %t, %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, mappable = true, width = 8}> : (!tile.buffer<64x64xf16, dense 1>, !tile.value<64x64xf16>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
    tile.flush %buffer : (!tile.buffer<64x64xf16, dense 1>) -> ()
    tile.land %a : (!mir.array<?x?xf16, contiguous>) -> ()
    mir.return
  }
  mir.func @windows(%a: !mir.array<?x?x?x?xf16>, %n: si64) attributes {kernel, tile} {
    %patches = tile.im2col %a, %n, %n, %n, %n <{windows = [2, -1, -1, 1, 0, -2]}> : (!mir.array<?x?x?x?xf16>, si64, si64, si64, si64) -> !tile.value<?x?xf16>
    %sized = tile.load %a, %n, %n, %n, %n, %n, %n, %n, %n <{axes = [0, 3], windows = [2, -1, -1, 1, 0, -2]}> : (!mir.array<?x?x?x?xf16>, si64, si64, si64, si64, si64, si64, si64, si64) -> !tile.value<64x16xf16>
    mir.return
  }
  mir.func @lowered(%a: !mir.array<?x?x?xf16>, %b: !mir.array<?xf32, contiguous>, %n: si64, %more: i1) attributes {kernel, tile = "lowered", fails_together, block = [32 : i64, 1 : i64, 1 : i64]} {
    %map = mir.tensor_map %a, 8, 64 axes [2 : i64, 0 : i64] : !mir.array<?x?x?xf16>
    mir.br ^loop
  ^loop:
    %four = mir.read %b[%n] {aligned} : !mir.array<?xf32, contiguous> -> vector<4xf32>
    mir.cond_br %more, ^loop, ^done {unroll}
  ^done:
    mir.return
  }
}
