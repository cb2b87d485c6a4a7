"""Lowers arrays to a pointer, sizes and strides, and their accesses to loads and stores."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import StringAttr, i8, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.analysis.known_bits import known_trailing_zeros
from tenorite.dialects import llvm, mir
from tenorite.ir.builder import Builder, attribute, named_block
from tenorite.ir.value_ops import constant_value
from tenorite.passes.lower.context import (
    Lowering,
    is_held_in_registers,
    lowered_parts,
    lowered_type,
    lowers,
    storage_type,
)
from tenorite.passes.lower.kernel_metadata import ALLOCATION
from tenorite.passes.lower.llvm_builder import NSW
from tenorite.passes.lower.shared import ALIGNMENT
from tenorite.types.core import BOOL

_MAX_ACCESS_BYTES = 16


def element_address(
    state: Lowering, array: SSAValue, indices: Sequence[SSAValue], op: Operation | None = None
) -> SSAValue:
    """Emit the address of an element or subarray. If `op` is `narrow`, offsets take 32 bits."""
    out, view, total = state.out, state.arrays[array], None
    # With no multiplication to speed up, 32 bits would only hide adjacent indices from LLVM.
    is_unit_stride = len(view.strides) == 1 and constant_value(view.strides[0]) == 1
    width = i32 if op and mir.NARROW in op.attributes and not is_unit_stride else i64
    for index, stride in zip(indices, view.strides, strict=False):
        step = out.resize(state[index], width)
        if constant_value(stride) != 1:
            step = out.binary(llvm.MulOp, step, out.resize(stride, width), NSW)
        total = step if total is None else out.binary(llvm.AddOp, total, step, NSW)
    if total is None:
        return view.pointer
    return out.gep(view.pointer, total, storage_type(mir.array_of(array).element))


@lowers(mir.AllocOp)
def _allocate(state: Lowering, op: mir.AllocOp) -> None:
    out, array = state.out, mir.array_of(op.result)
    if array.space == "shared":
        pointer = state.shared.address(out, op)
    else:
        content = llvm.ArrayType((array.nbytes // array.element.size, storage_type(array.element)))
        # The memory is made at the entry; this op marks where the array's life begins.
        pointer = out.gep(out.alloca(content, ALIGNMENT), out.constant(0, i64), i8)
    _bind_allocation(state, op.result, pointer, op.label.data)


@lowers(mir.DynamicSharedOp)
def _dynamic_shared(state: Lowering, op: mir.DynamicSharedOp) -> None:
    out = state.out
    pointer, size = state.shared.dynamic_region(out)
    offset = None
    if op.half is not None:
        pairs = out.binary(llvm.UDivOp, out.binary(llvm.AddOp, size, 31), 32)
        middle = out.binary(llvm.MulOp, pairs, ALIGNMENT)
        size = out.binary(llvm.SubOp, size, middle)
        offset = middle if op.half.data == "derivatives" else None
    count = out.binary(llvm.UDivOp, size, mir.array_of(op.result).element.size)
    _bind_allocation(state, op.result, pointer, op.label.data, count, offset=offset)


@lowers(mir.GetTableOp)
def _table(state: Lowering, op: mir.GetTableOp) -> None:
    pointer = state.out.value(llvm.AddressOfOp, lowered_type(op.result), global_name=op.table)
    _bind_allocation(state, op.result, pointer, op.symbol)


def lower_table(table: mir.TableOp) -> llvm.GlobalOp:
    """A table goes in global memory, since constant memory serves a warp one address at a time."""
    data = table.data.data or "00"
    return Builder(Block(), table.location).make(
        llvm.GlobalOp,
        sym_name=table.sym_name,
        linkage="internal",
        content=llvm.ArrayType((len(data) // 2, i8)),
        value=StringAttr(data),
        addr_space=llvm.GLOBAL,
        alignment=ALIGNMENT,
    )


def _bind_allocation(
    state: Lowering,
    value: SSAValue,
    pointer: SSAValue,
    label: str,
    *sizes: SSAValue,
    offset: SSAValue | None = None,
) -> None:
    """Bind an array that is not a parameter, and describe it for the simulator."""
    array, pointer.name_hint = mir.array_of(value), value.name_hint
    assert isinstance(pointer.owner, Operation)
    shape = tuple(-1 if size is None else size for size in array.shape)
    metadata = label, shape, array.element.size, array.element.grain
    pointer.owner.attributes[ALLOCATION] = attribute(metadata)
    pointer = pointer if offset is None else state.out.gep(pointer, offset, i8)
    # `bind` takes the other sizes and strides from the type.
    placeholders = map(state.out.undefined, lowered_parts(value.type)[1 + len(sizes) :])
    state.bind(value, [pointer, *sizes, *placeholders])


@lowers(mir.DimOp)
def _dim(state: Lowering, op: mir.DimOp) -> SSAValue:
    return state.arrays[op.array].sizes[op.axis.value.data]


@lowers(mir.WrapIndexOp)
def _wrap(state: Lowering, op: mir.WrapIndexOp) -> SSAValue:
    out, index = state.out, state[op.index]
    is_negative = out.icmp("slt", index, 0)
    return out.select(is_negative, out.binary(llvm.AddOp, index, state[op.size]), index)


@lowers(mir.InBoundsOp)
def _in_bounds(state: Lowering, op: mir.InBoundsOp) -> SSAValue:
    out, width = state.out, i32 if mir.NARROW in op.attributes else i64
    index, size = out.resize(state[op.index], width), out.resize(state[op.size], width)
    if op.width:
        size = out.intrinsic("usub.sat", size, out.constant(op.width.value.data - 1, width))
    return out.icmp("ult", index, size)


@lowers(mir.AddressOp)
def _address(state: Lowering, op: mir.AddressOp) -> SSAValue:
    return state.out.value(llvm.PtrToIntOp, i64, element_address(state, op.array, op.indices))


def _cache_hint(op: mir.ReadOp | mir.WriteOp) -> StringAttr | None:
    """Return an access's hint, which is dropped unless the array is in global memory."""
    return op.cache if mir.array_of(op.array).space == "global" else None


