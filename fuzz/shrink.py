"""Cuts a failing program down, an edit at a time, for as long as it fails in the same way."""

import ast
import warnings
from collections.abc import Iterator
from typing import Any

from fuzz.compare import Disagreement, compare
from fuzz.generate import with_kernel
from fuzz.promotion import Unspecified

MOST_RUNS = 400


def shrink(source: str, seed: int, found: Disagreement) -> tuple[str, Disagreement]:
    tried, runs = {source}, 0
    while runs < MOST_RUNS:
        for candidate in sorted(set(_smaller(source)) - tried, key=lambda text: (len(text), text)):
            tried.add(candidate)
            try:
                again = compare(candidate, seed)
            except Unspecified:
                continue
            runs += 1
            if again and again.symptom == found.symptom:
                source, found = candidate, again
                break
            if runs == MOST_RUNS:
                break
        else:
            break
    return source, found


def _smaller(source: str) -> Iterator[str]:
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    del functions[-1].body[0]  # `with_kernel` writes it
    for function in functions:
        for _ in _edits(function, "body"):
            body, helpers = "\n".join(map(ast.unparse, functions[-1].body)), ""
            for helper in reversed(functions[:-1]):
                if helper.name in helpers + body:
                    helpers = f"{ast.unparse(helper)}\n{helpers}"
            try:
                candidate = with_kernel(helpers, body)
                with warnings.catch_warnings(action="error"):
                    compile(candidate, "<candidate>", "exec")
            except SyntaxError:  # an empty block, a `break` that has left its loop, or `1[k]`
                continue
            if len(candidate) < len(source):
                yield candidate


def _edits(parent: ast.AST, field: str) -> Iterator[None]:
    """Make each edit of a field and of all below it in turn, yielding while it stands."""
    original = getattr(parent, field)
    for replacement in _replacements(parent, original):
        setattr(parent, field, replacement)
        yield
    setattr(parent, field, original)
    for child in original if isinstance(original, list) else [original]:
        if isinstance(child, ast.AST):
            for name in child._fields:
                if name not in ("func", "annotation", "target", "targets"):
                    yield from _edits(child, name)


def _replacements(parent: ast.AST, original: Any) -> Iterator[Any]:
    if isinstance(original, ast.expr):
        yield from _simpler(parent, original)
    if not isinstance(original, list):
        return
    for k, node in enumerate(original):
        before, after = original[:k], original[k + 1 :]
        if isinstance(node, ast.expr):
            yield from ([*before, each, *after] for each in _simpler(parent, node))
        elif isinstance(node, ast.stmt) and not _counts_trips(node):
            yield before or [ast.Pass()]
            yield before + after
            if isinstance(node, ast.If | ast.For | ast.While):
                yield before + node.body + after
                yield before + node.orelse + after


def _counts_trips(node: ast.AST) -> bool:
    return isinstance(node, ast.AugAssign) and ast.unparse(node).startswith("trips")


def _simpler(parent: ast.AST, node: ast.expr) -> Iterator[ast.expr]:
    # What bounds a loop stays, or a wrongly compiled one might never end.
    text, around = ast.unparse(node), ast.unparse(parent) if isinstance(parent, ast.expr) else ""
    if text.startswith(("row", "(row,", "in_", "out_", "range(")) or "trips" in text:
        return
    if around.startswith(("range(", "trips")) or _counts_trips(parent):
        return
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mod) and text.isdigit():
        return
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr) and child is not getattr(node, "func", None):
            yield from child.elts if isinstance(child, ast.Tuple) else [child]
    yield ast.Constant(1)
