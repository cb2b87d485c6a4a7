"""`@tn.kernel`, and launching one."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, fields
from types import FunctionType
from typing import Any, NamedTuple, NoReturn, overload

from tenorite.errors import CompileError, LaunchError
from tenorite.frontend import source
from tenorite.lang import annotations
from tenorite.lang.options import MAX_BLOCK, MAX_GRID, Dim3, Options, block_shape, dim3, grid_shape
from tenorite.lang.types import Specialisation
from tenorite.runtime import devices
from tenorite.runtime.contracts import Requirement, check_disjoint
from tenorite.runtime.device import Call, Device, Executable, Shape
from tenorite.runtime.layout import Layout
from tenorite.runtime.operands import Operand
from tenorite.runtime.parameters import Arguments, Parameters

Extent = int | tuple[int, ...]

_THREADS = 256
"""In a block that `over` picks: enough to fill a multiprocessor, and few enough for any kernel."""


class _Variant(NamedTuple):
    executable: Executable
    layout: Layout


class Kernel:
    """A function that runs on a device. It is compiled for each new set of argument types."""

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        requires: Callable[..., object] | None = None,
    ) -> None:
        if not isinstance(function, FunctionType):
            raise CompileError(
                f"a kernel is made from a Python function, not {type(function).__name__}",
                "write @tn.kernel, or @tn.kernel(option=...), above a def",
            )
        functools.update_wrapper(self, function, updated=())
        source.remember(function)
        annotations.remember_scope(function)
        self._function, self._options = function, options
        self._requirement = None if requires is None else Requirement(requires, function)
        self._fitted: dict[Specialisation, Specialisation] = {}
        self._variants: dict[tuple[Device, Specialisation], _Variant] = {}

    @functools.cached_property
    def _parameters(self) -> Parameters:
        # Not before it is needed: an annotation in a string may name something defined later.
        return Parameters(self._function)

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        name = self._function.__name__
        raise LaunchError(
            f"a launch needs a shape: {name}[grid, block](...) or {name}.over(n)(...)"
        )

    def __getitem__(self, shape: tuple[Extent, Extent]) -> "Launch":
        """`kernel[grid, block]`: a launch of `grid` blocks, each of `block` threads."""
        if not isinstance(shape, tuple) or len(shape) != 2:
            raise LaunchError(f"write {self._function.__name__}[grid, block], not [{shape!r}]")
        return self.configure(*shape)

    def over(self, x: int, y: int = 1, z: int = 1) -> "Launch":
        """A launch with at least this many threads along each axis. Surplus threads run too."""
        threads = dim3("the number of threads", (x, y, z), least=0)
        block = self._options.block or _block_over(threads)
        return self.configure(
            tuple(-(-n // size) for n, size in zip(threads, block, strict=True)), block
        )

    def configure(
        self,
        grid: Extent,
        block: Extent,
        *,
        shared: int = 0,
        stream: Any = None,
        cooperative: bool = False,
    ) -> "Launch":
        """A launch with more settings.

        shared: bytes of shared memory for `tn.dynamic_shared`.
        stream: where to queue it.
        cooperative: run all blocks at once, as `tn.grid_barrier` needs.
        """
        reserved = _natural("shared", shared)
        shape = Shape(grid_shape(grid), block_shape(block), reserved, bool(cooperative))
        if self._options.block not in (None, shape.block):
            raise LaunchError(
                f"{self._function.__name__} is declared with block={self._options.block}, "
                f"but was launched with {shape.block}"
            )
        handle = (
            None if stream is None else _natural("stream", getattr(stream, "cuda_stream", stream))
        )
        return Launch(self, shape, handle)

    def _variant(self, device: Device, given: Specialisation) -> _Variant:
        variant = self._variants.get((device, given))
        if variant is None or not variant.executable.observed.still_hold():
            layout = Layout(given.types)
            variant = _Variant(device.build(self._function, given, self._options), layout)
            self._variants[device, given] = variant
        return variant

    def _fit(self, arguments: Arguments) -> Specialisation:
        if (fitted := self._fitted.get(arguments.given)) is None:
            fitted = self._fitted[arguments.given] = self._parameters.fit(arguments.given)
        return fitted


def _natural(name: str, given: Any) -> int:
    try:
        if (value := operator.index(given)) >= 0:
            return value
    except TypeError:
        pass
    what = "a torch stream or a CUDA stream's handle" if name == "stream" else "a number of bytes"
    raise LaunchError(f"{name} must be {what}, not {given!r}")


def _block_over(threads: Dim3) -> Dim3:
    """A warp's width along x where there is that much, and the rest along y and z."""
    block = [1, 1, 1]
    while math.prod(block) < _THREADS:
        blocks = [-(-n // size) for n, size in zip(threads, block, strict=True)]
        if block[2] == MAX_BLOCK[2]:
            blocks[2] = 0
        # y and z allow far fewer blocks than x.
        crowded = [axis for axis in (1, 2) if blocks[axis] > MAX_GRID[axis]]
        roomy = [axis for axis in (1, 2) if blocks[axis] > 1]
        narrow = block[0] < 32 and blocks[0] > 1
        block[crowded[0] if crowded else 0 if narrow or not roomy else roomy[0]] *= 2
    return block[0], block[1], block[2]


@dataclass(frozen=True)
class Launch:
    """A kernel with its launch shape. Call it with the arguments, as often as you like."""

    _kernel: Kernel
    _shape: Shape
    _stream: int | None

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        arguments = self._kernel._parameters.bind(args, kwargs)
        fitted = self._kernel._fit(arguments)
        if self._kernel._requirement:
            self._kernel._requirement.check(arguments.values)
        check_disjoint(arguments.disjoint, self._shape)
        if 0 in self._shape.grid:
            return
        device = _device_of(arguments.arrays)
        executable, layout = self._kernel._variant(device, fitted)
        if executable.interface.cooperative and not self._shape.cooperative:
            name = self._kernel._function.__name__
            raise LaunchError(
                f"{name} has a tn.grid_barrier(), which needs a cooperative launch: "
                f"{name}.configure(grid, block, cooperative=True)"
            )
        written = _written(arguments.arrays, executable)
        streams = {each.stream for each in arguments.arrays}
        stream = max(streams, default=0) if self._stream is None else self._stream
        staged = [(each, each.upload(device)) for each in arguments.transfers]
        executable.launch(
            self._shape,
            Call(arguments.arrays, lambda: arguments.pack(layout)),
            stream,
            streams - {stream},
        )
        if staged:
            device.synchronize()
            for transfer, memory in staged:
                transfer.download(device, memory, written)


def _device_of(arrays: list[Operand]) -> Device:
    placed = {each.device: each.parameter for each in arrays if each.device}
    if len(placed) > 1:
        where = " and ".join(f"parameter '{name}' is on {on.name}" for on, name in placed.items())
        raise LaunchError(f"{where}; a kernel's arrays must be on one device")
    for device, name in placed.items():
        # Running on the GPU after all would look like a clean bill from the simulator.
        if device is not devices.SIMULATOR and devices.requested() is devices.SIMULATOR:
            raise LaunchError(
                f"parameter '{name}' is on {device.name}, but the simulator is in use; "
                "pass a copy on the host"
            )
        return device
    return devices.current()


def _written(arrays: list[Operand], executable: Executable) -> list[Operand]:
    written = [
        each for each, writes in zip(arrays, executable.interface.written, strict=True) if writes
    ]
    for each in written:
        if each.is_broadcast() or not each.writable:
            why = "a broadcast view" if each.is_broadcast() else "read-only"
            raise LaunchError(
                f"parameter '{each.parameter}' is {why}, but the kernel writes it; pass a copy"
            )
    return written


@overload
def kernel(function: Callable[..., object], /) -> Kernel: ...
@overload
def kernel(
    *,
    checks: bool = ...,
    fastmath: bool = ...,
    fma: bool = ...,
    block: Extent | None = ...,
    max_registers: int | None = ...,
    requires: Callable[..., object] | None = ...,
    lineinfo: bool = ...,
) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Make a function a kernel.

    checks: check indices, divisors and asserts on the GPU. On by default.
    fastmath: allow approximate division, roots and f32 math functions, and reassociation.
    fma: let a multiply and an add fuse. On by default.
    block: the only block shape that it may be launched with.
    max_registers: a cap on the registers of a thread.
    requires: a predicate over arguments, by name, that each launch must satisfy.
    lineinfo: put Python's line numbers in the PTX.
    """
    known = [*(field.name for field in fields(Options)), "requires"]
    for name in options.keys() - set(known):
        raise LaunchError(f"tn.kernel has no option '{name}'; it has {', '.join(known)}")
    if options.get("block") is not None:
        options["block"] = block_shape(options["block"])
    requires = options.pop("requires", None)
    make = functools.partial(Kernel, options=Options(**options), requires=requires)
    return make if function is None else make(function)
