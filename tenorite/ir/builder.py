"""The op builder, and conversions between Python values and xDSL attributes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias, TypeVar

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, LocationAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from tenorite.ir.nodes import BasicBlock

Op = TypeVar("Op", bound=Operation)
Attr = TypeVar("Attr", bound=Attribute)

Plain: TypeAlias = bool | int | str | tuple["Plain", ...]
UNIT = UnitAttr()
SLOT_SUFFIX = ".addr"
"""Ends the name of a variable's slot, which leaves the plain name for the variable's values."""


# Attributes are interned, because building one costs as much as building an op.
@lru_cache(maxsize=4096, typed=True)
def attribute(value: Plain) -> Attribute:
    """Convert a Python value to an attribute. An `int` becomes an `i64`."""
    if isinstance(value, str):
        return StringAttr(value)
    if isinstance(value, tuple):
        return ArrayAttr(map(attribute, value))
    return IntegerAttr.from_bool(value) if isinstance(value, bool) else IntegerAttr(value, i64)


def unverified(cls: type[Attr], **parameters: Attribute) -> Attr:
    """Build an attribute from parameters that are known to suit it, without xDSL's slow check."""
    attr = object.__new__(cls)
    vars(attr).update(parameters)
    return attr


def python_value(attr: Attribute) -> Plain:
    """Convert an attribute to a Python value. This is the inverse of `attribute`."""
    if isinstance(attr, StringAttr):
        return attr.data
    if isinstance(attr, ArrayAttr):
        return tuple(map(python_value, attr.data))
    if isinstance(attr, IntegerAttr):
        return attr.value.data if attr.type == i64 else bool(attr.value.data)
    raise VerifyException(f"expected a boolean, an integer, a string or a list, not {attr}")


_valid_name = lru_cache(maxsize=4096)(Block.extract_valid_name)
"""What xDSL's setter of a name hint stores, after it has tested the name with two regexes."""


def set_hint(target: SSAValue, hint: str | None) -> None:
    """Do what assigning `target.name_hint` does, but faster."""
    target._name = _valid_name(hint)


def set_name(target: SSAValue | Block, name: str) -> None:
    """Set a name hint that survives printing and parsing.

    xDSL reserves a suffix such as `_1` for making names unique, so that becomes `.1`.
    """
    target._name = _as_hint(name)


@lru_cache(maxsize=4096)
def _as_hint(name: str) -> str | None:
    if not name.isascii():
        name = "".join(char if char.isascii() else f"u{ord(char):x}" for char in name)
    stem, underscore, digits = name.rpartition("_")
    return _valid_name(f"{stem or '_'}.{digits}" if underscore and digits.isdigit() else name)


def copy_name(source: SSAValue, target: SSAValue, suffix: str = "") -> None:
    """Name a value after another, or after the variable that a slot holds."""
    if name := source._name:
        # The name is known to be valid, and xDSL's setter would test it with two regexes.
        target._name = name.removesuffix(SLOT_SUFFIX) + suffix


def named_block(name: str | None, arg_types: Sequence[Attribute] = ()) -> Block:
    block = BasicBlock(arg_types=arg_types)
    block._name = _valid_name(name)
    return block


def _as_attributes(properties: Mapping[str, Attribute | Plain | None]) -> dict[str, Attribute]:
    return {
        name: attribute(value) if isinstance(value, (str, int, tuple)) else value
        for name, value in properties.items()
        if value is not None
    }


class Builder:
    """Appends ops to `block`, and gives each the current `location`."""

    def __init__(self, block: Block, location: LocationAttr) -> None:
        self.block = block
        self.location = location

    def emit(
        self,
        op_class: type[Op],
        operands: Sequence[SSAValue] = (),
        results: Sequence[Attribute] = (),
        successors: Sequence[Block] = (),
        **properties: Attribute | Plain | None,
    ) -> Op:
        """Create an op and append it to the block."""
        op = op_class.create(
            operands=operands,
            result_types=results,
            successors=successors,
            location=self.location,
            properties=_as_attributes(properties) if properties else {},
        )
        self.block.add_op(op)
        return op

    def value(
        self,
        op_class: type[Operation],
        result: Attribute,
        *operands: SSAValue,
        **properties: Attribute | Plain | None,
    ) -> SSAValue:
        """Emit an op that has one result, and return that result."""
        (value,) = self.emit(op_class, operands, (result,), (), **properties).results
        return value

    def make(
        self,
        op_class: type[Op],
        operands: Sequence[SSAValue] = (),
        results: Sequence[Attribute] = (),
        successors: Sequence[Block] = (),
        **properties: Attribute | Plain | None,
    ) -> Op:
        """Create an op without inserting it. Properties that are None are left out."""
        # `create` is several times faster than the constructors that IRDL generates.
        return op_class.create(
            operands=operands,
            result_types=results,
            successors=successors,
            location=self.location,
            properties=_as_attributes(properties),
        )
