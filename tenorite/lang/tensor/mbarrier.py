"""Barriers in shared memory, at which arriving and waiting are apart. For sm_80 and newer."""

from dataclasses import dataclass
from typing import Any

from tenorite.lang import warp
from tenorite.lang.arrays import shared as shared_array
from tenorite.lang.control import Const, unchecked
from tenorite.lang.scalars import u32, u64
from tenorite.lang.tensor import cluster as clusters
from tenorite.lang.tensor.primitives import (
    check,
    element,
    instruction,
    require,
    thread_number,
)
from tenorite.lang.threads import barrier as block_barrier

__all__ = ["Barrier", "Pipeline", "pipeline", "shared"]

_MOST = 2**20 - 1
"""Arrivals or bytes in one phase."""


@dataclass(frozen=True)
class Barrier:
    """One barrier, or several to index. A phase ends when all arrivals and bytes have come."""

    _words: Any
    _spans_cluster: Const[bool]

    def __getitem__(self, index: Any) -> "Barrier":
        require(self._words.ndim == 1, "this is one barrier; for several, give count=")
        return Barrier(element(self._words, index, 1), self._spans_cluster)

    def arrive(self, block: int | None = None) -> None:
        """Count this thread in; at the barrier of another block of the cluster, if one is named."""
        if block is None:
            instruction("mbarrier.arrive", word_of(self))
        else:
            require(
                self._spans_cluster, "to reach other blocks, make the barrier with cluster=True"
            )
            clusters.check_rank(block)
            instruction("mbarrier.arrive.cluster", word_of(self), block, scope="cluster")

    def expect(self, nbytes: int) -> None:
        """Arrive, and make the phase also wait for so many bytes from `tn.tma.load`. For sm_90."""
        check(0 <= nbytes <= _MOST, ValueError, "a barrier cannot expect {} bytes", nbytes)
        instruction("mbarrier.arrive.expect_tx", word_of(self), nbytes)

    def wait(self, phase: int) -> None:
        """Wait for the end of a phase, counted from 0. The next must not end meanwhile."""
        name = "mbarrier.try_wait.cluster" if self._spans_cluster else "mbarrier.try_wait"
        while not instruction(name, word_of(self), phase & 1):
            pass


def word_of(barrier: Any) -> Any:
    require(isinstance(barrier, Barrier), "this needs a barrier from tn.mbarrier, not {}", barrier)
    require(barrier._words.ndim == 0, "these are several barriers; index them for one")
    return barrier._words


def shared(
    arrivals: int, count: Const[int | None] = None, *, cluster: Const[bool] = False
) -> Barrier:
    """A barrier for so many arrivals in each phase, or `count` of them.

    Every thread of the block must call it; with `cluster=True`, every thread of the cluster.
    """
    words = _made(arrivals, 1 if count is None else count)
    _meet(cluster)
    return Barrier(element(words, 0) if count is None else words, cluster)


@dataclass(frozen=True)
class Pipeline:
    """Hands buffers round between a thread that fills them by TMA and the warps that read them.

    Each side counts its own steps from 0. Step `n` uses the buffer, or stage, `n % stages`.
    """

    _full: Any
    _empty: Any
    stages: Const[int]
    _blocks: Const[int]

    def fill(self, step: Any, nbytes: int) -> tuple[Any, Barrier]:
        """Wait until the step's stage is free. It gives that, and the barrier for its loads."""
        stage, lap = self._place(step)
        # A new barrier lets through those who wait for the phase before its first.
        self._empty[stage].wait(lap + 1)
        self._full[stage].expect(nbytes)
        return stage, self._full[stage]

    def wait(self, step: Any) -> Any:
        """Wait until the step's stage is full, and give the stage."""
        stage, lap = self._place(step)
        self._full[stage].wait(lap)
        return stage

    def release(self, step: Any, *, fence: Const[bool] = True) -> None:
        """Say that this warp is done with the step's stage. All of its lanes call it.

        A stage that only wgmma has read needs no fence.
        """
        if fence:
            instruction("fence.proxy.async")
        word, lane = word_of(self._empty[self._place(step)[0]]), thread_number() % 32
        warp.sync()
        if lane < self._blocks:
            if self._blocks == 1:
                instruction("mbarrier.arrive", word)
            else:
                # The reads are over, and no write is handed on, so the cheap scope will do.
                instruction("mbarrier.arrive.cluster", word, lane, scope="cta")

    def _place(self, step: Any) -> Any:
        return u32(step) % self.stages, u32(step) // self.stages


def pipeline(stages: Const[int], warps: int, *, blocks: Const[int] = 1) -> Pipeline:
    """A ring of stages, each of which `warps` warps read. Every thread must call it. For sm_90.

    For multicast loads, `blocks` is the size of the cluster: a stage is then free once the warps
    of all its blocks have released it. Such a kernel must end with `tn.cluster.sync()`.
    """
    require(1 <= blocks <= 8, "blocks is from 1 to 8, not {}", blocks)
    full, empty = _made(1, stages), _made(warps * blocks, stages)
    if blocks > 1:
        message = "this pipeline is for {} blocks, but the cluster has {}"
        check(clusters.size() == blocks, ValueError, message, blocks, clusters.size())
    _meet(blocks > 1)
    return Pipeline(Barrier(full, False), Barrier(empty, False), stages, blocks)


def _made(arrivals: int, count: Const[int]) -> Any:
    require(count > 0, "the number of barriers must be positive, not {}", count)
    check(1 <= arrivals <= _MOST, ValueError, "a barrier cannot take {} arrivals", arrivals)
    mbarrier = shared_array(count, u64)
    if thread_number() == 0:
        with unchecked():
            for at in range(count):
                instruction("mbarrier.init", element(mbarrier, at), arrivals)
    return mbarrier


def _meet(spans_cluster: Const[bool]) -> None:
    if spans_cluster:
        clusters.sync()
    else:
        block_barrier()
