"""Where users' own code emits IR: the builder that it is given, and their intrinsics."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np
import xdsl
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

import tenorite
from tenorite.capture.guards import Guards
from tenorite.dialects import mir, text
from tenorite.errors import CompileError, Location
from tenorite.frontend.core.emitter import Emitter, Unreachable
from tenorite.frontend.core.inference import Retry
from tenorite.frontend.core.values import (
    Aggregate,
    Dynamic,
    Value,
    as_tuple,
    assemble,
    constant,
    flatten,
    is_constant,
    type_of,
)
from tenorite.lang.intrinsic import outside_kernel
from tenorite.types.core import Scalar, scalar_named_by
from tenorite.types.host_values import flatten_host
from tenorite.types.reflection import signature_of

_FRAMEWORKS = [Path(each.__path__[0]) for each in (tenorite, xdsl)]


@contextmanager
def blamed(culprit: str) -> Iterator[None]:
    """What a user's code raises is reported as theirs, at their line."""
    try:
        yield
    except (CompileError, Unreachable, Retry, MemoryError):
        raise
    except Exception as error:
        theirs = [
            Location(each.filename, each.lineno or 1, (each.colno or 0) + 1)
            for each in traceback.extract_tb(error.__traceback__)
            if not any(map(Path(each.filename).is_relative_to, _FRAMEWORKS))
            and each.filename != inspect.getfile(contextmanager)
        ]
        message = f"{culprit} raised {type(error).__name__}: {error}"
        raise CompileError(message).at(*theirs[-1:]) from error


def observe_reads(function: object, guards: Guards) -> None:
    """So that a loaded kernel follows the globals and captures that a user's function names.

    Call it once the function has run, as that may count its own runs in one.
    """
    if isinstance(function, FunctionType):
        for name in (*function.__code__.co_names, *function.__code__.co_freevars):
            if name in function.__globals__ or name in function.__code__.co_freevars:
                with suppress(CompileError):  # it has no value yet
                    _observe_elements(guards.variable(function, name), name, guards)


def _observe_elements(host: object, name: str, guards: Guards) -> None:
    """Guard the elements of the arrays that a user's compiler code has been able to read."""
    if isinstance(host, np.ndarray):
        guards.table(host, name, is_passed=False)
    elif parts := flatten_host(host):
        for item in parts.items:
            _observe_elements(item, name, guards)


class Builder:
    """Emits ops at one place in a kernel, each with that place's source line."""

    def __init__(self, emitter: Emitter, culprit: str) -> None:
        self._e, self._culprit = emitter, culprit
        self._known: dict[SSAValue, Dynamic] = {}
        """The frontend's types say more than the IR's: `int` is not `i64`."""

    def emit(
        self,
        op: str | type[Operation],
        operands: Sequence[SSAValue] = (),
        results: Sequence[object] = (),
        /,
        **properties: Any,
    ) -> Any:
        """An op, by name or class. `results` has IR types or dtypes. It gives the op's result:
        None if there is none, and a tuple if there are several."""
        name = op if isinstance(op, str) else op.name
        if (kind := text.op_named(name)) is None:
            hint = "add its dialect with tenorite.extend.add_dialect"
            raise CompileError(f"{self._culprit} emits {name}, which is no known op", hint)
        if kind.has_trait(IsTerminator):
            hint = "write branches and loops in a Python function, and use out.call"
            raise CompileError(f"{self._culprit} cannot emit {name}", hint)
        for each in operands:
            if not isinstance(each, SSAValue):
                message = f"{self._culprit} gives {name} the operand {each!r}, which is no IR value"
                raise CompileError(message, "make one of a number with out.convert(number, dtype)")
        types = [
            each if isinstance(each, Attribute) else mir.encode(_scalar(each)) for each in results
        ]
        made = self._e.emit(kind, operands, types, **properties)
        if isinstance(made, IRDLOperation):
            for key in made.get_irdl_definition().attributes.keys() & properties.keys():
                made.attributes[key] = made.properties.pop(key)
        try:
            made.verify_()
            for result in made.results if made.dialect_name() not in ("llvm", "nvvm") else ():
                mir.decode(result.type)
        except VerifyException as fault:
            raise CompileError(f"{self._culprit} emits an invalid {name}: {fault}") from None
        return tuple(made.results) if len(made.results) > 1 else next(iter(made.results), None)

    def convert(self, value: SSAValue | float, dtype: object, /) -> SSAValue:
        """An IR value or a Python number, as `dtype(value)` in a kernel would give it."""
        to = mir.decode(dtype) if isinstance(dtype, Attribute) else _scalar(dtype)
        if not isinstance(to, Scalar):
            raise CompileError(f"{self._culprit} converts to {dtype}, which is no number type")
        return self._e.materialise(self._e.cast(self._inward(value), to)).ssa

    def call(self, function: object, /, *args: object, **kwargs: object) -> Any:
        """Compile a call, as a kernel would make it. IR values are its run-time arguments."""
        named = {name: self._inward(each) for name, each in kwargs.items()}
        callee, given = self._e.lift(function), [*map(self._inward, args)]
        return self._outward(self._e.caller(self._e, callee, given, named))

    def _inward(self, given: object) -> Value:
        if isinstance(given, SSAValue):
            return self._known.get(given) or Dynamic(given, mir.decode(given.type))
        if type(given) is tuple:
            return Aggregate(tuple(map(self._inward, given)))
        return self._e.lift(given)

    def _outward(self, value: Value) -> object:
        if isinstance(value, Dynamic):
            return self._known.setdefault(value.ssa, value).ssa
        if is_constant(value):
            host = constant(value, "a closure")
            _observe_elements(host, "table", self._e.guards)
            return host
        if items := as_tuple(value):
            return tuple(map(self._outward, items.items))
        if isinstance(plain := self._e.decay(value), Dynamic):
            return self._outward(plain)
        raise CompileError(
            f"{self._culprit} cannot be given a {type_of(value)}",
            "it works on numbers, vectors, arrays, constants and tuples of those",
        )


