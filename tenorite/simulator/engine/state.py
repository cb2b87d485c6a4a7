"""The structs that hold the state of a simulated launch.

Three terms recur. A *site* is the number of an op in the kernel, by which a report finds the source
line. An *agent* is whatever makes a memory access: a thread, or asynchronous work that one started.
A *turn* is one run of a thread's coroutine, from when it resumes to when it suspends.
"""

from __future__ import annotations

from typing import Any

from tenorite.simulator.engine.native import NativeStruct

OFFSET_BITS = 40
"""A kernel's pointer is not a host address, but `region number << OFFSET_BITS | offset`."""
GLOBAL, SHARED, LOCAL = range(3)

THREAD_BITS = 10
"""A thread's id is `block number << THREAD_BITS | index in the block`."""

CHANNEL_SHIFT = 42
"""An agent's id is `channel << CHANNEL_SHIFT | thread id`. The thread itself has channel 0."""
# The channels: cp.async, wgmma, a TMA store's reads, its writes, and TMA loads. The loads have one
# channel for each mbarrier, from TMA_LOAD up. See `async_agents.py`.
CP_ASYNC, WGMMA, TMA_STORE_READ, TMA_STORE_WRITE, TMA_LOAD = range(1, 6)

# The values of `Thread.status`.
READY, RUNNING, AT_BARRIER, IN_WARP_OP, AT_COUNTING_BARRIER, DONE = range(6)


class Fault(NativeStruct):
    """An error that the engine has found, with the one or two agents that take part in it."""

    kind: int
    """One of the constants in `faults.py`, or 0 if there is no fault."""
    culprit: int
    culprit_site: int
    other: int
    other_site: int
    detail: int
    """A pointer, a lane, a mask or a count, depending on the kind."""
    # The links of the two lists in `hazards.py`.
    next_at_site: Fault
    earlier_hazard: Fault


class Clock(NativeStruct):
    """A node of an immutable Patricia tree that maps ids to times. See `vector_clocks.py`."""

    key: int
    """A leaf's id, or the prefix that all ids below a branch share."""
    bit: int
    """The bit that a branch tests. It is 0 in a leaf."""
    low: Any
    """A branch's child for the ids where that bit is clear, or a leaf's time."""
    high: Any


class ClockSnapshot(NativeStruct):
    """What happened before a fence. It becomes a vector clock only if an atomic releases it."""

    saved_clock: Clock
    thread_time: int
    warp_time: int
    block_time: int
    full_clock: Clock
    """The join of the other four fields, once it has been built."""


class Access(NativeStruct):
    """An entry in a list of accesses to one element, newest first. Agent and time are its epoch."""

    earlier: Access
    agent: int
    time: int
    site_and_depth: int
    """The site, packed with the length of the list from this entry on. See `races.py`."""


class AtomicShadow(NativeStruct):
    """The extra shadow state of an element that atomics have accessed."""

    atomic_reads: Access
    atomic_writes: Access
    observers: Access
    """The atomics that have read the latest atomic write, and whose result the kernel uses."""
    device_release: Clock
    """The clock that an acquire of this element gives to any thread."""
    block_release: Clock
    """The clock that it gives to a thread in the same block as `last_writer`."""
    last_writer: int
    next_free_shadow: AtomicShadow


class ShadowCell(NativeStruct):
    """The shadow memory of one element: the accesses that a later one could race with."""

    reads: Access
    writes: Access
    atomics: AtomicShadow


class Region(NativeStruct):
    """An allocation that a kernel can point into.

    In shared memory its addresses are offsets into `Block.storage`, and in local memory into
    `Thread.workspace`.
    """

    space: int
    nbytes: int
    data: int
    init_flags: int
    """The address of one flag byte for each byte, set once that is written; or 0 if all are."""
    log_granule: int
    """The base-2 logarithm of the number of bytes that one shadow cell covers."""
    has_shadow: bool
    """Whether it is checked for races, because threads share it and the kernel writes it."""
    shadow: int
    """In global memory, a page table of shadow cells. In shared memory, the first cell's offset."""
    peer_rank: int
    """For distributed shared memory, 1 plus the rank of the block that owns it; otherwise 0."""


