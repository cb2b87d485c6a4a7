"""Checks the operations that all 128 threads of a warpgroup must run: wgmma and `setmaxnreg`.

No thread waits in them here. Each block is checked when it exits instead.
"""

from tenorite.simulator.engine import faults
from tenorite.simulator.engine.async_agents import async_state, async_state_of
from tenorite.simulator.engine.faults import record_fault
from tenorite.simulator.engine.native import routine
from tenorite.simulator.engine.state import THREAD_BITS, Block, sim


def count_warpgroup_op(site: int) -> None:
    state = async_state()
    state.warpgroup_ops, state.warpgroup_site = state.warpgroup_ops + 1, site


@routine
def set_max_registers(initial_count: int, count: int, is_increase: int, site: int) -> None:
    state, block = async_state(), sim.current.block
    count_warpgroup_op(site)
    old_count, state.registers = state.registers or initial_count, count
    if count < old_count if is_increase else count > old_count:
        faults.fail(faults.WRONG_REGISTER_CHANGE, site, old_count)
    block.register_debt += count - old_count
    if count > old_count:
        block.borrower, block.borrower_site = sim.current.id, site


@routine
def check_warpgroups(block: Block) -> None:
    """Check that the threads of each warpgroup ran equally many of these operations.

    Also check that the block has not gained registers overall: a GPU would wait for them for ever.
    """
    for index in range(sim.block_size):
        state, peer = async_state_of(block, index), index & -128 | index + 1 & 127
        peer_ops = async_state_of(block, peer).warpgroup_ops if peer < sim.block_size else 0
        if state.warpgroup_ops > peer_ops:
            thread_id, site = block.number << THREAD_BITS | index, state.warpgroup_site
            record_fault(sim.fault, faults.PARTIAL_WARPGROUP, thread_id, site, peer)
    if block.register_debt > 0:
        record_fault(sim.fault, faults.OUT_OF_REGISTERS, block.borrower, block.borrower_site, 0)
