// RUN: tenorite opt %s -p tile-products --split-input-file --no-locations | filecheck %s

// An operand that is only loaded goes straight to a buffer, and a sum becomes the accumulator.
// CHECK-LABEL: @hopper
// CHECK: %[[B:[0-9]+]] = tile.buffer : () -> !tile.buffer<64x64xf16, dense 1>
// CHECK-NEXT: tile.copy %[[B]], %a
// CHECK-NOT: tile.load
// CHECK: tile.dot %[[B]], %[[B]], %start <{unit = "wgmma"}>
// CHECK-NOT: tile.map
builtin.module attributes {tenorite.target = "sm_90a"} {
  mir.func @hopper(%a: !mir.array<?x?xf16, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [128, 1, 1]} {
    %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 8}> : (!mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> !tile.value<64x64xf16>
    %start = tile.splat %x : (f32) -> !tile.value<64x64xf32>
    %product = tile.dot %t, %t : (!tile.value<64x64xf16>, !tile.value<64x64xf16>) -> !tile.value<64x64xf32>
    %total = tile.map %start, %product : (!tile.value<64x64xf32>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32> {
    ^each(%p: f32, %q: f32):
      %sum = mir.add %p, %q : f32
      tile.yield %sum : (f32) -> ()
    }
    tile.store %total, %out, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<64x64xf32>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    mir.return
  }
}

// -----

// CHECK-LABEL: @limited
// CHECK: tile.copy
// CHECK: tile.dot {{.*}} <{unit = "mma"}>
builtin.module attributes {tenorite.target = "sm_90a"} {
  mir.func @limited(%a: !mir.array<?x?xf16, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [128, 1, 1], max_sm = 80} {
    %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 8}> : (!mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> !tile.value<64x64xf16>
    %start = tile.splat %x : (f32) -> !tile.value<64x64xf32>
    %product = tile.dot %t, %t : (!tile.value<64x64xf16>, !tile.value<64x64xf16>) -> !tile.value<64x64xf32>
    %total = tile.map %start, %product : (!tile.value<64x64xf32>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32> {
    ^each(%p: f32, %q: f32):
      %sum = mir.add %p, %q : f32
      tile.yield %sum : (f32) -> ()
    }
    tile.store %total, %out, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<64x64xf32>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    mir.return
  }
}

// -----

// Without cp.async, the operand passes through registers.
// CHECK-LABEL: @turing
// CHECK: tile.load
// CHECK: tile.put
// CHECK: tile.dot {{.*}} <{unit = "fma"}>
builtin.module attributes {tenorite.target = "sm_75"} {
  mir.func @turing(%a: !mir.array<?x?xf16, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [128, 1, 1]} {
    %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 8}> : (!mir.array<?x?xf16, contiguous>, si64, si64, si64, si64) -> !tile.value<64x64xf16>
    %start = tile.splat %x : (f32) -> !tile.value<64x64xf32>
    %product = tile.dot %t, %t : (!tile.value<64x64xf16>, !tile.value<64x64xf16>) -> !tile.value<64x64xf32>
    %total = tile.map %start, %product : (!tile.value<64x64xf32>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32> {
    ^each(%p: f32, %q: f32):
      %sum = mir.add %p, %q : f32
      tile.yield %sum : (f32) -> ()
    }
    tile.store %total, %out, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<64x64xf32>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
    mir.return
  }
}

// -----

// The tensor cores would round f32, so they take it only if the kernel asks.
// CHECK-LABEL: @exact
// CHECK: tile.dot {{.*}} <{unit = "fma"}>
mir.func @exact(%a: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [128, 1, 1]} {
  %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 4}> : (!mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> !tile.value<64x64xf32>
  %start = tile.splat %x : (f32) -> !tile.value<64x64xf32>
  %product = tile.dot %t, %t : (!tile.value<64x64xf32>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32>
  %total = tile.map %start, %product : (!tile.value<64x64xf32>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.store %total, %out, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<64x64xf32>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
  mir.return
}

// -----

// CHECK-LABEL: @rounded
// CHECK: tile.dot {{.*}} <{unit = "mma"}>
mir.func @rounded(%a: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf32, contiguous> {aligned, small, distinct}, %n: si64, %x: f32) attributes {kernel, tile, block = [128, 1, 1], tf32 = true} {
  %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 4}> : (!mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> !tile.value<64x64xf32>
  %start = tile.splat %x : (f32) -> !tile.value<64x64xf32>
  %product = tile.dot %t, %t : (!tile.value<64x64xf32>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32>
  %total = tile.map %start, %product : (!tile.value<64x64xf32>, !tile.value<64x64xf32>) -> !tile.value<64x64xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.store %total, %out, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<64x64xf32>, !mir.array<?x?xf32, contiguous>, si64, si64, si64, si64) -> ()
  mir.return
}

// -----

// One instruction covers 16 x 8 x 8 of `f64`, so a smaller tile grows.
// CHECK-LABEL: @double
// CHECK: tile.dot {{.*}} <{unit = "mma"}> : ({{.*}}<16x8xf64{{.*}}<8x8xf64{{.*}}) -> !tile.value<16x8xf64>
mir.func @double(%a: !mir.array<?x?xf64, contiguous> {aligned, small, distinct}, %out: !mir.array<?x?xf64, contiguous> {aligned, small, distinct}, %n: si64) attributes {kernel, tile, block = [32 : i64, 1 : i64, 1 : i64]} {
  %t = tile.load %a, %n, %n, %n, %n <{axes = [0, 1], dense = 1, width = 2}> : (!mir.array<?x?xf64, contiguous>, si64, si64, si64, si64) -> !tile.value<4x4xf64>
  %product = tile.dot %t, %t : (!tile.value<4x4xf64>, !tile.value<4x4xf64>) -> !tile.value<4x4xf64>
  tile.store %product, %out, %n, %n, %n, %n <{axes = [0, 1]}> : (!tile.value<4x4xf64>, !mir.array<?x?xf64, contiguous>, si64, si64, si64, si64) -> ()
  mir.return
}
