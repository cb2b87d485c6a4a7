"""Symbolic sizes, which reduce a planner to the arithmetic that new sizes need.

A symbol has the value of one call, and writes a statement for each operation on it. A comparison
gives a plain bool, and writes a guard that later sizes compare alike. Any other use raises, since a
symbol is no `int`. So for any sizes that pass the guards, the planner would take the same path.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tenorite.abi.strides import StridedLayout
from tenorite.types.core import Element


class SizeTrace:
    """The body of a function of sizes, which returns None at the first guard that fails."""

    def __init__(self, name_constant: Callable[[Any], str]) -> None:
        """`name_constant` returns the name by which the function can refer to a value."""
        self.name_constant = name_constant
        self._names: dict[str, str] = {}
        self._statements: dict[str, None] = {}
        self.is_packing = False

    @property
    def statements(self) -> list[str]:
        return [*self._statements]

    def unpack(self, expression: str, values: Sequence[int]) -> tuple[Any, ...]:
        """Return a symbol for each item of a sequence, which now has these values."""
        names = [f"s{len(self._statements)}_{n}" for n in range(len(values))]
        self._statements[f"[{', '.join(names)}] = {expression}"] = None
        return tuple(Symbol(self, name, value) for name, value in zip(names, values))

    def let(self, expression: str) -> str:
        if expression not in self._names:
            self._names[expression] = name = f"s{len(self._statements)}"
            self._statements[f"{name} = {expression}"] = None
        return self._names[expression]

    def guard(self, condition: str, holds: bool) -> bool:
        self._statements[f"if {'not ' * holds}{condition}: return None"] = None
        return holds

    def pin(self, number: Any) -> Any:
        """Return a number's present value, and guard that it keeps it."""
        if isinstance(number, Symbol):
            self.guard(f"{number} == {self.name_constant(number.value)}", True)
            return number.value
        return number

    def kind_of(self, element: Element, shape: Sequence[Any], strides: Sequence[Any]) -> object:
        """Return the kind of a layout, and guard that it keeps it."""
        self.is_packing = True  # the layout packs its sizes into bytes, which are not used
        try:
            return StridedLayout(element, shape, strides).kind
        finally:
            self.is_packing = False


def _arithmetic(function: Callable[..., Any], sign: str, identity: int | None) -> tuple[Any, Any]:
    """Return the method for an operator, and its reflection."""

    def forward(self: "Symbol", other: Any) -> Any:
        if type(other) is int and other == identity:
            return self
        return self.derive(f"{self} {sign} {other!r}", function(self.value, value_of(other)))

    def reflected(self: "Symbol", other: Any) -> Any:
        if sign in "+*":
            return forward(self, other)
        return self.derive(f"({other!r}) {sign} {self}", function(value_of(other), self.value))

    return forward, reflected


def _comparison(function: Callable[..., Any], sign: str) -> Any:
    def compare(self: "Symbol", other: Any) -> Any:
        holds = function(self.value, value_of(other))
        if isinstance(other, Symbol) and other.name == self.name:
            return holds
        return self.trace.guard(f"{self} {sign} {other!r}", holds)

    return compare


def value_of(number: Any) -> Any:
    if isinstance(number, Symbol):
        return number.value
    if type(number) not in (bool, int, float):
        raise TypeError(f"a size cannot be combined with {type(number).__name__}")
    return number


class Symbol:
    """A number that depends on the sizes and strides. Its `repr` is the name of its variable."""

    __slots__ = ("name", "trace", "value")

    def __init__(self, trace: SizeTrace, name: str, value: Any) -> None:
        self.trace, self.name, self.value = trace, name, value

    def __repr__(self) -> str:
        return self.name

    @staticmethod
    def call(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Call a pure function on the arguments' values. If any is a symbol, so is the result."""
        symbols = [item for item in arguments if isinstance(item, Symbol)]
        result = function(*(item.value if isinstance(item, Symbol) else item for item in arguments))
        if not symbols:
            return result
        name = symbols[0].trace.name_constant
        texts = (item.name if isinstance(item, Symbol) else name(item) for item in arguments)
        return symbols[0].derive(f"{name(function)}({', '.join(texts)})", result)

    def derive(self, expression: str, value: Any) -> "Symbol":
        return Symbol(self.trace, self.trace.let(expression), value)

    __add__, __radd__ = _arithmetic(operator.add, "+", 0)
    __sub__, __rsub__ = _arithmetic(operator.sub, "-", 0)
    __mul__, __rmul__ = _arithmetic(operator.mul, "*", 1)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, "//", 1)
    __mod__, __rmod__ = _arithmetic(operator.mod, "%", None)
    __eq__, __ne__ = _comparison(operator.eq, "=="), _comparison(operator.ne, "!=")
    __lt__, __le__ = _comparison(operator.lt, "<"), _comparison(operator.le, "<=")
    __gt__, __ge__ = _comparison(operator.gt, ">"), _comparison(operator.ge, ">=")
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> "Symbol":
        return self.derive(f"-{self}", -self.value)

    def __abs__(self) -> "Symbol":
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return self.trace.guard(self.name, bool(self.value))

    def __index__(self) -> int:
        if not self.trace.is_packing:
            raise TypeError("a planner may only compare a size, or compute with it")
        return int(self.value)

    def bit_length(self) -> int:
        return int(self.trace.pin(self.derive(f"{self}.bit_length()", self.value.bit_length())))
