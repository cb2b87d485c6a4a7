"""Which device work goes to."""

import threading

from tenorite.runtime.device import Device
from tenorite.runtime.gpu import Gpu

_gpus: dict[int, Gpu] = {}
_lock = threading.Lock()


def gpu(ordinal: int) -> Gpu:
    if ordinal not in _gpus:
        with _lock:
            _gpus[ordinal] = _gpus.get(ordinal) or Gpu(ordinal)
    return _gpus[ordinal]


def current() -> Device:
    """The device for work that no array ties to one."""
    return gpu(0)


def synchronize() -> None:
    """Wait for all queued work. Raises `KernelError` if a kernel has failed a check."""
    for device in dict.fromkeys([current(), *_gpus.values()]):
        device.synchronize()
