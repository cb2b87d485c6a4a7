"""Links a compiled kernel to the engine, and runs its launches."""

import ctypes
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any, TypeVar

import numpy as np

from tenorite import abi, forks
from tenorite.errors import RaceError, UninitializedError
from tenorite.simulator import findings, h100, host_memory, jit
from tenorite.simulator.checks import Checks
from tenorite.simulator.diagnosis import Diagnoser
from tenorite.simulator.engine import blocks, races, state
from tenorite.simulator.engine.native import WORD, NativeStruct
from tenorite.simulator.program import ENTRY, Program
from tenorite.simulator.regions import GlobalRegion, NamedArray
from tenorite.types.core import row_major_strides
from tenorite.types.options import Dim3

S = TypeVar("S", bound=NativeStruct)

_WORK_PER_SLICE = 1 << 20
"""The engine returns to Python after each slice of this much work, so that Ctrl-C can stop it."""
_MAX_DEFERRED_SLICES = 64
"""How many slices may run after an uninitialised read, in case one shows it to be a race."""

_engine_lock = forks.lock()


class Buffers:
    """Host memory for the engine, which lasts as long as this object. Methods return addresses."""

    def __init__(self) -> None:
        self._arrays: list[Any] = []

    def keep_alive(self, array: Any) -> int:
        self._arrays.append(array)
        return int(array.ctypes.data)

    def allocate(self, size: int) -> int:
        """Return zeroed memory on a 16-byte boundary."""
        return self.keep_alive(np.zeros(size // WORD + 2, np.int64)) + 15 & -16

    def new(self, struct: type[S], count: int = 1) -> S:
        return struct(self.allocate(struct.SIZE * count))

    def store_words(self, values: Sequence[int]) -> int:
        return self.keep_alive(np.array(values, np.int64))


class TensorMaps(Buffers):
    """The tensor maps of one simulated launch."""

    def add(
        self, box: abi.TensorMap, pointer: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> int:
        """Build a tensor map, and return its address, which the kernel takes as a parameter."""
        tensor = self.new(state.TensorMap)
        tensor.first_element, tensor.item_size, tensor.axis_count = pointer, strides[0], len(sizes)
        tensor.sizes, tensor.strides = self.store_words(sizes), self.store_words(strides)
        tensor.box_rows, tensor.box_columns = box.rows, box.columns
        tensor.windows = self.store_words(box.windows) if box.windows else 0
        return tensor.address


class SimulatedKernel:
    """A kernel whose host code is linked to the engine."""

    def __init__(self, name: str, program: Program, interface: abi.Interface) -> None:
        self._name, self._program, self.interface = name, program, interface
        self._constant_arrays = {
            symbol: np.frombuffer(data, np.uint8) for symbol, data in program.constants.items()
        }
        allocations = program.allocations
        abi.check_stack(name, sum(a.nbytes for a in allocations if a.space == state.LOCAL))
        self.first_global_region = len(allocations)
        """The index of the first of the regions that `run` is given."""
        self._reported: set[tuple[str, int, int, int]] = set()
        """The run, the kind and the two sites of each fault that a launch has kept going after."""
        with _engine_lock:
            self._engine = jit.current_engine()
            self.extend_engine(self._engine)
            self._library = self._engine.load(program.code, ENTRY)

    def extend_engine(self, engine: jit.Engine) -> None:
        """Link whatever else the kernel's code calls. The profiler overrides this."""

    def observing(
        self, sim: state.Simulation, arrays: Sequence[Sequence[NamedArray]]
    ) -> AbstractContextManager[None]:
        """Return the context in which the engine runs a launch. The profiler overrides this."""
        return nullcontext()

    def run(
        self,
        grid: Dim3,
        block: Dim3,
        cluster: Dim3,
        dynamic_shared: int,
        parameters: bytes,
        regions: Sequence[GlobalRegion],
        checks: Checks,
    ) -> None:
        """Run a launch to its end, and raise the first error that the engine finds.

        In a run that keeps going, races and uninitialised reads are reported and not raised.
        """
        buffers = Buffers()
        sim = buffers.new(state.Simulation)
        sim.entry = self._library[ENTRY]
        # A null error record follows the parameters, since failed checks go to the engine instead.
        padded = np.frombuffer(parameters + bytes(2 * WORD), np.uint8)
        sim.parameters = buffers.keep_alive(padded.copy())
        shapes = grid, block, cluster
        sim.grid_shape, sim.block_shape, sim.cluster_shape = map(buffers.store_words, shapes)
        sim.block_count, sim.block_size, sim.cluster_size = map(math.prod, shapes)
        sim.has_async_ops, sim.memory_version = self._program.has_async_ops, 1
        sim.max_resident = self.max_resident_blocks(block, dynamic_shared)
        sim.dynamic_shared = self.interface.dynamic_shared + dynamic_shared
        sim.check_races, sim.check_barriers, sim.check_deadlock, sim.check_uninitialized = checks
        sim.fault, sim.deferred_fault = buffers.new(state.Fault), buffers.new(state.Fault)
        sim.heap, sim.clock_heap = buffers.new(state.Arena), buffers.new(state.Arena)
        sim.check_values = buffers.allocate(abi.MAX_VALUES * WORD)
        if folder := findings.current_folder():
            sim.hazards_by_site = buffers.allocate(len(self._program.sites) * WORD)
        arrays = self._lay_out_regions(sim, buffers, regions, dynamic_shared)
        # This is well short of what would make the system end the process.
        sim.memory_limit = host_memory.physical_bytes() // 2
        cluster_bytes = sim.cluster_size * blocks.bytes_for_block(sim.block_size, sim.storage_size)
        sim.emergency_memory = buffers.allocate(cluster_bytes + sim.workspace_size + 2**25)
        diagnoser = Diagnoser(
            self._name, self.interface, self._program.sites, sim, arrays, grid, block
        )
        with _engine_lock:
            self._engine.attach(sim.address)
            try:
                try:
                    self._advance_to_end(sim, arrays)
                finally:  # After Ctrl-C too, since a race may be why the kernel never ends.
                    self._report_hazards(diagnoser, folder)
                if sim.fault.kind or sim.deferred_fault.kind:
                    raise diagnoser.diagnose()
            finally:
                self._engine.clean_up()

    def _advance_to_end(self, sim: state.Simulation, arrays: list[Sequence[NamedArray]]) -> None:
        slices_left = _MAX_DEFERRED_SLICES
        with self.observing(sim, arrays):
            while self._engine.advance(_WORK_PER_SLICE) and slices_left:
                slices_left -= bool(sim.deferred_fault.kind)

    def _report_hazards(self, diagnoser: Diagnoser, folder: str) -> None:
        for hazard in diagnoser.hazards():
            key = folder, hazard.kind, hazard.culprit_site, hazard.other_site
            if key not in self._reported:
                error = diagnoser.explain(hazard)
                if not isinstance(error, RaceError | UninitializedError):
                    raise error  # The read shows that some threads have skipped a collective.
                findings.report(error, folder)
                self._reported.add(key)

    def max_resident_blocks(self, block: Dim3, dynamic_shared: int) -> int:
        """Return how many thread blocks can be resident on the device at once."""
        shared = self.interface.static_shared + self.interface.dynamic_shared + dynamic_shared
        by_threads = h100.THREADS_PER_MULTIPROCESSOR // (math.prod(block) + 31 & -32)
        by_shared = h100.MAX_SHARED_BYTES // max(shared, 1)
        return h100.MULTIPROCESSORS * min(h100.BLOCKS_PER_MULTIPROCESSOR, by_threads, by_shared)

    def _lay_out_regions(
        self,
        sim: state.Simulation,
        buffers: Buffers,
        global_regions: Sequence[GlobalRegion],
        dynamic_shared: int,
    ) -> list[Sequence[NamedArray]]:
        """Fill in the engine's table of regions, and return the arrays that are in each region.

        The kernel's allocations come first, then the global regions. For distributed shared memory,
        the allocations then repeat once for each block of the cluster.
        """
        count = sim.regions_per_peer = self.first_global_region
        sim.first_peer_region = count + len(global_regions)
        peers = sim.cluster_size * self._program.has_async_ops
        sim.region_count = sim.first_peer_region + peers * count
        sim.regions = table = buffers.new(state.Region, sim.region_count)
        arrays = self._lay_out_allocations(sim, dynamic_shared)
        for index, source in enumerate(global_regions, count):
            region = table.item(index)
            region.space, region.nbytes = state.GLOBAL, source.size
            region.data, region.init_flags = source.data, source.init_flags
            grains = (array.grain for array in source.arrays)
            region.log_granule = _log2(min(self._program.max_grain, *grains))
            if sim.check_races and source.is_written:
                pages = (source.size >> region.log_granule + races.PAGE_BITS) + 1
                region.has_shadow, region.shadow = True, buffers.allocate(WORD * pages)
            arrays.append(source.arrays)
        for rank, index in product(range(peers), range(count)):
            region = table.item(len(arrays))
            ctypes.memmove(region.address, table.item(index).address, region.SIZE)
            region.peer_rank = rank + 1
            arrays.append(arrays[index])
        return arrays

    def _lay_out_allocations(
        self, sim: state.Simulation, dynamic_shared: int
    ) -> list[Sequence[NamedArray]]:
        """Place the shared arrays in a block's storage, and local ones in a thread's workspace."""
        arrays: list[Sequence[NamedArray]] = []
        regions = [*map(sim.regions.item, range(self.first_global_region))]
        used = {state.SHARED: 0, state.LOCAL: (self._program.loop_count + 1) * state.LoopState.SIZE}
        for region, allocation in zip(regions, self._program.allocations, strict=True):
            (space, name, shape, item_size, grain), size = allocation, allocation.nbytes
            if allocation.is_dynamic:
                size, shape = dynamic_shared, (-(-dynamic_shared // item_size),)
            region.space, region.nbytes = space, size
            region.log_granule = _log2(min(self._program.max_grain, grain))
            if space == state.GLOBAL:
                region.data = self._constant_arrays[name].ctypes.data
            else:
                padded = (size + 16) & -16
                region.data, region.init_flags = used[space], used[space] + padded
                used[space] += 2 * padded
            arrays.append([NamedArray(name, 0, item_size, grain, shape, row_major_strides(shape))])
        sim.workspace_size = used[state.LOCAL]
        sim.shadow_offset = sim.storage_size = used[state.SHARED]
        for region in regions:
            if sim.check_races and region.space == state.SHARED:
                region.has_shadow, region.shadow = True, sim.storage_size
                sim.storage_size += (region.nbytes >> region.log_granule) * state.ShadowCell.SIZE
        return arrays


def _log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1
