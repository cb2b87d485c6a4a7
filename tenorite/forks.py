"""Keeps Tenorite usable in a process that is forked while other threads are inside it.

Only the forking thread survives in the child. A lock that another thread held would stay locked
there, so the child resets it. Work that the child must not see half done, such as an import, delays
the fork until it has ended. A fork never waits for a whole compile or a launch.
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

_MAX_WAIT_SECONDS = 30
"""A fork goes ahead after this long, in case the other thread is waiting for the forking one."""
_POLL_SECONDS = 0.005

_locks: WeakSet[threading.RLock] = WeakSet()
_awaited_locks: list[threading.RLock] = []
_held_by_thread: dict[int, ExitStack] = {}
"""The locks that each forking thread holds until its fork is over."""


def lock() -> threading.RLock:
    """Create a reentrant lock that is released in a child, unless the forking thread holds it."""
    _locks.add(new_lock := threading.RLock())
    return new_lock


def block_forks_on(lock: threading.RLock) -> threading.RLock:
    """Make every later fork wait for a lock, which must only ever be held briefly."""
    _awaited_locks.append(lock)
    return lock


def after_fork_in_child(callback: Callable[[], None]) -> None:
    """Call a function in the child after each fork, on hosts that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


_spawn_lock = block_forks_on(lock())


def spawn(command: Sequence[str | os.PathLike[str]], **options: Any) -> Popen[Any]:
    """Start a program, as `subprocess.Popen` does, while no thread can fork.

    A child that was forked meanwhile would keep the program's ends of its pipes open, so reading
    from them would not end until that child did.
    """
    from subprocess import Popen  # here, to keep `import tenorite` fast

    with _spawn_lock:
        return Popen(command, **options)


def run(command: Sequence[str | os.PathLike[str]], stdin: Any = None) -> CompletedProcess[str]:
    """Run a program to completion, and collect its output as text.

    `stdin` must be a file. A forked child would keep a pipe open, and the program would wait on it.
    """
    from subprocess import PIPE, CompletedProcess

    streams = {"stdin": stdin, "stdout": PIPE, "stderr": PIPE}
    with spawn(command, **streams, encoding="utf-8", errors="replace") as process:
        try:
            output, errors = process.communicate()
        except BaseException:
            process.kill()
            raise
    return CompletedProcess(command, process.returncode, output, errors)


def _is_importing_for_tenorite(frame: FrameType | None) -> bool:
    """Return whether a stack is importing a Tenorite module, or a module that Tenorite asked for.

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


def _try_to_block_threads() -> ExitStack | None:
    """Take all the locks that a fork needs, or none, so that lock order cannot cause a deadlock."""
    with ExitStack() as held:
        for awaited_lock in [*_awaited_locks]:
            if not awaited_lock.acquire(timeout=_POLL_SECONDS):
                return None
            held.callback(awaited_lock.release)
        # No import starts without the global import lock. Python resets that one in a child, but
        # not the lock of a module that is being imported.
        _imp.acquire_lock()
        held.callback(_imp.release_lock)
        stacks = sys._current_frames()
        del stacks[threading.get_ident()]
        return None if any(map(_is_importing_for_tenorite, stacks.values())) else held.pop_all()


def _before_fork() -> None:
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while time.monotonic() < deadline:
        if held := _try_to_block_threads():
            _held_by_thread[threading.get_ident()] = held
            return
        time.sleep(_POLL_SECONDS)


def _unblock_threads() -> None:
    if held := _held_by_thread.pop(threading.get_ident(), None):
        held.close()


def _reset_locks() -> None:
    _unblock_threads()
    for inherited in [*_locks]:
        if inherited.acquire(blocking=False):
            inherited.release()
        else:
            inherited._at_fork_reinit()  # type: ignore[attr-defined]
    if sys.version_info < (3, 12):
        _reset_cached_property_locks()


def _reset_cached_property_locks() -> None:
    """Replace the lock that Python 3.11 holds while it computes a `cached_property`."""
    for name, module in [*sys.modules.items()]:
        if name.startswith("tenorite.") and module is not None:
            for cls in vars(module).values():
                for member in vars(cls).values() if issubclass(type(cls), type) else ():
                    if type(member) is functools.cached_property:
                        vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_unblock_threads, after_in_child=_reset_locks
    )
