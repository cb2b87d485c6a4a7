"""Runs one kernel on the engine."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from tenorite import abi, forks, pipeline
from tenorite.capture.guards import Guards
from tenorite.dialects import llvm
from tenorite.ir.function_ops import functions
from tenorite.passes.lower.kernel_metadata import interface_of
from tenorite.passes.user.rewrite import Compilation
from tenorite.simulator import h100, host_memory, tensor_op_lowering
from tenorite.simulator.checks import Checks
from tenorite.simulator.coroutine import ENTRY, Rewriter
from tenorite.simulator.diagnosis import Diagnosis
from tenorite.simulator.engine import races, state
from tenorite.simulator.engine.blocks import bytes_for_block
from tenorite.simulator.engine.native import WORD, Record
from tenorite.simulator.jit import engine
from tenorite.simulator.op_lowering import FORMS
from tenorite.simulator.regions import GlobalRegion, NamedArray
from tenorite.types.core import row_major
from tenorite.types.options import Dim3

R = TypeVar("R", bound=Record)

_WORK = 1 << 20
"""Between two chances for Python to take Ctrl-C."""
_PATIENCE = 64
"""How many such stretches a read of unwritten memory waits to be shown a race."""

_lock = forks.lock()


class _Pool:
    """Zeroed memory that lasts as long as this object."""

    def __init__(self) -> None:
        self._buffers: list[Any] = []

    def bytes(self, size: int) -> int:
        self._buffers.append(np.zeros(size // WORD + 2, np.int64))
        return int(self._buffers[-1].ctypes.data) + 15 & -16

    def records(self, kind: type[R], count: int = 1) -> R:
        return kind(self.bytes(kind.SIZE * count))

    def holding(self, contents: Any) -> int:
        self._buffers.append(contents)
        return int(contents.ctypes.data)

    def words(self, values: Sequence[int]) -> int:
        return self.holding(np.array(values, np.int64))


class TensorMaps(_Pool):
    """What stands for them here. A kernel's parameter is the address of one."""

    def add(
        self, box: abi.TensorMap, pointer: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> int:
        made = self.records(state.TensorMap)
        made.first_element, made.item_size, made.axis_count = pointer, strides[0], len(sizes)
        made.sizes, made.strides = self.words(sizes), self.words(strides)
        made.box_rows, made.box_columns = box.rows, box.columns
        return made.address


class SimulatedKernel:
    def __init__(self, name: str, module: ModuleOp, guards: Guards) -> None:
        pipeline.lower(module, Compilation(guards, simulated=True))
        (lowered,) = functions(module, llvm.FuncOp)
        self._name = name
        self.interface = replace(interface_of(lowered), exceptions=guards.exceptions)
        self._tables = {
            op.sym_name.data: np.frombuffer(bytes.fromhex(op.value.data), np.uint8)
            for op in module.ops
            if isinstance(op, llvm.GlobalOp) and op.value is not None
        }
        self._has_units = any(type(op) in tensor_op_lowering.FORMS for op in lowered.operations())
        self._host = Rewriter(lowered, FORMS).rewrite()
        local = (each for each in self._host.allocations if each.space == state.LOCAL)
        abi.check_stack(name, sum(math.prod(each.shape) * each.item_size for each in local))
        with _lock:
            self._engine = engine()
            self._library = self._engine.load(self._host.module, ENTRY)

    @property
    def first_global_region(self) -> int:
        return len(self._host.allocations)

    def run(
        self,
        grid: Dim3,
        block: Dim3,
        cluster: Dim3,
        reserved: int,
        parameters: bytes,
        regions: Sequence[GlobalRegion],
        checks: Checks,
    ) -> None:
        pool = _Pool()
        sim = pool.records(state.Simulation)
        sim.entry = self._library[ENTRY]
        # A null error record follows: failed checks come to the engine instead.
        sim.parameters = pool.holding(np.frombuffer(parameters + bytes(2 * WORD), np.uint8).copy())
        sim.grid, sim.block_shape, sim.cluster_shape = map(pool.words, (grid, block, cluster))
        sim.cluster_size, sim.has_units = math.prod(cluster), self._has_units
        sim.block_count, sim.block_size = math.prod(grid), math.prod(block)
        sim.max_resident = self.max_blocks(block, reserved)
        sim.dynamic_shared = self.interface.dynamic_shared + reserved
        sim.finds_races, sim.finds_barriers, sim.finds_deadlock, sim.finds_unwritten = checks
        sim.failure, sim.suspicion = pool.records(state.Fault), pool.records(state.Fault)
        sim.heap, sim.clock_heap = pool.records(state.Arena), pool.records(state.Arena)
        sim.values, sim.version = pool.bytes(abi.MAX_VALUES * WORD), 1
        arrays = self._lay_out(sim, pool, regions, reserved, checks.races)
        # This is well short of what would make the system end the process.
        sim.memory_limit = host_memory.physical_bytes() // 2
        sim.spare = pool.bytes(
            sim.cluster_size * bytes_for_block(sim.block_size, sim.storage_size)
            + sim.workspace_size
            + 2**25
        )
        with _lock:
            native = self._engine
            native.attach(sim.address)
            try:
                patience = _PATIENCE
                while native.advance(_WORK) and patience:
                    patience -= bool(sim.suspicion.fault)
                if sim.failure.fault or sim.suspicion.fault:
                    raise Diagnosis(
                        self._name, self.interface, self._host.sites, arrays, grid, block
                    ).of(sim)
            finally:
                native.clean_up()

    def max_blocks(self, block: Dim3, reserved: int) -> int:
        """How many blocks fit on the device at once."""
        shared = self.interface.static_shared + self.interface.dynamic_shared + reserved
        by_threads = h100.THREADS_PER_MULTIPROCESSOR // (-(-math.prod(block) // 32) * 32)
        return h100.MULTIPROCESSORS * min(
            h100.BLOCKS_EACH, by_threads, h100.MAX_SHARED // max(shared, 1)
        )

    def _lay_out(
        self,
        sim: state.Simulation,
        pool: _Pool,
        regions: Sequence[GlobalRegion],
        reserved: int,
        watch: bool,
    ) -> list[Sequence[NamedArray]]:
        """Fill the table of regions; the result has the arrays in each."""
        own = self._host.allocations
        sim.first_peer_region, sim.regions_per_peer = len(own) + len(regions), len(own)
        peers = sim.cluster_size * self._has_units
        sim.region_count = sim.first_peer_region + peers * len(own)
        sim.regions = table = pool.records(state.Region, sim.region_count)
        arrays: list[Sequence[NamedArray]] = []
        used = {state.SHARED: 0, state.LOCAL: (self._host.loops + 1) * state.Watch.SIZE}
        for number, each in enumerate(own):
            region, shape = table.item(number), each.shape
            size = math.prod(shape) * each.item_size
            if shape == (-1,):
                size, shape = reserved, (-(-reserved // each.item_size),)
            region.space, region.extent, region.granule = each.space, size, _log(each.grain)
            if each.space == state.GLOBAL:
                region.data = self._tables[each.name].ctypes.data
            else:
                padded = (size + 16) & -16
                region.data, region.written = used[each.space], used[each.space] + padded
                used[each.space] += 2 * padded
            arrays.append(
                [NamedArray(each.name, 0, each.item_size, each.grain, shape, row_major(shape))]
            )
        sim.workspace_size = used[state.LOCAL]
        sim.first_shared_cell = sim.storage_size = used[state.SHARED]
        for region in map(table.item, range(len(own))):
            if watch and region.space == state.SHARED:
                region.watched, region.cells = True, sim.storage_size
                sim.storage_size += (region.extent >> region.granule) * state.Cell.SIZE
        for number, given in enumerate(regions, len(own)):
            region = table.item(number)
            region.space, region.extent = state.GLOBAL, given.size
            region.data, region.written = given.data, given.written
            region.granule = _log(min(each.grain for each in given.arrays))
            if watch and given.changes:
                region.watched = True
                region.cells = pool.bytes(
                    WORD * ((given.size >> region.granule + races.PAGE_BITS) + 1)
                )
            arrays.append(given.arrays)
        for rank, number in product(range(peers), range(len(own))):
            region = table.item(len(arrays))
            ctypes.memmove(region.address, table.item(number).address, region.SIZE)
            region.peer_rank = rank + 1
            arrays.append(arrays[number])
        return arrays


def _log(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1
