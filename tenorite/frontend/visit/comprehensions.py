"""The visitor for comprehensions, generator expressions, and iterators such as `zip` and `map`.

An iterator is never a value, since a second use would have to find it exhausted. It is consumed
where it is written: by a loop, by a reduction such as `sum`, or into a tuple.
"""

import ast
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tenorite.errors import CompileError
from tenorite.frontend.core.arguments import call_handler
from tenorite.frontend.core.emitter import Unreachable
from tenorite.frontend.core.special_methods import reject_overrides, user_class
from tenorite.frontend.core.values import NONE, Aggregate, Value, make_aggregate
from tenorite.frontend.semantics import iteration
from tenorite.frontend.semantics.iteration import Iteration
from tenorite.frontend.semantics.reductions import Reduction
from tenorite.frontend.semantics.unpacking import unpack
from tenorite.frontend.visit.cfg_builder import OpenBlock
from tenorite.frontend.visit.scope import check_outlives_step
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
        """Return whether a node is a generator expression, or a call such as `zip(...)`."""
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.GeneratorExp)
        callee = self._expressions.peek(node.func)
        return callee is not None and iteration.find_loop_function(callee) is not None

    def iterate(self, node: ast.expr) -> Iteration:
        """Evaluate the iterable of a loop."""
        e, expressions = self._e, self._expressions
        with self._state.located(node):
            if isinstance(node, ast.GeneratorExp):
                return self._generator(node)
            if not (isinstance(node, ast.Call) and self.is_iterator(node)):
                return iteration.iterate(e, expressions.evaluate(node))
            source = iteration.find_loop_function(callee := expressions.evaluate(node.func))
            assert source is not None and isinstance(callee, Static)
            build = e.hooks.iteration_builder(callee.value) or source.build
            args: list[Value | Iteration] = []
            for arg in node.args:
                if callee.value is reversed and not self.is_iterator(arg):
                    value = next(iter(expressions.spread([arg])), NONE)
                    if result := e.call_special_method("__reversed__", e.unwrap_optional(value)):
                        return iteration.iterate(e, result)
                    reject_overrides(user_class(value), _SEQUENCE_METHODS, e.guards)
                    args.append(iteration.iterate(e, value))
                elif len(args) in source.iterable_args and not isinstance(arg, ast.Starred):
                    args.append(self.iterate(arg))
                else:
                    for value in expressions.spread([arg]):
                        is_iterable = len(args) in source.iterable_args
                        args.append(iteration.iterate(e, value) if is_iterable else value)
            name = ast.unparse(node.func)
            return call_handler(name, build, e, args, expressions.keywords(node))

    def _generator(self, node: ast.GeneratorExp) -> Iteration:
        clause, *rest = node.generators
        if rest or clause.ifs:
            raise CompileError(
                "a generator expression with `if` or a second `for` cannot stand here",
                "write nested for loops, or a list comprehension of constant length",
            )
        inner, enclosing = self.iterate(clause.iter), dict(self._state.scope.overlay)

        def item(positions: Sequence[Value]) -> Value:
            value = inner.item(positions)
            with self._inner_scope(enclosing):
                self._bind(clause.target, value)
                return self._element(node)

        return replace(inner, item=item)

    @contextlib.contextmanager
    def _inner_scope(self, enclosing: dict[str, Value] | None = None) -> Iterator[None]:
        """Keep the variables that a comprehension binds from leaking out of it."""
        scope = self._state.scope
        outer = scope.overlay
        scope.overlay = dict(outer if enclosing is None else enclosing)
        try:
            yield
        finally:
            scope.overlay = outer

    def _bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._state.scope.overlay[target.id] = check_outlives_step(value)
        elif isinstance(target, ast.Tuple | ast.List):
            for element, part in unpack(self._e, target.elts, value):
                self._bind(element, part)
        else:
            raise CompileError("a comprehension's target must be names", "write a for loop")

    def _element(self, node: Comprehension) -> Value:
        return check_outlives_step(self._expressions.evaluate(node.elt))

    def collect(self, node: ast.expr, kind: AggregateKind | None = None) -> Aggregate:
        """Gather the items of a comprehension or an iterator, whose number must be a constant."""
        items: list[Value] = []
        with self._state.located(node), self._inner_scope():
            if isinstance(node, Comprehension):
                self._collect(node, node.generators, items)
            else:
                items += self._unrolled_items(node)
            return make_aggregate(items, kind)

    def _unrolled_items(self, node: ast.expr) -> Iterator[Value]:
        e, source = self._e, self.iterate(node)
        trips = self._state.loops.count_unrolled(source)
        if trips and (constants := source.constant_positions(trips)):
            yield from map(source.item, constants)
            return
        for number in range(trips or 0):
            positions = [counter.position_at(e, Static(number)) for counter in source.counters]
            if not isinstance(source.has_item(e, positions), Static):
                trips = None
                break
            yield source.item(positions)
        if trips is None:
            raise CompileError(
                "the number of items here must be a compile-time constant",
                "write a for loop; or, for sum, min, max, any or all, a generator expression",
            )

    def _collect(
        self, node: Comprehension, clauses: Sequence[ast.comprehension], items: list[Value]
    ) -> None:
        if not clauses:
            items.append(self._element(node))
            return
        for item in self._unrolled_items(clauses[0].iter):
            self._bind(clauses[0].target, item)
            if all(map(self._constant_test, clauses[0].ifs)):
                self._collect(node, clauses[1:], items)

    def _constant_test(self, node: ast.expr) -> bool:
        with self._state.located(node):
            if not isinstance(truth := self._e.truth(self._expressions.evaluate(node)), Static):
                raise CompileError(
                    "this filter must be a compile-time constant, since it decides the length",
                    "write a for loop; or, for sum, min, max, any or all, a generator expression",
                )
        return bool(truth.value)

    def reduce(self, node: ast.expr, reduction: Reduction) -> Value:
        """Apply a reduction to an iterator's items, whose number need not be a constant."""
        cfg, name = self._cfg, f"total.{node.lineno}.{node.col_offset}."
        stopped: list[OpenBlock] = []

        def total() -> Value:
            value = cfg.read(name)
            assert value is not None
            return value

        def step(item: Value) -> None:
            cfg.bind(name, value := reduction.step(total(), item))
            if reduction.stops_on is not None:
                branches = cfg.fork(self._e.truth(value))
                stop, onward = branches if reduction.stops_on else branches[::-1]
                if cfg.join(stop, ""):
                    stopped.extend(cfg.leave())
                cfg.join(onward, "")

        cfg.bind(name, reduction.start)
        with self._inner_scope():
            if isinstance(node, ast.GeneratorExp):
                self._clauses(node.generators, lambda: step(self._element(node)))
            else:
                self._loop(node, lambda item: step(self._e.make_dynamic(item)))
        if not cfg.join([*cfg.leave(), *filter(cfg.is_kept, stopped)], "reduced"):
            raise Unreachable
        result = total()
        del cfg.variables[name]
        return reduction.finish(result)

    def _loop(self, node: ast.expr, body: Callable[[Value], None]) -> None:
        cfg, source = self._cfg, self.iterate(node)

        def trip(item: Callable[[], Value]) -> bool:
            with cfg.catch_unreachable():
                body(item())
            return cfg.reachable

        cfg.join(self._state.loops.over(node, source, trip), "endloop")

    def _clauses(self, clauses: Sequence[ast.comprehension], innermost: Callable[[], None]) -> None:
        if not clauses:
            return innermost()
        cfg, clause = self._cfg, clauses[0]

        def body(item: Value) -> None:
            # As in a `for` loop, the target is not a constant, even if the loop is unrolled.
            self._bind(clause.target, self._e.make_dynamic(item))
            skipped: list[OpenBlock] = []
            for condition in clause.ifs:
                if cfg.reachable:
                    passed, failed = self._expressions.test(condition)
                    skipped += failed
                    cfg.join(passed, "then")
            if cfg.reachable:
                with cfg.catch_unreachable():
                    self._clauses(clauses[1:], innermost)
            cfg.join([*skipped, *cfg.leave()], "next")

        self._loop(clause.iter, body)
