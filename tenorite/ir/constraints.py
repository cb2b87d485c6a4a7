"""The vocabulary of op definitions and their verifiers."""

import re
from collections.abc import Collection, Iterable
from typing import TypeVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.utils.exceptions import VerifyException

Op = TypeVar("Op", bound=IRDLOperation)


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise VerifyException(complaint)


def one_of(what: str, given: StringAttr, allowed: Collection[str]) -> None:
    require(given.data in allowed, f"unknown {what} {given}; expected one of {', '.join(allowed)}")


def same_types(what: str, given: Iterable[Attribute], expected: Iterable[Attribute]) -> None:
    given, expected = tuple(given), tuple(expected)
    if given != expected:
        have, want = (", ".join(map(str, types)) for types in (given, expected))
        raise VerifyException(f"{what}: expected ({want}), but got ({have})")


def hex_bytes(given: StringAttr, count: int) -> None:
    fits = len(given.data) == 2 * count and re.fullmatch("[0-9a-f]*", given.data)
    require(fits, f"needs {count} bytes, in hex")


def op_family(base: type[Op]) -> type[Op]:
    """Define operands, syntax and verifier once, for subclasses that add little but a name.

    Defining each op on its own would cost a millisecond at every start.
    """
    base.name = base.__name__
    irdl_op_definition(base)
    del base.name
    return base
