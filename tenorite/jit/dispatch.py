"""The full path from a call to a device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tenorite.errors import LaunchError
from tenorite.jit import tables
from tenorite.jit.binding import Arguments
from tenorite.jit.launch import Launch, Launcher
from tenorite.jit.requirements import check_disjoint
from tenorite.runtime import devices, streams, tensor_maps
from tenorite.runtime.cuda.kernel import GpuKernel
from tenorite.runtime.interface import ArrayArg, Device, Executable, Queue, Work
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.runtime.resources import Resources
from tenorite.types.core import Specialisation

Args = Sequence[object]
Keywords = Mapping[str, object]


class Prepared(NamedTuple):
    shape: LaunchConfig
    arguments: Arguments
    given: Specialisation
    executable: Executable
    queue: Queue

    def work(self) -> Work:
        """It takes the host's arrays to the device."""
        arguments, queue = self.arguments, self.queue
        if arguments.transfers:
            name = next(each.parameter for each in arguments.arrays if each.host is not None)
            what = f"parameter '{name}' is on the host, so this launch"
            streams.refuse_in_graph(queue.device, what, "pass tn.to_device() of it")
        for transfer in arguments.transfers:
            transfer.upload(queue)
        return self.executable.work(self.shape, arguments.arrays, arguments.pack, queue)


def prepare(
    call: Launch, args: Args, kwargs: Keywords, queue: Queue | None = None
) -> Prepared | None:
    """Check a call, and compile for it. None if the grid is empty."""
    kernel, shape = call._kernel, call._shape
    arguments = kernel._current_parameters().bind(args, kwargs)
    given = kernel._fit(arguments, shape.is_small)
    if kernel._requirement:
        kernel._requirement.check(arguments.values)
    check_disjoint(arguments.disjoint, shape)
    if 0 in shape.grid:
        return None
    device = queue.device if queue else _device(call, arguments.arrays)
    executable, bindings = kernel._checked_variant(device, given)
    if shared := tables.overlapping_writes(executable, bindings, arguments.arrays):
        # The kernel must read its own writes, so these tables travel with the arguments.
        arguments = Arguments(kernel._parameters, arguments.values, [*shared.values()])
        given = kernel._fit(arguments, shape.is_small)
        check_disjoint(arguments.disjoint, shape)
        executable, bindings = kernel._checked_variant(device, given, frozenset(shared))
        tables.check_shared(executable, shared)
    if executable.interface.cooperative and kernel._cooperates_unasked:
        shape = shape._replace(cooperative=True)
    _check(call, shape, arguments.arrays, executable)
    owners = [each.stream for each in arguments.arrays]
    queue = queue or streams.queue_for(device, call._stream, owners)
    tables.add_hidden(executable, bindings, shared, arguments, queue)
    return Prepared(shape, arguments, given, executable, queue)


def launch(call: Launch, args: Args, kwargs: Keywords, learn: bool) -> Launcher | None:
    if (prepared := prepare(call, args, kwargs)) is None:
        return None
    _, arguments, _, executable, queue = prepared
    work, name = prepared.work(), call._kernel.__name__
    streams.declare_tensors(f"the kernel {name}", work.accesses)
    streams.submit(work, queue)
    if graph := streams.recording():
        contents = tuple((index, copy.contents) for index, copy in executable.table_copies.items())
        graph.kernels.append(streams.RecordedKernel(name, executable.guards, contents))
    if arguments.transfers:
        queue.device.finish(queue)  # after a failure, the host's arrays stay as they were
        written = [each for each, writes in work.accesses if writes]
        for transfer in arguments.transfers:
            transfer.download(queue, written)
    elif learn and isinstance(executable, GpuKernel):
        return call._kernel._shortcuts.learn(call, args, kwargs, arguments, executable)
    return None


def resources(call: Launch, args: Args, kwargs: Keywords) -> Resources:
    kernel, shape = call._kernel, call._shape
    arguments = kernel._current_parameters().bind(args, kwargs)
    given, device = kernel._fit(arguments, shape.is_small), _device(call, arguments.arrays)
    return kernel._variant(device, given).resources(shape)


def _device(call: Launch, arrays: Sequence[ArrayArg]) -> Device:
    device = streams.device_of(arrays, call._stream)
    # Running on the GPU after all would look like a clean bill from the simulator.
    if device is not devices.SIMULATOR and devices.requested() is devices.SIMULATOR:
        names = [f"parameter '{each.parameter}'" for each in arrays if each.device]
        raise LaunchError(
            f"{[*names, 'the stream'][0]} is on {device.name}, but the simulator is in use; "
            "pass a copy on the host"
        )
    return device


def _check(
    call: Launch, shape: LaunchConfig, arrays: Sequence[ArrayArg], executable: Executable
) -> None:
    if executable.interface.cooperative and not shape.cooperative:
        name = call._kernel.__name__
        raise LaunchError(
            f"{name} has a tn.grid_barrier(), which needs a cooperative launch: "
            f"{name}.configure(grid, block, cooperative=True)"
        )
    tensor_maps.check(executable.interface.tensor_maps, arrays)
    for each, writes in zip(arrays, executable.interface.written, strict=False):
        if writes and (why := each.why_unwritable):
            raise LaunchError(
                f"parameter '{each.parameter}' is {why}, but the kernel writes it; pass a copy"
            )
