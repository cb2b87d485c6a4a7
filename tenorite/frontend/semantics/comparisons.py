"""Python's comparison operators, `is` and `in`; and `min` and `max`, which are built on them."""

import dataclasses
import operator
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from functools import partial

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding
from tenorite.frontend.core.emitter import Emitter, escape_braces
from tenorite.frontend.core.operands import (
    common_width,
    host_of,
    is_small_int,
    number_type_of,
    plain_number,
    require_integer,
    require_number,
)
from tenorite.frontend.core.special_methods import (
    find_method,
    is_right_operand_first,
    missing_operator_hint,
    reject_overrides,
    user_class,
)
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    as_tuple,
    is_constant,
    is_immutable,
    items_if_kind,
    require_constant,
    type_error,
    type_of,
    vector_type,
)
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics import complexes, flags, structs, ties
from tenorite.frontend.semantics.operators import all_of, any_of, binary, negate
from tenorite.frontend.syntax.hints import ON_WHOLE_ARRAYS
from tenorite.types.aggregates import COMPLEX, LIST, OPTIONAL, RANGE, EnumKind, Foreign, Struct
from tenorite.types.core import (
    BOOL,
    FLOAT,
    INT,
    ArrayType,
    Scalar,
    Static,
    Type,
    kind_of,
    number_type,
    to_python_number,
)

PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
"""Each operator's predicate in mir, which is also its special method without the underscores."""
_SWAPPED = {"==": "eq", "!=": "ne", "<": "gt", "<=": "ge", ">": "lt", ">=": "le"}
"""The predicates that give the same answers with the operands swapped."""


def compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Compile `a <symbol> b`, for a symbol in `PREDICATES`, "is", "is not", "in" or "not in"."""
    if symbol in ("is not", "not in"):
        return negate(e, compare(e, symbol.replace("not", "").strip(), a, b))
    if symbol == "in":
        return _contains(e, e.unwrap_optional(b), a)
    if e.tiles and (result := e.tiles.compare(e, symbol, a, b)):
        return result
    if symbol != "is" and plain_number(a) and plain_number(b):
        if is_small_int(a) and is_small_int(b):
            return Static(_compare_on_host(symbol, a.value, b.value))
        return _compare_numbers(e, symbol, a, b)
    if isinstance(a, Dynamic) and isinstance(b, Dynamic) and symbol != "is":
        return _compare_builtin(e, symbol, a, b)
    if symbol in ("is", "==", "!=") and (result := _compare_optionals(e, symbol, a, b)):
        return result
    if symbol == "is":
        return _compare_identity(e, a, b)
    a, b = e.unwrap_optional(a), e.unwrap_optional(b)
    if (user_class(a) or user_class(b)) and (result := _compare_instances(e, symbol, a, b)):
        return result
    return _compare_builtin(e, symbol, e.decay(a), e.decay(b))


def _compare_builtin(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Compare values that have no special methods: numbers, vectors, tuples and constants."""
    if common_width((a, b)):
        return e.map_elements(partial(compare, e, symbol), a, b)
    if number_type_of(a) and number_type_of(b):
        return _compare_numbers(e, symbol, a, b)
    if complexes.is_complex(a) or complexes.is_complex(b):
        if symbol not in ("==", "!="):
            raise complexes.undefined_error(symbol)
        return _compare_tuples(e, symbol, complexes.parts(a), complexes.parts(b))
    if (left := as_tuple(a)) and (right := as_tuple(b)):
        if (left.kind is LIST) == (right.kind is LIST):
            return _compare_tuples(e, symbol, left.items, right.items)
    for operand in (a, b):
        if not is_immutable(host_of(operand)):
            raise type_error(operand, "a {} cannot be compared in a kernel")
    if is_constant(a) and is_constant(b):
        with suppress(TypeError):  # Python cannot order them either
            return Static(
                bool(
                    _compare_on_host(
                        symbol, require_constant(a, symbol), require_constant(b, symbol)
                    )
                )
            )
    raise _comparison_error(symbol, a, b)


