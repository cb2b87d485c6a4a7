// RUN: tenorite opt %s -p tile-shapes --split-input-file --verify-diagnostics

mir.func @mismatch(%a: !mir.array<8xf32>, %b: !mir.array<16xf32>) attributes {kernel, tile} {
  %t = tile.read %a : (!mir.array<8xf32>) -> !tile.value<?xf32>
  %u = tile.read %b : (!mir.array<16xf32>) -> !tile.value<?xf32>
  // expected-error @below {{these shapes do not broadcast: one has 8 elements along an axis, and the other 16}}
  %sums = tile.map %t, %u : (!tile.value<?xf32>, !tile.value<?xf32>) -> !tile.value<?xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  mir.return
}

// -----

mir.func @unbounded(%out: !mir.array<8xf32>, %x: f32, %n: si64) attributes {kernel, tile} {
  // expected-error @below {{this tile's size along axis 0 has no bound at compile time}}
  %t = tile.full %x, %n : (f32, si64) -> !tile.value<?xf32>
  tile.write %t, %out : (!tile.value<?xf32>, !mir.array<8xf32>) -> ()
  mir.return
}

// -----

mir.func @huge(%a: !mir.array<?xf32, contiguous> {aligned, small, distinct, tenorite.example = [[100000], [1]]}, %out: !mir.array<1xf32>) attributes {kernel, tile} {
  %zero = mir.constant 0.0 : f32
  // expected-error @below {{this tile of f32[131072] takes 524,288 bytes}}
  // expected-note @below {{shrink the span of axis 0}}
  %t = tile.read %a : (!mir.array<?xf32, contiguous>) -> !tile.value<?xf32>
  %total = tile.reduce %t, %zero <{axes = [0]}> : (!tile.value<?xf32>, f32) -> !tile.value<?xf32> {
  ^each(%p: f32, %q: f32):
    %sum = mir.add %p, %q : f32
    tile.yield %sum : (f32) -> ()
  }
  tile.write %total, %out : (!tile.value<?xf32>, !mir.array<1xf32>) -> ()
  mir.return
}

// -----

// expected-remark @below {{with no example, an axis that is taken whole has at most 128 elements}}
mir.func @no_example(%a: !mir.array<?xf32, contiguous>, %out: !mir.array<?xf32, contiguous>) attributes {kernel, tile} {
  %t = tile.read %a : (!mir.array<?xf32, contiguous>) -> !tile.value<?xf32>
  tile.write %t, %out : (!tile.value<?xf32>, !mir.array<?xf32, contiguous>) -> ()
  mir.return
}

// -----

// The region also runs on padding, so it must be safe on any elements.
mir.func @may_fail(%a: !mir.array<8xf32>, %x: f32) attributes {kernel, tile} {
  %t = tile.read %a : (!mir.array<8xf32>) -> !tile.value<?xf32>
  // expected-error @below {{the region of tile.scan must be one block that cannot fail}}
  %prefixes = tile.scan %t, %x <{axis = 0}> : (!tile.value<?xf32>, f32) -> !tile.value<?xf32> {
  ^each(%p: f32, %q: f32):
    %rises = mir.cmp "lt" %p, %q : f32, f32
    mir.assert %rises, "ValueError", "out of order"
    tile.yield %q : (f32) -> ()
  }
  mir.return
}
