// RUN: tenorite opt %s --split-input-file --verify-diagnostics

mir.func @f() {
  // expected-error @below {{'tile.splat': takes 1 operands}}
  %t = tile.splat : () -> !tile.value<8x16xf32>
  mir.return
}

// -----

mir.func @f(%x: f32) {
  // expected-error @below {{'tile.splat': expected a tile, not f32}}
  %t = tile.splat %x : (f32) -> f32
  mir.return
}

// -----

mir.func @f(%x: f32) {
  // expected-error @below {{'tile.splat': needs known sizes}}
  %t = tile.splat %x : (f32) -> !tile.value<?xf32>
  mir.return
}

// -----

mir.func @f() {
  // expected-error @below {{'tile.iota': needs 'axis'}}
  %t = tile.iota : () -> !tile.value<8x16xsi32>
  mir.return
}

// -----

mir.func @f() {
  // expected-error @below {{'tile.iota': has no property 'step'}}
  %t = tile.iota <{axis = 0, step = 2}> : () -> !tile.value<8x16xsi32>
  mir.return
}

// -----

mir.func @f() {
  // expected-error @below {{'tile.iota': 'axis' cannot be 'rows'}}
  %t = tile.iota <{axis = "rows"}> : () -> !tile.value<8x16xsi32>
  mir.return
}

// -----

mir.func @f() {
  // expected-error @below {{'tile.iota': a tile of rank 2 has no axis 2}}
  %t = tile.iota <{axis = 2}> : () -> !tile.value<8x16xsi32>
  mir.return
}

// -----

mir.func @f(%a: !mir.array<?x?xf32, contiguous>) {
  // expected-error @below {{'tile.read': tile: expected (!tile.value<?x?xf32>)}}
  %t = tile.read %a : (!mir.array<?x?xf32, contiguous>) -> !tile.value<?xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<?xf32>) {
  // expected-error @below {{'tile.write': expected an array}}
  tile.write %t, %t : (!tile.value<?xf32>, !tile.value<?xf32>) -> ()
  mir.return
}

// -----

mir.func @f(%x: f32, %n: si64) {
  // expected-error @below {{'tile.full': takes 3 operands}}
  %t = tile.full %x, %n : (f32, si64) -> !tile.value<?x?xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.size': needs sizes of `?`}}
  %n = tile.size %t <{axis = 0}> : (!tile.value<8x16xf32>) -> si64
  mir.return
}

// -----

mir.func @f(%n: si64) {
  // expected-error @below {{'tile.piece': the size must be positive}}
  %m = tile.piece %n, %n <{size = 0}> : (si64, si64) -> si64
  mir.return
}

// -----

mir.func @f(%t: !tile.value<?xf32>) {
  // expected-error @below {{'tile.matmul': takes numbers, in tiles of rank 2 or 3}}
  %c = tile.matmul %t, %t : (!tile.value<?xf32>, !tile.value<?xf32>) -> !tile.value<?xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<?x?xf16>) {
  // expected-error @below {{'tile.matmul': tiles: expected (!tile.value<?x?xf16>, !tile.value<?x?xf16>, !tile.value<?x?xf32>)}}
  %c = tile.matmul %t, %t : (!tile.value<?x?xf16>, !tile.value<?x?xf16>) -> !tile.value<?x?xf16>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>, %u: !tile.value<16x8xf32>) {
  // expected-error @below {{'tile.map': its tiles must have one shape and one layout}}
  %c = tile.map %t, %u : (!tile.value<8x16xf32>, !tile.value<16x8xf32>) -> !tile.value<8x16xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>, %u: !tile.value<8x16xsi32>) {
  // expected-error @below {{'tile.map': region's arguments: expected (f32, si32)}}
  %c = tile.map %t, %u : (!tile.value<8x16xf32>, !tile.value<8x16xsi32>) -> !tile.value<8x16xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.map': yielded values: expected (si32)}}
  %c = tile.map %t, %t : (!tile.value<8x16xf32>, !tile.value<8x16xf32>) -> !tile.value<8x16xsi32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>, %x: f32) {
  // expected-error @below {{'tile.reduce': the result has the wrong shape}}
  %c = tile.reduce %t, %x <{axes = [0]}> : (!tile.value<8x16xf32>, f32) -> !tile.value<8x1xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  mir.return
}

// -----

mir.func @f(%t: !tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>, %x: f32) {
  // expected-error @below {{'tile.reduce': the result's layout must follow from the operand's}}
  %c = tile.reduce %t, %x <{axes = [0]}> : (!tile.value<256xf32, [a1, a2], [a4, a8, a16, a32, a64], [a128]>, f32) -> !tile.value<1xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>, %x: f32) {
  // expected-error @below {{'tile.sort': yielded values: expected (i1)}}
  %c = tile.sort %t, %x <{axis = 0}> : (!tile.value<8x16xf32>, f32) -> !tile.value<8x16xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  mir.return
}

// -----

mir.func @f() {
  // expected-error @below {{'tile.yield': belongs in the region of a tile op}}
  tile.yield : () -> ()
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.item': the tile must have one element}}
  %x = tile.item %t : (!tile.value<8x16xf32>) -> f32
  mir.return
}

// -----

