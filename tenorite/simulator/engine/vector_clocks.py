"""Happens-before.

Each access is stamped with its thread and the time. A clock maps threads, whole warps and whole
blocks to times: it covers their accesses from before then. Clocks share their unchanged parts, so
a million threads that pass one lock do not cost a million squared.
"""

from typing import Any

from tenorite.lang.numbers import clz
from tenorite.simulator.engine.arena import allocate
from tenorite.simulator.engine.native import NULL, routine
from tenorite.simulator.engine.state import THREAD_BITS, Access, Clock, Moment, Thread, sim


def _thread_key(thread: int) -> int:
    return thread << 2


def _warp_key(thread: int) -> int:
    return (thread & -32) << 2 | 1


def _block_key(thread: int) -> int:
    return (thread & -(1 << THREAD_BITS)) << 2 | 2


@routine
def new_node(key: int, bit: int, low: Any, high: Any) -> Clock:
    node: Clock = allocate(sim.clock_heap, Clock.SIZE)
    node.key, node.bit, node.low, node.high = key, bit, low, high
    return node


def _leaf(key: int, time: int) -> Any:
    return new_node(key, 0, time, NULL) if time else NULL


def until(agent: int, time: int) -> Any:
    """The clock that covers just one agent's accesses from before a time."""
    return _leaf(_thread_key(agent), time)


def _with_children(branch: Clock, low: Clock, high: Clock) -> Clock:
    if low == branch.low and high == branch.high:
        return branch
    return new_node(branch.key, branch.bit, low, high)


@routine
def join(a: Clock, b: Clock) -> Clock:
    """What either covers. It is one of the two, and costs no memory, if that covers the other."""
    if not a or a == b or sim.failure.fault:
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
    if a.bit > b.bit and b.key & -2 * a.bit == a.key:
        if b.key & a.bit:
            return _with_children(a, a.low, join(b, a.high))
        return _with_children(a, join(b, a.low), a.high)
    bit = 1 << 63 - clz(a.key ^ b.key)
    if a.key & bit:
        a, b = b, a
    return new_node(a.key & -2 * bit, bit, a, b)


def _time_of(clock: Clock, key: int) -> Any:
    while clock.bit:
        clock = clock.high if key & clock.bit else clock.low
    return clock.low if clock.key == key else 0


@routine
def covers(clock: Clock, access: Access) -> bool:
    for key in (_block_key(access.by), _thread_key(access.by), _warp_key(access.by)):
        if access.when < _time_of(clock, key):
            return True
    return False


def precedes(access: Access, thread: Thread) -> bool:
    """Whether an access happens before whatever the thread does next."""
    apart = access.by ^ thread.id
    if not apart:
        return True
    if apart < 1 << THREAD_BITS and access.when < thread.block.block_synced:
        return True
    if apart < 32 and access.when < thread.warp.warp_synced:
        return True
    return bool(thread.known and covers(thread.known, access))


def tick() -> int:
    """A time after every access so far."""
    sim.now += 1
    return sim.now


def mark(moment: Moment, thread: Thread) -> None:
    moment.known_then, moment.thread_time, moment.as_clock = thread.known, tick(), NULL
    moment.warp_time, moment.block_time = thread.warp.warp_synced, thread.block.block_synced


@routine
def clock_of(thread: int, known: Clock, own: int, warp: int, block: int) -> Clock:
    groups = join(_leaf(_warp_key(thread), warp), _leaf(_block_key(thread), block))
    return join(join(_leaf(_thread_key(thread), own), groups), known)


def clock_at(moment: Moment, thread: Thread) -> Clock:
    if moment.thread_time and not moment.as_clock:
        times = moment.thread_time, moment.warp_time, moment.block_time
        moment.as_clock = clock_of(thread.id, moment.known_then, *times)
    return moment.as_clock


def clock_now(thread: Thread) -> Clock:
    times = tick(), thread.warp.warp_synced, thread.block.block_synced
    return clock_of(thread.id, thread.known, *times)
