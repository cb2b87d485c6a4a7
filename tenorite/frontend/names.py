"""What the syntax alone says about a function's variables: which are local, constant and live."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Live = int
"""A set of variables that may yet be read, with a bit for each."""
ALL: Live = -1


class _Exits(NamedTuple):
    """What is live where `break` and `continue` lead."""

    after: Live
    head: Live


class Names:
    def __init__(self, function: ast.FunctionDef) -> None:
        self._assignments: Counter[str] = Counter()
        for node in _own_nodes(function):
            if isinstance(node, ast.arg):
                self._assignments[node.arg] += 1
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._assignments[node.id] += 1
            elif isinstance(node, ast.For):
                self._assignments.update(_targets(node.target))
            elif isinstance(node, ast.AnnAssign) and node.value is None:
                self._assignments.subtract(_targets(node.target))
        self._bits = {name: 1 << index for index, name in enumerate(self._assignments)}
        self._reads: dict[ast.AST, Live] = {}
        self._mentions: dict[ast.AST, Live] = {}
        self.live_after: dict[ast.stmt, Live] = {}
        self.live_at_head: dict[ast.stmt, Live] = {}
        self._block(function.body, 0, _Exits(0, 0), record=True)

    def is_local(self, name: str) -> bool:
        return name in self._bits

    def may_be_constant(self, name: str) -> bool:
        """Whether it is assigned exactly once, and not by a loop."""
        return self._assignments[name] == 1

    def is_live(self, name: str, live: Live) -> bool:
        return bool(self._bits[name] & live)

    def mentioned(self, node: ast.AST) -> Live:
        if node not in self._mentions:
            names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
            self._mentions[node] = self._set(names)
        return self._mentions[node]

    def _read(self, node: ast.AST) -> Live:
        if node not in self._reads:
            updated = node.target if isinstance(node, ast.AugAssign) else None
            self._reads[node] = self._set(
                [
                    each.id
                    for each in ast.walk(node)
                    if isinstance(each, ast.Name)
                    and (isinstance(each.ctx, ast.Load) or each is updated)
                ]
            )
        return self._reads[node]

    def _set(self, names: Sequence[str]) -> Live:
        return sum(self._bits.get(name, 0) for name in set(names))

    def _block(self, body: Sequence[ast.stmt], live: Live, exits: _Exits, record: bool) -> Live:
        for statement in reversed(body):
            if record:
                self.live_after[statement] = live
            live = self._statement(statement, live, exits, record)
        return live

    def _statement(self, node: ast.stmt, live: Live, exits: _Exits, record: bool) -> Live:
        match node:
            case ast.If():
                body = self._block(node.body, live, exits, record)
                return self._read(node.test) | body | self._block(node.orelse, live, exits, record)
            case ast.While() | ast.For():
                return self._loop(node, live, exits, record)
            case ast.With():
                heads = (self._read(item) for item in node.items)
                live = self._block(node.body, live, exits, record)
                for head in heads:
                    live |= head
                return live
            case ast.Break():
                return exits.after
            case ast.Continue():
                return exits.head
            case ast.Return() | ast.Raise():
                live = 0
            case ast.Assign():
                live &= ~self._set([name for each in node.targets for name in _targets(each)])
            case ast.AnnAssign() if node.value:
                live &= ~self._set(_targets(node.target))
        return live | self._read(node)

    def _loop(self, node: ast.While | ast.For, after: Live, exits: _Exits, record: bool) -> Live:
        head = self._block(node.orelse, after, exits, record)
        if isinstance(node, ast.While):
            head, assigned, before = head | self._read(node.test), 0, 0
        else:
            head |= self._read(node.target)
            assigned, before = self._set(_targets(node.target)), self._read(node.iter)
        # One pass finds what the body reads before writing; a second gives its statements that.
        head |= self._block(node.body, head, _Exits(after, head), record=False) & ~assigned
        if record:
            self.live_at_head[node] = head
            self._block(node.body, head, _Exits(after, head), record=True)
        return head | before


def _own_nodes(function: ast.FunctionDef) -> Iterator[ast.AST]:
    """A function's nodes, less those of the scopes inside it."""
    pending: list[ast.AST] = [*reversed(function.body), function.args]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
            pending += ast.iter_child_nodes(node)


def _targets(target: ast.expr) -> list[str]:
    """The variables that an assignment binds."""
    match target:
        case ast.Name():
            return [target.id]
        case ast.Starred():
            return _targets(target.value)
        case ast.Tuple() | ast.List():
            return [name for each in target.elts for name in _targets(each)]
    return []
