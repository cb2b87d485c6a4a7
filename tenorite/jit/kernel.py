"""`@tn.kernel`: a function, its compiled variants, and the ways to configure a launch of it."""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn, cast, overload

from tenorite import forks, registry
from tenorite.capture import annotation_scopes, source
from tenorite.errors import CompileError, LaunchError
from tenorite.jit import methods, tracing, warmup
from tenorite.jit.launch import Launch
from tenorite.memo import Memo
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.types.options import (
    MAX_BLOCK,
    MAX_GRID,
    TILE_ONLY_OPTIONS,
    Dim3,
    Options,
    TileOptions,
    block_shape,
    cluster_shape,
    dim3,
    grid_shape,
)

# Defining a kernel should be quick. So the rest of the JIT is imported by the methods that need it,
# at the first launch, when it can load while the driver starts.
if TYPE_CHECKING:
    import threading

    from tenorite.capture.snapshots import Bindings
    from tenorite.compiler.driver import CompileRequest
    from tenorite.jit.binding import Arguments, Parameters
    from tenorite.jit.buffers import HiddenBuffer
    from tenorite.jit.derivatives.recording import Recorder
    from tenorite.jit.dispatch import PreparedLaunch
    from tenorite.jit.fast_launch import Launcher
    from tenorite.jit.fast_launch.launcher import LauncherCache
    from tenorite.jit.requirements import Requirement
    from tenorite.runtime.interface import Device, Executable
    from tenorite.types.core import Specialisation

Extent = int | tuple[int, ...]

_DEFAULT_THREADS = 256
"""The block size that `over` picks. It can fill a multiprocessor, and any kernel can have it."""
_MAX_LAUNCHES = 256
_REGISTERS_PER_BLOCK = 1 << 16


