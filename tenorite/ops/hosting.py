"""What every operator does on the host: read its arrays, and make or check its result."""

import dis
import sys
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import chain
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from tenorite.errors import LaunchError
from tenorite.lang.hosts import WithGlobals
from tenorite.lang.types import Scalar
from tenorite.ops.plans import Limits, Placement, Plan
from tenorite.runtime import devices, streams
from tenorite.runtime.arrays import empty, to_device
from tenorite.runtime.device import Device, Operand
from tenorite.runtime.foreign.libraries import is_tensor
from tenorite.runtime.operands import operand_for


class Given(NamedTuple):
    """An array, and what a launch would find it to be."""

    value: Any
    operand: Operand

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operand.geometry.shape

    @property
    def element(self) -> Any:
        return self.operand.geometry.element


def read(op: str, name: str, value: object, allowed: Collection[Scalar]) -> Given:
    if (operand := operand_for(name, value)) is None:
        raise LaunchError(f"{op}: {name} must be an array, not {type(value).__name__}")
    if (element := operand.geometry.element) not in allowed:
        choices = ", ".join(map(str, allowed))
        raise LaunchError(f"{op}: {name} is of {element}, but the choices are {choices}")
    return Given(value, operand)


def same_dtype(op: str, first: Given, *others: Given) -> None:
    for each in others:
        if each.element is not first.element:
            raise LaunchError(
                f"{op}: {first.operand.parameter} is of {first.element} and "
                f"{each.operand.parameter} of {each.element}; convert one of them"
            )


def capturing(function: object) -> object:
    """A script's arrays are globals, and its lambdas should see them as a closure would."""
    if not isinstance(function, FunctionType):
        return function
    scope = function.__globals__
    names = tuple(name for name in _globals_of(function.__code__) if _is_array(scope.get(name)))
    return WithGlobals(function, names) if names else function


@lru_cache(maxsize=256)
def _globals_of(code: CodeType) -> tuple[str, ...]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return tuple(dict.fromkeys(chain(names, *map(_globals_of, inner))))


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") or hasattr(type(value), "__cuda_array_interface__")


def result(
    op: str,
    out: object,
    shape: tuple[int, ...],
    inputs: Sequence[Given],
    allowed: Collection[Scalar],
) -> Given:
    """`out` once it is checked; or a new array of the kind that came in."""
    if out is None:
        model = next((each for each in inputs if each.operand.device), inputs[0])
        out = _new(model, shape)
    target = read(op, "out", out, allowed)
    if target.shape != shape:
        raise LaunchError(f"{op}: out has shape {target.shape}, but the result has {shape}")
    if why := target.operand.why_unwritable:
        raise LaunchError(f"{op}: out is {why}")
    return target


def _new(model: Given, shape: tuple[int, ...]) -> Any:
    value, device = model.value, model.operand.device
    if is_tensor(value):
        return value.new_empty(shape)
    if device is None:
        return np.empty(shape, model.element.dtype)
    cupy: Any = sys.modules.get("cupy")
    if cupy and isinstance(value, cupy.ndarray):
        with value.device:
            return cupy.empty(shape, value.dtype)
    with devices.on(device):
        return empty(shape, model.element.dtype)


def run(
    choose: Callable[..., Plan], inputs: Sequence[Given], target: Given, *arguments: object
) -> None:
    """Launch what `choose(limits, *placements)` gives, on the arrays and then the arguments."""
    device = streams.device_of([each.operand for each in (*inputs, target)])
    if not target.operand.geometry.size:
        return
    inputs = [_moved(each, device) if each.operand.host is not None else each for each in inputs]
    written = target
    if target.operand.device and _overlaps(target, inputs):
        with devices.on(device):
            spare = empty(target.shape, target.element.dtype)
        written = Given(spare, spare._operand("out"))
    arrays = *inputs, written
    launch, constants = choose(Limits.of(device), *[Placement.of(each.operand) for each in arrays])
    launch(*[each.value for each in arrays], *arguments, *constants)
    if written is not target:
        written.value.copy_to(target.value)


def _overlaps(target: Given, inputs: Sequence[Given]) -> bool:
    low, high = target.operand.extent()
    return any(
        start < high and low < end for start, end in (each.operand.extent() for each in inputs)
    )


def _moved(array: Given, device: Device) -> Given:
    """The choice of kernel depends on its layout, which a launch's own copy might change."""
    name = array.operand.parameter
    what = f"{name} is on the host, so this call"
    streams.refuse_in_graph(device, what, "pass tn.to_device() of it")
    with devices.on(device):
        copy = to_device(array.value)
    return Given(copy, copy._operand(name))
