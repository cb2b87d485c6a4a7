"""Generates launchers, and keeps those of each kernel."""

import struct
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from tenorite.abi.packing import ParamPacker
from tenorite.capture.snapshots import Bindings
from tenorite.jit import array_lists, tables
from tenorite.jit.binding import Args, Keywords
from tenorite.jit.fast_launch import (
    Launcher,
    MissReason,
    native,
    queues,
    sender,
    shortcut,
    small_hosts,
)
from tenorite.jit.fast_launch.binder import Binder, LaunchBinder, StructureMismatch, comma_list
from tenorite.memo import Memo
from tenorite.runtime import devices, streams, torch_private
from tenorite.runtime.cuda.kernel import HEADER, GpuKernel
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.types.core import constant_key

if TYPE_CHECKING:
    from tenorite.jit.dispatch import PreparedLaunch
    from tenorite.jit.launch import Launch

_MAX_STRUCTURES, _MAX_LAUNCHERS_PER_STRUCTURE = 64, 1024

_KEY_FUNCTION = """
def generated(args, kwargs):
    {reads}
    return ({key})
"""

# Each `try` reads users' objects, which may raise anything. That is a miss like any other: if it is
# a real error, the full path meets it again and reports it. `on_miss` is called outside the
# handler, so that its own errors are not chained to that one. `miss` is None while all is well.
_LAUNCHER = """
def generated(launch, /, *args, **kwargs):
    try:
        {reads}
        miss = None if {has_same_key} else OTHER_KEY
    except Exception:  # the call has another structure
        miss = OTHER_KEY
    try:
        if not (miss or {guards_hold}):
            miss = STALE
    except Exception:  # a variable or an attribute that the kernel read has gone
        miss = STALE
    if miss:
        return launch.on_miss(miss, args, kwargs)
    try:
        {find_tables}
        {choose_stream}
        if failure.value or {is_unusual} or {cannot_order}:
            miss = UNUSUAL
        else:
            {place}
            {pack}
    except Exception:  # `queue` is None, or a number does not fit its parameter
        miss = UNUSUAL
    if miss:
        return launch.on_miss(miss, args, kwargs)
    {check_requirement}
    {warm_up}
    {record}
    {bump_versions}
    {follow_owners}
    {claim_before}
    {send}
    {claim_after}
    {precede_owners}
    {fetch}
"""
_PACK_FOR_CTYPES = """\
buffer, pointers = taken = spare.pop() if spare else new_buffer()
            fill(buffer, 0, launch.packed_grid, block, stream, tail, {values})
            {fill_maps}"""
_SEND_BY_CTYPES = """\
if try_launch(*pointers):
        launch_in_context(pointers)
    spare.append(taken)"""
_SEND_NATIVELY = """\
if send(launch.packed_grid, stream, parameters):
        send_in_context(launch.packed_grid, stream, parameters)"""


class _Structure(NamedTuple):
    """The launchers for calls of one structure, by the launch's key and the arguments' key."""

    key_of: Callable[[Args, Keywords], tuple[object, ...]]
    launchers: Memo[object, Launcher]

    def find(self, launch: "Launch", args: Args, kwargs: Keywords) -> Launcher | None:
        try:
            return self.launchers.get((launch.key, self.key_of(args, kwargs)))
        except Exception:  # reading a call of another structure may raise anything
            return None


