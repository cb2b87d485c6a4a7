"""Generates the sizer and the replay of a schedule that the full path has carried out."""

import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from tenorite import cdiv
from tenorite.abi.packing import ParamPacker
from tenorite.abi.strides import StridedLayout
from tenorite.arrays.device_array import DeviceArray
from tenorite.capture.guards import Guards
from tenorite.jit import tracing
from tenorite.jit.binding import BoundAggregate
from tenorite.jit.dispatch import PreparedLaunch
from tenorite.jit.fast_launch import queues
from tenorite.jit.fast_launch.binder import StructureMismatch, comma_list
from tenorite.jit.fast_launch.sender import Sender
from tenorite.ops import host
from tenorite.ops.call_traces import Run
from tenorite.ops.plans import ALIGNMENT, Passed, Schedule, Step, View
from tenorite.ops.replay.reader import CallBinder, define, library_of, lines
from tenorite.ops.replay.torch_private import allocator_for
from tenorite.ops.symbols import SizeTrace, Symbol, value_of
from tenorite.runtime import devices, streams, torch_private
from tenorite.runtime.cuda.kernel import GpuKernel
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.launch_config import GRID, LaunchConfig
from tenorite.types.core import U8, Geometry, Scalar, to_python_number
from tenorite.types.host_values import flatten_host
from tenorite.types.options import MAX_GRID

_SCRATCH_ALIGNMENT = 256
_MAX_PAIRED = 8
"""With more arrays, a key says which of them overlap something, but not what."""

_SIZER = """
def generated({extents}):
    {statements}
    return ({sizes})
"""

# Nothing is launched until all that can fail has been done, as the full path will start again.
_REPLAY = """
def generated(sizes, {values}):
    try:
        {choose_stream}
        if failure.value or {is_unusual}:
            return None
        if not ({guards_hold} or is_current()):
            return None
        {sizes} = sizes
        {allocate}
        {pack}
    except Exception:  # there is no queue, a variable has gone, or a number does not fit
        return None
    {before}
    {send}
    {after}
    return {results}
"""


class Variant(NamedTuple):
    """Repeats the calls of one kind whose sizes are planned alike."""

    sizer: Callable[..., tuple[object, ...] | None]
    """It takes each given array's packed sizes and strides. It gives None for other variants'."""
    replay: Callable[..., object]
    """It takes the sizer's result and then the reader's values. It gives None if it declines."""
    is_current: Callable[[], bool]
    """Whether the host state that the kernels and the inferred types depend on is the same."""


def generate(
    binder: CallBinder, run: Run, inferred: Sequence[Guards], returns_tuple: bool
) -> Variant | None:
    """Return None if only the full path can make such a call."""
    try:
        return _Generator(binder, run).variant(inferred, returns_tuple)
    except StructureMismatch:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise StructureMismatch


class _Array(NamedTuple):
    """How a replay's code refers to an array."""

    pointer: str
    """Its address. For one of our own that the caller gave, it is packed in bytes."""
    is_packed: bool = False
    device_array: str | None = None
    """The variable of the device array that holds it, if it is ours."""
    tensor: str | None = None
    """The variable of the caller's tensor, if it is one."""


