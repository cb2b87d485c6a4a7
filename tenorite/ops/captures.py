"""Finds what a user's function reads besides its arguments, which its gradient depends on too."""

from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from tenorite.capture.guards import is_tenorite
from tenorite.capture.snapshots import Bindings
from tenorite.jit import result_types, tracing
from tenorite.ops import functions
from tenorite.ops.type_aliases import Function
from tenorite.runtime.interop.libraries import is_tensor
from tenorite.types.host_values import WithGlobals, defaults_and_captures

_NUMPY_DATA = np.generic, np.dtype


def may_need_gradient(objects: Iterable[Any]) -> bool:
    """Return whether an object from `functions.prepare` may hold a tensor that needs one.

    This is far quicker than `Captures`, but says yes for any object that it cannot see into.
    """
    for value in objects:
        if is_tensor(value):
            if value.requires_grad:
                return True
        elif type(value) is tuple:
            if may_need_gradient(value):
                return True
        elif not _is_other_data(value):
            return True
    return False


def _is_other_data(value: Any) -> bool:
    """Return whether a value that is no tensor is an array, a number, or a type of numbers."""
    cls = value if isinstance(value, type) else type(value)
    return cls in (bool, int, float) or issubclass(cls, _NUMPY_DATA) or functions.is_array(cls)


class Captures:
    """The arrays and other host state that a function reads, for arguments of some dtypes."""

    def __init__(self, function: Function, *dtypes: Any) -> None:
        self.function = _frozen(function)
        """The function, with the values that its enclosing variables have now."""
        self._guards = functions.guards_for(self.function, *dtypes)
        self._bound = result_types.bound_captures(self.function)
        current = self._guards.check() or Bindings()
        arrays = [array.tensor for array in self._bound.all_arrays]
        for guard in self._guards.arrays.values():
            value = tracing.substitute(current(guard.value))
            arrays += value if isinstance(value, list | tuple) else [value]
        self.tensors = [*filter(is_tensor, arrays)]
        self.has_arrays = bool(arrays or self._guards.tables)

    def have_changed(self) -> bool:
        """Return whether the function would now compute something else from the same arrays."""
        now = result_types.bound_captures(self.function)
        # By `repr`, NaN equals itself, and the two zeros differ.
        before, after = ((x.signature, repr(x.numbers)) for x in (self._bound, now))
        return before != after or not self._guards.all_hold()


def _frozen(value: Any, enclosing: tuple[object, ...] = ()) -> Any:
    if type(value) is not FunctionType or not value.__closure__ or value in enclosing:
        return value
    if is_tenorite(value) or (items := defaults_and_captures(value)) is None:
        return value
    return WithGlobals(value, (), [_frozen(item, (*enclosing, value)) for item in items])
