"""Helpers for defining ops. The checks are for verifiers, and raise `VerifyException`."""

import re
from collections.abc import Collection, Iterable
from typing import TypeVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.utils.exceptions import VerifyException

Op = TypeVar("Op", bound=IRDLOperation)


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def require_one_of(what: str, attr: StringAttr, allowed: Collection[str]) -> None:
    if attr.data not in allowed:
        raise VerifyException(f"unknown {what} {attr}; expected one of {', '.join(allowed)}")


def require_types(what: str, actual: Iterable[Attribute], expected: Iterable[Attribute]) -> None:
    actual, expected = tuple(actual), tuple(expected)
    if actual != expected:
        got, wanted = (", ".join(map(str, types)) for types in (actual, expected))
        raise VerifyException(f"{what}: expected ({wanted}), but got ({got})")


def require_hex(attr: StringAttr, count: int) -> None:
    is_valid = len(attr.data) == 2 * count and re.fullmatch("[0-9a-f]*", attr.data)
    require(is_valid, f"needs {count} bytes, in hex")


def op_family(base: type[Op]) -> type[Op]:
    """Define operands, syntax and verifier once, for subclasses that add little but a name.

    Running `irdl_op_definition` on every subclass would add a millisecond per op to start-up.
    """
    base.name = base.__name__
    irdl_op_definition(base)
    del base.name
    return base
