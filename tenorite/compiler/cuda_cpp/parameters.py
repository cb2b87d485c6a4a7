"""Matches a call's arguments to the parameters of a kernel that is already compiled."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tenorite.abi.manifest import Argument, Entry
from tenorite.errors import LaunchError
from tenorite.types.core import (
    BOOL,
    LAYOUTS,
    SCALARS,
    U64,
    AggregateType,
    ArrayHints,
    ArrayType,
    Record,
    Scalar,
    Specialisation,
    Type,
    leaves,
)

_PTX_PARAMETER = re.compile(r"\.param\s+(?:\.align\s+\d+\s+)?\.([bsuf])(\d+)\b[^\[]*(?:\[(\d+)\])?")


class ParameterSlot(NamedTuple):
    """What is known of one parameter. C++ tells the most, PTX less, and a cubin only the size."""

    size: int
    kinds: str = "pif"
    """What it may hold: "p" for a pointer, "i" an integer, "f" a float. A struct has none."""
    number: Scalar | None = None
    """The type of the number that it holds or points to, if that is known."""
    is_const: bool = False

    def __str__(self) -> str:
        if self.kinds == "p":
            return f"a pointer to {self.number}" if self.number else "a pointer"
        kind = {"f": " float", "i": " integer", "pi": " pointer or integer"}.get(self.kinds, "")
        return str(self.number or f"a {self.size}-byte{kind or ' value'}")


STRUCT = ParameterSlot(0, "")
"""A parameter that no argument can be passed to."""


def without_comments(ptx: str) -> str:
    """Remove the comments from PTX, and keep its line numbers."""
    pattern = r'("(?:\\.|[^"\\\n])*")|//.*|(?s:/\*.*?\*/)'
    return re.sub(pattern, lambda match: match[1] or " " + "\n" * match[0].count("\n"), ptx)


def slots_in_ptx(ptx: str) -> dict[str, list[ParameterSlot]]:
    """Return the parameters of each kernel in some PTX, by the kernel's symbol."""
    entries = re.findall(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?", without_comments(ptx))
    return {name: _parse_slots(parameters) for name, parameters in entries}


def prototype_in_ptx(ptx: str, name: str) -> tuple[list[ParameterSlot], list[ParameterSlot]] | None:
    """Return the results and the parameters of a visible function, or None if there is none."""
    parenthesised = r"\s*(?:\(([^)]*)\))?\s*"
    pattern = rf"\.(?:visible|weak)\s+\.func{parenthesised}\b{name}(?![\w$]){parenthesised}"
    match = re.search(pattern, without_comments(ptx))
    return (_parse_slots(match[1] or ""), _parse_slots(match[2] or "")) if match else None


def _parse_slots(parameters: str) -> list[ParameterSlot]:
    matches = (_PTX_PARAMETER.search(text) for text in parameters.split(",") if text.strip())
    return [_parse_slot(*match.groups()) if match else STRUCT for match in matches]


def _parse_slot(kind: str, bits: str, count: str | None) -> ParameterSlot:
    size = int(bits) // 8 * int(count or 1)
    return ParameterSlot(size, {"f": "f", "b": "pif"}.get(kind, "pi" if size == 8 else "i"))


def match_slots(kernel: str, slots: Sequence[ParameterSlot], types: Sequence[Type]) -> list[Type]:
    """Return the types to pass the arguments as. An array is passed as its pointer alone."""
    _check_count(kernel, len(slots), len(types))
    return [_match_slot(f"argument {n} of {kernel}", slots[n], ty) for n, ty in enumerate(types)]


def _check_count(kernel: str, expected: int, actual: int) -> None:
    if expected != actual:
        noun = "argument" + "s" * (expected != 1)
        raise LaunchError(f"{kernel} takes {expected} {noun}, but was given {actual}")


def _match_slot(subject: str, slot: ParameterSlot, ty: Type) -> Type:
    def mismatch(remedy: str = "") -> LaunchError:
        return LaunchError(f"{subject} must be {slot}, not {ty}{remedy and '; '}{remedy}")

    if not slot.kinds:
        raise LaunchError(f"{subject} is a struct, which cannot be passed; pass a pointer to it")
    if isinstance(ty, ArrayType):
        if "p" not in slot.kinds or slot.size != 8 or slot.number not in (None, ty.element):
            raise mismatch()
        if ty.layout != "contiguous":
            raise LaunchError(f"{subject} must be contiguous: the kernel gets only its pointer")
        return ty
    if not isinstance(ty, Scalar):
        raise mismatch()
    if slot.kinds == "p":
        if ty is not U64:
            raise mismatch("pass an array, or an address as np.uint64")
        return ty
    if slot.number:
        if ty.is_float > slot.number.is_float or (slot.number is BOOL and ty is not BOOL):
            raise mismatch()
        return slot.number
    if not ty.weak:
        if ty.size != slot.size or "if"[ty.is_float] not in slot.kinds:
            raise mismatch()
        return ty
    kind = "f" if slot.kinds == "f" else "i" if "f" not in slot.kinds and ty.is_integer else ""
    if (number := SCALARS.get(f"{kind}{8 * slot.size}")) is None:
        raise mismatch(
            "the file does not give its type, so pass a NumPy scalar, such as np.int32(n)"
        )
    return number


def match_manifest(entry: Entry, signature: Specialisation) -> list[Type]:
    """Return the types to pass the arguments as, to a kernel that Tenorite compiled earlier."""
    kernel, flat = entry.interface.symbol, [*leaves(AggregateType(signature.types))]
    _check_count(kernel, len(entry.arguments), len(flat))
    if entry.small_grid and not signature.small_grid:
        raise LaunchError(f"{kernel} was compiled for fewer than 2^31 threads along each axis")
    hints, types = iter(signature.hints), []
    for expected, ty in zip(entry.arguments, flat, strict=True):
        subject = f"parameter '{expected.name}' of {kernel}"
        if isinstance(expected.type, Scalar):
            types.append(
                _match_slot(subject, ParameterSlot(expected.type.size, "if", expected.type), ty)
            )
            continue
        if not (isinstance(ty, ArrayType) and _is_compatible(expected.type, ty)):
            raise LaunchError(f"{subject} must be {expected.type}, not {ty}")
        if unmet := _unmet_assumption(expected, ty, next(hints)):
            raise LaunchError(f"{subject} must {unmet}: the kernel was compiled for such an array")
        types.append(ty)
    return types


def _is_compatible(expected: ArrayType, actual: ArrayType) -> bool:
    a, b = expected.element, actual.element
    if isinstance(a, Record) and isinstance(b, Record):
        return expected.rank == actual.rank and a.size == b.size and a.alignment <= b.alignment
    return expected.rank == actual.rank and a is b


def _unmet_assumption(expected: Argument, actual: ArrayType, hints: ArrayHints) -> str:
    """Say which assumption of the compiled kernel an array breaks, or return an empty string."""
    assert isinstance(expected.type, ArrayType)
    if LAYOUTS.index(actual.layout) < LAYOUTS.index(expected.type.layout):
        return (
            "have an innermost stride of 1" if expected.type.layout == "unit" else "be contiguous"
        )
    if expected.hints.aligned and not hints.aligned:
        return "start on a 16-byte boundary"
    if expected.hints.small and not hints.small:
        return "span fewer than 2^31 elements"
    if (expected.hints.distinct or expected.hints.disjoint) and not hints.distinct:
        return "overlap no other argument"
    return ""