def _compare_optionals(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    """Compile `is`, `==` or `!=` if an operand is None or an optional. Otherwise return None."""
    for operand, other in ((a, b), (b, a)):
        if parts := items_if_kind(operand, OPTIONAL):
            if other == NONE:
                return parts[0] if symbol == "!=" else negate(e, parts[0])
            if find_method(user_class(parts[1]), "__eq__", e.guards):
                return e.call(sequences.optionals_equal, a, b, Static(symbol == "=="))
            present, absent = (compare(e, symbol, case, other) for case in (parts[1], NONE))
            return e.select(parts[0], present, absent)
    has_own_eq = symbol != "is" and find_method(user_class(a) or user_class(b), "__eq__", e.guards)
    return Static((a == b) != (symbol == "!=")) if NONE in (a, b) and not has_own_eq else None


def _compare_instances(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    """Compare by special methods, by a dataclass's fields, or as enum members.

    It returns None if the operands are to be compared as the tuples or numbers that they also are.
    """
    calls = (PREDICATES[symbol], a, b), (_SWAPPED[symbol], b, a)
    for name, receiver, other in calls[:: -1 if is_right_operand_first(b, a) else 1]:
        if result := e.call_special_method(f"__{name}__", receiver, other):
            return result
        if as_tuple(receiver) and as_tuple(other):  # a named tuple inherits them all
            return None
        if name == "ne" and (equal := e.call_special_method("__eq__", receiver, other)):
            return negate(e, equal)
    if items_if_kind(a, Foreign) or items_if_kind(b, Foreign):
        if NONE not in (a, b):  # Python would compare identities, which IR values lack
            raise _comparison_error(symbol, a, b)
    equality = symbol in ("==", "!=")
    if isinstance(a, Aggregate) and isinstance(a.kind, Struct) and not a.kind.is_tuple:
        name = "__eq__" if equality else f"__{PREDICATES[symbol]}__"
        owner = next(cls for cls in a.kind.cls.__mro__ if name in vars(cls))
        if isinstance(b, Aggregate) and user_class(b) is a.kind.cls:
            if not dataclasses.is_dataclass(owner):
                raise _comparison_error(symbol, a, b)
            fields = (structs.compared_fields(e, side, owner).items for side in (a, b))
            return _compare_tuples(e, symbol, *fields)
    if number_type_of(a) and number_type_of(b):
        return None
    if equality and user_class(a) is user_class(b) and issubclass(user_class(a) or object, Enum):
        same = _compare_identity(e, a, b)
        return same if symbol == "==" else negate(e, same)
    # An enum may derive from `str` or `float`, so compare each member that the value could be.
    if isinstance(a, Aggregate) and isinstance(a.kind, EnumKind):
        return e.map_members(a, lambda member: compare(e, symbol, Static(member), b))
    if isinstance(b, Aggregate) and isinstance(b.kind, EnumKind):
        return e.map_members(b, lambda member: compare(e, symbol, a, Static(member)))
    return Static(symbol == "!=") if equality and not (is_constant(a) and is_constant(b)) else None


def _comparison_error(symbol: str, a: Value, b: Value) -> CompileError:
    hint = "compare numbers, or tuples of them"
    if cls := user_class(a) or user_class(b):
        hint = missing_operator_hint(cls, PREDICATES[symbol])
    elif any(isinstance(type_of(side), ArrayType) for side in (a, b)):
        hint += f"; {ON_WHOLE_ARRAYS}"
    error = CompileError(f"{symbol} cannot compare {type_of(a)} with {type_of(b)}", hint)
    error.python_error = TypeError
    return error


def _compare_on_host(symbol: str, a: object, b: object) -> object:
    return getattr(operator, PREDICATES[symbol])(a, b)


def _compare_numbers(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Compare two real numbers, even where a constant does not fit the type of the other."""
    left, right = e.rules.comparison(require_number(a, symbol), require_number(b, symbol))
    if isinstance(a, Static) and isinstance(b, Static):
        hosts = (
            to_python_number(
                side.value if ty.is_integer or ty.weak else folding.convert(side.value, ty)
            )
            for side, ty in ((a, left), (b, right))
        )
        return Static(_compare_on_host(symbol, *hosts))
    static, ty, other = (a, left, b) if isinstance(a, Static) else (b, right, a)
    if isinstance(static, Static):
        if ty.is_integer and not ty.can_represent(int(static.value)):
            # Every value of the type is on the same side of the constant, so zero can stand in.
            hosts = (int(static.value) if side is static else 0 for side in (a, b))
            # That is true only of an `int` that has not overflowed, so the result must use it.
            other = e.materialise(other)
            predicate = "eq" if _compare_on_host(symbol, *hosts) else "ne"
            return e.op(mir.CmpOp, BOOL, other, other, predicate=predicate)
        if ty is FLOAT and number_type(static) is INT:
            if float(rounded := folding.convert(static.value, ty)) != static.value:
                return _compare_with_rounded(e, symbol, a, b, static, rounded)
    return e.op(mir.CmpOp, BOOL, e.cast(a, left), e.cast(b, right), predicate=PREDICATES[symbol])


def _compare_with_rounded(
    e: Emitter, symbol: str, a: Value, b: Value, integer: Static, rounded: float
) -> Value:
    """Compare a float with an integer constant that is too large for any float to equal.

    The nearest float replaces the constant, and the operator gains or loses its `=` to suit.
    """
    if symbol in ("==", "!="):
        return e.materialise(Static(symbol == "!="))
    tie = (rounded, integer.value) if integer is b else (integer.value, rounded)
    symbol = symbol[0] + "=" * bool(_compare_on_host(symbol, *tie))
    return _compare_numbers(e, symbol, *(Static(rounded) if x is integer else x for x in (a, b)))


def _compare_tuples(e: Emitter, symbol: str, a: Sequence[Value], b: Sequence[Value]) -> Value:
    """Compare lexicographically: the first pair of items that differs decides, or the lengths.

    Where no comparison has an effect, all are made, with no branch. Otherwise they stop at the
    first difference, as Python's do.
    """
    result: Value = Static(_compare_on_host(symbol, len(a), len(b)))
    if not all(map(_is_simple, (*a, *b))):
        tuples = Aggregate(tuple(a)), Aggregate(tuple(b))
        return e.call(sequences.compare_lexicographically, Static(symbol), *tuples, result)
    for x, y in reversed(list(zip(a, b, strict=False))):
        equal = e.truth(compare(e, "==", x, y))
        verdict = Static(symbol == "!=") if symbol in ("==", "!=") else compare(e, symbol, x, y)
        result = e.select(equal, result, verdict)
    return result


def _is_simple(value: Value) -> bool:
    """Whether comparing this value can neither fail nor run the user's code."""
    if isinstance(value, Aggregate):
        return value.kind in (None, LIST, COMPLEX) and all(map(_is_simple, value.items))
    return not user_class(value) and value != NONE


def compare_items(e: Emitter, symbol: Static, a: Value, b: Value) -> Value:
    """Compare one pair of items of two tuples.

    If the items have no order, that is a `TypeError` at run time and not a compile error, since
    Python compares them only when all the items before them are equal.
    """
    try:
        return compare(e, symbol.value, a, b)
    except CompileError as error:
        if error.python_error is not TypeError or error.location:
            raise
        raise e.fail(TypeError, escape_braces(error.message)) from None


def _compare_identity(e: Emitter, a: Value, b: Value) -> Value:
    """Compile `a is b`. Of run-time values, only enum members and bools have an identity."""
    if isinstance(a, Static) and isinstance(b, Static):
        return Static(a.value is b.value)
    for operand, other in ((a, b), (b, a)):
        if isinstance(kind := kind_of(operand), EnumKind):
            if user_class(other) is not kind.cls:
                return Static(False)
            codes = (e.coerce(side, type_of(operand)) for side in (operand, other))
            return _compare_numbers(
                e, "==", *(items_if_kind(member, EnumKind)[0] for member in codes)
            )
        if isinstance(host_of(other), bool):
            return _compare_numbers(e, "==", a, b) if type_of(operand) is BOOL else Static(False)
    if any(isinstance(x, Static) and (user_class(x) or not number_type(x)) for x in (a, b)):
        return Static(False)
    is_number = number_type_of(a)
    hint = "use ==" if is_number else "compare their values, or the indices that they came from"
    raise CompileError("`is` compares only with None and other compile-time objects", hint)


def _contains(e: Emitter, container: Value, item: Value) -> Value:
    """Compile `item in container`."""
    if result := e.call_special_method("__contains__", container, item):
        return e.truth(result)
    if (flag := flags.class_of(container)) and flags.class_of(item) is flag:
        return compare(e, "==", binary(e, "&", container, item), item)
    bounds = items_if_kind(container, RANGE)
    if isinstance(host := host_of(container), range):
        if isinstance(item, Static):
            return Static(to_python_number(item.value) in host)
        bounds = tuple(map(Static, (host.start, host.stop, host.step)))
    if bounds:
        require_integer(item, "`in` with a range")
        return e.call(sequences.in_range, item, *bounds)
    if isinstance(host, str | Enum) and isinstance(host_of(item), type(host)):
        return Static(host_of(item) in host)  # type: ignore[operator]
    if (array := array_type(container := e.decay(container))) and array.rank == 1:
        return e.call(sequences.contains, container, item)
    if isinstance(host := host_of(container), bytes | frozenset):
        refuse_custom_hash(e, item)
        container = e.lift(tuple(sorted(host, key=repr)))
    sequence = as_tuple(container)
    members = (
        e.elements(container) if vector_type(container) else sequence.items if sequence else None
    )
    if members is None:
        raise type_error(container, "`in` needs a tuple, a range or a 1-D array, not {}")
    if any(find_method(user_class(value), "__eq__", e.guards) for value in (item, *members)):
        return e.call(sequences.contains, Aggregate(tuple(members)), item)
    return any_of(e, (compare(e, "==", item, member) for member in members))


def refuse_custom_hash(e: Emitter, item: Value) -> None:
    """Raise an error unless the item can be looked for in a set by `==` alone.

    A kernel searches a set as it would a tuple, which is right only if equal items hash alike.
    """
    if (cls := user_class(item)) and cls.__hash__ is None:
        raise CompileError(f"a {cls.__name__} is unhashable, so no set holds one", "use a tuple")
    reject_overrides(cls, ["__hash__"], e.guards)


def min_or_max(e: Emitter, symbol: str, *operands: Value) -> Value:
    """Compile `min` (with "<") or `max` (with ">"), element by element for vectors.

    As in Python, an operand replaces the best so far only if it beats it.
    """
    return e.map_elements(partial(_scalar_min_or_max, e, symbol), *operands)


def _scalar_min_or_max(e: Emitter, symbol: str, *values: Value) -> Value:
    best, *others = values
    types = [*map(type_of, values)]
    are_numbers = all(map(number_type, types)) and not any(map(flags.class_of, values))
    has_floats = any(ty and ty.is_float for ty in map(number_type, types))
    if are_numbers and has_floats and len(others) > 1 and e.wants_rule():
        joined = number_type(e.rules.join(types))
        if joined and joined.is_float and not all(map(is_constant, values)):
            return _sharing_ties(e, symbol, [e.coerce(value, joined) for value in values])
    if len(others) < 2 or len(set(types)) == 1 or not are_numbers:
        for value in others:
            best = e.select(is_better := compare(e, symbol, value, best), value, best)
            if are_numbers and isinstance(is_better, Dynamic):
                ties.split(e, best)
        return best
    common = e.rules.join(types)
    assert isinstance(common, Scalar)
    if all(map(is_constant, values)):
        for value in others:
            best = value if compare(e, symbol, value, best) == Static(True) else best
        return e.cast(best, INT) if common.is_python_int else e.implicit_cast(best, common)
    # Comparing in the common type could round or wrap. So each type keeps its own best, with a
    # flag that says whether that is the best of all.
    by_type: dict[Type, tuple[Value, Value]] = {types[0]: (Static(True), best)}
    best = e.coerce(best, common)
    for ty, value in zip(types[1:], others, strict=True):
        beats = (all_of(e, (flag, compare(e, symbol, value, x))) for flag, x in by_type.values())
        wins = any_of(e, beats)
        was_best, previous = by_type.get(ty, (Static(False), value))
        loses = negate(e, wins)
        by_type = {key: (all_of(e, (flag, loses)), x) for key, (flag, x) in by_type.items()}
        by_type[ty] = any_of(e, (was_best, wins)), e.select(wins, value, previous)
        best = e.select(wins, e.coerce(value, common), best)
    return best


def _sharing_ties(e: Emitter, symbol: str, floats: Sequence[Value]) -> Value:
    """Return the best of several floats. Those that tie share its derivative equally."""
    state = ties.alone(e, floats[0])
    for value in floats[1:]:
        best = e.select(compare(e, symbol, value, state.items[1]), value, state.items[1])
        state = ties.share(e, best, state.items, (Static(1), value))
    return state.items[1]
