"""Operations among a warp's lanes."""

from typing import Any

import numpy as np

import tenorite as tn
from tenorite.lang.tensor.primitives import instruction

warpsize = np.int32(32)


class _Lane:
    """`cuda.laneid`. In a kernel, reading that attribute gives the lane."""


laneid = _Lane()


def _lanes(mask: Any) -> Any:
    return None if mask is None else tn.u32(mask)


def syncwarp(mask: Any = None) -> None:
    tn.warp.sync(_lanes(mask))


def shfl_sync(membermask: Any, value: Any, src_lane: Any) -> Any:
    return tn.warp.shuffle(value, int(src_lane), _lanes(membermask))


def shfl_up_sync(membermask: Any, value: Any, delta: Any) -> Any:
    return tn.warp.shuffle_up(value, int(delta) & 31, _lanes(membermask))


def shfl_down_sync(membermask: Any, value: Any, delta: Any) -> Any:
    return tn.warp.shuffle_down(value, int(delta) & 31, _lanes(membermask))


def shfl_xor_sync(membermask: Any, value: Any, lane_mask: Any) -> Any:
    return tn.warp.shuffle_xor(value, int(lane_mask) & 31, _lanes(membermask))


def all_sync(mask: Any, predicate: Any) -> bool:
    return tn.warp.all(predicate, _lanes(mask))


def any_sync(mask: Any, predicate: Any) -> bool:
    return tn.warp.any(predicate, _lanes(mask))


def eq_sync(mask: Any, predicate: Any) -> bool:
    return all_sync(mask, predicate) | all_sync(mask, not predicate)


def ballot_sync(mask: Any, predicate: Any) -> Any:
    return tn.i32(tn.warp.ballot(predicate, _lanes(mask)))


def match_any_sync(mask: Any, value: Any) -> Any:
    return tn.i32(tn.warp.match(value, _lanes(mask)))


def match_all_sync(mask: Any, value: Any) -> tuple[Any, bool]:
    same, present = tn.warp.match(value, _lanes(mask)), tn.warp.ballot(True, _lanes(mask))
    return tn.i32(same if same == present else 0), bool(same == present)


def activemask() -> Any:
    return instruction("activemask")


def lanemask_lt() -> Any:
    return tn.u32((1 << tn.warp.lane()) - 1)
