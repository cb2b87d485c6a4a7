"""Keeps the text of code that is compiled from a string, by `exec`, `eval` or `compile`.

Python discards such a text as soon as it has compiled it. An audit hook would see it, but would
permanently slow every `id()` call in the process. So these three builtins are wrapped instead, and
nothing else pays. A text lives as long as the code that was compiled from it.
"""

import __future__

import builtins
import functools
import sys
from collections.abc import Callable
from importlib import _bootstrap, _bootstrap_external
from importlib.util import decode_source
from types import CodeType, FrameType
from typing import Any
from weakref import ref

_FUTURES = sum({getattr(__future__, name).compiler_flag for name in __future__.all_feature_names})
"""The compiler flags of all `__future__` imports."""
_IGNORED_PACKAGES = sys.stdlib_module_names - {"codeop"} | {"tenorite"}
"""The packages whose generated code is never a user's. `codeop` compiles for consoles."""

_compile, _exec, _eval = compile, exec, eval
_texts: dict[int, tuple[str, ref[CodeType]]] = {}
"""The text of each function's code, by the code's id. The weak reference removes its own entry."""


def text_of(code: CodeType) -> str | None:
    """Return the string that a function's code was compiled from, if that was seen."""
    entry = _texts.get(id(code))
    return entry[0] if entry else None


def record(code: CodeType, text: str) -> None:
    """Record that the functions inside some code were compiled from this text."""
    for inner in code.co_consts:
        if type(inner) is CodeType:
            record_function(inner, text)


def record_function(code: CodeType, text: str) -> None:
    """Record that a function's code, and all the code inside it, was compiled from this text."""
    # The callback is passed the reference, which `pop` accepts as its default.
    _texts[id(code)] = text, ref(code, functools.partial(_texts.pop, id(code)))
    record(code, text)


def _record_if_users(caller: FrameType | None, code: object, source: object) -> None:
    """Record the source of code that defines functions, unless an ignored package compiled it."""
    if type(code) is not CodeType or CodeType not in map(type, code.co_consts):
        return
    if caller and str(caller.f_globals.get("__name__")).partition(".")[0] in _IGNORED_PACKAGES:
        return
    if isinstance(source, str):
        record(code, source)
    elif isinstance(source, bytes | bytearray):
        try:
            record(code, decode_source(source))
        except UnicodeError:  # Python lets a comment hold any bytes
            return


def _drop_own_frame(error: BaseException) -> None:
    """Make an error's traceback what the builtin's would be. A bare `raise` adds no frame."""
    if error.__traceback__:
        error.__traceback__ = error.__traceback__.tb_next


@functools.wraps(_compile)
def _recording_compile(
    source: Any,
    filename: Any,
    mode: str,
    flags: int = 0,
    dont_inherit: bool = False,
    *args: Any,
    **kwargs: Any,
) -> Any:
    caller = sys._getframe().f_back
    if caller and caller.f_globals.get("__name__") == "bdb":
        # The debugger is about to run this code, and would stop in our wrapper first.
        caller.f_globals.update({"exec": _exec, "eval": _eval})
    try:
        if caller and not dont_inherit:
            flags |= caller.f_code.co_flags & _FUTURES
        code = _compile(source, filename, mode, flags, True, *args, **kwargs)
    except BaseException as error:
        _drop_own_frame(error)
        raise
    _record_if_users(caller, code, source)
    return code


def _wrap_runner(run: Callable[..., Any], mode: str) -> Callable[..., Any]:
    """Wrap `exec` or `eval`, which take their default scopes and future flags from the caller."""

    @functools.wraps(run)
    def wrapper(source: Any, /, globals: Any = None, locals: Any = None, **kwargs: Any) -> Any:
        try:
            if globals is None or type(source) is not CodeType:
                try:
                    caller = sys._getframe(1)
                except ValueError:  # there is no caller: this is the first function of a thread
                    caller = None
                if globals is None and caller:
                    globals = caller.f_globals
                    locals = _locals_of(caller) if locals is None else locals
                if isinstance(source, (str, bytes)):
                    flags = caller.f_code.co_flags & _FUTURES if caller else 0
                    text = _strip_indent(source) if mode == "eval" else source
                    source = _compile(text, "<string>", mode, flags, True)
                    _record_if_users(caller, source, text)
            return run(source, globals, locals, **kwargs)
        except BaseException as error:
            _drop_own_frame(error)
            raise

    return wrapper


def _strip_indent(source: str | bytes) -> str | bytes:
    return str.lstrip(source, " \t") if isinstance(source, str) else bytes.lstrip(source, b" \t")


def _locals_of(frame: FrameType) -> Any:
    """Return what `locals()` gives in a frame. From 3.13 on, `f_locals` would write through."""
    scope = frame.f_locals
    return scope.copy() if type(scope).__name__ == "FrameLocalsProxy" else scope


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """Makes a wrapper act as a builtin does: it is no method in a class, and pickles by name."""

    def __reduce__(self) -> str:
        return self.__name__


_WRAPPERS: Any = _recording_compile, _wrap_runner(_exec, "exec"), _wrap_runner(_eval, "eval")

# Imports keep the real builtins: warnings and tracebacks count on the frames of the import system.
vars(_bootstrap).setdefault("exec", _exec)
vars(_bootstrap_external).setdefault("exec", _exec)
vars(_bootstrap_external).setdefault("compile", _compile)
vars(builtins).update({wrapper.__name__: _Builtin(wrapper) for wrapper in _WRAPPERS})
