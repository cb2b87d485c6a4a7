"""The emitter, which turns values into `mir`: constants, conversions, selects and checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import LocationAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue

from tenorite.capture.guards import Guards
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding
from tenorite.frontend.core.constant_arrays import Tables, table_type
from tenorite.frontend.core.hooks import LanguageHooks, TileRules
from tenorite.frontend.core.inference import InferredFacts
from tenorite.frontend.core.operands import common_width, decayed_type, plain_number, require_number
from tenorite.frontend.core.special_methods import find_method, plain_class, user_class
from tenorite.frontend.core.truth import truth
from tenorite.frontend.core.typing_rules import Number, TypingRules
from tenorite.frontend.core.values import (
    NONE,
    PLAIN_CLASSES,
    UNSET,
    Aggregate,
    Dynamic,
    Value,
    assemble,
    dynamic_leaves,
    lift,
    type_of,
    vector_type,
)
from tenorite.ir.builder import UNIT, Builder, Plain
from tenorite.ir.nodes import BasicBlock
from tenorite.ir.regions import MAX_NESTING
from tenorite.ir.value_ops import number_attr
from tenorite.lang.vector import MAX_WIDTH
from tenorite.types.aggregates import (
    COMPLEX,
    OPTIONAL,
    Cell,
    Closure,
    Context,
    EnumKind,
    IntOrFlag,
    Partial,
    Struct,
    Tiled,
    enum_kind_of,
)
from tenorite.types.annotations import ConstPattern, field_patterns
from tenorite.types.core import (
    BOOL,
    INT,
    UINT,
    AggregateType,
    AnyLeaf,
    ArrayType,
    Leaf,
    OpaqueType,
    Scalar,
    Static,
    Type,
    VectorType,
    combined_vector,
    kind_of,
    leaves,
    needs_unsigned,
    number_type,
    to_python_number,
)
from tenorite.types.global_arrays import global_list_type, is_global_array


class Unreachable(Exception):
    """The expression being compiled never gives a value, and its block has been terminated."""


Caller = Callable[["Emitter", Value, Sequence[Value], Mapping[str, Value]], Value]
"""Emits a call, given the callee, its arguments and its keyword arguments."""


class CaptureBinder:
    """Binds the variables that a function's closures capture, for the length of a call.

    This base class serves a function that makes no closures. See `semantics/captures.py`.
    """

    def bind(self, value: Value) -> Value:
        return value

    def unbind(self, value: Value) -> Value:
        return value


def escape_braces(text: str) -> str:
    """Escape the braces in a user's text, for a check's message."""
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
    debug: bool = False
    """Whether the kernel is a debug build."""
    tiles: TileRules | None = None
    """The rules for the body of a tile kernel, if that is what is being compiled."""
    omits_rules: bool = False
    """Whether the kernel's code has left out something that only its derivative needs."""


