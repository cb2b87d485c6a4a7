// The instructions of a tile kernel's rings and stores in format version 1. Never edit this file to mend a test.
builtin.module attributes {tenorite.version = 1 : i64, tenorite.stage = "mir", tenorite.target = "sm_90a"} {
  mir.func @tile_stores(%x: !mir.array<?x?xf32>, %i: si32, %w: ui32) attributes {kernel} {
    %map = mir.tensor_map %x, 8, 32 : !mir.array<?x?xf32>
    %tile = mir.alloc "tile" align 1024 : !mir.array<512xf32, shared, contiguous>
    mir.instruction "mbarrier.init.unfenced" [](%tile, %w) : (!mir.array<512xf32, shared, contiguous>, ui32) -> ()
    mir.instruction "fence.proxy.async.global" []() : () -> ()
    mir.instruction "cp.async.bulk.tensor.add" ["2"](%tile, %map, %i, %i) : (!mir.array<512xf32, shared, contiguous>, !mir.array<128xui8, generic, contiguous>, si32, si32) -> ()
    mir.return
  }
}
