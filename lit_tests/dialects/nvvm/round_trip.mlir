// Every op prints as it is written here, also after a trip through text with locations.
// RUN: grep -v '^//' %s > %t
// RUN: tenorite opt %s | tenorite opt --no-locations | diff -u %t -
builtin.module {
  llvm.func @every_op(%global: !llvm.ptr<1>, %shared: !llvm.ptr<3>, %generic: !llvm.ptr, %x: f64, %p: i1, %h: i16, %f: f32) {
    %0 = nvvm.read.ptx.sreg tid.x : i32
    nvvm.barrier %0 : (i32) -> ()
    nvvm.barrier.unaligned %0 : (i32) -> ()
    nvvm.bar.warp.sync %0 : (i32) -> ()
    %1 = nvvm.shfl.sync bfly %0, %0, %0, %0 : (i32, i32, i32, i32) -> i32
    %2 = nvvm.vote.sync any %0, %p : (i32, i1) -> i1
    %3 = nvvm.vote.ballot.sync %0, %2 : (i32, i1) -> i32
    %4 = nvvm.ld acquire sys b64 %generic : (!llvm.ptr) -> i64
    %5 = nvvm.match.any.sync b64 %0, %4 : (i32, i64) -> i32
    %6 = nvvm.atom acq_rel gpu add.f64 %global, %x : (!llvm.ptr<1>, f64) -> f64
    %7 = nvvm.atom.cas relaxed cta b32 %shared, %1, %3 : (!llvm.ptr<3>, i32, i32) -> i32
    nvvm.st release gpu b32 %global, %7 : (!llvm.ptr<1>, i32) -> ()
    %byte = nvvm.atom.narrow acquire gpu min.s8 %global, %h : (!llvm.ptr<1>, i16) -> i16
    nvvm.red.narrow relaxed cta or.b16 %shared, %byte : (!llvm.ptr<3>, i16) -> ()
    %halves = nvvm.atom.half relaxed gpu add.bf16x2 %generic, %7 : (!llvm.ptr, i32) -> i32
    nvvm.red.half release sys add.f16 %global, %h : (!llvm.ptr<1>, i16) -> ()
    %real, %imag = nvvm.atom.vector relaxed gpu add.v2.f32 %global, %f, %f : (!llvm.ptr<1>, f32, f32) -> (f32, f32)
    nvvm.red.vector relaxed gpu add.v2.f16x2 %global, %halves, %7 : (!llvm.ptr<1>, i32, i32) -> ()
    %low, %high = nvvm.ld.b128 acquire gpu %global : (!llvm.ptr<1>) -> (i64, i64)
    %old_low, %old_high = nvvm.atom.b128 acq_rel gpu exch %global, %low, %high : (!llvm.ptr<1>, i64, i64) -> (i64, i64)
    nvvm.st.b128 release gpu %global, %old_low, %old_high : (!llvm.ptr<1>, i64, i64) -> ()
    %8 = nvvm.dynamic_smem_size : i32
    nvvm.fence sys
    nvvm.red release gpu add.f64 %global, %x : (!llvm.ptr<1>, f64) -> ()
    %active = nvvm.activemask : i32
    nvvm.bar sync %0, %0 : (i32, i32) -> ()
    %9 = nvvm.read.cluster ctarank : i32
    nvvm.barrier.cluster
    %waited = nvvm.griddepcontrol.wait : i1
    %10 = nvvm.mapa %shared, %0 : (!llvm.ptr<3>, i32) -> !llvm.ptr
    nvvm.prefetch.tensormap %10 : (!llvm.ptr) -> ()
    nvvm.cp.async 4 %shared, %global, %0 : (!llvm.ptr<3>, !llvm.ptr<1>, i32) -> ()
    nvvm.cp.async.if %shared, %global, %p : (!llvm.ptr<3>, !llvm.ptr<1>, i1) -> ()
    nvvm.cp.async.commit_group
    nvvm.cp.async.wait_group 0
    nvvm.prefetch %global : (!llvm.ptr<1>) -> ()
    nvvm.mbarrier.init %shared, %0 : (!llvm.ptr<3>, i32) -> ()
    nvvm.mbarrier.init.unfenced %shared, %0 : (!llvm.ptr<3>, i32) -> ()
    nvvm.fence.proxy.async.global
    nvvm.cp.async.bulk.tensor.add 2 %shared, %generic, %0, %0 : (!llvm.ptr<3>, !llvm.ptr, i32, i32) -> ()
    nvvm.mbarrier.arrive %shared : (!llvm.ptr<3>) -> ()
    %11 = nvvm.mbarrier.try_wait %shared, %0 : (!llvm.ptr<3>, i32) -> i1
    %12 = nvvm.mbarrier.try_wait.cluster %shared, %0 : (!llvm.ptr<3>, i32) -> i1
    nvvm.mbarrier.arrive.expect_tx %shared, %0 : (!llvm.ptr<3>, i32) -> ()
    nvvm.mbarrier.arrive.cluster cta %shared, %0 : (!llvm.ptr<3>, i32) -> ()
    nvvm.fence.proxy.async
    nvvm.cp.async.bulk.tensor.load 2 own %shared, %shared, %generic, %0, %0 : (!llvm.ptr<3>, !llvm.ptr<3>, !llvm.ptr, i32, i32) -> ()
    %offset = llvm.trunc %0 : i32 to i16
    nvvm.cp.async.bulk.tensor.im2col %shared, %shared, %generic, %0, %0, %0, %0, %offset, %offset : (!llvm.ptr<3>, !llvm.ptr<3>, !llvm.ptr, i32, i32, i32, i32, i16, i16) -> ()
    nvvm.cp.async.bulk.tensor.store 2 %shared, %generic, %0, %0 : (!llvm.ptr<3>, !llvm.ptr, i32, i32) -> ()
    nvvm.cp.async.bulk.commit_group
    nvvm.cp.async.bulk.wait_group 0
    nvvm.cp.async.bulk.wait_group.read 0
    %13 = nvvm.ldmatrix x1 rows %shared : (!llvm.ptr<3>) -> i32
    nvvm.stmatrix x1 rows %shared, %0 : (!llvm.ptr<3>, i32) -> ()
    %14 = nvvm.cvt.tf32 %f : (f32) -> i32
    %15, %16, %17, %18 = nvvm.mma.sync f16 %0, %0, %0, %0, %0, %0, %f, %f, %f, %f : (i32, i32, i32, i32, i32, i32, f32, f32, f32, f32) -> (f32, f32, f32, f32)
    %19, %20, %21, %22 = nvvm.mma.sync.fp8 e4m3 %0, %0, %0, %0, %0, %0, %f, %f, %f, %f : (i32, i32, i32, i32, i32, i32, f32, f32, f32, f32) -> (f32, f32, f32, f32)
    %23 = nvvm.wgmma.descriptor %shared, %4 : (!llvm.ptr<3>, i64) -> i64
    %24, %25, %26, %27 = nvvm.wgmma.mma_async f16 8 add k_major k_major %f, %f, %f, %f, %4, %4 : (f32, f32, f32, f32, i64, i64) -> (f32, f32, f32, f32)
    %28, %29, %30, %31 = nvvm.wgmma.mma_async.fp8 e4m3 8 add k_major %f, %f, %f, %f, %4, %4 : (f32, f32, f32, f32, i64, i64) -> (f32, f32, f32, f32)
    nvvm.wgmma.fence
    nvvm.wgmma.commit_group
    nvvm.wgmma.wait_group 0
    %32 = nvvm.wgmma.pin f32 1 %f : (f32) -> f32
    nvvm.wgmma.keep %0, %0, %0, %0 : (i32, i32, i32, i32) -> ()
    nvvm.setmaxnreg dec 24
    %33 = nvvm.ex2.approx %f : (f32) -> f32
    %tanh = nvvm.tanh.approx %f : (f32) -> f32
    %least = nvvm.redux.sync min.u32 %0, %1 : (i32, i32) -> i32
    %bytes = nvvm.prmt %0, %1, %least : (i32, i32, i32) -> i32
    %pair = nvvm.cvt.rn.satfinite e4m3 %f, %tanh : (f32, f32) -> i16
    %widened = nvvm.cvt.rn.f16x2 e5m2 %h : (i16) -> i32
    nvvm.timed b32 %widened : (i32) -> ()
    %copy = nvvm.opaque b32 %widened : (i32) -> i32
    %now = nvvm.clock clock64 : i64
    %34, %35, %36, %37 = nvvm.wgmma.mma_async.int8 s8 8 replace k_major %4, %4 : (i64, i64) -> (i32, i32, i32, i32)
    %38, %39, %40, %41 = nvvm.wgmma.mma_async.int8.mixed u8.s8 8 replace k_major %4, %4 : (i64, i64) -> (i32, i32, i32, i32)
    %42, %43, %44, %45 = nvvm.mma.sync.f64 %x, %x, %x, %x, %x, %x, %x, %x, %x, %x : (f64, f64, f64, f64, f64, f64, f64, f64, f64, f64) -> (f64, f64, f64, f64)
    nvvm.claim_record exit %global, %8 : (!llvm.ptr<1>, i32) -> ()
    nvvm.trap
    nvvm.exit
    llvm.unreachable
  }
}
