"""What numba makes of Python in a kernel. The frontend asks this before its own rules."""

import ast
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, ModuleType

from tenorite.capture.guards import is_ours
from tenorite.compat.numba._cuda import warps
from tenorite.compat.numba.rules import calls, library, literals, numbers, operators, promotion
from tenorite.compat.numba.rules.storage import StorageKeys
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.hooks import LanguageHooks
from tenorite.frontend.core.values import Aggregate, Value, array_type, type_of
from tenorite.frontend.semantics.iteration import Iteration
from tenorite.lang import warp
from tenorite.types.aggregates import Partial
from tenorite.types.core import I32, INT, Scalar, Static, Type, number_type


class _LibraryRules(LanguageHooks):
    """Our own functions are in the native language, but their integers wrap as numba's do."""

    has_python_numbers = False


_LIBRARY = _LibraryRules()


class NumbaRules(LanguageHooks):
    reads_annotations = False
    keeps_asserts = True
    has_python_numbers = False
    zeroes_unassigned = True

    def __init__(self, fuses: bool) -> None:
        self.fuses = fuses
        self.storage = StorageKeys()

    def within(self, function: FunctionType) -> LanguageHooks:
        return _LIBRARY if is_ours(function) else self

    def call(
        self, e: Emitter, function: object, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value | None:
        return calls.call(e, function, args, kwargs)

    def field(self, e: Emitter, holder: Value, name: str) -> Value | None:
        if isinstance(holder, Static) and isinstance(module := holder.value, ModuleType):
            # Asked here, one of ours says what comes nearest to a name that it lacks.
            if (
                module.__name__.startswith("tenorite.compat.")
                and getattr(module, name) is warps.laneid
            ):
                return e.cast(e.call(warp.lane), I32)
        if name == "view" and numbers.type_of(holder):
            return Aggregate((Static(library.viewed), numbers.sized(e, holder)), Partial())
        return calls.of_array(e, holder, name) if array_type(holder) else None

    def folded(self, e: Emitter, node: ast.BinOp | ast.UnaryOp) -> Value | None:
        """CPython works out what is made of literals alone, by its own rules."""
        return None if (number := literals.fold(node)) is None else e.lift(number)

    def unary(self, e: Emitter, symbol: str, value: Value) -> Value | None:
        return numbers.computed(e, operators.unary(e, symbol, value))

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        return numbers.computed(e, operators.binary(e, symbol, a, b))

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        return operators.compare(e, symbol, a, b)

    def join(self, types: Sequence[Type]) -> Type | None:
        return promotion.JOINS.join(types)

    def stored(self, e: Emitter, value: Value, to: Scalar) -> Value | None:
        return self.cast(e, value, to) if number_type(type_of(value)) else None

    def bound(self, e: Emitter, value: Value) -> Value | None:
        return self.stored(e, value, INT)

    def iteration(self, function: object) -> Callable[..., Iteration] | None:
        return calls.over_range if function is range else None

    def print_format(self, value: Value) -> str | None:
        return "f" if (of := number_type(type_of(value))) and of.is_float else None

    # The fuzzer varies these, to find where numba leaves a result undefined.

    def cast(self, e: Emitter, value: Value, to: Scalar) -> Value:
        return numbers.cast(e, value, to)

    def check_divisor(self, e: Emitter, divisor: Value) -> None:
        if e.checked:
            e.check(e.truth(divisor), ZeroDivisionError, "division by zero")

    def check_remainder(self, e: Emitter, a: Value, b: Value) -> None:
        """Of floats."""

    def shift_count(self, e: Emitter, count: Value) -> Value:
        return count
