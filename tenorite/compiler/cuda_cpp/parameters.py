"""Fits a call's arguments to the parameters of a kernel that is compiled already."""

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
    """As much as is known of a parameter."""

    size: int
    holds: str = "pif"
    """It may be a pointer, an integer or a float."""
    number: Scalar | None = None
    """Its type, or that which it points to."""
    is_const: bool = False

    def __str__(self) -> str:
        if self.holds == "p":
            return f"a pointer to {self.number}" if self.number else "a pointer"
        kind = {"f": " float", "i": " integer", "pi": " pointer or integer"}.get(self.holds, "")
        return str(self.number or f"a {self.size}-byte{kind or ' value'}")


def without_comments(ptx: str) -> str:
    """Lines keep their numbers."""
    found = r'("(?:\\.|[^"\\\n])*")|//.*|(?s:/\*.*?\*/)'
    return re.sub(found, lambda each: each[1] or " " + "\n" * each[0].count("\n"), ptx)


def slots_in_ptx(ptx: str) -> dict[str, list[ParameterSlot]]:
    """By kernel."""
    entries = re.findall(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?", without_comments(ptx))
    return {name: _slots(own) for name, own in entries}


def prototype_in_ptx(ptx: str, name: str) -> tuple[list[ParameterSlot], list[ParameterSlot]] | None:
    """A function's results and parameters."""
    listed = r"\s*(?:\(([^)]*)\))?\s*"
    pattern = rf"\.(?:visible|weak)\s+\.func{listed}\b{name}(?![\w$]){listed}"
    found = re.search(pattern, without_comments(ptx))
    return (_slots(found[1] or ""), _slots(found[2] or "")) if found else None


def _slots(listed: str) -> list[ParameterSlot]:
    found = (_PTX_PARAMETER.search(each) for each in listed.split(",") if each.strip())
    return [_slot(*each.groups()) if each else ParameterSlot(0, "") for each in found]


def _slot(kind: str, bits: str, count: str | None) -> ParameterSlot:
    size = int(bits) // 8 * int(count or 1)
    return ParameterSlot(size, {"f": "f", "b": "pif"}.get(kind, "pi" if size == 8 else "i"))


def fit(kernel: str, slots: Sequence[ParameterSlot], given: Sequence[Type]) -> list[Type]:
    """An array is passed as its pointer alone."""
    _check_count(kernel, len(slots), len(given))
    return [
        _fitted(f"argument {at} of {kernel}", *pair)
        for at, pair in enumerate(zip(slots, given, strict=True))
    ]


def _check_count(kernel: str, wanted: int, given: int) -> None:
    if wanted != given:
        noun = "argument" + "s" * (wanted != 1)
        raise LaunchError(f"{kernel} takes {wanted} {noun}, but was given {given}")


def _fitted(subject: str, slot: ParameterSlot, given: Type) -> Type:
    def misfit(remedy: str = "") -> LaunchError:
        return LaunchError(f"{subject} must be {slot}, not {given}{remedy and '; '}{remedy}")

    if not slot.holds:
        raise LaunchError(f"{subject} is a struct, which cannot be passed; pass a pointer to it")
    if isinstance(given, ArrayType):
        if "p" not in slot.holds or slot.size != 8 or slot.number not in (None, given.element):
            raise misfit()
        if given.layout != "contiguous":
            raise LaunchError(f"{subject} must be contiguous: the kernel gets only its pointer")
        return given
    if not isinstance(given, Scalar):
        raise misfit()
    if slot.holds == "p":
        if given is not U64:
            raise misfit("pass an array, or an address as np.uint64")
        return given
    if slot.number:
        if given.is_float > slot.number.is_float or (slot.number is BOOL and given is not BOOL):
            raise misfit()
        return slot.number
    if not given.weak:
        if given.size != slot.size or "if"[given.is_float] not in slot.holds:
            raise misfit()
        return given
    kind = "f" if slot.holds == "f" else "i" if "f" not in slot.holds and given.is_integer else ""
    if (number := SCALARS.get(f"{kind}{8 * slot.size}")) is None:
        raise misfit("the file does not give its type, so pass a NumPy scalar, such as np.int32(n)")
    return number


def fit_to_manifest(entry: Entry, given: Specialisation) -> list[Type]:
    kernel, flat = entry.interface.symbol, [*leaves(AggregateType(given.types))]
    _check_count(kernel, len(entry.arguments), len(flat))
    if entry.small_grid and not given.small_grid:
        raise LaunchError(f"{kernel} was compiled for fewer than 2^31 threads along each axis")
    facts, fitted = iter(given.hints), []
    for wanted, of in zip(entry.arguments, flat, strict=True):
        subject = f"parameter '{wanted.name}' of {kernel}"
        if isinstance(wanted.type, Scalar):
            fitted.append(_fitted(subject, ParameterSlot(wanted.type.size, "if", wanted.type), of))
            continue
        if not (isinstance(of, ArrayType) and _is_alike(wanted.type, of)):
            raise LaunchError(f"{subject} must be {wanted.type}, not {of}")
        if unmet := _unmet(wanted, of, next(facts)):
            raise LaunchError(f"{subject} must {unmet}: the kernel was compiled for such an array")
        fitted.append(of)
    return fitted


def _is_alike(wanted: ArrayType, given: ArrayType) -> bool:
    a, b = wanted.element, given.element
    if isinstance(a, Record) and isinstance(b, Record):
        return wanted.rank == given.rank and a.size == b.size and a.alignment <= b.alignment
    return wanted.rank == given.rank and a is b


def _unmet(wanted: Argument, given: ArrayType, facts: ArrayHints) -> str:
    assert isinstance(wanted.type, ArrayType)
    if LAYOUTS.index(given.layout) < LAYOUTS.index(wanted.type.layout):
        return "have an innermost stride of 1" if wanted.type.layout == "unit" else "be contiguous"
    if wanted.facts.aligned and not facts.aligned:
        return "start on a 16-byte boundary"
    if wanted.facts.small and not facts.small:
        return "span fewer than 2^31 elements"
    if (wanted.facts.distinct or wanted.facts.disjoint) and not facts.distinct:
        return "overlap no other argument"
    return ""
