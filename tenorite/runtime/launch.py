"""A kernel with its launch shape, and the full path from a call to a device."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from tenorite.errors import LaunchError
from tenorite.runtime import devices, streams
from tenorite.runtime.contracts import check_disjoint
from tenorite.runtime.device import Device, Executable, Operand, Queue, Shape, Work
from tenorite.runtime.gpu.kernel import GRID, GpuKernel
from tenorite.runtime.parameters import Arguments
from tenorite.runtime.resources import Resources

if TYPE_CHECKING:
    from tenorite.runtime.kernel import Kernel


@lru_cache(maxsize=4096)
def _setting(*parts: object) -> object:
    return object()


class Launch:
    """Call it with the kernel's arguments, as often as you like."""

    __slots__ = ("_grid", "_kernel", "_key", "_shape", "_shortcuts", "_stream")

    def __init__(self, kernel: "Kernel", shape: Shape, stream: streams.Named = None) -> None:
        self._kernel, self._shape, self._stream = kernel, shape, stream
        self._shortcuts, grid = kernel._shortcuts, shape.grid
        self._grid = GRID.pack(*grid)
        self._key = _setting(shape[1:], 0 in grid, grid[1] == grid[2] == 1)
        """Equal for shapes that pass the same checks."""

    def __repr__(self) -> str:
        return f"<launch of {self._kernel.__name__}[{self._shape.grid}, {self._shape.block}]>"

    def __reduce__(self) -> tuple[object, ...]:
        if isinstance(self._stream, int):
            raise LaunchError("a stream belongs to its process, and cannot be pickled or copied")
        return Launch, (self._kernel, self._shape, self._stream)

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        if not (outcome := self._shortcuts.latest(self, args, kwargs)):
            self._launch(args, kwargs, is_known=outcome is not None)

    def _launch(self, args: Sequence[object], kwargs: Mapping[str, object], is_known: bool) -> None:
        if not is_known:
            if outcome := self._shortcuts.try_others(self, args, kwargs):
                return
            is_known = outcome is not None
        kernel, shape = self._kernel, self._shape
        arguments = kernel._parameters.bind(args, kwargs)
        fitted = kernel._fit(arguments)
        if kernel._requirement:
            kernel._requirement.check(arguments.values)
        check_disjoint(arguments.disjoint, shape)
        if 0 in shape.grid:
            return
        device = self._device(arguments.arrays)
        executable, layout = kernel._variant(device, fitted)
        self._check(arguments.arrays, executable)
        queue = streams.queue_for(device, self._stream, [each.stream for each in arguments.arrays])
        _stage(arguments, queue)
        work = executable.work(shape, arguments.arrays, partial(arguments.pack, layout))
        streams.submit(work, queue)
        if arguments.transfers:
            device.finish(queue)  # after a failure, the host's arrays stay as they were
            written = [each for each, writes in work.accesses if writes]
            for transfer in arguments.transfers:
                transfer.download(queue, written)
        elif not is_known and isinstance(executable, GpuKernel):
            self._shortcuts.learn(self, args, kwargs, arguments, executable, layout)

    def _work(self, device: Device, *args: object) -> Work:
        """For the runtime's own kernels, whose arguments are right."""
        arguments = self._kernel._parameters.bind(args, {})
        executable, layout = self._kernel._variant(device, self._kernel._fit(arguments))
        return executable.work(self._shape, arguments.arrays, partial(arguments.pack, layout))

    def resources(self, /, *args: object, **kwargs: object) -> Resources:
        """What this launch would take with these arguments. It compiles, but runs nothing."""
        arguments = self._kernel._parameters.bind(args, kwargs)
        fitted, device = self._kernel._fit(arguments), self._device(arguments.arrays)
        return self._kernel._variant(device, fitted).executable.resources(self._shape)

    def _device(self, arrays: Sequence[Operand]) -> Device:
        device = streams.device_of(arrays, self._stream)
        # Running on the GPU after all would look like a clean bill from the simulator.
        if device is not devices.SIMULATOR and devices.requested() is devices.SIMULATOR:
            names = [f"parameter '{each.parameter}'" for each in arrays if each.device]
            raise LaunchError(
                f"{[*names, 'the stream'][0]} is on {device.name}, but the simulator is in use; "
                "pass a copy on the host"
            )
        return device

    def _check(self, arrays: Sequence[Operand], executable: Executable) -> None:
        if executable.interface.cooperative and not self._shape.cooperative:
            name = self._kernel.__name__
            raise LaunchError(
                f"{name} has a tn.grid_barrier(), which needs a cooperative launch: "
                f"{name}.configure(grid, block, cooperative=True)"
            )
        for each, writes in zip(arrays, executable.interface.written, strict=True):
            if writes and (each.geometry.is_broadcast or not each.writable):
                why = "a broadcast view" if each.geometry.is_broadcast else "read-only"
                raise LaunchError(
                    f"parameter '{each.parameter}' is {why}, but the kernel writes it; pass a copy"
                )


def _stage(arguments: Arguments, queue: Queue) -> None:
    if arguments.transfers:
        name = next(each.parameter for each in arguments.arrays if each.host is not None)
        what = f"parameter '{name}' is on the host, so this launch"
        streams.refuse_in_graph(queue.device, what, "pass tn.to_device() of it")
    for transfer in arguments.transfers:
        transfer.upload(queue)
