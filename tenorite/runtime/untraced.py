"""Keeps torch.compile out of the runtime."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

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


def hide(function: Any) -> None:
    """Like `untraced`, at no cost a call. It acts only if torch has been imported."""
    function._torchdynamo_disable = True
    with suppress(KeyError, AttributeError):
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
