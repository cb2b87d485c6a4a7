"""Launchers: generated functions, each of which repeats a launch that the full path has made.

A launcher makes no decisions. It reads a key from the arguments (binder.py), which holds all that
the full path's decisions depend on. If the key is the one that it was generated for, and the
kernel's guards hold, it packs the new values and calls the driver (launcher.py).

queues       chooses and orders streams other than the default one
small_hosts  stages small NumPy arrays
shortcut     takes a hot launcher's tensors to the machine code of native.ll, by way of sender.py

Any other hot launcher uses that machine code only to call the driver.
"""

from collections.abc import Callable
from enum import Enum, auto

Launcher = Callable[..., None]
"""A launcher takes the `Launch`, and then the call's arguments."""


class MissReason(Enum):
    """Why a launcher has not made a launch."""

    OTHER_KEY = auto()
    """The arguments do not have its key. Another launcher of the kernel may suit them."""
    STALE = auto()
    """A guard has failed, so the kernel must be compiled again and the launcher replaced."""
    UNUSUAL = auto()
    """The launcher is still good, but this launch needs more: a capture is under way, say."""