class LauncherCache:
    """The launchers of one kernel, grouped by the structure of their calls."""

    def __init__(self) -> None:
        self._structures: Memo[object, _Structure] = Memo(_MAX_STRUCTURES)

    def find(self, launch: "Launch", args: Args, kwargs: Keywords) -> Launcher | None:
        for structure in tuple(self._structures.values()):
            if launcher := structure.find(launch, args, kwargs):
                return launcher
        return None

    def learn(
        self, launch: "Launch", args: Args, kwargs: Keywords, prepared: "PreparedLaunch"
    ) -> Launcher | None:
        """Generate a launcher for a call that the full path has prepared, if it can have one."""
        bound, kernel = prepared.arguments, prepared.executable
        assert isinstance(kernel, GpuKernel)
        is_cooperative = launch.config.cooperative or kernel.interface.cooperative
        if is_cooperative or not bound.parameters.has_fast_path:
            return None
        if bound.shadows and not all(array.distinct for array in bound.all_arrays):
            return None  # the key cannot tell whether derivatives overlap as their values do
        if bound.transfers and not _can_stage(launch, prepared):
            return None
        try:
            binder = LaunchBinder(bound, len(args), tuple(kwargs), kernel)
            structure = self._structure_for(binder)
            hash(key := structure.key_of(args, kwargs))
        except (StructureMismatch, AttributeError, TypeError, ValueError):
            # The full path may have replaced an argument, or a tensor may be in a torch mode.
            return None
        binder.add_hidden(len(kernel.passed_tables) + len(kernel.buffers))
        packer = ParamPacker(kernel.packer.types, joined=binder.device_arrays)
        if len(binder.flat) != packer.count:  # a real number was passed for a complex parameter
            return None
        if any(array.stream for array in bound.all_arrays):
            kernel.keep_loaded()
        binder.constant(bound.signature)  # it keeps alive the objects whose `id` is in the key
        launcher = _generate(binder, key, launch, kernel, packer, prepared)
        return structure.launchers.store((launch.key, key), launcher)

    def _structure_for(self, binder: Binder) -> _Structure:
        source = _KEY_FUNCTION.format(reads=_lines(binder.reads, 1), key=comma_list(binder.key))
        name = source, *map(constant_key, binder.constants.values())
        return self._structures.get(name) or self._structures.store(
            name, _Structure(_define(source, binder, {}), Memo(_MAX_LAUNCHERS_PER_STRUCTURE))
        )


def _can_stage(launch: "Launch", prepared: "PreparedLaunch") -> bool:
    """Return whether a launcher could take the host's arrays of a call."""
    # An argument may share memory with a table, and a named stream may be on another GPU.
    if prepared.executable.guards.tables or launch.stream is not None:
        return False
    on_host = [array for array in prepared.arguments.all_arrays if array.host is not None]
    return small_hosts.can_stage(*(array.host for array in on_host))  # type: ignore[arg-type]


def _generate(
    binder: LaunchBinder,
    key: Sequence[object],
    launch: "Launch",
    kernel: GpuKernel,
    packer: ParamPacker,
    prepared: "PreparedLaunch",
) -> Launcher:
    gpu, config = kernel.gpu, launch.kernel.config_for(launch.config, kernel)
    driver_launch, requirement = kernel.driver_launch(config), launch.kernel.requirement
    unusual = []
    # A library that owns none of the arrays must not be capturing, as the launch would have to join
    # its graph.
    if "torch" not in binder.streams:
        unusual.append("captures.torch_stream() and gpu.captured_queue()")
    if "cupy" not in binder.streams:
        unusual.append("'cupy' in modules and captures.cupy_stream().ptr and gpu.captured_queue()")
    unusual += (f"{name} is None" for name in binder.hidden)
    written = [name for index, name in binder.tensors.items() if kernel.interface.written[index]]
    for index, variables in binder.lists.items():
        if variables.library == "torch" and kernel.interface.written[index]:
            written.append(f"*{variables.arrays}")
    is_recorded = record = mode_test = ""
    if "torch" in binder.streams:
        tests, is_recorded, record = _autograd_code(binder, launch, prepared, bool(written))
        unusual += tests
        mode_test = tests[0]
    guard_code, values = _guard_code(binder, kernel), comma_list(binder.flat)
    shared = shortcut.SharedCode(
        [*unusual, is_recorded] if record else unusual,
        guard_code["guards_hold"],
        f"check(({comma_list(binder.values)}))" if requirement else "",
        mode_test,
    )
    values = f"*narrowed([{values}]), " if packer.has_narrow else values
    shortcut_source, warm_up = "", "" if kernel.interface.tensor_maps else "if is_hot(): install()"
    if binder.tensors and shortcut.is_possible(binder, kernel, prepared.arguments.arrays):
        shortcut_source = shortcut.write(binder, key, kernel, shared)
        warm_up = f"if is_hot(): install({comma_list(binder.tensors.values())})"
    write = partial(
        _LAUNCHER.format,
        reads=_lines(binder.reads, 2),
        has_same_key=" and ".join(map(binder.equality_test, binder.key, key)),
        **guard_code,
        **_stream_code(binder),
        **_placing_code(binder, kernel.interface.written),
        is_unusual=" or ".join(unusual),
        record=record and f"if {is_recorded}: {record}",
        check_requirement=shared.check_requirement,
        bump_versions=f"bump_versions(({comma_list(written)}))" if written else "",
        **_claim_code(binder, kernel.interface.written),
    )
    fill_maps = "fill_maps(buffer)" if kernel.interface.tensor_maps else ""
    pack = _PACK_FOR_CTYPES.format(values=values, fill_maps=fill_maps)
    source = write(pack=pack, warm_up=warm_up, send=_SEND_BY_CTYPES)
    scope = {
        **MissReason.__members__,
        "fast_path_blockers": devices.fast_path_blockers,
        "current_scope": streams.current_scope,
        "kernel": kernel,  # which stays loaded for as long as the launcher lives
        "modules": sys.modules,
        "check": requirement and requirement.check,
        "bump_versions": written and torch_private.functions().bump_versions,
        "device_table": array_lists.device_table,
        "Staged": small_hosts.Staged,
        "is_hot": sender.hot_calls(),
        "epoch_getters": [*map(attrgetter, queues.EPOCH_ATTRIBUTES)],
        "gpu": gpu,
        "captures": gpu.captures,
        "default": gpu.default,
        "failure": gpu.failures.claim,
        "fill": struct.Struct(HEADER + packer.format).pack_into,
        "narrowed": packer.pack_narrow_floats,
    }
    for name in "chosen_queue chosen_stream claim is_any_captured order".split():
        scope[name] = getattr(queues, name)
    for name in "spare new_buffer block tail fill_maps try_launch launch_in_context".split():
        scope[name] = getattr(driver_launch, name)
    launcher: Launcher = _define(source, binder, scope)
    torch_private.hide_from_compiler(launcher)
    proxy = weakref.proxy(launcher)  # a cycle would keep a stale kernel loaded
    if shortcut_source:
        make_code = partial(_untraced_code, shortcut_source)
        install = partial(shortcut.install, proxy, make_code, kernel, config)
    else:
        pack = f"parameters = pack({values}suffix)"
        hot_source = partial(write, pack=pack, warm_up="", send=_SEND_NATIVELY)
        install = partial(_send_natively, proxy, hot_source, kernel, config, packer)
    launcher.__globals__["install"] = install
    return launcher


