"""Asynchronous work, as the race check sees it.

It is all done at once, when it is started. But its accesses are stamped with the id of an agent:
the thread's own, with a channel's number above it. No thread follows those until it has waited.
"""

from typing import Any

from tenorite.simulator.engine.native import WORD, nth, peek, poke, routine
from tenorite.simulator.engine.state import (
    CHANNEL_SHIFT,
    COPY,
    GROUPS,
    PRODUCT,
    STORE_SOURCE,
    STORE_TARGET,
    THREAD_BITS,
    Block,
    Unit,
    sim,
)
from tenorite.simulator.engine.vector_clocks import join, tick, until

MAILBOX_WORDS = 8
_QUEUE = (1 + GROUPS) * WORD
"""The number of groups that were committed, and the times of the latest."""
_QUEUES, _MAILBOXES = Unit.SIZE, Unit.SIZE + 3 * _QUEUE
_SUMS = _MAILBOXES + 2 * MAILBOX_WORDS * WORD
UNIT_BYTES = _SUMS + 128 * 4


def unit_of(block: Block, thread: int) -> Any:
    return nth(block.units, thread & (1 << THREAD_BITS) - 1, UNIT_BYTES)


def own_unit() -> Any:
    return unit_of(sim.current.block, sim.current.id)


def mailbox(lane: int, parity: int) -> Any:
    """Of a lane of the running warp."""
    unit = unit_of(sim.current.block, sim.current.id & -32 | lane)
    return unit + _MAILBOXES + parity * MAILBOX_WORDS * WORD


@routine
def scratch() -> Any:
    """Room for the operands that are too many for a call."""
    return own_unit() + _SUMS


def agent_for(channel: int) -> int:
    # A warp waits for its products as one.
    thread = sim.current.id & -32 if channel == PRODUCT else sim.current.id
    return channel << CHANNEL_SHIFT | thread


def act_as(channel: int) -> None:
    """Stamp the running thread's accesses so, until it is called with 0."""
    sim.disguise = agent_for(channel) ^ sim.current.id


def _queue(channel: int) -> Any:
    return own_unit() + _QUEUES + (min(channel, STORE_SOURCE) - COPY) * _QUEUE


@routine
def commit_group(channel: int) -> None:
    count = peek(queue := _queue(channel), WORD)
    poke(queue + (1 + count % GROUPS) * WORD, WORD, tick())
    poke(queue, WORD, count + 1)


@routine
def wait_group(channel: int, pending: int) -> None:
    done = peek(queue := _queue(channel), WORD) - pending
    if done > 0 and sim.finds_races:
        thread, time = sim.current, peek(queue + (1 + (done - 1) % GROUPS) * WORD, WORD)
        thread.known = join(thread.known, until(agent_for(channel), time))
        if channel == STORE_TARGET:
            wait_group(STORE_SOURCE, pending)


@routine
def fence_proxy() -> None:
    unit = own_unit()
    unit.proxy_fenced, unit.known_at_fence = tick(), sim.current.known


def join_in_group(site: int) -> None:
    unit = own_unit()
    unit.group_ops, unit.group_site = unit.group_ops + 1, site
