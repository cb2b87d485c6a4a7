"""The engine's records."""

from __future__ import annotations

from typing import Any

from tenorite.simulator.engine.native import Record

# A kernel's pointers are not the host's: they are a region's number, then an offset into it.
OFFSET_BITS = 40
GLOBAL, SHARED, LOCAL = range(3)

# A thread's id is its block's number, then its own within the block.
THREAD_BITS = 10

# Above that, an agent's id has a channel. Each mbarrier has one for its loads. See `agents.py`.
CHANNEL_SHIFT = 42
COPY, PRODUCT, STORE_SOURCE, STORE_TARGET, FIRST_LOAD = range(1, 6)
LOAD_CHANNELS = 1 << 17
GROUPS = 8
"""The most that a wait can leave pending, and one."""

READY, RUNNING, AT_BARRIER, IN_WARP_OP, AT_GATE, DONE = range(6)

(
    FAILED_CHECK,
    WILD_ACCESS,
    RACE,
    UNWRITTEN,
    SPLIT_BARRIER,
    NOT_IN_MASK,
    ABSENT_SOURCE,
    BLOCKED,
    SPINNING,
    OUT_OF_MEMORY,
    MISCOUNT,
    UNFENCED,
    ABANDONED,
    NO_REGISTERS,
    WRONG_WAY,
    PART_OF_GROUP,
) = range(1, 17)


class Fault(Record):
    """Something to report. A site is the number of an op in the kernel."""

    fault: int
    culprit: int
    culprit_site: int
    rival: int
    rival_site: int
    detail: int
    """A pointer, a lane or a mask, as the fault has it."""


class Clock(Record):
    """A node of an immutable Patricia tree, from ids to times. See `clocks.py`."""

    key: int
    """A leaf's id; or the bits that all ids below a branch share."""
    bit: int
    """The bit that a branch tests; 0 in a leaf."""
    low: Any
    """A branch's child where that bit is clear; or a leaf's time."""
    high: Any


class Moment(Record):
    """What came before a point in a thread. It is made into a `Clock` only if it is published."""

    known_then: Clock
    thread_time: int
    warp_time: int
    block_time: int
    as_clock: Clock


class Access(Record):
    """An entry in a list of accesses to one element, newest first."""

    earlier: Access
    by: int
    when: int
    where: int
    """The site, then the entry's depth in its list. See `races.py`."""


class Signal(Record):
    """The history of an element that atomics have touched."""

    atomic_reads: Access
    atomic_writes: Access
    observers: Access
    """The atomics that have looked at the latest atomic write."""
    for_device: Clock
    """What an acquire by any thread learns here."""
    for_block: Clock
    """What one by a thread in the block of `publisher` learns."""
    publisher: int
    next_signal: Signal


class Cell(Record):
    """The history of one element."""

    reads: Access
    writes: Access
    signal: Signal


class Region(Record):
    """An allocation. In shared and local memory, addresses count from the owner's storage."""

    space: int
    extent: int
    data: int
    written: int
    """A byte for each byte, set once it is written; 0 if all has been."""
    granule: int
    """The log of the bytes that a cell covers."""
    watched: bool
    """Whether it can race: it is shared by threads, and the kernel writes it."""
    cells: int
    """Global: a table of pages of cells. Shared: where they start in the block's storage."""
    peer_rank: int
    """1 more than the rank of the block that has it, if it is reached through the cluster."""


class TensorMap(Record):
    first_element: int
    item_size: int
    axis_count: int
    sizes: int
    strides: int
    """Each is the address of a word for each axis, from the dense one on. Strides are in bytes."""
    box_rows: int
    box_columns: int


class Gate(Record):
    """A barrier that counts. See `gates.py`."""

    expected: int
    missing: int
    bytes_due: int
    phase: int
    gathered: Clock
    completed: Clock
    """What came before the end of the last phase."""
    sleepers: Thread
    channel: int


class Unit(Record):
    """A thread's state for tensor cores and asynchronous work. More follows it: see `agents.py`."""

    parity: int
    proxy_fenced: int
    known_at_fence: Clock
    registers: int
    group_ops: int
    """How many it has made of those that take a whole warpgroup."""
    group_site: int


class Watch(Record):
    """Looks for a cycle in one thread's trips round one loop. See `loops.py`."""

    saved_state: int
    saved_version: int
    saved_reads: int
    saved_laps: int
    trips: int
    period: int
    all_trips: int
    """Trips since the thread entered the loop."""


