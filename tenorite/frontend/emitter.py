"""Emits mir for values: constants, conversions and checks."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation

from tenorite.dialects import mir
from tenorite.dialects.builder import Builder, Plain
from tenorite.dialects.values import number
from tenorite.errors import CompileError
from tenorite.frontend import folding
from tenorite.frontend.extension import Extension
from tenorite.frontend.rules import Number, Rules
from tenorite.frontend.values import (
    Runtime,
    Tuple,
    Value,
    is_immutable,
    type_of,
    unsuited,
    vector_type,
)
from tenorite.lang.annotations import number_type
from tenorite.lang.types import (
    BOOL,
    INT,
    U64,
    ArrayType,
    Leaf,
    Scalar,
    Static,
    TupleType,
    Type,
    VectorType,
    exact,
)
from tenorite.lang.vector import MAX_WIDTH


class DeadEnd(Exception):
    """The expression being compiled never gives a value, and its block has been ended."""


class Caller(Protocol):
    def __call__(
        self, emitter: "Emitter", callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value: ...


def number_of(value: Value, user: str) -> Number:
    """A value's type as the rules want it, or an error that says who needs a number."""
    of = type_of(value)
    if not isinstance(of, Scalar | Static) or number_type(of) is None:
        raise unsuited(value, f"{user} needs a number, not {{}}")
    return of


def integer_of(value: Value, user: str) -> Scalar:
    of = number_type(type_of(value))
    if of is None or of.is_float:
        error = unsuited(value, f"{user} needs an integer, not {{}}")
        error.hint = error.hint or ("convert it with int(...), or divide with //" if of else "")
        raise error
    return of


def literal(text: str) -> str:
    """User text, made safe for a check's message."""
    return text.replace("{", "{{").replace("}", "}}")


class Setting(NamedTuple):
    """What stays the same throughout a module."""

    rules: Rules
    caller: Caller
    extension: Extension
    always_check: bool
    """Keep the checks that guard memory and arithmetic even in unchecked code."""


