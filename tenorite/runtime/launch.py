"""A kernel with its launch shape, and the full path from a call to a device."""

from collections.abc import Mapping, Sequence
from types import MethodType
from typing import TYPE_CHECKING

from tenorite.errors import LaunchError
from tenorite.lang.types import Specialisation
from tenorite.runtime import devices, streams
from tenorite.runtime.contracts import check_disjoint
from tenorite.runtime.device import Device, Executable, Operand, Queue, Shape, Work
from tenorite.runtime.foreign.libraries import untraced
from tenorite.runtime.gpu.kernel import GRID, GpuKernel
from tenorite.runtime.parameters import Arguments
from tenorite.runtime.resources import Resources
from tenorite.runtime.shortcuts import Shortcut, search

if TYPE_CHECKING:
    from tenorite.runtime.kernel import Kernel


class Launch:
    """Call it with the kernel's arguments, as often as you like."""

    __slots__ = ("_grid", "_kernel", "_key", "_shape", "_shortcut", "_stream")

    def __init__(self, kernel: "Kernel", shape: Shape, stream: streams.Named = None) -> None:
        self._kernel, self._shape, self._stream = kernel, shape, stream
        x, y, z = shape.grid
        self._grid = GRID.pack(x, y, z)
        self._key = shape[1:], x * y * z == 0, y == z == 1, shape.is_small
        """Equal for shapes that pass the same checks, and take the same kernel."""
        self._shortcut = MethodType(kernel._shortcuts.latest.get(self._key, search), self)

    def __repr__(self) -> str:
        return f"<launch of {self._kernel.__name__}[{self._shape.grid}, {self._shape.block}]>"

    def __reduce__(self) -> tuple[object, ...]:
        if isinstance(self._stream, int):
            raise LaunchError("a stream belongs to its process, and cannot be pickled or copied")
        return Launch, (self._kernel, self._shape, self._stream)

    if TYPE_CHECKING:

        def __call__(self, /, *args: object, **kwargs: object) -> None: ...

    @untraced
    def _search(self, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        if shortcut := self._kernel._shortcuts.find(self, args, kwargs):
            self._take(shortcut)
            return shortcut(self, *args, **kwargs)
        return self._launch(args, kwargs, learn=True)

    def _take(self, shortcut: Shortcut) -> None:
        self._kernel._shortcuts.latest[self._key] = shortcut
        self._shortcut = MethodType(shortcut, self)

    def _prepare(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[Arguments, Specialisation, Executable, Queue] | None:
        """Check a call, and compile for it. None if the grid is empty."""
        kernel, shape = self._kernel, self._shape
        arguments = kernel._parameters.bind(args, kwargs)
        fitted = kernel._fit(arguments, shape.is_small)
        if kernel._requirement:
            kernel._requirement.check(arguments.values)
        check_disjoint(arguments.disjoint, shape)
        if 0 in shape.grid:
            return None
        device = self._device(arguments.arrays)
        executable = kernel._variant(device, fitted)
        self._check(arguments.arrays, executable)
        queue = streams.queue_for(device, self._stream, [each.stream for each in arguments.arrays])
        return arguments, fitted, executable, queue

    @untraced
    def _launch(self, args: Sequence[object], kwargs: Mapping[str, object], learn: bool) -> None:
        if (prepared := self._prepare(args, kwargs)) is None:
            return
        arguments, _, executable, queue = prepared
        stage(arguments, queue)
        work = executable.work(self._shape, arguments.arrays, arguments.pack, queue)
        streams.submit(work, queue)
        if arguments.transfers:
            queue.device.finish(queue)  # after a failure, the host's arrays stay as they were
            written = [each for each, writes in work.accesses if writes]
            for transfer in arguments.transfers:
                transfer.download(queue, written)
        elif learn and isinstance(executable, GpuKernel):
            shortcuts = self._kernel._shortcuts
            if shortcut := shortcuts.learn(self, args, kwargs, arguments, executable):
                self._take(shortcut)

    def _work(self, queue: Queue, *args: object) -> Work:
        """For the runtime's own kernels, whose arguments are right."""
        arguments = self._kernel._parameters.bind(args, {})
        executable = self._kernel._variant(
            queue.device, self._kernel._fit(arguments, self._shape.is_small)
        )
        return executable.work(self._shape, arguments.arrays, arguments.pack, queue)

    @untraced
    def resources(self, /, *args: object, **kwargs: object) -> Resources:
        """What this launch would take with these arguments. It compiles, but runs nothing."""
        arguments = self._kernel._parameters.bind(args, kwargs)
        fitted, device = (
            self._kernel._fit(arguments, self._shape.is_small),
            self._device(arguments.arrays),
        )
        return self._kernel._variant(device, fitted).resources(self._shape)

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


# Calling a launch calls what is in that slot, with no frame of Python's in between.
Launch.__call__ = vars(Launch)["_shortcut"]  # type: ignore[method-assign]


def stage(arguments: Arguments, queue: Queue) -> None:
    if arguments.transfers:
        name = next(each.parameter for each in arguments.arrays if each.host is not None)
        what = f"parameter '{name}' is on the host, so this launch"
        streams.refuse_in_graph(queue.device, what, "pass tn.to_device() of it")
    for transfer in arguments.transfers:
        transfer.upload(queue)
