"""The thread indices, barriers and fences of `numba.cuda`."""

from dataclasses import dataclass
from typing import Any

import tenorite as tn


@dataclass(frozen=True)
class Dim3:
    """One of the native index vectors, with the `int32` components that numba gives it."""

    _vector: Any
    _shows_as_coordinates = True

    @property
    def x(self) -> Any:
        return tn.i32(self._vector.x)

    @property
    def y(self) -> Any:
        return tn.i32(self._vector.y)

    @property
    def z(self) -> Any:
        return tn.i32(self._vector.z)


threadIdx, blockIdx = Dim3(tn.thread_idx), Dim3(tn.block_idx)
blockDim, gridDim = Dim3(tn.block_dim), Dim3(tn.grid_dim)


def _first_axes(vector: Any, ndim: tn.Const[int]) -> Any:
    tn.static_assert(1 <= ndim <= 3, "a grid has 1, 2 or 3 axes")
    return (
        vector.x
        if ndim == 1
        else (vector.x, vector.y)
        if ndim == 2
        else (vector.x, vector.y, vector.z)
    )


def grid(ndim: tn.Const[int]) -> Any:
    return _first_axes(tn.global_idx, ndim)


def gridsize(ndim: tn.Const[int]) -> Any:
    return _first_axes(tn.global_dim, ndim)


syncthreads = tn.barrier


def _count_in_memory(holds: bool) -> Any:
    """Count the threads for which a predicate holds, where inline PTX cannot run."""
    total = tn.shared(1, tn.i32)
    tn.atomic.store(total, 0, 0)
    tn.barrier()
    tn.atomic.add(total, 0, holds)
    tn.barrier()
    count = tn.atomic.load(total, 0)
    tn.barrier()
    return count


def syncthreads_count(predicate: Any) -> Any:
    holds = tn.i32(predicate) != 0
    return tn.asm("bar.red.popc.u32 %0, 0, %1;", tn.i32, holds, fallback=_count_in_memory)


def syncthreads_and(predicate: Any) -> Any:
    return tn.i32(syncthreads_count(tn.i32(predicate) == 0) == 0)


def syncthreads_or(predicate: Any) -> Any:
    return tn.i32(syncthreads_count(predicate) != 0)


def threadfence() -> None:
    tn.fence("device")


def threadfence_block() -> None:
    tn.fence("block")


def threadfence_system() -> None:
    tn.fence("system")


def nanosleep(ns: Any) -> None:
    tn.asm("nanosleep.u32 %0;", None, tn.u32(ns), fallback=lambda ns: None)
