"""Generates the code that reads an operator's arguments, with the binder that launchers use.

An argument is an array of the schedule, a function or a number that is passed on to a kernel, or
else an option. An option is part of the key by its value, since a planner may depend on it.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType, NoneType
from typing import Any, NamedTuple

import numpy as np

from tenorite.jit import dispatch
from tenorite.jit.binding import Args, Arguments, BoundAggregate, Keywords, Parameters
from tenorite.jit.fast_launch.binder import Binder, StructureMismatch, comma_list
from tenorite.ops import host
from tenorite.ops.call_traces import Run
from tenorite.ops.replay.tensors import EXTENTS, TensorGroups
from tenorite.ops.replay.torch_private import guards_for_any_size_work
from tenorite.runtime import torch_private
from tenorite.runtime.interop import libraries, torch_tensors
from tenorite.runtime.interop.array_args import DeviceArrayBase
from tenorite.types.annotations import ConstPattern
from tenorite.types.core import Static, constant_key
from tenorite.types.host_values import WithGlobals

_KEY_FUNCTION = """
def generated(args, kwargs):
    {reads}
    return {key}
"""

# Reading users' objects may raise anything. If that is a real error, the full path meets it again.
_READER = """
def generated(args, kwargs):
    try:
        {reads}
        replay, sizes, _ = find(key := {key}) or resize(key)
    except Exception:  # the call has another structure
        return None
    return replay(sizes, {values})
"""


def library_of(array: object) -> str | None:
    if isinstance(array, DeviceArrayBase):
        return "tenorite"
    if libraries.is_tensor(array):
        return "torch"
    return "cupy" if libraries.is_cupy_array(array) else None


def can_read(run: Run) -> bool:
    return all(library_of(x.value) for x in (*run.inputs, *run.outputs))


def named_arguments(function: Any, args: Args, kwargs: Keywords) -> dict[str, Any]:
    """Name a valid call's arguments, in its order, as the operator's messages do."""
    code = function.__code__
    names = [*code.co_varnames[: code.co_argcount]]
    if code.co_flags & inspect.CO_VARARGS:
        rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
        names += (f"{rest}[{n}]" for n in range(len(args)))
    return dict(zip(names, args)) | dict(kwargs)


def _is_option(value: object) -> bool:
    """Return whether a value cannot change, and so can be part of a key."""
    if type(value) is tuple:
        return all(map(_is_option, value))
    is_number = isinstance(value, np.generic) and not isinstance(value, np.void)
    return is_number or type(value) in (NoneType, bool, int, float, complex, str)


class _CallParameters(Parameters):
    """The parameters that one call gives, in its order."""

    def __init__(self, names: Iterable[str], options: Iterable[str]) -> None:
        super().__init__(lambda: None, dict.fromkeys(options, ConstPattern(None)))  # type: ignore[arg-type]
        self.names = tuple(names)

    def given(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        return [*args, *kwargs.values()]


class Part(NamedTuple):
    """Where an argument is among a binder's `flat` values, and among its arrays."""

    flat: range
    arrays: range


