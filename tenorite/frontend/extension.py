"""A private way to give the frontend more than the kernel language, for the simulator's engine."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tenorite.frontend.values import Value

if TYPE_CHECKING:
    from tenorite.frontend.emitter import Emitter


class Extension:
    """Each method is asked first, and may decline. This one always does."""

    def call(self, e: "Emitter", function: object, args: Sequence[Value]) -> Value | None:
        return None

    def field(self, e: "Emitter", holder: Value, name: str) -> Value | None:
        return None

    def set_field(self, e: "Emitter", holder: Value, name: str, value: Value) -> bool:
        return False
