"""Turns what the engine has found into an error."""

import ctypes
import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from tenorite import abi
from tenorite.dialects import llvm, nvvm
from tenorite.errors import (
    BarrierError,
    KernelError,
    LaunchError,
    Party,
    RaceError,
    TenoriteError,
    UninitializedError,
    kernel_error,
)
from tenorite.frontend.library import collectives
from tenorite.ir.locations import all_places, places
from tenorite.simulator.engine import state, warps
from tenorite.simulator.engine.state import Fault, Simulation, Thread
from tenorite.simulator.regions import NamedArray, split_pointer
from tenorite.types.options import Dim3

_VERBS: dict[type[Operation], str] = {
    llvm.LoadOp: "read",
    llvm.StoreOp: "write",
    nvvm.LoadOp: "atomic read",
    nvvm.StoreOp: "atomic write",
    nvvm.AtomOp: "atomic update",
    nvvm.RedOp: "atomic update",
    nvvm.CompareAndSwapOp: "atomic update",
    nvvm.LoadMatrixOp: "read",
    nvvm.StoreMatrixOp: "write",
    nvvm.CopyOp: "asynchronous copy",
    nvvm.CopyOrClearOp: "asynchronous copy",
    nvvm.TensorLoadOp: "asynchronous copy",
    nvvm.TensorStoreOp: "asynchronous store",
    nvvm.WgmmaOp: "asynchronous product",
    nvvm.SmallFloatWgmmaOp: "asynchronous product",
}
_WAITS = {
    state.COPY: "call tn.async_copy.commit() and .wait() first; then a barrier, for other threads",
    state.PRODUCT: "call tn.wgmma.wait() first; then a barrier, for other warps",
    state.STORE_SOURCE: "call tn.tma.wait() first; then a barrier, for other threads",
    state.STORE_TARGET: "call tn.tma.wait(written=True) first; then a barrier, for other threads",
    state.FIRST_LOAD: "wait first for that phase of the copy's mbarrier",
}


def _unravel(number: int, shape: Dim3) -> Dim3:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


def _lanes(mask: int) -> str:
    return f"0x{mask:08X}"


