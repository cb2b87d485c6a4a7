"""What an operator decides from its arrays' layouts: the arrays to allocate, and the launches.

A planner is a function that fills in a `Schedule`. It sees no array and no user's function, and
must hold none. The fast path runs it once more on symbolic sizes and strides, so it may use those
only in arithmetic and comparisons: it cannot hash them, or hand them to NumPy. For a cost model, or
any other work that needs plain numbers, it calls `decide` or `compute`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from tenorite import abi, cdiv
from tenorite.abi.strides import strides_in_order
from tenorite.errors import LaunchError
from tenorite.jit.kernel import Kernel
from tenorite.jit.launch import Launch
from tenorite.ops.symbols import Symbol
from tenorite.ops.type_aliases import Shape
from tenorite.runtime import tensor_maps
from tenorite.runtime.interface import Device
from tenorite.types.core import Element

ALIGNMENT = 16
"""The alignment in bytes that TMA and the widest `cp.async` need."""
_THREADS = 256
T = TypeVar("T")


class View(NamedTuple):
    """One of a schedule's arrays, or a view of it that starts at its first element."""

    slot: int
    """The array's position among the inputs, then the outputs, and then the scratch arrays."""
    element: Element
    shape: Shape
    strides: Shape
    misalignment: int = 0
    """The address of the first element, modulo `ALIGNMENT`."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def with_axes(self, shape: Sequence[int], strides: Sequence[int]) -> "View":
        return View(self.slot, self.element, tuple(shape), tuple(strides), self.misalignment)

    def with_new_axis(self, position: int) -> "View":
        """Insert an axis of one element, whose position is counted from the end."""
        split = len(self.shape) + 1 + position
        shape, strides = self.shape, self.strides
        return self.with_axes(
            (*shape[:split], 1, *shape[split:]), (*strides[:split], 0, *strides[split:])
        )

    def broadcast(self, shape: Shape) -> "View":
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides)]
        return self.with_axes(shape, [0] * (len(shape) - len(strides)) + strides)

    def suits_tma(self, transposed: bool = False, stores: bool = False) -> bool:
        if self.misalignment or not 2 <= len(self.shape) <= abi.MAX_MAPPED_RANK:
            return False
        inner, size = abi.inner_axes(transposed), self.element.size
        axes = tensor_maps.axes_of(self.shape, self.strides, size, inner)
        return not tensor_maps.why_axes_unsupported(axes, size, inner[0], stores)

    @property
    def suits_tma_epilogue(self) -> bool:
        """Whether `stmatrix`, which takes only 16-bit elements, and TMA can write this array."""
        return self.element.size == 2 and self.suits_tma(stores=True)

    @property
    def is_transposed(self) -> bool:
        """Whether the matrices are best read as column-major."""
        *_, down, across = self.strides
        return not self.suits_tma() and (self.suits_tma(True) or 0 < abs(down) < abs(across))

    @property
    def is_aligned(self) -> bool:
        """Whether each row, or column if transposed, is contiguous and aligned at both ends."""
        axis, size = -2 if self.is_transposed else -1, self.element.size
        shape, strides = self.shape, [stride * size for stride in self.strides]
        # A kernel may be given any stride for an axis of one element.
        is_dense = strides.pop(axis) == size and 1 not in shape[-2:]
        offsets = self.misalignment, shape[axis] * size, *strides
        return is_dense and not any(offset % ALIGNMENT for offset in offsets)


@dataclass(frozen=True)
class Passed:
    """Stands for a function or a number that goes from the operator's call to a kernel."""

    name: str


class Step(NamedTuple):
    """A launch, among whose arguments a `View` stands for each array."""

    kernel: Kernel
    grid: tuple[int, int, int]
    threads: int | None
    """The size of a block, which a tile kernel leaves to the compiler."""
    args: tuple[Any, ...]
    shared: int
    cluster: int | None

    def launch(self) -> Launch:
        kernel, grid, threads, _, shared, cluster = self
        if shared or cluster:
            return kernel.configure(grid, threads, shared=shared, cluster=cluster)  # type: ignore[arg-type]
        return kernel.over(*grid) if threads is None else kernel[grid, threads]


