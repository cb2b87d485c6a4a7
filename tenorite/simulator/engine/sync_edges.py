"""What threads hand to one another when they meet at a barrier or a `warp.sync`.

Fences are sequentially consistent, so they need not be in the thread that makes the atomic: each
thread may fence, and one announce it after a barrier; or one may hear, and each fence after.
"""

from tenorite.simulator.engine.native import NULL, routine
from tenorite.simulator.engine.state import Thread, sim
from tenorite.simulator.engine.vector_clocks import clock_at, join


def begin() -> None:
    sim.met_fenced = sim.met_seen = NULL


def is_fenced(thread: Thread) -> bool:
    """Whether a device-wide fence follows all of its accesses."""
    return bool(thread.device_fence.thread_time) and thread.fenced_accesses == thread.accesses


@routine
def bring(thread: Thread, with_fence: int) -> None:
    sim.met_seen = join(sim.met_seen, thread.seen_in_device)
    sim.met_fenced = join(sim.met_fenced, thread.fenced_by_others)
    if with_fence:
        sim.met_fenced = join(sim.met_fenced, clock_at(thread.device_fence, thread))


def take(thread: Thread) -> None:
    thread.seen_in_device, thread.fenced_by_others = sim.met_seen, sim.met_fenced
