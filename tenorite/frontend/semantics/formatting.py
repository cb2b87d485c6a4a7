"""The text of a print, an assert or a raise: a template for the host, and numbers to fill it."""

import ast
import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

from tenorite import abi
from tenorite.abi.messages import Message, letter_of
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, literal
from tenorite.frontend.core.special_methods import find_method, refuse_hooks, user_class
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    as_tuple,
    constant,
    is_constant,
    type_of,
    vector_type,
)
from tenorite.frontend.semantics import complexes, records, structs
from tenorite.frontend.semantics.comparisons import compare
from tenorite.frontend.semantics.operators import all_of, negate
from tenorite.frontend.syntax.purity import run_guarded
from tenorite.lang.threads import Coordinates
from tenorite.types.aggregates import LIST, OPTIONAL, EnumKind, Struct
from tenorite.types.core import INT, Scalar, Static, number_type

MAX_VARIANTS = 256
_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+\b.*>|^\w+\(\w+\) at 0x[0-9A-F]+$")
"""Python's default text for an object, and NumPy's for a generator. Each process has its own."""


class Variant(NamedTuple):
    template: str
    values: tuple[Value, ...] = ()
    conditions: tuple[Value, ...] = ()


Text = Sequence[Variant]
"""An optional or an enum reads differently by its value, so there is a variant for each case."""


def is_text(node: ast.expr, plain: bool = False) -> bool:
    """Whether it is made of string literals, `+` and `if`. Both arms of an `if` are `plain`."""
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return is_text(left, plain) and is_text(right, plain)
        case ast.IfExp(_, body, orelse) if not plain:
            return is_text(body, True) and is_text(orelse, True)
        case ast.Constant(str()):
            return True
    return isinstance(node, ast.JoinedStr) and not plain


def fixed(text: str) -> Text:
    return [Variant(literal(text.encode(errors="backslashreplace").decode()))]


def joined(texts: Iterable[Text], between: str = "") -> Text:
    variants = [Variant("")]
    for at, text in enumerate(texts):
        if len(variants) * len(text) > MAX_VARIANTS:
            raise CompileError(
                f"this text has over {MAX_VARIANTS} forms, by its enums and optionals",
                "print them one at a time",
            )
        gap = fixed(between)[0].template * bool(at)
        variants = [
            Variant(a.template + gap + b.template, a.values + b.values, a.conditions + b.conditions)
            for a, b in product(variants, text)
        ]
    return variants


def _when(condition: Value, text: Text) -> Text:
    return [each._replace(conditions=(*each.conditions, condition)) for each in text]


def either(e: Emitter, condition: Value, if_true: Text, if_false: Text) -> Text:
    if isinstance(condition, Static):
        return if_true if condition.value else if_false
    return [*_when(condition, if_true), *_when(negate(e, condition), if_false)]


def known(text: Text, hint: str) -> str:
    """A text that has to be a constant."""
    if len(text) > 1 or text[0].values:
        raise CompileError(
            "this f-string has run-time values, but strings exist only at compile time", hint
        )
    return Message(text[0].template, "").filled(())


def shown(e: Emitter, value: Value, conversion: str = "s", spec: str = "") -> Text:
    """As `format` shows it, after `str` ("s"), `repr` ("r") or neither ("")."""
    if isinstance(value, Dynamic) and isinstance(value.type, Scalar):
        return _numbers(f"{'!s' * bool(conversion)}", spec, value)
    if isinstance(value, Aggregate) and value.kind is OPTIONAL:
        flag, inner = value.items
        absent = shown(e, NONE, conversion or "s", spec if conversion else "")
        return either(e, flag, shown(e, inner, conversion, spec), absent)
    if isinstance(value, Aggregate) and isinstance(value.kind, EnumKind):
        if value.kind.is_flag and conversion in ("", "s"):  # an IntFlag shows as its number
            refuse_hooks(value.kind.cls, ("__str__", "__format__"), e.guards)
            return shown(e, value.items[0], conversion, spec)
        return by_member(e, value, Static, conversion, spec)
    if axes := _axes_of(e, value):
        if spec:
            raise _bad_format(spec, value, "only numbers take one")
        return shown(e, axes)
    if isinstance(value, Static) or (is_constant(value) and not as_tuple(value)):
        host = constant(value, "what is shown")
        is_number = number_type(type_of(value)) and not user_class(value)
        convert = {
            "s": str,
            "r": str if is_number or complexes.is_complex(value) else repr,
            "a": ascii,
        }.get(conversion)

        def show(host: object) -> str:
            try:
                return format(convert(host) if convert else host, spec)
            except Exception as error:
                raise _bad_format(spec, value, error) from None

        what = f"showing this with {conversion!r} and {spec!r}"
        result = run_guarded(e.guards, what, show, host)
        if not isinstance(host, str | bytes) and _ADDRESS.search(result):
            raise CompileError(
                f"{type_of(value)} cannot be shown, as its text is only an address on the host",
                "call it, or show its __name__" if callable(host) else "show its attributes",
            )
        return fixed(result)
    if complexes.is_complex(value):
        return _numbers(
            "!C" if conversion else "!c", spec, *map(e.materialise, complexes.parts(value))
        )
    if spec:
        raise _bad_format(spec, value, "only numbers take one")
    return _compound(e, value)


