"""Bounds an index over all the trips of a loop, by what can be computed before the loop.

All reasoning here takes it that the check runs. If it never does, any guard is right.
"""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis import affine, intervals
from tenorite.analysis.affine import Affine, Atom
from tenorite.analysis.intervals import I64, Interval
from tenorite.analysis.ranges import Ranges
from tenorite.dialects import mir
from tenorite.ir.builder import Builder
from tenorite.ir.value_ops import constant_value, number
from tenorite.passes.checks.versioning import can_speculate

_FACTOR = 2**30
"""The most that a factor of a product may be, so that a few products can be added."""
_ROOM = Interval(-(2**62), 2**62)
_MOST_STEPS, _DEEPEST = 40, 12


@dataclass(frozen=True)
class Product:
    a: Affine
    b: Affine


@dataclass(frozen=True)
class Quotient:
    """By a divisor that is positive, as the guard sees it, whether or not the check runs."""

    a: Affine
    b: Affine


class Unbounded(Exception):
    pass


class Invariants:
    """Which values are the same on every trip of a loop, and can be had before it."""

    def __init__(self, ranges: Ranges, header: Block, body: Container[Block]) -> None:
        self._cfg, self._header, self.body = ranges.cfg, header, body
        self._known: dict[SSAValue, bool] = {}

    def is_outside(self, value: SSAValue) -> bool:
        return _block_of(value) not in self.body

    def has(self, value: SSAValue, depth: int = 0) -> bool:
        if value not in self._known:
            op = value.owner
            if self.is_outside(value):
                found = self._cfg.dominates(_block_of(value), self._header)
            else:
                found = isinstance(op, Operation) and can_speculate(op) and depth < _DEEPEST
                found = found and all(self.has(each, depth + 1) for each in op.operands)  # type: ignore[union-attr]
            self._known[value] = found
        return self._known[value]


