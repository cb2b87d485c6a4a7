"""Checks the shapes of a call of `attention`, and describes its problem for the planners."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tenorite as tn
from tenorite.errors import LaunchError
from tenorite.ops import plans
from tenorite.ops.flash.exact import MAX_DIM
from tenorite.ops.flash.problem import MAX_LENGTH, MaskTraits, Problem
from tenorite.ops.plans import Passed, View
from tenorite.ops.type_aliases import Shape


class Settings(NamedTuple):
    """What a planner knows of a call, besides the layouts of its arrays."""

    causal: int | None
    """As in `Problem`."""
    scale: float | None
    mask_traits: MaskTraits | None
    """It is None unless the mask is a function."""
    has_score: bool
    names: tuple[str, ...]
    """The names of the optional arrays, which follow `q`, `k` and `v` among the inputs."""


def check_shapes(q: Shape, k: Shape, v: Shape, others: Mapping[str, Shape]) -> Shape:
    """Return the shape of the scores. `others` has the shapes of the optional arrays."""
    shapes, pages = f"attention: q has shape {q}, k has {k} and v has {v}", others.get("pages")
    if not len(q) == len(k) == len(v) == 4:
        raise LaunchError(f"{shapes}, but each must be (batch, heads, length, dim)")
    batch, heads, queries, dim = q
    if k[:3] != v[:3]:
        raise LaunchError(f"{shapes}; k and v may differ only in their dim")
    if dim != k[3] or (pages is None and batch != k[0]):
        raise LaunchError(f"{shapes}; k needs {'the batch and ' * (pages is None)}the dim of q")
    if heads != k[1] and (not k[1] or heads % k[1]):
        raise LaunchError(f"{shapes}; the heads of q must be a multiple of those of k")
    if not (1 <= dim <= MAX_DIM and 1 <= v[3] <= MAX_DIM):
        raise LaunchError(f"{shapes}, but each dim must be from 1 to {MAX_DIM}")
    for name in "lengths", "query_lengths":
        if others.get(name, (batch,)) != (batch,):
            raise LaunchError(f"attention: {name} has shape {others[name]}, but needs {(batch,)}")
    if pages is not None and (len(pages) != 2 or pages[0] != batch):
        raise LaunchError(f"attention: pages has shape {pages}, but needs {batch} rows of pages")
    scores = batch, heads, queries, k[2] if pages is None else pages[1] * k[2]
    if max(scores[2:]) > MAX_LENGTH:
        raise LaunchError(f"{shapes}, but a sequence can have at most {MAX_LENGTH:,} rows")
    mask = others.get("mask", ())
    if len(mask) > 4 or any(a != 1 and a != b for a, b in zip(mask[::-1], scores[::-1])):
        raise LaunchError(f"attention: mask has shape {mask}, which must broadcast to {scores}")
    return scores


def result_order(shape: Shape, strides: Shape) -> Shape:
    """Return the order in memory of a result's axes. Heads are interleaved as they are in `q`."""
    is_interleaved = shape[1] > 1 and shape[2] > 1 and 0 < strides[1] < strides[2]
    return (0, 2, 1, 3) if is_interleaved else ()


def _default_scale(dim: int) -> Any:
    return dim**-0.5


def describe(settings: Settings, q: View, k: View, v: View, optional: Sequence[View]) -> Problem:
    """Check the shapes, and return what the kernels take."""
    arrays = dict(zip(settings.names, optional, strict=True))
    shape = check_shapes(q.shape, k.shape, v.shape, {name: x.shape for name, x in arrays.items()})
    scale = plans.decide(_default_scale, q.shape[3]) if settings.scale is None else settings.scale
    return Problem(
        tn.f32(scale),
        settings.causal,
        arrays["mask"].broadcast(shape) if "mask" in arrays else None,
        Passed("mask") if settings.mask_traits else None,
        Passed("score") if settings.has_score else None,
        arrays.get("lengths"),
        arrays.get("query_lengths"),
        arrays.get("pages"),
        settings.mask_traits or MaskTraits(),
    )