def _axes_of(e: Emitter, value: Value) -> Aggregate | None:
    """Return the x, y and z of `tn.thread_idx` or the like, which shows as a tuple of them."""
    if isinstance(value, Static) and isinstance(coordinates := value.value, Coordinates):
        names = (f"{coordinates.name}.{axis}" for axis in "xyz")
        return Aggregate(tuple(e.op(mir.CoordinateOp, INT, which=name) for name in names))
    if isinstance(value, Aggregate) and hasattr(user_class(value), "_shows_as_coordinates"):
        return _axes_of(e, value.items[0])
    return None


def by_member(
    e: Emitter, choice: Aggregate, part: Callable[[Any], Value], conversion: str, spec: str
) -> Text:
    assert isinstance(choice.kind, EnumKind)
    if choice.kind.is_flag:
        raise CompileError(
            f"the name of a {choice.kind.cls.__name__} is not known at run time", "show its .value"
        )
    texts = (
        _when(compare(e, "is", choice, Static(each)), shown(e, part(each), conversion, spec))
        for each in choice.kind.cls
    )
    return [variant for text in texts for variant in text]


def _bad_format(spec: str, value: Value, why: object) -> CompileError:
    return CompileError(f"the format '{spec}' does not suit {type_of(value)}: {why}")


def _numbers(conversion: str, spec: str, *values: Dynamic) -> Text:
    template = f"{{{conversion}{':' * bool(spec)}{spec}}}"
    kinds = "".join(letter_of(each.type) for each in values if isinstance(each.type, Scalar))
    try:
        if "{" in spec or "}" in spec:
            raise ValueError("a brace cannot be the fill")
        Message(template, kinds).check()
    except ValueError as error:
        raise _bad_format(spec, values[0], error) from None
    return [Variant(template, values)]


def _compound(e: Emitter, value: Value) -> Text:
    for name in ("__repr__", "__str__", "__format__"):
        if find_method(user_class(value), name, e.guards):
            raise CompileError(
                f"{type_of(value)}'s own {name} cannot run in a kernel", "show its fields"
            )
    if isinstance(value, Aggregate) and isinstance(kind := value.kind, Struct):
        names = (
            kind.fields
            if kind.is_tuple
            else [each.name for each in dataclasses.fields(kind.cls) if each.repr]
        )
        parts = [
            joined([fixed(f"{name}="), shown(e, structs.field(e, value, name), "r")])
            for name in names
        ]
        title = kind.cls.__name__ if kind.is_tuple else kind.cls.__qualname__
        return joined([fixed(f"{title}("), joined(parts, ", "), fixed(")")])
    whole = as_tuple(value)
    items = (
        whole.items
        if whole
        else e.elements(value)
        if vector_type(value)
        else records.fields_of(e, value)
    )
    if items is None:
        raise CompileError(f"{type_of(value)} cannot be shown", "show its elements, one by one")
    opening, closing = (
        "[]" if whole and whole.kind is LIST else ("(", ",)" if len(items) == 1 else ")")
    )
    inside = joined((shown(e, each, "r") for each in items), ", ")
    return joined([fixed("Vector" * bool(vector_type(value)) + opening), inside, fixed(closing)])


def emit_print(e: Emitter, text: Text) -> None:
    for each in text:
        operands = [
            e.materialise(value).ssa for value in (all_of(e, each.conditions), *each.values)
        ]
        e.emit(mir.PrintOp, operands, message=each.template)


def emit_failure(e: Emitter, error: str, text: Text) -> None:
    """End the block by raising an error."""
    for each in text:
        if len(each.values) > abi.MAX_VALUES:
            raise CompileError(
                f"an error's message holds at most {abi.MAX_VALUES} run-time numbers",
                "print the rest before raising",
            )
        # The last takes whatever is left.
        passes = Static(False) if each is text[-1] else negate(e, all_of(e, each.conditions))
        operands = [e.materialise(value).ssa for value in (passes, *each.values)]
        e.emit(mir.AssertOp, operands, error=error, message=each.template)
    e.emit(mir.UnreachableOp)