class Kernel:
    """A function that runs on a device. It is compiled for each new set of argument types."""

    __name__: str
    __qualname__: str
    receiver: methods.Receiver = None
    is_python = True
    """False for a kernel that is loaded from IR, CUDA C++, PTX or a cubin."""
    is_implicitly_cooperative = False
    """Whether a grid barrier makes a launch cooperative, as in numba, instead of an error."""
    array_names: tuple[str, ...] = ()
    """The names of the array parameters, if the function's own parameters do not give them."""

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        requires: Callable[..., object] | None = None,
    ) -> None:
        method: object = function
        if isinstance(method, staticmethod | classmethod):
            function = cast(FunctionType, method.__func__)
        if not isinstance(function, FunctionType):
            raise CompileError(
                f"a kernel is made from a Python function, not {type(function).__name__}",
                "write @tn.kernel, or @tn.kernel(option=...), above a def",
            )
        functools.update_wrapper(self, function, updated=())
        source.remember(function)
        warmup.defined.add(function)
        annotation_scopes.remember(function)
        self.function, self.options, self.requires = function, options, requires
        methods.set_receiver(self, methods.receiver_of(method))
        self.requirement: Requirement | None = None
        if requires is not None:
            from tenorite.jit import requirements

            self.requirement = requirements.Requirement(requires, function)
        self._specialised: dict[Specialisation, Specialisation] = {}
        self._variants: dict[Any, Executable] = {}
        self._changing_tables: dict[object, frozenset[int]] = defaultdict(frozenset)
        """For each variant, the positions of the tables that it must not embed."""
        self._compile_locks: dict[object, threading.RLock] = {}
        self.latest_launchers: Memo[object, Launcher] = Memo(1024)
        """By `Launch.key`, the launcher that was last used. A new `Launch` tries it first."""
        # These are no `Memo`s, as indexing a subclass of dict takes twice as long.
        self._launches: dict[object, Launch] = {}
        self._launches_over: dict[object, Launch] = {}

    def __reduce__(self) -> tuple[object, ...]:
        from tenorite.jit.pickling import reduce_kernel

        return reduce_kernel(self)

    def constructor_call(self) -> tuple[Callable[..., Kernel], tuple[object, ...]]:
        """Return the constructor and the arguments that rebuild the kernel in another process."""
        return Kernel, (self.function, self.options, self.requires)

    @functools.cached_property
    def carrier(self) -> Callable[[], object]:
        """The function through which a kernel that has a name in a module is pickled."""
        from tenorite.jit.pickling import make_carrier

        return make_carrier(self)

    @functools.cached_property
    def launchers(self) -> LauncherCache:
        from tenorite.jit.fast_launch.launcher import LauncherCache

        return LauncherCache()

    @functools.cached_property
    def parameters(self) -> Parameters:
        # They are read late, because a string annotation may name something that is defined later.
        from tenorite.jit.binding import Parameters

        return Parameters(self.function)

    @tracing.cached_property
    def forward(self) -> Kernel:
        """The kernel that also writes the tangents of the outputs, given Duals."""
        from tenorite.jit.derivatives.kernels import DerivativeKernel

        return DerivativeKernel(self, "forward")

    @tracing.cached_property
    def backward(self) -> Kernel:
        """The kernel that adds to the gradients of the inputs, given Duals. It changes no value."""
        from tenorite.jit.derivatives.kernels import DerivativeKernel

        return DerivativeKernel(self, "backward")

    @functools.cached_property
    def recorders(self) -> Memo[object, Recorder]:
        return Memo(_MAX_LAUNCHES)

    def recorder_for(self, prepared: PreparedLaunch) -> tuple[Recorder, list[Any]]:
        """Return what records a launch in torch's autograd graph, and the arrays to give it."""
        from tenorite.jit.derivatives.recording import recorder_for

        return recorder_for(self, prepared)

    def why_no_derivative(self) -> str | None:
        """Return the reason that the kernel has no `forward` and no `backward`, if there is one."""
        if self.is_python:
            return None
        return "it is not a Python function; give it a gradient with a torch.autograd.Function"

    def __repr__(self) -> str:
        return f"<kernel {self.__qualname__}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        name = self.__name__
        raise LaunchError(
            f"a launch needs a shape: {name}[grid, block](...) or {name}.over(n)(...)"
        )

    @tracing.configures
    def __getitem__(self, extents: tuple[Extent, Extent]) -> Launch:
        """`kernel[grid, block]`: a launch of `grid` blocks, each of `block` threads."""
        try:
            return self._launches[extents]
        except (KeyError, TypeError):
            pass
        if not isinstance(extents, tuple) or len(extents) != 2:
            raise LaunchError(f"write {self.__name__}[grid, block], not [{extents!r}]")
        return self._cache_launch(extents, self.configure(*extents), *extents)

    def _cache_launch(self, key: object, launch: Launch, *sizes: object) -> Launch:
        """Cache a launch, unless one of its sizes could change, as one in a tensor can."""
        is_plain = all(map(_is_plain_extent, sizes))
        return remember_launch(self._launches, key, launch) if is_plain else launch

    @tracing.configures
    def over(self, x: int, y: int = 1, z: int = 1) -> Launch:
        """Make a launch with at least this many threads along each axis. The surplus runs too."""
        try:
            return self._launches_over[x, y, z]
        except (KeyError, TypeError):
            pass
        is_plain = type(x) is type(y) is type(z) is int
        if is_plain and x > 0 and y == z == 1 and not self.options.block:  # the usual case, faster
            config = LaunchConfig(grid_shape(-(-x // _DEFAULT_THREADS)), (_DEFAULT_THREADS, 1, 1))
            return remember_launch(self._launches_over, (x, 1, 1), Launch(self, config))
        if tracing.has_symbols((x, y, z)):
            return self.deferred("over", x, y, z)
        x, y, z = threads = dim3("the number of threads", (x, y, z), minimum=0)
        block = self.options.block or _block_over(threads)
        grid = grid_shape((-(-x // block[0]), -(-y // block[1]), -(-z // block[2])))
        return remember_launch(
            self._launches_over, threads, Launch(self, LaunchConfig(grid, block))
        )

    @tracing.configures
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
        """Make a launch with more settings than a grid and a block.

        shared: bytes of shared memory for `tn.dynamic_shared`.
        stream: where to queue it.
        cluster: blocks that run together, on sm_90 or newer. It must divide the grid.
        cooperative: run all blocks at once, as `tn.grid_barrier` needs.
        """
        is_plain = type(grid) is type(shared) is int and (type(block) is int or block is None)
        if not is_plain and tracing.has_symbols((grid, block, shared)):
            settings = {"stream": stream, "cluster": cluster, "cooperative": cooperative}
            return self.deferred("configure", grid, block, shared=shared, **settings)
        blocks, threads = grid_shape(grid), self._checked_block(block)
        clusters = None if cluster is None else cluster_shape(cluster, blocks)
        config = LaunchConfig(blocks, threads, _shared_bytes(shared), bool(cooperative), clusters)
        if stream is not None:
            from tenorite.runtime.streams import check_stream

            stream = check_stream(stream)
        return Launch(self, config, stream)

    def launch_with(self, *config: Any, stream: Any) -> Launch:
        """Make a launch again, from the fields of its `LaunchConfig`."""
        return Launch(self, LaunchConfig(*config), stream)

    def deferred(self, method: str, *sizes: object, **settings: object) -> Launch:
        """Return a launch whose sizes are symbolic, which can only be traced."""
        return cast(Launch, tracing.Deferred(self, method, sizes, settings))

    def _checked_block(self, block: Any) -> Dim3:
        threads = block_shape(block)
        if self.options.block not in (None, threads):
            raise LaunchError(
                f"{self.__name__} is declared with block={self.options.block}, "
                f"but was launched with {threads}"
            )
        return threads

    def config_for(self, config: LaunchConfig, executable: Executable) -> LaunchConfig:
        """Complete a launch's configuration with what the compiler has chosen for a variant."""
        return config

    def hidden_buffers(self, name: str | None = None) -> list[HiddenBuffer]:
        """Return the buffers that passes have asked for, or those of one name.

        Each variant that has been launched has its own. The most recently compiled come last.
        """
        buffers = (b for variant in [*self._variants.values()] for b in variant.buffers.values())
        return [buffer for buffer in buffers if name in (None, buffer.name)]

    def current_parameters(self) -> Parameters:
        """Return the parameters, read again if the function's defaults or annotations changed."""
        if not self.parameters.are_current():
            vars(self).pop("parameters", None)
            self._specialised.clear()
        return self.parameters

    def variant(self, device: Device, signature: Specialisation) -> Executable:
        return self.checked_variant(device, signature)[0]

    def has_variant(self, device: Device, signature: Specialisation) -> bool:
        """Return whether a signature has been compiled, though its guards may no longer hold."""
        return self._find_variant(device, signature)[1] is not None

    def checked_variant(
        self, device: Device, signature: Specialisation, passed: frozenset[int] = frozenset()
    ) -> tuple[Executable, Bindings]:
        """Find or compile a variant whose guards hold. The bindings say where its tables are now.

        `passed` has the positions of tables that must be hidden arguments.
        """
        key, variant = self._find_variant(device, signature)
        if variant and (not passed or passed <= self._changing_tables[key]):
            if (bindings := variant.guards.check()) is not None:
                return variant, bindings
        with self._compile_locks.setdefault(key, forks.lock()):
            if self._variants.get(key) is variant:
                changed = variant.guards.changed_tables() if variant else ()
                self._changing_tables[key] |= passed.union(changed)
                from tenorite.capture.snapshots import Bindings

                executable = self._build(device, signature)
                self._variants.pop(key, None)  # so that the dict stays in the order of compiling
                self._variants[key] = executable
                return executable, Bindings()
        return self.checked_variant(device, signature, passed)  # another thread has compiled it

    def _find_variant(
        self, device: Device, signature: Specialisation
    ) -> tuple[object, Executable | None]:
        """Return the key of the variant for a signature, and the variant if there is one yet."""
        return (key := (device, signature)), self._variants.get(key)

    def request(self, signature: Specialisation) -> CompileRequest:
        from tenorite.compiler.driver import CompileRequest

        options = self.options
        is_bounded = options.block or isinstance(options, TileOptions)  # by the block in its PTX
        if signature.derivative and (threads := signature.derivative.threads) and not is_bounded:
            # A derivative needs more registers than its kernel, but must fit in the same block.
            # They are allocated to four warps at a time, in multiples of eight.
            limit = _REGISTERS_PER_BLOCK // (threads + -threads % 128) // 8 * 8
            options = replace(options, max_registers=min(limit, options.max_registers or limit))
        return CompileRequest(self.function, signature, options)

    def _build(self, device: Device, signature: Specialisation) -> Executable:
        from tenorite.jit import crash_files, tables

        added = registry.registrations()
        changing = self._changing_tables[self._find_variant(device, signature)[0]]
        policy = tables.policy_for(signature, changing) if self.options.follows_tables else None
        request = self.request(signature)
        with crash_files.reporting_crashes_on(request, device):
            executable = device.build(request, policy)
            if policy and tables.are_written(executable):
                # With the tables embedded, the compiler refuses the write at its line.
                executable = device.build(request, None)
        executable.guards.expect(registry.state, registry.REGISTRATIONS_KEY, added)
        return executable

    def signature_for(self, arguments: Arguments, config: LaunchConfig) -> Specialisation:
        """Return the signature to compile for a launch, or raise if the kernel cannot take it."""
        return self.specialise(arguments, config.is_small)

    def specialise(self, arguments: Arguments, small_grid: bool = False) -> Specialisation:
        """Return the signature to compile for these arguments."""
        signature = arguments.signature._replace(small_grid=small_grid)
        if (specialised := self._specialised.get(signature)) is None:
            specialised = self._specialised[signature] = self.parameters.specialise(signature)
        return specialised


def remember_launch(launches: dict[object, Launch], key: object, launch: Launch) -> Launch:
    """Store a launch in one of a kernel's bounded caches, and return it."""
    if len(launches) >= _MAX_LAUNCHES:
        launches.clear()
    launches[key] = launch
    return launch


def _is_plain_extent(extent: object) -> bool:
    is_tuple_of_ints = type(extent) is tuple and {*map(type, extent)} == {int}
    return type(extent) is int or is_tuple_of_ints or extent is None


def _shared_bytes(shared: Any) -> int:
    try:
        if (value := operator.index(shared)) >= 0:
            return value
    except TypeError:
        pass
    raise LaunchError(f"shared must be a number of bytes, not {shared!r}")


def _block_over(threads: Dim3) -> Dim3:
    """Choose a block: up to a warp along x, and the remaining threads along y and z."""
    block = [1, 1, 1]
    while math.prod(block) < _DEFAULT_THREADS:
        blocks = [-(-n // size) for n, size in zip(threads, block, strict=True)]
        if block[2] == MAX_BLOCK[2]:
            blocks[2] = 0
        # y and z allow far fewer blocks than x.
        too_many = [axis for axis in (1, 2) if blocks[axis] > MAX_GRID[axis]]
        splittable = [axis for axis in (1, 2) if blocks[axis] > 1]
        is_narrow = block[0] < 32 and blocks[0] > 1
        block[too_many[0] if too_many else 0 if is_narrow or not splittable else splittable[0]] *= 2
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
    debug: bool = ...,
    early_launch: bool = ...,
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
    debug: make an unoptimised build, whose variables cuda-gdb can print.
    early_launch: let the GPU set the kernel up while the one before it in the stream still runs.
    """
    make = decorator_for("tn.kernel", Kernel, Options, options)
    return make if function is None else make(function)


def decorator_for(
    decorator: str, cls: type[Kernel], options_class: type[Options], options: dict[str, Any]
) -> Callable[[Any], Kernel]:
    """Check a decorator's options, and return the function that makes a kernel with them."""
    names = [*(field.name for field in fields(options_class)), "requires"]
    for name in sorted(options.keys() - set(names)):
        remedy = (
            "tn.tile_kernel has it" if name in TILE_ONLY_OPTIONS else f"it has {', '.join(names)}"
        )
        raise LaunchError(f"{decorator} has no option '{name}'; {remedy}")
    if options.get("block") is not None:
        options["block"] = block_shape(options["block"])
    requires = options.pop("requires", None)
    return functools.partial(cls, options=options_class(**options), requires=requires)
