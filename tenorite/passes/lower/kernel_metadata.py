"""The attributes that lowering leaves on a kernel for its launcher, and how to read them back."""

from collections.abc import Mapping
from dataclasses import astuple
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from tenorite import abi
from tenorite.abi.assumptions import Assumption
from tenorite.abi.messages import Message
from tenorite.abi.parameters import (
    array_fields,
    buffer_from_fields,
    item_from_fields,
    type_from_fields,
)
from tenorite.dialects import llvm, mir
from tenorite.ir.builder import attribute, python_value
from tenorite.ir.locations import error_at, user_locations
from tenorite.types.core import ArrayHints, ArrayType, Scalar

BUFFER = mir.BUFFER
LIST = mir.LIST
"""On the pointer of a list's table: the type of its items, as in `mir`."""
COVERS = mir.COVERS
"""On the pointer of a fresh shadow: how far the kernel's stores reach, as in `mir`."""
UNTOUCHED = "tenorite.untouched"
"""On an array's pointer in a kernel with shadows: that only its sizes and strides are used."""
ASSUMES = mir.ASSUMES
"""On a tile kernel: its assumptions, as in `mir`."""
TILE = "tenorite.tile"
"""On a tile kernel, whose `nvvm.reqntid` is the block that the compiler chose."""
ARRAY = "tenorite.array"
"""On an array's pointer parameter: "read" or "write"."""
TYPE = "tenorite.type"
"""On the first parameter of an argument: a number's type, or an array's element, shape and layout.

A record element is its size, alignment and grain, and a size of -1 is known only at the launch."""
HINTS = "tenorite.hints"
"""On an array's pointer parameter: the names of the hints that the kernel was compiled for."""
SMALL_GRID = "tenorite.small_grid"
"""On a kernel that assumes fewer than 2^31 threads along each axis."""
TENSOR_MAP = "tenorite.tensor_map"
"""On a tensor map parameter: the fields of an `abi.TensorMap`, but for empty ones at the end."""
ALLOCATION = "tenorite.allocation"
"""On the op that gives the address of an array that is not an argument: its name, its shape, and
its element's size and grain. The shape of dynamic shared memory is (-1,)."""
GRAIN = "tenorite.grain"
"""On a kernel that views an array as smaller elements: the size in bytes of the smallest."""
PRINTS = "tenorite.prints"
"""On a kernel: the message and value kinds of each print."""
COOPERATIVE = "tenorite.cooperative"
"""On a kernel that must launch cooperatively, because it has a grid barrier."""
WGMMA = "tenorite.wgmma"
"""On a kernel that has the instructions of sm_90a."""
CLUSTER = "tenorite.cluster"
"""On a tile kernel that multicasts: the blocks along x that must launch as one cluster."""
EARLY_LAUNCH = "tenorite.early_launch"
"""On a kernel that starts with `nvvm.griddepcontrol.wait`, and so may overlap the one before it."""
CHECK = "tenorite.check"
"""On the branch that reports a check: its number, error, message and value kinds."""
STATIC_SHARED, DYNAMIC_SHARED = "tenorite.static_shared", "tenorite.dynamic_shared"
"""On a kernel: the bytes that its shared arrays take, in static or in dynamic memory."""


@lru_cache(maxsize=1024)
def describe_argument(ty: Scalar | ArrayType, hints: ArrayHints) -> Mapping[str, Attribute]:
    """Return the attributes that keep what lowering erases, so that a launch can be checked."""
    if isinstance(ty, Scalar):
        return {TYPE: attribute(ty.name)}
    held = tuple(name for name, holds in hints._asdict().items() if holds)
    return {TYPE: attribute(array_fields(ty)), **({HINTS: attribute(held)} if held else {})}


def describe_map_parameter(tensor_map: abi.TensorMap) -> Attribute:
    fields = astuple(tensor_map)
    # The cache of `attribute` would take a tuple with booleans for one with 0 and 1.
    return ArrayAttr(
        map(attribute, fields[: 7 if tensor_map.windows else 5 + bool(tensor_map.axes)])
    )


def read_interface(kernel: llvm.FuncOp) -> abi.Interface:
    checks = {}
    for block in kernel.body.blocks:
        if (branch := block.last_op) and CHECK in branch.attributes:
            number, error, text, kinds = _read(branch.attributes, CHECK)
            checks[number] = abi.Check(
                error, Message(text, kinds), tuple(user_locations(branch.location))
            )
    parameters = kernel.parameter_attributes()
    tensor_maps = (_read(attrs, TENSOR_MAP) for attrs in parameters if TENSOR_MAP in attrs)
    arrays = [attrs for attrs in parameters if ARRAY in attrs]
    return abi.Interface(
        kernel.symbol,
        tuple(_read(attrs, ARRAY) == "write" for attrs in parameters if ARRAY in attrs),
        tuple(checks[number] for number in sorted(checks)),
        tuple(Message(*fields) for fields in _read(kernel.attributes, PRINTS, ())),
        COOPERATIVE in kernel.attributes,
        _read(kernel.attributes, STATIC_SHARED, 0),
        _read(kernel.attributes, DYNAMIC_SHARED, 0),
        tuple(abi.TensorMap(*fields) for fields in tensor_maps),
        WGMMA in kernel.attributes,
        tuple(read_buffer(attrs) for attrs in parameters if BUFFER in attrs),
        block=_read(kernel.attributes, llvm.REQUIRED_BLOCK) if TILE in kernel.attributes else None,
        assumptions=_read_assumptions(kernel) if ASSUMES in kernel.attributes else (),
        covers=_read_covers(kernel),
        untouched=tuple(index for index, attrs in enumerate(arrays) if UNTOUCHED in attrs),
        cluster=_read(kernel.attributes, CLUSTER, 1),
        early_launch=EARLY_LAUNCH in kernel.attributes,
    )


def _read_covers(kernel: llvm.FuncOp) -> tuple[tuple[int, abi.Cover], ...]:
    arrays = enumerate(attrs for attrs in kernel.parameter_attributes() if ARRAY in attrs)
    try:
        return tuple(
            (index, mir.read_cover(attrs[COVERS])) for index, attrs in arrays if COVERS in attrs
        )
    except VerifyException as error:
        raise error_at(kernel, str(error)) from None


def _read_assumptions(kernel: llvm.FuncOp) -> tuple[Assumption, ...]:
    arrays = [attrs for attrs in kernel.parameter_attributes() if ARRAY in attrs]
    if not all(TYPE in attrs for attrs in arrays):
        raise error_at(kernel, f"{ASSUMES} needs a {TYPE} on each array")
    types = (type_from_fields(_read(attrs, TYPE)) for attrs in arrays)
    ranks = [ty.rank for ty in types if isinstance(ty, ArrayType)]
    try:
        return mir.read_assumptions(kernel.attributes[ASSUMES], ranks)
    except VerifyException as error:
        raise error_at(kernel, str(error)) from None


def read_buffer(attributes: Mapping[str, Attribute]) -> abi.Buffer:
    """Describe a hidden buffer from its pointer's attributes, or raise `ValueError`."""
    return buffer_from_fields(_read(attributes, BUFFER), type_from_fields(_read(attributes, TYPE)))


def read_list_item(attributes: Mapping[str, Attribute]) -> ArrayType | None:
    """Return the items' type, if a parameter is the table of a list of arrays."""
    return item_from_fields(_read(attributes, LIST)) if LIST in attributes else None


def _read(attributes: Mapping[str, Attribute], name: str, default: object = None) -> Any:
    return python_value(attributes[name]) if name in attributes else default
