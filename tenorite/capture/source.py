"""Finds a function's syntax tree, and makes sure that it is the code that Python runs.

A file may be edited after it is imported, so `inspect.getsource` could return the wrong text. Each
candidate text is therefore compiled again, and accepted only if it gives the function's bytecode.
"""

import __future__

import ast
import io
import linecache
import tokenize
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from tenorite.capture import early_sources, file_sources, string_files, string_sources, unpatched
from tenorite.capture.string_files import SHARED_NAME, StringFile
from tenorite.errors import CompileError, Location
from tenorite.types.bytecode import walk_code

Node = ast.expr | ast.stmt | ast.pattern
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_CodeNode = FunctionNode | ast.Lambda

_FUTURE_ANNOTATIONS = __future__.annotations.compiler_flag

_remembered_lines: WeakKeyDictionary[FunctionType, list[str]] = WeakKeyDictionary()
_sources: WeakKeyDictionary[FunctionType, tuple[CodeType, "Source"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Source:
    """A function's syntax tree, with the name and all the lines of its file."""

    file: str
    lines: list[str]
    node: ast.FunctionDef
    string_file: StringFile | None = None
    """The object that keeps the lines in `linecache`, if they are in no real file."""

    def column(self, line: int, offset: int) -> int:
        """Convert an `ast` offset, which counts bytes, to a column, which counts characters."""
        text = self.lines[line - 1]
        return 1 + (offset if text.isascii() else len(text.encode()[:offset].decode()))

    def location(self, node: Node) -> Location:
        text, column = self.lines[node.lineno - 1], self.column(node.lineno, node.col_offset)
        end = len(text)
        if node.end_lineno == node.lineno and node.end_col_offset is not None:
            end = self.column(node.lineno, node.end_col_offset)
        return Location(self.file, node.lineno, column, end - column, text)


def remember(function: FunctionType, lines: list[str] | None = None) -> None:
    """Keep the text of a function's file, which may be edited before the function is compiled.

    If `lines` is given, another process has verified it, and it is trusted.
    """
    unpatched.remember()
    if lines is not None:
        _remembered_lines[function] = lines
        if lines and function.__code__.co_filename.startswith("<"):
            string_sources.record_function(function.__code__, "".join(lines))
        file_sources.record(function.__code__, "".join(lines))
    elif not _remembered_lines.get(function):
        _remembered_lines[function] = lines = _current_lines(function)
        if lines:
            file_sources.note_definition(function, "".join(lines))


def share_text(function: FunctionType, copy: FunctionType) -> None:
    """Give `copy` the remembered text of `function`, whose code it has but not its globals."""
    remember(function)
    _remembered_lines[copy] = _remembered_lines[function]


def remembered_text(function: FunctionType) -> str:
    """Return the text that `remember` kept for a function, which has not been verified."""
    return _string_source(function.__code__) or "".join(_remembered_lines.get(function, ()))


def _current_lines(function: FunctionType) -> list[str]:
    if function.__code__.co_filename == SHARED_NAME:
        return []
    linecache.checkcache(function.__code__.co_filename)
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


def try_source_of(function: FunctionType) -> Source | None:
    """Return a function's source, or None where `source_of` would raise."""
    try:
        return source_of(function)
    except CompileError:
        return None


def lines_of(function: FunctionType) -> list[str]:
    """Return the lines of a function's file, or none if they are not available."""
    return source.lines if (source := try_source_of(function)) else []


def last_compiled_lines(file: str) -> Sequence[str]:
    """Return a file's lines as of the last compile of a function in it, if there has been one."""
    return {source.file: source.lines for _, source in [*_sources.values()]}.get(file, ())


def text_of(function: FunctionType) -> str:
    """Return the text of a function's definition, which is empty if it is not available."""
    if source := try_source_of(function):
        return "".join(source.lines[_first_line(source.node) - 1 : source.node.end_lineno])
    return ""


def location_of(function: FunctionType) -> Location:
    """Return the location of a function's first line. A string gets a unique file name."""
    code = function.__code__
    if source := try_source_of(function):
        return Location(source.file, code.co_firstlineno)
    return Location(code.co_filename, code.co_firstlineno, text="")


@contextmanager
def errors_at(function: FunctionType) -> Iterator[None]:
    """Report any `CompileError` from a block at the function's first line."""
    try:
        yield
    except CompileError as error:
        error.location = location_of(function)
        raise


def source_of(function: FunctionType) -> Source:
    """Return a function's verified source, or raise a `CompileError` that says what is wrong."""
    code, source = _sources.get(function, (None, None))
    if source is None or code is not function.__code__:
        _sources[function] = function.__code__, (source := _find_source(function))
    return source


def _find_source(function: FunctionType) -> Source:
    code = function.__code__
    if text := _string_source(code):
        lines = _split_lines(text)
        if node := _find_node(lines, code):
            return _make_source(code, lines, node, is_string=True)
    has_text = False
    for lines in filter(None, _candidate_texts(function)):
        has_text = True
        if node := _verified_node(lines, code, file_sources.is_original(function, "".join(lines))):
            return _make_source(code, lines, node, is_string=False)
    if not has_text and code.co_filename.startswith("<"):
        # A guess may match the bytecode by chance, so it is checked as strictly as an edited file.
        for lines in map(_split_lines, early_sources.guesses(function)):
            if node := _verified_node(lines, code, is_original=False):
                return _make_source(code, lines, node, is_string=True)
    raise _no_source_error(code, has_text)


def _no_source_error(code: CodeType, has_changed: bool) -> CompileError:
    if has_changed or not code.co_filename.startswith("<"):
        hint = "define it in a file or a plain cell and run that anew"
    elif code.co_filename == "<stdin>":
        hint = "Python keeps no text from a pipe, nor from its prompt before 3.13; use a file"
    else:
        hint = "import tenorite before the exec or compile that makes it, and give that a string"
    reason = "has changed since it was imported" if has_changed else "is not available"
    return CompileError(
        f"the source of {code.co_name}() {reason}",
        f"{hint}, or pass its text to tn.from_source",
        Location(code.co_filename, code.co_firstlineno, text=""),
    )


def _make_source(code: CodeType, lines: list[str], node: _CodeNode, is_string: bool) -> Source:
    string_file = string_files.register(code.co_filename, lines) if is_string else None
    file = string_file.name if string_file else code.co_filename
    if isinstance(node, ast.AsyncFunctionDef):
        location = Location(file, code.co_firstlineno, text=lines[code.co_firstlineno - 1])
        raise CompileError("an async function cannot be compiled", location=location)
    definition = as_definition(node) if isinstance(node, ast.Lambda) else node
    return Source(file, lines, definition, string_file)


def _string_source(code: CodeType) -> str | None:
    """Return the string that some code is known to be compiled from, if it has no file."""
    if text := string_sources.text_of(code):
        return text
    # Late releases of 3.13, and 3.14, keep what is typed at the prompt apart from files.
    get_lines = getattr(linecache, "_getlines_from_code", None)
    is_input = code.co_filename.startswith(("<python-input-", "<stdin-"))
    return "".join(get_lines(code)) if get_lines and is_input else None


def _split_lines(text: str) -> list[str]:
    """Split a text into the lines that Python's parser counts."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
    return [line if line.endswith("\n") else f"{line}\n" for line in lines]


def as_definition(node: ast.Lambda) -> ast.FunctionDef:
    """Convert a lambda to the equivalent `def`."""
    body = ast.copy_location(ast.Return(node.body), node.body)
    fields: list[Any] = ["lambda", node.args, [body], []]  # later Pythons have more, all optional
    return ast.copy_location(ast.FunctionDef(*fields), node)


def _candidate_texts(function: FunctionType) -> Iterator[list[str]]:
    """Yield each known version of the function's file, the likeliest first."""
    file, scope = function.__code__.co_filename, function.__globals__
    yield _remembered_lines.get(function, [])
    if file == SHARED_NAME:
        return
    # A helper's text may have been remembered for a kernel in the same module.
    others = [other for other in _remembered_lines if other.__code__.co_filename == file]
    yield from (_remembered_lines[other] for other in others if other.__globals__ is scope)
    # The module may have been reloaded with a change that bytecode does not show, so the file's
    # current text comes before the one in `linecache`.
    cached = linecache.getlines(file, scope)
    yield _current_lines(function)
    yield cached
    yield from (_remembered_lines[other] for other in others)
    with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(file) as stream:
        yield stream.readlines()


class ParsedText(NamedTuple):
    tree: ast.Module
    definitions: dict[tuple[str, int], FunctionNode]
    """The functions in the tree, by the name and first line that their code has."""


@lru_cache(maxsize=32)
def parse(text: str) -> ParsedText:
    """Parse a text. If it is not valid Python, the tree has no statements."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        tree = ast.Module([], [])
    definitions, pending = {}, list[ast.AST](tree.body)
    while pending:
        node = pending.pop()
        if isinstance(node, FunctionNode):
            definitions[node.name, _first_line(node)] = node
        if not isinstance(node, ast.expr):
            pending += ast.iter_child_nodes(node)
    return ParsedText(tree, definitions)


def _find_lambda(tree: ast.Module, code: CodeType) -> ast.Lambda | None:
    """Return the innermost lambda on the code's line whose body contains every instruction."""
    line = code.co_firstlineno
    nodes = chain(*map(ast.walk, _statements_on_line(tree, line)))
    lambdas = [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == line]
    spans = [
        ((start_line, start_column), (end_line, end_column))
        for start_line, end_line, start_column, end_column in code.co_positions()
        if start_line and end_line and start_column is not None and end_column
    ]
    if len(lambdas) > 1 and spans:
        lambdas = [node for node in lambdas if all(_contains(node.body, *span) for span in spans)]
    elif len(lambdas) > 1:  # Python 3.12 gives no position to a body that is a constant
        bodies = {node: ast.copy_location(ast.Expr(node), node) for node in lambdas}
        lambdas = [node for node in lambdas if _compiles_to([bodies[node]], code)]
    return lambdas[-1] if lambdas else None


def _statements_on_line(tree: ast.Module, line: int) -> list[ast.stmt]:
    return [node for node in tree.body if _first_line(node) <= line <= (node.end_lineno or 0)]


def _contains(node: ast.expr, start: tuple[int, int], end: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)


def _first_line(node: ast.stmt) -> int:
    """Return a statement's first line, including its decorators."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _find_node(lines: Sequence[str], code: CodeType) -> _CodeNode | None:
    tree, definitions = parse("".join(lines))
    if code.co_name == "<lambda>":
        return _find_lambda(tree, code)
    return definitions.get((code.co_name, code.co_firstlineno))


def _verified_node(lines: list[str], code: CodeType, is_original: bool | None) -> _CodeNode | None:
    """Return the node for some code, provided that the node compiles to that code.

    `is_original` is the verdict of `file_sources.is_original` on the lines.
    """
    if (node := _find_node(lines, code)) is None:
        return None
    # Nothing rewrites the bytecode of Tenorite's own kernel code, of which a compile may read much.
    if is_original and isinstance(node, ast.FunctionDef):
        if Location(code.co_filename, node.lineno, text="").is_in_library:
            return node
    # pytest rewrites `assert`, so such code can never match its source.
    if any(name.startswith("@py") for inner in walk_code(code) for name in inner.co_names):
        return None if is_original is False else node
    if is_original is False and _may_hide_an_edit(node, lines):
        return None
    tree = parse("".join(lines)).tree
    outermost = _statements_on_line(tree, node.lineno)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    # Bytecode depends on what the module imports, and IPython compiles each statement alone.
    bodies = imports + outermost, outermost, tree.body
    return node if any(_compiles_to(body, code, not is_original) for body in bodies) else None


def _may_hide_an_edit(node: _CodeNode, lines: Sequence[str]) -> bool:
    """Return whether a function could have changed in a way that its bytecode does not show."""
    if any(isinstance(inner, ast.AnnAssign) for inner in ast.walk(node)):
        return True
    # An annotation with no value may have stood on a line that now has no code.
    return any(not line.partition("#")[0].strip() for line in lines[node.lineno : node.end_lineno])


def _compiles_to(body: list[ast.stmt], code: CodeType, compare_positions: bool = False) -> bool:
    """Return whether compiling the statements gives a function that is the same as `code`."""
    flags = code.co_flags & _FUTURE_ANNOTATIONS
    try:
        module = _compile_statements(tuple(body), flags)
    except SyntaxError:
        return False
    # A lambda is told from its neighbours by its columns, so those must not have changed either.
    compare_positions |= code.co_name == "<lambda>"
    return any(
        (inner.co_name, inner.co_firstlineno) == (code.co_name, code.co_firstlineno)
        and not (compare_positions and _positions(inner) != _positions(code))
        and _comparison_key(inner) == _comparison_key(code)
        for inner in walk_code(module)
    )


@lru_cache(maxsize=32)  # the methods of one class are each checked against the whole class
def _compile_statements(body: tuple[ast.stmt, ...], flags: int) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        module: CodeType = compile(ast.Module([*body], []), "", "exec", flags, dont_inherit=True)
    return module


def _positions(code: CodeType) -> list[object]:
    return [[*inner.co_positions()] for inner in walk_code(code)]


def _comparison_key(constant: object) -> Hashable:
    """Return a key for a code object or a constant that ignores file names and positions."""
    if isinstance(constant, CodeType):
        names = constant.co_names, constant.co_varnames, constant.co_freevars
        return constant.co_code, names, *map(_comparison_key, constant.co_consts)
    return frozenset(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)
