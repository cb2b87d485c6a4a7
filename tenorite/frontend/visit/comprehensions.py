"""Comprehensions, generator expressions, and the calls that iterate: `zip`, `map` and the rest.

An iterator is never a value, since using one twice would have to find it spent. It is consumed
where it is written: by a loop, by a reduction such as `sum`, or into a tuple.
"""

import ast
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tenorite.errors import CompileError
from tenorite.frontend.core.arguments import call_checked
from tenorite.frontend.core.emitter import Unreachable
from tenorite.frontend.core.special_methods import refuse_hooks, user_class
from tenorite.frontend.core.values import NONE, Aggregate, Value, tuple_of
from tenorite.frontend.semantics import iteration
from tenorite.frontend.semantics.iteration import Iteration
from tenorite.frontend.semantics.reductions import Reduction
from tenorite.frontend.semantics.unpacking import unpack
from tenorite.frontend.visit.cfg_builder import OpenBlock
from tenorite.frontend.visit.scope import lasting
from tenorite.types.aggregates import AggregateKind
from tenorite.types.core import Static

if TYPE_CHECKING:
    from tenorite.frontend.visit.expressions import Expressions

Comprehension = ast.ListComp | ast.GeneratorExp

_SEQUENCE_METHODS = "__iter__", "__len__", "__getitem__"
"""`reversed` ignores the first, and goes by the other two."""


