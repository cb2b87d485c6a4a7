"""Makes a CUDA graph of recorded work, by capturing it on a private stream."""

from collections.abc import Sequence
from typing import Any

from tenorite.runtime.cuda.context import NON_BLOCKING, Context
from tenorite.runtime.interface import Run


class GraphExec:
    """An instantiated graph. It is itself a `Run`."""

    _handle = None

    def __init__(self, context: Context, runs: Sequence[Run]) -> None:
        self._context = context
        with context.current() as cuda, context.capture_lock:
            stream = cuda.cuStreamCreate(NON_BLOCKING)
            try:
                graph = _capture(cuda, int(stream), runs)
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


def _capture(cuda: Any, stream: int, runs: Sequence[Run]) -> object:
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
