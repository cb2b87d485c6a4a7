"""What every operator does on the host: check its arguments, allocate its result, and stage both.

`op_name` is the operator's name and `name` an argument's, for error messages.
"""

import math
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from tenorite.abi.strides import StridedLayout, strided_layout, strides_in_order
from tenorite.arrays.device_array import DeviceArray, empty, to_device
from tenorite.errors import LaunchError
from tenorite.jit import result_types, torch_writes
from tenorite.jit.precompile import compile_together
from tenorite.jit.tracing.probe import Placeholder
from tenorite.memo import Memo
from tenorite.ops import call_traces
from tenorite.ops.functions import captured_device_arrays
from tenorite.ops.plans import ALIGNMENT, Passed, Planner, Schedule, View
from tenorite.ops.type_aliases import DType, Function, Shape
from tenorite.runtime import devices, streams
from tenorite.runtime.interface import ArrayArg, Device
from tenorite.runtime.interop.array_args import array_arg_for
from tenorite.runtime.interop.libraries import is_tensor
from tenorite.types.core import (
    BF16,
    F16,
    F32,
    F64,
    SIZED,
    Element,
    element_for_dtype,
    scalar_of,
    to_python_number,
)

FLOATS = F32, F16, BF16, F64
NUMBERS: Any = *SIZED, *(element_for_dtype(np.dtype(cls)) for cls in (np.complex64, np.complex128))
_NEW_RESULT = "result"
"""The name of an output that the operator has allocated, which therefore overlaps nothing."""
_Functions = Sequence[Function]
_compiled: Memo[object, bool] = Memo(1024)
"""Rough keys of the schedules whose kernels have been compiled together. They are only a hint."""


