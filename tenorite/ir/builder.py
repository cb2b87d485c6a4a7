"""Makes ops quickly, each with a location."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias, TypeVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    IntegerAttr,
    LocationAttr,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

Op = TypeVar("Op", bound=Operation)

Plain: TypeAlias = bool | int | str | tuple["Plain", ...]
UNIT = UnitAttr()


# Building an attribute costs as much as building an op.
@lru_cache(maxsize=4096, typed=True)
def attribute(value: Plain) -> Attribute:
    if isinstance(value, str):
        return StringAttr(value)
    if isinstance(value, tuple):
        return ArrayAttr(map(attribute, value))
    return IntegerAttr.from_bool(value) if isinstance(value, bool) else IntegerAttr(value, i64)


def plain(attr: Attribute) -> Plain:
    """The inverse of `attribute`."""
    if isinstance(attr, StringAttr):
        return attr.data
    if isinstance(attr, ArrayAttr):
        return tuple(map(plain, attr.data))
    if isinstance(attr, IntegerAttr):
        return attr.value.data if attr.type == i64 else bool(attr.value.data)
    raise VerifyException(f"expected a boolean, an integer, a string or a list, not {attr}")


def set_name(target: SSAValue | Block, name: str) -> None:
    """Hint at a name that will parse back. xDSL reserves a trailing `_1` to tell names apart."""
    name = "".join(char if char.isascii() else f"u{ord(char):x}" for char in name)
    stem, underscore, digits = name.rpartition("_")
    target.name_hint = f"{stem or '_'}.{digits}" if underscore and digits.isdigit() else name


def named_block(name: str | None, arg_types: Sequence[Attribute] = ()) -> Block:
    block = Block(arg_types=arg_types)
    block.name_hint = name
    return block


class Builder:
    """Appends ops to `block`, at `location`."""

    def __init__(self, block: Block, location: LocationAttr) -> None:
        self.block = block
        self.location = location

    def emit(
        self,
        kind: type[Op],
        operands: Sequence[SSAValue] = (),
        results: Sequence[Attribute] = (),
        successors: Sequence[Block] = (),
        **properties: Attribute | Plain | None,
    ) -> Op:
        op = self.make(kind, operands, results, successors, **properties)
        self.block.add_op(op)
        return op

    def value(
        self,
        kind: type[Operation],
        result: Attribute,
        *operands: SSAValue,
        **properties: Attribute | Plain | None,
    ) -> SSAValue:
        """Emit an op that has one result."""
        return self.emit(kind, operands, (result,), (), **properties).results[0]

    def make(
        self,
        kind: type[Op],
        operands: Sequence[SSAValue] = (),
        results: Sequence[Attribute] = (),
        successors: Sequence[Block] = (),
        **properties: Attribute | Plain | None,
    ) -> Op:
        """An op that is in no block yet. Properties that are None are left out."""
        # `create` is several times faster than the constructors that IRDL generates.
        return kind.create(
            operands=operands,
            result_types=results,
            successors=successors,
            location=self.location,
            properties={
                name: attribute(value) if isinstance(value, str | int | tuple) else value
                for name, value in properties.items()
                if value is not None
            },
        )
