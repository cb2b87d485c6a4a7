"""Recovers the text of code that was compiled from a string before Tenorite was imported.

If the code is still running at that import, its text can be found and verified: it is the argument
of `python -c`, or the variable that the caller passed to `exec`. For other code there are only
guesses, which `source` checks against the bytecode.
"""

import __future__

import sys
import warnings
from collections.abc import Iterator
from itertools import chain
from types import CodeType, FrameType, FunctionType

from tenorite.capture import string_sources


def _record_running_strings() -> None:
    """Record the text of each string that is being run now."""
    texts: dict[CodeType, str] = {}  # one text may hold the `exec` of the next
    for innermost in sys._current_frames().values():
        for frame in _outermost_first(innermost):
            code = frame.f_code
            if code.co_name != "<module>" or not (frame.f_back or code.co_filename == "<string>"):
                continue
            options = _exec_argument(frame.f_back, texts) if frame.f_back else _command_line_texts()
            if text := next((guess for guess in options if _compiles_to(guess, code)), None):
                string_sources.record(code, text)
                texts[code] = text


def guesses(function: FunctionType) -> Iterator[str]:
    """Yield the strings in global variables that might have defined a function."""
    word = function.__code__.co_name.strip("<>")  # a lambda's name is "<lambda>"
    callers = (frame.f_globals for frame in _outermost_first(sys._getframe()))
    scopes = {id(scope): [*scope.values()] for scope in (function.__globals__, *callers)}
    for value in chain(_command_line_texts(), *scopes.values()):
        if type(value) is str and word in value and ("def" in value or "lambda" in value):
            yield value


def _outermost_first(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _command_line_texts() -> Iterator[str]:
    """Yield the interpreter's arguments that may be the text of `-c`. The real one comes first."""
    import textwrap  # here, to keep `import tenorite` fast

    for argument in sys.orig_argv[1:]:
        text = argument.partition("c")[2] if argument.startswith("-") else argument
        yield textwrap.dedent(text) if sys.version_info >= (3, 14) else text


def _exec_argument(caller: FrameType, texts: dict[CodeType, str]) -> Iterator[str]:
    """Yield the text that a frame is now passing to `exec`, if that is a variable or a literal."""
    code = caller.f_code
    package = str(caller.f_globals.get("__name__")).partition(".")[0]
    if "exec" not in code.co_names or package in sys.stdlib_module_names:
        return
    import ast  # here, to keep `import tenorite` fast
    import linecache

    caller_text = texts.get(code) or string_sources.text_of(code)
    _, end_line, _, end_column = [*code.co_positions()][caller.f_lasti // 2]
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(caller_text or "".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                ast.Name("exec"), [ast.Call(ast.Name("compile"), [arg, *_]) | arg, *_]
            ) if (node.end_lineno, node.end_col_offset) == (end_line, end_column):
                if isinstance(arg, ast.Name):
                    value = caller.f_locals.get(arg.id, caller.f_globals.get(arg.id))
                else:
                    value = getattr(arg, "value", None)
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


_record_running_strings()
