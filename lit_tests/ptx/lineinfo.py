# RUN: tenorite compile %s | filecheck %s
import tenorite as tn


# A target marked `debug` would turn off ptxas's optimiser.
# CHECK: .target sm_80{{$}}
# CHECK-LABEL: .entry without_lines(
# CHECK-NOT: .loc
@tn.kernel
def without_lines():
    tn.barrier()


# CHECK-LABEL: .entry with_lines(
@tn.kernel(lineinfo=True)
def with_lines():
    # CHECK: .loc 1 [[# @LINE + 2]] 5
    # CHECK-NEXT: bar.sync
    tn.barrier()


# CHECK: .file 1 "{{.*}}lineinfo.py"