def _send_natively(
    launcher: Any,
    write_source: Callable[[], str],
    kernel: GpuKernel,
    config: LaunchConfig,
    packer: ParamPacker,
) -> None:
    """Make a hot launcher that has no shortcut call the driver by machine code, if there is any."""
    if native.LOADER.poll() and (send := (maker := sender.Sender(kernel, config)).native(())):
        launcher.__globals__.update(
            send=send,
            send_in_context=maker.send_in_context,
            pack=struct.Struct(f"={packer.format}{len(maker.suffix)}s").pack,
            suffix=maker.suffix,
        )
        launcher.__code__ = _untraced_code(write_source())


def _autograd_code(
    binder: Binder, launch: "Launch", prepared: "PreparedLaunch", writes_tensor: bool
) -> tuple[list[str], str, str]:
    """Write the tests that leave torch's part to the full path; when to record a launch; and how.

    The first two tests are those of `torch_autograd.needs_checks`. Other tracers change the
    thread's dispatch keys, which the tensors' own guard compares.
    """
    name, arrays = binder.constant, prepared.arguments.all_arrays
    has_mode = name(torch_private.functions().has_dispatch_mode)
    tests = [f"{has_mode}()", torch_private.tangent_test(name)]
    tensors = [array.tensor for array in arrays if array.tensor is not None]
    if not (writes_tensor and any(tensor.requires_grad for tensor in tensors)):
        return tests, "", ""
    is_enabled = f"{name(torch_private.torch_module().is_grad_enabled)}()"
    # The key does not say how arrays overlap, and only tensors can be saved without a copy.
    overlaps = any(
        not arrays[n].distinct and prepared.executable.interface.written[n] for n in binder.tensors
    )
    if binder.lists or overlaps or len(tensors) + len(binder.hidden) < len(arrays):
        return [*tests, is_enabled], "", ""
    record = name(launch.kernel.recorder_for(prepared)[0].record)
    arguments = f"({comma_list(binder.tensors.values())}), ({comma_list(binder.numbers)})"
    return tests, is_enabled, f"{record}(launch.config, {arguments})"


def _guard_code(binder: Binder, kernel: GpuKernel) -> dict[str, str]:
    """Write the test of the kernel's guards, and the lines that find its hidden arguments."""
    name = binder.constant
    quick, check = kernel.guards.as_expression(name), name(kernel.guards.check)
    if not binder.hidden:
        return {"guards_hold": f"{quick} or {check}()", "find_tables": ""}
    find, copies = name(tables.current_copy), name(kernel.table_copies)
    lines = [
        f"{binder.hidden[index]} = {find}({copies}, {index}, bindings({name(array)}))"
        for index, array in enumerate(kernel.passed_tables)
    ]
    for index, variable in enumerate(binder.hidden[len(lines) :]):
        lines.append(f"{variable} = {name(kernel.buffers[index])}")
    hold = f"(bindings := {name(Bindings())} if {quick} else {check}())"
    return {"guards_hold": hold, "find_tables": _lines(lines, 2)}


