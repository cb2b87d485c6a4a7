"""Makes a traced call on placeholders. That checks and compiles it, but launches nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from tenorite.abi.strides import StridedLayout, dense_layout, element_for, strides_in_order
from tenorite.capture.guards import has_bytes
from tenorite.compiler import driver
from tenorite.compiler.driver import CompileRequest
from tenorite.errors import CompileError, CompilerCrash, LaunchError, NoGpuError
from tenorite.jit import array_lists, tracing
from tenorite.jit.tracing import torch_private
from tenorite.jit.tracing.callees import Callee, Invocation, KernelCallee, OperatorCallee
from tenorite.jit.tracing.trees import Form, Inputs, Node
from tenorite.runtime import devices
from tenorite.runtime.interface import ArrayArg, Device, Executable
from tenorite.runtime.interop.libraries import is_tensor
from tenorite.runtime.torch_private import torch_module
from tenorite.types.core import SUPPORTED_TYPE_NAMES, AggregateType, Static, element_for_dtype
from tenorite.types.torch_dtypes import from_torch

_addresses = count(1 << 50, 1 << 50)
"""Addresses so far apart that no two placeholders overlap."""


@dataclass(slots=True, eq=False)
class Placeholder(ArrayArg):
    """An array with no memory."""

    position: int | None = None
    """The position of its tensor among the call's, or None for an operator's own array."""

    def __len__(self) -> int:
        return self.layout.shape[0]

    def __bool__(self) -> bool:
        return True

    def new(self, shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int]) -> Any:
        element = element_for(dtype, "the result")
        layout = StridedLayout(element, tuple(shape), strides_in_order(shape, order))
        return Placeholder("result", layout, next(_addresses), self.device)


class Example(NamedTuple):
    """A tensor of a traced call, with a number for each symbolic size."""

    form: Form
    dtype: Any
    device: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Int(int):
    """Stands for a symbolic number, which is found again by its identity."""


class _Float(float):
    """Stands for a symbolic number, which is found again by its identity."""


class NeedsValue(Exception):
    """A symbolic number is compiled into the kernel. Its argument is the number's placeholder."""


class Variable(NamedTuple):
    """A global variable that an operator passes to its kernels."""

    scope: dict[str, Any]
    name: str
    value: Any

    def holds(self) -> bool:
        old, new = self.value, self.scope.get(self.name)
        if is_tensor(old) and is_tensor(new):
            return bool((old.dtype, old.ndim, old.device) == (new.dtype, new.ndim, new.device))  # type: ignore[union-attr]
        return old is new


class Summary(NamedTuple):
    """All that the shape of a graph depends on."""

    written: frozenset[int]
    """Positions among the call's own tensors, and then the captured ones."""
    captured: tuple[str, ...]
    """The names of the tensors that the call finds in globals."""
    results: tuple[np.dtype[Any], ...] = ()
    returns_tuple: bool = False


class Analysis:
    """What a call does, for as long as the host's state is what it was."""

    summary: Summary

    def __init__(self) -> None:
        self.executables: list[Executable] = []
        self.variables: list[Variable] = []
        self.tables: list[tuple[Any, bytes]] = []
        """The NumPy arrays that no guard compares, with their contents."""
        self.launches: list[tuple[CompileRequest, list[int | None]]] = []
        """Each variant of a kernel, with the position of the tensor for each array, if any."""
        self.foreign: str | None = None
        """The name of a device array that the call reads, and whose changes torch cannot see."""
        self.out: int | None = None
        """The position of an operator's `out`."""

    @cached_property
    def unread(self) -> frozenset[int]:
        """The positions of written tensors whose old contents make no difference to the call."""
        if self.out is not None or self.summary.results:
            return self.summary.written & {self.out}
        driver.load()
        from tenorite.jit.tracing.unread import unread_arrays  # it needs xDSL

        found = self.summary.written
        for request, positions in self.launches:
            indices = unread_arrays(request) if isinstance(request.function, FunctionType) else ()
            found &= {position for index, position in enumerate(positions) if index in indices}
        return found

    def captured(self) -> list[Any] | None:
        """Return the tensors that the globals now hold, or None if the analysis is out of date."""
        if not all(variable.holds() for variable in self.variables):
            return None
        tensors = [scope[name] for scope, name, value in self.variables if is_tensor(value)]
        for executable in self.executables:
            if (bindings := executable.check_guards()) is None:
                return None
            for guard in executable.guards.arrays.values():
                tensors += filter(is_tensor, _items_of(bindings(guard.value)))
            if any(bindings(table) is not table for table in executable.passed_tables):
                return None
        if len(tensors) != len(self.summary.captured):
            return None
        return tensors if all(has_bytes(*table) for table in self.tables) else None

    def reads(self) -> Iterator[tuple[object, str]]:
        """Yield each holder of host state with the name that is read, or "" for a list."""
        yield from ((scope, name) for scope, name, _ in self.variables)
        for executable in self.executables:
            for guard in executable.guards.by_key.values():
                if hasattr(guard, "holder"):
                    yield guard.holder, guard.name  # type: ignore[union-attr]
                elif type(guard.value) is list:
                    yield guard.value, ""


