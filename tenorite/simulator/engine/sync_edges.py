"""Passes pending releases and acquires among the threads at a barrier or a `warp.sync`.

Fences are sequentially consistent, so a fence need not be in the thread that runs the atomic. Every
thread may fence, and one thread set a flag after a barrier. Or one thread may read the flag, and
every thread fence after a barrier. So the threads merge their fence state when they synchronise:
`begin_merge`, then `contribute` for each thread, then `receive_merged` for each.
"""

from tenorite.simulator.engine.native import NULL, routine
from tenorite.simulator.engine.state import Thread, sim
from tenorite.simulator.engine.vector_clocks import join, snapshot_clock


def begin_merge() -> None:
    sim.merged_release = sim.merged_acquire = NULL


@routine
def contribute(thread: Thread, include_fence: int) -> None:
    sim.merged_acquire = join(sim.merged_acquire, thread.device_acquire)
    sim.merged_release = join(sim.merged_release, thread.peer_release)
    if include_fence:
        sim.merged_release = join(sim.merged_release, snapshot_clock(thread.device_fence, thread))


def receive_merged(thread: Thread) -> None:
    thread.device_acquire, thread.peer_release = sim.merged_acquire, sim.merged_release
