"""A stand-in for the CUDA driver. It runs no kernel, but knows what precedes what.

It refuses what the driver refuses: functions and code that are newer than its version, handles of
another GPU, and the calls that end a stream capture.
"""

import ctypes
import functools
import itertools
import re
import struct
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from cuda.bindings import driver as real

from tenorite.cache import deferred
from tenorite.memo import Memo
from tenorite.runtime import devices, torch_private
from tenorite.runtime.cuda import driver, startup
from tenorite.runtime.interop import torch_tensors

OK, Result = real.CUresult.CUDA_SUCCESS, real.CUresult

ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MEMORY_POOLS_SUPPORTED": 1,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_DYNAMIC_SHARED_SIZE_BYTES": 48 * 1024,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 * 1024,
}


# No real driver has these versions, which are in the key of what is cached.
CUDA_12_0, CUDA_13_0 = 12001, 13001

# The version of each function that cuda-bindings 13 looks up, where that is after 12.0.
NEEDS = {
    "cuStreamGetCaptureInfo": 12030,
    "cuFuncGetParamInfo": 12040,
    "cuCtxRecordEvent": 12050,
    "cuEventElapsedTime": 12080,
    "cuStreamGetDevice": 12080,
}

# These end every capture that is not relaxed, unless the calling thread's own mode is.
UNSAFE_IN_CAPTURE = {
    *("cuEventQuery", "cuEventSynchronize", "cuStreamQuery", "cuStreamSynchronize"),
    *("cuMemAlloc", "cuMemFree", "cuMemAllocFromPoolAsync", "cuMemFreeAsync", "cuMemPoolTrimTo"),
    *("cuMemHostAlloc", "cuMemFreeHost", "cuModuleUnload"),
    *("cuGraphInstantiate", "cuGraphExecDestroy"),
}
RELAXED = int(real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
NON_BLOCKING = 1


class Refused(Exception):
    """Raised inside the stand-in, with the status that the call must return."""


@dataclass
class Capture:
    number: int
    gpu: int
    is_blocking: bool
    is_relaxed: bool
    is_ruined: bool = False
    operations: list = field(default_factory=list)


@dataclass
class EventState:
    gpu: int
    after: frozenset = frozenset()
    capture: Capture | None = None


class Operation(NamedTuple):
    kind: str
    stream: tuple
    """The GPU, and the handle."""
    after: frozenset
    """The positions of the operations that must finish first."""
    details: object


class Launched(NamedTuple):
    ptx: str
    grid: tuple
    block: tuple
    shared: int
    parameters: bytes


def _entry(ptx):
    return ptx.partition(".entry")[2].partition(")")[0]


def _as_c(function, count):
    def call(*arguments):
        try:
            return int(function(*arguments) or 0)
        except Refused as refusal:
            return int(refusal.args[0])

    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * count)(call)


