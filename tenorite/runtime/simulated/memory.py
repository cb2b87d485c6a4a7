"""The simulator's memory, which can track the bytes that have been written."""

from dataclasses import replace
from typing import Any

import numpy as np

from tenorite.errors import OutOfMemoryError
from tenorite.runtime.interface import ArrayArg, Memory


class HostMemory(Memory):
    """An allocation. If it is `blank`, `written` marks which of its bytes have been written."""

    def __init__(self, size: int, blank: bool = False) -> None:
        try:
            self._contents = np.zeros(size + 256, np.uint8)
            self.written = np.zeros(size, np.uint8) if blank else None
        except MemoryError:
            raise OutOfMemoryError(
                f"the simulator is out of memory: {size} bytes were asked for"
            ) from None
        super().__init__(self._contents.ctypes.data + 255 & -256, size)


def copy_elements(target: ArrayArg, source: ArrayArg) -> None:
    """Copy an array, and with it the record of which of its bytes have been written."""
    _elements(target)[...] = _elements(source)
    if (target_marks := _marks(target)) and (source_marks := _marks(source)):
        _elements(target_marks)[...] = _elements(source_marks)
    else:
        mark_written(target)


def mark_written(array: ArrayArg) -> None:
    if marks := _marks(array):
        _elements(marks)[...] = b"\xff" * array.layout.element.size


def _elements(array: ArrayArg) -> Any:
    return array.layout.array_at(array.pointer, dtype=f"V{array.layout.element.size}")


def _marks(array: ArrayArg) -> ArrayArg | None:
    """Return a view of the bytes that say which of an array's are written, if that is tracked."""
    memory = array.memory
    if not isinstance(memory, HostMemory) or memory.written is None:
        return None
    return replace(array, pointer=array.pointer - memory.pointer + memory.written.ctypes.data)