class TensorMap(NativeStruct):
    """The simulator's version of a `CUtensorMap`, which describes an array to TMA."""

    first_element: int
    item_size: int
    axis_count: int
    sizes: int
    """The address of one word for each axis, starting with the contiguous axis."""
    strides: int
    """These are laid out like `sizes`, and are in bytes."""
    box_rows: int
    box_columns: int
    windows: int
    """In im2col mode, the address of a word for each of `abi.TensorMap.windows`. Otherwise 0."""


class CountingBarrier(NativeStruct):
    """An mbarrier, a named barrier or a cluster barrier. The counts have PTX's mbarrier names."""

    expected_count: int
    pending_count: int
    tx_count: int
    """The bytes that have been announced, less those that TMA loads have delivered."""
    phase: int
    arrival_clock: Clock
    """What happened before the arrivals so far."""
    phase_clock: Clock
    """What happened before the last phase completed."""
    waiters: Thread
    channel: int
    """The channel of the TMA loads that complete on this mbarrier."""


class AsyncState(NativeStruct):
    """A thread's state for tensor cores and asynchronous copies.

    More words follow it in memory, which `async_agents.py` lays out.
    """

    mailbox_parity: int
    proxy_fence_time: int
    proxy_fence_clock: Clock
    """The thread's clock at its latest `fence.proxy.async`."""
    registers: int
    """The register count from its latest `setmaxnreg`, or 0 before the first."""
    warpgroup_ops: int
    """How many warpgroup-wide operations it has run."""
    warpgroup_site: int


class LoopState(NativeStruct):
    """The state of the cycle detector, for one thread in one loop. See `loops.py`."""

    saved_hash: int
    saved_version: int
    saved_reads: int
    saved_back_edges: int
    since_saved: int
    """The number of iterations since the hash was saved, or last matched."""
    period: int
    """The number of iterations after which a new hash is saved."""
    iterations: int
    """The number of iterations since the thread entered the loop."""


class Warp(NativeStruct):
    lanes: Thread
    # Three masks of lanes: those that exist, have not returned, and wait in a warp operation.
    existing: int
    alive: int
    waiting: int
    warp_sync_time: int
    """The time of the latest `warp.sync` by all of its lanes."""
    trace: Any
    """In a profiled launch, its `WarpTrace`. See `profiler/replay.py`."""


class Block(NativeStruct):
    """A resident thread block. The struct is reused for a later block once its cluster exits."""

    number: int
    threads: Thread
    warps: Warp
    storage: int
    """The address of its shared arrays and their init flags, followed by their shadow cells."""
    unfinished: int
    arrived: int
    """The number of threads that wait at the block's barrier."""
    first_arrival: Thread
    block_sync_time: int
    """The time when the block's barrier last completed."""
    block_clock: Clock
    """The join of the clocks of the threads that have arrived at the barrier, or returned."""
    next_allocated: Block
    """Every `Block` is on this list. Those that are not in use are also on the free list."""
    next_free: Block

    rank: int
    leader: Block
    """The block of rank 0 in its cluster, which starts a list of them all, in order of rank."""
    next_peer: Block
    blocks_left: int
    """In the leader, the number of the cluster's blocks that have not exited."""

    # These exist only if the kernel has asynchronous operations.
    async_states: int
    named_barriers: CountingBarrier
    register_debt: int
    """The registers that its threads have gained by `setmaxnreg`, less those given up."""
    borrower: int
    """The latest thread to gain registers."""
    borrower_site: int