class FakeBindings:
    def __init__(self, gpus=2, version=CUDA_13_0):
        self.gpus, self.version, self.operations, self.calls = gpus, version, [], Counter()
        self.live = {kind: {} for kind in ("memory", "pinned", "event", "stream", "module")}
        self.room = 2**30
        self.opened = set()
        """The GPUs whose primary context is active."""
        self.peers = set()
        """Pairs of a pool's GPU, and another that may use its memory."""
        self._tails, self._finished = {}, frozenset()
        self._plain, self._homes, self._blocking = {}, {}, set()
        self._captures, self._user_objects = {}, {}
        self._numbers, self._thread = itertools.count(4096), threading.local()
        self._entries = {
            b"cuLaunchKernelEx": _as_c(self._launch, 4),
            b"cuTensorMapEncodeTiled": _as_c(lambda *call: 0, 12),
            b"cuTensorMapEncodeIm2col": _as_c(lambda *call: 0, 15),
            b"cuCtxGetCurrent": _as_c(self._get_current, 1),
            b"cuThreadExchangeStreamCaptureMode": _as_c(self._exchange_mode, 1),
            b"cuEventElapsedTime": _as_c(self._elapsed_time, 3),
            b"cuStreamGetCaptureInfo": _as_c(self._capture_info, 6),
            b"cuStreamIsCapturing": _as_c(self._is_capturing, 2),
            b"cuEventRecord": _as_c(lambda *call: self._status("cuEventRecord", *call), 2),
            b"cuStreamWaitEvent": _as_c(lambda *call: self._status("cuStreamWaitEvent", *call), 3),
        }

    def __getattr__(self, name):
        if not name.startswith("cu") or name == "cuuint64_t":
            return getattr(real, name)

        def call(*arguments):
            if NEEDS.get(name, 0) > self.version:
                raise RuntimeError(f'Function "{name}" not found')
            self.calls[name] += 1
            try:
                if name in UNSAFE_IN_CAPTURE and getattr(self._thread, "mode", 0) != RELAXED:
                    self._ruin(lambda capture: not capture.is_relaxed)
                result = object.__getattribute__(self, f"_{name}")(*arguments)
            except Refused as refusal:
                result = refusal.args[0]
            if isinstance(result, Result):
                return result, None
            return (OK, *result) if type(result) is tuple else (OK, result)

        def without_results(*arguments):
            return call(*arguments)[:1]

        return without_results if name in ("cuEventQuery", "cuStreamQuery") else call

    @property
    def _contexts(self):
        return self._thread.__dict__.setdefault("contexts", [0])

    @property
    def _gpu(self):
        assert self._contexts[-1], "no context is current"
        return self._contexts[-1] - 1

    def _ruin(self, which, status=Result.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED):
        ruined = [capture for capture in [*self._captures.values()] if which(capture)]
        for capture in ruined:
            capture.is_ruined = True
        if ruined:
            raise Refused(status)

    def _blocks_default(self, capture):
        return capture.is_blocking and capture.gpu == self._gpu

    def _stream(self, handle):
        if handle <= 1:
            self._ruin(self._blocks_default, Result.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        elif self.live["stream"][handle] != self._gpu:
            raise Refused(Result.CUDA_ERROR_INVALID_HANDLE)
        return self._gpu, handle * (handle > 1)

    def _uncaptured(self, handle):
        self._ruin(lambda capture: capture is self._captures.get(handle))
        return self._stream(handle)

    def _queue(self, kind, handle, details):
        stream = self._stream(handle)
        if capture := self._captures.get(handle):
            assert kind not in ("allocate", "free"), "a graph would own the memory"
            return capture.operations.append(Operation(kind, stream, frozenset(), details))
        after = self._tails.get(stream, frozenset()) | self._finished
        self._tails[stream] = after | {len(self.operations)}
        self.operations.append(Operation(kind, stream, after, details))

    def _new(self, kind, value):
        self.live[kind][number := next(self._numbers)] = value
        return number

    def _buffer(self, kind, size):
        contents = np.zeros(size + 256, np.uint8)
        self.live[kind][pointer := contents.ctypes.data + 255 & -256] = contents
        return pointer

    def _launch(self, config, function, pointers, extra):
        *sizes, shared, handle = struct.unpack("=7I4xQ", ctypes.string_at(config, 40))
        gpu, ptx = self.live["module"][function]
        if gpu != self._contexts[-1] - 1:
            return Result.CUDA_ERROR_INVALID_HANDLE
        sizes_of = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", _entry(ptx))]
        addresses = (ctypes.c_void_p * len(sizes_of)).from_address(pointers or 0)
        parameters = b""
        for address, size in zip(addresses, sizes_of, strict=True):
            parameters += bytes(-len(parameters) % size) + ctypes.string_at(address, size)
        self._queue(
            "launch", handle, Launched(ptx, (*sizes[:3],), (*sizes[3:],), shared, parameters)
        )
        return 0

    def _status(self, name, *handles):
        return getattr(self, name)(*(handle or 0 for handle in handles))[0]

    def _is_capturing(self, stream, address):
        status, capture = self.cuStreamIsCapturing(stream or 0)
        ctypes.c_int.from_address(address).value = capture or 0
        return status

    def _cuGetProcAddress(self, name, version, flags):
        assert version <= self.version
        return ctypes.cast(self._entries[name], ctypes.c_void_p).value, 0

    def _cuGetErrorString(self, status):
        return status.name.encode()

    def _cuDriverGetVersion(self):
        return self.version

    def _cuDeviceGetCount(self):
        return self.gpus

    def _cuDeviceGetName(self, size, device):
        return b"Stand-in\0"

    def _cuDeviceGet(self, ordinal):
        return ordinal

    def _cuDeviceGetAttribute(self, which, device):
        return ATTRIBUTES.get(which.name.partition("_ATTRIBUTE_")[2], 0)

    _cuFuncGetAttribute = _cuDeviceGetAttribute

    def _cuDevicePrimaryCtxRetain(self, device):
        self.opened.add(device)
        return device + 1

    def _cuDevicePrimaryCtxGetState(self, device):
        return 0, device in self.opened

    def _cuDeviceTotalMem(self, device):
        return self.room

    def _cuDeviceCanAccessPeer(self, device, peer):
        return device != peer

    def _cuCtxGetDevice(self):
        return self._gpu

    def _cuCtxGetCurrent(self):
        return self._contexts[-1]

    def _cuCtxSetCurrent(self, context):
        self._contexts[-1] = context

    def _cuCtxPushCurrent(self, context):
        self._contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self._contexts.pop()

    def _get_current(self, address):
        ctypes.c_uint64.from_address(address).value = self._contexts[-1]
        return 0

    def _exchange_mode(self, address):
        mode = ctypes.c_int.from_address(address)
        mode.value, self._thread.mode = getattr(self._thread, "mode", 0), mode.value

    def _all(self):
        gpu = self._gpu
        return frozenset().union(*(tail for (on, _), tail in self._tails.items() if on == gpu))

    def _cuCtxSynchronize(self):
        self._ruin(lambda capture: capture.gpu == self._gpu)
        self._finished |= self._all()

    def _check_ptx(self, image):
        newest = {CUDA_12_0: b"8.0", CUDA_13_0: b"9.0"}[self.version]
        if (stated := re.search(rb"\.version (\S+)", image)) and stated[1] > newest:
            raise Refused(Result.CUDA_ERROR_UNSUPPORTED_PTX_VERSION)

    def _cuLinkCreate(self, *options):
        return []

    def _cuLinkAddData(self, link, kind, ptx, *rest):
        self._check_ptx(ptx)
        link.append(ctypes.create_string_buffer(ptx))

    def _cuLinkComplete(self, link):
        return ctypes.addressof(link[0]), len(link[0].value)

    def _cuLinkDestroy(self, link):
        link.clear()

    def _cuModuleLoadData(self, image, *options):
        self._check_ptx(image)
        return self._new("module", (self._gpu, image.decode(errors="replace")))

    _cuModuleLoadDataEx = _cuModuleLoadData

    def _cuModuleGetFunction(self, module, name):
        return module

    def _cuModuleUnload(self, module):
        del self.live["module"][module]

    def _cuFuncSetAttribute(self, *arguments):
        pass

    _cuMemPoolSetAttribute = _cuMemPoolTrimTo = _cuFuncSetAttribute

    def _cuMemPoolCreate(self, properties):
        return properties.location.id + 1

    def _cuMemPoolSetAccess(self, pool, descriptions, count):
        self.peers |= {(pool - 1, access.location.id) for access in descriptions}

    def _cuPointerGetAttribute(self, which, pointer):
        return self._homes.get(pointer, Result.CUDA_ERROR_INVALID_VALUE)

    def _cuMemAlloc(self, size):
        self._plain[pointer := next(self._numbers)] = size
        return pointer

    def _cuMemFree(self, pointer):
        if self._plain.pop(pointer, None):
            self._finished |= self._all()
        else:  # it waits for nothing if the memory is a pool's
            details = pointer, len(self.live["memory"].pop(pointer)) - 256
            self.operations.append(Operation("free", (self._gpu, None), self._finished, details))
            self._finished |= {len(self.operations) - 1}

    def _cuMemPoolGetAttribute(self, pool, which):
        return sum(len(buffer) - 256 for buffer in self.live["memory"].values())

    def _cuMemGetInfo(self):
        return self.room - self._cuMemPoolGetAttribute(1, None), self.room

    def _cuMemAllocFromPoolAsync(self, size, pool, stream):
        if size > self._cuMemGetInfo()[0]:
            return Result.CUDA_ERROR_OUT_OF_MEMORY
        self._stream(stream)
        self._homes[pointer := self._buffer("memory", size)] = self._gpu
        # It is kept, so that no two allocations ever have one address.
        self._queue("allocate", stream, (pointer, size, self.live["memory"][pointer]))
        return pointer

    def _cuMemFreeAsync(self, pointer, stream):
        self._stream(stream)
        self._queue("free", stream, (pointer, len(self.live["memory"].pop(pointer)) - 256))

    def _cuMemHostAlloc(self, size, flags):
        return self._buffer("pinned", size)

    def _cuMemFreeHost(self, pointer):
        del self.live["pinned"][pointer]

    def _cuMemsetD8Async(self, pointer, value, size, stream):
        ctypes.memset(pointer, value, size)
        self._queue("clear", stream, (pointer, size))

    def _cuMemcpyAsync(self, target, source, size, stream):
        ctypes.memmove(target, source, size)
        self._queue("copy", stream, (target, source, size))

    def _cuStreamCreate(self, flags):
        stream = self._new("stream", self._gpu)
        if not flags & NON_BLOCKING:
            self._blocking.add(stream)
        return stream

    def _cuStreamDestroy(self, stream):
        del self.live["stream"][stream]

    def _cuStreamGetId(self, stream):
        self._ruin(lambda capture: capture is self._captures.get(stream))
        return stream

    def _cuStreamGetCtx(self, stream):
        return self.live["stream"][stream] + 1

    def _cuStreamIsCapturing(self, stream):
        if stream <= 1 and any(map(self._blocks_default, [*self._captures.values()])):
            return Result.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT  # which leaves the capture alone
        return int(stream in self._captures)

    def _cuStreamSynchronize(self, stream):
        self._finished |= self._tails.get(self._uncaptured(stream), frozenset())

    def _cuStreamQuery(self, stream):
        is_idle = self._tails.get(self._uncaptured(stream), frozenset()) <= self._finished
        return OK if is_idle else Result.CUDA_ERROR_NOT_READY

    def _cuStreamWaitEvent(self, handle, event, flags):
        stream, state = self._stream(handle), self.live["event"][event]
        if state.capture is not (current := self._captures.get(handle)):
            isolation = Result.CUDA_ERROR_STREAM_CAPTURE_ISOLATION
            self._ruin(lambda capture: capture is current or capture is state.capture, isolation)
        self._tails[stream] = self._tails.get(stream, frozenset()) | state.after

    def _cuStreamBeginCapture(self, stream, mode):
        gpu, is_blocking = self.live["stream"][stream], stream in self._blocking
        self._captures[stream] = Capture(next(self._numbers), gpu, is_blocking, mode == RELAXED)

    def _cuStreamEndCapture(self, stream):
        if (capture := self._captures.pop(stream)).is_ruined:
            return Result.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
        return capture

    def _capture_info(self, stream, status, number, graph, dependencies, count):
        for address in (number, graph):
            ctypes.c_uint64.from_address(address).value = self._captures[stream].number

    def _cuUserObjectCreate(self, argument, destructor, count, flags):
        return [ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destructor), argument]

    def _cuGraphRetainUserObject(self, graph, user_object, count, flags):
        self._user_objects.setdefault(graph, []).append(user_object)

    def _cuGraphInstantiate(self, graph, flags):
        return graph.operations

    def _cuGraphDestroy(self, graph):
        for destructor, argument in self._user_objects.pop(graph.number, ()):
            destructor(argument)

    def _cuGraphExecDestroy(self, graph):
        pass

    def _cuGraphLaunch(self, graph, stream):
        for operation in graph:
            self._queue(operation.kind, stream, operation.details)

    def _cuEventCreate(self, flags):
        return self._new("event", EventState(self._gpu))

    def _cuEventDestroy(self, event):
        del self.live["event"][event]

    def _cuEventRecord(self, event, handle):
        if not self._contexts[-1]:
            return Result.CUDA_ERROR_INVALID_CONTEXT
        stream, state = self._stream(handle), self.live["event"][event]
        if state.gpu != self._gpu:
            return Result.CUDA_ERROR_INVALID_HANDLE
        state.after = self._tails.get(stream, frozenset())
        state.capture = self._captures.get(handle)

    def _recorded(self, event):
        state = self.live["event"][event]
        self._ruin(lambda capture: capture is state.capture, Result.CUDA_ERROR_CAPTURED_EVENT)
        return state.after

    def _cuEventQuery(self, event):
        return OK if self._recorded(event) <= self._finished else Result.CUDA_ERROR_NOT_READY

    def _cuEventSynchronize(self, event):
        self._finished |= self._recorded(event)

    def _elapsed_time(self, address, start, end):
        """Each operation takes a millisecond."""
        between = self._recorded(end) - self._recorded(start)
        ctypes.c_float.from_address(address).value = len(between)