@lowers(mir.ReadOp)
def _read(state: Lowering, op: mir.ReadOp) -> SSAValue | None:
    out, element, cache = state.out, mir.element_of(op.result), _cache_hint(op)

    def load(address: SSAValue, loaded: Attribute, alignment: int = element.size) -> SSAValue:
        return out.value(llvm.LoadOp, loaded, address, alignment=alignment, cache=cache)

    start, ty = element_address(state, op.array, op.indices, op), storage_type(element)
    if (width := mir.width_of(op.result)) is None:
        value = load(start, ty)
    elif is_held_in_registers(op.array) and _is_only_taken_apart(op.result):
        pointers = _element_pointers(state, op.array, start, width)
        state.scattered[op.result] = [load(pointer, ty) for pointer in pointers]
        return None
    else:

        def vectorised(alignment: int) -> list[SSAValue]:
            return [load(start, llvm.vector(ty, width), alignment)]

        def scalarised(pointers: list[SSAValue]) -> list[SSAValue]:
            return [out.vector([load(pointer, ty) for pointer in pointers])]

        (value,) = _vector_or_scalar(state, op, start, width, vectorised, scalarised)
    if element is not BOOL:
        return value
    if width is None:
        return out.icmp("ne", value, 0)
    return out.vector([out.icmp("ne", out.extract(value, lane), 0) for lane in range(width)])


def _is_only_taken_apart(vector: SSAValue) -> bool:
    return all(isinstance(use.operation, mir.ExtractOp) for use in vector.uses)


@lowers(mir.WriteOp)
def _write(state: Lowering, op: mir.WriteOp) -> None:
    out, width = state.out, mir.width_of(op.value)
    element, cache = mir.element_of(op.value), _cache_hint(op)

    def store(stored: SSAValue, address: SSAValue, alignment: int = element.size) -> None:
        out.emit(llvm.StoreOp, (stored, address), alignment=alignment, cache=cache)

    if elements := state.scattered.get(op.value):
        start = element_address(state, op.array, op.indices, op)
        pointers = _element_pointers(state, op.array, start, len(elements))
        for stored, pointer in zip(elements, pointers, strict=True):
            store(stored, pointer)
        return
    value = state[op.value]
    if element is BOOL:
        value = out.resize(value, llvm.vector(i8, width) if width else i8)
    start = element_address(state, op.array, op.indices, op)
    if width is None:
        store(value, start)
        return

    def vectorised(alignment: int) -> list[SSAValue]:
        store(value, start, alignment)
        return []

    def scalarised(pointers: list[SSAValue]) -> list[SSAValue]:
        for lane, pointer in enumerate(pointers):
            store(out.extract(value, lane), pointer)
        return []

    _vector_or_scalar(state, op, start, width, vectorised, scalarised)


def _element_pointers(
    state: Lowering, array: SSAValue, start: SSAValue, width: int
) -> list[SSAValue]:
    """Emit the address of each element of a vector access."""
    out, stride = state.out, state.arrays[array].strides[-1]
    is_dense, ty = constant_value(stride) == 1, storage_type(mir.array_of(array).element)
    steps = (
        out.constant(lane, i64) if is_dense else out.binary(llvm.MulOp, stride, lane, NSW)
        for lane in range(1, width)
    )
    return [start, *(out.gep(start, step, ty) for step in steps)]


def _vector_or_scalar(
    state: Lowering,
    op: mir.ReadOp | mir.WriteOp,
    start: SSAValue,
    width: int,
    vectorised: Callable[[int], list[SSAValue]],
    scalarised: Callable[[list[SSAValue]], list[SSAValue]],
) -> Sequence[SSAValue]:
    """Emit one vector access if the elements are contiguous and aligned, and else scalar ones.

    The test is made at run time, so it is right for any array. LLVM folds it away where the
    launch's hints and the index's low bits decide it. An `aligned` access needs no test.
    """
    out, array, stride = state.out, mir.array_of(op.array), state.arrays[op.array].strides[-1]
    pointers = partial(_element_pointers, state, op.array, start, width)
    size = width * array.element.size
    alignment = min(size & -size, _MAX_ACCESS_BYTES)
    # Taking a local array's address as a number would keep it out of registers.
    if alignment == array.element.size or array.space == "local":
        return scalarised(pointers())
    if mir.ALIGNED in op.attributes:
        return vectorised(alignment)
    # If the index preserves alignment, test the row's start, so that its accesses share one test.
    keeps_alignment = array.element.size << known_trailing_zeros(op.indices[-1]) >= alignment
    tested = element_address(state, op.array, op.indices[:-1], op) if keeps_alignment else start
    low_bits = out.binary(llvm.AndOp, out.value(llvm.PtrToIntOp, i32, tested), alignment - 1)
    can_vectorise = out.both(out.icmp("eq", stride, 1), out.icmp("eq", low_bits, 0))
    slow = named_block("narrow")
    out.proceed_if(can_vectorise, slow, "wide")
    results = vectorised(alignment)
    done = named_block("accessed", [result.type for result in results])
    out.branch(done, *results)
    out.start_block(slow)
    out.branch(done, *scalarised(pointers()))
    out.start_block(done)
    return done.args