class Comprehensions:
    def __init__(self, expressions: "Expressions") -> None:
        self._expressions, self._state = expressions, expressions.state
        self._e, self._cfg = self._state.e, self._state.cfg

    def is_iterator(self, node: ast.expr) -> bool:
        """Whether it is a generator expression, or a call such as `zip(...)`."""
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.GeneratorExp)
        callee = self._expressions.peek(node.func)
        return callee is not None and iteration.source_for(callee) is not None

    def iterate(self, node: ast.expr) -> Iteration:
        """What a loop's header runs over."""
        e, expressions = self._e, self._expressions
        with self._state.located(node):
            if isinstance(node, ast.GeneratorExp):
                return self._generator(node)
            if not (isinstance(node, ast.Call) and self.is_iterator(node)):
                return iteration.over(e, expressions.evaluate(node))
            source = iteration.source_for(callee := expressions.evaluate(node.func))
            assert source is not None and isinstance(callee, Static)
            build = e.hooks.iteration(callee.value) or source.build
            args: list[Value | Iteration] = []
            for each in node.args:
                if callee.value is reversed and not self.is_iterator(each):
                    value = next(iter(expressions.spread([each])), NONE)
                    if own := e.call_special_method("__reversed__", e.unwrap_optional(value)):
                        return iteration.over(e, own)
                    refuse_hooks(user_class(value), _SEQUENCE_METHODS, e.guards)
                    args.append(iteration.over(e, value))
                    continue
                if len(args) in source.iterables and not isinstance(each, ast.Starred):
                    args.append(self.iterate(each))
                    continue
                for value in expressions.spread([each]):
                    args.append(
                        iteration.over(e, value) if len(args) in source.iterables else value
                    )
            name = ast.unparse(node.func)
            return call_checked(name, build, e, args, expressions.keywords(node))

    def _generator(self, node: ast.GeneratorExp) -> Iteration:
        clause, *rest = node.generators
        if rest or clause.ifs:
            raise CompileError(
                "a generator expression with `if` or a second `for` cannot stand here",
                "write nested for loops, or a list comprehension of constant length",
            )
        inner, around = self.iterate(clause.iter), dict(self._state.scope.overlay)

        def item(at: Sequence[Value]) -> Value:
            value = inner.item(at)
            with self._own_variables(around):
                self._bind(clause.target, value)
                return self._element(node)

        return replace(inner, item=item)

    @contextlib.contextmanager
    def _own_variables(self, around: dict[str, Value] | None = None) -> Iterator[None]:
        scope = self._state.scope
        outer = scope.overlay
        scope.overlay = dict(outer if around is None else around)
        try:
            yield
        finally:
            scope.overlay = outer

    def _bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._state.scope.overlay[target.id] = lasting(value)
        elif isinstance(target, ast.Tuple | ast.List):
            for each, part in unpack(self._e, target.elts, value):
                self._bind(each, part)
        else:
            raise CompileError("a comprehension's target must be names", "write a for loop")

    def _element(self, node: Comprehension) -> Value:
        return lasting(self._expressions.evaluate(node.elt))

    def collect(self, node: ast.expr, kind: AggregateKind | None = None) -> Aggregate:
        """The items of a comprehension or an iterator, whose number has to be a constant."""
        found: list[Value] = []
        with self._state.located(node), self._own_variables():
            if isinstance(node, Comprehension):
                self._collect(node, node.generators, found)
            else:
                found += self._each(node)
            return tuple_of(found, kind)

    def _each(self, node: ast.expr) -> Iterator[Value]:
        e, source = self._e, self.iterate(node)
        trips = self._state.loops.count_unrolled(source)
        for number in range(trips or 0):
            at = [each.at(e, Static(number)) for each in source.counters]
            if not isinstance(source.has_item(e, at), Static):
                trips = None
                break
            yield source.item(at)
        if trips is None:
            raise CompileError(
                "the number of items here must be a compile-time constant",
                "write a for loop; or, for sum, min, max, any or all, a generator expression",
            )

    def _collect(
        self, node: Comprehension, clauses: Sequence[ast.comprehension], found: list[Value]
    ) -> None:
        if not clauses:
            found.append(self._element(node))
            return
        for item in self._each(clauses[0].iter):
            self._bind(clauses[0].target, item)
            if all(map(self._constant_test, clauses[0].ifs)):
                self._collect(node, clauses[1:], found)

    def _constant_test(self, node: ast.expr) -> bool:
        with self._state.located(node):
            if not isinstance(truth := self._e.truth(self._expressions.evaluate(node)), Static):
                raise CompileError(
                    "this filter must be a compile-time constant, since it decides the length",
                    "write a for loop; or, for sum, min, max, any or all, a generator expression",
                )
        return bool(truth.value)

    def reduce(self, node: ast.expr, reduction: Reduction) -> Value:
        """Take an iterator's items, of any number, through a reduction."""
        cfg, name = self._cfg, f"total.{node.lineno}.{node.col_offset}."
        stopped: list[OpenBlock] = []

        def total() -> Value:
            value = cfg.read(name)
            assert value is not None
            return value

        def step(item: Value) -> None:
            cfg.hold(name, value := reduction.step(total(), item))
            if reduction.stops_on is not None:
                stop, onward = cfg.fork(self._e.truth(value), ("then", "else"))[
                    :: 1 if reduction.stops_on else -1
                ]
                if cfg.join(stop, ""):
                    stopped.extend(cfg.leave())
                cfg.join(onward, "")

        cfg.hold(name, reduction.start)
        with self._own_variables():
            if isinstance(node, ast.GeneratorExp):
                self._clauses(node.generators, lambda: step(self._element(node)))
            else:
                self._loop(node, lambda item: step(self._e.make_dynamic(item)))
        if not cfg.join([*cfg.leave(), *filter(cfg.keeps, stopped)], "reduced"):
            raise Unreachable
        result = total()
        del cfg.variables[name]
        return reduction.finish(result)

    def _loop(self, node: ast.expr, body: Callable[[Value], None]) -> None:
        cfg, source = self._cfg, self.iterate(node)

        def trip(item: Callable[[], Value]) -> bool:
            try:
                body(item())
            except Unreachable:
                cfg.reachable = False
            return cfg.reachable

        cfg.join(self._state.loops.over(node, source, trip), "endloop")

    def _clauses(self, clauses: Sequence[ast.comprehension], innermost: Callable[[], None]) -> None:
        if not clauses:
            return innermost()
        cfg, clause = self._cfg, clauses[0]

        def body(item: Value) -> None:
            # As in a for loop, it is no constant, whether or not the loop is unrolled.
            self._bind(clause.target, self._e.make_dynamic(item))
            skipped: list[OpenBlock] = []
            for condition in clause.ifs:
                if cfg.reachable:
                    passed, failed = self._expressions.test(condition)
                    skipped += failed
                    cfg.join(passed, "then")
            try:
                if cfg.reachable:
                    self._clauses(clauses[1:], innermost)
            except Unreachable:
                cfg.reachable = False
            cfg.join([*skipped, *cfg.leave()], "next")

        self._loop(clause.iter, body)
