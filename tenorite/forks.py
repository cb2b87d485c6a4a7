"""Keeps Tenorite usable in a process that is forked while other threads are inside it.

Only the forking thread lives on in the child. A lock that another thread held would stay locked
there, so the child frees it. Work that must not be seen half done, such as an import, holds the
fork back until it has ended. A fork never waits for a whole compile or a launch.
"""

from __future__ import annotations

import _imp
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import FrameType
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

if TYPE_CHECKING:
    from subprocess import CompletedProcess, Popen

_PATIENCE = 30
"""The most seconds that a fork waits, in case the other thread is waiting for the forking one."""
_POLL = 0.005

_locks: WeakSet[threading.RLock] = WeakSet()
_awaited: list[threading.RLock] = []
_held: dict[int, ExitStack] = {}
"""The locks that each forking thread holds until its fork is over."""


def lock() -> threading.RLock:
    """Make a reentrant lock that a child finds free, unless the forking thread holds it."""
    _locks.add(made := threading.RLock())
    return made


def awaited(brief_lock: threading.RLock) -> threading.RLock:
    """Make every fork wait for this lock, for the rest of the process's life."""
    _awaited.append(brief_lock)
    return brief_lock


def in_child(repair: Callable[[], None]) -> None:
    """Call a function in the child after each fork, on hosts that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


_spawning = awaited(lock())


def spawn(command: Sequence[str | os.PathLike[str]], **options: Any) -> Popen[Any]:
    """Start a program, as `subprocess.Popen` does.

    A child forked meanwhile would keep the program's ends of its pipes open, and reading them would
    not end until that child did.
    """
    from subprocess import Popen

    with _spawning:
        return Popen(command, **options)


def run(command: Sequence[str | os.PathLike[str]], stdin: Any = None) -> CompletedProcess[str]:
    """Run a program to its end, and collect its output as text.

    Its input must be a file: a forked child would keep a pipe open, and the program waiting.
    """
    from subprocess import PIPE, CompletedProcess

    streams = {"stdin": stdin, "stdout": PIPE, "stderr": PIPE}
    with spawn(command, **streams, encoding="utf-8", errors="replace") as program:
        try:
            output, errors = program.communicate()
        except BaseException:
            program.kill()
            raise
    return CompletedProcess(command, program.returncode, output, errors)


def _imports_for_us(frame: FrameType | None) -> bool:
    """Return whether a thread is importing this package's code, or a module that it asked for.

    A user's module that launches kernels while it is being imported is neither.
    """
    is_inside_import = False
    while frame:
        module = str(frame.f_globals.get("__name__"))
        is_inside_import |= module in ("importlib._bootstrap", "_frozen_importlib")
        if module.partition(".")[0] == "tenorite":
            if is_inside_import or frame.f_code.co_name == "<module>":
                return True
        frame = frame.f_back
    return False


def _try_to_hold_others() -> ExitStack | None:
    """Take every lock that a fork needs, or none of them, so that their order cannot matter."""
    with ExitStack() as held:
        for brief_lock in [*_awaited]:
            if not brief_lock.acquire(timeout=_POLL):
                return None
            held.callback(brief_lock.release)
        # Python frees this lock in a child, but not those of modules. No import starts without it.
        _imp.acquire_lock()
        held.callback(_imp.release_lock)
        stacks = sys._current_frames()
        del stacks[threading.get_ident()]
        return None if any(map(_imports_for_us, stacks.values())) else held.pop_all()


def _before_fork() -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        if held := _try_to_hold_others():
            _held[threading.get_ident()] = held
            return
        time.sleep(_POLL)


def _release_others() -> None:
    if held := _held.pop(threading.get_ident(), None):
        held.close()


def _free_locks() -> None:
    _release_others()
    for inherited in [*_locks]:
        if inherited.acquire(blocking=False):
            inherited.release()
        else:
            inherited._at_fork_reinit()  # type: ignore[attr-defined]
    if sys.version_info < (3, 12):
        _free_cached_properties()


def _free_cached_properties() -> None:
    """Replace the lock that Python 3.11 holds while it computes a `cached_property`."""
    for name, module in [*sys.modules.items()]:
        if name.startswith("tenorite.") and module is not None:
            for value in vars(module).values():
                for member in vars(value).values() if issubclass(type(value), type) else ():
                    if type(member) is functools.cached_property:
                        vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_release_others, after_in_child=_free_locks
    )
