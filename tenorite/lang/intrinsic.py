"""Marks the functions whose meaning the compiler supplies."""

import functools
from collections.abc import Callable
from typing import NoReturn, TypeVar, cast

from tenorite.errors import TenoriteError

F = TypeVar("F", bound=Callable[..., object])


def outside_kernel(name: str) -> NoReturn:
    raise TenoriteError(
        f"{name} has a meaning only inside a kernel; launch one with k[grid, block]"
    )


def intrinsic(declaration: F) -> F:
    """Keep a declaration's signature and docs; calling it on the host is an error."""
    # Users reach these only through other functions.
    is_private = declaration.__module__ == "tenorite.lang.tensor.primitives"

    @functools.wraps(declaration)
    def on_host(*args: object, **kwargs: object) -> NoReturn:
        outside_kernel("this call" if is_private else f"{declaration.__name__}()")

    return cast(F, on_host)
