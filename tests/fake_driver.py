"""A stand-in for the CUDA driver. It runs no kernel, but knows what precedes what."""

import ctypes
import itertools
import re
import struct
import threading
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from cuda.bindings import driver as real

from tenorite.runtime.foreign import tensors

OK, Result = real.CUresult.CUDA_SUCCESS, real.CUresult

ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MEMORY_POOLS_SUPPORTED": 1,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_DYNAMIC_SHARED_SIZE_BYTES": 48 * 1024,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 * 1024,
}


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


class FakeBindings:
    def __init__(self, gpus=2):
        self.gpus, self.operations, self.calls = gpus, [], Counter()
        self.live = {kind: {} for kind in ("memory", "pinned", "event", "stream", "module")}
        self.room = 2**30
        self._tails, self._finished = {}, frozenset()
        self._numbers, self._thread = itertools.count(4096), threading.local()
        one, four = (ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * n) for n in (1, 4))
        self._entries = {
            b"cuLaunchKernelEx": four(self._launch),
            b"cuCtxGetCurrent": one(self._get_current),
            b"cuThreadExchangeStreamCaptureMode": one(lambda mode: 0),
        }

    def __getattr__(self, name):
        if not name.startswith("cu") or name == "cuuint64_t":
            return getattr(real, name)
        function = object.__getattribute__(self, f"_{name}")

        def call(*arguments):
            self.calls[name] += 1
            result = function(*arguments)
            if isinstance(result, Result):
                return (result,)
            return (
                (OK,)
                if result is None
                else (OK, *result)
                if type(result) is tuple
                else (OK, result)
            )

        return call

    @property
    def _contexts(self):
        return self._thread.__dict__.setdefault("contexts", [0])

    def _stream(self, handle):
        gpu = self._contexts[-1] - 1
        assert gpu >= 0, "no context is current"
        assert handle <= 1 or self.live["stream"][handle] == gpu
        return gpu, handle * (handle > 1)

    def _queue(self, kind, handle, details):
        stream = self._stream(handle)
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
        addresses = (ctypes.c_void_p * len(sizes_of)).from_address(pointers)
        parameters = b""
        for address, size in zip(addresses, sizes_of, strict=True):
            parameters += bytes(-len(parameters) % size) + ctypes.string_at(address, size)
        self._queue(
            "launch", handle, Launched(ptx, (*sizes[:3],), (*sizes[3:],), shared, parameters)
        )
        return 0

    def _cuGetProcAddress(self, name, version, flags):
        return ctypes.cast(self._entries[name], ctypes.c_void_p).value, 0

    def _cuGetErrorString(self, status):
        return status.name.encode()

    def _cuDriverGetVersion(self):
        return 12999  # no real driver, as the version is in the key of what is cached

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
        return device + 1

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

    def _all(self):
        gpu = self._contexts[-1] - 1
        return frozenset().union(*(tail for (on, _), tail in self._tails.items() if on == gpu))

    def _cuCtxSynchronize(self):
        self._finished |= self._all()

    def _cuCtxRecordEvent(self, context, event):
        self.live["event"][event] = self._all()

    def _cuLinkCreate(self, *options):
        return []

    def _cuLinkAddData(self, link, kind, ptx, *rest):
        link.append(ctypes.create_string_buffer(ptx))

    def _cuLinkComplete(self, link):
        return ctypes.addressof(link[0]), len(link[0].value)

    def _cuLinkDestroy(self, link):
        link.clear()

    def _cuModuleLoadData(self, ptx):
        return self._new("module", (self._contexts[-1] - 1, ptx.decode()))

    def _cuModuleGetFunction(self, module, name):
        return module

    def _cuModuleUnload(self, module):
        del self.live["module"][module]

    def _cuFuncSetAttribute(self, *arguments):
        pass

    _cuMemPoolSetAttribute = _cuMemPoolTrimTo = _cuFuncSetAttribute

    def _cuMemPoolCreate(self, properties):
        return 1

    def _cuMemPoolGetAttribute(self, pool, which):
        return sum(len(each) - 256 for each in self.live["memory"].values())

    def _cuMemGetInfo(self):
        return self.room - self._cuMemPoolGetAttribute(1, None), self.room

    def _cuMemAllocFromPoolAsync(self, size, pool, stream):
        if size > self._cuMemGetInfo()[0]:
            return Result.CUDA_ERROR_OUT_OF_MEMORY
        pointer = self._buffer("memory", size)
        # It is kept, so that no two allocations ever have one address.
        self._queue("allocate", stream, (pointer, size, self.live["memory"][pointer]))
        return pointer

    def _cuMemFreeAsync(self, pointer, stream):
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
        return self._new("stream", self._contexts[-1] - 1)

    def _cuStreamDestroy(self, stream):
        del self.live["stream"][stream]

    def _cuStreamGetId(self, stream):
        return stream

    def _cuStreamIsCapturing(self, stream):
        return 0

    def _cuStreamSynchronize(self, stream):
        self._finished |= self._tails.get(self._stream(stream), frozenset())

    def _cuStreamWaitEvent(self, handle, event, flags):
        stream = self._stream(handle)
        self._tails[stream] = self._tails.get(stream, frozenset()) | self.live["event"][event]

    def _cuStreamBeginCapture(self, stream, mode):
        self._thread.capture = len(self.operations), dict(self._tails)

    def _cuStreamEndCapture(self, stream):
        start, self._tails = self._thread.capture
        graph, self.operations[start:] = self.operations[start:], []
        return graph

    def _cuGraphInstantiate(self, graph, flags):
        return graph

    def _cuGraphDestroy(self, graph):
        pass

    _cuGraphExecDestroy = _cuGraphDestroy

    def _cuGraphLaunch(self, graph, stream):
        for operation in graph:
            self._queue(operation.kind, stream, operation.details)

    def _cuEventCreate(self, flags):
        return self._new("event", frozenset())

    def _cuEventDestroy(self, event):
        del self.live["event"][event]

    def _cuEventRecord(self, event, stream):
        self.live["event"][event] = self._tails.get(self._stream(stream), frozenset())

    def _cuEventQuery(self, event):
        return OK if self.live["event"][event] <= self._finished else Result.CUDA_ERROR_NOT_READY


def pose_as_cuda(monkeypatch, torch):
    """Make torch's CPU tensors pass for the stand-in's, whose memory is the host's too."""
    if torch.backends.cuda.is_built():
        pytest.skip("a launch that a real GPU has learned would take these tensors too")
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True), raising=False)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda tensor: 0, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", abs, raising=False)  # 0 for GPU 0
    for descriptions in ("_known", "_groups"):  # which later tests must not find
        monkeypatch.setattr(tensors, descriptions, {})
