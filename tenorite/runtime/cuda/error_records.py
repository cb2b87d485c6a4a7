"""The records in host memory to which a GPU's kernels write their failed checks."""

import ctypes
from collections.abc import Callable

from tenorite import abi, forks
from tenorite.errors import DriverError, KernelError
from tenorite.runtime.interface import Memory

_PAGE = 1 << 16
_ABORTS = "CUDA_ERROR_LAUNCH_FAILED", "CUDA_ERROR_ILLEGAL_INSTRUCTION"
_FAULTS = (
    *_ABORTS,
    "CUDA_ERROR_ASSERT",
    "CUDA_ERROR_HARDWARE_STACK_ERROR",
    "CUDA_ERROR_ILLEGAL_ADDRESS",
    "CUDA_ERROR_INVALID_ADDRESS_SPACE",
    "CUDA_ERROR_INVALID_PC",
    "CUDA_ERROR_LAUNCH_TIMEOUT",
    "CUDA_ERROR_MISALIGNED_ADDRESS",
)
_TRAP_HINT = (
    "the kernel's threads depend on one another, so it had to be aborted, and this process can no "
    "longer use the GPU; the simulator finds the same fault safely"
)


class ErrorRecords:
    """Each kernel has a record. The first to fail puts its record's address in the `claim` word.

    So a launch has only that one word to look at.
    """

    def __init__(self, pin: Callable[[int], Memory], wait: Callable[[], None]) -> None:
        self._pin, self._wait, self._lock = pin, wait, forks.lock()
        self._pages: list[Memory] = []
        self._free: list[int] = []
        self._owners: dict[int, tuple[str, abi.Interface]] = {}
        self.claim = ctypes.c_uint64.from_address(self._new_record())
        self.claim.value = 0
        self.has_reported_fault = False
        """Whether the program has been given an error that ends all work in the context."""

    def _new_record(self) -> int:
        if not self._free:
            self._pages.append(page := self._pin(_PAGE))
            self._free += range(page.pointer, page.pointer + _PAGE, abi.RECORD.size)[:-1]
        return self._free.pop()

    def record_for(self, kernel: str, interface: abi.Interface) -> int:
        with self._lock:
            record = self._new_record()
            self._owners[record] = kernel, interface
        ctypes.c_uint64.from_address(record).value = ctypes.addressof(self.claim)
        return record

    def release(self, record: int) -> None:
        """Reuse the record of a kernel that will never run again, unless it holds a failure."""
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
            if error := self._collect():
                raise error

    def explain(self, error: DriverError) -> None:
        """If a driver's error is from a kernel that trapped on a failed check, raise that."""
        self.has_reported_fault |= error.code in _FAULTS
        if error.code in _ABORTS and (failure := self._collect()):
            failure.hint = _TRAP_HINT
            raise failure from None

    def _collect(self) -> KernelError | None:
        with self._lock:
            if not (record := self.claim.value):
                return None
            kernel, interface = self._owners[record]
            self.claim.value = 0
            return interface.failure(kernel, ctypes.string_at(record, abi.RECORD.size))
