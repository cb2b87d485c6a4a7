"""Finds a function's syntax tree, and makes sure that it is the code that Python runs."""

import __future__

import ast
import io
import linecache
import tokenize
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

from tenorite.capture import early_sources, file_sources, string_files, string_sources, unpatched
from tenorite.capture.string_files import SHARED_NAME, StringFile
from tenorite.errors import CompileError, Location

Node = ast.expr | ast.stmt | ast.pattern

_FUTURES = __future__.annotations.compiler_flag

_remembered: WeakKeyDictionary[FunctionType, list[str]] = WeakKeyDictionary()
_found: WeakKeyDictionary[FunctionType, tuple[CodeType, "Source"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Source:
    file: str
    lines: Sequence[str]
    node: ast.FunctionDef
    string_file: StringFile | None = None
    """What keeps the lines in `linecache`, if they are in no real file."""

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
    unpatched.remember()
    if lines is not None:  # another process has vouched for them
        _remembered[function] = lines
        if lines and function.__code__.co_filename.startswith("<"):
            string_sources.note_function(function.__code__, "".join(lines))
        file_sources.note(function.__code__, "".join(lines))
    elif not _remembered.get(function):
        _remembered[function] = lines = _current_lines(function)
        if lines:
            file_sources.note_definition(function, "".join(lines))


def share(function: FunctionType, copy: FunctionType) -> None:
    """For a function that has the same code, but not the globals through which text is found."""
    remember(function)
    _remembered[copy] = _remembered[function]


def remembered_text(function: FunctionType) -> str:
    """Return the text that `remember` kept for a function, which has not been verified."""
    return _own_text(function.__code__) or "".join(_remembered.get(function, ()))


def _current_lines(function: FunctionType) -> list[str]:
    if function.__code__.co_filename == SHARED_NAME:
        return []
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


def place_of(function: FunctionType) -> Location:
    """Return the first line of a function, in a file whose name stands for that text alone."""
    code = function.__code__
    try:
        return Location(source_of(function).file, code.co_firstlineno)
    except CompileError:
        return Location(code.co_filename, code.co_firstlineno, text="")


@contextmanager
def placing(function: FunctionType) -> Iterator[None]:
    """Put the errors of a block at a function's first line."""
    try:
        yield
    except CompileError as error:
        error.location = place_of(function)
        raise


def source_of(function: FunctionType) -> Source:
    code, known = _found.get(function, (None, None))
    if known is None or code is not function.__code__:
        _found[function] = function.__code__, (known := _search(function))
    return known


def _search(function: FunctionType) -> Source:
    code = function.__code__
    if text := _own_text(code):
        lines = _split(text)
        if node := _node_of(lines, code):
            return _source(code, lines, node, string_files.register(code.co_filename, lines))
    has_text = False
    for lines in filter(None, _candidates(function)):
        has_text = True
        if node := _definition(lines, code, file_sources.is_original(function, "".join(lines))):
            return _source(code, lines, node)
    if not has_text and code.co_filename.startswith("<"):
        # A string that only compiles to the same code is held to the rules for an edited file.
        for lines in map(_split, early_sources.guesses(function)):
            if node := _definition(lines, code, is_original=False):
                return _source(code, lines, node, string_files.register(code.co_filename, lines))
    raise _no_source(code, has_text)


def _no_source(code: CodeType, has_changed: bool) -> CompileError:
    if has_changed or not code.co_filename.startswith("<"):
        hint = "define it in a file or a plain cell and run that anew"
    elif code.co_filename == "<stdin>":
        hint = "Python keeps no text from a pipe, nor from its prompt before 3.13; use a file"
    else:
        hint = "import tenorite before the exec or compile that makes it, and give that a string"
    why = "has changed since it was imported" if has_changed else "is not available"
    return CompileError(
        f"the source of {code.co_name}() {why}",
        f"{hint}, or pass its text to tn.from_source",
        Location(code.co_filename, code.co_firstlineno, text=""),
    )


def _source(
    code: CodeType,
    lines: list[str],
    node: "_Definition | ast.Lambda",
    string_file: StringFile | None = None,
) -> Source:
    file = string_file.name if string_file else code.co_filename
    if isinstance(node, ast.AsyncFunctionDef):
        place = Location(file, code.co_firstlineno, text=lines[code.co_firstlineno - 1])
        raise CompileError("an async function cannot be compiled", location=place)
    definition = as_definition(node) if isinstance(node, ast.Lambda) else node
    return Source(file, lines, definition, string_file)


def _own_text(code: CodeType) -> str | None:
    """Return the string that some code is known to be compiled from, if it has no file."""
    if text := string_sources.text_of(code):
        return text
    # Late releases of 3.13, and 3.14, keep what is typed at the prompt apart from files.
    typed = getattr(linecache, "_getlines_from_code", None)
    is_input = code.co_filename.startswith(("<python-input-", "<stdin-"))
    return "".join(typed(code)) if typed and is_input else None


def _split(text: str) -> list[str]:
    """Split a text into the lines that Python's parser counts."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
    return [line if line.endswith("\n") else f"{line}\n" for line in lines]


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
    if file == SHARED_NAME:
        return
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


class Parsed(NamedTuple):
    tree: ast.Module
    definitions: dict[tuple[str, int], _Definition]
    """The functions in the tree, by the name and first line that their code has."""


@lru_cache(maxsize=32)
def parse(text: str) -> Parsed:
    """Parse a text. One that is not Python has no statements."""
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
    return Parsed(tree, found)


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


def _node_of(lines: Sequence[str], code: CodeType) -> _Definition | ast.Lambda | None:
    tree, definitions = parse("".join(lines))
    if code.co_name == "<lambda>":
        return _lambda(tree, code)
    return definitions.get((code.co_name, code.co_firstlineno))


def _definition(
    lines: Sequence[str], code: CodeType, is_original: bool | None
) -> _Definition | ast.Lambda | None:
    if (node := _node_of(lines, code)) is None:
        return None
    tree = parse("".join(lines)).tree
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
