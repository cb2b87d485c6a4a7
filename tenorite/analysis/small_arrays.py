"""Which arrays have sizes and offsets that fit 31 bits."""

from xdsl.ir import Operation, SSAValue

from tenorite.dialects import mir

_KEEPS_OFFSETS = mir.SubarrayOp, mir.SliceOp, mir.PermuteOp, mir.ForgetOp


class Extents:
    def __init__(self, kernel: mir.FuncOp) -> None:
        pairs = zip(kernel.entry.args, kernel.facts, strict=True)
        self._known: dict[SSAValue, bool] = {arg: facts.small for arg, facts in pairs}

    def is_small(self, array: SSAValue) -> bool:
        views = []
        while array not in self._known and isinstance(op := array.owner, _KEEPS_OFFSETS):
            views.append(array)
            array = op.operands[0]
        if array not in self._known:
            self._known[array] = _is_ours(array.owner)
        self._known.update(dict.fromkeys(views, self._known[array]))
        return self._known[array]


def _is_ours(op: object) -> bool:
    if isinstance(op, mir.AllocOp | mir.GetTableOp):
        array = mir.array_of(op.result)
        return max(array.nbytes, *(size or 0 for size in array.shape), 0) < 2**31
    return isinstance(op, mir.DynamicSharedOp)


def accessed(op: Operation) -> SSAValue | None:
    """The array that an op finds a place in."""
    is_access = isinstance(op, mir.ReadOp | mir.WriteOp | mir.AtomicOp)
    return op.array if is_access else None  # type: ignore[attr-defined]