def _scalar(dtype: object) -> Scalar:
    if scalar := scalar_named_by(dtype):
        return scalar
    raise TypeError(f"{dtype!r} is neither an IR type nor a number type")


class _Expansion(NamedTuple):
    """The ops that one call of an intrinsic emitted."""

    inputs: Sequence[SSAValue]
    ops: Sequence[Operation]
    result: Value

    def is_self_contained(self) -> bool:
        """Return whether it uses only its inputs, which differ, and no symbol of one walk's."""
        defined = {*self.inputs, *(result for op in self.ops for result in op.results)}
        used = [*flatten(self.result), *(operand for op in self.ops for operand in op.operands)]
        has_symbol = any(isinstance(op, mir.CallOp | mir.GetTableOp) for op in self.ops)
        is_distinct = len({*self.inputs}) == len(self.inputs)
        return is_distinct and defined.issuperset(used) and not has_symbol

    def copy_into(self, block: Block, inputs: Sequence[SSAValue]) -> Value:
        copies = dict(zip(self.inputs, inputs, strict=True))
        block.add_ops(op.clone(copies) for op in self.ops)
        return assemble(type_of(self.result), (copies[value] for value in flatten(self.result)))


class Intrinsic:
    """A function whose calls a user's code compiles."""

    __name__: str

    def __init__(self, write: Callable[..., object]) -> None:
        self._write, self.__name__ = write, "intrinsic"
        functools.update_wrapper(self, write, updated=())

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        outside_kernel(f"{self.__name__}()")

    def compile(self, e: Emitter, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        """Emit a call. If an earlier walk met the same call, copy the ops that it emitted."""
        e.guards.is_extended = True
        arguments = Aggregate((*args, *kwargs.values()))
        call = self, e.location, e.checked, type_of(arguments), *kwargs
        e.facts.expansion_counts[call] += 1
        key, inputs = (call, e.facts.expansion_counts[call]), flatten(arguments)
        expansion: _Expansion | None = e.facts.expansions.get(key)
        if expansion:
            return expansion.copy_into(e.block, inputs)
        previous = e.block.last_op
        result = self._run(e, args, kwargs)
        ops, op = [], previous.next_op if previous else e.block.first_op
        while op:
            ops.append(op)
            op = op.next_op
        emitted = _Expansion(inputs, ops, result)
        if emitted.is_self_contained():
            # The original may be erased, so the copy has a block and inputs of its own.
            block = Block(arg_types=[value.type for value in inputs])
            result_copy = emitted.copy_into(block, block.args)
            e.facts.expansions[key] = _Expansion(block.args, [*block.ops], result_copy)
        return result

    def _run(self, e: Emitter, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        out = Builder(e, f"the intrinsic {self.__name__}()")
        given = [*map(out._outward, args)]
        named = {name: out._outward(each) for name, each in kwargs.items()}
        try:
            signature_of(self._write).bind(out, *given, **named)
        except TypeError as error:
            raise CompileError(f"bad call of {self.__name__}(): {error}") from None
        with blamed(out._culprit):
            result = out._inward(self._write(out, *given, **named))
        observe_reads(self._write, e.guards)
        return result
