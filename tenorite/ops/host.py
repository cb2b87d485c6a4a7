"""What every operator does on the host: read its arrays, and make or check its result."""

import math
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from tenorite.abi.strides import StridedLayout
from tenorite.arrays.device_array import DeviceArray, empty, to_device
from tenorite.errors import LaunchError
from tenorite.jit import result_types
from tenorite.ops.plans import Limits, Placement, Plan
from tenorite.runtime import devices, streams
from tenorite.runtime.interface import ArrayArg, Device
from tenorite.runtime.interop.libraries import is_tensor
from tenorite.runtime.interop.operands import array_arg_for
from tenorite.types.core import BF16, F16, F32, SIZED, Element, element_with, exact, scalar_of

FLOATS = F32, F16, BF16
NUMBERS: Any = *SIZED, *(element_with(np.dtype(each)) for each in (np.complex64, np.complex128))


class Given:
    """An array, and what a launch would find it to be."""

    __slots__ = "element", "layout", "operand", "shape", "value"

    def __init__(self, value: Any, operand: ArrayArg) -> None:
        self.value, self.operand, self.layout = value, operand, operand.layout
        self.shape, self.element = self.layout.shape, self.layout.element

    @property
    def limits(self) -> Limits:
        assert self.operand.device is not None
        return Limits.of(self.operand.device)

    def indexed(self, index: Any) -> "Given":
        """By an index that keeps the first element."""
        return given(self.operand.parameter, self.view(self.layout.indexed(index)[0]))

    def view(self, layout: StridedLayout) -> Any:
        """Of an array on a device. It is of the same library, so that its launch is a fast one."""
        value = self.value
        if layout.shape == self.shape and layout.strides == self.layout.strides:
            return value
        if isinstance(value, DeviceArray):
            return value._view(layout)
        if is_tensor(value):
            return value.as_strided(layout.shape, layout.strides)
        if cupy := _cupy_for(value):
            return cupy.ndarray(layout.shape, value.dtype, value.data, layout.byte_strides)
        return replace(self.operand, layout=layout)

    def new(self, shape: tuple[int, ...], dtype: np.dtype[Any] | None = None) -> Any:
        """An uninitialised array of the same kind, in the same place."""
        value, device = self.value, self.operand.device
        dtype = self.element.dtype if dtype is None else dtype
        if is_tensor(value):
            return value.new_empty(shape, dtype=_torch_dtype(dtype))
        if device is None:
            return np.empty(shape, dtype)
        if cupy := _cupy_for(value):
            with value.device:
                return cupy.empty(shape, dtype)
        with devices.on(device):
            return empty(shape, dtype)

    def another(self, shape: tuple[int, ...], dtype: np.dtype[Any] | None = None) -> "Given":
        return given("result", self.new(shape, dtype))


@cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


def _cupy_for(value: object) -> Any:
    cupy: Any = sys.modules.get("cupy")
    return cupy if cupy and isinstance(value, cupy.ndarray) else None


def given(name: str, array: object) -> Given:
    operand = array_arg_for(name, array)
    assert operand is not None
    return Given(array, operand)


def read(op: str, name: str, value: object, allowed: Collection[Element] = NUMBERS) -> Given:
    if (operand := array_arg_for(name, value)) is None:
        raise LaunchError(f"{op}: {name} must be an array, not {type(value).__name__}")
    if (element := operand.layout.element) not in allowed:
        choices = ", ".join(map(str, allowed))
        raise LaunchError(f"{op}: {name} is of {element}, but the choices are {choices}")
    return Given(value, operand)


