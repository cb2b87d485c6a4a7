// The windows of images in format version 1. Never edit this file to mend a test.
builtin.module attributes {tenorite.version = 1 : i64, tenorite.stage = "mir", tenorite.target = "sm_90"} {
  mir.func @by_tiles(%a: !mir.array<?x?x?x?xf16>, %out: !mir.array<8x16xf16>, %n: si64) attributes {kernel, tile} {
    %count = mir.constant 8 : si64
    %patches = tile.im2col %a, %n, %count, %n, %n <{windows = [2, -1, -1, 1, 0, -2]}> : (!mir.array<?x?x?x?xf16>, si64, si64, si64, si64) -> !tile.value<?x?xf16>
    tile.write %patches, %out : (!tile.value<?x?xf16>, !mir.array<8x16xf16>) -> ()
    mir.return
  }
  mir.func @by_tma(%a: !mir.array<?x?x?x?xf16>, %i: si32, %h: ui16) attributes {kernel} {
    %tile = mir.alloc "tile" : !mir.array<1024xf16, shared, contiguous>
    %map = mir.tensor_map %a, 64, 16 windows [2 : i64, -1 : i64, -1 : i64, 1 : i64, 0 : i64, -2 : i64] : !mir.array<?x?x?x?xf16>
    mir.instruction "cp.async.bulk.tensor.im2col" [](%tile, %tile, %map, %i, %i, %i, %i, %h, %h) : (!mir.array<1024xf16, shared, contiguous>, !mir.array<1024xf16, shared, contiguous>, !mir.array<128xui8, generic, contiguous>, si32, si32, si32, si32, ui16, ui16) -> ()
    mir.return
  }
}
