"""Recovers the text of code that was compiled from a string before Tenorite was imported.

Code that is still running at that import has a text that can be proved its own: the argument of
`python -c`, or the variable that its caller gave to `exec`. For other code there are only guesses.
"""

import __future__

import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType

from tenorite.capture import string_sources


def note_running() -> None:
    """Record the text of each string that is being run now."""
    found: dict[CodeType, str] = {}  # one text may hold the `exec` of the next
    for innermost in sys._current_frames().values():
        for frame in _outermost_first(innermost):
            code = frame.f_code
            if code.co_name != "<module>" or not (frame.f_back or code.co_filename == "<string>"):
                continue
            given = _given_to_exec(frame.f_back, found) if frame.f_back else _commands()
            if text := next((guess for guess in given if _compiles_to(guess, code)), None):
                string_sources.note(code, text)
                found[code] = text


def guesses(function: FunctionType) -> Iterator[str]:
    """Yield the strings in global variables that might have defined a function."""
    name = function.__code__.co_name
    word = "lambda" if name == "<lambda>" else name
    scopes = [
        function.__globals__,
        *(frame.f_globals for frame in _outermost_first(sys._getframe())),
    ]
    distinct = {id(scope): scope for scope in scopes}.values()
    values = [value for scope in distinct for value in [*scope.values()]]
    for value in (*_commands(), *values):
        if type(value) is str and word in value and ("def" in value or "lambda" in value):
            yield value


def _outermost_first(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _commands() -> Iterator[str]:
    """Yield the arguments of Python that may be the text of `-c`; the true one comes first."""
    import textwrap

    for argument in sys.orig_argv[1:]:
        text = argument.partition("c")[2] if argument.startswith("-") else argument
        yield textwrap.dedent(text) if sys.version_info >= (3, 14) else text


def _given_to_exec(caller: FrameType, found: dict[CodeType, str]) -> Iterator[str]:
    """Yield the text of the call that a frame is making, if that is a variable or a literal."""
    code = caller.f_code
    package = str(caller.f_globals.get("__name__")).partition(".")[0]
    if "exec" not in code.co_names or package in sys.stdlib_module_names:
        return
    import ast
    import linecache

    own = (
        found.get(code)
        or string_sources.text_of(code)
        or "".join(linecache.getlines(code.co_filename))
    )
    _, end_line, _, end_column = [*code.co_positions()][caller.f_lasti // 2]
    try:
        with warnings.catch_warnings(action="ignore"):
            calls = [node for node in ast.walk(ast.parse(own)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError):
        return
    for call in calls:
        if (call.end_lineno, call.end_col_offset) == (end_line, end_column):
            match call:
                case ast.Call(ast.Name("exec"), [ast.Call(ast.Name("compile"), [given, *_]), *_]):
                    pass
                case ast.Call(ast.Name("exec"), [given, *_]):
                    pass
                case _:
                    continue
            if isinstance(given, ast.Name):
                value = caller.f_locals.get(given.id, caller.f_globals.get(given.id))
            else:
                value = getattr(given, "value", None)
            if isinstance(value, str):
                yield value


def _compiles_to(text: str, code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled: CodeType = compile(text, code.co_filename, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return compiled == code


note_running()