def is_array_class(cls: type) -> bool:
    is_array = hasattr(cls, "__dlpack__") or hasattr(cls, "__cuda_array_interface__")
    return is_array and not issubclass(cls, np.generic)


def _items_of(array: Any) -> Sequence[Any]:
    return array if type(array) in (list, tuple) else [array]


def _device_for(examples: Sequence[Example]) -> Device:
    """Return the device that the call will run on, so that its variants need no second compile."""
    places = {example.device.type: example.device for example in examples}
    if "cuda" in places:
        with suppress(NoGpuError):  # a fake tensor needs no GPU
            return devices.gpu(places["cuda"].index or 0)
    return devices.SIMULATOR if places.keys() - {"cpu"} else devices.current()


class Probe:
    """One call on placeholders. It is the interceptor meanwhile."""

    takes_launches = True

    def __init__(self, callee: Callee, examples: Sequence[Example]) -> None:
        self._callee, self._examples, self._device = callee, examples, _device_for(examples)
        self._analysis, self._written = Analysis(), set[int]()
        self._variable_names: list[str] = []
        self._hidden: list[tuple[str, bool]] = []
        """The name of each tensor that a kernel finds for itself, and whether it is written."""
        self._compiles = True
        self.numbers: list[Any] = []
        """A placeholder for each symbolic integer, and then for each of the call's tensors."""

    def run(self, tree: Node, symbols: Sequence[int], floats: Mapping[int, float]) -> Analysis:
        """`symbols` and `floats` have examples. A float's key is the position of its tensor."""
        ints = [*map(_Int, symbols)]
        tensors = [self._stand_in(n, x, floats.get(n, 1.0)) for n, x in enumerate(self._examples)]
        self.numbers = [*ints, *tensors]
        invocation = Invocation(*tree.build(Inputs(tensors, ints)))
        token = tracing.interceptor.set(self)
        results: Any
        try:
            if isinstance(self._callee, KernelCallee):
                results = self._launch_kernel(self._callee, invocation)
            else:
                results = self._call_operator(self._callee, invocation)
        finally:
            tracing.interceptor.reset(token)
        first = len(tensors) + len(self._variable_names)
        self._written |= {first + n for n, (_, writes) in enumerate(self._hidden) if writes}
        if any(self._examples[n].form != "tensor" for n in self._written if n < len(tensors)):
            raise _foreign_write("an argument")
        names = *self._variable_names, *(name for name, _ in self._hidden)
        dtypes = tuple(result.layout.element.dtype for result in _items_of(results))
        is_tuple = type(results) is tuple
        self._analysis.summary = Summary(frozenset(self._written), names, dtypes, is_tuple)
        return self._analysis

    def _stand_in(self, position: int, example: Example, number: float = 1.0) -> Any:
        if example.form == "float":
            return _Float(number)
        dtype = from_torch(example.dtype)
        if not (element := isinstance(dtype, np.dtype) and element_for_dtype(dtype)):
            raise LaunchError(
                f"a tensor has dtype {example.dtype}, but the choices are {SUPPORTED_TYPE_NAMES}"
            )
        if example.form == "scalar":
            return np.ones((), dtype)[()]
        layout = StridedLayout(element, example.shape, example.strides)
        if isinstance(self._callee, OperatorCallee):  # it would copy some layouts
            layout = dense_layout(element, example.shape)
        return Placeholder("array", layout, next(_addresses), self._device, position=position)

    def _launch_kernel(self, callee: KernelCallee, invocation: Invocation) -> list[Any]:
        setup, args, kwargs = invocation
        launch = callee.launch(setup)
        if (setup[1].get("stream") if callee.is_tuned else launch.stream) is not None:
            raise LaunchError("a launch in a graph runs on the graph's stream; drop `stream=`")
        if not callee.is_tuned:
            self.launch(launch, args, kwargs)
            return []
        errors = []
        for make_launch, named in (calls := callee.kernel.every_call(launch, args, kwargs)):
            try:
                self.launch(make_launch(), (), named)
            except CompilerCrash:
                raise
            except (LaunchError, CompileError) as error:  # tuning skips such a config too
                errors.append(error)
        if len(errors) == len(calls):
            raise errors[0]
        return []

    def _call_operator(self, callee: OperatorCallee, invocation: Invocation) -> Any:
        _, args, kwargs = invocation
        values, out = [*args, *kwargs.values()], kwargs.get("out")
        for value in values:
            position = value.position if isinstance(value, Placeholder) else None
            is_ndarray = position is not None and self._examples[position].form == "ndarray"
            if is_ndarray or is_array_class(type(value)):
                raise LaunchError(f"the arrays of tn.ops.{callee} in a graph must be torch tensors")
        # Only a user's function can capture or write anything.
        self._compiles = any(callable(x) and type(x) is not BuiltinFunctionType for x in values)
        results = callee.rule.in_graphs(*args, **kwargs)
        if isinstance(out, Placeholder) and out.position is not None:
            self._written.add(out.position)
            self._analysis.out = out.position
            return []
        return results

    def launch(self, launch: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        if self._compiles:
            launch.kernel.current_parameters().retrying(lambda: self._compile(launch, args, kwargs))

    def _compile(self, launch: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        kernel = launch.kernel
        arguments = kernel.parameters.bind(args, kwargs)
        self._refuse_symbolic_constants(AggregateType(arguments.signature.types))
        signature = kernel.signature_for(arguments, launch.config)
        executable, bindings = kernel.checked_variant(self._device, signature)
        written = executable.interface.written
        for array, writes in array_lists.item_accesses(
            zip(arguments.arrays, written, strict=False)
        ):
            if not array.items:
                self._note_argument(array, writes)
        if executable in self._analysis.executables:
            return
        self._analysis.executables.append(executable)
        positions = [getattr(array, "position", None) for array in arguments.arrays]
        self._analysis.launches.append((kernel.request(signature), positions))
        self._analysis.tables += ((x, x.tobytes()) for x in map(bindings, executable.passed_tables))
        guards = executable.guards.arrays.values()
        for guard, writes in zip(guards, written[len(arguments.arrays) :], strict=False):
            for item in _items_of(bindings(guard.value)):
                if is_tensor(item):
                    self._hidden.append((guard.name, writes))
                elif writes:
                    raise _foreign_write(f"the global '{guard.name}'")
                else:
                    self._analysis.foreign = guard.name

    def _refuse_symbolic_constants(self, ty: object) -> None:
        if isinstance(ty, AggregateType):
            for item in ty.items:
                self._refuse_symbolic_constants(item)
        elif isinstance(ty, Static) and any(ty.value is number for number in self.numbers):
            raise NeedsValue(ty.value)

    def _note_argument(self, array: ArrayArg, writes: bool) -> None:
        subject = f"parameter '{array.parameter}'"
        if array.tensor is not None:
            raise LaunchError(f"{subject} is a tensor that a graph cannot see; pass it by itself")
        if writes and (why := array.why_unwritable):
            raise LaunchError(f"{subject} is {why}, but the kernel writes it; pass a copy")
        if not isinstance(array, Placeholder):
            if writes:
                raise _foreign_write(subject)
            if array.host is not None:
                self._analysis.tables.append((array.host, array.host.tobytes()))
            else:
                self._analysis.foreign = array.parameter
        elif writes and array.position is not None:
            self._written.add(array.position)

    def array(self, value: Any) -> Any:
        return value

    def variable(self, scope: dict[str, Any], name: str, value: Any) -> Any:
        self._analysis.variables.append(Variable(scope, name, scope[name]))
        if not is_tensor(value):
            return value
        position = len(self._examples) + len(self._variable_names)
        self._variable_names.append(name)
        return self._stand_in(position, example_of(value))


def example_of(tensor: Any, form: Form = "tensor") -> Example:
    if tensor.layout != torch_module().strided or tensor.is_nested:
        raise LaunchError("a tensor must be plain and dense")
    number = torch_private.example_of
    shape, strides = (tuple(map(number, sizes)) for sizes in (tensor.shape, tensor.stride()))
    return Example(form, tensor.dtype, tensor.device, shape, strides)


def _foreign_write(subject: str) -> LaunchError:
    return LaunchError(
        f"the kernel writes {subject}, which a graph cannot follow as it is not a torch tensor"
    )
