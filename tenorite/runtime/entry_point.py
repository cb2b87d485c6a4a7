"""The decorator of the functions by which users' code enters the runtime."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import TypeVar, cast

from tenorite import config, errors
from tenorite.runtime import torch_private

F = TypeVar("F", bound=Callable[..., object])

_OUR_FILES = os.path.join(os.path.dirname(errors.__file__), ""), "<tenorite"
_USERS_MISTAKES = errors.CompileError, errors.KernelError, errors.LaunchError


def entry_point(function: F) -> F:
    """Keep torch.compile from tracing into a function, and our frames out of users' mistakes."""
    untraced: list[Callable[..., object]] = []

    @wraps(function)
    def enter(*args: object, **kwargs: object) -> object:
        if not untraced and torch_private.is_compiler_loaded():
            untraced.append(sys.modules["torch"].compiler.disable(function))
        try:
            return (untraced[0] if untraced else function)(*args, **kwargs)
        except _USERS_MISTAKES as error:
            _drop_our_frames(error)
            raise

    enter._on_host_only = True  # type: ignore[attr-defined]
    return cast(F, enter)


def _drop_our_frames(error: BaseException) -> None:
    """Leave only the user's frames, in an error and in those that Python would print with it.

    Such an error has its own place and chain of calls, which the compiler's frames would bury.
    """
    wants_all = config.FULL_TRACEBACK.is_on()
    if wants_all or isinstance(error, errors.CompilerCrash):
        return
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.__traceback__ = _users_frames(link.__traceback__)
        link = link.__cause__ or link.__context__


def _users_frames(entry: TracebackType | None) -> TracebackType | None:
    theirs = []
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(_OUR_FILES):
            theirs.append(entry)
        entry = entry.tb_next
    for kept in reversed(theirs):
        entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    return entry
