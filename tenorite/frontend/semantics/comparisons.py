"""Python's comparisons, `is` and `in`."""

import dataclasses
import operator
from collections.abc import Sequence
from enum import Enum
from functools import partial

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding
from tenorite.frontend.core.emitter import Emitter, common_width, integer_of, literal, number_of
from tenorite.frontend.core.special_methods import (
    find_method,
    how_to_define,
    overrides,
    refuse_hooks,
    user_class,
)
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    as_tuple,
    constant,
    is_constant,
    is_immutable,
    items_as,
    type_error,
    type_of,
    vector_type,
)
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics import complexes, flags, structs
from tenorite.frontend.semantics.operators import all_of, any_of, binary, negate
from tenorite.types.aggregates import COMPLEX, LIST, OPTIONAL, RANGE, EnumKind, Struct
from tenorite.types.core import BOOL, FLOAT, INT, Scalar, Static, Type, exact, kind_of, number_type

PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_MIRRORED = {"==": "eq", "!=": "ne", "<": "gt", "<=": "ge", ">": "lt", ">=": "le"}


def compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("is not", "not in"):
        return negate(e, compare(e, symbol.replace("not", "").strip(), a, b))
    if symbol == "in":
        return _contains(e, e.unwrap_optional(b), a)
    if isinstance(a, Dynamic) and isinstance(b, Dynamic) and symbol != "is":
        return _compare_plain(e, symbol, a, b)
    if symbol in ("is", "==", "!=") and (decided := _compare_optionals(e, symbol, a, b)):
        return decided
    if symbol == "is":
        return _identical(e, a, b)
    a, b = e.unwrap_optional(a), e.unwrap_optional(b)
    if (user_class(a) or user_class(b)) and (own := _compare_instances(e, symbol, a, b)):
        return own
    return _compare_plain(e, symbol, e.decay(a), e.decay(b))