class Schedule:
    """The work of one call."""

    def __init__(
        self, device: Device, inputs: Sequence[View], outputs: Sequence[View | Element]
    ) -> None:
        """An output whose shape is for the planner to find is given as its element type."""
        self.device, self.inputs, self._outputs = device, inputs, outputs
        self.given = [*inputs, *(out for out in outputs if isinstance(out, View))]
        """The arrays that exist already."""
        self.new: list[View] = []
        self.orders: dict[int, Shape] = {}
        """The order in memory of each new array's axes, by its slot. It is empty if row-major."""
        self.steps: list[Step] = []

    def results(self, *shapes: Shape, orders: Sequence[Shape] = ()) -> list[View]:
        """Return the outputs, which have a shape each, or all have one.

        A planner calls this once, before it allocates anything. `orders` has, for the first
        outputs, the order of their axes in memory, as `Operand.new_result` was given it.
        """
        count = len(self._outputs)
        shapes, orders = shapes * (count // len(shapes)), [*orders, *[()] * (count - len(orders))]
        for out, shape in zip(self._outputs, shapes, strict=True):
            if isinstance(out, View) and out.shape != shape:
                raise LaunchError(f"out must have shape {shape}")
        return [
            out if isinstance(out, View) else self._add(out, shape, order)
            for out, shape, order in zip(self._outputs, shapes, orders, strict=True)
        ]

    def allocate(self, element: Element, shape: Shape) -> View:
        """Return a new, uninitialised, row-major array."""
        return self._add(element, shape, ())

    def _add(self, element: Element, shape: Shape, order: Shape) -> View:
        slot = len(self.given) + len(self.new)
        self.new.append(view := View(slot, element, shape, strides_in_order(shape, order)))
        self.orders[slot] = order
        return view

    def launch(
        self,
        kernel: Kernel,
        blocks: int,
        threads: int,
        *args: object,
        shared: int = 0,
        cluster: int | None = None,
    ) -> None:
        kernel = with_options(kernel, early_launch=True)
        self.steps.append(Step(kernel, (blocks, 1, 1), threads, args, shared, cluster))

    def launch_tiles(
        self, kernel: Kernel, grid: Shape, *args: object, cluster: Any = None, **options: object
    ) -> None:
        """Add a launch of a tile kernel. `options`, such as `warps`, replace the kernel's own."""
        x, y, z, *_ = *grid, 1, 1
        kernel = with_options(kernel, early_launch=True, **options)
        self.steps.append(Step(kernel, (x, y, z), None, args, 0, cluster))

    def launch_over(self, kernel: Kernel, threads: int, *args: object) -> None:
        """Add a launch of at least this many threads."""
        self.launch(kernel, cdiv(threads, _THREADS), _THREADS, *args)


Planner = Callable[[Schedule], None]


@cache
def with_options(kernel: Kernel, **options: Any) -> Kernel:
    """Return the kernel with some other options."""
    changed = replace(kernel.options, **options)
    return kernel if changed == kernel.options else type(kernel)(kernel.function, changed)


@cache
def _memoised(function: Callable[..., T]) -> Callable[..., T]:
    return lru_cache(maxsize=4096)(function)


def compute(function: Callable[..., int], *arguments: Any) -> int:
    """Return a size that a pure, module-level function gives for sizes and hashable constants.

    The function is given plain numbers, and is called once for each set of them.
    """
    return Symbol.call(_memoised(function), arguments)  # type: ignore[no-any-return]


def decide(function: Callable[..., T], *arguments: Any) -> T:
    """Like `compute`, for a choice such as a tile's shape. Each choice gets its own fast path."""
    choice = Symbol.call(_memoised(function), arguments)
    return choice.trace.pin(choice) if isinstance(choice, Symbol) else choice  # type: ignore[no-any-return]
