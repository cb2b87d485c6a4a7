"""The parts of the user's files that a kernel was made from."""

import ast
import linecache
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tenorite.capture import source
from tenorite.errors import Location

_CONTEXT = 2


class Excerpt(NamedTuple):
    file: str
    lines: Sequence[str]
    """All of them: the highlighter must see where a string starts."""
    shown: list[int]


def excerpts(places: Iterable[Location]) -> list[Excerpt]:
    """Only the functions around those places, as a page may be sent to someone else."""
    used: dict[str, set[int]] = {}
    for each in places:
        used.setdefault(each.file, set()).add(each.line)
    found = []
    for file, numbers in used.items():
        lines = [] if "\0" in file else source.lines_compiled(file) or linecache.getlines(file)
        found.append(Excerpt(file, lines, sorted(_around(numbers, lines))))
    return found


def _around(numbers: Collection[int], lines: Sequence[str]) -> set[int]:
    try:
        nodes = [*ast.walk(ast.parse("".join(lines)))]
    except (SyntaxError, ValueError, RecursionError):
        nodes = []
    spans = [
        range(_first_line(each), (each.end_lineno or each.lineno) + 1)
        for each in nodes
        if isinstance(each, ast.FunctionDef | ast.Lambda)
    ]
    shown = set(numbers)
    for number in numbers:
        near = range(max(number - _CONTEXT, 1), min(number + _CONTEXT, len(lines)) + 1)
        innermost = min((each for each in spans if number in each), key=len, default=near)
        shown.update(innermost)
    return shown


def _first_line(function: ast.FunctionDef | ast.Lambda) -> int:
    return min(each.lineno for each in (function, *getattr(function, "decorator_list", ())))
