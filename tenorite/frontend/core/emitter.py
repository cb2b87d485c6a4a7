"""Emits mir for values: constants, conversions and checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
from xdsl.dialects.builtin import LocationAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation

from tenorite.capture.guards import Observations
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding
from tenorite.frontend.core.constant_arrays import Tables, table_type
from tenorite.frontend.core.hooks import Extension
from tenorite.frontend.core.inference import Lessons
from tenorite.frontend.core.special_methods import user_class, written_in
from tenorite.frontend.core.typing_rules import Number, Rules
from tenorite.frontend.core.values import (
    NONE,
    UNSET,
    Runtime,
    Tuple,
    Value,
    as_tuple,
    assemble,
    is_immutable,
    items_as,
    lift,
    runtime_parts,
    type_of,
    unsuited,
    vector_type,
)
from tenorite.frontend.library import sequences
from tenorite.ir.builder import UNIT, Builder, Plain
from tenorite.ir.value_ops import number
from tenorite.lang.vector import MAX_WIDTH
from tenorite.types.aggregates import (
    COMPLEX,
    OPTIONAL,
    RANGE,
    Cell,
    Choice,
    Closure,
    IntOrFlag,
    Partial,
    Struct,
    choice_of,
)
from tenorite.types.annotations import ConstPattern, field_patterns
from tenorite.types.core import (
    BOOL,
    INT,
    UINT,
    ArrayType,
    Leaf,
    Scalar,
    Static,
    TupleType,
    Type,
    VectorType,
    combined_vector,
    exact,
    kind_of,
    leaves,
    needs_unsigned,
    number_type,
)
from tenorite.types.subclasses import overridden_method


class DeadEnd(Exception):
    """The expression being compiled never gives a value, and its block has been ended."""


class Caller(Protocol):
    def __call__(
        self, emitter: "Emitter", callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value: ...


class Lender:
    """Gives a function's closures their variables for a call. This one has made none."""

    def lend(self, value: Value) -> Value:
        return value

    def reclaim(self, value: Value) -> Value:
        return value


def _used_as(value: Value) -> Type:
    """The type that `Emitter.plain` would give a number."""
    of = type_of(parts[1] if (parts := items_as(value, OPTIONAL)) else value)
    return INT if isinstance(of, TupleType) and number_type(of) else of


def number_of(value: Value, user: str) -> Number:
    """A value's type as the rules want it, or an error that says who needs a number."""
    of = _used_as(value)
    if not isinstance(of, Scalar | Static) or number_type(of) is None:
        real = "real " * (kind_of(of) is COMPLEX)
        error = unsuited(value, f"{user} needs a {real}number, not {{}}")
        if real:
            error.hint = "take its .real or abs(...), or use a function of cmath"
        elif isinstance(of, Static) and isinstance(of.value, int | float | complex):
            method = overridden_method(type(of.value))
            error.hint = f"its class has its own {method}; convert it to a plain number"
        elif isinstance(of, ArrayType):
            error.hint = "a kernel computes one element at a time: index the array"
        raise error
    return of


def integer_of(value: Value, user: str) -> Scalar:
    of = number_type(_used_as(value))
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
    observed: Observations
    tables: Tables
    learned: Lessons
    simulated: bool
    """The simulator keeps the checks that guard memory and arithmetic even in unchecked code."""