class Emitter(Builder):
    def __init__(self, location: LocationAttr, setting: Setting, checked: bool) -> None:
        super().__init__(Block(), location)
        self.rules, self.caller, self.extension, self._always_check = setting
        self.checked = checked
        """Whether the user wants checks here."""

    @property
    def checks(self) -> bool:
        return self.checked or self._always_check

    def call(self, function: object, *args: Value) -> Value:
        return self.caller(self, Static(function), args, {})

    def op(
        self,
        kind: type[Operation],
        of: Leaf,
        *operands: Value,
        **properties: Attribute | Plain | None,
    ) -> Runtime:
        """Emit an op with one result. Constant operands keep their own types."""
        inputs = (self.leaf(each).ssa for each in operands)
        return Runtime(self.value(kind, mir.encode(of), *inputs, **properties), of)

    def leaf(self, value: Value) -> Runtime:
        """A number, vector or array as an IR value."""
        if isinstance(value, Runtime):
            return value
        of = number_type(number_of(value, "this"))
        assert of is not None and isinstance(value, Static)
        host = exact(value.value)
        # Up to 2^64 it is a bit pattern, such as a hash's seed. Past that it is surely a mistake.
        if of is INT and not -(2**63) <= host < 2**64:
            raise _misfit(host, of)
        attr = number(folding.wrap(host, of) if of is INT else host, mir.encode(of))
        return Runtime(self.value(mir.ConstantOp, mir.encode(of), value=attr), of)

    def runtime(self, value: Value) -> Value:
        """The same value, with no number in it a constant any more."""
        if isinstance(value, Tuple):
            return Tuple(tuple(map(self.runtime, value.items)))
        if not (isinstance(value, Static) and (of := number_type(value))):
            return value
        # As an `int`, a hash's seed or the greatest u64 would turn negative.
        return self.leaf(self.adapt(value, U64) if of is INT and value.value >= 2**63 else value)

    def convert(self, value: Value, to: Scalar) -> Value:
        """An explicit conversion, or a store's: integers wrap. A constant stays one."""
        if isinstance(value, Runtime) and (vector := vector_type(value)):
            return self._convert(value, vector.element, VectorType(to, vector.width))
        source = number_of(value, f"a conversion to {to}")
        if isinstance(source, Static):
            return Static(folding.convert(source.value, to))
        assert isinstance(value, Runtime)
        return self._convert(value, source, to)

    def _convert(self, value: Runtime, source: Scalar, to: Scalar | VectorType) -> Runtime:
        target = to.element if isinstance(to, VectorType) else to
        if source.dtype == target.dtype:
            return Runtime(value.ssa, to)
        return self.op(mir.ConvertOp, to, value)

    def adapt(self, value: Value, to: Scalar) -> Value:
        """An implicit conversion, which an integer constant must survive unchanged."""
        if isinstance(value, Static) and number_type(value) is INT and to.is_integer:
            if not to.holds(value.value):
                raise _misfit(value.value, to)
        return self.convert(value, to)

    def coerce(self, value: Value, to: Type) -> Value:
        """Give a value exactly a type that the rules have chosen for it."""
        if isinstance(to, Static):
            return to
        if isinstance(value, Runtime) and value.type == to:
            return value
        if isinstance(to, TupleType):
            assert isinstance(value, Tuple)
            return Tuple(tuple(map(self.coerce, value.items, to.items)))
        if isinstance(to, ArrayType):
            return self.op(mir.ForgetOp, to, value)
        if isinstance(to, Scalar):
            return self.leaf(self.adapt(value, to))
        converted = self.leaf(self.adapt(value, to.element))
        if vector_type(converted):
            return converted
        return self.op(mir.VectorOp, to, *[converted] * to.width)

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        """One of two values that are both evaluated already, in the type that holds either."""
        of = self.rules.join([type_of(if_true), type_of(if_false)])
        if isinstance(of, Static):
            return of
        if isinstance(of, TupleType):
            assert isinstance(if_true, Tuple) and isinstance(if_false, Tuple)
            pairs = zip(if_true.items, if_false.items, strict=True)
            return Tuple(tuple(self.select(condition, *pair) for pair in pairs))
        if isinstance(condition, Static):
            chosen = if_true if condition.value else if_false
            # Only what is made of constants alone is a constant.
            fixed = isinstance(if_true, Static) and isinstance(if_false, Static)
            if fixed and isinstance(of, Scalar):
                return self.convert(chosen, of) if of is INT else self.adapt(chosen, of)
            return self.coerce(chosen, of)
        return self.op(
            mir.SelectOp, of, condition, self.coerce(if_true, of), self.coerce(if_false, of)
        )

    def elements(self, vector: Value) -> list[Value]:
        of = vector_type(vector)
        assert of is not None
        return [self.op(mir.ExtractOp, of.element, vector, position=n) for n in range(of.width)]

    def vector(self, elements: Sequence[Value]) -> Runtime:
        if not 1 <= len(elements) <= MAX_WIDTH:
            raise CompileError(f"a vector has 1 to {MAX_WIDTH} elements, not {len(elements)}")
        element = number_type(self.rules.join([number_of(each, "a vector") for each in elements]))
        assert element is not None
        parts = [self.adapt(each, element) for each in elements]
        return self.op(mir.VectorOp, VectorType(element, len(parts)), *parts)

    def by_element(self, function: Callable[..., Value], *operands: Value) -> Value:
        """Apply a function of scalars; to each element, if there are vectors among the operands."""
        if (width := common_width(operands)) is None:
            return function(*operands)
        columns = [
            self.elements(each) if vector_type(each) else [each] * width for each in operands
        ]
        return self.vector([function(*row) for row in zip(*columns, strict=True)])

    def check(self, condition: Value, error: type[Exception], message: str, *values: Value) -> None:
        """Fail the thread unless the condition holds. The message has a `{}` for each value."""
        if self.checks and not (isinstance(condition, Static) and condition.value):
            operands = [self.leaf(each).ssa for each in (condition, *values)]
            self.emit(mir.AssertOp, operands, error=error.__name__, message=message)

    def fail(self, error: type[Exception], message: str) -> DeadEnd:
        """End the block by raising an error, whether or not checks are on."""
        never = self.leaf(Static(False)).ssa
        self.emit(mir.AssertOp, [never], error=error.__name__, message=message)
        self.emit(mir.UnreachableOp)
        return DeadEnd()

    def truth(self, value: Value) -> Value:
        if isinstance(value, Tuple):
            return Static(bool(value.items))
        if isinstance(value, Static):
            decides = any(hasattr(type(value.value), name) for name in ("__bool__", "__len__"))
            if decides and not is_immutable(value.value):
                raise unsuited(value, "a {} cannot be tested in a kernel")
            return Static(bool(value.value))
        if not isinstance(value.type, Scalar):
            hint = (
                "use any(...) or all(...)" if vector_type(value) else "test len(...) or an element"
            )
            raise CompileError(f"the truth of {value.type} is ambiguous", hint)
        return self.convert(value, BOOL)


def common_width(operands: Sequence[Value]) -> int | None:
    widths = sorted({of.width for of in map(vector_type, operands) if of})
    if len(widths) > 1:
        raise CompileError(f"vectors of {widths[0]} and {widths[1]} elements do not combine")
    return widths[0] if widths else None


def _misfit(value: int, to: Scalar) -> CompileError:
    shown = value if value.bit_length() < 200 else f"of {value.bit_length()} bits"
    return CompileError(
        f"the constant {shown} does not fit {to}",
        "convert the other operand with int(...), or with tn.u64(...) past 2^63",
    )
