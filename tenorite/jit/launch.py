"""A kernel with its launch shape. What a call needs is imported at the first call."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from types import MethodType
from typing import TYPE_CHECKING, Any

from tenorite.errors import LaunchError
from tenorite.jit import warmup
from tenorite.runtime.entry_point import entry_point
from tenorite.runtime.launch_config import GRID, LaunchConfig

if TYPE_CHECKING:
    from tenorite.jit.kernel import Kernel
    from tenorite.runtime.resources import Resources
    from tenorite.runtime.streams import StreamArg

Launcher = Callable[..., None]
"""It takes the `Launch`, then the call's arguments."""


@cache
def _dispatch() -> Any:
    return import_module("tenorite.jit.dispatch")


def _no_shortcut(launch: "Launch", /, *args: object, **kwargs: object) -> None:
    launch._search(args, kwargs)


class Launch:
    """Call it with the kernel's arguments, as often as you like."""

    __slots__ = ("_grid", "_kernel", "_key", "_shape", "_shortcut", "_stream")

    def __init__(self, kernel: "Kernel", shape: LaunchConfig, stream: "StreamArg" = None) -> None:
        self._kernel, self._shape, self._stream = kernel, shape, stream
        x, y, z = shape.grid
        self._grid = GRID.pack(x, y, z)
        self._key = shape[1:], x * y * z == 0, y == z == 1, shape.is_small
        """Equal for shapes that pass the same checks, and take the same kernel."""
        self._shortcut = MethodType(kernel._latest.get(self._key, _no_shortcut), self)

    def __repr__(self) -> str:
        return f"<launch of {self._kernel.__name__}[{self._shape.grid}, {self._shape.block}]>"

    def __reduce__(self) -> tuple[object, ...]:
        if isinstance(self._stream, int):
            raise LaunchError("a stream belongs to its process, and cannot be pickled or copied")
        return Launch, (self._kernel, self._shape, self._stream)

    if TYPE_CHECKING:

        def __call__(self, /, *args: object, **kwargs: object) -> None: ...

    @entry_point
    def _search(self, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        warmup.before_launch(self._kernel._function, (*args, *kwargs.values()))
        if shortcut := self._kernel._shortcuts.find(self, args, kwargs):
            self._take(shortcut)
            return shortcut(self, *args, **kwargs)
        return self._launch(args, kwargs, learn=True)

    @entry_point
    def _launch(self, args: Sequence[object], kwargs: Mapping[str, object], learn: bool) -> None:
        if shortcut := _dispatch().launch(self, args, kwargs, learn):
            self._take(shortcut)

    def _take(self, shortcut: Launcher) -> None:
        if len(latest := self._kernel._latest) > 1024:
            latest.clear()
        latest[self._key] = shortcut
        self._shortcut = MethodType(shortcut, self)

    @entry_point
    def resources(self, /, *args: object, **kwargs: object) -> "Resources":
        """What this launch would take with these arguments. It compiles, but runs nothing."""
        found: Resources = _dispatch().resources(self, args, kwargs)
        return found


# Calling a launch calls what is in that slot, with no frame of Python's in between.
Launch.__call__ = vars(Launch)["_shortcut"]  # type: ignore[method-assign]
