"""Emits mir for values: constants, conversions and checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import LocationAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation

from tenorite.capture.guards import Guards
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding
from tenorite.frontend.core.constant_arrays import Tables, table_type
from tenorite.frontend.core.hooks import LanguageHooks
from tenorite.frontend.core.inference import InferredFacts
from tenorite.frontend.core.special_methods import find_method, user_class
from tenorite.frontend.core.typing_rules import Number, TypingRules
from tenorite.frontend.core.values import (
    NONE,
    UNSET,
    Aggregate,
    Dynamic,
    Value,
    as_tuple,
    assemble,
    is_immutable,
    items_as,
    lift,
    runtime_parts,
    type_error,
    type_of,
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
    Closure,
    EnumKind,
    IntOrFlag,
    Partial,
    Struct,
    enum_kind_of,
)
from tenorite.types.annotations import ConstPattern, field_patterns
from tenorite.types.core import (
    BOOL,
    INT,
    UINT,
    AggregateType,
    ArrayType,
    Leaf,
    Scalar,
    Static,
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


class Unreachable(Exception):
    """The expression being compiled never gives a value, and its block has been ended."""


Caller = Callable[["Emitter", Value, Sequence[Value], Mapping[str, Value]], Value]
"""Emits a call, given the callee, its arguments and its keyword arguments."""


class CaptureBinder:
    """Gives a function's closures their variables for a call. This one has made none."""

    def bind(self, value: Value) -> Value:
        return value

    def unbind(self, value: Value) -> Value:
        return value


def _used_as(value: Value) -> Type:
    """The type that `Emitter.plain` would give a number."""
    of = type_of(parts[1] if (parts := items_as(value, OPTIONAL)) else value)
    return INT if isinstance(of, AggregateType) and number_type(of) else of


def number_of(value: Value, user: str) -> Number:
    """A value's type as the rules want it, or an error that says who needs a number."""
    of = _used_as(value)
    if not isinstance(of, Scalar | Static) or number_type(of) is None:
        real = "real " * (kind_of(of) is COMPLEX)
        error = type_error(value, f"{user} needs a {real}number, not {{}}")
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
        error = type_error(value, f"{user} needs an integer, not {{}}")
        error.hint = error.hint or ("convert it with int(...), or divide with //" if of else "")
        raise error
    return of


def literal(text: str) -> str:
    """User text, made safe for a check's message."""
    return text.replace("{", "{{").replace("}", "}}")


@dataclass
class FrontendContext:
    """What the emitters of one walk share."""

    hooks: LanguageHooks
    guards: Guards
    tables: Tables
    facts: InferredFacts
    simulated: bool
    """The simulator keeps the checks that guard memory and arithmetic even in unchecked code."""


