"""Reporting."""

from tenorite.simulator.engine.native import WORD, poke, routine
from tenorite.simulator.engine.state import FAILED_CHECK, Fault, sim


@routine
def note(into: Fault, fault: int, by: int, site: int, detail: int) -> bool:
    """Fill a record, unless an earlier fault has."""
    if into.fault:
        return False
    into.fault, into.culprit, into.culprit_site, into.detail = fault, by, site, detail
    return True


def fail(fault: int, site: int, detail: int) -> bool:
    """Blame the running thread. It stops at its next pause or loop, and touches no more memory."""
    sim.quantum = 0
    return note(sim.failure, fault, sim.current.id, site, detail)


def fail_with(fault: int, site: int, detail: int, rival: int, rival_site: int) -> None:
    if fail(fault, site, detail):
        sim.failure.rival, sim.failure.rival_site = rival, rival_site


@routine
def report_value(index: int, bits: int) -> None:
    poke(sim.values + index * WORD, WORD, bits)


@routine
def fail_check(check: int) -> None:
    fail(FAILED_CHECK, 0, check)