def flag(op: str, name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise LaunchError(f"{op}: {name} must be True or False, not {value!r}")
    return bool(value)


def finite(op: str, name: str, value: Any) -> float:
    """One that `f32` holds."""
    if not (scalar_of(value) and -1e38 < exact(value) < 1e38):
        raise LaunchError(f"{op}: {name} must be a finite number, not {value!r}")
    return float(value)


def same_dtype(op: str, first: Given, *others: Given) -> None:
    for each in others:
        if each.element is not first.element:
            raise LaunchError(
                f"{op}: {first.operand.parameter} is of {first.element} and "
                f"{each.operand.parameter} of {each.element}; convert one of them"
            )


def result(
    op: str,
    out: object,
    shape: tuple[int, ...],
    inputs: Sequence[Given],
    allowed: Collection[Element] = NUMBERS,
    dtype: np.dtype[Any] | None = None,
) -> Given:
    """`out` once it is checked; or a new array of the kind that came in."""
    if out is None:
        placed = [each for each in inputs if each.operand.device]
        return (placed or inputs)[0].another(shape, dtype)
    target = out if isinstance(out, Given) else read(op, "out", out, allowed)
    if target.shape != shape:
        raise LaunchError(f"{op}: out has shape {target.shape}, but the result has {shape}")
    if why := target.operand.why_unwritable:
        raise LaunchError(f"{op}: out is {why}")
    is_dense = target.operand.host is None and target.layout.type.layout == "contiguous"
    if not is_dense and _overlaps_itself(target.operand):
        raise LaunchError(f"{op}: some of the elements of out share their memory; pass a copy")
    if dtype is not None and dtype.kind == "c" and target.element.dtype.kind != "c":
        raise LaunchError(f"{op}: the result is complex, but out is of {target.element}")
    return target


def _overlaps_itself(array: ArrayArg) -> bool:
    """Return whether two elements have one address, as in a view of sliding windows."""
    laid = array.layout if array.host is None else array.host
    return _repeats(laid.shape, laid.strides)


@lru_cache(maxsize=256)
def _repeats(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    axes = sorted((abs(stride), size) for size, stride in zip(shape, strides) if size > 1)
    spans = accumulate((stride * (size - 1) for stride, size in axes), initial=0)
    if 0 in shape or all(stride > span for (stride, _), span in zip(axes, spans)):
        return False
    offsets = sum(np.ix_(*[stride * np.arange(size) for stride, size in axes]))
    return np.unique(offsets).size < math.prod(shape)


class Staged:
    """The same arrays, or stand-ins: all on the device, and the targets apart from the inputs.

    With `in_place`, a target may be an input itself; but never one that a function has `captured`.
    `closures` are the user's functions that the kernels will call.
    """

    __slots__ = "_inputs", "_targets", "_written"

    def __init__(
        self,
        op: str,
        inputs: list[Given],
        targets: list[Given],
        in_place: bool = False,
        captured: Sequence[ArrayArg] = (),
        closures: Sequence[object] = (),
    ) -> None:
        arrays, self._targets, self._written = inputs + targets, targets, [*targets]
        device, originals = arrays[0].operand.device, inputs
        if device is None or any([each.operand.device is not device for each in arrays]):
            device = streams.device_of([each.operand for each in arrays])
            inputs = [each if each.operand.device else _moved(each, device) for each in inputs]
        for n, each in enumerate(targets):
            clashes = [_clash(each.operand, x.operand, in_place) for x in inputs]
            if (
                not each.operand.device
                or any(clashes)
                or (captured and any(_clash(each.operand, x) for x in captured))
            ):
                self._written[n] = _spare(each, device)
        self._inputs = inputs
        if inputs is not originals or self._written != targets:
            _declare_tensors(op, originals, targets, closures)

    def __enter__(self) -> tuple[list[Given], list[Given]]:
        return self._inputs, self._written

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and self._written != self._targets:
            for target, spare in zip(self._targets, self._written, strict=True):
                if spare is not target:
                    spare.value.copy_to(target.value)


def launch(choose: Callable[..., Plan], arrays: Sequence[Given], *arguments: object) -> None:
    """Run `choose(limits, *placements)` on staged arrays, of which the last is the result."""
    if arrays[-1].layout.size:
        placements = [Placement.of(each.operand) for each in arrays]
        kernel, constants = choose(arrays[-1].limits, *placements)
        kernel(*[each.value for each in arrays], *arguments, *constants)


def _declare_tensors(
    op: str, inputs: Sequence[Given], targets: Sequence[Given], closures: Sequence[object]
) -> None:
    """Tell torch what the results depend on, which the launches on stand-ins cannot."""
    if any(target.operand.tensor is not None for target in targets):
        read = [source.operand for source in inputs]
        read += (
            array for closure in closures if closure for array in result_types.arrays_in(closure)
        )
        accesses = [(array, False) for array in read] + [(x.operand, True) for x in targets]
        streams.declare_tensors(f"tn.ops.{op}", accesses)


def _clash(target: ArrayArg, source: ArrayArg, in_place: bool = False) -> bool:
    a, b, gap = target.layout, source.layout, source.pointer - target.pointer
    if gap + b.low >= a.high or a.low >= gap + b.high or not (a.size and b.size):
        return False
    is_same = (gap, a.shape, a.byte_strides, a.high) == (0, b.shape, b.byte_strides, b.high)
    return not (in_place and is_same)


def _moved(array: Given, device: Device) -> Given:
    name = array.operand.parameter
    what = f"{name} is on the host, so this call"
    streams.refuse_in_graph(device, what, "pass tn.to_device() of it")
    with devices.on(device):
        return given(name, to_device(array.value))


def _spare(target: Given, device: Device) -> Given:
    with devices.on(device):
        return given("out", empty(target.shape, target.element.dtype))
