"""Split arrive/wait barriers in shared memory (PTX's `mbarrier`), for sm_80 and newer.

`Pipeline` builds a producer-consumer queue of stages out of them.
"""

from dataclasses import dataclass
from typing import Any

from tenorite.lang import warp
from tenorite.lang.arrays import shared as shared_array
from tenorite.lang.control import Const, unchecked
from tenorite.lang.scalars import u32, u64
from tenorite.lang.tensor import cluster as clusters
from tenorite.lang.tensor.primitives import check, element, instruction, require, thread_rank
from tenorite.lang.threads import barrier as block_barrier

__all__ = ["Barrier", "Pipeline", "pipeline", "shared"]

_MAX_COUNT = 2**20 - 1
"""The maximum number of arrivals, or of expected bytes, in one phase."""


@dataclass(frozen=True)
class Barrier:
    """A barrier, or an array of them. A phase completes when all arrivals and bytes have come."""

    _words: Any
    _spans_cluster: Const[bool]

    def __getitem__(self, index: Any) -> "Barrier":
        require(self._words.ndim == 1, "this is one barrier; for several, give count=")
        return Barrier(element(self._words, index, 1), self._spans_cluster)

    def arrive(self, block: int | None = None) -> None:
        """Arrive without waiting. With `block`, arrive at that block's barrier in the cluster."""
        if block is None:
            instruction("mbarrier.arrive", barrier_address(self))
        else:
            message = "to reach other blocks, make the barrier with cluster=True"
            require(self._spans_cluster, message)
            clusters.check_rank(block)
            instruction("mbarrier.arrive.cluster", barrier_address(self), block, scope="cluster")

    def expect(self, nbytes: int) -> None:
        """Arrive, and make the phase also wait for `nbytes` from `tn.tma.load`. Needs sm_90."""
        fits = (nbytes >= 0) & (nbytes <= _MAX_COUNT)
        check(fits, ValueError, "a barrier cannot expect {} bytes", nbytes)
        instruction("mbarrier.arrive.expect_tx", barrier_address(self), nbytes)

    def wait(self, phase: int) -> None:
        """Wait for a phase, counted from 0, to complete. The next must not complete meanwhile."""
        name = "mbarrier.try_wait.cluster" if self._spans_cluster else "mbarrier.try_wait"
        while not instruction(name, barrier_address(self), phase & 1):
            pass


def barrier_address(barrier: Any) -> Any:
    """Return the shared-memory word of a single barrier, as an instruction's operand."""
    require(isinstance(barrier, Barrier), "this needs a barrier from tn.mbarrier, not {}", barrier)
    require(barrier._words.ndim == 0, "these are several barriers; index them for one")
    return barrier._words


def shared(
    arrivals: int, count: Const[int | None] = None, *, cluster: Const[bool] = False
) -> Barrier:
    """Allocate a barrier that takes `arrivals` arrivals in each phase, or `count` such barriers.

    Every thread of the block must call it; with `cluster=True`, every thread of the cluster.
    """
    words = _allocate(arrivals, 1 if count is None else count)
    _sync_after_init(cluster)
    return Barrier(element(words, 0) if count is None else words, cluster)


@dataclass(frozen=True)
class Pipeline:
    """A ring of stages that a producer thread fills by TMA, and consumer warps read.

    As in CUTLASS's `PipelineTmaAsync`, each stage has a "full" and an "empty" barrier. Each side
    counts its own steps from 0, and step `n` uses stage `n % stages`.
    """

    _full: Any
    _empty: Any
    stages: Const[int]
    _blocks: Const[int]

    def fill(self, step: Any, nbytes: int) -> tuple[Any, Barrier]:
        """Wait until the step's stage is empty. Return the stage, and the barrier for its loads."""
        stage, phase = self._stage_and_phase(step)
        # A new barrier counts the phase before its first as complete, so each stage starts empty.
        self._empty[stage].wait(phase + 1)
        self._full[stage].expect(nbytes)
        return stage, self._full[stage]

    def wait(self, step: Any) -> Any:
        """Wait until the step's stage is full, and return the stage."""
        stage, phase = self._stage_and_phase(step)
        self._full[stage].wait(phase)
        return stage

    def release(self, step: Any, *, fence: Const[bool] = True) -> None:
        """Signal that this warp is done with the step's stage. All of its lanes must call it.

        A stage that only wgmma has read needs no fence.
        """
        if fence:
            instruction("fence.proxy.async")
        word, lane = (
            barrier_address(self._empty[self._stage_and_phase(step)[0]]),
            thread_rank() % 32,
        )
        warp.sync()
        if lane < self._blocks:
            if self._blocks == 1:
                instruction("mbarrier.arrive", word)
            else:
                # The reads are complete and no write is published, so block scope is enough.
                instruction("mbarrier.arrive.cluster", word, lane, scope="cta")

    def _stage_and_phase(self, step: Any) -> Any:
        return u32(step) % self.stages, u32(step) // self.stages


def pipeline(stages: Const[int], warps: int, *, blocks: Const[int] = 1) -> Pipeline:
    """Make a pipeline with `warps` consumer warps. Every thread must call it. Needs sm_90.

    For multicast loads, `blocks` is the size of the cluster: a stage is then empty once the warps
    of all its blocks have released it. Such a kernel must end with `tn.cluster.sync()`.
    """
    require(1 <= blocks <= 8, "blocks is from 1 to 8, not {}", blocks)
    full, empty = _allocate(1, stages), _allocate(warps * blocks, stages)
    if blocks > 1:
        message = "this pipeline is for {} blocks, but the cluster has {}"
        check(clusters.size() == blocks, ValueError, message, blocks, clusters.size())
    _sync_after_init(blocks > 1)
    return Pipeline(Barrier(full, False), Barrier(empty, False), stages, blocks)


def _allocate(arrivals: int, count: Const[int]) -> Any:
    require(count > 0, "the number of barriers must be positive, not {}", count)
    fits = (arrivals >= 1) & (arrivals <= _MAX_COUNT)
    check(fits, ValueError, "a barrier cannot take {} arrivals", arrivals)
    mbarrier = shared_array(count, u64)
    if thread_rank() == 0:
        with unchecked():
            for index in range(count):
                instruction("mbarrier.init", element(mbarrier, index), arrivals)
    return mbarrier


def _sync_after_init(spans_cluster: Const[bool]) -> None:
    """Synchronise, so that no thread uses a barrier before it is initialised."""
    if spans_cluster:
        clusters.sync()
    else:
        block_barrier()
