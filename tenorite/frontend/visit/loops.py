"""Builds the loops of `for` and `while` statements and of generator expressions."""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.inference import scalars_in
from tenorite.frontend.core.values import Aggregate, Value, type_of
from tenorite.frontend.semantics.iteration import Iteration
from tenorite.frontend.syntax.name_analysis import ALL, Names
from tenorite.frontend.visit.cfg_builder import Binding, Branches, CfgBuilder, OpenBlock, Variables
from tenorite.frontend.visit.scope import Scope
from tenorite.ir.builder import named_block
from tenorite.types.core import F64, INT, Scalar, Static

MAX_UNROLLED = 1 << 14
"""The limit on the copies of loop bodies in one function."""

_MAX_FRESH_STARTS = 4
"""How often an inner loop is typed from scratch, as the loops around it widen their variables."""

BLOCK_NAMES = "body", "done"

Trip = Callable[[Callable[[], Value]], bool]
"""Compiles a loop's body once, given a function that emits the item. It returns whether any path
goes round again."""


class Loops:
    """The loops of one function. Building one returns the paths on which it has run out."""

    def __init__(self, e: Emitter, cfg: CfgBuilder, names: Names, scope: Scope) -> None:
        self._e, self._cfg, self._names, self._scope = e, cfg, names, scope
        self._head_types: dict[Hashable, Variables] = {}
        """The types at the head of each loop, by the loop and the types that it is entered with."""
        self._widened: defaultdict[Hashable, list[Variables]] = defaultdict(list)
        """The variables that each copy of a loop has widened, each time that it was typed."""
        self._trip_numbers: tuple[int, ...] = ()
        """The current trip of each loop that is being unrolled."""
        self._unrolled = 0

    def repeat(
        self,
        node: ast.stmt | ast.expr,
        name: str,
        test: Callable[[], Branches],
        trip: Callable[[], object],
    ) -> list[OpenBlock]:
        """Compile a loop for the types at its head, and again while its body widens any.

        Each attempt compiles the inner loops again, which would double the work at each level of
        a nest. So a loop that is entered with the same types as before starts from its last result.
        One that keeps being entered with new types starts from what it widened last time.
        """
        cfg, live, mentioned = self._cfg, ALL, ALL
        if isinstance(node, ast.stmt):
            live, mentioned = self._names.live_at_head[node], self._names.mentioned(node)
        (entry,) = cfg.leave()
        variables = cfg.merge([entry.variables], live)
        outer_totals = [name for name in variables if not self._names.is_local(name)][:-1]
        overlay = tuple(map(type_of, self._scope.overlay.values()))

        def relevant() -> Variables:
            """Return the loop's variables, without the totals of the reductions around it."""
            bindings = cfg.merge([variables], mentioned).items()
            return {name: binding for name, binding in bindings if name not in outer_totals}

        entry_types = frozenset(relevant().items())
        key = node, overlay, entry_types
        history = self._widened[node, overlay, self._trip_numbers]
        if key in self._head_types:
            variables |= self._head_types[key]
        elif len(history) >= _MAX_FRESH_STARTS:
            variables = cfg.merge(
                [variables, variables | _still_needed(history[-1], variables)], live
            )
        mark, unrolled = cfg.mark(), self._unrolled
        while True:
            head, revision = OpenBlock(named_block(name), variables), self._e.facts.revision
            cfg.resume(OpenBlock(head.block, dict(variables)))
            inside, done = test()
            if cfg.join(inside, "body"):
                trip()
            back = cfg.leave()
            variables = cfg.merge([head.variables, *(path.variables for path in back)], live)
            # A loop may only seem endless, if its test read a field that the body then assigned.
            if variables == head.variables and (done or revision == self._e.facts.revision):
                break
            cfg.discard_since(mark)
            self._unrolled = unrolled
        head_types = relevant()
        if key not in self._head_types:
            history.append(dict(pair for pair in head_types.items() if pair not in entry_types))
        self._head_types[key] = head_types
        for path in (*back, entry):
            cfg.jump(path, head)
        return done

    def over(self, node: ast.For | ast.expr, iteration: Iteration, trip: Trip) -> list[OpenBlock]:
        """Build the loop for an iteration: unrolled, or else with its counters in stack slots."""
        if iteration.unrolled:
            return self._unroll(iteration, trip)
        e, cfg = self._e, self._cfg
        # The counters have slots of their own, so the body may assign to the loop's variable.
        slots = f"for.{node.lineno}" + f".{node.col_offset}." * isinstance(node, ast.expr)
        start = e.make_dynamic(Aggregate(tuple(counter.start for counter in iteration.counters)))
        cfg.store(slots, start)

        def positions() -> Sequence[Value]:
            loaded = cfg.load(slots, type_of(start))
            assert isinstance(loaded, Aggregate)
            return loaded.items

        def body() -> None:
            if trip(lambda: iteration.item(positions())):
                advanced = (
                    e.arithmetic(mir.AddOp, INT, position, counter.step)
                    if counter.stop is None
                    else e.op(mir.AdvanceOp, INT, position, counter.step)
                    for counter, position in zip(iteration.counters, positions(), strict=True)
                )
                cfg.store(slots, Aggregate(tuple(advanced)))

        return self.repeat(
            node, "for", lambda: cfg.fork(iteration.has_item(e, positions()), BLOCK_NAMES), body
        )

    def count_unrolled(self, iteration: Iteration) -> int | None:
        """Return an iteration's maximum trip count, if known, and count it against the limit."""
        if (trips := iteration.max_trips(MAX_UNROLLED + 1)) is not None:
            self._unrolled += trips
        if self._unrolled > MAX_UNROLLED:
            raise CompileError(
                f"a function unrolls at most {MAX_UNROLLED} trips", "use a plain loop"
            )
        return trips

    def _unroll(self, iteration: Iteration, trip: Trip) -> list[OpenBlock]:
        e, cfg = self._e, self._cfg
        if (trips := self.count_unrolled(iteration)) is None:
            raise CompileError(
                "only a loop whose length is known at compile time can be unrolled",
                "make its bounds constants",
            )
        done: list[OpenBlock] = []
        outer = self._trip_numbers
        for number in range(trips):
            self._trip_numbers = (*outer, number)
            positions = [counter.position_at(e, Static(number)) for counter in iteration.counters]
            inside, ended = cfg.fork(iteration.has_item(e, positions), BLOCK_NAMES)
            done += ended
            if not (cfg.join(inside, "body") and trip(partial(iteration.item, positions))):
                break
        self._trip_numbers = outer
        return [*done, *cfg.leave()]


def _still_needed(widened: Variables, entry: Variables) -> Variables:
    """Return the earlier widenings of a loop that its new entry types are sure to need too.

    Promotion is not monotonic: `x / 2` is f64 for an i32, but f32 for an f32. So once a narrower
    float has appeared, each f64 must be found again.
    """

    def scalars(binding: object) -> list[Scalar]:
        return scalars_in(binding.type) if isinstance(binding, Binding) else []

    if not any(ty.is_float and ty.bits < 64 for held in entry.values() for ty in scalars(held)):
        return widened
    return {name: binding for name, binding in widened.items() if F64 not in scalars(binding)}