def _stream_code(binder: LaunchBinder) -> dict[str, str]:
    """Write the lines that choose the stream, and order it with those of the arrays' libraries."""
    owners = [*binder.streams.values()]
    owner = " or ".join(owners) or "0"
    is_special = ["fast_path_blockers", "current_scope()", "launch.stream is not None"]
    if binder.device_arrays or binder.hosts:
        chosen = f"chosen_queue(gpu, launch.stream, {owner})"
        lines = [f"queue = {chosen} if {' or '.join(owners + is_special)} else default"]
        lines.append("stream = queue.handle")
    else:
        chosen = f"chosen_stream(gpu, launch.stream, {owner})"
        lines = [f"stream = {chosen} if {' or '.join(is_special)} else {owner}"]
    differs = " or ".join(f"stream != {name}" for name in owners) or "False"
    is_captured = f"stream is None or is_any_captured(gpu, stream, {comma_list(owners)})"
    # A library may then read the result, and reuse the memory, on its own stream.
    before = [f"if stream != {name}: order(gpu, {name}, stream)" for name in owners]
    after = [f"if stream != {name}: order(gpu, stream, {name})" for name in owners]
    return {
        "choose_stream": _lines(lines, 2),
        "cannot_order": f"({differs}) and ({is_captured})",
        "follow_owners": _lines(before, 1),
        "precede_owners": _lines(after, 1),
    }


def _placing_code(binder: LaunchBinder, written: Sequence[bool]) -> dict[str, str]:
    """Write the lines that put lists' tables and NumPy's arrays on the device, and fetch those."""
    lines = [
        f"{table} = device_table(kernel, {state}.contents, {state}.shape, queue)"
        for _, _, state, table in binder.lists.values()
    ]
    fetch = ""
    if binder.hosts:
        lines.append(f"staged = Staged(gpu, queue, ({comma_list(binder.hosts.values())}))")
        fetch = f"staged.finish({[n for n, index in enumerate(binder.hosts) if written[index]]})"
    return {"place": _lines(lines, 3), "fetch": fetch}


def _claim_code(binder: Binder, written: Sequence[bool]) -> dict[str, str]:
    """Write the code that orders the launch with other streams' uses of our own arrays.

    It does nothing if all are already claimed in the queue's open epoch: see cuda/hazards.py.
    """
    if not binder.device_arrays:
        return {"claim_before": "", "claim_after": ""}
    arrays = [
        (name, written[index] and index not in binder.lists)
        for index, name in binder.device_arrays.items()
    ]
    is_new = [f"{name}.{queues.EPOCH_ATTRIBUTES[writes]} is not epoch" for name, writes in arrays]
    pairs = [f"({name}, {writes})" for name, writes in arrays]
    for index, (library, items, *_) in binder.lists.items():
        if library == "tenorite":
            is_new.append(f"{{*map(epoch_getters[{written[index]}], {items})}} != {{epoch}}")
            pairs.append(f"*[(item, {written[index]}) for item in {items}]")
    claim = f"claim(gpu, queue, {comma_list(pairs)}"
    return {
        "claim_before": f"epoch = queue.epoch\n    if {' or '.join(is_new)}: epoch = {claim})",
        "claim_after": f"if queue.epoch is not epoch or queue.is_borrowed: {claim}queued=epoch)",
    }


def _lines(lines: Sequence[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)


def _define(source: str, binder: Binder, names: Mapping[str, object]) -> Any:
    """Return the function that a template defines, with the binder's names and these as globals."""
    return _function_in(source, {**binder.constants, **binder.caches, **names})


def _function_in(source: str, scope: dict[str, Any]) -> Any:
    exec(_compile(source), scope)
    function: Any = scope.pop("generated")
    # It gets its own copy of the code object, as the interpreter specialises that to the globals.
    function.__code__ = function.__code__.replace()
    return function


def _untraced_code(source: str) -> CodeType:
    """Return a new code object for a template's function, which torch.compile will not trace."""
    function = _function_in(source, {})
    torch_private.hide_from_compiler(function)
    return function.__code__  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _compile(source: str) -> CodeType:
    return compile(source, "<tenorite launcher>", "exec")
