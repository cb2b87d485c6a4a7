"""The warp-level intrinsics of `numba.cuda`. Those with `sync` in their name take a mask first."""

from typing import Any

import numpy as np

import tenorite as tn
from tenorite.lang.tensor.primitives import instruction

warpsize = np.int32(32)


class _LaneId:
    """The type of `cuda.laneid`, a marker that `NumbaRules.field` replaces with the lane index."""


laneid = _LaneId()


def _as_mask(mask: Any) -> Any:
    return None if mask is None else tn.u32(mask)


def syncwarp(mask: Any = None) -> None:
    tn.warp.sync(_as_mask(mask))


def shfl_sync(membermask: Any, value: Any, src_lane: Any) -> Any:
    return tn.warp.shuffle(value, int(src_lane), _as_mask(membermask))


def shfl_up_sync(membermask: Any, value: Any, delta: Any) -> Any:
    return tn.warp.shuffle_up(value, int(delta) & 31, _as_mask(membermask))


def shfl_down_sync(membermask: Any, value: Any, delta: Any) -> Any:
    return tn.warp.shuffle_down(value, int(delta) & 31, _as_mask(membermask))


def shfl_xor_sync(membermask: Any, value: Any, lane_mask: Any) -> Any:
    return tn.warp.shuffle_xor(value, int(lane_mask) & 31, _as_mask(membermask))


def all_sync(mask: Any, predicate: Any) -> bool:
    return tn.warp.all(predicate, _as_mask(mask))


def any_sync(mask: Any, predicate: Any) -> bool:
    return tn.warp.any(predicate, _as_mask(mask))


def eq_sync(mask: Any, predicate: Any) -> bool:
    return all_sync(mask, predicate) | all_sync(mask, not predicate)


def ballot_sync(mask: Any, predicate: Any) -> Any:
    return tn.i32(tn.warp.ballot(predicate, _as_mask(mask)))


def match_any_sync(mask: Any, value: Any) -> Any:
    return tn.i32(tn.warp.match(value, _as_mask(mask)))


def match_all_sync(mask: Any, value: Any) -> tuple[Any, bool]:
    same, present = tn.warp.match(value, _as_mask(mask)), tn.warp.ballot(True, _as_mask(mask))
    return tn.i32(same if same == present else 0), bool(same == present)


def activemask() -> Any:
    return instruction("activemask")


def lanemask_lt() -> Any:
    return tn.u32((1 << tn.warp.lane()) - 1)
