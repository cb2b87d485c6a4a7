"""Finds a function's syntax tree, and makes sure that it is the code that Python runs."""

import __future__

import ast
import linecache
import tokenize
import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, cast
from weakref import WeakKeyDictionary

from tenorite.errors import CompileError, Location
from tenorite.frontend import imports, originals

Node = ast.expr | ast.stmt | ast.pattern

_FUTURES = __future__.annotations.compiler_flag

_remembered: WeakKeyDictionary[FunctionType, list[str]] = WeakKeyDictionary()
_found: WeakKeyDictionary[FunctionType, tuple[CodeType, "Source"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Source:
    file: str
    lines: Sequence[str]
    node: ast.FunctionDef

    def column(self, line: int, offset: int) -> int:
        """`ast` counts bytes; people count characters."""
        text = self.lines[line - 1]
        return 1 + (offset if text.isascii() else len(text.encode()[:offset].decode()))

    def location(self, node: Node) -> Location:
        text, column = self.lines[node.lineno - 1], self.column(node.lineno, node.col_offset)
        end = len(text)
        if node.end_lineno == node.lineno and node.end_col_offset is not None:
            end = self.column(node.lineno, node.end_col_offset)
        return Location(self.file, node.lineno, column, end - column, text)


def remember(function: FunctionType, lines: list[str] | None = None) -> None:
    """Keep the text of a function's file, which may be edited before the function is compiled."""
    originals.remember()
    if lines is not None:  # another process has vouched for them
        _remembered[function] = lines
        imports.note(function.__code__, "".join(lines))
    elif not _remembered.get(function):
        _remembered[function] = lines = _current_lines(function)
        if lines:
            imports.note_definition(function, "".join(lines))


def share(function: FunctionType, copy: FunctionType) -> None:
    """For a function that has the same code, but not the globals through which text is found."""
    remember(function)
    _remembered[copy] = _remembered[function]


def _current_lines(function: FunctionType) -> list[str]:
    linecache.checkcache(function.__code__.co_filename)
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


def lines_of(function: FunctionType) -> list[str]:
    """The text of its file, or nothing if that cannot be had."""
    try:
        return cast(list[str], source_of(function).lines)
    except CompileError:
        return []


def lines_compiled(file: str) -> Sequence[str]:
    """A file's text when a function in it was last compiled, if one has been."""
    return next((each.lines for _, each in [*_found.values()][::-1] if each.file == file), ())


def text_of(function: FunctionType) -> str:
    """The lines of its definition, or nothing if those cannot be had."""
    try:
        found = source_of(function)
    except CompileError:
        return ""
    return "".join(found.lines[_first_line(found.node) - 1 : found.node.end_lineno])


def source_of(function: FunctionType) -> Source:
    code, known = _found.get(function, (None, None))
    if known is None or code is not function.__code__:
        _found[function] = function.__code__, (known := _search(function))
    return known


def _search(function: FunctionType) -> Source:
    code = function.__code__
    place = Location(code.co_filename, code.co_firstlineno)
    why = "is not available"
    for lines in filter(None, _candidates(function)):
        why = "has changed since it was imported"
        match _definition(lines, code, imports.is_original(function, "".join(lines))):
            case ast.FunctionDef() as node:
                return Source(code.co_filename, lines, node)
            case ast.Lambda() as node:
                return Source(code.co_filename, lines, as_definition(node))
            case ast.AsyncFunctionDef():
                raise CompileError("an async function cannot be compiled", location=place)
    raise CompileError(
        f"the source of {code.co_name}() {why}",
        "define it in a file or a plain cell and run that anew, or pass its text to tn.from_source",
        Location(code.co_filename, code.co_firstlineno, text=""),
    )


def as_definition(node: ast.Lambda) -> ast.FunctionDef:
    body = ast.copy_location(ast.Return(node.body), node.body)
    fields: dict[str, Any] = {
        "name": "lambda",
        "args": node.args,
        "body": [body],
        "decorator_list": [],
    }
    return ast.copy_location(ast.FunctionDef(**fields), node)


def _candidates(function: FunctionType) -> Iterator[list[str]]:
    file = function.__code__.co_filename
    yield _remembered.get(function, [])
    # A helper was remembered along with a kernel of its module.
    others = [each for each in _remembered.items() if each[0].__code__.co_filename == file]
    yield from [lines for other, lines in others if other.__globals__ is function.__globals__]
    # Its module may have been reloaded, with a change that the code does not show.
    before = linecache.getlines(file, function.__globals__)
    yield _current_lines(function)
    yield before
    yield from [lines for _, lines in others]
    try:
        with tokenize.open(file) as stream:
            yield stream.readlines()
    except (OSError, SyntaxError, UnicodeError):
        return


_Definition = ast.FunctionDef | ast.AsyncFunctionDef


@lru_cache(maxsize=32)
def _parse(text: str) -> tuple[ast.Module, dict[tuple[str, int], _Definition]]:
    """The tree, and its functions by the name and first line that their code has."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        tree = ast.Module([], [])
    found, pending = {}, list[ast.AST](tree.body)
    while pending:
        node = pending.pop()
        if isinstance(node, _Definition):
            found[node.name, _first_line(node)] = node
        pending += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
    return tree, found


def _lambda(tree: ast.Module, code: CodeType) -> ast.Lambda | None:
    """Of those on its line, the innermost whose body holds the place of every instruction."""
    line = code.co_firstlineno
    statements = (each for each in tree.body if _first_line(each) <= line <= (each.end_lineno or 0))
    nodes = (node for each in statements for node in ast.walk(each))
    found = [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == line]
    spans = [
        ((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d
    ]
    if len(found) > 1 and spans:
        found = [each for each in found if all(_holds(each.body, *span) for span in spans)]
    elif len(found) > 1:  # Python 3.12 gives a body that is a constant no place
        alone = ((each, [ast.copy_location(ast.Expr(each), each)]) for each in found)
        found = [at for at, body in alone if any(_is_same(x, code) for x in _compiled(body, code))]
    return found[-1] if found else None


def _holds(node: ast.expr, start: tuple[int, int], end: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _definition(
    lines: Sequence[str], code: CodeType, is_original: bool | None
) -> _Definition | ast.Lambda | None:
    tree, definitions = _parse("".join(lines))
    key = code.co_name, code.co_firstlineno
    if (
        node := _lambda(tree, code) if code.co_name == "<lambda>" else definitions.get(key)
    ) is None:
        return None
    # pytest rewrites `assert`, so such code can never match its source.
    if _is_rewritten(code):
        return None if is_original is False else node
    if is_original is False and _may_hide_an_edit(node, lines):
        return None
    outermost = [
        each for each in tree.body if _first_line(each) <= node.lineno <= (each.end_lineno or 0)
    ]
    header = [each for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
    # Bytecode depends on what the module imports; IPython compiles each statement alone.
    for body in ([*header, *outermost], outermost, tree.body):
        if any(_is_same(each, code, placed=not is_original) for each in _compiled(body, code)):
            return node
    return None


def _is_rewritten(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return any(name.startswith("@py") for name in code.co_names) or any(map(_is_rewritten, inner))


def _may_hide_an_edit(node: _Definition | ast.Lambda, lines: Sequence[str]) -> bool:
    """Return whether a function could have changed in a way that its bytecode does not show."""
    if any(isinstance(inner, ast.AnnAssign) for inner in ast.walk(node)):
        return True
    # An annotation with no value may have stood on a line that now has no code.
    return any(not line.partition("#")[0].strip() for line in lines[node.lineno : node.end_lineno])


def _compiled(body: Sequence[ast.stmt], like: CodeType) -> Iterator[CodeType]:
    module = ast.Module(list(body), [])
    try:
        with warnings.catch_warnings(action="ignore"):
            pending = [compile(module, "", "exec", like.co_flags & _FUTURES, dont_inherit=True)]
    except SyntaxError:
        return
    while pending:
        code = pending.pop()
        if (code.co_name, code.co_firstlineno) == (like.co_name, like.co_firstlineno):
            yield code
        pending += (each for each in code.co_consts if isinstance(each, CodeType))


def _is_same(a: CodeType, b: CodeType, placed: bool = False) -> bool:
    """Compare two compiles of a function; with `placed`, their lines and columns too."""
    # A lambda is told from its neighbours by its columns, so those must not have changed either.
    if (placed or a.co_name == "<lambda>") and _positions(a) != _positions(b):
        return False
    return _essence(a) == _essence(b)


def _positions(code: CodeType) -> list[object]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_positions(), *map(_positions, inner)]


def _essence(constant: object) -> Hashable:
    if isinstance(constant, CodeType):
        names = constant.co_names, constant.co_varnames, constant.co_freevars
        return constant.co_code, names, *map(_essence, constant.co_consts)
    return frozenset(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)
