"""Detects the stream captures of other libraries, and keeps alive what their graphs use."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple

from tenorite.errors import LaunchError
from tenorite.runtime import torch_private
from tenorite.runtime.cuda.context import LEGACY_STREAM, Context

_NO_STREAM = SimpleNamespace(ptr=0)


class _Graph(NamedTuple):
    is_destroyed: ctypes.c_int64
    objects: list[object]


class ForeignCaptures:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._graphs: dict[int, _Graph] = {}
        self.torch_stream: Callable[[], int] = self._find_torch_stream
        """Returns the handle of torch's current stream, which is 0 until torch has used CUDA."""
        self.cupy_stream: Callable[[], Any] = self._find_cupy_stream
        """Returns CuPy's current stream, whose handle is its `ptr`."""

    def _find_torch_stream(self) -> int:
        is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
        if not (is_initialized and is_initialized()):
            return 0
        current_stream = torch_private.functions().current_stream
        self.torch_stream = MethodType(current_stream, self._context.ordinal)
        return int(self.torch_stream())

    def _find_cupy_stream(self) -> Any:
        if not (get_stream := getattr(sys.modules.get("cupy.cuda"), "get_current_stream", None)):
            return _NO_STREAM
        self.cupy_stream = MethodType(get_stream, self._context.ordinal)
        return self.cupy_stream()

    def captured_stream(self) -> int | None:
        """Return the handle of torch's or CuPy's current stream, if that is being captured."""
        for handle in (self.torch_stream(), self.cupy_stream().ptr):
            if handle > LEGACY_STREAM:
                with self._context.current() as cuda:
                    if cuda.cuStreamIsCapturing(handle):
                        return handle
        return None

    def is_any_active(self) -> bool:
        """Return whether torch's or CuPy's current stream, or any blocking one, is captured."""
        with self._context.current():
            return self._context.is_blocked(0) or self.captured_stream() is not None

    def refuse_if_blocked(self, stream: int, what: str) -> None:
        """Raise before a call that would end a capture. The context must be current."""
        if not self._context.is_blocked(stream):
            return
        if stream:
            raise LaunchError(f"{what} cannot be part of a graph; do that outside it")
        raise LaunchError(
            f"another library is capturing a blocking stream, which rules out {what} on the "
            "default stream; name another stream, or do that outside the capture"
        )

    def keep_alive(self, stream: int, value: object) -> None:
        """Hold an object until the graph that a stream is being captured into is destroyed."""
        cuda = self._context.cuda
        _, number, graph = results = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_void_p()
        outputs = map(ctypes.byref, results)
        cuda.call_direct("cuStreamGetCaptureInfo", ctypes.c_void_p(stream), *outputs, None, None)
        if number.value not in self._graphs:
            self._graphs[number.value] = _Graph(flag := ctypes.c_int64(), [])
            no_sync = cuda.bindings.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
            token = cuda.cuUserObjectCreate(ctypes.addressof(flag), _flag_setter(), 1, no_sync)
            move = cuda.bindings.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE
            cuda.cuGraphRetainUserObject(graph.value, token, 1, move)
        self._graphs[number.value].objects.append(value)

    def drop_destroyed(self) -> None:
        for number, graph in list(self._graphs.items()):
            if graph.is_destroyed.value:
                self._graphs.pop(number, None)


@cache
def _flag_setter() -> int:
    """Return a C function that makes the word at its argument nonzero.

    The driver's own thread calls it, and one written in Python could deadlock on the GIL.
    """
    time = ctypes.cdll.msvcrt._time64 if sys.platform == "win32" else ctypes.CDLL(None).time
    return ctypes.cast(time, ctypes.c_void_p).value or 0