def _compare_plain(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if common_width((a, b)):
        return e.map_elements(partial(compare, e, symbol), a, b)
    if number_type(type_of(a)) and number_type(type_of(b)):
        return _compare_numbers(e, symbol, a, b)
    if complexes.is_complex(a) or complexes.is_complex(b):
        if symbol not in ("==", "!="):
            raise complexes.refuse(symbol)
        return _compare_tuples(
            e, symbol, *(Aggregate(tuple(complexes.parts(each))) for each in (a, b))
        )
    if (left := as_tuple(a)) and (right := as_tuple(b)):
        if (left.kind is LIST) == (right.kind is LIST):
            return _compare_tuples(e, symbol, left, right)
    for each in (a, b):
        if isinstance(each, Static) and not is_immutable(each.value):
            raise type_error(each, "a {} cannot be compared in a kernel")
    if is_constant(a) and is_constant(b):
        try:
            return Static(bool(_on_host(symbol, constant(a, symbol), constant(b, symbol))))
        except TypeError:
            pass
    raise _incomparable(symbol, a, b)


def _compare_optionals(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    """None is equal to itself alone."""
    for one, other in ((a, b), (b, a)):
        if parts := items_as(one, OPTIONAL):
            if other == NONE:
                return parts[0] if symbol == "!=" else negate(e, parts[0])
            if find_method(user_class(parts[1]), "__eq__", e.guards):
                return e.call(sequences.optionals_equal, a, b, Static(symbol == "=="))
            present, absent = (compare(e, symbol, each, other) for each in (parts[1], NONE))
            return e.select(parts[0], present, absent)
    asks = symbol != "is" and find_method(user_class(a) or user_class(b), "__eq__", e.guards)
    return Static((a == b) != (symbol == "!=")) if NONE in (a, b) and not asks else None


def _compare_instances(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    calls = (PREDICATES[symbol], a, b), (_MIRRORED[symbol], b, a)
    for name, own, other in calls[:: -1 if overrides(b, a) else 1]:
        if result := e.call_special_method(f"__{name}__", own, other):
            return result
        if as_tuple(own) and as_tuple(other):  # a named tuple inherits them all
            return None
        if name == "ne" and (equal := e.call_special_method("__eq__", own, other)):
            return negate(e, equal)
    equality = symbol in ("==", "!=")
    if isinstance(a, Aggregate) and isinstance(a.kind, Struct) and not a.kind.is_tuple:
        name = "__eq__" if equality else f"__{PREDICATES[symbol]}__"
        owner = next(each for each in a.kind.cls.__mro__ if name in vars(each))
        if isinstance(b, Aggregate) and user_class(b) is a.kind.cls:
            if not dataclasses.is_dataclass(owner):
                raise _incomparable(symbol, a, b)
            fields = (structs.compared_fields(e, each, owner) for each in (a, b))
            return _compare_tuples(e, symbol, *fields)
    if number_type(type_of(a)) and number_type(type_of(b)):
        return None
    if equality and user_class(a) is user_class(b) and issubclass(user_class(a) or object, Enum):
        same = _identical(e, a, b)
        return same if symbol == "==" else negate(e, same)
    # A member may also be a string or a float.
    if isinstance(a, Aggregate) and isinstance(a.kind, EnumKind):
        return e.map_members(a, lambda member: compare(e, symbol, Static(member), b))
    if isinstance(b, Aggregate) and isinstance(b.kind, EnumKind):
        return e.map_members(b, lambda member: compare(e, symbol, a, Static(member)))
    return Static(symbol == "!=") if equality and not (is_constant(a) and is_constant(b)) else None


def _incomparable(symbol: str, a: Value, b: Value) -> CompileError:
    hint = "compare numbers, or tuples of them"
    if cls := user_class(a) or user_class(b):
        hint = how_to_define(cls, PREDICATES[symbol])
    error = CompileError(f"{symbol} cannot compare {type_of(a)} with {type_of(b)}", hint)
    error.python_error = TypeError
    return error


def _on_host(symbol: str, a: object, b: object) -> object:
    return getattr(operator, PREDICATES[symbol])(a, b)


def _compare_numbers(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    left, right = e.rules.comparison(number_of(a, symbol), number_of(b, symbol))
    if isinstance(a, Static) and isinstance(b, Static):
        hosts = (
            exact(each.value if of.is_integer or of.weak else folding.convert(each.value, of))
            for each, of in ((a, left), (b, right))
        )
        return Static(_on_host(symbol, *hosts))
    for each, of in ((a, left), (b, right)):
        if isinstance(each, Static) and of.is_integer and not of.holds(int(each.value)):
            # Every value of the type is on the same side of it, so zero will do for the other.
            hosts = (int(each.value) if side is each else 0 for side in (a, b))
            # That holds only for an `int` that has not overflowed, so the result must use it.
            other = e.materialise(b if each is a else a)
            predicate = "eq" if _on_host(symbol, *hosts) else "ne"
            return e.op(mir.CmpOp, BOOL, other, other, predicate=predicate)
    for each, of in ((a, left), (b, right)):
        if isinstance(each, Static) and of is FLOAT and number_type(each) is INT:
            if float(rounded := folding.convert(each.value, of)) != each.value:
                return _compare_with_rounded(e, symbol, a, b, each, rounded)
    return e.op(mir.CmpOp, BOOL, e.cast(a, left), e.cast(b, right), predicate=PREDICATES[symbol])


def _compare_with_rounded(
    e: Emitter, symbol: str, a: Value, b: Value, integer: Static, rounded: float
) -> Value:
    """Compare a float with a huge integer constant that no float equals."""
    if symbol in ("==", "!="):
        return e.materialise(Static(symbol == "!="))
    tie = (rounded, integer.value) if integer is b else (integer.value, rounded)
    symbol = symbol[0] + "=" * bool(_on_host(symbol, *tie))
    return _compare_numbers(e, symbol, *(Static(rounded) if x is integer else x for x in (a, b)))


def _compare_tuples(e: Emitter, symbol: str, a: Aggregate, b: Aggregate) -> Value:
    """The first pair that differs decides; failing that, the lengths."""
    result: Value = Static(_on_host(symbol, len(a.items), len(b.items)))
    if not all(map(_is_simple, (*a.items, *b.items))):
        return e.call(
            sequences.compare_in_turn,
            Static(symbol),
            Aggregate(a.items),
            Aggregate(b.items),
            result,
        )
    for x, y in reversed(list(zip(a.items, b.items, strict=False))):
        equal = e.truth(compare(e, "==", x, y))
        verdict = Static(symbol == "!=") if symbol in ("==", "!=") else compare(e, symbol, x, y)
        result = e.select(equal, result, verdict)
    return result


def _is_simple(value: Value) -> bool:
    """Whether comparing it can neither fail nor run the user's code."""
    if isinstance(value, Aggregate):
        return value.kind in (None, LIST, COMPLEX) and all(map(_is_simple, value.items))
    return not user_class(value) and value != NONE


def compare_items(e: Emitter, symbol: Static, a: Value, b: Value) -> Value:
    """For the items of tuples. Those with no order matter only if all before them are equal."""
    try:
        return compare(e, symbol.value, a, b)
    except CompileError as error:
        if error.python_error is not TypeError or error.location:
            raise
        raise e.fail(TypeError, literal(error.message)) from None


def _identical(e: Emitter, a: Value, b: Value) -> Value:
    if isinstance(a, Static) and isinstance(b, Static):
        return Static(a.value is b.value)
    for one, other in ((a, b), (b, a)):
        if isinstance(kind := kind_of(one), EnumKind):
            if user_class(other) is not kind.cls:
                return Static(False)
            codes = (e.coerce(each, type_of(one)) for each in (one, other))
            return _compare_numbers(e, "==", *(items_as(each, EnumKind)[0] for each in codes))
        if isinstance(other, Static) and isinstance(other.value, bool):
            return _compare_numbers(e, "==", a, b) if type_of(one) is BOOL else Static(False)
    if any(
        isinstance(each, Static) and (user_class(each) or not number_type(each)) for each in (a, b)
    ):
        return Static(False)
    hint = (
        "use =="
        if number_type(type_of(a))
        else "compare their values, or the indices that they came from"
    )
    raise CompileError("`is` compares only with None and other compile-time objects", hint)


def _contains(e: Emitter, container: Value, item: Value) -> Value:
    if own := e.call_special_method("__contains__", container, item):
        return e.truth(own)
    if (flag := flags.class_of(container)) and flags.class_of(item) is flag:
        return compare(e, "==", binary(e, "&", container, item), item)
    bounds = items_as(container, RANGE)
    if isinstance(container, Static) and isinstance(span := container.value, range):
        if isinstance(item, Static):
            return Static(exact(item.value) in span)
        bounds = tuple(map(Static, (span.start, span.stop, span.step)))
    if bounds:
        integer_of(item, "`in` with a range")
        return e.call(sequences.in_range, item, *bounds)
    if isinstance(container, Static) and isinstance(item, Static):
        if isinstance(container.value, str | Enum) and isinstance(
            item.value, type(container.value)
        ):
            return Static(item.value in container.value)  # type: ignore[operator]
    if (array := array_type(container := e.decay(container))) and array.rank == 1:
        return e.call(sequences.has, container, item)
    if isinstance(container, Static) and isinstance(host := container.value, bytes | frozenset):
        refuse_hashing(e, item)
        container = e.lift(tuple(sorted(host, key=repr)))
    whole = as_tuple(container)
    members = e.elements(container) if vector_type(container) else whole.items if whole else None
    if members is None:
        raise type_error(container, "`in` needs a tuple, a range or a 1-D array, not {}")
    if any(find_method(user_class(each), "__eq__", e.guards) for each in (item, *members)):
        return e.call(sequences.has, Aggregate(tuple(members)), item)
    return any_of(e, (compare(e, "==", item, member) for member in members))


def refuse_hashing(e: Emitter, item: Value) -> None:
    """A set is searched as a tuple, which is right only if equal items have equal hashes."""
    if (cls := user_class(item)) and cls.__hash__ is None:
        raise CompileError(f"a {cls.__name__} is unhashable, so no set holds one", "use a tuple")
    refuse_hooks(cls, ["__hash__"], e.guards)


def extreme(e: Emitter, symbol: str, *operands: Value) -> Value:
    """Python's `min` (<) or `max` (>): an operand replaces the best so far only if it beats it."""
    return e.map_elements(lambda *each: _extreme(e, symbol, each), *operands)


def _extreme(e: Emitter, symbol: str, values: Sequence[Value]) -> Value:
    best, *others = values
    types = [type_of(each) for each in values]
    are_numbers = all(map(number_type, types)) and not any(map(flags.class_of, values))
    if len(others) < 2 or len(set(types)) == 1 or not are_numbers:
        for value in others:
            best = e.select(compare(e, symbol, value, best), value, best)
        return best
    common = e.rules.join(types)
    assert isinstance(common, Scalar)
    if all(map(is_constant, values)):
        for value in others:
            best = value if compare(e, symbol, value, best) == Static(True) else best
        return e.cast(best, INT) if common.is_python_int else e.implicit_cast(best, common)
    # Comparing in the common type could round or wrap. So each type keeps its own best, with a
    # flag that says whether that is the best of all.
    held: dict[Type, tuple[Value, Value]] = {types[0]: (Static(True), best)}
    best = e.coerce(best, common)
    for of, value in zip(types[1:], others, strict=True):
        beats = (all_of(e, (flag, compare(e, symbol, value, own))) for flag, own in held.values())
        wins = any_of(e, beats)
        was, own = held.get(of, (Static(False), value))
        loses = negate(e, wins)
        held = {key: (all_of(e, (flag, loses)), each) for key, (flag, each) in held.items()}
        held[of] = any_of(e, (was, wins)), e.select(wins, value, own)
        best = e.select(wins, e.coerce(value, common), best)
    return best
