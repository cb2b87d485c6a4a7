"""Finds the enclosing variables that a function uses only to annotate its local variables.

In `total: T = 0`, Python 3.14 does not capture `T`, and nor does any Python under `from __future__
import annotations`. Such a name must never be mistaken for a global. This module finds the names in
the source, and `types/enclosing.py` keeps their values.
"""

import __future__

import ast
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType

from tenorite.capture import source
from tenorite.capture.source import FunctionNode
from tenorite.errors import CompileError
from tenorite.types import enclosing


def remember(function: FunctionType) -> None:
    """Keep the variables that a function's annotations need, as it is being defined."""
    text = source.remembered_text(function) if _may_lack_captures(function) else ""
    enclosing.remember_scope(function, _names_in_text(text) if text else ())


def names_of(function: FunctionType) -> frozenset[str]:
    """Return the enclosing variables that a function's annotations use and it did not capture."""
    if _may_lack_captures(function) and (definition := source.try_source_of(function)):
        names = _enclosing_names("".join(definition.lines), definition.node)
        return names.difference(function.__code__.co_freevars)
    return frozenset()


def values_of(function: FunctionType) -> dict[str, object]:
    """Return the variables in `names_of` whose values were kept."""
    variables = enclosing.variables_of(function) if (names := names_of(function)) else {}
    return {name: variables[name] for name in sorted(names) if name in variables}


def value_of(function: FunctionType, name: str) -> object:
    """Return the value of a variable in `names_of`, or raise an error that says how to keep it."""
    if name not in (values := values_of(function)):
        raise CompileError(
            f"Python has not kept the enclosing variable '{name}', as only an annotation uses it",
            f"use it in the body too: a line with only `{name}` will do",
        )
    return values[name]


def _may_lack_captures(function: FunctionType) -> bool:
    code = function.__code__
    is_nested = "<locals>" in code.co_qualname or bool(getattr(function, "__type_params__", ()))
    is_future = bool(code.co_flags & __future__.annotations.compiler_flag)
    return is_nested and (is_future or sys.version_info >= (3, 14))


@lru_cache(maxsize=32)
def _names_in_text(text: str) -> frozenset[str]:
    return _names_in_annotations(source.parse(text).tree)


def _names_in_annotations(root: ast.AST) -> frozenset[str]:
    annotations = (node.annotation for node in ast.walk(root) if isinstance(node, ast.AnnAssign))
    nodes = (node for annotation in annotations for node in ast.walk(annotation))
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name))


@lru_cache(maxsize=256)
def _enclosing_names(text: str, node: ast.FunctionDef) -> frozenset[str]:
    """Return the names in a function's local annotations that an enclosing scope binds."""
    if not (names := _names_in_annotations(node)):
        return names
    bound = {parameter.name for parameter in getattr(node, "type_params", ())}
    for outer in source.parse(text).definitions.values():
        if outer.lineno < node.lineno <= (outer.end_lineno or 0):
            bound |= _local_names(outer)
    return names & bound


def _local_names(function: FunctionNode) -> set[str]:
    """Return the local variables of an enclosing host function."""
    bound = {parameter.name for parameter in getattr(function, "type_params", ())}
    declared_global = set()
    for node in _nodes_in_scope(function):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                bound.add(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.MatchAs(name=str(name)):
                bound.add(name)
            case ast.alias():
                bound.add(node.asname or node.name.partition(".")[0])
            case ast.Global():
                declared_global.update(node.names)
    return bound - declared_global


def _nodes_in_scope(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        yield node
        if not isinstance(node, FunctionNode | ast.Lambda | ast.ClassDef | ast.comprehension):
            yield from _nodes_in_scope(node)
