"""`@tn.tile_kernel`: a kernel whose body runs once for each block. See docs/tiles.md."""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any, NoReturn, overload

from tenorite.errors import LaunchError
from tenorite.jit import tracing
from tenorite.jit.kernel import Extent, Kernel, decorator_for, remember_launch
from tenorite.jit.launch import Launch
from tenorite.runtime.launch_config import ANY_BLOCK, LaunchConfig
from tenorite.types.options import Dim3, TileOptions, block_shape, cluster_shape, grid_shape

if TYPE_CHECKING:
    from tenorite.jit.binding import Arguments
    from tenorite.runtime.interface import Device, Executable
    from tenorite.types.core import Specialisation

_PRODUCER_THREADS = 32, 128


class LaunchedByBlocks(Kernel):
    """A tile kernel in any form. A launch gives the grid, and the compiler chooses the block."""

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise LaunchError(f"a launch needs a number of blocks: {self.__name__}.over(n)(...)")

    @tracing.configures
    def __getitem__(self, extents: Extent | tuple[Extent, Extent]) -> Launch:
        """`kernel[x]` or `kernel[x, y, z]`."""
        try:
            return self._launches[extents]
        except (KeyError, TypeError):
            pass
        if isinstance(extents, tuple) and len(extents) == 2:
            raise LaunchError(
                f"{self.__name__}[a, b] could be a 2-D grid, or a grid and a block; a tile kernel "
                f"takes only the grid, so write {self.__name__}.over(x, y)"
            )
        sizes: Any = extents
        return self._cache_launch(sizes, self.configure(sizes), sizes)

    @tracing.configures
    def over(self, x: int, y: int = 1, z: int = 1) -> Launch:
        """Make a launch of exactly this many blocks along each axis."""
        try:
            return self._launches_over[x, y, z]
        except (KeyError, TypeError):
            pass
        is_plain = type(x) is type(y) is type(z) is int
        if not is_plain and tracing.has_symbols((x, y, z)):
            return self.deferred("over", x, y, z)
        grid = grid_shape(x if is_plain and y == z == 1 else (x, y, z))
        self._check_cluster(grid)
        launch = Launch(self, LaunchConfig(grid, self._fixed_block))
        return remember_launch(self._launches_over, grid, launch)

    @tracing.configures
    def configure(self, grid: Extent, block: Extent | None = None, **settings: Any) -> Launch:
        """Make a launch with the settings of `Kernel.configure`. It needs no block."""
        launch = super().configure(grid, block, **settings)  # type: ignore[arg-type]
        if type(launch) is Launch:
            self._check_cluster(launch.config.grid)
        return launch

    def _check_cluster(self, grid: Dim3) -> None:
        if isinstance(self.options, TileOptions) and grid[0] % (self.options.cluster or 1):
            raise LaunchError(
                f"{self.__name__} has cluster={self.options.cluster}, which must divide its blocks "
                f"along x, but those are {grid[0]}"
            )

    @functools.cached_property
    def _fixed_block(self) -> Dim3:
        warps = self.options.warps if isinstance(self.options, TileOptions) else None
        return self.options.block or ((32 * warps, 1, 1) if warps else ANY_BLOCK)

    def _checked_block(self, block: Any) -> Dim3:
        if block is None:
            return self._fixed_block
        try:
            threads = block_shape(block)
        except LaunchError:
            threads = None
        if threads is None or threads[0] % 32 or self._fixed_block not in (ANY_BLOCK, threads):
            raise self._block_error(block)
        return threads

    def config_for(self, config: LaunchConfig, executable: Executable) -> LaunchConfig:
        block = executable.interface.block or config.block
        # The warps of a producer, which only a kernel with TMA has, need not be counted.
        added = _PRODUCER_THREADS if executable.interface.tensor_maps else ()
        if config.block not in (ANY_BLOCK, block, *((block[0] - n, 1, 1) for n in added)):
            raise self._block_error(config.block, block)
        if (blocks := executable.interface.cluster) > 1:
            if config.cluster not in (None, (blocks, 1, 1)):
                raise LaunchError(f"{self.__name__} has cluster={blocks}, not {config.cluster}")
            config = config._replace(cluster=cluster_shape(blocks, config.grid))
        return config._replace(block=block)

    def _block_error(self, given: object, chosen: Dim3 | None = None) -> LaunchError:
        name, threads = self.__name__, (chosen or self._fixed_block)[0]
        block = f"has {threads} threads" if threads else "is chosen by the compiler"
        return LaunchError(
            f"{name} is a tile kernel whose block {block}, but it was launched with a block of "
            f"{given!r}; give only the grid, as in {name}.over(x, y), and set the size of the "
            "block, if you need to, with @tn.tile_kernel(warps=...)"
        )


class TileKernel(LaunchedByBlocks):
    """A function on tiles that runs on a device.

    It is compiled for each new set of argument types, and of answers to the questions that the
    compiler asks about the arrays' sizes and strides.
    """

    options: TileOptions

    def __repr__(self) -> str:
        return f"<tile kernel {self.__qualname__}>"

    def constructor_call(self) -> tuple[Callable[..., Kernel], tuple[object, ...]]:
        return TileKernel, (self.function, self.options, self.requires)

    def specialise(self, arguments: Arguments, small_grid: bool = False) -> Specialisation:
        return super().specialise(arguments, small_grid)._replace(examples=arguments.examples)

    def _find_variant(
        self, device: Device, signature: Specialisation
    ) -> tuple[object, Executable | None]:
        """Find the variant that the examples match. Keys have numbers in place of the examples."""
        examples, general = signature.examples, signature._replace(examples=())
        for number in count():
            variant = self._variants.get(key := (device, general, number))
            assumptions = variant.interface.assumptions if variant else ()
            if all(fact.matches(examples) for fact in assumptions if fact.is_about(examples)):
                break
        return key, variant


@overload
def tile_kernel(function: Callable[..., object], /) -> TileKernel: ...
@overload
def tile_kernel(
    *,
    warps: int | None = ...,
    stages: int | None = ...,
    tf32: bool = ...,
    max_sm: int | None = ...,
    producer: bool = ...,
    cluster: int | None = ...,
    checks: bool = ...,
    fastmath: bool = ...,
    fma: bool = ...,
    block: Extent | None = ...,
    max_registers: int | None = ...,
    requires: Callable[..., object] | None = ...,
    lineinfo: bool = ...,
    debug: bool = ...,
    early_launch: bool = ...,
) -> Callable[[Callable[..., object]], TileKernel]: ...
def tile_kernel(function: Any = None, /, **options: Any) -> Any:
    """Make a function a tile kernel, whose body is NumPy on small arrays and runs once per block.

    warps: the number of warps in a block. By default the compiler chooses.
    stages: the number of buffers that a loop over `tn.spans` fills ahead. By default it chooses.
    tf32: let a product of f32 tiles round its operands to tf32, and use tensor cores.
    max_sm: use no instruction that is newer than this architecture, such as 80.

    The other options are those of `tn.kernel`.
    """
    make = decorator_for("tn.tile_kernel", TileKernel, TileOptions, options)
    return make if function is None else make(function)
