"""The barriers that count: mbarriers, named barriers, and a cluster's."""

from typing import Any

from tenorite.lang.numbers import popcount
from tenorite.simulator.engine.arena import allocate
from tenorite.simulator.engine.faults import fail
from tenorite.simulator.engine.memory import load, store
from tenorite.simulator.engine.native import NULL, WORD, nth, routine
from tenorite.simulator.engine.queue import wake
from tenorite.simulator.engine.state import (
    AT_GATE,
    FIRST_LOAD,
    LOAD_CHANNELS,
    MISCOUNT,
    Block,
    Clock,
    Gate,
    sim,
)
from tenorite.simulator.engine.vector_clocks import clock_now, clock_of, join, tick


def _sleep(gate: Gate, site: int) -> None:
    thread = sim.current
    thread.status, thread.site, thread.gate = AT_GATE, site, gate
    thread.next_sleeper, gate.sleepers = gate.sleepers, thread


def _gather(gate: Gate, clock: Clock) -> None:
    gate.gathered = join(gate.gathered, clock)


def _end_phase(gate: Gate) -> None:
    gate.phase += 1
    gate.missing, gate.completed = gate.expected, gate.gathered
    sim.version += 1
    while thread := gate.sleepers:
        gate.sleepers, thread.known = thread.next_sleeper, join(thread.known, gate.completed)
        wake(thread)


# An mbarrier's word holds the address of its gate.


@routine
def init_gate(pointer: int, arrivals: int, site: int) -> None:
    gate = allocate(sim.heap, Gate.SIZE)
    gate.expected = gate.missing = arrivals
    gate.channel, sim.gate_count = FIRST_LOAD + sim.gate_count % LOAD_CHANNELS, sim.gate_count + 1
    store(pointer, WORD, site, gate)


def gate_at(pointer: int, site: int) -> Any:
    """NULL if the launch is ending."""
    gate = load(pointer, WORD, site)
    return NULL if sim.failure.fault else gate


def report(gate: Any, arrivals: int, nbytes: int, clock: Clock, site: int) -> None:
    """Bytes that are expected count up, and those that have come count down."""
    if sim.finds_races:
        _gather(gate, join(clock, clock_now(sim.current)))
    gate.missing -= arrivals
    gate.bytes_due += nbytes
    if gate.missing < 0:
        fail(MISCOUNT, site, gate)
    elif not (gate.missing or gate.bytes_due):
        _end_phase(gate)


@routine
def arrive(pointer: int, nbytes: int, site: int) -> None:
    if gate := gate_at(pointer, site):
        report(gate, 1, nbytes, NULL, site)


@routine
def await_phase(pointer: int, parity: int, site: int) -> None:
    """The thread pauses next, and then asks `phase_is_over`."""
    gate = sim.current.gate = gate_at(pointer, site)
    if gate and gate.phase & 1 == parity:
        _sleep(gate, site)


@routine
def phase_is_over(parity: int) -> bool:
    thread = sim.current
    if not thread.gate or thread.gate.phase & 1 == parity:
        return False
    thread.known = join(thread.known, thread.gate.completed)
    return True


@routine
def named_barrier(number: int, threads: int, waits: int, site: int) -> None:
    """The lanes of the warp have just met."""
    thread = sim.current
    gate, alive = nth(thread.block.gates, number & 15, Gate.SIZE), thread.warp.alive
    if gate.missing == gate.expected:
        gate.missing = gate.expected = threads
    elif gate.expected != threads:
        fail(MISCOUNT, site, gate)
    # A warp counts as 32, however many lanes it has. The first stands for the absent ones.
    if not alive & (1 << (thread.id & 31)) - 1:
        gate.missing -= 32 - popcount(alive)
        if sim.finds_races:
            _gather(gate, clock_now(thread))
    gate.missing -= 1
    if waits:
        _sleep(gate, site)
    if gate.missing <= 0:
        _end_phase(gate)
        gate.gathered = NULL


def _cluster_gate(block: Block) -> Any:
    """That of the named barrier 0, which no kernel uses."""
    return block.leader.gates


@routine
def cluster_barrier(site: int) -> None:
    _sleep(_cluster_gate(sim.current.block), site)
    count_in_cluster(sim.current.block, sim.current.known, False)


@routine
def count_in_cluster(block: Block, known: Clock, has_returned: int) -> None:
    gate = _cluster_gate(block)
    _gather(gate, known)
    gate.missing -= 1
    gate.expected -= has_returned
    if gate.missing or not gate.sleepers:
        return
    block, now = block.leader, tick()
    while block:
        _gather(gate, clock_of(block.threads.id, NULL, 0, 0, now))
        block = block.next_peer
    _end_phase(gate)
