"""The gradients of a product, on torch's tensors, and its epilogue as a kernel of its own."""

import math
from typing import Any

import tenorite as tn
from tenorite.ops.recording import Needs
from tenorite.ops.type_aliases import Array1, Function, Shape


def products(matmul: Function, gradient: Any, needs: Needs, a: Any, b: Any) -> tuple[Any, Any]:
    """Return the gradients of `a` and `b`, each of which is one call of `matmul`."""
    x, y, gradient = a, b, gradient.to(a.dtype)
    if 0 in gradient.stride():  # as after a sum, which the fast kernels could not take
        gradient = gradient.contiguous()
    if b.ndim == 1:
        y, gradient = b[:, None], gradient[..., None]
    if a.ndim == 1:
        x, gradient = a[None], gradient[..., None, :]
    batch = gradient.shape[:-2]
    return (
        _laid_out_as(x, matmul, gradient, y.mT, batch).reshape(a.shape) if needs[0] else None,
        _laid_out_as(y, matmul, x.mT, gradient, batch).reshape(b.shape) if needs[1] else None,
    )


def _laid_out_as(operand: Any, matmul: Function, left: Any, right: Any, batch: Shape) -> Any:
    """Return an operand's gradient. That of `w.T` is column-major, so that `w` needs no copy."""
    if operand.stride(-2) == 1 and operand.stride(-1) != 1:
        return _summed(matmul, right.mT, left.mT, batch, operand.mT.shape).mT
    return _summed(matmul, left, right, batch, operand.shape)


def _summed(matmul: Function, left: Any, right: Any, batch: Shape, shape: Shape) -> Any:
    """Return `left @ right`, summed over the batch axes along which `shape` was broadcast.

    Those axes join the inner one, so the sum is taken in the product's own accumulator.
    """
    own = (1,) * (len(batch) + 2 - len(shape)) + tuple(shape[:-2])
    if not (summed := [axis for axis, size in enumerate(batch) if own[axis] != size]):
        return matmul(left, right)
    rank, kept = len(batch), [axis for axis in range(len(batch)) if axis not in summed]
    outer = [batch[axis] for axis in kept]
    inner = math.prod(batch[axis] for axis in summed) * left.shape[-1]
    left = left.expand(*batch, -1, -1).permute(*kept, rank, *summed, rank + 1)
    right = right.expand(*batch, -1, -1).permute(*kept, *summed, rank, rank + 1)
    return matmul(left.reshape(*outer, shape[-2], inner), right.reshape(*outer, inner, shape[-1]))


@tn.kernel(block=256)
def _apply_epilogue(epilogue: Function, values: Array1, out: Array1, m: int, n: int) -> None:
    i = tn.global_idx.x
    if i < len(out):
        out[i] = values.dtype.type(epilogue(values[i], i // n % m, i % n))


def apply_epilogue(epilogue: Function, values: Any, target: Any, m: int, n: int) -> Any:
    """Apply an epilogue to matrices of `m` by `n` accumulators, by a launch that torch records."""
    out = target.new_empty(target.numel())
    _apply_epilogue.over(max(len(out), 1))(epilogue, values.reshape(-1), out, m, n)
    return out.view(target.shape)
