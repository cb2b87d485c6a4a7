"""What is known of a kernel's integers at each of its ops.

A walk down the dominator tree gives each value an interval, and gathers the linear inequalities
that branches, passed checks and loop counters imply. Integers wrap, so a value is taken to equal
its linear form only where the form is known to fit.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from tenorite.analysis import affine, intervals
from tenorite.analysis.accumulators import bound_accumulator
from tenorite.analysis.affine import Affine, Atom
from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import edges
from tenorite.analysis.inductions import Induction, find_inductions
from tenorite.analysis.intervals import I64, Interval
from tenorite.analysis.small_arrays import Extents
from tenorite.dialects import mir
from tenorite.ir.xdsl_patches import by_identity
from tenorite.types.core import Scalar

_MOST_TERMS, _MOST_FACTS, _MOST_STEPS, _DEEPEST = 6, 8, 24, 6
"""Each keeps the time for one op bounded."""

_UNSET = object()


def width_of(op: mir.InBoundsOp) -> int:
    return op.width.value.data if op.width else 1


@by_identity
def _limits(of: Attribute) -> Interval | None:
    if isinstance(of, IntegerType) and isinstance(number := mir.decode(of), Scalar):
        return Interval(*number.limits) if number.is_integer else None
    return None


class Ranges:
    def __init__(self, kernel: mir.FuncOp, trusts_checks: bool = True) -> None:
        """`trusts_checks` says that what a check has passed is known after it."""
        self.cfg, self.extents = Cfg(kernel.body), Extents(kernel)
        self.inductions: dict[SSAValue, Induction] = {}
        self.rank: dict[SSAValue, int] = {}
        """The order in which the walk has met the integers."""
        self._launch = kernel.options.block, kernel.has_small_grid
        self._trusts_checks = trusts_checks
        self._forms: dict[SSAValue, Affine] = {}
        self._defined: dict[SSAValue, Interval] = {}
        self._passed: dict[SSAValue, Interval] = {}
        # What holds only in part of the tree. `_undo` has the old entries.
        self._intervals: dict[Atom, Interval] = {}
        self._truths: dict[SSAValue, bool] = {}
        self._fitting: dict[tuple[object, ...], bool] = {}
        """The ops, by name and operands, that are known not to overflow."""
        self._facts: dict[Atom, tuple[Affine, ...]] = {}
        self._undo: list[tuple[dict[Any, Any], object, object]] = []

    @classmethod
    def ignoring_branches(cls, kernel: mir.FuncOp) -> "Ranges":
        """Intervals that hold everywhere, from each value's own op. It is quicker than a walk."""
        ranges = cls(kernel)
        for block in ranges.cfg.reverse_postorder:
            for value in (result for op in block.ops for result in op.results):
                if ranges.limits(value):
                    ranges._intervals[value] = ranges._compute(value, 0)
        return ranges

    def walk(self) -> Iterator[Operation]:
        """Each op, while questions are answered for the point before it. It may be erased."""
        marks, seen = list[int](), set[Block]()
        for block, entering in self.cfg.walk_tree():
            if not entering:
                self._go_back(marks.pop())
                continue
            marks.append(len(self._undo))
            self._enter(block, seen)
            seen.add(block)
            for op in list(block.ops):
                yield op
                if op.parent is not None:
                    self._pass(op)

    # Questions

    def limits(self, value: SSAValue) -> Interval | None:
        """Those of its type, if that is an integer."""
        return _limits(value.type)

    def of(self, value: SSAValue, depth: int = 0) -> Interval:
        if (known := self._intervals.get(value)) is None:
            return self._compute(value, depth + 1)
        if (form := self._forms.get(value)) and (span := self.span(form)).within(I64):
            return known.meet(span)
        return known

    def at_definition(self, value: SSAValue) -> Interval:
        """For a block's argument: what holds wherever it is, and not only here."""
        return self._defined[value]

    def span(self, form: Affine) -> Interval:
        low = high = form.constant
        for atom, factor in form.terms.items():
            least, most = self._intervals.get(atom) or self._compute(atom, 1)
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        return Interval(low, high)

    def wrapping(self, value: SSAValue) -> Affine:
        """A form that equals the value modulo 2^64."""
        if isinstance(op := value.owner, mir.ConstantOp):
            return affine.constant(int(op.number))
        return self._forms.get(value) or affine.of(value)

    def form(self, value: SSAValue) -> Affine:
        """A form that equals the value."""
        form = self.wrapping(value)
        return form if value not in self._forms or self.span(form).within(I64) else affine.of(value)

    def facts_about(self, atom: Atom) -> Sequence[Affine]:
        """Forms that are not negative, the latest first."""
        return self._facts.get(atom, ())

    def proves(self, goal: Affine) -> bool:
        """Whether it is never negative: it is so once some facts are taken from it."""
        pending, steps = deque([goal]), _MOST_STEPS
        if (span := self.span(goal)).low >= 0 or span.high < 0:
            return span.low >= 0
        while pending:
            goal = pending.popleft()
            for atom, factor in goal.terms.items():
                for fact in self._facts.get(atom, ()):
                    times, rest = divmod(factor, fact.terms[atom])
                    if times > 0 and not rest:
                        left = goal.plus(fact, -times)
                        if self.span(left).low >= 0:
                            return True
                        if not (steps := steps - 1):
                            return False
                        pending.append(left)
        return False

    def is_below(self, a: SSAValue, b: SSAValue, by: int = 1) -> bool:
        """Whether `a + by <= b`."""
        if self.of(a).high + by <= self.of(b).low:
            return True
        return self.proves((self.form(b) - self.form(a)).shifted(-by))

    def is_natural(self, value: SSAValue) -> bool:
        return self.of(value).low >= 0 or self.proves(self.form(value))

    def truth(self, condition: SSAValue, depth: int = 0) -> bool | None:
        if (known := self._truths.get(condition)) is not None or depth > _DEEPEST:
            return known
        match op := condition.owner:
            case mir.ConstantOp():
                return bool(op.number)
            case mir.InBoundsOp():
                inside = self.is_natural(op.index) and self.is_below(
                    op.index, op.size, width_of(op)
                )
                return inside or None
            case mir.FitsOp():
                exact = intervals.exact_result(op, *map(self.of, op.operands))
                return (exact and exact.within(self.limits(op.lhs) or I64)) or None
            case mir.CmpOp() if self.limits(op.lhs) and self.limits(op.rhs):
                if self._holds(op.outcome(True), op.lhs, op.rhs):
                    return True
                return False if self._holds(op.outcome(False), op.lhs, op.rhs) else None
            case mir.ConvertOp() if self.limits(op.value):
                low, high = self.of(op.value)
                return low > 0 or high < 0 or self.proves(self.form(op.value).shifted(-1)) or None
            case mir.NotOp():
                return None if (inner := self.truth(op.value, depth + 1)) is None else not inner
            case mir.AndOp() | mir.OrOp():
                decides = isinstance(op, mir.OrOp)
                sides = {self.truth(each, depth + 1) for each in op.operands}
                return decides if decides in sides else None if None in sides else not decides
        return None

    def _holds(self, predicate: str, a: SSAValue, b: SSAValue) -> bool:
        if predicate == "eq":
            return self.is_below(a, b, 0) and self.is_below(b, a, 0)
        if predicate == "ne":
            return self.is_below(a, b) or self.is_below(b, a)
        return self.is_below(*((a, b) if predicate[0] == "l" else (b, a)), int(predicate[1] == "t"))

    def comparisons(
        self, condition: SSAValue, holds: bool, depth: int = 0
    ) -> Iterator[tuple[SSAValue, bool]]:
        """The conditions, itself among them, whose outcome follows from this one's."""
        yield condition, holds
        op, parts = condition.owner, list[tuple[SSAValue, bool]]()
        if isinstance(op, mir.NotOp):
            parts = [(op.value, not holds)]
        elif isinstance(op, mir.AndOp if holds else mir.OrOp):
            parts = [(each, holds) for each in op.operands]
        elif isinstance(op, mir.SelectOp) and (chosen := self.truth(op.condition)) is not None:
            parts = [(op.if_true if chosen else op.if_false, holds)]
        elif isinstance(condition, BlockArgument):
            parts = self._only_way(condition, holds)
        for part in parts if depth < 8 * _DEEPEST else ():
            yield from self.comparisons(*part, depth + 1 if len(parts) < 3 else depth + _DEEPEST)

    def _only_way(self, joined: BlockArgument, holds: bool) -> list[tuple[SSAValue, bool]]:
        """For `a and b` in a variable: only one path gives this outcome, so it was taken."""
        block, cfg = joined.block, self.cfg
        ways = [
            (source, arguments[joined.index])
            for source in dict.fromkeys(cfg.predecessors[block])
            for target, arguments in edges(source.last_op)  # type: ignore[arg-type]
            if target is block
            and not self._rules_out(source, block, arguments[joined.index], holds)
        ]
        if len(ways) != 1 or any(cfg.dominates(block, each) for each in cfg.predecessors[block]):
            return []
        ((at, value),) = ways
        found = [(value, holds)]
        while at is not cfg.idom[block] and len(found) < _DEEPEST:
            found += self._edge_into(at)
            at = cfg.idom[at]
        return found

    def _rules_out(self, source: Block, target: Block, passed: SSAValue, holds: bool) -> bool:
        if isinstance(constant := passed.owner, mir.ConstantOp):
            return bool(constant.number) != holds
        taken = [*_edge(source, target), *self._edge_into(source)]
        return (passed, not holds) in taken

    def _edge_into(self, block: Block) -> list[tuple[SSAValue, bool]]:
        """The branch by which alone a block is first reached."""
        sources = self.cfg.predecessors[block]
        if len(sources) > 1:
            sources = [each for each in sources if not self.cfg.dominates(block, each)]
        return _edge(sources[0], block) if len(sources) == 1 else []

    # Learning

    def _set(self, table: dict[Any, Any], key: object, value: object) -> None:
        self._undo.append((table, key, table.get(key, _UNSET)))
        table[key] = value

    def _go_back(self, mark: int) -> None:
        while len(self._undo) > mark:
            table, key, value = self._undo.pop()
            if value is _UNSET:
                del table[key]
            else:
                table[key] = value

    def _limit(self, atom: Atom, low: int | None = None, high: int | None = None) -> None:
        old = self._intervals.get(atom) or self._compute(atom, 1)
        new = old.meet(
            Interval(old.low if low is None else low, old.high if high is None else high)
        )
        if new != old:
            self._set(self._intervals, atom, new)

    def _know(self, fact: Affine) -> None:
        """That it is not negative."""
        most = self.span(fact).high
        for atom, factor in fact.terms.items():
            low, high = self._intervals.get(atom) or self._compute(atom, 1)
            if factor > 0:
                self._limit(atom, low=high - most // factor)
            else:
                self._limit(atom, high=low + most // -factor)
        for atom in fact.terms if 1 < len(fact.terms) <= _MOST_TERMS else ():
            others = self._facts.get(atom, ())
            if not any(f.terms == fact.terms and f.constant <= fact.constant for f in others):
                kept = (each for each in others if each.terms != fact.terms)
                self._set(self._facts, atom, (fact, *kept)[:_MOST_FACTS])

    def _order(self, a: SSAValue, b: SSAValue, by: int) -> None:
        """That `a + by <= b`."""
        low, high = self.of(a).low, self.of(b).high
        self._know((self.form(b) - self.form(a)).shifted(-by))
        self._limit(a, high=high - by)
        self._limit(b, low=low + by)

    def _assume(self, condition: SSAValue, outcome: bool) -> None:
        for part, holds in self.comparisons(condition, outcome):
            self._set(self._truths, part, holds)
            op = part.owner
            if isinstance(op, mir.InBoundsOp) and holds:
                self._limit(op.index, low=0)
                self._order(op.index, op.size, width_of(op))
                self._know(self.form(op.index))
            elif isinstance(op, mir.FitsOp) and holds:
                self._set(self._fitting, (f"mir.{op.operation.data}", *op.operands), True)
            elif isinstance(op, mir.CmpOp) and self.limits(op.lhs) and self.limits(op.rhs):
                self._compare(op.outcome(holds), op.lhs, op.rhs)
            elif isinstance(op, mir.ConvertOp) and holds and self.limits(op.value):
                if self.of(op.value).low == 0:  # and it is not zero
                    self._limit(op.value, low=1)
                    self._know(self.form(op.value).shifted(-1))

    def _compare(self, predicate: str, a: SSAValue, b: SSAValue) -> None:
        if predicate == "ne":
            for x, y in ((a, b), (b, a)):
                if self.of(x).high <= self.of(y).low:
                    self._order(x, y, 1)
            return
        if predicate[0] != "g":
            self._order(a, b, int(predicate == "lt"))
        if predicate[0] != "l":
            self._order(b, a, int(predicate == "gt"))

    def _enter(self, block: Block, seen: set[Block]) -> None:
        for condition, outcome in self._edge_into(block):
            self._assume(condition, outcome)
        numbers = [arg for arg in block.args if self.limits(arg)]
        is_join = all(each in seen for each in self.cfg.predecessors[block])
        for arg in numbers:
            self.rank[arg] = len(self.rank)
            known = (is_join and self._passed.get(arg)) or self._compute(arg, 0)
            self._defined[arg] = self._intervals[arg] = known
        if numbers and not is_join:
            found = find_inductions(self, block)
            for each in found:
                self._defined[each.counter] = self._intervals[each.counter] = each.interval
            for each in found:
                self.inductions[each.counter] = each
                for fact in each.facts(self, found):
                    self._know(fact)
            for arg in numbers:
                if arg not in self.inductions and (total := bound_accumulator(self, arg, found)):
                    self._defined[arg] = self._intervals[arg] = total

    def _pass(self, op: Operation) -> None:
        if op.results:
            for result in op.results:
                if self.limits(result):
                    self._define(op, result)
        elif isinstance(op, mir.AssertOp):
            if self._trusts_checks:
                self._assume(op.condition, True)
        elif op.successors:
            for target, arguments in edges(op):
                for arg, value in zip(target.args, arguments, strict=True):
                    if self.limits(arg):
                        passed = self.of(value)
                        self._passed[arg] = passed.hull(self._passed.get(arg, passed))

    def _define(self, op: Operation, value: SSAValue) -> None:
        self.rank[value] = len(self.rank)
        self._intervals[value] = self._compute(value, 0)
        if self.limits(value) != I64:
            return
        if (form := self._linear(op)) and len(form.terms) <= _MOST_TERMS:
            self._forms[value] = form
        else:
            for fact in self._relations(op, affine.of(value)):
                self._know(fact)

    def _linear(self, op: Operation) -> Affine | None:
        match op:
            case mir.AddOp() | mir.SubOp():
                sign = 1 if isinstance(op, mir.AddOp) else -1
                return self.wrapping(op.lhs).plus(self.wrapping(op.rhs), sign)
            case mir.MulOp():
                a, b = self.wrapping(op.lhs), self.wrapping(op.rhs)
                if not (a.terms and b.terms) and max(abs(a.constant), abs(b.constant)) < 2**40:
                    return _modest(a.times(b.constant) if a.terms else b.times(a.constant))
            case mir.ShlOp() if (count := self.of(op.count)).low == count.high in range(40):
                return _modest(self.wrapping(op.value).times(1 << count.low))
            case mir.NegOp():
                return self.wrapping(op.value).times(-1)
            case mir.ConvertOp() if (source := self.limits(op.value)) and source.within(I64):
                return self.wrapping(op.value)
            case mir.WrapIndexOp() if self.is_natural(op.index):
                return self.wrapping(op.index)
        return None

    def _relations(self, op: Operation, result: Affine) -> list[Affine]:
        """How a result that is not linear stands to the operands."""
        if divisor := self.divisor_of(op):
            rest = self.form(op.operands[0]).plus(result, -divisor)
            return [rest, rest.times(-1).shifted(divisor - 1)]
        match op:
            case mir.ModOp() if self.of(op.rhs).low >= 0:
                return [(self.form(op.rhs) - result).shifted(-1)]
            case mir.AndOp():
                return [self.form(each) - result for each in op.operands if self.of(each).low >= 0]
            case mir.SelectOp() if sign := _extreme(op):
                return [(result - self.form(each)).times(sign) for each in op.operands[1:]]
        return []

    def divisor_of(self, op: object) -> int | None:
        """If the op is floor division by a positive constant."""
        if isinstance(op, mir.FloorDivOp | mir.ShrOp):
            low, high = self.of(op.operands[1])
            if low == high and isinstance(op, mir.ShrOp):
                return 1 << low if 0 <= low < 40 else None
            return low if 0 < low == high < 2**40 else None
        return None

    def _compute(self, value: SSAValue, depth: int) -> Interval:
        """From its op. The walk may not have come to that yet, if it is further down a loop."""
        whole, op = self.limits(value), value.owner
        assert whole is not None
        if isinstance(op, mir.ConstantOp):
            return Interval(int(op.number), int(op.number))
        found = self._result(op, whole, depth) if depth <= _DEEPEST else None
        return found if found and found.within(whole) else whole

    def _result(self, op: Operation | Block, whole: Interval, depth: int) -> Interval | None:
        if isinstance(op, Operation) and (rule := intervals.BINARY.get(type(op))):
            found = rule(*(self.of(each, depth) for each in op.operands))
            fits = isinstance(op, mir.AdvanceOp) or self._fitting.get((op.name, *op.operands))
            return found.meet(whole) if found and fits else found
        match op:
            case mir.CoordinateOp():
                return intervals.coordinate(op.which.data, *self._launch)
            case mir.DimOp():
                is_small = self.extents.is_small(op.array)
                return intervals.SMALL_SIZE if is_small else intervals.ANY_SIZE
            case mir.ConvertOp() if self.limits(op.value):
                return self.of(op.value, depth)
            case mir.ConvertOp() if op.value.type == mir.BOOL:
                return Interval(0, 1)
            case mir.NegOp():
                low, high = self.of(op.value, depth)
                return Interval(-high, -low)
            case mir.SelectOp():
                a, b = self.of(op.if_true, depth), self.of(op.if_false, depth)
                pick = {1: max, -1: min}.get(_extreme(op))
                return Interval(pick(a.low, b.low), pick(a.high, b.high)) if pick else a.hull(b)
            case mir.WrapIndexOp():
                index, size = self.of(op.index, depth), self.of(op.size, depth)
                moved = Interval(index.low + size.low, min(index.high, -1) + size.high)
                return index if index.low >= 0 else moved.hull(Interval(0, max(index.high, 0)))
            case mir.MathOp() if op.function.data == "abs":
                return Interval(0, self.of(op.arguments[0], depth).magnitude)
            case mir.MathOp():  # a count of bits
                return Interval(0, 64)
        return None


def _modest(form: Affine) -> Affine | None:
    """A hash's multipliers would grow without end."""
    return (
        form if all(abs(each) < 2**64 for each in (*form.terms.values(), form.constant)) else None
    )


def _edge(source: Block, target: Block) -> list[tuple[SSAValue, bool]]:
    fork = source.last_op
    if isinstance(fork, mir.CondBrOp) and fork.if_true is not fork.if_false:
        return [(fork.condition, target is fork.if_true)]
    return []


def _extreme(op: mir.SelectOp) -> int:
    """1 if it is `max`, -1 if it is `min`, else 0."""
    test = op.condition.owner
    if not isinstance(test, mir.CmpOp) or test.predicate.data in ("eq", "ne"):
        return 0
    sign = 1 if test.predicate.data[0] == "g" else -1
    arms = op.if_true, op.if_false
    return sign if (test.lhs, test.rhs) == arms else -sign if (test.rhs, test.lhs) == arms else 0
