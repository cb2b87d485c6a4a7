// The instructions of format version 1. Never edit this file to mend a test.
builtin.module attributes {tenorite.version = 1 : i64, tenorite.stage = "mir", tenorite.target = "sm_90a"} {
  mir.func @hardware(%x: !mir.array<?x?xf16>, %p: i1, %h: ui16, %w: ui32, %i: si32, %d: ui64, %f: f32) attributes {kernel, block = [128 : i64, 1 : i64, 1 : i64]} {
    %tile = mir.alloc "tile" align 1024 : !mir.array<512xf16, shared, contiguous>
    %map = mir.tensor_map %x, 8, 64 : !mir.array<?x?xf16>
    %turned = mir.tensor_map %x, 16, 32 transposed : !mir.array<?x?xf16>
    %pair = mir.bitcast %w : ui32 to vector<2xf16>
    mir.instruction "bar" ["sync"](%w, %w) : (ui32, ui32) -> ()
    %r1.0 = mir.instruction "read.cluster" ["ctarank"]() : () -> ui32
    mir.instruction "barrier.cluster" []() : () -> ()
    %r3.0 = mir.instruction "mapa" [](%tile, %w) : (!mir.array<512xf16, shared, contiguous>, ui32) -> !mir.array<512xf16, generic, contiguous>
    mir.instruction "cp.async" ["4"](%tile, %x, %w) : (!mir.array<512xf16, shared, contiguous>, !mir.array<?x?xf16>, ui32) -> ()
    mir.instruction "cp.async.if" [](%tile, %x, %p) : (!mir.array<512xf16, shared, contiguous>, !mir.array<?x?xf16>, i1) -> ()
    mir.instruction "cp.async.commit_group" []() : () -> ()
    mir.instruction "cp.async.wait_group" ["0"]() : () -> ()
    mir.instruction "prefetch" [](%x) : (!mir.array<?x?xf16>) -> ()
    mir.instruction "mbarrier.init" [](%tile, %w) : (!mir.array<512xf16, shared, contiguous>, ui32) -> ()
    mir.instruction "mbarrier.arrive" [](%tile) : (!mir.array<512xf16, shared, contiguous>) -> ()
    %r10.0 = mir.instruction "mbarrier.try_wait" [](%tile, %w) : (!mir.array<512xf16, shared, contiguous>, ui32) -> i1
    %r11.0 = mir.instruction "mbarrier.try_wait.cluster" [](%tile, %w) : (!mir.array<512xf16, shared, contiguous>, ui32) -> i1
    mir.instruction "mbarrier.arrive.expect_tx" [](%tile, %w) : (!mir.array<512xf16, shared, contiguous>, ui32) -> ()
    mir.instruction "mbarrier.arrive.cluster" ["cta"](%tile, %w) : (!mir.array<512xf16, shared, contiguous>, ui32) -> ()
    mir.instruction "fence.proxy.async" []() : () -> ()
    mir.instruction "cp.async.bulk.tensor.load" ["2", "own"](%tile, %tile, %map, %i, %i) : (!mir.array<512xf16, shared, contiguous>, !mir.array<512xf16, shared, contiguous>, !mir.array<128xui8, generic, contiguous>, si32, si32) -> ()
    mir.instruction "cp.async.bulk.tensor.store" ["2"](%tile, %map, %i, %i) : (!mir.array<512xf16, shared, contiguous>, !mir.array<128xui8, generic, contiguous>, si32, si32) -> ()
    mir.instruction "cp.async.bulk.commit_group" []() : () -> ()
    mir.instruction "cp.async.bulk.wait_group" ["0"]() : () -> ()
    mir.instruction "cp.async.bulk.wait_group.read" ["0"]() : () -> ()
    %r20.0 = mir.instruction "ldmatrix" ["x1", "rows"](%tile) : (!mir.array<512xf16, shared, contiguous>) -> ui32
    mir.instruction "stmatrix" ["x1", "rows"](%tile, %w) : (!mir.array<512xf16, shared, contiguous>, ui32) -> ()
    %r22.0 = mir.instruction "cvt.tf32" [](%f) : (f32) -> ui32
    %r23.0, %r23.1, %r23.2, %r23.3 = mir.instruction "mma.sync" ["f16"](%w, %w, %w, %w, %w, %w, %f, %f, %f, %f) : (ui32, ui32, ui32, ui32, ui32, ui32, f32, f32, f32, f32) -> (f32, f32, f32, f32)
    %r24.0, %r24.1, %r24.2, %r24.3 = mir.instruction "mma.sync.fp8" ["e4m3"](%w, %w, %w, %w, %w, %w, %f, %f, %f, %f) : (ui32, ui32, ui32, ui32, ui32, ui32, f32, f32, f32, f32) -> (f32, f32, f32, f32)
    %r25.0 = mir.instruction "wgmma.descriptor" [](%tile, %d) : (!mir.array<512xf16, shared, contiguous>, ui64) -> ui64
    %r26.0, %r26.1, %r26.2, %r26.3 = mir.instruction "wgmma.mma_async" ["f16", "8", "add", "k_major", "k_major"](%f, %f, %f, %f, %d, %d) : (f32, f32, f32, f32, ui64, ui64) -> (f32, f32, f32, f32)
    %r27.0, %r27.1, %r27.2, %r27.3 = mir.instruction "wgmma.mma_async.fp8" ["e4m3", "8", "add", "k_major"](%f, %f, %f, %f, %d, %d) : (f32, f32, f32, f32, ui64, ui64) -> (f32, f32, f32, f32)
    mir.instruction "wgmma.fence" []() : () -> ()
    mir.instruction "wgmma.commit_group" []() : () -> ()
    mir.instruction "wgmma.wait_group" ["0"]() : () -> ()
    %r31.0 = mir.instruction "wgmma.pin" ["f32", "1"](%f) : (f32) -> f32
    mir.instruction "wgmma.keep" [](%w, %w, %w, %w) : (ui32, ui32, ui32, ui32) -> ()
    mir.instruction "setmaxnreg" ["dec", "24"]() : () -> ()
    %active = mir.instruction "activemask" []() : () -> ui32
    mir.return
  }
}
