"""What kernels print. They leave numbers in a log in host memory, and the host makes the text."""

import ctypes
import sys
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from tenorite import abi, forks
from tenorite.abi.messages import Message

LOG_BYTES = 8 * abi.LOG_WORDS


class Log:
    """One device's. Its memory is taken when the first kernel that prints is loaded."""

    def __init__(self, allocate: Callable[[int], int]) -> None:
        self._allocate, self._lock = allocate, forks.lock()
        self._messages: dict[int, Message] = {}
        self.address = 0

    def register(self, messages: Iterable[Message]) -> None:
        with self._lock:
            self._messages.update({abi.tag_of(each): each for each in messages})
            if self._messages and not self.address:
                address = self._allocate(LOG_BYTES)
                ctypes.memset(address, 0, LOG_BYTES)
                self.address = address

    @property
    def has_entries(self) -> bool:
        return bool(self.address and ctypes.c_uint64.from_address(self.address).value)

    def flush(self) -> None:
        """Print the entries. No kernel may be running."""
        if not self.has_entries:
            return
        with self._lock:
            log = np.ctypeslib.as_array(
                (ctypes.c_uint64 * abi.LOG_WORDS).from_address(self.address)
            )
            taken = int(log[0])
            words = iter(log[1 : taken + 1].tolist())
            log[: taken + 1] = 0
        # An entry that did not fit, or whose thread was stopped first, is still zeros.
        messages = (self._messages[tag] for tag in words if tag in self._messages)
        sys.stdout.write(
            "".join(each.filled([*islice(words, len(each.kinds))]) for each in messages)
        )
        sys.stdout.flush()
        if taken >= abi.LOG_WORDS:
            print(
                "tenorite: kernels printed more than the log holds, and the rest is lost; "
                "print less, or synchronise more often",
                file=sys.stderr,
            )