class Operand:
    """An input or output of an operator: the array `value`, and how a launch sees it, `arg`."""

    __slots__ = "arg", "element", "layout", "shape", "value"

    def __init__(self, value: Any, arg: ArrayArg) -> None:
        self.value, self.arg, self.layout = value, arg, arg.layout
        self.shape, self.element = self.layout.shape, self.layout.element

    @property
    def strides(self) -> Shape:
        """The array's own strides in elements, and not those of its copy on the device."""
        if (source := self.arg.host) is None:
            return self.layout.strides
        return tuple(stride // source.itemsize for stride in source.strides)

    def in_slot(self, slot: int) -> View:
        """Return the array as a planner sees it."""
        layout = self.layout
        return View(slot, self.element, self.shape, layout.strides, self.arg.pointer % ALIGNMENT)

    def view(self, layout: StridedLayout) -> Any:
        """Return a view of this device array from its first element, with another layout.

        The view is an array of the same library where possible, so that it gets a fast launch.
        """
        value = self.value
        if layout.shape == self.shape and layout.strides == self.layout.strides:
            return value
        if isinstance(value, DeviceArray):
            return value.with_layout(layout)
        if is_tensor(value):
            return value.as_strided(layout.shape, layout.strides)
        if cupy := _cupy_for(value):
            return cupy.ndarray(layout.shape, value.dtype, value.data, layout.byte_strides)
        return replace(self.arg, layout=layout)

    def new_array(self, shape: Shape, dtype: DType | None = None, order: Shape = ()) -> Any:
        """Allocate an uninitialised array of the same library, on the same device."""
        value, device = self.value, self.arg.device
        if is_tensor(value):  # NumPy's dtype for `bf16` takes half a second to import
            kind = None if dtype is None else torch_dtype(dtype)
            return value.new_empty_strided(shape, strides_in_order(shape, order), dtype=kind)
        dtype = self.element.dtype if dtype is None else dtype
        if isinstance(value, Placeholder):
            return value.new(shape, dtype, order)
        if device is None:
            return empty_in_order(np.empty, order, shape, dtype)
        if cupy := _cupy_for(value):
            with value.device:
                return empty_in_order(cupy.empty, order, shape, dtype)
        with devices.using(device):
            return empty_in_order(empty, order, shape, dtype)

    def new_result(self, shape: Shape, dtype: DType | None = None, order: Shape = ()) -> "Operand":
        """`order` lists the axes from the outermost in memory, if the result is not row-major."""
        return as_operand(_NEW_RESULT, self.new_array(shape, dtype, order))


def empty_in_order(allocate: Function, order: Shape, shape: Shape, dtype: DType) -> Any:
    """Call a function like `np.empty`, for an array whose axes lie in memory in this order."""
    if not order:
        return allocate(shape, dtype)
    array = allocate(tuple(shape[axis] for axis in order), dtype)
    return array.transpose(*map(order.index, range(len(order))))


@cache
def torch_dtype(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


def _cupy_for(value: object) -> Any:
    """Return the `cupy` module if the value is one of its arrays, and otherwise None."""
    cupy: Any = sys.modules.get("cupy")
    return cupy if cupy and isinstance(value, cupy.ndarray) else None


def is_new(result: Operand) -> bool:
    """Return whether the operator has allocated this output, and was not given it as `out`."""
    return result.arg.parameter == _NEW_RESULT


def as_operand(name: str, array: object) -> Operand:
    """Describe a value that is known to be an array."""
    arg = array_arg_for(name, array)
    assert arg is not None
    return Operand(array, arg)


def check_array(
    op_name: str, name: str, value: object, allowed: Collection[Element] = NUMBERS
) -> Operand:
    if (arg := array_arg_for(name, value)) is None:
        raise LaunchError(f"{op_name}: {name} must be an array, not {type(value).__name__}")
    if (element := arg.layout.element) not in allowed:
        choices = ", ".join(map(str, allowed))
        raise LaunchError(f"{op_name}: {name} is of {element}, but the choices are {choices}")
    return Operand(value, arg)


def check_flag(op_name: str, name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise LaunchError(f"{op_name}: {name} must be True or False, not {value!r}")
    return bool(value)


def check_finite(op_name: str, name: str, value: Any) -> float:
    """Return the argument as a float, after checking that it is finite as an `f32`."""
    if not (scalar_of(value) and -1e38 < to_python_number(value) < 1e38):
        raise LaunchError(f"{op_name}: {name} must be a finite number, not {value!r}")
    return float(value)


def check_same_dtype(op_name: str, first: Operand, *others: Operand) -> None:
    for other in others:
        if other.element is not first.element:
            raise LaunchError(
                f"{op_name}: {first.arg.parameter} is of {first.element} and "
                f"{other.arg.parameter} of {other.element}; convert one of them"
            )


def prepare_output(
    op_name: str,
    out: object,
    shape: Shape,
    inputs: Sequence[Operand],
    allowed: Collection[Element] = NUMBERS,
    dtype: DType | None = None,
    order: Shape = (),
) -> Operand:
    """Check that `out` can take the result. If it is None, allocate an array like the inputs."""
    if out is None:
        on_device = [x for x in inputs if x.arg.device]
        return (on_device or inputs)[0].new_result(shape, dtype, order)
    out = out if isinstance(out, Operand) else check_array(op_name, "out", out, allowed)
    if out.shape != shape:
        raise LaunchError(f"{op_name}: out has shape {out.shape}, but the result has {shape}")
    if why := out.arg.why_unwritable:
        raise LaunchError(f"{op_name}: out is {why}")
    strided = out.layout if out.arg.host is None else out.arg.host
    if _overlaps_itself(strided.shape, strided.strides):
        raise LaunchError(f"{op_name}: some of the elements of out share their memory; pass a copy")
    if dtype is not None and dtype.kind == "c" and out.element.dtype.kind != "c":
        raise LaunchError(f"{op_name}: the result is complex, but out is of {out.element}")
    return out


def _sorted_axes(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    return sorted((abs(stride), size) for size, stride in zip(shape, strides) if size > 1)


def has_nested_axes(shape: Shape, strides: Shape) -> bool:
    """Return whether each axis steps over all smaller ones, so that no two elements can meet."""
    axes = _sorted_axes(shape, strides)
    spans = accumulate((stride * (size - 1) for stride, size in axes), initial=0)
    return all(stride > span for (stride, _), span in zip(axes, spans))


@lru_cache(maxsize=256)
def _overlaps_itself(shape: Shape, strides: Shape) -> bool:
    """Return whether two elements have one address, as in a view of sliding windows."""
    if 0 in shape or has_nested_axes(shape, strides):
        return False
    axes = _sorted_axes(shape, strides)
    offsets = sum(np.ix_(*[stride * np.arange(size) for stride, size in axes]))
    return np.unique(offsets).size < math.prod(shape)


def run(
    op_name: str,
    planner: Planner,
    inputs: list[Operand],
    outputs: list[Operand],
    passed: Mapping[str, Any] | None = None,
    in_place: bool = False,
) -> None:
    """Plan an operator's work, and launch it.

    An input on the host is copied to the device. An output that is on the host, or that overlaps an
    input, is replaced by a temporary, which is copied to it at the end.

    `passed` has the user's functions and numbers that go to the kernels, by parameter name.
    The arrays that the functions capture count as inputs. With `in_place`, an output may be exactly
    one of `inputs`, but still not an array that a function has captured.

    If an operator's call does no more than this once, and returns the outputs, `replay` repeats it.
    So the planner must check the shapes itself, and may depend on nothing that `replay` ignores.
    """
    passed = passed or {}
    functions = [*filter(callable, passed.values())]
    device = streams.device_of([x.arg for x in inputs + outputs])
    arrays = [x if x.arg.device else _copy_to_device(x, device) for x in inputs]
    sources, copies = [*arrays], []
    for out in outputs:
        if out.arg.device and not _is_read(out.arg, sources, functions, in_place):
            arrays.append(out)
            continue
        with devices.using(device):
            arrays.append(as_operand("out", empty(out.shape, out.element.dtype)))
        copies.append((arrays[-1].value, out.value))
    if is_staged := arrays != inputs + outputs:
        _declare_tensors(op_name, inputs, outputs, functions)
    launches = []
    if any(out.layout.size for out in outputs):
        views = [x.in_slot(slot) for slot, x in enumerate(arrays)]
        planner(schedule := Schedule(device, views[: len(inputs)], views[len(inputs) :]))
        arrays += [arrays[0].new_result(x.shape, x.element.dtype) for x in schedule.new]
        launches = [(step.launch(), _resolve(step.args, arrays, passed)) for step in schedule.steps]
        if len(launches) > 1:
            _compile_together(launches, arrays, functions)
    for launch, args in launches:
        launch(*args)
    for temporary, target in copies:
        temporary.copy_to(target)
    if trace := call_traces.current.get():
        direct = () if is_staged else launches
        trace.runs.append(call_traces.Run(planner, inputs, outputs, passed, direct))


def _resolve(item: Any, arrays: Sequence[Operand], passed: Mapping[str, Any]) -> Any:
    """Replace the stand-ins among a step's arguments with what they stand for."""
    if type(item) is View:
        return arrays[item.slot].view(strided_layout(item.element, item.shape, item.strides))
    if type(item) is Passed:
        return passed[item.name]
    if not isinstance(item, tuple):
        return item
    parts = [_resolve(part, arrays, passed) for part in item]
    return tuple(parts) if type(item) is tuple else type(item)(*parts)


def _compile_together(
    launches: Sequence[Any], arrays: list[Operand], functions: _Functions
) -> None:
    """Compile a schedule's kernels in parallel, unless one like it has been seen."""
    kernels = [launch.kernel for launch, _ in launches]
    codes = [id(getattr(function, "__code__", type(function))) for function in functions]
    key = id(arrays[0].arg.device), *kernels, *codes, *[x.layout.kind for x in arrays]
    if key not in _compiled:
        compile_together(launches[::-1])  # the slowest tends to come last
        _compiled.store(key, True)


def _declare_tensors(
    op_name: str, inputs: list[Operand], outputs: list[Operand], functions: _Functions
) -> None:
    """Tell torch what the outputs depend on, which it cannot learn from launches on temporaries."""
    if any(out.arg.tensor is not None for out in outputs):
        accesses = [(x.arg, False) for x in inputs]
        accesses += ((array, False) for f in functions for array in result_types.arrays_in(f))
        if all(out.element.dtype.kind in "biu" for out in outputs):
            accesses.clear()  # no derivative can flow to integers
        accesses += ((out.arg, True) for out in outputs)
        torch_writes.declare_tensors(f"tn.ops.{op_name}", accesses)


def _is_read(out: ArrayArg, inputs: list[Operand], functions: _Functions, in_place: bool) -> bool:
    """Return whether a kernel might read memory that it has already written as part of `out`."""
    if out.parameter == _NEW_RESULT:
        return False
    for x in inputs:
        if overlaps(out, x.arg, in_place):
            return True
    for function in functions:
        for array in captured_device_arrays(function):
            if overlaps(out, array):
                return True
    return False


def overlaps(out: ArrayArg, source: ArrayArg, in_place: bool = False) -> bool:
    """Return whether the address ranges meet. With `in_place`, identical views do not count."""
    a, b, gap = out.layout, source.layout, source.pointer - out.pointer
    if gap + b.low >= a.high or a.low >= gap + b.high or not (a.size and b.size):
        return False
    is_same = (gap, a.shape, a.byte_strides, a.high) == (0, b.shape, b.byte_strides, b.high)
    return not (in_place and is_same)


def _copy_to_device(array: Operand, device: Device) -> Operand:
    name = array.arg.parameter
    what = f"{name} is on the host, so this call"
    streams.refuse_in_graph(device, what, "pass tn.to_device() of it")
    with devices.using(device):
        return as_operand(name, to_device(array.value))