class Warp(Record):
    lanes: Thread
    existing: int
    alive: int
    waiting: int
    warp_synced: int
    """When all of its lanes last met at `warp.sync`."""


class Block(Record):
    number: int
    threads: Thread
    warps: Warp
    storage: int
    unfinished: int
    arrived: int
    first_arrival: Thread
    block_synced: int
    """When its threads last met at a barrier."""
    pooled: Clock
    """What the threads that have arrived, or returned, know."""
    older: Block
    """Every block record is on this list; those that are not in use are also on the next."""
    next_free: Block

    rank: int
    leader: Block
    next_peer: Block
    """The blocks of a cluster are a list, in the order of their ranks."""
    blocks_left: int
    """In the leader: those of the cluster that have not ended."""
    units: int
    gates: Gate
    """Of the 16 named barriers. These two exist if the kernel needs them."""
    register_debt: int
    borrower: int
    borrower_site: int


class Thread(Record):
    id: int
    block: Block
    warp: Warp
    status: int
    next_ready: Thread
    frame: int
    workspace: int
    """Holds a `Watch` for each loop, then the local arrays."""
    site: int
    """Where it waits."""
    gate: Gate
    next_sleeper: Thread

    # The warp operation that it waits in.
    operation: int
    mask: int
    named: int
    """Whether the kernel spelled the mask out, so that every lane in it must come."""
    offered: int
    source: int
    received: int
    position: int
    """Where it waits for its active mask, if it does. See `convergence.py`."""
    turns_waited: int

    spin: Watch
    """The loop in which it has been seen to go round in a circle."""
    spin_version: int
    spin_site: int
    spin_pointer: int
    """The last place that it looked at in that loop, if any."""
    spin_until: int
    """The lap by which it will have come round again, if it still spins."""
    laps: int
    """Trips round any loop."""
    accesses: int
    read_count: int
    last_read: int
    last_polled: int
    last_seen: int
    """The place and the value of its latest atomic that looked at memory."""

    known: Clock
    """What is ordered before it, besides what barriers and whole-warp syncs order."""
    seen_in_block: Clock
    seen_in_device: Clock
    """What relaxed atomics have shown it, for a later fence to acquire."""
    block_fence: Moment
    device_fence: Moment
    """Its latest fences, for a later relaxed atomic to release."""
    fenced_accesses: int
    fenced_by_others: Clock


class Arena(Record):
    chunks: int
    top: int
    end: int
    reserved: int


class Simulation(Record):
    """One launch."""

    # From the host.
    entry: int
    parameters: int
    regions: Region
    region_count: int
    grid: int
    block_shape: int
    """Each is the address of three words."""
    block_count: int
    block_size: int
    cluster_shape: int
    cluster_size: int
    has_units: bool
    first_peer_region: int
    regions_per_peer: int
    max_resident: int
    dynamic_shared: int
    storage_size: int
    first_shared_cell: int
    workspace_size: int
    finds_races: bool
    finds_barriers: bool
    finds_deadlock: bool
    finds_unwritten: bool
    memory_limit: int
    spare: int
    """Zeroed memory that lets the engine stop in good order when the system has no more."""
    heap: Arena
    clock_heap: Arena

    # To the host.
    failure: Fault
    suspicion: Fault
    """A read of unwritten memory. It waits, since a later write may show it to be a race."""
    values: int
    """Those of a failed check."""
    blocks: Block

    current: Thread
    disguise: int
    """The bits in which the id on an access differs from the running thread's."""
    gate_count: int
    first_ready: Thread
    last_ready: Thread
    quantum: int
    started: int
    resident: int
    live: int
    idle: int
    """How many turns in a row have ended with the thread spinning."""
    futile: int
    """Atomics that saw nothing new, since a block last started or ended."""
    chores: int
    """Bytes cleared or scanned, and not yet counted as work."""
    age: int
    """Turns since a block last started or ended."""
    version: int
    """Grows whenever a byte of memory changes."""
    now: int
    """Grows at each synchronisation."""
    published: bool
    fenced: bool
    met_fenced: Clock
    met_seen: Clock

    free_blocks: Block
    free_accesses: Access
    free_signals: Signal
    free_frames: int
    free_workspaces: int


sim = Simulation(0)
"""In engine code, the running launch."""
