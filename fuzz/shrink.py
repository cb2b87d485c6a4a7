"""Test-case reduction: greedily edits a failing program while it still fails in the same way."""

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

MAX_TRIES = 1500

Replacements = Callable[[ast.AST, ast.AST], list[list[Any]]]
"""A function from a parent and its child to the lists of nodes that may replace the child."""


def shrink(
    source: str,
    seed: int,
    disagreement: Disagreement,
    compare: Callable[[str, int], Disagreement | None] = compare,
) -> tuple[str, Disagreement]:
    """Return the smallest failing program that was reached, and its disagreement."""
    tried, previous = {source}, ""

    def reproduce(candidate: str) -> Disagreement | None:
        if candidate in tried or len(tried) > MAX_TRIES:
            return None
        tried.add(candidate)
        try:
            repeated = compare(candidate, seed)
        except Unspecified:
            return None
        return repeated if repeated and repeated.symptom == disagreement.symptom else None

    while source != previous:
        previous = source
        for replacements in (_statement_replacements, _expression_replacements):
            edits = _smaller_programs(source, replacements, 0)
            while edit := next(edits, None):
                position, candidate = edit
                if repeated := reproduce(candidate):
                    source, disagreement = candidate, repeated
                    edits = _smaller_programs(source, replacements, position)
    return source, disagreement


def _smaller_programs(
    source: str, replacements: Replacements, start: int
) -> Iterator[tuple[int, str]]:
    """Yield each shorter program that is one edit away, with the edit's number, from `start` on."""
    nodes = ast.parse(source).body
    host = "".join(f"{ast.unparse(node)}\n" for node in nodes if is_host_statement(node))
    nodes = [node for node in nodes if not is_host_statement(node)]
    *definitions, kernel = (n for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef))
    del kernel.body[0]  # `with_kernel` writes it
    edits = (edit for node in (kernel, *definitions) for edit in _apply_edits(node, replacements))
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


def _apply_edits(parent: ast.AST, replacements: Replacements) -> Iterator[None]:
    """Apply each edit below `parent` in place, yield, and then undo it."""
    for field, original in ast.iter_fields(parent):
        if field in ("decorator_list", "bases", "func", "annotation", "pattern"):
            continue
        is_list = isinstance(original, list)
        children = original if is_list else [original]
        # Go backwards: a statement can be deleted only after those that read what it defines.
        for k, child in reversed(list(enumerate(children))):
            if not isinstance(child, ast.AST) or _must_stay(parent, child):
                continue
            for nodes in replacements(parent, child):
                edited = [*children[:k], *nodes, *children[k + 1 :]]
                setattr(parent, field, edited if is_list else edited[0])
                yield
            setattr(parent, field, original)
            yield from _apply_edits(child, replacements)


def _must_stay(parent: ast.AST, node: ast.AST) -> bool:
    """Whether `node` bounds a loop, which might never end without it."""
    match node:
        case ast.Compare(ast.Name(name)):
            return name.startswith("trips")
        case ast.AugAssign(ast.Name(name)):
            return name.startswith("trips") and isinstance(parent, ast.While)
        case ast.Constant():
            return isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mod)
    return False


def _statement_replacements(parent: ast.AST, node: ast.AST) -> list[list[Any]]:
    match node:
        case ast.If() | ast.For() | ast.While():
            return [[], node.body, node.orelse, [ast.Pass()]]
        case ast.Match():
            return [[], *(case.body for case in node.cases), [ast.Pass()]]
        case ast.match_case():
            return [[]]
    return [[], [ast.Pass()]] if isinstance(node, ast.stmt) else []


def _expression_replacements(parent: ast.AST, node: ast.AST) -> list[list[Any]]:
    match parent, node:
        case ast.While(), ast.BoolOp(_, [bound, *_]):
            return [[bound]]
        case ast.Call(ast.Name("range")), _:
            return [[ast.Constant(1)]]
        case _, ast.expr() if not isinstance(getattr(node, "ctx", None), ast.Store):
            parts = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
            inner = (
                child
                for part in parts
                for child in (part.elts if isinstance(part, ast.Tuple) else [part])
            )
            return [[child] for child in (*inner, ast.Constant(1))]
    return []
