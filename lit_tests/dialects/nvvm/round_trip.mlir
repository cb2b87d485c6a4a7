// Every op prints as it is written here, also after a trip through text with locations.
// RUN: grep -v '^//' %s > %t
// RUN: tenorite opt %s | tenorite opt --no-locations | diff -u %t -
builtin.module {
  llvm.func @every_op(%global: !llvm.ptr<1>, %shared: !llvm.ptr<3>, %generic: !llvm.ptr, %x: f64, %p: i1) {
    %0 = nvvm.read.ptx.sreg tid.x : i32
    nvvm.barrier %0 : (i32) -> ()
    nvvm.bar.warp.sync %0 : (i32) -> ()
    %1 = nvvm.shfl.sync bfly %0, %0, %0, %0 : (i32, i32, i32, i32) -> i32
    %2 = nvvm.vote.sync any %0, %p : (i32, i1) -> i1
    %3 = nvvm.vote.ballot.sync %0, %2 : (i32, i1) -> i32
    %4 = nvvm.ld acquire sys b64 %generic : (!llvm.ptr) -> i64
    %5 = nvvm.match.any.sync b64 %0, %4 : (i32, i64) -> i32
    %6 = nvvm.atom acq_rel gpu add.f64 %global, %x : (!llvm.ptr<1>, f64) -> f64
    %7 = nvvm.atom.cas relaxed cta b32 %shared, %1, %3 : (!llvm.ptr<3>, i32, i32) -> i32
    nvvm.st release gpu b32 %global, %7 : (!llvm.ptr<1>, i32) -> ()
    %8 = nvvm.dynamic_smem_size : i32
    nvvm.fence sys
    nvvm.claim_record %global, %8 : (!llvm.ptr<1>, i32) -> ()
    nvvm.trap
    nvvm.exit
    llvm.unreachable
  }
}