def install(monkeypatch, gpus, version):
    """Put a stand-in in the driver's place, with no GPU open."""
    bindings = FakeBindings(gpus, version)
    monkeypatch.setattr(driver, "load", functools.cache(lambda: driver.Driver(bindings)))
    monkeypatch.setattr(driver, "installed_version", lambda: version)
    monkeypatch.setattr(devices, "_gpus", {})
    monkeypatch.setattr(devices, "_default", functools.cache(devices._default.__wrapped__))
    monkeypatch.setattr(startup, "start_gpu", lambda *arguments: None)
    # No thread calls the stand-in behind a test's back. A test can finish the entries itself.
    monkeypatch.setattr(deferred, "ENTRIES", deferred.DeferredEntries())
    monkeypatch.setattr(deferred.ENTRIES, "_start", lambda: None)
    monkeypatch.delenv("TENORITE_DEVICE", raising=False)
    for library in ("torch.cuda", "cupy.cuda"):  # whose streams would be real ones
        monkeypatch.setitem(sys.modules, library, None)
    return bindings


def pose_as_cuda(monkeypatch, torch):
    """Make torch's CPU tensors pass for the stand-in's, whose memory is the host's too."""
    if torch.backends.cuda.is_built():
        pytest.skip("a launch that a real GPU has learned would take these tensors too")
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True), raising=False)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda tensor: 0, raising=False)
    private = torch_private.functions()._replace(current_stream=abs)  # 0 for GPU 0
    monkeypatch.setattr(torch_private, "functions", lambda: private)
    for descriptions in ("_descriptions", "_groups"):  # which later tests must not find
        monkeypatch.setattr(torch_tensors, descriptions, Memo(64))