mir.func @f(%t: !tile.value<128xf32>) {
  // expected-error @below {{'tile.take': positions: expected (si32)}}
  %c = tile.take %t, %t : (!tile.value<128xf32>, !tile.value<128xf32>) -> !tile.value<128xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.transpose': needs each axis once}}
  %c = tile.transpose %t <{axes = [0, 0]}> : (!tile.value<8x16xf32>) -> !tile.value<16x8xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.reshape': it keeps the number of elements}}
  %c = tile.reshape %t : (!tile.value<8x16xf32>) -> !tile.value<1xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.resize': cannot start at 4}}
  %c = tile.resize %t <{starts = [4, 0]}> : (!tile.value<8x16xf32>) -> !tile.value<8x1xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.convert': it keeps the shape}}
  %c = tile.convert %t : (!tile.value<8x16xf32>) -> !tile.value<16x8xf32>
  mir.return
}

// -----

mir.func @f(%a: !mir.array<?x?xf32, contiguous>, %n: si64) {
  // expected-error @below {{'tile.load': needs a different axis of the array for each of the tile's}}
  %t = tile.load %a, %n, %n, %n, %n <{axes = [1, 1]}> : (!mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> !tile.value<8x16xf32>
  mir.return
}

// -----

mir.func @f(%a: !mir.array<?x?xf32, contiguous>, %n: si64) {
  // expected-error @below {{'tile.load': has a bad width}}
  %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 8}> : (!mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> !tile.value<8x16xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>, %a: !mir.array<?x?xf16, contiguous>, %n: si64) {
  // expected-error @below {{'tile.store': the array holds no such tile}}
  tile.store %t, %a, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<8x16xf32>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
  mir.return
}

// -----

mir.func @f(%b: !tile.buffer<64x64xf16, dense 1>, %t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.put': the buffer holds no such tile}}
  tile.put %b, %t : (!tile.buffer<64x64xf16, dense 1>, !tile.value<8x16xf32>) -> ()
  mir.return
}

// -----

mir.func @f(%b: !tile.buffer<64x64xf16, dense 1, stages 3>) {
  // expected-error @below {{'tile.get': needs one stage of a buffer}}
  %t = tile.get %b : (!tile.buffer<64x64xf16, dense 1, stages 3>) -> !tile.value<64x64xf16>
  mir.return
}

// -----

mir.func @f(%b: !tile.buffer<64x64xf16, dense 1>, %a: !mir.array<?x?xf16, contiguous>, %n: si64) {
  // expected-error @below {{'tile.copy': its runs are too short}}
  tile.copy %b, %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1}> : (!tile.buffer<64x64xf16, dense 1>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
  mir.return
}

// -----

mir.func @f() {
  // expected-error @below {{'tile.await': leaves 0 to 7 groups pending}}
  tile.await <{pending = 8}> : () -> ()
  mir.return
}

// -----

mir.func @f(%t: !tile.value<8x16xf32>) {
  // expected-error @below {{'tile.dot': the shapes do not match}}
  %c = tile.dot %t, %t : (!tile.value<8x16xf32>, !tile.value<8x16xf32>) -> !tile.value<8x16xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<64x64xf16>) {
  // expected-error @below {{'tile.dot': the unit is one of wgmma, mma, fma}}
  %c = tile.dot %t, %t <{unit = "fast"}> : (!tile.value<64x64xf16>, !tile.value<64x64xf16>) -> !tile.value<64x64xf32>
  mir.return
}

// -----

mir.func @f(%t: !tile.value<64x64xf16>) {
  // expected-error @below {{'tile.dot': needs buffers}}
  %c = tile.dot %t, %t <{unit = "mma"}> : (!tile.value<64x64xf16>, !tile.value<64x64xf16>) -> !tile.value<64x64xf32>
  mir.return
}

// -----

mir.func @f(%b: !tile.buffer<64x64xf16, dense 1>) {
  // expected-error @below {{'tile.dot': only wgmma can stay in flight}}
  %c = tile.dot %b, %b <{in_flight = true, unit = "mma"}> : (!tile.buffer<64x64xf16, dense 1>, !tile.buffer<64x64xf16, dense 1>) -> !tile.value<64x64xf32>
  mir.return
}

// -----

mir.func @f(%ring: !tile.ring<3>) {
  // expected-error @below {{'tile.pop': needs a tile.ring}}
  %stage = tile.pop %ring : (!tile.ring<3>) -> ui32
  mir.return
}

// -----

mir.func @f(%runs: i1) {
  %ring = tile.ring : () -> !tile.ring<3>
  // expected-error @below {{'tile.claim': a stage has under 2^20 bytes}}
  %stage = tile.claim %ring, %runs <{nbytes = 0}> : (!tile.ring<3>, i1) -> ui32
  mir.return
}

// -----

mir.func @f() {
  %ring = tile.ring : () -> !tile.ring<3>
  // expected-error @below {{'tile.release': keeps one stage or none}}
  tile.release %ring <{keep = 2}> : (!tile.ring<3>) -> ()
  mir.return
}

// -----

mir.func @f(%runs: i1, %stage: ui32, %b: !tile.buffer<64x64xf16, dense 1>, %a: !mir.array<?x?xf16, contiguous>, %n: si64) {
  %ring = tile.ring : () -> !tile.ring<3>
  // expected-error @below {{'tile.tma': the buffer must have the ring's stages}}
  tile.tma %ring, %runs, %stage, %b, %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 8}> : (!tile.ring<3>, i1, ui32, !tile.buffer<64x64xf16, dense 1>, !mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> ()
  mir.return
}

// -----

mir.func @f(%t: !tile.value<?xf32>, %n: si64) {
  // expected-error @below {{'tile.sum_to': takes 3 operands}}
  %sum = tile.sum_to %t, %n <{axes = [0]}> : (!tile.value<?xf32>, si64) -> !tile.value<?xf32>
  mir.return
}
