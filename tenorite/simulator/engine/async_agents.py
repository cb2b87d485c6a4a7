"""How the race detector models asynchronous operations: cp.async, TMA and wgmma.

An operation is carried out whole when it is issued. But its accesses are stamped with the id of a
separate agent: the issuing thread's id, with a channel number above it. Those accesses happen
before no thread's until a thread waits for them, which adds the agent to its vector clock.
"""

from typing import Any

from tenorite.simulator.engine import state
from tenorite.simulator.engine.native import WORD, get_word, nth, routine, set_word
from tenorite.simulator.engine.state import AsyncState, Block, sim
from tenorite.simulator.engine.vector_clocks import agent_clock, join, tick

_MAX_GROUPS = 8
"""This is one more than the number of commit groups that a wait can leave pending."""
_QUEUE_BYTES = (1 + _MAX_GROUPS) * WORD
"""A queue holds the number of commit groups so far, and a ring of the times of the latest."""
_MAILBOX_BYTES = 8 * WORD

# After each thread's `AsyncState` come three queues, two mailboxes and a scratch area.
_MAILBOX_OFFSET = AsyncState.SIZE + 3 * _QUEUE_BYTES
_SCRATCH_OFFSET = _MAILBOX_OFFSET + 2 * _MAILBOX_BYTES
ASYNC_STATE_BYTES = _SCRATCH_OFFSET + 128 * 4


def async_state_of(block: Block, thread_id: int) -> Any:
    return nth(block.async_states, thread_id & (1 << state.THREAD_BITS) - 1, ASYNC_STATE_BYTES)


def async_state() -> Any:
    """Return the `AsyncState` of the running thread."""
    return async_state_of(sim.current.block, sim.current.id)


def mailbox(lane: int) -> Any:
    """Return the words that a lane of the running warp posts for the current tensor core op."""
    first = async_state_of(sim.current.block, sim.current.id & -32 | lane) + _MAILBOX_OFFSET
    return nth(first, async_state().mailbox_parity, _MAILBOX_BYTES)


@routine
def scratch() -> Any:
    """Return the running thread's room for 128 32-bit operands, which are too many for a call."""
    return async_state() + _SCRATCH_OFFSET


def agent_for(channel: int) -> int:
    # A warp waits for its wgmma operations as a whole, so its lanes share one agent.
    thread_id = sim.current.id & -32 if channel == state.WGMMA else sim.current.id
    return channel << state.CHANNEL_SHIFT | thread_id


def set_channel(channel: int) -> None:
    """Attribute the thread's accesses to its agent on this channel, until that is set to 0."""
    sim.agent_xor = agent_for(channel) ^ sim.current.id


def _group_queue(channel: int) -> Any:
    """Return the thread's queue for a channel. The reads and writes of TMA stores share one."""
    index = min(channel, state.TMA_STORE_READ) - state.CP_ASYNC
    return nth(async_state() + AsyncState.SIZE, index, _QUEUE_BYTES)


@routine
def commit_group(channel: int) -> None:
    count = get_word(queue := _group_queue(channel), 0)
    set_word(queue, 1 + count % _MAX_GROUPS, tick())
    set_word(queue, 0, count + 1)


@routine
def wait_group(channel: int, pending: int) -> None:
    """Make all but the latest `pending` commit groups happen before the running thread."""
    completed = get_word(queue := _group_queue(channel), 0) - pending
    if completed > 0 and sim.check_races:
        thread, time = sim.current, get_word(queue, 1 + (completed - 1) % _MAX_GROUPS)
        thread.clock = join(thread.clock, agent_clock(agent_for(channel), time))
        if channel == state.TMA_STORE_WRITE:
            wait_group(state.TMA_STORE_READ, pending)


@routine
def fence_proxy() -> None:
    """Record a `fence.proxy.async`, for `async_copies.py` to check later accesses against."""
    fencer = async_state()
    fencer.proxy_fence_time, fencer.proxy_fence_clock = tick(), sim.current.clock