class Thread(NativeStruct):
    id: int
    lane: int
    block: Block
    warp: Warp
    status: int
    next_ready: Thread
    frame: int
    """The address of its coroutine's frame, or 0 before its first turn."""
    workspace: int
    """The address of a `LoopState` for each loop, followed by its local arrays."""
    site: int
    """The site where it waits."""
    barrier: CountingBarrier
    next_waiter: Thread

    # The warp operation that it waits in.
    opcode: int
    mask: int
    has_explicit_mask: int
    """Whether the kernel gave a mask, in which case every lane in the mask must take part."""
    operand: int
    source_lane: int
    result: int
    position: int
    """Its position in the kernel while it waits in `activemask`, or 0. See `convergence.py`."""
    turns_waited: int

    # Spin detection. See `loops.py`.
    spin_loop: LoopState
    """The loop in which its state has been seen to repeat."""
    spin_version: int
    spin_site: int
    spin_pointer: int
    """The last pointer that it read in that loop, or 0."""
    spin_until: int
    """The value of `back_edges` by which its state will have repeated again, if it still spins."""
    back_edges: int
    """The number of back edges that it has taken, in all loops."""
    read_count: int
    last_read: int
    polled_pointer: int
    """The pointer of its latest atomic whose result the kernel uses."""
    polled_value: int

    # Race detection.
    clock: Clock
    """What happens before it, apart from what `block_sync_time` and `warp_sync_time` imply."""
    block_acquire: Clock
    """The releases that its relaxed atomics have read, which its next fence acquires."""
    device_acquire: Clock
    """The same, for a fence of device scope."""
    block_fence: ClockSnapshot
    """Its latest fence of any scope, which a later relaxed atomic write releases."""
    device_fence: ClockSnapshot
    """The same, for a fence of device scope."""
    access_count: int
    fenced_access_count: int
    """The value of `access_count` at its latest fence of device scope."""
    peer_release: Clock
    """The fences of the threads that it has synchronised with. See `sync_edges.py`."""


class Arena(NativeStruct):
    """A bump allocator over a linked list of chunks."""

    chunks: int
    top: int
    end: int
    reserved: int


class Simulation(NativeStruct):
    """The state of one launch."""

    # `simulator/launch.py` fills these in.
    entry: int
    parameters: int
    regions: Region
    region_count: int
    # Each of the three shapes is the address of three words.
    grid_shape: int
    block_shape: int
    cluster_shape: int
    block_count: int
    block_size: int
    cluster_size: int
    has_async_ops: bool
    """Whether the kernel has any op that `simulator/tensor_op_lowering.py` lowers."""
    first_peer_region: int
    regions_per_peer: int
    max_resident: int
    dynamic_shared: int
    storage_size: int
    shadow_offset: int
    """The offset of the first shadow cell in `Block.storage`."""
    workspace_size: int
    check_races: bool
    check_barriers: bool
    check_deadlock: bool
    check_uninitialized: bool
    hazards_by_site: int
    """If the launch is to keep going, the address of a list of faults for each site; or else 0."""
    memory_limit: int
    emergency_memory: int
    """Zeroed memory that lets the engine stop cleanly when the system has no more."""
    heap: Arena
    clock_heap: Arena
    recording: Any
    """In a profiled launch, its `Recording`. See `profiler/replay.py`."""

    # `simulator/diagnosis.py` reads these.
    fault: Fault
    deferred_fault: Fault
    """A read of uninitialised memory. It is deferred, as a later write may show it to be a race."""
    latest_hazard: Fault
    """The races and uninitialised reads after which the launch has kept going, newest first."""
    check_values: int
    """The address of the values that the message of a failed check shows."""
    blocks: Block

    # The scheduler.
    current: Thread
    first_ready: Thread
    last_ready: Thread
    quantum: int
    """The number of back edges left in this turn."""
    started_blocks: int
    resident_blocks: int
    live_threads: int
    spinning_turns: int
    """How many turns in a row have ended with the thread spinning."""
    repeated_polls: int
    """How many atomics have read the same value again, since a block last started or exited."""
    turns: int
    """The number of turns since a block last started or exited."""
    uncounted_bytes: int
    """The bytes that have been cleared or scanned, and not yet counted as work."""
    memory_version: int
    """This grows whenever a byte of memory changes."""
    ticks: int
    """The time on the clock that kernels read."""

    # The race detector.
    now: int
    """The logical time, which grows at each synchronisation."""
    agent_xor: int
    """The bits in which the id of the agent that now makes accesses differs from the thread's."""
    mbarrier_count: int
    any_release: bool
    """Whether an atomic has stored a vector clock in shadow memory."""
    any_device_fence: bool
    # What the threads bring to the barrier that is completing. See `sync_edges.py`.
    merged_release: Clock
    merged_acquire: Clock

    # Free lists.
    free_blocks: Block
    free_accesses: Access
    free_atomic_shadows: AtomicShadow
    free_frames: int
    free_workspaces: int


sim = Simulation(0)
"""In engine code, this name stands for the running launch."""
