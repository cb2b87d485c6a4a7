"""Maps a host function to the handler that compiles its calls."""

from collections.abc import Callable
from typing import TypeVar

from tenorite.frontend.core.values import Value

Handler = Callable[..., Value]
"""Takes the emitter, then a value for each argument."""

H = TypeVar("H", bound=Handler)


class Handlers:
    def __init__(self, plain: bool = True) -> None:
        self.plain = plain
        """Whether the arguments go through `Emitter.plain` first."""
        self.table: dict[object, tuple[Handler, bool]] = {}

    def __call__(self, *functions: object, plain: bool = True) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.table.update(dict.fromkeys(functions, (handler, plain and self.plain)))
            return handler

        return register