class Emitter(Builder):
    def __init__(self, location: LocationAttr, setting: Setting, checked: bool) -> None:
        super().__init__(Block(), location)
        self.rules, self.caller, self.extension, self.observed = setting[:4]
        self.tables, self.learned, self.simulated = setting[4:]
        self.lender = Lender()
        self.checked = checked
        """Whether the user wants checks here."""

    @property
    def checks(self) -> bool:
        return self.checked or self.simulated

    @property
    def checks_overflow(self) -> bool:
        """Unlike the other checks, these change results, so the simulator drops them too."""
        return self.checked and self.extension.has_python_numbers

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        checked, self.checked = self.checked, False
        try:
            yield
        finally:
            self.checked = checked

    def join(self, types: Sequence[Type]) -> Type:
        """The type of a variable or a result where paths meet."""
        return self.extension.join(types) or self.rules.join(types)

    def call(self, function: object, *args: Value) -> Value:
        callee = function if isinstance(function, Value) else Static(function)
        return self.caller(self, callee, args, {})

    def special(self, name: str, value: Value, *args: Value) -> Value | None:
        """Call a special method, if the value's class has one and that takes the arguments."""
        if method := written_in(user_class(value), name, self.observed):
            result = self.call(method, value, *args)
            return None if result == Static(NotImplemented) else result
        return None

    def lift(self, host: object, name: str = "") -> Value:
        if name and isinstance(host, np.ndarray):
            self.tables.names[id(host)] = name
        return lift(host, self.observed)

    def present(self, value: Value, error: type[Exception] = TypeError) -> Value:
        """An optional's value, with a check that it is not None."""
        if not (parts := items_as(value, OPTIONAL)):
            return value
        flag, inner = parts
        name = next(runtime_parts(value)).name
        subject = f"'{literal(name)}'" if name else "this value"
        self.check(flag, error, f"{subject} is None, but is used as {literal(str(type_of(inner)))}")
        return inner

    def plain(self, value: Value) -> Value:
        """What an operation takes a value for: present, an IntEnum's number, a table's array."""
        if isinstance(value, Runtime):
            return value
        value = self.present(value)
        if isinstance(value, Tuple):
            return (
                value.items[0] if isinstance(value.kind, Choice) and value.kind.is_number else value
            )
        if isinstance(value, Static) and (of := table_type(value)):
            symbol = self.tables.define(self, value.value, of).sym_name
            table = self.op(mir.GetTableOp, of, table=SymbolRefAttr(symbol))
            table.name = self.tables.names.get(id(value.value), "")
            return table
        return value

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

    def arithmetic(
        self, kind: type[Operation], of: Scalar, *operands: Value, **properties: Plain
    ) -> Runtime:
        """Like `op`, for an operation that can overflow. On Python's `int`, it must not wrap."""
        result = self.op(kind, of, *operands, **properties)
        return self._mark_checked(result) if of.is_python_int else result

    def _mark_checked(self, result: Runtime) -> Runtime:
        if self.checks_overflow and isinstance(op := result.ssa.owner, Operation):
            op.attributes[mir.CHECKED] = UNIT
        return result

    def leaf(self, value: Value) -> Runtime:
        """A number, vector or array as an IR value."""
        if isinstance(value := self.plain(value), Runtime):
            return value
        of = number_type(number_of(value, "this"))
        assert of is not None and isinstance(value, Static)
        host = exact(value.value)
        if of is INT and not -(2**63) <= host < 2**64:
            raise _misfit(host, of)
        return self._constant(host, UINT if needs_unsigned(value) else of)

    def _constant(self, host: float, of: Scalar) -> Runtime:
        attr = number(host, mir.encode(of))
        return Runtime(self.value(mir.ConstantOp, mir.encode(of), value=attr), of)

    def runtime(self, value: Value) -> Value:
        """The same value, with no number in it a constant any more, but in `Const` fields."""
        if isinstance(value, Tuple) and isinstance(value.kind, Struct):
            fields = zip(value.items, field_patterns(value.kind), strict=True)
            items = (
                each if isinstance(of, ConstPattern) else self.runtime(each) for each, of in fields
            )
            return Tuple(tuple(items), value.kind)
        if isinstance(value, Tuple):
            return value if isinstance(value.kind, Closure | Partial) else value.map(self.runtime)
        if not (isinstance(value, Static) and number_type(value)) or choice_of(value.value):
            return value
        return self.leaf(value)

    def convert(self, value: Value, to: Scalar) -> Value:
        """A conversion with no check: integers wrap, and floats saturate. A constant stays one,
        unless it becomes unsigned, which the type of an `int` constant cannot say."""
        if isinstance(value := self.plain(value), Runtime) and (vector := vector_type(value)):
            return self._convert(value, vector.element, combined_vector(to, vector.width, [vector]))
        source = number_of(value, f"a conversion to {to}")
        if isinstance(source, Static):
            host = folding.convert(source.value, to)
            return self._constant(int(host), to) if to is UINT else Static(host)
        assert isinstance(value, Runtime)
        return self._convert(value, source, to)

    def _convert(self, value: Runtime, source: Scalar, to: Scalar | VectorType) -> Runtime:
        target = to.element if isinstance(to, VectorType) else to
        if source.dtype == target.dtype:
            return Runtime(value.ssa, to)
        return self.op(mir.ConvertOp, to, value)

    def adapt(self, value: Value, to: Scalar) -> Value:
        """An implicit conversion. An integer constant must survive it unchanged, and so must a
        number that is, or becomes, Python's `int`."""
        if isinstance(value, Static) and number_type(value) is INT and to.is_integer:
            if not (to.holds(value.value) or to is UINT):
                raise _misfit(value.value, to)
        return self.convert_exactly(value, to)

    def convert_exactly(self, value: Value, to: Scalar) -> Value:
        """Like `adapt`, but a constant too may overflow, as the result of arithmetic may."""
        of = vector.element if (vector := vector_type(value)) else number_type(_used_as(value))
        if not (of and of.is_integer and to.is_integer and (of.weak or to.weak) and to.bits == 64):
            return self.convert(value, to)
        if isinstance(value, Static):
            if to.holds(int(value.value)):
                return self.convert(value, to)
            value = self.leaf(value)
            of = UINT if of.kind == to.kind == "i" else of
        if of.kind == to.kind or (of.kind == "u" and of.bits < 64):
            return self.convert(value, to)

        def one(element: Value) -> Value:
            wide = self.convert(element, INT) if of.bits < 64 else element
            return self._mark_checked(self.op(mir.ConvertOp, to, wide))

        return self.by_element(one, value)

    def coerce(self, value: Value, to: Type) -> Value:
        """Give a value exactly a type that the rules have chosen for it."""
        if isinstance(to, Static):
            return to
        if isinstance(value, Runtime) and value.type == to:
            return value
        if value is UNSET:
            return self._blank(to)
        if isinstance(to, TupleType):
            return self._coerce_items(value, to)
        if isinstance(to, ArrayType):
            array = self.leaf(value)
            return array if array.type == to else self.op(mir.ForgetOp, to, array)
        if isinstance(to, Scalar):
            return self.leaf(self.adapt(value, to))
        converted = self.leaf(self.adapt(value, to.element))
        if vector_type(converted):
            return Runtime(converted.ssa, to)
        return self.op(mir.VectorOp, to, *[converted] * to.width)

    def _coerce_items(self, value: Value, to: TupleType) -> Tuple:
        items = value.items if isinstance(value, Tuple) else ()
        if isinstance(to.kind, Cell):
            return Tuple(items, to.kind)
        if kind_of(value) != to.kind and not isinstance(to.kind, Struct):
            if to.kind is OPTIONAL:
                items = Static(value != NONE), UNSET if value == NONE else value
            elif to.kind is COMPLEX:
                items = value, Static(0.0)
            elif to.kind == Choice(IntOrFlag):
                items = (self.plain(value),)
            else:
                assert isinstance(to.kind, Choice) and isinstance(value, Static)
                items = (Static(to.kind.codes[value.value]),)
        return Tuple(tuple(map(self.coerce, items, to.items)), to.kind)

    def _blank(self, of: Type) -> Value:
        """A value that nothing should use. Numbers are zero, as LLVM forbids testing `undef`."""
        parts = (
            self.op(mir.UndefOp, leaf)
            if isinstance(leaf, ArrayType)
            else self.coerce(Static(0), leaf)
            for leaf in leaves(of)
        )
        return assemble(of, (self.leaf(each).ssa for each in parts))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        """One of two values that are both evaluated already, in the type that holds either."""
        of = self.rules.join([type_of(if_true), type_of(if_false)])
        if isinstance(of, Static):
            return of
        if isinstance(of, TupleType) and isinstance(if_true, Tuple) and isinstance(if_false, Tuple):
            if if_true.kind == if_false.kind:
                pairs = zip(if_true.items, if_false.items, strict=True)
                return Tuple(tuple(self.select(condition, *pair) for pair in pairs), of.kind)
        if isinstance(condition, Static):
            chosen = if_true if condition.value else if_false
            # Only what is made of constants alone is a constant.
            fixed = isinstance(if_true, Static) and isinstance(if_false, Static)
            if fixed and isinstance(of, Scalar):
                return self.convert(chosen, INT) if of.is_python_int else self.adapt(chosen, of)
            return self.coerce(chosen, of)
        sides = (runtime_parts(self.coerce(each, of)) for each in (if_true, if_false))
        parts = [
            self.op(mir.SelectOp, a.type, condition, a, b) for a, b in zip(*sides, strict=True)
        ]
        return assemble(of, (each.ssa for each in parts))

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
        made = self.vector([function(*row) for row in zip(*columns, strict=True)])
        assert isinstance(made.type, VectorType)
        return Runtime(made.ssa, combined_vector(made.type.element, width, map(type_of, operands)))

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
        if own := self.special("__bool__", value) or self.special("__len__", value):
            return self.truth(own)
        if isinstance(value, Tuple):
            return self._truth_of_items(value)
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

    def _truth_of_items(self, value: Tuple) -> Value:
        kind, items = value.kind, value.items
        if kind is OPTIONAL:
            if written_in(user_class(items[1]), "__bool__", self.observed) or written_in(
                user_class(items[1]), "__len__", self.observed
            ):
                return self.call(sequences.is_true, value)
            return self.select(items[0], self.truth(items[1]), Static(False))
        if kind is COMPLEX:
            return self.select(self.truth(items[0]), Static(True), self.truth(items[1]))
        if kind is RANGE:
            return self.truth(self.call(sequences.range_length, *items))
        if isinstance(kind, Choice) and kind.is_flag:
            return self.truth(items[0])
        if isinstance(kind, Choice):
            return self.by_member(value, lambda member: Static(bool(member)))
        return Static(bool(items) or not as_tuple(value))

    def by_member(self, choice: Tuple, function: Callable[[Any], Value]) -> Value:
        """What a function of an enum's members gives for one that is chosen at run time."""
        assert isinstance(choice.kind, Choice)
        if choice.kind.is_flag:
            raise CompileError(
                f"this needs a constant {choice.kind.cls.__name__}", "use its .value at run time"
            )
        codes = choice.kind.codes
        values = [function(member) for member in codes]
        common = self.rules.join([type_of(each) for each in values])
        result = self.coerce(values[0], common)
        for code, value in zip([*codes.values()][1:], values[1:], strict=True):
            if not isinstance(common, Static):
                chosen = self.op(mir.CmpOp, BOOL, choice.items[0], Static(code), predicate="eq")
                result = self.select(chosen, self.coerce(value, common), result)
        return result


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