class Emitter(Builder):
    """Emits the ops of one function, and converts between the types of values."""

    rules = TypingRules()

    def __init__(
        self, location: LocationAttr, context: FrontendContext, caller: Caller, checked: bool
    ) -> None:
        super().__init__(BasicBlock(), location)
        self.hooks, self.guards, self.tables = context.hooks, context.guards, context.tables
        self.facts, self.simulated, self.caller = context.facts, context.simulated, caller
        self.debug = context.debug and not context.simulated
        """Whether variables are described to a debugger, which the simulator does not have."""
        self.tiles: TileRules | None = None
        """The rules for tiles, where code runs once for each block. None in thread code."""
        self.capture_binder = CaptureBinder()
        self.regions: list[Region] = []
        """The regions that have been compiled for intrinsics, which need not use them."""
        self.checked = checked
        """Whether the user wants run-time checks here."""
        self.is_differentiated = False
        """Whether the derivative of this code may be taken. Only then does the code say how its
        kinks and ties behave, and call the rules of custom gradients."""
        self._context = context
        self.rule_depth = 0
        """How many rules of custom gradients this code is inside."""

    @property
    def checks(self) -> bool:
        """Whether checks are emitted here, for the user or for the simulator."""
        return self.checked or self.simulated

    @property
    def checks_overflow(self) -> bool:
        """Whether `int` overflow is checked. Unlike the other checks this changes results, so the
        simulator too leaves it out of unchecked code."""
        return self.checked and self.hooks.has_python_numbers

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        checked, self.checked = self.checked, False
        try:
            yield
        finally:
            self.checked = checked

    def wants_rule(self) -> bool:
        """Return whether to emit code that only a derivative needs, and note it if not."""
        self._context.omits_rules |= not self.is_differentiated
        return self.is_differentiated

    @contextmanager
    def differentiated(self, is_differentiated: bool) -> Iterator[None]:
        outer, self.is_differentiated = self.is_differentiated, is_differentiated
        try:
            yield
        finally:
            self.is_differentiated = outer

    @contextmanager
    def nested_region(self) -> Iterator[None]:
        """Count a region against the limit on nesting, while its code is compiled."""
        if self.facts.region_depth == MAX_NESTING:
            raise CompileError(f"regions nest at most {MAX_NESTING} deep", "use plain loops")
        self.facts.region_depth += 1
        try:
            yield
        finally:
            self.facts.region_depth -= 1

    def drop_unused_regions(self) -> None:
        """Drop the regions that no op has taken, whose ops would still count as uses."""
        for region in self.regions:
            if region.parent is None:
                region.drop_all_references()

    def join(self, types: Sequence[Type]) -> Type:
        """Return the type of a variable or a result where control-flow paths meet."""
        return self.hooks.join(types) or self.rules.join(types)

    def cell_content(self, cell: Cell) -> Type:
        """Return the type that a cell holds, which in a stale walk may be wider than its own."""
        inferred = filter(None, map(self.facts.cell_types.get, cell.origins))
        return self.join([cell.content, *inferred])

    def call(self, function: object, *args: Value) -> Value:
        callee = function if isinstance(function, Value) else Static(function)
        return self.caller(self, callee, args, {})

    def call_special_method(self, name: str, value: Value, *args: Value) -> Value | None:
        """Call a special method. Return None if there is none, or it gives `NotImplemented`."""
        if method := find_method(user_class(value) or plain_class(value), name, self.guards):
            result = self.call(method, value, *args)
            return None if result == Static(NotImplemented) else result
        return None

    def lift(self, host: object, name: str = "") -> Value:
        """Turn a host object into a value. If it is an array, its table takes the name."""
        if type(host) in PLAIN_CLASSES:
            return Static(host)
        if name and (list_type := global_list_type(host)):
            (ty,), self.tables.names[id(host)] = list_type.items, name
            assert isinstance(ty, ArrayType)
            symbol = SymbolRefAttr(self.tables.define(self, host, ty).sym_name)
            return assemble(list_type, iter([self.op(mir.GetTableOp, ty, table=symbol).ssa]), name)
        if name and (isinstance(host, np.ndarray) or is_global_array(host)):
            self.tables.names[id(host)] = name
        return lift(host, self.guards)

    def unwrap_optional(self, value: Value, error: type[Exception] = TypeError) -> Value:
        """Return an optional's value, and check that it is not None. Leave other values alone."""
        if not (isinstance(value, Aggregate) and value.kind is OPTIONAL):
            return value
        flag, inner = value.items
        name = next(dynamic_leaves(value)).name
        subject = f"'{escape_braces(name)}'" if name else "this value"
        self.check(
            flag, error, f"{subject} is None, but is used as {escape_braces(str(type_of(inner)))}"
        )
        return inner

    def decay(self, value: Value) -> Value:
        """Return an optional's value, an IntEnum's number or a table's array, as an op needs."""
        if isinstance(value, Dynamic) or plain_number(value):
            return value
        value = self.unwrap_optional(value)
        match value:
            case Aggregate((code,), EnumKind(is_number=True)):
                return code
        if isinstance(value, Static) and (ty := table_type(value)):
            symbol = self.tables.define(self, value.value, ty).sym_name
            table = self.op(mir.GetTableOp, ty, table=SymbolRefAttr(symbol))
            table.name = self.tables.names.get(id(value.value), "")
            return table
        return value

    def op(
        self,
        kind: type[Operation],
        ty: AnyLeaf,
        *operands: Value,
        **properties: Attribute | Plain | None,
    ) -> Dynamic:
        """Emit an op with one result. Constant operands keep their own types."""
        op = self.emit(kind, self.operands(*operands), [mir.encode(ty)], (), **properties)
        return Dynamic(op.results[0], ty)

    def op_results(
        self, kind: type[Operation], args: Sequence[Value], types: Sequence[Leaf] = (), **props: Any
    ) -> list[Dynamic]:
        """Like `op`, for an op with any number of results, whose types are `types`."""
        op = self.emit(kind, self.operands(*args), [*map(mir.encode, types)], **props)
        return [*map(Dynamic, op.results, types)]

    def operands(self, *values: Value) -> list[SSAValue]:
        """Return the SSA value of each number, vector or array."""
        return [(x if isinstance(x, Dynamic) else self.materialise(x)).ssa for x in values]

    def arithmetic(
        self, kind: type[Operation], ty: Scalar, *operands: Value, **properties: Plain
    ) -> Dynamic:
        """Like `op`, for an operation that can overflow, which on Python's `int` is an error."""
        result = self.op(kind, ty, *operands, **properties)
        return self._mark_checked(result) if ty.is_python_int else result

    def _mark_checked(self, result: Dynamic) -> Dynamic:
        if self.checks_overflow and isinstance(op := result.ssa.owner, Operation):
            op.attributes[mir.CHECKED] = UNIT
        return result

    def materialise(self, value: Value) -> Dynamic:
        """Return a number, a vector or an array as a run-time value. A constant is emitted."""
        if isinstance(value := self.decay(value), Dynamic):
            return value
        ty = number_type(require_number(value, "this"))
        assert ty is not None and isinstance(value, Static)
        host = to_python_number(value.value)
        if ty is INT and not -(2**63) <= host < 2**64:
            raise _does_not_fit_error(host, ty)
        return self._constant(host, UINT if needs_unsigned(value) else ty)

    def _constant(self, host: float, ty: Scalar) -> Dynamic:
        ir_type = mir.encode(ty)
        return Dynamic(self.value(mir.ConstantOp, ir_type, value=number_attr(host, ir_type)), ty)

    def make_dynamic(self, value: Value) -> Value:
        """Materialise the constant numbers in a value, except in functions and `Const` fields."""
        if isinstance(value, Static):
            is_number = number_type(value) and not enum_kind_of(value.value)
            return self.materialise(value) if is_number else value
        if isinstance(value, Dynamic) or isinstance(value.kind, Closure | Context | Partial):
            return value
        if not isinstance(value.kind, Struct):
            return value.map(self.make_dynamic)
        items = (
            item if isinstance(pattern, ConstPattern) else self.make_dynamic(item)
            for item, pattern in zip(value.items, field_patterns(value.kind), strict=True)
        )
        return Aggregate(tuple(items), value.kind)

    def cast(self, value: Value, to: Scalar) -> Value:
        """Convert with no check: integers wrap, and floats saturate.

        A constant stays one unless it becomes `UINT`, which the type of an `int` constant cannot
        say.
        """
        if isinstance(value, Dynamic) and value.type is to:
            return Dynamic(value.ssa, to)
        source: Number
        result: Leaf
        if vector := vector_type(value := self.decay(value)):
            source, result = vector.element, combined_vector(to, vector.width, [vector])
        else:
            source, result = require_number(value, f"a conversion to {to}"), to
        if isinstance(source, Static):
            host = folding.convert(source.value, to)
            return self._constant(int(host), to) if to is UINT else Static(host)
        assert isinstance(value, Dynamic)
        if source.dtype == to.dtype:
            return Dynamic(value.ssa, result)
        return self.op(mir.ConvertOp, result, value)

    def implicit_cast(self, value: Value, to: Scalar) -> Value:
        """Convert as an operator does. An integer constant must keep its value, and so must a
        number that is, or becomes, Python's `int`."""
        if isinstance(value, Static) and number_type(value) is INT and to.is_integer:
            if not (to.can_represent(value.value) or to is UINT):
                raise _does_not_fit_error(value.value, to)
        return self.cast_exactly(value, to)

    def cast_exactly(self, value: Value, to: Scalar) -> Value:
        """Like `implicit_cast`, but a constant that does not fit fails at run time, as the result
        of arithmetic would."""
        if isinstance(value, Dynamic) and value.type is to:
            return Dynamic(value.ssa, to)
        ty = vector.element if (vector := vector_type(value)) else number_type(decayed_type(value))
        if not (ty and ty.is_integer and to.is_integer and (ty.weak or to.weak) and to.bits == 64):
            return self.cast(value, to)
        if isinstance(value, Static):
            if to.can_represent(int(value.value)):
                return self.cast(value, to)
            value = self.materialise(value)
            ty = UINT if ty.kind == to.kind == "i" else ty
        if ty.kind == to.kind or (ty.kind == "u" and ty.bits < 64):
            return self.cast(value, to)

        def convert_checked(element: Value) -> Value:
            wide = self.cast(element, INT) if ty.bits < 64 else element
            return self._mark_checked(self.op(mir.ConvertOp, to, wide))

        return self.map_elements(convert_checked, value)

    def coerce(self, value: Value, to: Type) -> Value:
        """Give a value exactly the type that the typing rules have chosen for it, as in a join."""
        if isinstance(to, Static):
            return to
        if isinstance(value, Dynamic) and value.type == to:
            return value
        if value is UNSET:
            return self._placeholder(to)
        if isinstance(value, Aggregate) and value.known_type is to and not self.facts.is_stale:
            return value
        if isinstance(to, AggregateType):
            return self._coerce_items(value, to)
        if isinstance(to, ArrayType):
            array = self.materialise(value)
            return array if array.type == to else self.op(mir.ForgetOp, to, array)
        if isinstance(to, Scalar):
            return self.materialise(self.implicit_cast(value, to))
        assert isinstance(to, VectorType)  # an opaque type joins only with itself
        converted = self.materialise(self.implicit_cast(value, to.element))
        if vector_type(converted):
            return Dynamic(converted.ssa, to)
        return self.op(mir.VectorOp, to, *[converted] * to.width)

    def _coerce_items(self, value: Value, to: AggregateType) -> Value:
        items, kind = (value.items, value.kind) if isinstance(value, Aggregate) else ((), None)
        if isinstance(to.kind, Tiled) and kind != to.kind:
            return to.kind.coerce(self, value)  # type: ignore[no-any-return]
        if isinstance(to.kind, Cell):
            if isinstance(kind, Cell) and kind.content != to.kind.content:
                self.facts.widen_cell(to.kind.origins, kind.content, self.cell_content(to.kind))
            return self._placeholder(to) if self.facts.is_stale else Aggregate(items, to.kind)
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

    def _placeholder(self, ty: Type) -> Value:
        """Emit a value that nothing should use. Numbers are zero: LLVM forbids testing `undef`."""
        parts = [
            self.op(mir.UndefOp, leaf)
            if isinstance(leaf, ArrayType | OpaqueType)
            else self.coerce(Static(0), leaf)
            for leaf in leaves(ty)
        ]
        return assemble(ty, iter(self.operands(*parts)))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        """Choose between two values that are already evaluated, in a type that holds either."""
        ty = self.rules.join([type_of(if_true), type_of(if_false)])
        if isinstance(ty, Static):
            return ty
        if isinstance(if_true, Aggregate) and isinstance(if_false, Aggregate):
            if if_true.kind == if_false.kind:
                items = map(partial(self.select, condition), if_true.items, if_false.items)
                return Aggregate(tuple(items), kind_of(ty))
        if isinstance(condition, Static):
            chosen = if_true if condition.value else if_false
            # The result is a constant only if both alternatives are.
            if (
                isinstance(if_true, Static)
                and isinstance(if_false, Static)
                and isinstance(ty, Scalar)
            ):
                return (
                    self.cast(chosen, INT) if ty.is_python_int else self.implicit_cast(chosen, ty)
                )
            return self.coerce(chosen, ty)
        pairs = zip(
            *(dynamic_leaves(self.coerce(side, ty)) for side in (if_true, if_false)), strict=True
        )
        return assemble(ty, (self.op(mir.SelectOp, a.type, condition, a, b).ssa for a, b in pairs))

    def elements(self, vector: Value) -> list[Value]:
        """Extract the elements of a vector."""
        ty = vector_type(vector)
        assert ty is not None
        return [self.op(mir.ExtractOp, ty.element, vector, position=n) for n in range(ty.width)]

    def vector(self, elements: Sequence[Value]) -> Dynamic:
        """Build a vector from numbers, in their common type."""
        if not 1 <= len(elements) <= MAX_WIDTH:
            raise CompileError(f"a vector has 1 to {MAX_WIDTH} elements, not {len(elements)}")
        element = number_type(
            self.rules.join([require_number(value, "a vector") for value in elements])
        )
        assert element is not None
        parts = [self.implicit_cast(value, element) for value in elements]
        return self.op(mir.VectorOp, VectorType(element, len(parts)), *parts)

    def map_elements(self, function: Callable[..., Value], *operands: Value) -> Value:
        """Apply a function of scalars, element by element if any operand is a vector."""
        if (width := common_width(operands)) is None:
            return function(*operands)
        columns = [
            self.elements(operand) if vector_type(operand) else [operand] * width
            for operand in operands
        ]
        result = self.vector([function(*scalars) for scalars in zip(*columns, strict=True)])
        assert isinstance(result.type, VectorType)
        return Dynamic(
            result.ssa, combined_vector(result.type.element, width, map(type_of, operands))
        )

    def check(self, condition: Value, error: type[Exception], message: str, *values: Value) -> None:
        """Fail the thread unless the condition holds. The message has a `{}` for each value."""
        if self.checks and not (isinstance(condition, Static) and condition.value):
            operands = self.operands(condition, *values)
            self.emit(mir.AssertOp, operands, error=error.__name__, message=message)

    def fail(self, error: type[Exception], message: str) -> Unreachable:
        """End the block with an error, even if checks are off. The caller must raise the result."""
        self.emit(mir.AssertOp, self.operands(Static(False)), error=error.__name__, message=message)
        self.emit(mir.UnreachableOp)
        return Unreachable()

    def truth(self, value: Value) -> Value:
        """Return `bool(value)`."""
        return truth(self, value)

    def map_members(self, choice: Aggregate, function: Callable[[Any], Value]) -> Value:
        """Apply a function to every member of an enum, and select the run-time member's result."""
        assert isinstance(choice.kind, EnumKind)
        if choice.kind.is_flag:
            raise CompileError(
                f"this needs a constant {choice.kind.cls.__name__}", "use its .value at run time"
            )
        codes = choice.kind.codes
        values = [function(member) for member in codes]
        common = self.rules.join([*map(type_of, values)])
        result = self.coerce(values[0], common)
        for code, value in zip([*codes.values()][1:], values[1:], strict=True):
            if not isinstance(common, Static):
                chosen = self.op(mir.CmpOp, BOOL, choice.items[0], Static(code), predicate="eq")
                result = self.select(chosen, self.coerce(value, common), result)
        return result


def _does_not_fit_error(value: int, to: Scalar) -> CompileError:
    shown = value if value.bit_length() < 200 else f"of {value.bit_length()} bits"
    return CompileError(
        f"the constant {shown} does not fit {to}",
        "convert the other operand with int(...), or with tn.u64(...) past 2^63",
    )
