"""Checks the `tenorite.` attributes of the `llvm` stage, which a person may have edited."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from xdsl.dialects.builtin import UnitAttr, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from tenorite import abi
from tenorite.abi.messages import Message
from tenorite.abi.parameters import item_from_fields, type_from_fields
from tenorite.dialects import llvm
from tenorite.errors import LaunchError
from tenorite.ir.builder import attribute, python_value
from tenorite.ir.locations import error_at
from tenorite.ir.value_ops import constant_value, number_attr
from tenorite.lang.slides import suit_tma
from tenorite.passes.edit import insert_before
from tenorite.passes.lower import kernel_metadata as names
from tenorite.types.core import ArrayHints
from tenorite.types.options import Dim3, Options, block_shape


def _is_message(text: object, kinds: object) -> bool:
    if not (isinstance(text, str) and isinstance(kinds, str) and set(kinds) <= set("biufshg")):
        return False
    Message(text, kinds).check()
    return True


def _is_check(value: Any) -> bool:
    match value:
        case (int(), str(error), text, kinds) if _is_message(text, kinds):
            return bool(abi.builtin_exception_for(error)) and len(kinds) <= abi.MAX_VALUES
    return False


def _are_prints(value: Any) -> bool:
    return isinstance(value, tuple) and all(
        isinstance(item, tuple) and len(item) == 2 and _is_message(*item) for item in value
    )


def _is_allocation(value: Any) -> bool:
    match value:
        case (str(), tuple(shape), int(size), 1 | 2 | 4 | 8) if size > 0:
            return shape == (-1,) or all(type(extent) is int and extent >= 0 for extent in shape)
    return False


def _is_tensor_map(value: Any) -> bool:
    match value:
        case (*fields, (), windows) if len(fields) == 5:
            return suit_tma(windows) and _is_tensor_map(fields)
        case (*fields, axes) if len(fields) == 5:
            return abi.are_inner_axes(axes) and _is_tensor_map(fields)
        case (int(array), int(rows), int(columns), bool(), bool()):
            return array >= 0 and 0 < rows <= 256 and 0 < columns <= 256
    return False


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**31


_FORMS: dict[str, tuple[Callable[[Any], object], str]] = {
    names.ARRAY: (lambda value: value in ("read", "write"), '"read" or "write"'),
    names.TYPE: (type_from_fields, 'a type, such as "u32" or ["f32", [-1, 4], "contiguous"]'),
    names.LIST: (item_from_fields, 'the type of an array, such as ["f32", [-1], "strided"]'),
    names.HINTS: (
        lambda value: isinstance(value, tuple) and set(value) <= set(ArrayHints._fields),
        f"a list of some of {', '.join(ArrayHints._fields)}",
    ),
    names.TENSOR_MAP: (
        _is_tensor_map,
        "[array, rows, columns, transposed, stores], which may end with [dense axis, row axis]",
    ),
    names.ALLOCATION: (_is_allocation, "[name, shape, element size, grain]"),
    names.CLUSTER: (lambda value: type(value) is int and value == 2, "2"),
    names.GRAIN: (lambda value: type(value) is int and value in (1, 2, 4, 8), "1, 2, 4 or 8"),
    names.PRINTS: (_are_prints, "a list of [message, kinds], with a letter for each {}"),
    names.CHECK: (_is_check, "[number, built-in error, message, kinds], with a letter for each {}"),
    names.STATIC_SHARED: (_is_size, "a number of bytes"),
    names.DYNAMIC_SHARED: (_is_size, "a number of bytes"),
}
"""For each attribute that has a value: a test of that, and what an error says it must be."""
_FLAGS = names.COOPERATIVE, names.WGMMA, names.EARLY_LAUNCH, names.SMALL_GRID, names.TILE


def _check_attributes(op: Operation, attributes: Mapping[str, Attribute]) -> None:
    for name, value in attributes.items():
        if name in _FLAGS and not isinstance(value, UnitAttr):
            raise error_at(op, f"{name} takes no value")
        if name in _FORMS and not _has_form(name, value):
            raise error_at(op, f"{name} must be {_FORMS[name][1]}, not {value}")


def _has_form(name: str, value: Attribute) -> bool:
    with suppress(VerifyException, ValueError):
        return bool(_FORMS[name][0](python_value(value)))
    return False


def check_metadata(function: llvm.FuncOp) -> None:
    for attributes in (function.attributes, *function.parameter_attributes()):
        _check_attributes(function, attributes)
    for op in function.operations():
        _check_attributes(op, op.attributes)
        if names.ALLOCATION in op.attributes:
            if not isinstance(op, llvm.AddressOfOp | llvm.GetElementPtrOp | llvm.AllocaOp):
                raise error_at(op, f"{op.name} cannot have {names.ALLOCATION}")
        if names.CHECK in op.attributes:
            kinds = read(op.attributes, names.CHECK)[-1]
            is_branch = isinstance(op, llvm.BrOp) and function.is_kernel
            if not is_branch or [*op.operand_types][: 1 + len(kinds)] != [i32, *[i64] * len(kinds)]:
                hint = "it passes the check's number as an i32, and then an i64 for each value"
                raise error_at(op, f"{names.CHECK} belongs on a kernel's llvm.br to a report", hint)
    _check_print_tags(function)
    _check_buffers(function)


def _check_buffers(function: llvm.FuncOp) -> None:
    has_buffers = False
    for attributes in function.parameter_attributes():
        if names.BUFFER in attributes:
            has_buffers = True
            try:
                names.read_buffer(attributes)
            except (ValueError, VerifyException) as error:
                raise error_at(function, f"bad {names.BUFFER}: {error}") from None
        elif has_buffers and names.TYPE in attributes:
            raise error_at(function, "hidden buffers must follow the kernel's own arguments")


def _check_print_tags(function: llvm.FuncOp) -> None:
    """The host finds a message by its hash, so one that has been edited would never be shown."""
    if not (prints := read(function.attributes, names.PRINTS, ())):
        return
    constants = {op.number for op in function.operations() if isinstance(op, llvm.ConstantOp)}
    for text, kinds in prints:
        if (tag := abi.print_tag(Message(text, kinds))) not in constants:
            hint = f"if you have changed the message, change the first word of its entry to {tag}"
            raise error_at(function, f"nothing prints the message {text!r} of {names.PRINTS}", hint)


def read(attributes: Mapping[str, Attribute], name: str, default: object = None) -> Any:
    return python_value(attributes[name]) if name in attributes else default


def renumber_checks(kernel: llvm.FuncOp) -> None:
    """Number the checks from 0 with no gaps, in case some have been removed or copied."""
    branches = [op for op in kernel.operations() if names.CHECK in op.attributes]
    branches.sort(key=lambda op: read(op.attributes, names.CHECK)[0])
    for number, branch in enumerate(branches):
        branch.attributes[names.CHECK] = attribute(
            (number, *read(branch.attributes, names.CHECK)[1:])
        )
        if constant_value(branch.operands[0]) != number:
            constant = llvm.ConstantOp.create(
                result_types=[i32],
                properties={"value": number_attr(number, i32)},
                location=branch.location,
            )
            insert_before(branch, [constant])
            branch.operands[0] = constant.results[0]


def block_of(kernel: llvm.FuncOp) -> Dim3 | None:
    """Return the block that a kernel requires, and check its cap on registers too."""
    try:
        Options(max_registers=read(kernel.attributes, llvm.MAX_REGISTERS))
        block = read(kernel.attributes, llvm.REQUIRED_BLOCK)
        return block_shape(block) if block else None
    except (LaunchError, VerifyException) as error:
        raise error_at(kernel, str(error)) from None