class Emitter(Builder):
    """Emits the ops of one function, and converts between the types of values."""

    rules = TypingRules()

    def __init__(
        self, location: LocationAttr, context: FrontendContext, caller: Caller, checked: bool
    ) -> None:
        super().__init__(Block(), location)
        self.hooks, self.guards, self.tables = context.hooks, context.guards, context.tables
        self.facts, self.simulated, self.caller = context.facts, context.simulated, caller
        self.captures_binder = CaptureBinder()
        self.checked = checked
        """Whether the user wants checks here."""

    @property
    def checks(self) -> bool:
        return self.checked or self.simulated

    @property
    def checks_overflow(self) -> bool:
        """Unlike the other checks, these change results, so the simulator drops them too."""
        return self.checked and self.hooks.has_python_numbers

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        checked, self.checked = self.checked, False
        try:
            yield
        finally:
            self.checked = checked

    def join(self, types: Sequence[Type]) -> Type:
        """The type of a variable or a result where paths meet."""
        return self.hooks.join(types) or self.rules.join(types)

    def cell_content(self, cell: Cell) -> Type:
        """Return the type that a cell holds, which in a stale walk may be wider than its own."""
        inferred = filter(None, map(self.facts.cell_types.get, cell.origins))
        return self.join([cell.content, *inferred])

    def call(self, function: object, *args: Value) -> Value:
        callee = function if isinstance(function, Value) else Static(function)
        return self.caller(self, callee, args, {})

    def call_special_method(self, name: str, value: Value, *args: Value) -> Value | None:
        """Call a special method, if the value's class has one and that takes the arguments."""
        if method := find_method(user_class(value), name, self.guards):
            result = self.call(method, value, *args)
            return None if result == Static(NotImplemented) else result
        return None

    def lift(self, host: object, name: str = "") -> Value:
        if name and isinstance(host, np.ndarray):
            self.tables.names[id(host)] = name
        return lift(host, self.guards)

    def unwrap_optional(self, value: Value, error: type[Exception] = TypeError) -> Value:
        """An optional's value, with a check that it is not None."""
        if not (parts := items_as(value, OPTIONAL)):
            return value
        flag, inner = parts
        name = next(runtime_parts(value)).name
        subject = f"'{literal(name)}'" if name else "this value"
        self.check(flag, error, f"{subject} is None, but is used as {literal(str(type_of(inner)))}")
        return inner

    def decay(self, value: Value) -> Value:
        """What an operation takes a value for: present, an IntEnum's number, a table's array."""
        if isinstance(value, Dynamic):
            return value
        value = self.unwrap_optional(value)
        if isinstance(value, Aggregate):
            return (
                value.items[0]
                if isinstance(value.kind, EnumKind) and value.kind.is_number
                else value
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
    ) -> Dynamic:
        """Emit an op with one result. Constant operands keep their own types."""
        inputs = (self.materialise(each).ssa for each in operands)
        return Dynamic(self.value(kind, mir.encode(of), *inputs, **properties), of)

    def arithmetic(
        self, kind: type[Operation], of: Scalar, *operands: Value, **properties: Plain
    ) -> Dynamic:
        """Like `op`, for an operation that can overflow. On Python's `int`, it must not wrap."""
        result = self.op(kind, of, *operands, **properties)
        return self._mark_checked(result) if of.is_python_int else result

    def _mark_checked(self, result: Dynamic) -> Dynamic:
        if self.checks_overflow and isinstance(op := result.ssa.owner, Operation):
            op.attributes[mir.CHECKED] = UNIT
        return result

    def materialise(self, value: Value) -> Dynamic:
        """A number, vector or array as an IR value."""
        if isinstance(value := self.decay(value), Dynamic):
            return value
        of = number_type(number_of(value, "this"))
        assert of is not None and isinstance(value, Static)
        host = exact(value.value)
        if of is INT and not -(2**63) <= host < 2**64:
            raise _misfit(host, of)
        return self._constant(host, UINT if needs_unsigned(value) else of)

    def _constant(self, host: float, of: Scalar) -> Dynamic:
        attr = number(host, mir.encode(of))
        return Dynamic(self.value(mir.ConstantOp, mir.encode(of), value=attr), of)

    def make_dynamic(self, value: Value) -> Value:
        """The same value, with no number in it a constant any more, but in `Const` fields."""
        if isinstance(value, Aggregate) and isinstance(value.kind, Struct):
            fields = zip(value.items, field_patterns(value.kind), strict=True)
            items = (
                each if isinstance(of, ConstPattern) else self.make_dynamic(each)
                for each, of in fields
            )
            return Aggregate(tuple(items), value.kind)
        if isinstance(value, Aggregate):
            return (
                value if isinstance(value.kind, Closure | Partial) else value.map(self.make_dynamic)
            )
        if not (isinstance(value, Static) and number_type(value)) or enum_kind_of(value.value):
            return value
        return self.materialise(value)

    def cast(self, value: Value, to: Scalar) -> Value:
        """A conversion with no check: integers wrap, and floats saturate. A constant stays one,
        unless it becomes unsigned, which the type of an `int` constant cannot say."""
        if isinstance(value := self.decay(value), Dynamic) and (vector := vector_type(value)):
            return self._convert(value, vector.element, combined_vector(to, vector.width, [vector]))
        source = number_of(value, f"a conversion to {to}")
        if isinstance(source, Static):
            host = folding.convert(source.value, to)
            return self._constant(int(host), to) if to is UINT else Static(host)
        assert isinstance(value, Dynamic)
        return self._convert(value, source, to)

    def _convert(self, value: Dynamic, source: Scalar, to: Scalar | VectorType) -> Dynamic:
        target = to.element if isinstance(to, VectorType) else to
        if source.dtype == target.dtype:
            return Dynamic(value.ssa, to)
        return self.op(mir.ConvertOp, to, value)

    def implicit_cast(self, value: Value, to: Scalar) -> Value:
        """An implicit conversion. An integer constant must survive it unchanged, and so must a
        number that is, or becomes, Python's `int`."""
        if isinstance(value, Static) and number_type(value) is INT and to.is_integer:
            if not (to.holds(value.value) or to is UINT):
                raise _misfit(value.value, to)
        return self.cast_exactly(value, to)

    def cast_exactly(self, value: Value, to: Scalar) -> Value:
        """Like `adapt`, but a constant too may overflow, as the result of arithmetic may."""
        of = vector.element if (vector := vector_type(value)) else number_type(_used_as(value))
        if not (of and of.is_integer and to.is_integer and (of.weak or to.weak) and to.bits == 64):
            return self.cast(value, to)
        if isinstance(value, Static):
            if to.holds(int(value.value)):
                return self.cast(value, to)
            value = self.materialise(value)
            of = UINT if of.kind == to.kind == "i" else of
        if of.kind == to.kind or (of.kind == "u" and of.bits < 64):
            return self.cast(value, to)

        def one(element: Value) -> Value:
            wide = self.cast(element, INT) if of.bits < 64 else element
            return self._mark_checked(self.op(mir.ConvertOp, to, wide))

        return self.map_elements(one, value)

    def coerce(self, value: Value, to: Type) -> Value:
        """Give a value exactly a type that the rules have chosen for it."""
        if isinstance(to, Static):
            return to
        if isinstance(value, Dynamic) and value.type == to:
            return value
        if value is UNSET:
            return self._blank(to)
        if isinstance(to, AggregateType):
            return self._coerce_items(value, to)
        if isinstance(to, ArrayType):
            array = self.materialise(value)
            return array if array.type == to else self.op(mir.ForgetOp, to, array)
        if isinstance(to, Scalar):
            return self.materialise(self.implicit_cast(value, to))
        converted = self.materialise(self.implicit_cast(value, to.element))
        if vector_type(converted):
            return Dynamic(converted.ssa, to)
        return self.op(mir.VectorOp, to, *[converted] * to.width)

    def _coerce_items(self, value: Value, to: AggregateType) -> Value:
        items, kind = (value.items, value.kind) if isinstance(value, Aggregate) else ((), None)
        if isinstance(to.kind, Cell):
            if isinstance(kind, Cell) and kind.content != to.kind.content:
                self.facts.widen_cell(to.kind.origins, kind.content, self.cell_content(to.kind))
            return self._blank(to) if self.facts.is_stale else Aggregate(items, to.kind)
        if isinstance(kind, Struct) and isinstance(to.kind, Struct):
            # Where instances meet, a field that is a cell in one has to be a cell in all.
            for name, item, ty in zip(kind.fields, items, to.items, strict=True):
                if isinstance(kind_of(ty), Cell) and not isinstance(kind_of(item), Cell):
                    self.facts.assign_field(kind.origins, name)
        elif kind != to.kind:
            if to.kind is OPTIONAL:
                items = Static(value != NONE), UNSET if value == NONE else value
            elif to.kind is COMPLEX:
                items = value, Static(0.0)
            elif to.kind == EnumKind(IntOrFlag):
                items = (self.decay(value),)
            else:
                assert isinstance(to.kind, EnumKind) and isinstance(value, Static)
                items = (Static(to.kind.codes[value.value]),)
        return Aggregate(tuple(map(self.coerce, items, to.items)), to.kind)

    def _blank(self, of: Type) -> Value:
        """A value that nothing should use. Numbers are zero, as LLVM forbids testing `undef`."""
        parts = (
            self.op(mir.UndefOp, leaf)
            if isinstance(leaf, ArrayType)
            else self.coerce(Static(0), leaf)
            for leaf in leaves(of)
        )
        return assemble(of, (self.materialise(each).ssa for each in parts))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        """One of two values that are both evaluated already, in the type that holds either."""
        of = self.rules.join([type_of(if_true), type_of(if_false)])
        if isinstance(of, Static):
            return of
        if (
            isinstance(of, AggregateType)
            and isinstance(if_true, Aggregate)
            and isinstance(if_false, Aggregate)
        ):
            if if_true.kind == if_false.kind:
                pairs = zip(if_true.items, if_false.items, strict=True)
                return Aggregate(tuple(self.select(condition, *pair) for pair in pairs), of.kind)
        if isinstance(condition, Static):
            chosen = if_true if condition.value else if_false
            # Only what is made of constants alone is a constant.
            fixed = isinstance(if_true, Static) and isinstance(if_false, Static)
            if fixed and isinstance(of, Scalar):
                return (
                    self.cast(chosen, INT) if of.is_python_int else self.implicit_cast(chosen, of)
                )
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

    def vector(self, elements: Sequence[Value]) -> Dynamic:
        if not 1 <= len(elements) <= MAX_WIDTH:
            raise CompileError(f"a vector has 1 to {MAX_WIDTH} elements, not {len(elements)}")
        element = number_type(self.rules.join([number_of(each, "a vector") for each in elements]))
        assert element is not None
        parts = [self.implicit_cast(each, element) for each in elements]
        return self.op(mir.VectorOp, VectorType(element, len(parts)), *parts)

    def map_elements(self, function: Callable[..., Value], *operands: Value) -> Value:
        """Apply a function of scalars; to each element, if there are vectors among the operands."""
        if (width := common_width(operands)) is None:
            return function(*operands)
        columns = [
            self.elements(each) if vector_type(each) else [each] * width for each in operands
        ]
        made = self.vector([function(*row) for row in zip(*columns, strict=True)])
        assert isinstance(made.type, VectorType)
        return Dynamic(made.ssa, combined_vector(made.type.element, width, map(type_of, operands)))

    def check(self, condition: Value, error: type[Exception], message: str, *values: Value) -> None:
        """Fail the thread unless the condition holds. The message has a `{}` for each value."""
        if self.checks and not (isinstance(condition, Static) and condition.value):
            operands = [self.materialise(each).ssa for each in (condition, *values)]
            self.emit(mir.AssertOp, operands, error=error.__name__, message=message)

    def fail(self, error: type[Exception], message: str) -> Unreachable:
        """End the block by raising an error, whether or not checks are on."""
        never = self.materialise(Static(False)).ssa
        self.emit(mir.AssertOp, [never], error=error.__name__, message=message)
        self.emit(mir.UnreachableOp)
        return Unreachable()

    def truth(self, value: Value) -> Value:
        if own := self.call_special_method("__bool__", value) or self.call_special_method(
            "__len__", value
        ):
            return self.truth(own)
        if isinstance(value, Aggregate):
            return self._truth_of_items(value)
        if isinstance(value, Static):
            decides = any(hasattr(type(value.value), name) for name in ("__bool__", "__len__"))
            if decides and not is_immutable(value.value):
                raise type_error(value, "a {} cannot be tested in a kernel")
            return Static(bool(value.value))
        if not isinstance(value.type, Scalar):
            hint = (
                "use any(...) or all(...)" if vector_type(value) else "test len(...) or an element"
            )
            raise CompileError(f"the truth of {value.type} is ambiguous", hint)
        return self.cast(value, BOOL)

    def _truth_of_items(self, value: Aggregate) -> Value:
        kind, items = value.kind, value.items
        if kind is OPTIONAL:
            if find_method(user_class(items[1]), "__bool__", self.guards) or find_method(
                user_class(items[1]), "__len__", self.guards
            ):
                return self.call(sequences.is_true, value)
            return self.select(items[0], self.truth(items[1]), Static(False))
        if kind is COMPLEX:
            return self.select(self.truth(items[0]), Static(True), self.truth(items[1]))
        if kind is RANGE:
            return self.truth(self.call(sequences.range_length, *items))
        if isinstance(kind, EnumKind) and kind.is_flag:
            return self.truth(items[0])
        if isinstance(kind, EnumKind):
            return self.map_members(value, lambda member: Static(bool(member)))
        return Static(bool(items) or not as_tuple(value))

    def map_members(self, choice: Aggregate, function: Callable[[Any], Value]) -> Value:
        """What a function of an enum's members gives for one that is chosen at run time."""
        assert isinstance(choice.kind, EnumKind)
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
