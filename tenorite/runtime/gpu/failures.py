"""The error records of one device, in host memory that its kernels can write."""

import ctypes
import threading
from collections.abc import Callable

from tenorite import abi

_PAGE = 1 << 16


class Failures:
    """Each kernel has a record. All share one claim word, so a launch has only that to look at."""

    def __init__(self, allocate: Callable[[int], int], wait: Callable[[], None]) -> None:
        self._allocate, self._wait = allocate, wait
        self._lock = threading.RLock()
        self._free: list[int] = []
        self._owners: dict[int, tuple[str, abi.Interface]] = {}
        self.claim = ctypes.c_uint64.from_address(self._take())
        self.claim.value = 0

    @property
    def possible(self) -> bool:
        return bool(self._owners)

    def _take(self) -> int:
        if not self._free:
            page, size = self._allocate(_PAGE), abi.RECORD.size
            self._free += range(page, page + _PAGE - size, size)
        return self._free.pop()

    def record_for(self, kernel: str, interface: abi.Interface) -> int:
        with self._lock:
            record = self._take()
            self._owners[record] = kernel, interface
        ctypes.c_uint64.from_address(record).value = ctypes.addressof(self.claim)
        return record

    def release(self, record: int) -> None:
        """Its kernel has finished for good."""
        with self._lock:
            if record != self.claim.value:
                del self._owners[record]
                self._free.append(record)

    def raise_any(self) -> None:
        if not self.claim.value:
            return
        with self._lock:
            # The record may be half written, and more threads may be about to fail.
            self._wait()
            if record := self.claim.value:
                kernel, interface = self._owners[record]
                error = interface.failure(kernel, ctypes.string_at(record, abi.RECORD.size))
                self.claim.value = 0
                raise error