class Bounds:
    """For one check, while `ranges` stands at it. The methods raise `Unbounded`."""

    def __init__(self, ranges: Ranges, invariants: Invariants, is_small: bool) -> None:
        self._ranges, self._invariants = ranges, invariants
        self._limit = intervals.I32 if is_small else Interval(-(2**48), 2**48)
        self._made: dict[Atom, Interval] = {}
        self._steps = _MOST_STEPS
        self.limits: list[Affine] = []
        """These keep the arithmetic of the conditions from wrapping."""
        self.conditions: list[Affine] = []
        """If none of these or of the limits is negative, all that was required holds."""

    def require_natural(self, index: SSAValue) -> None:
        self._require(self._extreme(self._ranges.wrapping(index), -1))

    def require_below(self, index: SSAValue, size: SSAValue, by: int) -> None:
        """With `require_natural`, the form cannot have wrapped, so it is the index."""
        if not self._invariants.has(size):
            raise Unbounded
        most = self._extreme(self._ranges.wrapping(index), 1)
        bound = affine.of(size) if self._ranges.wrapping(size).terms else self._ranges.form(size)
        self._require((bound - most).shifted(-by), exempt=size)

    def require_unwrapped(self, index: SSAValue) -> None:
        """For an index of which only the sign matters."""
        if not self._ranges.span(form := self._ranges.wrapping(index)).within(I64):
            self._span(self._extreme(form, 1))

    def require_no_overflow(self, condition: SSAValue) -> None:
        """For the condition of an overflow check: it holds if the operands are modest."""
        match op := condition.owner:
            case mir.AndOp():
                for part in op.operands:
                    self.require_no_overflow(part)
            case mir.OrOp():  # the other side is a rare way out
                self.require_no_overflow(op.lhs)
            case mir.FitsOp() if op.operation.data != "shl":
                limit = 2**31 if op.operation.data == "mul" else 2**62 - 1
                for operand in op.operands:
                    self._require_within(operand, Interval(-limit, limit))
            case mir.CmpOp(predicate=predicate) if predicate.data in ("le", "ge"):
                if not isinstance(bound := constant_value(op.rhs), int):
                    raise Unbounded
                is_upper = predicate.data == "le"
                allowed = Interval(I64.low, bound) if is_upper else Interval(bound, I64.high)
                self._require_within(op.lhs, allowed)
            case _:
                raise Unbounded

    def _require_within(self, value: SSAValue, allowed: Interval) -> None:
        if self._ranges.limits(value) != I64:
            raise Unbounded
        if self._ranges.of(value).within(allowed):
            return
        least, most = (self._extreme(self._ranges.wrapping(value), sign) for sign in (-1, 1))
        if self._span(least).low < allowed.low:
            self._require(least.shifted(-allowed.low))
        if self._span(most).high > allowed.high:
            self._require(affine.constant(allowed.high) - most)

    def _require(self, form: Affine, exempt: Atom = None) -> None:
        if (span := self._span(form, exempt)).high < 0:  # it would always take the original code
            raise Unbounded
        if span.low < 0 and (self._has_made(form) or not self._ranges.proves(form)):
            self.conditions.append(form)

    def _has_made(self, form: Affine) -> bool:
        return any(atom in self._made for atom in form.terms)

    def _span(self, form: Affine, exempt: Atom = None) -> Interval:
        """Once its atoms are limited. No partial sum of it leaves 64 bits."""
        span, size = Interval(form.constant, form.constant), abs(form.constant)
        for atom, factor in form.terms.items():
            whole = self._made.get(atom) or self._limited(atom, atom is exempt)
            part = intervals.product(whole, Interval(factor, factor))
            span, size = Interval(span.low + part.low, span.high + part.high), size + part.magnitude
        if size >= 2**63 - 2**42 or abs(form.constant) > 2**40:
            raise Unbounded
        return span

    def _limited(self, atom: SSAValue, is_exempt: bool) -> Interval:
        known, limit = self._ranges.of(atom), _ROOM if is_exempt else self._limit
        if not (self._ranges.limits(atom) or I64).within(I64):
            raise Unbounded
        if known.low < limit.low:
            self.limits.append(affine.of(atom).shifted(-limit.low))
        if known.high > limit.high:
            self.limits.append(affine.constant(limit.high) - affine.of(atom))
        return known.meet(limit)

    def _varies(self, atom: Atom) -> bool:
        return atom not in self._made and not self._invariants.has(atom)

    def _extreme(self, form: Affine, sign: int) -> Affine:
        """An invariant form that is at least as large (1), or as small (-1)."""
        while varying := [atom for atom in form.terms if self._varies(atom)]:
            self._steps -= 1
            if self._steps < 0:
                raise Unbounded
            atom = max(varying, key=self._rank)
            is_alone = len(varying) == 1 and form.constant * sign <= 0
            way = sign if form.terms[atom] > 0 else -sign
            form = form.replacing(atom, self._bound(atom, way, is_alone))
        return form

    def _rank(self, atom: Atom) -> int:
        return self._ranges.rank.get(atom, 0) if self._varies(atom) else -1

    def _bound(self, atom: SSAValue, sign: int, is_alone: bool) -> Affine:
        """In terms of atoms that come before this one."""
        ranges, op = self._ranges, atom.owner
        for fact in ranges.facts_about(atom):
            if fact.terms[atom] == -sign and max(fact.terms, key=self._rank) is atom:
                bound = affine.of(atom).plus(fact, sign)
                return self._last(atom, bound, sign, is_alone) or bound
        if divisor := ranges.divisor_of(op):
            whole = self._extreme(ranges.form(op.operands[0]), sign)  # type: ignore[union-attr]
            return self._quotient(whole, affine.constant(divisor))
        if isinstance(op, mir.MulOp) and ranges.limits(atom) == I64:
            return self._product(op, sign)
        # What was read from memory may be anything that its type holds, and seldom is.
        is_computed = atom in ranges.inductions or isinstance(op, mir.BinaryOp | mir.SelectOp)
        end = ranges.of(atom)[sign > 0]
        if not is_computed or abs(end) > _FACTOR:
            raise Unbounded
        return affine.constant(end)

    def _last(self, atom: SSAValue, bound: Affine, sign: int, is_alone: bool) -> Affine | None:
        """The last value of a counter with a long step, which may be well short of the bound."""
        ranges, counter = self._ranges, self._ranges.inductions.get(atom)
        if not (counter and counter.step and counter.direction == sign):
            return None
        start, step = ranges.form(counter.start), ranges.wrapping(counter.step).times(sign)
        steps = ranges.span(step)
        if any(map(self._varies, (*start.terms, *step.terms, *bound.terms))):
            return None
        # A division costs as much as many checks, and an index that is the counter needs none.
        if not steps.within(Interval(1, 2**48)) or steps.high == 1 or (step.terms and is_alone):
            return None
        trips = self._quotient((bound - start).times(sign), step)
        if not step.terms:
            return start.plus(trips, sign * step.constant)
        self._made[made := Product(trips, step)] = self._span((bound - start).times(sign)).hull(
            Interval(0, 0)
        )
        return start.plus(affine.of(made), sign)

    def _quotient(self, a: Affine, b: Affine) -> Affine:
        if not (a.terms or b.terms):
            return affine.constant(a.constant // b.constant)
        self._span(b)
        least = self._ranges.span(b).low
        low, high = self._span(a)
        self._made[made := Quotient(a, b)] = Interval(min(low // least, 0), max(high // least, 0))
        return affine.of(made)

    def _product(self, op: mir.MulOp, sign: int) -> Affine:
        factors, highs = [], []
        for each in op.operands:
            least, most = (self._extreme(self._ranges.wrapping(each), way) for way in (-1, 1))
            self._require(least)
            self._require(affine.constant(_FACTOR) - most)
            factors.append(most if sign > 0 else least)
            highs.append(min(self._span(most).high, _FACTOR))
        a, b = factors
        if not (a.terms and b.terms):
            return a.times(b.constant) if a.terms else b.times(a.constant)
        self._made[made := Product(a, b)] = Interval(0, max(highs[0], 0) * max(highs[1], 0))
        return affine.of(made)


class Writer:
    """Emits invariant values, and conditions on forms of them, before a loop."""

    def __init__(self, out: Builder, body: Container[Block]) -> None:
        self._out, self._body = out, body
        self._made: dict[Atom, SSAValue] = {}

    def value(self, value: SSAValue) -> SSAValue:
        if _block_of(value) in self._body and value not in self._made:
            op = value.owner
            assert isinstance(op, Operation)
            copy = op.clone_without_regions({each: self.value(each) for each in op.operands})
            copy.location = op.location
            self._out.block.add_op(copy)
            self._made[value] = copy.results[0]
        return self._made.get(value, value)

    def is_natural(self, form: Affine) -> SSAValue:
        above = Affine({a: k for a, k in form.terms.items() if k > 0}, max(form.constant, 0))
        below, predicate = above - form, "le"
        if below.constant == 1 and below.terms:
            below, predicate = below.shifted(-1), "lt"
        if len(form.terms) == 1:  # with nothing added to it, so that it cannot wrap
            side = Affine({atom: abs(factor) for atom, factor in form.terms.items()})
            is_least = bool(above.terms)
            below = affine.constant(-form.constant) if is_least else side
            above, predicate = side if is_least else affine.constant(form.constant), "le"
        sides = self._sum(below), self._sum(above)
        return self._out.value(mir.CmpOp, mir.BOOL, *sides, predicate=predicate)

    def _constant(self, value: int) -> SSAValue:
        return self._out.value(mir.ConstantOp, mir.INDEX, value=number(value, mir.INDEX))

    def _sum(self, form: Affine) -> SSAValue:
        if form not in self._made:
            out, total = self._out, None
            for atom, factor in form.terms.items():
                term = self._atom(atom)
                if factor != 1:
                    term = out.value(mir.MulOp, mir.INDEX, term, self._constant(factor))
                total = term if total is None else out.value(mir.AddOp, mir.INDEX, total, term)
            if total is None or form.constant:
                term = self._constant(form.constant)
                total = term if total is None else out.value(mir.AddOp, mir.INDEX, total, term)
            self._made[form] = total
        return self._made[form]

    def _atom(self, atom: Atom) -> SSAValue:
        out = self._out
        if not isinstance(atom, Product | Quotient):
            value = self.value(atom)
            return value if value.type == mir.INDEX else out.value(mir.ConvertOp, mir.INDEX, value)
        if atom not in self._made:
            a, b = self._sum(atom.a), self._sum(atom.b)
            if isinstance(atom, Quotient) and atom.b.terms:
                # It is positive if the check runs; here it must be so anyway.
                one = self._constant(1)
                is_positive = out.value(mir.CmpOp, mir.BOOL, b, one, predicate="gt")
                b = out.value(mir.SelectOp, mir.INDEX, is_positive, b, one)
            kind = mir.MulOp if isinstance(atom, Product) else mir.FloorDivOp
            self._made[atom] = out.value(kind, mir.INDEX, a, b)
        return self._made[atom]


def _block_of(value: SSAValue) -> Block:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block
