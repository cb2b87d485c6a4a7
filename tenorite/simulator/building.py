"""Compiles a kernel from `mir` to a `Program`, which no longer refers to any IR."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.ir import Operation

from tenorite import abi, pipeline
from tenorite.codegen.host_target import Host
from tenorite.dialects import llvm, nvvm
from tenorite.frontend.library import collectives
from tenorite.ir.function_ops import functions
from tenorite.ir.locations import all_locations, user_locations
from tenorite.passes.lower.kernel_metadata import read_interface
from tenorite.simulator import jit, tensor_op_lowering
from tenorite.simulator.backend import HOST_KERNELS
from tenorite.simulator.coroutine import HostKernel
from tenorite.simulator.program import Program, Site

_ACCESS_NAMES: dict[type[Operation], str] = {
    llvm.LoadOp: "read",
    llvm.StoreOp: "write",
    **dict.fromkeys(nvvm.ATOMIC_LOADS, "atomic read"),
    **dict.fromkeys(nvvm.ATOMIC_STORES, "atomic write"),
    **dict.fromkeys(nvvm.ATOMIC_UPDATES, "atomic update"),
    nvvm.LoadMatrixOp: "read",
    nvvm.StoreMatrixOp: "write",
    nvvm.CopyOp: "asynchronous copy",
    nvvm.CopyOrClearOp: "asynchronous copy",
    nvvm.TensorLoadOp: "asynchronous copy",
    nvvm.WindowLoadOp: "asynchronous copy",
    nvvm.TensorStoreOp: "asynchronous store",
    nvvm.TensorAddOp: "atomic update",
    **dict.fromkeys(nvvm.WGMMA_OPS, "asynchronous product"),
}


def build_program(unit: pipeline.Unit, host: Host) -> tuple[Program, abi.Interface]:
    """Compile a unit that has one kernel, and the simulator's back end."""
    module = pipeline.finish(unit).module
    (kernel,) = (op for op in functions(module, llvm.FuncOp) if op.is_kernel)
    interface = replace(read_interface(kernel), exceptions=unit.guards.exceptions)
    constants = {
        op.sym_name.data: bytes.fromhex(op.value.data)
        for op in module.ops
        if isinstance(op, llvm.GlobalOp) and op.value is not None
    }
    op_types = map(type, kernel.operations())
    coroutine: HostKernel = unit.state[HOST_KERNELS][0]
    program = Program(
        jit.compile_object(host, text := unit.dump(), lambda: [text]),
        [*_describe_sites(coroutine.sites)],
        coroutine.allocations,
        constants,
        coroutine.loop_count,
        coroutine.max_grain,
        has_async_ops=not tensor_op_lowering.LOWERINGS.keys().isdisjoint(op_types),
    )
    return program, interface


def _describe_sites(ops: Sequence[Operation]) -> Iterator[Site]:
    known: dict[tuple[type, int], Site] = {}
    for op in ops:
        if (key := (type(op), id(op.location))) not in known:
            known[key] = _describe_site(op)
        yield known[key]


def _describe_site(op: Operation) -> Site:
    innermost = next(all_locations(op.location), None)
    is_in_library = innermost is not None and innermost.file == collectives.__file__
    return Site(
        tuple(user_locations(op.location)),
        _ACCESS_NAMES.get(type(op), "use"),
        is_in_collective=is_in_library and not isinstance(op, nvvm.NamedBarrierOp),
        is_tensor_load=isinstance(op, nvvm.TensorLoadOp | nvvm.WindowLoadOp),
        is_cluster_barrier=isinstance(op, nvvm.ClusterBarrierOp),
    )
