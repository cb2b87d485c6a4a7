"""`@tn.kernel`, and launching one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import fields
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn, overload

from tenorite import forks, registry
from tenorite.capture import annotation_scopes, source
from tenorite.errors import CompileError, LaunchError
from tenorite.jit import warmup
from tenorite.jit.launch import Launch, Launcher
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.types.options import (
    MAX_BLOCK,
    MAX_GRID,
    Dim3,
    Options,
    block_shape,
    cluster_shape,
    dim3,
    grid_shape,
)

# The rest waits until it is needed, when it can load while the driver starts.
if TYPE_CHECKING:
    import threading

    from tenorite.capture.snapshots import Bindings
    from tenorite.jit.binding import Arguments, Parameters
    from tenorite.jit.fast_launch.launcher import LauncherCache
    from tenorite.jit.requirements import Requirement
    from tenorite.runtime.interface import Device, Executable
    from tenorite.types.core import Specialisation

Extent = int | tuple[int, ...]

_THREADS = 256
"""In a block that `over` picks: enough to fill a multiprocessor, and few enough for any kernel."""
_MOST_LAUNCHES = 256


class Kernel:
    """A function that runs on a device. It is compiled for each new set of argument types."""

    __name__: str
    __qualname__: str
    _is_python = True
    _cooperates_unasked = False
    """If it has a grid barrier."""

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
        warmup.defined.add(function)
        annotation_scopes.remember(function)
        self._function, self._options, self._requires = function, options, requires
        self._requirement: Requirement | None = None
        if requires is not None:
            from tenorite.jit import requirements

            self._requirement = requirements.Requirement(requires, function)
        self._fitted: dict[Specialisation, Specialisation] = {}
        self._variants: dict[tuple[Device, Specialisation], Executable] = {}
        self._changing_tables: dict[tuple[Device, Specialisation], frozenset[int]] = {}
        """For each variant, the positions of the tables that it must not embed."""
        self._compiling: dict[object, threading.RLock] = {}
        self._latest: dict[object, Launcher] = {}
        """By the launches' keys."""
        self._launches: dict[object, Launch] = {}
        self._covers: dict[object, Launch] = {}

    def __reduce__(self) -> tuple[object, ...]:
        from tenorite.jit.pickling import reduced

        return reduced(self)

    def _remade(self) -> tuple[Callable[..., Kernel], tuple[object, ...]]:
        """How another process makes it."""
        return Kernel, (self._function, self._options, self._requires)

    @functools.cached_property
    def _carrier(self) -> Callable[[], object]:
        from tenorite.jit.pickling import carrier

        return carrier(self)

    @functools.cached_property
    def _shortcuts(self) -> LauncherCache:
        from tenorite.jit.fast_launch.launcher import LauncherCache

        return LauncherCache()

    @functools.cached_property
    def _parameters(self) -> Parameters:
        # Not before it is needed: an annotation in a string may name something defined later.
        from tenorite.jit.binding import Parameters

        return Parameters(self._function)

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        name = self._function.__name__
        raise LaunchError(
            f"a launch needs a shape: {name}[grid, block](...) or {name}.over(n)(...)"
        )

    def __getitem__(self, shape: tuple[Extent, Extent]) -> Launch:
        """`kernel[grid, block]`: a launch of `grid` blocks, each of `block` threads."""
        try:
            return self._launches[shape]
        except (KeyError, TypeError):
            pass
        if not isinstance(shape, tuple) or len(shape) != 2:
            raise LaunchError(f"write {self._function.__name__}[grid, block], not [{shape!r}]")
        return self._keep(shape, self.configure(*shape), *shape)

    def _keep(self, key: tuple[Any, ...], launch: Launch, *sizes: object) -> Launch:
        # Only under what cannot change: a tensor that holds a size can.
        return _kept(self._launches, key, launch) if all(map(_is_sizes, sizes)) else launch

    def over(self, x: int, y: int = 1, z: int = 1) -> Launch:
        """A launch with at least this many threads along each axis. Surplus threads run too."""
        try:
            return self._covers[x, y, z]
        except (KeyError, TypeError):
            pass
        if (
            type(x) is type(y) is type(z) is int
            and x > 0
            and y == z == 1
            and not self._options.block
        ):
            shape = LaunchConfig(grid_shape(-(-x // _THREADS)), (_THREADS, 1, 1))
            return _kept(self._covers, (x, 1, 1), Launch(self, shape))
        x, y, z = threads = dim3("the number of threads", (x, y, z), least=0)
        block = self._options.block or _block_over(threads)
        grid = grid_shape((-(-x // block[0]), -(-y // block[1]), -(-z // block[2])))
        return _kept(self._covers, threads, Launch(self, LaunchConfig(grid, block)))

    def configure(
        self,
        grid: Extent,
        block: Extent,
        *,
        shared: int = 0,
        stream: Any = None,
        cluster: Extent | None = None,
        cooperative: bool = False,
    ) -> Launch:
        """A launch with more settings.

        shared: bytes of shared memory for `tn.dynamic_shared`.
        stream: where to queue it.
        cluster: blocks that run together, on sm_90 or newer. It must divide the grid.
        cooperative: run all blocks at once, as `tn.grid_barrier` needs.
        """
        blocks, threads = grid_shape(grid), block_shape(block)
        clusters = None if cluster is None else cluster_shape(cluster, blocks)
        if self._options.block not in (None, threads):
            raise LaunchError(
                f"{self._function.__name__} is declared with block={self._options.block}, "
                f"but was launched with {threads}"
            )
        shape = LaunchConfig(blocks, threads, _bytes(shared), bool(cooperative), clusters)
        if stream is not None:
            from tenorite.runtime.streams import check_stream

            stream = check_stream(stream)
        return Launch(self, shape, stream)

    def _current_parameters(self) -> Parameters:
        """Return the parameters, read again if the function's defaults or annotations changed."""
        if not self._parameters.are_current():
            vars(self).pop("_parameters", None)
            self._fitted.clear()
        return self._parameters

    def _variant(self, device: Device, given: Specialisation) -> Executable:
        return self._checked_variant(device, given)[0]

    def _checked_variant(
        self, device: Device, given: Specialisation, passed: frozenset[int] = frozenset()
    ) -> tuple[Executable, Bindings]:
        """Find or compile a variant whose guards hold, and say where its tables are now.

        `passed` has the positions of tables that must be hidden arguments.
        """
        key = device, given
        variant = self._variants.get(key)
        if variant and (not passed or passed <= self._changing_tables.get(key, frozenset())):
            if (bindings := variant.guards.check()) is not None:
                return variant, bindings
        with self._compiling.setdefault(key, forks.lock()):
            if self._variants.get(key) is variant:
                if changing := passed.union(variant.guards.changed_tables() if variant else ()):
                    self._changing_tables[key] = changing.union(self._changing_tables.get(key, ()))
                from tenorite.capture.snapshots import Bindings

                self._variants[key] = built = self._build(device, given)
                return built, Bindings()
        return self._checked_variant(device, given, passed)  # another thread has compiled it

    def _build(self, device: Device, given: Specialisation) -> Executable:
        from tenorite.jit import reproducers, tables

        added, changing = registry.added(), self._changing_tables.get((device, given), ())
        policy = tables.policy_for(given, changing) if self._options.follows_tables else None
        with reproducers.reporting_crashes((self._function, given, self._options), device):
            built = device.build(self._function, given, self._options, policy)
            if policy and tables.are_written(built):
                # With the tables embedded, the compiler refuses the write at its line.
                built = device.build(self._function, given, self._options, None)
        built.guards.expect(registry.state, registry.ADDED, added)
        return built

    def _fit(self, arguments: Arguments, small_grid: bool = False) -> Specialisation:
        given = arguments.given._replace(small_grid=small_grid)
        if (fitted := self._fitted.get(given)) is None:
            fitted = self._fitted[given] = self._parameters.fit(given)
        return fitted


def _kept(launches: dict[object, Launch], key: tuple[Any, ...], launch: Launch) -> Launch:
    if len(launches) >= _MOST_LAUNCHES:
        launches.clear()
    launches[key] = launch
    return launch


def _is_sizes(given: object) -> bool:
    return type(given) is int or (type(given) is tuple and {*map(type, given)} == {int})


def _bytes(given: Any) -> int:
    try:
        if (value := operator.index(given)) >= 0:
            return value
    except TypeError:
        pass
    raise LaunchError(f"shared must be a number of bytes, not {given!r}")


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
    lineinfo: put Python's line numbers in the PTX, for debuggers and profilers.
    """
    known = [*(field.name for field in fields(Options)), "requires"]
    for name in options.keys() - set(known):
        raise LaunchError(f"tn.kernel has no option '{name}'; it has {', '.join(known)}")
    if options.get("block") is not None:
        options["block"] = block_shape(options["block"])
    requires = options.pop("requires", None)
    make = functools.partial(Kernel, options=Options(**options), requires=requires)
    return make if function is None else make(function)
