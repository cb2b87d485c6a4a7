"""Finds from the syntax alone which of a function's variables are local, constant and live.

Liveness is the usual backward analysis, done on the structured syntax tree with bit sets. It lets a
join or a loop ignore a variable that is never read again, whose types may conflict.
"""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, reduce
from itertools import dropwhile
from operator import or_
from typing import NamedTuple

Live = int
"""A set of variables that may yet be read, with a bit for each."""
ALL: Live = -1


class _Exits(NamedTuple):
    """The variables that are live at the targets of `break` and of `continue`."""

    after: Live
    head: Live


class Names:
    """The local variables of one function."""

    def __init__(self, function: ast.FunctionDef, captures: Sequence[str] = ()) -> None:
        self._assignments = _assignments(function)
        self.nonlocals = _nonlocals(function)
        for name in self.nonlocals:
            del self._assignments[name]
        self._assignments.update(captures)
        inner = _nested_scopes(function)
        self.makes_closures = bool(inner)
        changed = _assigned_by_nested(function).difference(captures)
        self.cells = [name for name in self._assignments if name in changed]
        """The local variables that a nested function declares `nonlocal`."""
        certain = [*captures, *(parameter.arg for parameter in _parameters(function))]
        for node in function.body:
            if isinstance(node, ast.Assign):
                certain += _targets(*node.targets)
            elif isinstance(node, ast.FunctionDef):
                certain.append(node.name)
        self.single_valued = {*filter(self.may_be_constant, certain)} - {*self.cells}
        """The variables with one assignment, which every path to a later statement has run."""
        self._bits = {name: 1 << index for index, name in enumerate(self._assignments)}
        # A closure may read these at any call.
        self._always_live = self._bit_set(
            [*self.nonlocals, *(name for scope in inner for name in free_names(scope))]
        )
        self._uses, self.mentioned = cache(self._find_uses), cache(self._find_mentioned)
        self.live_after: dict[ast.stmt, Live] = {}
        """What is live after each statement that has a body."""
        self.live_at_head: dict[ast.AST, Live] = {}
        # The statements before the first such one do not affect either table.
        rest = [*dropwhile(lambda node: not isinstance(node, _Compound), function.body)]
        self._block(rest, 0, _Exits(0, 0), record=True)

    def is_local(self, name: str) -> bool:
        return name in self._bits

    def may_be_constant(self, name: str) -> bool:
        """Return whether a variable is assigned exactly once, and not by a `for` loop."""
        return self._assignments[name] == 1

    def is_live(self, name: str, live: Live) -> bool:
        """Return whether a variable may yet be read. The frontend's temporaries always may."""
        return name not in self._bits or bool(self._bits[name] & (live | self._always_live))

    def _find_mentioned(self, node: ast.AST) -> Live:
        """Return the variables that a node reads or assigns."""
        return self._bit_set(name.id for name in _names_in(node))

    def _find_uses(self, node: ast.AST) -> Live:
        """Return the variables that a node reads."""
        updated = node.target if isinstance(node, ast.AugAssign) else None
        reads = (
            name for name in _names_in(node) if isinstance(name.ctx, ast.Load) or name is updated
        )
        return self._bit_set(name.id for name in reads)

    def _bit_set(self, names: Iterable[str]) -> Live:
        return sum(self._bits.get(name, 0) for name in set(names))

    def _block(self, body: Sequence[ast.stmt], live: Live, exits: _Exits, record: bool) -> Live:
        """Return the variables that are live before a block, given those that are live after it."""
        for statement in reversed(body):
            if record:
                self.live_after[statement] = live
            live = self._statement(statement, live, exits, record)
        return live

    def _statement(self, node: ast.stmt, live: Live, exits: _Exits, record: bool) -> Live:
        match node:
            case ast.If():
                body = self._block(node.body, live, exits, record)
                return self._uses(node.test) | body | self._block(node.orelse, live, exits, record)
            case ast.While() | ast.For():
                return self._loop(node, live, exits, record)
            case ast.Match():
                tests = [test for case in node.cases for test in (case.pattern, case.guard) if test]
                bodies = [self._block(case.body, live, exits, record) for case in node.cases]
                return reduce(or_, [*bodies, *map(self._uses, (node.subject, *tests))], live)
            case ast.With() if not all(map(is_spelled_unchecked, node.items)):
                return self._regions(node, live, exits, record)
            case ast.With():
                body = self._block(node.body, live, exits, record)
                return reduce(or_, map(self._uses, node.items), body)
            case ast.Break():
                return exits.after
            case ast.Continue():
                return exits.head
            case ast.Return() | ast.Raise():
                live = 0
            case ast.Assign():
                live &= ~self._bit_set(_targets(*node.targets))
            case ast.AnnAssign() if node.value:
                live &= ~self._bit_set(_targets(node.target))
        return live | self._uses(node)

    def _loop(self, node: ast.While | ast.For, after: Live, exits: _Exits, record: bool) -> Live:
        head = self._block(node.orelse, after, exits, record)
        if isinstance(node, ast.While):
            head, assigned, before = head | self._uses(node.test), 0, 0
        else:
            is_lazy = any(isinstance(child, ast.GeneratorExp) for child in ast.walk(node.iter))
            head |= self._uses(node.target) | (self._uses(node.iter) if is_lazy else 0)
            assigned, before = self._bit_set(_targets(node.target)), self._uses(node.iter)
        # The first pass finds what is live at the head. The second records it in the body.
        head |= self._block(node.body, head, _Exits(after, head), record=False) & ~assigned
        if record:
            self.live_at_head[node] = head
            self._block(node.body, head, _Exits(after, head), record=True)
        return head | before

    def _regions(self, node: ast.With, after: Live, exits: _Exits, record: bool) -> Live:
        """Treat each item of a `with` as a loop around the later items and the body."""
        exposed, heads = self._block(node.body, 0, exits, record=False), []
        for item in reversed(node.items):
            if target := item.optional_vars:
                exposed = exposed & ~self._bit_set(_targets(target)) | self._uses(target)
            heads.append(exposed)
            exposed |= self._uses(item.context_expr)
        if record:
            head = after
            for item, reads in zip(node.items, reversed(heads), strict=True):
                self.live_at_head[item] = head = head | reads
            self._block(node.body, head, exits, record=True)
        return after | exposed


