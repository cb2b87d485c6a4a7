"""Keeps torch.compile out of the runtime."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])


def untraced(function: F) -> F:
    """torch.compile must break its graph here, and not trace the runtime and the compiler."""

    hidden: list[Callable[..., object]] = []

    @wraps(function)
    def outside(*args: object, **kwargs: object) -> object:
        if not hidden:
            if not hasattr(sys.modules.get("torch._dynamo"), "disable"):
                return function(*args, **kwargs)
            hidden.append(sys.modules["torch"].compiler.disable(function))
        return hidden[0](*args, **kwargs)

    outside._on_host_only = True  # type: ignore[attr-defined]
    return cast(F, outside)
