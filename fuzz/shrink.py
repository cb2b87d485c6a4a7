"""Cuts a failing program down, an edit at a time, for as long as it fails in the same way."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from fuzz.compare import Disagreement, compare
from fuzz.generator.text import with_kernel
from fuzz.oracle import Unspecified
from fuzz.oracle.host import is_host_statement

MOST_TRIES = 1500

Replacements = Callable[[ast.AST, ast.AST], list[list[Any]]]
"""Given a parent and a child, the lists of nodes that may stand in the child's place."""


def shrink(
    source: str,
    seed: int,
    found: Disagreement,
    compare: Callable[[str, int], Disagreement | None] = compare,
) -> tuple[str, Disagreement]:
    tried, previous = {source}, ""

    def fails_alike(candidate: str) -> Disagreement | None:
        if candidate in tried or len(tried) > MOST_TRIES:
            return None
        tried.add(candidate)
        try:
            again = compare(candidate, seed)
        except Unspecified:
            return None
        return again if again and again.symptom == found.symptom else None

    while source != previous:
        previous = source
        for replacements in (_statements, _expressions):
            edits = _smaller(source, replacements, 0)
            while edit := next(edits, None):
                position, candidate = edit
                if again := fails_alike(candidate):
                    source, found = candidate, again
                    edits = _smaller(source, replacements, position)
    return source, found


def _smaller(source: str, replacements: Replacements, start: int) -> Iterator[tuple[int, str]]:
    """The programs that are one edit away, each with the edit's position, from `start` on."""
    nodes = ast.parse(source).body
    host = "".join(f"{ast.unparse(node)}\n" for node in nodes if is_host_statement(node))
    nodes = [node for node in nodes if not is_host_statement(node)]
    *definitions, kernel = (n for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef))
    del kernel.body[0]  # `with_kernel` writes it
    edits = (edit for node in (kernel, *definitions) for edit in _edits(node, replacements))
    for position, _ in islice(enumerate(edits), start, None):
        body, needed = "\n".join(map(ast.unparse, kernel.body)), ""
        for definition in reversed(definitions):
            if re.search(rf"\b{definition.name}\b", needed + body):
                needed = f"{ast.unparse(definition)}\n{needed}"
        try:
            candidate = with_kernel(host * ("host_" in needed + body) + needed, body)
            with warnings.catch_warnings(action="error"):
                compile(candidate, "<candidate>", "exec")
        except SyntaxError:  # an empty block, a `break` that has left its loop, or `1[k]`
            continue
        if len(candidate) < len(source):
            yield position, candidate


def _edits(parent: ast.AST, replacements: Replacements) -> Iterator[None]:
    """Make each edit below `parent` in turn, yielding while it stands."""
    for field, original in ast.iter_fields(parent):
        if field in ("decorator_list", "bases", "func", "annotation", "pattern"):
            continue
        is_list = isinstance(original, list)
        children = original if is_list else [original]
        # From the last, since a statement can go only after those that read what it defines.
        for k, child in reversed(list(enumerate(children))):
            if not isinstance(child, ast.AST) or _must_stay(parent, child):
                continue
            for nodes in replacements(parent, child):
                edited = [*children[:k], *nodes, *children[k + 1 :]]
                setattr(parent, field, edited if is_list else edited[0])
                yield
            setattr(parent, field, original)
            yield from _edits(child, replacements)


def _must_stay(parent: ast.AST, node: ast.AST) -> bool:
    """What bounds a loop stays, or it might never end."""
    match node:
        case ast.Compare(ast.Name(name)):
            return name.startswith("trips")
        case ast.AugAssign(ast.Name(name)):
            return name.startswith("trips") and isinstance(parent, ast.While)
        case ast.Constant():
            return isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mod)
    return False


def _statements(parent: ast.AST, node: ast.AST) -> list[list[Any]]:
    match node:
        case ast.If() | ast.For() | ast.While():
            return [[], node.body, node.orelse, [ast.Pass()]]
        case ast.Match():
            return [[], *(case.body for case in node.cases), [ast.Pass()]]
        case ast.match_case():
            return [[]]
    return [[], [ast.Pass()]] if isinstance(node, ast.stmt) else []


def _expressions(parent: ast.AST, node: ast.AST) -> list[list[Any]]:
    match parent, node:
        case ast.While(), ast.BoolOp(_, [bound, *_]):
            return [[bound]]
        case ast.Call(ast.Name("range")), _:
            return [[ast.Constant(1)]]
        case _, ast.expr() if not isinstance(getattr(node, "ctx", None), ast.Store):
            parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
            inner = (
                each
                for part in parts
                for each in (part.elts if isinstance(part, ast.Tuple) else [part])
            )
            return [[each] for each in (*inner, ast.Constant(1))]
    return []