def is_spelled_unchecked(item: ast.withitem) -> bool:
    """Return whether an item reads like `tn.unchecked()`, whose body runs exactly once."""
    match item:
        case ast.withitem(ast.Call(ast.Name(name) | ast.Attribute(_, name), [], []), None):
            return name == "unchecked"
    return False


_Compound = ast.If | ast.While | ast.For | ast.Match | ast.With
_BINDS_NOTHING = {ast.Constant, ast.Attribute, ast.Call, ast.BinOp, ast.Subscript, ast.Tuple}
_Scope = ast.FunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp


def _children(node: ast.AST) -> list[ast.AST]:
    """Do what `ast.iter_child_nodes` does, in a third of the time, but leave out contexts."""
    children: list[ast.AST] = []
    for field in node._fields:
        if type(value := getattr(node, field, None)) is list:
            children += [item for item in value if isinstance(item, ast.AST)]
        elif field != "ctx" and isinstance(value, ast.AST):
            children.append(value)
    return children


def _names_in(root: ast.AST) -> list[ast.Name]:
    names, pending = [], [root]
    while pending:
        if isinstance(node := pending.pop(), ast.Name):
            names.append(node)
        else:
            pending += _children(node)
    return names


def _definition_time_nodes(scope: _Scope) -> list[ast.expr]:
    """Return the decorators and defaults, which run where a function is defined."""
    defaults = *scope.args.defaults, *scope.args.kw_defaults
    return [*getattr(scope, "decorator_list", ()), *filter(None, defaults)]


def _parameters(scope: _Scope) -> list[ast.arg]:
    args = scope.args
    return [
        *filter(None, (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg))
    ]


def _nested_scopes(scope: _Scope) -> list[_Scope]:
    return [node for node in _own_nodes(scope) if isinstance(node, _Scope)]


def _body(scope: _Scope) -> list[ast.AST]:
    return [scope.body] if isinstance(scope, ast.Lambda) else [*scope.body]


@lru_cache(maxsize=16)  # several questions about one function follow one another
def _own_nodes(scope: _Scope) -> Sequence[ast.AST]:
    """Return a function's nodes, without nested functions' bodies and comprehensions' targets.

    The commonest kinds, which bind nothing, are left out too.
    """
    nodes, pending = [], _body(scope)[::-1]
    while pending:
        if type(node := pending.pop()) in _BINDS_NOTHING:
            pending += _children(node)
            continue
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            continue
        nodes.append(node)
        if isinstance(node, _Scope):
            pending += _definition_time_nodes(node)
        elif isinstance(node, ast.comprehension):
            pending += node.iter, *node.ifs
        elif not isinstance(node, ast.ClassDef):
            pending += _children(node)
    return nodes


def _assignments(scope: _Scope) -> Counter[str]:
    """Count the assignments of each variable. The target of a `for` loop counts twice."""
    counts = Counter(parameter.arg for parameter in _parameters(scope))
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
    yields = (node for node in _own_nodes(scope) if isinstance(node, ast.Yield | ast.YieldFrom))
    return next(yields, None)


def _nonlocals(scope: _Scope) -> list[str]:
    return [
        name for node in _own_nodes(scope) if isinstance(node, ast.Nonlocal) for name in node.names
    ]


def _assigned_by_nested(scope: _Scope) -> set[str]:
    """Return the variables outside them that a function's nested functions declare `nonlocal`."""
    names: set[str] = set()
    for inner in _nested_scopes(scope):
        names.update(_assigned_by_nested(inner) - _assignments(inner).keys(), _nonlocals(inner))
    return names


def free_names(root: ast.AST) -> list[str]:
    """Return the names that a function's body, or an expression, uses but does not bind."""
    free: dict[str, None] = {}
    pending = [(root, frozenset[str]())]
    while pending:
        node, bound = pending.pop()
        children = _children(node)
        if isinstance(node, ast.Name | ast.Nonlocal):
            names = [node.id] if isinstance(node, ast.Name) else node.names
            free.update({name: None for name in names if name not in bound})
        elif isinstance(node, _Scope):
            if node is not root:
                annotations = (parameter.annotation for parameter in _parameters(node))
                outside = (
                    *_definition_time_nodes(node),
                    *annotations,
                    getattr(node, "returns", None),
                )
                pending += ((child, bound) for child in outside if child)
            children = _body(node)
            bound |= _assignments(node).keys() - _nonlocals(node)
        elif isinstance(node, _Comprehension):
            first = node.generators[0]
            pending.append((first.iter, bound))
            children.remove(first)
            children += first.ifs
            bound = bound.union(_targets(*(clause.target for clause in node.generators)))
        pending += ((child, bound) for child in reversed(children))
    return list(free)


def _targets(*targets: ast.expr) -> Iterator[str]:
    """Yield the variables that the targets of an assignment bind."""
    for target in targets:
        match target:
            case ast.Name():
                yield target.id
            case ast.Starred():
                yield from _targets(target.value)
            case ast.Tuple() | ast.List():
                yield from _targets(*target.elts)
