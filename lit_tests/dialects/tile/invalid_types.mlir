// RUN: tenorite opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a tile has sizes that are all powers of two, or all `?`}}
mir.func @f(!tile.value<12xf32>)

// -----

// expected-error @below {{a tile has sizes that are all powers of two, or all `?`}}
mir.func @f(!tile.value<8x?xf32>)

// -----

// expected-error @below {{a tile has at most 16777216 elements}}
mir.func @f(!tile.value<65536x65536xf32>)

// -----

// expected-error @below {{a tile cannot hold i32}}
mir.func @f(!tile.value<8xi32>)

// -----

// expected-error @below {{a layout lists registers, five bits of lanes and up to five of warps}}
mir.func @f(!tile.value<4xf32, [a1], [a2], []>)

// -----

// expected-error @below {{a layout must have each step of its tile once}}
mir.func @f(!tile.value<4xf32, [a1], [a1, 0, 0, 0, 0], []>)

// -----

// expected-error @below {{this tile has no step a4}}
mir.func @f(!tile.value<4xf32, [a4], [a1, a2, 0, 0, 0], []>)

// -----

// expected-error @below {{expected 0, or an axis's letter and a step}}
mir.func @f(!tile.value<4xf32, [b1], [a1, a2, 0, 0, 0], []>)

// -----

// expected-error @below {{a buffer has one of its axes dense, and 1 to 16 stages}}
mir.func @f(!tile.buffer<8x8xf32, dense 2>)

// -----

// expected-error @below {{a buffer has one of its axes dense, and 1 to 16 stages}}
mir.func @f(!tile.buffer<8x8xf32, dense 1, stages 17>)

// -----

// expected-error @below {{a ring has 1 to 16 stages}}
mir.func @f(!tile.ring<0>)
