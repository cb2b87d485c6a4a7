"""The passes and dialects that users have added. It knows no IR, so a cached launch can ask it."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from tenorite.errors import CompileError

GROUP = "tenorite.extensions"
ADDED = "added"

state: dict[str, tuple["Registration", ...]] = {ADDED: ()}
"""A compiled kernel observes this as it would a global, and so knows when it is out of date."""

_lock = threading.RLock()
_entry_points_are_loaded = False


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
    global _entry_points_are_loaded
    with _lock:
        if not _entry_points_are_loaded:
            _entry_points_are_loaded = True
            try:
                _load_entry_points()
            except BaseException:
                _entry_points_are_loaded = False  # or the next compile would do without it
                raise
        return state[ADDED]


def passes() -> list[Registration]:
    return [each for each in added() if each._kind == "pass"]


def changes_kernels() -> bool:
    return any(each._point for each in added())


def dialects() -> list[Registration]:
    return [each for each in added() if each._kind == "dialect"]


def _load_entry_points() -> None:
    # Importing importlib.metadata, and asking it, would add tens of milliseconds to every process.
    if not any(map(_may_have_entry_point, sys.path)):
        return
    from importlib.metadata import entry_points

    for each in sorted(entry_points(group=GROUP), key=lambda each: each.name):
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
    except OSError:
        return os.path.isfile(folder)  # an archive
    for name in names:
        if name.endswith((".dist-info", ".egg-info")):
            path = os.path.join(folder, name, "entry_points.txt")
            with suppress(OSError), open(path, "rb") as file:
                if GROUP.encode() in file.read():
                    return True
    return False
