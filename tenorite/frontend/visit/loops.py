"""Builds loops, for statements and for generator expressions."""

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Value, type_of
from tenorite.frontend.semantics.iteration import Iteration
from tenorite.frontend.syntax.name_analysis import ALL, Names
from tenorite.frontend.visit.cfg_builder import Branches, CfgBuilder, OpenBlock, Variables
from tenorite.frontend.visit.scope import Scope
from tenorite.ir.builder import named_block
from tenorite.types.core import INT, Static

MAX_UNROLLED = 1 << 14
"""Copies of loop bodies in one function."""

BODY = ("body", "done")

Trip = Callable[[Callable[[], Value]], bool]
"""Compiles a loop's body once, given a way to the item. False if no path goes round again."""


class Loops:
    """Each method returns the paths on which the loop has run out."""

    def __init__(self, e: Emitter, flow: CfgBuilder, names: Names, scope: Scope) -> None:
        self._e, self._flow, self._names, self._scope = e, flow, names, scope
        self._settled: dict[Hashable, Variables] = {}
        self._unrolled = 0

    def repeat(
        self,
        node: ast.stmt | ast.expr,
        name: str,
        test: Callable[[], Branches],
        trip: Callable[[], object],
    ) -> list[OpenBlock]:
        """Compile the loop for the types at its head; again, if the body widens any of them."""
        flow, live, own = self._flow, ALL, ALL
        if isinstance(node, ast.stmt):
            live, own = self._names.live_at_head[node], self._names.mentioned(node)
        (entry,) = flow.leave()
        variables = flow.merge([entry.variables], live)
        # Remembering the result keeps nested loops from doubling the work at each level.
        around = [name for name in variables if not self._names.is_local(name)][:-1]
        overlay = tuple(map(type_of, self._scope.overlay.values()))

        def relevant() -> Variables:
            """Less the totals of the reductions that this loop's own is inside."""
            return {k: v for k, v in flow.merge([variables], own).items() if k not in around}

        key = node, overlay, frozenset(relevant().items())
        variables |= self._settled.get(key, {})
        mark, unrolled = flow.mark(), self._unrolled
        while True:
            head = OpenBlock(named_block(name), variables)
            flow.resume(OpenBlock(head.block, dict(variables)))
            inside, done = test()
            if flow.join(inside, "body"):
                trip()
            back = flow.leave()
            variables = flow.merge([head.variables, *(each.variables for each in back)], live)
            if variables == head.variables:
                break
            flow.discard_since(mark)
            self._unrolled = unrolled
        self._settled[key] = relevant()
        for path in (*back, entry):
            flow.jump(path, head)
        return done

    def over(self, node: ast.For | ast.expr, iteration: Iteration, trip: Trip) -> list[OpenBlock]:
        if iteration.unrolled:
            return self._unroll(iteration, trip)
        e, flow = self._e, self._flow
        # The counters have slots of their own, so the body may assign to the loop's variable.
        slots = f"for.{node.lineno}" + f".{node.col_offset}." * isinstance(node, ast.expr)
        flow.store(
            slots,
            start := e.make_dynamic(Aggregate(tuple(each.start for each in iteration.counters))),
        )

        def positions() -> Sequence[Value]:
            loaded = flow.load(slots, type_of(start))
            assert isinstance(loaded, Aggregate)
            return loaded.items

        def body() -> None:
            if trip(lambda: iteration.item(positions())):
                moved = (
                    e.arithmetic(mir.AddOp, INT, at, each.step)
                    if each.stop is None
                    else e.op(mir.AdvanceOp, INT, at, each.step)
                    for each, at in zip(iteration.counters, positions(), strict=True)
                )
                flow.store(slots, Aggregate(tuple(moved)))

        return self.repeat(
            node, "for", lambda: flow.fork(iteration.has_item(e, positions()), BODY), body
        )

    def count_unrolled(self, iteration: Iteration) -> int | None:
        """The most trips that it can make, if that is known. They are charged to the function."""
        if (trips := iteration.max_trips(MAX_UNROLLED + 1)) is not None:
            self._unrolled += trips
        if self._unrolled > MAX_UNROLLED:
            raise CompileError(
                f"a function unrolls at most {MAX_UNROLLED} trips", "use a plain loop"
            )
        return trips

    def _unroll(self, iteration: Iteration, trip: Trip) -> list[OpenBlock]:
        e, flow = self._e, self._flow
        if (trips := self.count_unrolled(iteration)) is None:
            raise CompileError(
                "only a loop whose length is known at compile time can be unrolled",
                "make its bounds constants",
            )
        done: list[OpenBlock] = []
        for number in range(trips):
            at = [each.at(e, Static(number)) for each in iteration.counters]
            inside, ended = flow.fork(iteration.has_item(e, at), BODY)
            done += ended
            if not (flow.join(inside, "body") and trip(partial(iteration.item, at))):
                break
        return [*done, *flow.leave()]