@dataclass(frozen=True)
class Diagnosis:
    kernel: str
    interface: abi.Interface
    sites: Sequence[Operation]
    arrays: Sequence[Sequence[NamedArray]]
    grid: Dim3
    block: Dim3

    def of(self, sim: Simulation) -> TenoriteError:
        # A race in the array explains an early read of it. Other faults may only follow from one.
        raced, read = (split_pointer(each.detail)[0] for each in (sim.failure, sim.suspicion))
        explained = sim.failure.fault == state.RACE and self.arrays[raced] is self.arrays[read]
        found = sim.suspicion if sim.suspicion.fault and not explained else sim.failure
        party = self._party(found.culprit, found.culprit_site) if self.sites else None
        match found.fault:
            case state.FAILED_CHECK:
                words = (ctypes.c_uint64 * abi.MAX_VALUES).from_address(sim.values)[:]
                where = self._coordinates(found.culprit)
                return self.interface.failed_check(self.kernel, found.detail, *where, words)
            case state.OUT_OF_MEMORY:
                return LaunchError(
                    f"simulating {self.kernel} needs over {found.detail >> 20} MB for its checks; "
                    "use smaller arrays, or switch the race check off"
                )
            case state.BLOCKED:
                return self._blocked(sim)
        assert party is not None
        if found.fault != state.RACE and self._is_in_collective(found.culprit_site):
            hint = "let surplus threads call it too, with a neutral value, and return afterwards"
            return self._error(BarrierError, "some threads never make this call", party, None, hint)
        return self._at(party, found, sim)

    def _is_in_collective(self, site: int) -> bool:
        """A fault there must not name shuffles, arrays and loops that the user never wrote."""
        if isinstance(self.sites[site], nvvm.NamedBarrierOp):
            return False
        return next(all_places(self.sites[site].location)).file == collectives.__file__

    def _at(self, party: Party, found: Fault, sim: Simulation) -> KernelError:
        match found.fault:
            case state.RACE:
                return self._race(party, found, sim)
            case state.UNWRITTEN:
                element = self._element(found.detail, party)
                return self._error(
                    UninitializedError, f"{element} is read, but nothing has written it", party
                )
            case state.SPLIT_BARRIER:
                other = self._party(found.rival, found.rival_site, "another waits here")
                message = "threads of one block wait at different barriers"
                return self._error(
                    BarrierError,
                    message,
                    party,
                    other,
                    "all must reach the same tn.barrier(), or return",
                )
            case state.NOT_IN_MASK:
                message = (
                    f"lane {found.culprit & 31} is not in its own mask, {_lanes(found.detail)}"
                )
                return self._error(BarrierError, message, party)
            case state.ABSENT_SOURCE:
                message = f"this shuffle reads lane {found.detail}, which takes no part in it"
                return self._error(
                    BarrierError,
                    message,
                    party,
                    None,
                    "that lane has returned, does not exist, or is not in the mask",
                )
            case state.SPINNING:
                return self._spinning(party, found, sim)
            case state.UNFENCED:
                return self._unfenced(party, found)
            case state.ABANDONED:
                message = "the block whose shared memory this uses may end first"
                hint = "wait for every copy by TMA"
                if sim.cluster_size > 1:
                    hint += ", and end the kernel with tn.cluster.sync()"
                return self._error(RaceError, message, party, None, hint)
            case state.MISCOUNT:
                expected = state.Gate(found.detail).expected
                message = (
                    f"this barrier's phase takes {expected} arrivals, and this one does not fit"
                )
                return self._error(BarrierError, message, party)
            case state.NO_REGISTERS:
                message = "this waits for more registers than the block's other warpgroups give up"
                return self._error(BarrierError, message, party)
            case state.WRONG_WAY:
                message = f"a thread has {found.detail} registers here, so this goes the wrong way"
                return self._error(BarrierError, message, party)
            case state.PART_OF_GROUP:
                message = (
                    f"this takes a whole warpgroup, but thread {found.detail} has no part in it"
                )
                hint = "all 128 threads, from a multiple of 128 on, must make the call"
                return self._error(BarrierError, message, party, None, hint)
        message = "IndexError: this access is outside every array, or misaligned"
        return kernel_error(IndexError, message, self.kernel, party)

    def _error(
        self,
        kind: type[KernelError],
        message: str,
        party: Party,
        other: Party | None = None,
        hint: str = "",
    ) -> KernelError:
        return kind(message, self.kernel, party, other, hint)

    def _coordinates(self, thread: int) -> tuple[Dim3, Dim3]:
        block, within = divmod(thread % (1 << state.CHANNEL_SHIFT), 1 << state.THREAD_BITS)
        return _unravel(block, self.grid), _unravel(within, self.block)

    def _party(self, thread: int, site: int, role: str = "") -> Party:
        return Party(tuple(places(self.sites[site].location)), *self._coordinates(thread), role)

    def _element(self, pointer: int, party: Party) -> str:
        region, offset = split_pointer(pointer)
        # Where arguments overlap, the first that is named at the caret, or in a call, is meant.
        lines = (
            linecache.getline(each.file, each.line)[each.column - 1 :] for each in party.places
        )
        words = re.findall(r"\w+", " ".join(lines))
        first = {word: at for at, word in reversed(list(enumerate(words)))}
        for array in sorted(self.arrays[region], key=lambda each: first.get(each.name, len(words))):
            if (index := array.index_at(offset)) is not None:
                return f"{array.name or 'array'}[{', '.join(map(str, index)) or '()'}]"
        return f"an element of {self.arrays[region][0].name}"

    def _verbs(self, found: Fault) -> list[str]:
        sites = found.culprit_site, found.rival_site
        return [_VERBS.get(type(self.sites[site]), "use") for site in sites]

    def _unfenced(self, party: Party, found: Fault) -> KernelError:
        own, rival = self._verbs(found)
        message = f"an {own} may overtake this {rival} of {self._element(found.detail, party)}"
        after = "its wait" if rival == "asynchronous copy" else "it"
        hint = f"call tn.tma.fence() after {after}, and before the barrier"
        later = self._party(found.culprit, found.culprit_site, f"the {own}")
        return self._error(
            RaceError, message, self._party(found.rival, found.rival_site), later, hint
        )

    def _race(self, party: Party, found: Fault, sim: Simulation) -> KernelError:
        own, rival = self._verbs(found)
        element, apart = self._element(found.detail, party), found.culprit ^ found.rival
        if channel := min(found.rival >> state.CHANNEL_SHIFT, state.FIRST_LOAD):
            message = f"this {own} of {element} comes before an {rival} has been waited for"
            other = self._party(found.rival, found.rival_site, f"the {rival}")
            return self._error(RaceError, message, party, other, _WAITS[channel])
        if apart >> state.THREAD_BITS:
            whose = "another block"
            hint = (
                "use atomics, order the blocks by release and acquire, or split the kernel in two"
            )
            if sim.cluster_size > 1:
                hint = f"in a cluster, put a tn.cluster.sync() between the two; otherwise {hint}"
        elif apart >= 32:
            whose, hint = "another warp", "put a tn.barrier() between the two, or use atomics"
        else:
            whose = "another lane of its warp"
            hint = "put a tn.barrier() or tn.warp.sync() between the two, or use atomics"
        if isinstance(self.sites[found.culprit_site], nvvm.TensorLoadOp):
            hint = "release a stage only after its last use; with no pipeline, use a barrier"
        article = "an" if rival.startswith("a") else "a"
        message = f"this {own} of {element} races with {article} {rival} by {whose}"
        other = self._party(found.rival, found.rival_site, f"the other {rival}")
        return self._error(RaceError, message, party, other, hint)

    def _waiting(self, sim: Simulation) -> Iterator[Thread]:
        """The threads that wait for others, in order."""
        blocks, block = [], sim.blocks
        while block:
            blocks += [block] * bool(block.unfinished)
            block = block.older
        for block in sorted(blocks, key=lambda each: each.number):
            for thread in map(block.threads.item, range(sim.block_size)):
                if thread.status in (state.AT_BARRIER, state.IN_WARP_OP, state.AT_GATE):
                    yield thread

    def _innocence(self, thread: Thread) -> int:
        """Least for the waits that can fail to end even when every thread comes to them."""
        if thread.status != state.AT_GATE:
            return 2 if thread.status == state.IN_WARP_OP else 4
        if thread.gate.bytes_due:
            return 0
        return 3 if isinstance(self.sites[thread.site], nvvm.ClusterBarrierOp) else 1

    def _at_gate(self, thread: Thread) -> KernelError:
        gate, party = thread.gate, self._party(thread.id, thread.site)
        lack = f"{gate.missing} of its {gate.expected} arrivals never come"
        if not gate.missing:
            amount = "more" if gate.bytes_due > 0 else "fewer"
            lack = f"it expects {abs(gate.bytes_due)} {amount} bytes than the loads bring"
        hint = "surplus arrivals count for the next phase, so see that there are none" * bool(
            gate.phase
        )
        return self._error(BarrierError, f"deadlock at this barrier: {lack}", party, None, hint)

    def _blocked(self, sim: Simulation) -> KernelError:
        thread = min(self._waiting(sim), key=self._innocence)
        if thread.status == state.AT_GATE:
            return self._at_gate(thread)
        warp, party = thread.warp, self._party(thread.id, thread.site)
        wanted = thread.mask if thread.named and sim.finds_barriers else thread.mask & warp.alive
        for lane in (lane for lane in range(32) if wanted >> lane & 1):
            waits = f"this warp operation waits for lane {lane}"
            if not warp.alive >> lane & 1:
                gone = (
                    "has returned"
                    if (thread.id & 0x3E0) + lane < sim.block_size
                    else "does not exist"
                )
                if thread.operation >= warps.MEET:
                    hint = "the tensor cores need all 32 lanes of a warp"
                    return self._error(BarrierError, f"{waits}, which {gone}", party, None, hint)
                message = f"{waits} of its mask, {_lanes(thread.mask)}, which {gone}"
                return self._error(
                    BarrierError,
                    message,
                    party,
                    None,
                    "leave mask= out, or name only lanes that come",
                )
            rival = warp.lanes.item(lane)
            if rival.status != state.IN_WARP_OP or (rival.operation, rival.mask) != (
                thread.operation,
                thread.mask,
            ):
                other = self._party(rival.id, rival.site, "that lane waits here")
                hint = "every lane of a mask must make the same operation, with the same mask"
                return self._error(BarrierError, f"{waits}, which never comes", party, other, hint)
        return self._error(
            BarrierError, "the lanes of this warp operation disagree on its mask", party
        )

    def _spinning(self, party: Party, found: Fault, sim: Simulation) -> KernelError:
        what = (
            f"spins on {self._element(found.detail, party)}, which"
            if found.detail
            else "never ends, and memory"
        )
        message = (
            f"deadlock: this loop {what} no longer changes; every other thread waits or spins too"
        )
        waiter = next(self._waiting(sim), None)
        other = self._party(waiter.id, waiter.site, "another waits here") if waiter else None
        hint = ""
        if sim.started < sim.block_count:
            hint = (
                f"only {sim.resident} blocks fit on the device at once, and the other "
                f"{sim.block_count - sim.started} cannot start until some end; use a smaller grid"
            )
        return self._error(BarrierError, message, party, other, hint)
