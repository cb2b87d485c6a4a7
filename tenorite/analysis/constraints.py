"""A small system of integer constraints, for the value range analysis.

It holds an interval for each variable, and linear inequalities between variables. Its prover is
sound but incomplete: it tries a bounded number of Fourier-Motzkin elimination steps, in the
manner of LLVM's ConstraintElimination.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from tenorite.analysis.affine import AffineExpr, Variable
from tenorite.analysis.intervals import Interval

# These keep the time for one op bounded.
MAX_TERMS, _MAX_INEQUALITIES, _MAX_PROOF_STEPS = 6, 8, 24


class Scopes:
    """An undo log, which makes changes to dicts last only until their scope is left."""

    def __init__(self) -> None:
        self._logs: list[list[tuple[dict[Any, Any], object, object]]] = []

    def enter(self) -> None:
        self._logs.append([])

    def assign(self, table: dict[Any, Any], key: object, value: object) -> None:
        """Set an entry, to anything but None, for the rest of the current scope."""
        self._logs[-1].append((table, key, table.get(key)))
        table[key] = value

    def leave(self) -> None:
        for table, key, old in reversed(self._logs.pop()):
            if old is None:
                del table[key]
            else:
                table[key] = old


class ConstraintSystem:
    """What is assumed in the current scope. An inequality is an expression that is at least 0."""

    def __init__(self, scopes: Scopes, estimate: Callable[[Variable], Interval]) -> None:
        """`estimate` gives the range of a variable that is not in `intervals` yet."""
        self._scopes, self._estimate = scopes, estimate
        self.intervals: dict[Variable, Interval] = {}
        self.inequalities: dict[Variable, tuple[AffineExpr, ...]] = {}
        """The inequalities that mention each variable, the latest first."""

    def interval(self, expr: AffineExpr) -> Interval:
        """Return the range of an expression, from the intervals of its variables alone."""
        low = high = expr.constant
        for var, coefficient in expr.terms.items():
            var_low, var_high = self.intervals.get(var) or self._estimate(var)
            low += coefficient * (var_low if coefficient > 0 else var_high)
            high += coefficient * (var_high if coefficient > 0 else var_low)
        return Interval(low, high)

    def proves_non_negative(self, goal: AffineExpr) -> bool:
        """Search for multiples of inequalities to subtract, until intervals prove what is left."""
        low, high = self.interval(goal)
        if low >= 0 or high < 0:
            return low >= 0
        goals, steps_left = deque([goal]), _MAX_PROOF_STEPS
        while goals:
            goal = goals.popleft()
            for var, coefficient in goal.terms.items():
                for inequality in self.inequalities.get(var, ()):
                    scale, remainder = divmod(coefficient, inequality.terms[var])
                    if scale > 0 and not remainder:
                        subgoal = goal.add_scaled(inequality, -scale)
                        if self.interval(subgoal).low >= 0:
                            return True
                        if not (steps_left := steps_left - 1):
                            return False
                        goals.append(subgoal)
        return False

    def restrict(self, var: Variable, low: int | None = None, high: int | None = None) -> None:
        """Assume that a variable is at least `low` and at most `high`."""
        old = self.intervals.get(var) or self._estimate(var)
        bounds = Interval(old.low if low is None else low, old.high if high is None else high)
        if (new := old.intersect(bounds)) != old:
            self._scopes.assign(self.intervals, var, new)

    def assume_non_negative(self, expr: AffineExpr) -> None:
        """Tighten the intervals of an expression's variables, and record the inequality."""
        slack = self.interval(expr).high
        for var, coefficient in expr.terms.items():
            low, high = self.intervals.get(var) or self._estimate(var)
            if coefficient > 0:
                self.restrict(var, low=high - slack // coefficient)
            else:
                self.restrict(var, high=low + slack // -coefficient)
        if not 1 < len(expr.terms) <= MAX_TERMS:
            return
        for var in expr.terms:
            earlier = self.inequalities.get(var, ())
            if all(old.terms != expr.terms or old.constant > expr.constant for old in earlier):
                others = (old for old in earlier if old.terms != expr.terms)
                self._scopes.assign(self.inequalities, var, (expr, *others)[:_MAX_INEQUALITIES])
