"""What the syntax alone says about a function's variables: which are local, constant and live."""

import ast
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

Live = int
"""A set of variables that may yet be read, with a bit for each."""
ALL: Live = -1


class _Exits(NamedTuple):
    """What is live where `break` and `continue` lead."""

    after: Live
    head: Live


class Names:
    def __init__(self, function: ast.FunctionDef, captures: Sequence[str] = ()) -> None:
        self._assignments = _assignments(function)
        self.nonlocals = _nonlocals(function)
        for name in self.nonlocals:
            del self._assignments[name]
        self._assignments.update(captures)
        inner = [
            node for node in _own_nodes(function) if isinstance(node, ast.FunctionDef | ast.Lambda)
        ]
        self.makes_closures = bool(inner)
        changed = {name for each in inner for name in _changed_outside(each)}
        self.cells = [
            name for name in self._assignments if name in changed and name not in captures
        ]
        """Its own variables that a nested function declares `nonlocal`."""
        self._bits = {name: 1 << index for index, name in enumerate(self._assignments)}
        # A closure may read these at any call.
        self._always = self._set(
            [*self.nonlocals, *(name for each in inner for name in free_names(each))]
        )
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
        """The frontend's own variables are live until it drops them."""
        return name not in self._bits or bool(self._bits[name] & (live | self._always))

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
            case ast.Match():
                reads = [each for case in node.cases for each in (case.pattern, case.guard) if each]
                bodies = [self._block(case.body, live, exits, record) for case in node.cases]
                return reduce(or_, [*bodies, *map(self._read, (node.subject, *reads))], live)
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
            lazy = any(isinstance(each, ast.GeneratorExp) for each in ast.walk(node.iter))
            head |= self._read(node.target) | (self._read(node.iter) if lazy else 0)
            assigned, before = self._set(_targets(node.target)), self._read(node.iter)
        # One pass finds what the body reads before writing; a second gives its statements that.
        head |= self._block(node.body, head, _Exits(after, head), record=False) & ~assigned
        if record:
            self.live_at_head[node] = head
            self._block(node.body, head, _Exits(after, head), record=True)
        return head | before


_Scope = ast.FunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp


def _outside_parts(scope: _Scope) -> list[ast.expr]:
    """What runs where a function is defined, and not when it is called."""
    defaults = *scope.args.defaults, *scope.args.kw_defaults
    return [*getattr(scope, "decorator_list", ()), *filter(None, defaults)]


def _parameters(scope: _Scope) -> list[ast.arg]:
    args = scope.args
    every = *args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg
    return [each for each in every if each]


def _body(scope: _Scope) -> list[ast.AST]:
    return [scope.body] if isinstance(scope, ast.Lambda) else [*scope.body]


@lru_cache(maxsize=16)  # several questions about one function follow one another
def _own_nodes(scope: _Scope) -> Sequence[ast.AST]:
    """A function's nodes, less those of the functions inside it, and comprehensions' variables."""
    found, pending = [], _body(scope)[::-1]
    while pending:
        found.append(node := pending.pop())
        if isinstance(node, _Scope):
            pending += _outside_parts(node)
        elif isinstance(node, ast.comprehension):
            pending += node.iter, *node.ifs
        elif not isinstance(node, ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    return found


def _assignments(scope: _Scope) -> Counter[str]:
    counts = Counter(each.arg for each in _parameters(scope))
    for node in _own_nodes(scope):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name):
                counts[name] += 1
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                counts[name] += 1
            case ast.For():
                counts.update(_targets(node.target))
            case ast.AnnAssign(value=None):
                counts.subtract(_targets(node.target))
    return counts


def first_yield(scope: _Scope) -> ast.expr | None:
    return next(
        (each for each in _own_nodes(scope) if isinstance(each, ast.Yield | ast.YieldFrom)), None
    )


def _nonlocals(scope: _Scope) -> list[str]:
    return [
        name for node in _own_nodes(scope) if isinstance(node, ast.Nonlocal) for name in node.names
    ]


def _changed_outside(scope: _Scope) -> set[str]:
    """The enclosing variables that a function, or one inside it, declares `nonlocal`."""
    inner = (node for node in _own_nodes(scope) if isinstance(node, _Scope))
    deeper = {name for each in inner for name in _changed_outside(each)}
    return deeper - _assignments(scope).keys() | set(_nonlocals(scope))


def free_names(root: ast.AST) -> list[str]:
    """What a function's body, or an expression, uses but does not bind."""
    found: dict[str, None] = {}
    pending: list[tuple[ast.AST, frozenset[str], bool]] = [
        (root, frozenset(), isinstance(root, _Scope))
    ]
    while pending:
        node, bound, body_only = pending.pop()
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Name | ast.Nonlocal):
            names = [node.id] if isinstance(node, ast.Name) else node.names
            found.update({name: None for name in names if name not in bound})
        elif isinstance(node, _Scope):
            annotations = [each.annotation for each in _parameters(node)] + [
                getattr(node, "returns", None)
            ]
            outside = [] if body_only else [*_outside_parts(node), *filter(None, annotations)]
            pending += ((each, bound, False) for each in outside)
            children, bound = (
                _body(node),
                bound | (_assignments(node).keys() - set(_nonlocals(node))),
            )
        elif isinstance(node, _Comprehension):
            first, *rest = node.generators
            pending.append((first.iter, bound, False))
            children = [*(each for each in children if each is not first), *first.ifs]
            bound = bound | {name for each in (first, *rest) for name in _targets(each.target)}
        pending += ((each, bound, False) for each in reversed(children))
    return list(found)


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
