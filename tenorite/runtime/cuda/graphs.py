"""CUDA graphs: making ours, and being captured into other libraries'."""

import ctypes
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from tenorite.runtime.cuda.context import NON_BLOCKING, Context
from tenorite.runtime.interface import Run


class Executable:
    """A `Run` that is a graph of others."""

    _handle = None

    def __init__(self, context: Context, runs: Sequence[Run]) -> None:
        self._context = context
        with context.current() as cuda, context.whole:
            stream = cuda.cuStreamCreate(NON_BLOCKING)
            try:
                graph = _captured(cuda, int(stream), runs)
            finally:
                cuda.cuStreamDestroy(stream)
            try:
                self._handle = cuda.cuGraphInstantiate(graph, 0)
            finally:
                cuda.cuGraphDestroy(graph)

    def __call__(self, stream: int) -> None:
        self._context.cuda.cuGraphLaunch(self._handle, stream)

    def __del__(self) -> None:
        # The driver lets a replay in flight finish.
        if self._handle is not None:
            self._context.finalise(lambda: self._context.cuda.cuGraphExecDestroy(self._handle))


def _captured(cuda: Any, stream: int, runs: Sequence[Run]) -> object:
    relaxed = cuda.bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    cuda.cuStreamBeginCapture(stream, relaxed)
    try:
        for run in runs:
            run(stream)
    except BaseException:
        status, graph = cuda.bindings.cuStreamEndCapture(stream)
        if not status:
            cuda.bindings.cuGraphDestroy(graph)
        raise
    return cuda.cuStreamEndCapture(stream)


class Loans:
    """Keeps objects for as long as another library's graph has work that uses them."""

    def __init__(self, context: Context) -> None:
        self._cuda = context.cuda
        self._loans: dict[int, tuple[ctypes.c_int64, list[object]]] = {}

    def lend(self, stream: int, kept: object) -> None:
        cuda, status, capture, graph = (
            self._cuda,
            ctypes.c_int(),
            ctypes.c_uint64(),
            ctypes.c_void_p(),
        )
        results = map(ctypes.byref, (status, capture, graph))
        cuda.call_direct("cuStreamGetCaptureInfo", ctypes.c_void_p(stream), *results, None, None)
        if (number := capture.value) not in self._loans:
            ended = ctypes.c_int64()
            self._loans[number] = ended, []
            no_sync = cuda.bindings.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
            token = cuda.cuUserObjectCreate(ctypes.addressof(ended), _setter(), 1, no_sync)
            move = cuda.bindings.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE
            cuda.cuGraphRetainUserObject(graph.value, token, 1, move)
        self._loans[number][1].append(kept)

    def collect(self) -> None:
        for number, (ended, _) in list(self._loans.items()):
            if ended.value:
                self._loans.pop(number, None)


@cache
def _setter() -> int:
    """A C function that makes the word at its argument nonzero.

    The driver's own thread calls it, and one written in Python could deadlock on the GIL.
    """
    time = ctypes.cdll.msvcrt._time64 if sys.platform == "win32" else ctypes.CDLL(None).time
    return ctypes.cast(time, ctypes.c_void_p).value or 0