class CallBinder(Binder):
    """Reads the arguments as the caller gives them, before `functions.prepare` wraps any."""

    @staticmethod
    def for_run(run: Run, named: dict[str, Any], count: int, result: object) -> "CallBinder":
        """Raise `StructureMismatch` unless the call did no more than this run."""
        given = [*run.inputs, *(out for out in run.outputs if not host.is_new(out))]
        arrays = {x.arg.parameter: x.value for x in given}
        options = [name for name in named if name not in arrays and name not in run.passed]
        results = result if isinstance(result, tuple) else (result,)
        if not (
            [*map(id, results)] == [id(out.value) for out in run.outputs]
            and all(named.get(name) is array for name, array in arrays.items())
            and all(name in named for name in run.passed)
            and all(_is_option(named[name]) for name in options)
        ):
            raise StructureMismatch
        return CallBinder(run, named, count, [*arrays], options)

    def __init__(
        self, run: Run, named: dict[str, Any], count: int, given: list[str], options: list[str]
    ) -> None:
        values = [run.passed.get(name, value) for name, value in named.items()]
        self._wrapped = {id(new) for new, old in zip(values, named.values()) if new is not old}
        self.reads_globals = bool(self._wrapped)
        """Whether a function names global arrays, which are then passed as its captures are."""
        self._is_in_wrapped = False
        self._by_variable: dict[str, Part] = {}
        self.arguments = Arguments(_CallParameters(named, options), values)
        if self.arguments.transfers:
            raise StructureMismatch
        self.launches = [dispatch.prepare(launch, args, {}) for launch, args in run.launches]
        kernels = [prepared.executable for prepared in self.launches if prepared]
        if len(kernels) < len(self.launches) or any(kernel.guards.arrays for kernel in kernels):
            raise StructureMismatch
        super().__init__(self.arguments, count, [*named][count:], kernels[0])
        if self.lists:
            raise StructureMismatch
        variables = dict(zip(named, self.values, strict=True))
        self.parts = {name: self._by_variable[variables[name]] for name in (*given, *run.passed)}
        """The part of each array, function and number, by its parameter's name."""
        self.given = [self.parts[name] for name in given]
        """The parts of the arrays that the schedule starts with, by their slots."""
        self.out = None if host.is_new(run.outputs[0]) else variables["out"]
        """The variable that holds `out`, if the call has one."""
        for name in given:  # a key can tell that two arrays overlap, but not that they are one
            if self.out and name != "out" and named[name] is named["out"]:
                self._mismatch_if(f"{variables[name]} is not {self.out}")
        owners = *self.tensors.values(), *self.device_arrays.values(), *self.streams.values()
        self.carried = [*dict.fromkeys([*owners, *filter(None, [self.out])])]
        """The variables that a replay is given, after the `flat` values."""

    def _add(self, name: str, node: Any, value: Any) -> None:
        flat, arrays, was_in_wrapped = len(self.flat), len(self._extents), self._is_in_wrapped
        self._is_in_wrapped |= id(value) in self._wrapped
        if isinstance(value, DeviceArrayBase) or libraries.is_tensor(value):
            # Its key says so too, but a call of another structure would be slow to raise there.
            self._mismatch_if(f"type({name}) is not {self.constant(type(value))}")
        if self._is_in_wrapped and isinstance(value, WithGlobals):
            self._add_with_globals(name, node, value)
        elif isinstance(node, Static) and type(value) is float and value == value:
            self._mismatch_if(f"type({name}) is not float")
            self.key.append(f"({name} or str({name}))")  # the two zeros are equal
        else:
            super()._add(name, node, value)
        self._is_in_wrapped = was_in_wrapped
        self._by_variable[name] = Part(
            range(flat, len(self.flat)), range(arrays, len(self._extents))
        )

    def _add_answers(self, kernel: object, arrays: object) -> None:
        """Leave a tile kernel's assumptions to the sizer, as they are about a schedule's views."""

    def _add_code(self, name: str, function: FunctionType) -> None:
        super()._add_code(name, function)
        if not function.__annotations__:
            self.key.pop()
            self._mismatch_if(f"{name}.__annotations__")

    def _mismatch_if(self, condition: str) -> None:
        self.reads.append(f"if {condition}: return None")

    def _add_with_globals(self, name: str, node: object, value: WithGlobals) -> None:
        """Read from a plain function what its wrapper has gathered."""
        if not isinstance(node, BoundAggregate):
            raise StructureMismatch
        self._mismatch_if(f"type({name}) is not {self.constant(FunctionType)}")
        items = self._captures(name, value.function)
        items += (self._let(f"{name}.__globals__[{self.constant(key)}]") for key in value.names)
        for item in zip(items, node.items, value.items, strict=True):
            self._add(*item)

    def _add_tensor_reads(self) -> None:
        if not guards_for_any_size_work():
            return super()._add_tensor_reads()
        names, extents = self._tensor_names.values(), self.constant(EXTENTS)
        parts = [f"{name}_{part}" for name in names for part in ("layouts", "ordinal")]
        targets, tensors = f"matches, {comma_list(parts)}", comma_list(names)
        self.caches["latest"] = [(torch_tensors.never, *[None] * len(parts))]
        self.caches["find_group"] = TensorGroups().find
        self.reads.append(f"{targets} = latest[0]")
        self.reads.append(
            f"if not matches({tensors}): {targets} = latest[0] = find_group({tensors})"
        )
        for name in names:
            found = f"{name}_layouts.get({name}_packed) or {name}_layouts.describe({name}_packed)"
            self.reads.append(f"{name}_packed = {extents}.read({name})")
            self.reads.append(f"{name}_kind, {name}_high = {found}")
        self.reads += dict.fromkeys(self._tensor_reads)

    def _key_expression(self) -> str:
        extents = (self._packed_extents[part.arrays[0]] for part in self.given)
        return f"({comma_list([*self.key, *extents])})"

    def _reader_source(self) -> str:
        values = comma_list([*self.flat, *self.carried])
        return _READER.format(reads=lines(self.reads, 2), key=self._key_expression(), values=values)

    def structure_name(self) -> object:
        """Return a value that is equal for calls that one reader can read."""
        return self._reader_source(), *map(constant_key, self.constants.values())

    def define_reader(self, find: Callable[..., object], resize: Callable[..., object]) -> Any:
        scope = {**self.constants, **self.caches, "find": find, "resize": resize}
        return define(self._reader_source(), scope)

    def define_key(self) -> Any:
        source = _KEY_FUNCTION.format(reads=lines(self.reads, 1), key=self._key_expression())
        return define(source, {**self.constants, **self.caches})


def lines(statements: Iterable[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(statements)


def define(source: str, scope: dict[str, Any]) -> Any:
    """Return the function that a template defines, with these globals."""
    exec(_compile(source), scope)
    function = scope.pop("generated")
    # It gets its own copy of the code object, as the interpreter specialises that to the globals.
    function.__code__ = function.__code__.replace()
    torch_private.hide_from_compiler(function)
    return function


@lru_cache(maxsize=256)
def _compile(source: str) -> CodeType:
    return compile(source, "<tenorite replay>", "exec")
