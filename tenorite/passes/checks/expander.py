"""Emits the affine conditions of a loop's guard as `mir` ops, as LLVM's SCEVExpander does."""

from xdsl.ir import SSAValue

from tenorite.analysis import affine
from tenorite.analysis.affine import AffineExpr, Variable
from tenorite.dialects import mir
from tenorite.passes.checks.bounds import Symbolic
from tenorite.passes.checks.invariants import Invariants
from tenorite.passes.mir_builder import MirBuilder


class AffineExpander:
    def __init__(self, out: MirBuilder, invariants: Invariants) -> None:
        self._out, self._invariants = out, invariants
        self._expanded: dict[AffineExpr | Symbolic, SSAValue] = {}

    def is_non_negative(self, expr: AffineExpr) -> SSAValue:
        """Emit `expr >= 0` as a comparison of its negative terms with its positive terms."""
        positive = {var: coefficient for var, coefficient in expr.terms.items() if coefficient > 0}
        if len(expr.terms) == 1:  # nothing is added to a lone term, so that it cannot wrap
            rhs = AffineExpr(positive) if positive else affine.constant(expr.constant)
        else:
            rhs = AffineExpr(positive, max(expr.constant, 0))
        lhs, predicate = rhs - expr, "le"
        if lhs.constant == 1 and lhs.terms:
            lhs, predicate = lhs - 1, "lt"
        return self._out.compare(predicate, self._expand(lhs), self._expand(rhs))

    def _expand(self, expr: AffineExpr) -> SSAValue:
        if expr not in self._expanded:
            out, total = self._out, None
            for var, coefficient in expr.terms.items():
                term = self._expand_variable(var)
                if coefficient != 1:
                    term = out.binary(mir.MulOp, term, coefficient)
                total = term if total is None else out.binary(mir.AddOp, total, term)
            if total is None:
                total = out.constant(expr.constant)
            elif expr.constant:
                total = out.binary(mir.AddOp, total, expr.constant)
            self._expanded[expr] = total
        return self._expanded[expr]

    def _expand_variable(self, var: Variable) -> SSAValue:
        out = self._out
        if not isinstance(var, Symbolic):
            return out.convert(self._invariants.hoist(out.block, var), mir.INDEX)
        if var not in self._expanded:
            lhs, rhs = self._expand(var.lhs), self._expand(var.rhs)
            if var.op_type is mir.FloorDivOp and var.rhs.terms:
                # The divisor is positive if the check runs, but the guard runs in any case.
                one = out.constant(1)
                rhs = out.select(out.compare("gt", rhs, one), rhs, one)
            self._expanded[var] = out.binary(var.op_type, lhs, rhs)
        return self._expanded[var]
