"""The happens-before relation, as vector clocks.

As in FastTrack, each access is stamped with an epoch: its agent and the logical time. A vector
clock maps agents, whole warps and whole blocks to times, and *covers* their accesses from before
those times. So a barrier adds one entry, where a classic vector clock would add a thousand.

Clocks are persistent Patricia trees (Okasaki and Gill's integer maps), which share their unchanged
parts. A million threads that pass one lock therefore do not cost a million squared entries.
"""

from typing import Any

from tenorite.lang.numbers import clz
from tenorite.simulator.engine.arena import allocate
from tenorite.simulator.engine.native import NULL, routine
from tenorite.simulator.engine.state import THREAD_BITS, Access, Clock, ClockSnapshot, Thread, sim


def _agent_key(agent: int) -> int:
    return agent << 2


def _warp_key(agent: int) -> int:
    return (agent & -32) << 2 | 1


def _block_key(agent: int) -> int:
    return (agent & -(1 << THREAD_BITS)) << 2 | 2


@routine
def _new_node(key: int, bit: int, low: Any, high: Any) -> Clock:
    node: Clock = allocate(sim.clock_heap, Clock.SIZE)
    node.key, node.bit, node.low, node.high = key, bit, low, high
    return node


def _leaf(key: int, time: int) -> Any:
    return _new_node(key, 0, time, NULL) if time else NULL


def agent_clock(agent: int, time: int) -> Any:
    """Return the clock that covers only this agent's accesses from before `time`."""
    return _leaf(_agent_key(agent), time)


def whole_block_clock(thread_id: int, time: int) -> Any:
    """Return the clock that covers the accesses of a thread's whole block from before `time`."""
    return _leaf(_block_key(thread_id), time)


def _with_children(branch: Clock, low: Clock, high: Clock) -> Clock:
    if low == branch.low and high == branch.high:
        return branch
    return _new_node(branch.key, branch.bit, low, high)


@routine
def join(a: Clock, b: Clock) -> Clock:
    """Return the pointwise maximum of two clocks. If one covers the other, nothing is allocated."""
    if not a or a == b or sim.fault.kind:
        return b
    if not b:
        return a
    if a.bit == b.bit and a.key == b.key:
        if not a.bit:
            return a if a.low > b.low else b
        low, high = join(a.low, b.low), join(a.high, b.high)
        return b if low == b.low and high == b.high else _with_children(a, low, high)
    if a.bit < b.bit:
        a, b = b, a
    if a.bit > b.bit and b.key & -2 * a.bit == a.key:  # All of b belongs under one child of a.
        if b.key & a.bit:
            return _with_children(a, a.low, join(b, a.high))
        return _with_children(a, join(b, a.low), a.high)
    bit = 1 << 63 - clz(a.key ^ b.key)
    if a.key & bit:
        a, b = b, a
    return _new_node(a.key & -2 * bit, bit, a, b)


def _look_up(clock: Clock, key: int) -> Any:
    while clock.bit:
        clock = clock.high if key & clock.bit else clock.low
    return clock.low if clock.key == key else 0


@routine
def _search(clock: Clock, access: Access) -> bool:
    for key in (_block_key(access.agent), _agent_key(access.agent), _warp_key(access.agent)):
        if access.time < _look_up(clock, key):
            return True
    return False


def covers(clock: Clock, access: Access) -> bool:
    """Return whether a clock covers an access. NULL is the empty clock, and needs no call."""
    return bool(clock and _search(clock, access))


def happens_before(access: Access, thread: Thread) -> bool:
    """Return whether an access happens before whatever the thread does next."""
    distance = access.agent ^ thread.id
    if not distance:
        return True
    if distance < 1 << THREAD_BITS and access.time < thread.block.block_sync_time:
        return True
    if distance < 32 and access.time < thread.warp.warp_sync_time:
        return True
    return covers(thread.clock, access)


def tick() -> int:
    """Advance the logical time, and return a time that is later than every access so far."""
    sim.now += 1
    return sim.now


def take_snapshot(snapshot: ClockSnapshot, thread: Thread) -> None:
    snapshot.saved_clock, snapshot.thread_time, snapshot.full_clock = thread.clock, tick(), NULL
    snapshot.warp_time = thread.warp.warp_sync_time
    snapshot.block_time = thread.block.block_sync_time


@routine
def _extend(clock: Clock, agent: int, time: int, warp_time: int, block_time: int) -> Clock:
    """Add entries for a thread, its warp and its block to a clock. A time of 0 adds nothing."""
    groups = join(_leaf(_warp_key(agent), warp_time), whole_block_clock(agent, block_time))
    return join(join(agent_clock(agent, time), groups), clock)


def snapshot_clock(snapshot: ClockSnapshot, thread: Thread) -> Clock:
    """Return the full vector clock of a thread's snapshot, or NULL if it has never taken it."""
    if snapshot.thread_time and not snapshot.full_clock:
        times = snapshot.thread_time, snapshot.warp_time, snapshot.block_time
        snapshot.full_clock = _extend(snapshot.saved_clock, thread.id, *times)
    return snapshot.full_clock


def current_clock(thread: Thread) -> Clock:
    """Return the clock that covers everything that happens before the thread's next access."""
    times = tick(), thread.warp.warp_sync_time, thread.block.block_sync_time
    return _extend(thread.clock, thread.id, *times)
