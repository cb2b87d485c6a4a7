"""The passes and dialects that users have added. It knows no IR, so a cached launch can ask it."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from tenorite import forks
from tenorite.errors import CompileError

GROUP = "tenorite.extensions"
ADDED = "added"

state: dict[str, tuple["Registration", ...]] = {ADDED: ()}
"""A compiled kernel observes this as it would a global, and so knows when it is out of date."""

_lock = forks.lock()
_entry_points_are_loaded = False
_loading_thread: threading.Thread | None = None
"""The thread that is loading the entry points, which may themselves ask what has been added."""


@dataclass(frozen=True, eq=False)
class Registration:
    """A pass or a dialect that is in force. As a context manager, it lasts until the block ends."""

    _kind: Literal["pass", "dialect"]
    _item: Any
    _point: tuple[Literal["before", "after"], str] | None = None
    _lowering: Mapping[Any, Callable[..., object]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{' '.join([self._kind, self._item.name, *(self._point or ())])}>"

    def remove(self) -> None:
        with _lock:
            state[ADDED] = tuple(each for each in state[ADDED] if each is not self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add(new: Registration) -> Registration:
    """It takes the place of one of the same name, as when a notebook's cell is run again."""
    with _lock:
        key = new._kind, new._item.name
        kept = [new if (each._kind, each._item.name) == key else each for each in added()]
        state[ADDED] = tuple(kept) if new in kept else (*kept, new)
    return new


def added() -> tuple[Registration, ...]:
    global _entry_points_are_loaded, _loading_thread
    with _lock:
        # A load that fails, or whose thread a fork leaves behind, starts again at the next call.
        if not _entry_points_are_loaded and _loading_thread is not threading.current_thread():
            _loading_thread = threading.current_thread()
            try:
                _load_entry_points()
                _entry_points_are_loaded = True
            finally:
                _loading_thread = None
        return state[ADDED]


def passes() -> list[Registration]:
    return [each for each in added() if each._kind == "pass"]


def changes_kernels() -> bool:
    return any(each._point for each in added())


def dialects() -> list[Registration]:
    return [each for each in added() if each._kind == "dialect"]


def import_path() -> list[str]:
    """Return the entries of `sys.path` that imports use. They ignore all but strings."""
    return [entry for entry in sys.path if isinstance(entry, str)]


def _load_entry_points() -> None:
    # Importing importlib.metadata, and asking it, would add tens of milliseconds to every process.
    if not any(map(_may_have_entry_point, folders := import_path())):
        return
    from importlib.metadata import distributions

    # `entry_points()` would read all of sys.path. Of two packages of one name, the first counts.
    names = {dist.name for dist in distributions(path=folders) if GROUP in dist.entry_points.groups}
    packages = (next(iter(distributions(name=name, path=folders)), None) for name in names)
    points = {point for dist in packages if dist for point in dist.entry_points.select(group=GROUP)}
    for each in sorted(points, key=lambda point: (point.name, point.value)):
        try:
            if callable(loaded := each.load()):
                loaded()
        except Exception as error:
            raise CompileError(
                f"the extension '{each.name}' ({each.value}) raised {error!r}",
                f"mend it, or uninstall {each.dist.name if each.dist else 'its package'}",
            ) from error


def _may_have_entry_point(folder: str) -> bool:
    try:
        names = os.listdir(folder or ".")
    except (OSError, ValueError):
        return os.path.isfile(folder)  # an archive
    for name in names:
        if name.endswith((".dist-info", ".egg-info")):
            path = os.path.join(folder, name, "entry_points.txt")
            with suppress(OSError), open(path, "rb") as file:
                if GROUP.encode() in file.read():
                    return True
    return False
