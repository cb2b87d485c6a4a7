"""Selects the parts of the user's files that a kernel was compiled from."""

import ast
import linecache
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tenorite.capture import source
from tenorite.errors import Location

_CONTEXT_LINES = 2


class Excerpt(NamedTuple):
    file: str
    lines: Sequence[str]
    """Every line of the file, because the highlighter must see where a string starts."""
    shown: list[int]
    """The numbers of the lines to show."""


def excerpts(locations: Iterable[Location]) -> list[Excerpt]:
    """Return only the functions that contain these locations, as a page may be shared."""
    used: dict[str, set[int]] = {}
    for site in locations:
        used.setdefault(site.file, set()).add(site.line)
    result = []
    for file, numbers in used.items():
        lines = [] if "\0" in file else source.last_compiled_lines(file) or linecache.getlines(file)
        result.append(Excerpt(file, lines, sorted(_lines_to_show(numbers, lines))))
    return result


def _lines_to_show(numbers: Collection[int], lines: Sequence[str]) -> set[int]:
    try:
        nodes = [*ast.walk(ast.parse("".join(lines)))]
    except (SyntaxError, ValueError, RecursionError):
        nodes = []
    spans = [
        range(_first_line(node), (node.end_lineno or node.lineno) + 1)
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    ]
    shown = set(numbers)
    for number in numbers:
        near = range(max(number - _CONTEXT_LINES, 1), min(number + _CONTEXT_LINES, len(lines)) + 1)
        innermost = min((span for span in spans if number in span), key=len, default=near)
        shown.update(innermost)
    return shown


def _first_line(function: ast.FunctionDef | ast.Lambda) -> int:
    return min(node.lineno for node in (function, *getattr(function, "decorator_list", ())))
