"""The first-in, first-out queue of the threads that are ready to run."""

from tenorite.simulator.engine.native import NULL
from tenorite.simulator.engine.state import READY, Thread, sim


def wake(thread: Thread) -> None:
    thread.status, thread.next_ready = READY, NULL
    if sim.first_ready:
        sim.last_ready.next_ready = thread
    else:
        sim.first_ready = thread
    sim.last_ready = thread


def pop_ready() -> Thread:
    thread = sim.first_ready
    sim.first_ready = thread.next_ready
    return thread
