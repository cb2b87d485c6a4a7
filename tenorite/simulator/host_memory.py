"""Finds the size of the host's memory, which is also the simulated device's memory."""

import ctypes
import os
import sys
from contextlib import suppress

_ASSUMED_BYTES = 1 << 34


def physical_bytes() -> int:
    """Return the size of the host's memory, or a guess where the system does not tell."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_uint64()
        if ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes)):
            return kilobytes.value << 10
    else:
        with suppress(AttributeError, ValueError, OSError):
            if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
                return pages * os.sysconf("SC_PAGE_SIZE")
    return _ASSUMED_BYTES