class _Generator:
    def __init__(self, binder: CallBinder, run: Run) -> None:
        self._binder, self._run, self._name = binder, run, binder.constant
        self._gpu: Any = run.outputs[0].arg.device
        self._trace = SizeTrace(self._name)
        self._sizes: dict[str, str] = {}
        """The replay's variable for each of the sizer's results."""
        self._kernels: list[GpuKernel] = []
        self._allocate, self._pack, self._send = list[str](), list[str](), list[str]()
        self._written: dict[_Array, bool] = {}
        self._geometries: dict[int, Geometry] = {}
        """The views among the arrays of the step that is being added, by their positions."""
        self._check_overlaps()
        schedule = self._plan()
        self._orders = schedule.orders
        self._slots = [self._given(part.flat[0], part.arrays[0]) for part in binder.given]
        self._results = self._add_new(schedule.new)
        for step, prepared in zip(schedule.steps, binder.launches, strict=True):
            assert prepared is not None
            self._add_step(step, prepared)

    # Sizes

    def _plan(self) -> Schedule:
        """Run the planner on symbols."""
        run, views = self._run, list[View]()
        for slot, x in enumerate([*run.inputs, *run.outputs][: len(self._binder.given)]):
            rank, view = len(x.shape), x.in_slot(slot)
            unpack = self._name(struct.Struct(f"={2 * rank}q").unpack)
            numbers = self._trace.unpack(f"{unpack}(e{slot})", (*view.shape, *view.strides))
            views.append(view.with_axes(numbers[:rank], numbers[rank:]))
        inputs, given = views[: len(run.inputs)], views[len(run.inputs) :]
        _require(all(host.has_nested_axes(out.shape, out.strides) for out in given))
        outputs = [*given, *(out.element for out in run.outputs[len(given) :])]
        run.planner(schedule := Schedule(self._gpu, inputs, outputs))
        return schedule

    def _size(self, expression: object) -> str:
        """Return the replay's variable for a value that the sizer computes."""
        return self._sizes.setdefault(str(expression), f"z{len(self._sizes)}")

    def _check_overlaps(self) -> None:
        """Refuse a call whose key would not tell whether `out` needs a temporary."""
        arrays = self._binder.arguments.arrays
        _require(len(arrays) <= _MAX_PAIRED or all(array.distinct for array in arrays))
        if self._binder.out:
            out = self._run.outputs[0]
            others = [x.arg for x in self._run.inputs if x.value is not out.value]
            _require(not any(host.overlaps(out.arg, other) for other in others))

    # Arrays

    def _given(self, flat: int, position: int) -> _Array:
        ours, tensor = self._binder.device_arrays.get(position), self._binder.tensors.get(position)
        return _Array(f"f{flat}[:8]" if ours else f"f{flat}", bool(ours), ours, tensor)

    def _add_new(self, views: Sequence[View]) -> list[str]:
        """Allocate each result, and one block for all the scratch arrays. Return the results."""
        outputs = self._run.outputs[bool(self._binder.out) :]
        for out, view in zip(outputs, views):
            _require(tuple(map(value_of, view.strides)) == out.layout.strides)
            self._slots.append(self._add_allocation(f"r{view.slot}", out.value, view))
            _require(library_of(out.value) != "torch" or type(out.value) is _tensor_class())
        if scratch := views[len(outputs) :]:
            offsets = [0]
            for view in scratch:
                units = cdiv(view.size * view.element.size, _SCRATCH_ALIGNMENT)
                offsets.append(offsets[-1] + units * _SCRATCH_ALIGNMENT)
            whole = View(-1, U8, (offsets.pop(),), (1,))
            block = self._add_allocation("scratch", self._run.inputs[0].value, whole)
            self._slots += (
                block._replace(pointer=f"scratch_at + {self._size(n)}") for n in offsets
            )
        return [f"r{view.slot}" for view in views[: len(outputs)]]

    def _add_allocation(self, variable: str, like: Any, view: View) -> _Array:
        """Allocate an array of the library of `like`: a result, or with no slot the scratch."""
        name, library, pointer = self._name, library_of(like), f"{variable}_at"
        if library == "tenorite":
            fields = f"{name(view.element)}, {view.shape}, {view.strides}"
            layout = self._size(f"{name(StridedLayout)}({fields})")
            call, address = f"{name(DeviceArray.allocate)}({layout}, queue)", "low"
        elif library == "torch":
            allocate = name(allocator_for(like.device, self._gpu.is_only_gpu))
            dtype = name(like.dtype if view.slot >= 0 else torch_private.torch_module().uint8)
            call = f"{allocate}({self._size(view.shape)}, {self._size(view.strides)}, {dtype})"
            address = "data_ptr()"
        else:
            empty = sys.modules["cupy"].empty
            if not self._gpu.is_only_gpu:
                empty = partial(_call_on, self._gpu.ordinal, empty)
            if order := self._orders.get(view.slot):
                empty = partial(host.empty_in_order, empty, order)
            call = f"{name(empty)}({self._size(view.shape)}, {name(view.element.dtype)})"
            address = "data.ptr"
        self._allocate += f"{variable} = {call}", f"{pointer} = {variable}.{address}"
        self._allocate.append(f"if {pointer} % {ALIGNMENT}: return None")
        return _Array(pointer, device_array=variable if library == "tenorite" else None)

    # Launches

    def _add_step(self, step: Step, prepared: PreparedLaunch) -> None:
        kernel, config, trace = prepared.executable, prepared.config, self._trace
        assert isinstance(kernel, GpuKernel)
        _require(not (kernel.passed_tables or kernel.buffers or config.cooperative))
        _require(all(0 < blocks <= limit for blocks, limit in zip(step.grid, MAX_GRID)))
        # A tile kernel is specialised before its block is known.
        block = (
            step.kernel.over(1).config.block
            if step.threads is None
            else (trace.pin(step.threads), 1, 1)
        )
        _require(LaunchConfig(step.grid, block).is_small == prepared.signature.small_grid)
        _require(trace.pin(step.shared) == config.shared)
        arrays: list[_Array] = []
        self._geometries.clear()
        nodes = prepared.arguments.nodes
        args = *step.args, *prepared.arguments.values[len(step.args) :]
        values = [text for pair in zip(args, nodes) for text in self._flatten(*pair, arrays)]
        geometries = [*map(self._geometries.get, range(len(arrays)))]
        for fact in kernel.interface.assumptions:
            _require(fact.is_about(geometries) and fact.matches(geometries))
        joined = [index for index, array in enumerate(arrays) if array.is_packed]
        packer = ParamPacker(kernel.packer.types, joined)
        _require(len(values) == packer.count)
        for array, writes in zip(arrays, kernel.interface.written, strict=True):
            self._written[array] = self._written.get(array, False) or writes
        sender, name = Sender(kernel, config), self._name
        pack = name(struct.Struct(f"={packer.format}{len(sender.suffix)}s").pack)
        fields = comma_list(values)
        if packer.has_narrow:
            fields = f"*{name(packer.pack_narrow_floats)}([{fields}]), "
        packed, packing = f"p{len(self._pack)}", f"{pack}({fields}{name(sender.suffix)})"
        if kernel.interface.tensor_maps:
            packing = f"{name(sender.delegate_maps())}({packing})"
        self._pack.append(f"{packed} = {packing}")
        call = f"({self._size(f'{name(GRID.pack)}{step.grid}')}, stream, {packed})"
        self._send.append(f"if {(to := name(sender))}.send{call}: {to}.send_in_context{call}")
        self._kernels.append(kernel)

    def _flatten(self, item: Any, node: Any, arrays: list[_Array]) -> Iterator[str]:
        """Yield the values to pack for an argument, which the full path has bound as `node`."""
        if type(item) is View:
            yield from self._flatten_view(item, node, arrays)
        elif type(item) is Passed:
            part = self._binder.parts[item.name]
            for position in part.arrays:
                ours = self._binder.device_arrays.get(position)
                arrays.append(_Array("", bool(ours), ours, self._binder.tensors.get(position)))
            yield from (f"f{index}" for index in part.flat)
        elif isinstance(node, Scalar):
            is_symbol = isinstance(item, Symbol)
            yield self._size(item) if is_symbol else self._name(to_python_number(item))
        elif isinstance(node, BoundAggregate):
            _require(parts := flatten_host(item))
            for pair in zip(parts.items, node.items, strict=True):  # type: ignore[union-attr]
                yield from self._flatten(*pair, arrays)
        else:
            self._pin_all(item)

    def _pin_all(self, constant: object) -> None:
        for item in constant if isinstance(constant, tuple) else ():
            self._pin_all(item)
        self._trace.pin(constant)

    def _flatten_view(self, view: View, node: ArrayArg, arrays: list[_Array]) -> Iterator[str]:
        kind = self._trace.kind_of(view.element, view.shape, view.strides)
        _require(kind is node.layout.kind and node.pointer % ALIGNMENT == view.misalignment)
        rank = len(view.shape)
        self._geometries[len(arrays)] = Geometry(view.shape, view.strides)
        arrays.append(array := self._slots[view.slot])
        numbers = comma_list(map(str, (*view.shape, *view.strides)))
        extents = self._size(f"pack('={2 * rank}q', {numbers})")
        yield from [f"{array.pointer} + {extents}"] if array.is_packed else [array.pointer, extents]

    # The whole

    def variant(self, inferred: Sequence[Guards], returns_tuple: bool) -> Variant:
        binder, gpu = self._binder, self._gpu
        all_guards = [*dict.fromkeys([*inferred, *(kernel.guards for kernel in self._kernels)])]
        merged = Guards()
        for guards in all_guards:
            merged.by_key |= guards.by_key
            merged.arrays |= guards.arrays
        if any(array.stream for array in binder.arguments.arrays):
            for kernel in self._kernels:
                kernel.keep_loaded()
        before, after = self._ordering_code()
        results = [*filter(None, [binder.out]), *self._results]
        source = _REPLAY.format(
            values=comma_list([*(f"f{n}" for n in range(len(binder.flat))), *binder.carried]),
            choose_stream=lines(self._stream_code(), 2),
            is_unusual=" or ".join(self._unusual_tests()),
            guards_hold=merged.as_expression(self._name),
            sizes=comma_list(self._sizes.values()),
            allocate=lines(self._allocate, 2),
            pack=lines(self._pack, 2),
            before=lines(before, 1),
            send=lines(self._send, 1),
            after=lines(after, 1),
            results=f"({comma_list(results)})" if returns_tuple else results[0],
        )
        is_current = partial(_all_hold, all_guards)
        scope = {
            "fast_path_blockers": devices.fast_path_blockers,
            "current_scope": streams.current_scope,
            "queues": queues,
            "interceptor": tracing.interceptor.get,
            "signature": binder.arguments.signature,  # it keeps alive what the key has the `id` of
            "is_current": is_current,
            "modules": sys.modules,
            "gpu": gpu,
            "captures": gpu.captures,
            "default": gpu.default,
            "failure": gpu.failures.claim,
        }
        sizer = _SIZER.format(
            extents=comma_list(f"e{slot}" for slot in range(len(binder.given))),
            statements=lines(self._trace.statements, 1),
            sizes=comma_list(self._sizes),
        )
        return Variant(
            define(sizer, {**binder.constants, "pack": struct.pack}),
            define(source, binder.constants | scope),
            is_current,
        )

    def _stream_code(self) -> list[str]:
        """Write the lines that choose the stream, and the queue if there are arrays of ours."""
        owners = [*self._binder.streams.values()]
        owner, is_special = " or ".join(owners) or "0", ["fast_path_blockers", "current_scope()"]
        if not self._binder.device_arrays:
            chosen = f"queues.chosen_stream(gpu, None, {owner})"
            return [f"stream = {chosen} if {' or '.join(is_special)} else {owner}"]
        chosen = f"queues.chosen_queue(gpu, None, {owner})"
        choice = f"queue = {chosen} if {' or '.join(owners + is_special)} else default"
        return [choice, "stream = queue.handle"]

    def _unusual_tests(self) -> list[str]:
        """Write a launcher's tests for the launches that only the full path can order or record."""
        name, owners = self._name, self._binder.streams
        handles = comma_list(["stream", *owners.values()])
        is_captured = f"(stream is None or queues.is_any_captured(gpu, {handles}))"
        tests = [f"stream != {owner} and {is_captured}" for owner in owners.values()]
        # A traced graph that is running puts its own inputs in the place of global arrays.
        is_probe = "(active := interceptor()) and active.takes_launches"
        tests.append("interceptor()" if self._binder.reads_globals else is_probe)
        if "cupy" not in owners:
            tests.append(
                "'cupy' in modules and captures.cupy_stream().ptr and gpu.captured_queue()"
            )
        if "torch" not in owners:
            return [*tests, "captures.torch_stream() and gpu.captured_queue()"]
        tests.append(f"{name(torch_private.functions().has_dispatch_mode)}()")
        tests.append(torch_private.tangent_test(name))
        tensors = (array.tensor for array in self._binder.arguments.arrays)
        if any(tensor is not None and tensor.requires_grad for tensor in tensors):
            tests.append(f"{name(torch_private.torch_module().is_grad_enabled)}()")
        return tests

    def _ordering_code(self) -> tuple[list[str], list[str]]:
        """Write what precedes the launches and what follows them, as a launcher does for one."""
        before, after, ours = list[str](), list[str](), dict[str, bool]()
        if written := {
            x.tensor: None for x, writes in self._written.items() if writes and x.tensor
        }:
            bump = self._name(torch_private.functions().bump_versions)
            before.append(f"{bump}(({comma_list(written)}))")
        # A library may then read the results, and reuse the scratch memory, on its own stream.
        for owner in self._binder.streams.values():
            before.append(f"if stream != {owner}: queues.order(gpu, {owner}, stream)")
            after.append(f"if stream != {owner}: queues.order(gpu, stream, {owner})")
        for array, writes in self._written.items():
            if array.device_array:
                ours[array.device_array] = ours.get(array.device_array, False) or writes
        if ours:
            # An array that is claimed in the queue's open epoch need not be claimed again.
            before.append("epoch, unclaimed = queue.epoch, []")
            for name, writes in ours.items():
                is_new = f"{name}.{queues.EPOCH_ATTRIBUTES[writes]} is not epoch"
                before.append(f"if {is_new}: unclaimed.append(({name}, {writes}))")
            pairs = comma_list(f"({name}, {writes})" for name, writes in ours.items())
            before.append("if unclaimed: queues.claim(gpu, queue, *unclaimed)")
            confirm = f"queues.claim(gpu, queue, {pairs}queued=epoch)"
            after.insert(0, f"if queue.epoch is not epoch or queue.is_borrowed: {confirm}")
        return before, after


def _all_hold(all_guards: Sequence[Guards]) -> bool:
    return all(guards.all_hold() for guards in all_guards)


def _tensor_class() -> Any:
    return torch_private.torch_module().Tensor


def _call_on(ordinal: int, function: Callable[..., object], *args: object) -> object:
    with sys.modules["cupy"].cuda.Device(ordinal):
        return function(*args)
