"""`cuda.jit`."""

import copy
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any

from tenorite.compat.numba import signatures, types
from tenorite.compat.numba.functions import DeviceFunction, Jitted
from tenorite.compat.numba.missing import Partial, lacking
from tenorite.errors import CompileError, LaunchError
from tenorite.jit.kernel import Kernel
from tenorite.jit.launch import Launch
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.types.core import AggregateType, ArrayHints, ArrayType, Specialisation, Type, leaves
from tenorite.types.matching import Mismatch, match_annotation, type_named_by
from tenorite.types.options import REGISTERS, Options, block_shape

if TYPE_CHECKING:
    from tenorite.jit.binding import Arguments, Parameters
    from tenorite.runtime.interface import Device, Executable

_WITHOUT_EFFECT = "forceinline", "cache", "opt", "lto", "nopython", "nogil"
"""Every helper is inlined, and every kernel is optimised and cached."""
_OPTIONS = (
    "device",
    "inline",
    "fastmath",
    "debug",
    "boundscheck",
    "lineinfo",
    "max_registers",
    "launch_bounds",
)


@dataclass(frozen=True)
class NumbaOptions(Options):
    def language_hooks(self) -> Any:
        from tenorite.compat.numba.rules import NumbaRules

        return NumbaRules(self.fma)


class Dispatcher(Jitted, Kernel, Partial):
    """A kernel. Another kernel may also call it."""

    _cooperates_unasked = True

    def __init__(
        self, function: Any, options: Options, signatures: Sequence[types.Signature] = ()
    ) -> None:
        Jitted.__init__(self, function, signatures)
        for each in signatures:
            if each.return_type not in (None, types.none):
                raise CompileError("a kernel returns nothing", "write void(...), or device=True")
        Kernel.__init__(self, self._copy, options)
        self.__module__ = self.py_func.__module__
        self._snapshots: dict[Hashable, Dispatcher | None] = {}
        """By numba's argument types: a copy that holds newer globals than this one, if any."""

    @property
    def __wrapped__(self) -> FunctionType:
        return self._frozen()

    @__wrapped__.setter
    def __wrapped__(self, function: FunctionType) -> None:
        """It is that already."""

    def _remade(self) -> tuple[Callable[..., Kernel], tuple[object, ...]]:
        return Dispatcher, (self._frozen(), self._options, self._signatures)

    @functools.cached_property
    def _parameters(self) -> "Parameters":
        from tenorite.compat.numba.arguments import NumbaParameters

        # Annotations mean nothing to numba. What all the signatures agree on takes their place.
        names, columns = self._copy.__code__.co_varnames, zip(*self._stated, strict=True)
        agreed = {
            name: signatures.pattern_for(each[0])
            for name, each in zip(names, columns, strict=False)
            if len(set(each)) == 1
        }
        return NumbaParameters(self._frozen(), agreed)

    def _build(self, device: "Device", given: Specialisation) -> "Executable":
        built = Kernel._build(self._snapshot_for(given.types), device, given)
        # numba never compiles again because a value has changed.
        built.guards = copy.copy(built.guards)
        built.guards.by_key = {}
        return built

    def _snapshot_for(self, given: Sequence[Type]) -> "Dispatcher":
        """numba reads the globals again for each new tuple of argument types."""
        from tenorite.compat.numba.rules.storage import numba_type

        if (key := tuple(map(numba_type, given))) not in self._snapshots:
            is_stale = not (self._signatures or self._has_current_values())
            self._snapshots[key] = Dispatcher(self.py_func, self._options) if is_stale else None
        snapshot = self._snapshots[key] or self
        snapshot._take_values()
        return snapshot

    def _fit(self, arguments: "Arguments", small_grid: bool = False) -> Specialisation:
        self._take_values()
        given = super()._fit(arguments, small_grid)
        if len(self._signatures) < 2:
            return given
        return given._replace(types=best_fit(self, given.types)[1])

    def __getitem__(self, shape: Any) -> Launch:
        """`kernel[grid, block]`, then perhaps a stream, and bytes of dynamic shared memory."""
        try:
            return self._launches[shape]
        except (KeyError, TypeError):
            pass
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            raise LaunchError(f"write {self.__name__}[grid, block, stream, shared], with 2 to 4")
        grid, block, stream, shared = (*shape, 0, 0)[:4]
        launch = self.configure(grid, block, stream, shared)
        return self._keep(shape, launch, grid, block, shared)

    def configure(  # type: ignore[override]
        self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
    ) -> Launch:
        launch = super().configure(griddim, blockdim, stream=stream or None, shared=sharedmem)
        if 0 in launch._shape.grid:
            raise LaunchError(f"the grid {griddim} is empty; round up, or use forall")
        return launch

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Launch:
        """At least that many threads, along x."""
        if not ntasks:
            return self.over(0)
        if tpb:
            return self[-(-ntasks // tpb), tpb, stream, sharedmem]
        launch = self.over(ntasks)
        return self[(*launch._shape[:2], stream, sharedmem)] if stream or sharedmem else launch

    def specialize(self, *args: object) -> "Dispatcher":
        return self

    @property
    def signatures(self) -> list[object]:
        return [*self.overloads]

    @property
    def overloads(self) -> dict[object, "Overload"]:
        """For the signatures that it was given; or else for the types that it was launched with."""
        stated: dict[object, Sequence[Type]] = {
            args: [*filter(None, (type_named_by(signatures.pattern_for(x)) for x in args))]
            for args in self._stated
        }
        found = stated or {given.types: given.types for _, given in self._variants}
        return {key: Overload(self, tuple(each)) for key, each in found.items()}


class Overload(Partial):
    """A kernel under one of its signatures."""

    def __init__(self, kernel: Dispatcher, args: tuple[Type, ...]) -> None:
        self._kernel, self._args = kernel, args

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        from tenorite.runtime import devices

        arrays = [each for each in leaves(AggregateType(self._args)) if isinstance(each, ArrayType)]
        self._kernel._take_values()
        device = devices.current()
        built = self._kernel._variant(
            device, Specialisation(self._args, (ArrayHints(),) * len(arrays))
        )
        shape = LaunchConfig((1, 1, 1), block_shape(blockdim), dynsmemsize)
        return built.resources(shape).blocks * device.multiprocessors


def best_fit(function: Jitted, given: Sequence[Type]) -> tuple[types.Signature, tuple[Type, ...]]:
    """The first signature that converts fewest numbers, and the types that they take."""
    fits = []
    for each in function._signatures:
        with suppress(Mismatch):
            pairs = zip(map(signatures.pattern_for, each.args), given, strict=True)
            fitted = tuple(match_annotation(pattern, of, {}) for pattern, of in pairs)
            old, new = ([*map(_sized, leaves(AggregateType(tuple(x))))] for x in (given, fitted))
            if len(old) == len(new):
                fits.append((sum(a != b for a, b in zip(old, new, strict=True)), each, fitted))
    if not fits:
        raise LaunchError(
            f"{function.py_func.__name__} has no signature for ({', '.join(map(str, given))}); "
            f"it has {', '.join(map(str, function._stated))}"
        )
    return min(fits, key=lambda each: each[0])[1:]


def _sized(leaf: Any) -> object:
    return getattr(leaf, "sized", leaf)


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Make a function a kernel; or, with `device=True`, a function that kernels call."""
    for name in options.keys() - {*_OPTIONS, *_WITHOUT_EFFECT}:
        if name not in ("link", "extensions") or options[name]:
            raise lacking("cuda.jit", name, (*_OPTIONS, *_WITHOUT_EFFECT), TypeError)
    is_listed = isinstance(func_or_sig, list)
    is_bare = not (func_or_sig is None or is_listed or signatures.is_signature(func_or_sig))
    stated = func_or_sig if is_listed else [] if is_bare or func_or_sig is None else [func_or_sig]
    read, chosen = [*map(signatures.read, stated)], _options(**options)

    def decorate(function: Any) -> Jitted:
        if not device:
            return Dispatcher(function, chosen, read)
        return DeviceFunction(function, read, options.get("inline") in (True, "always"))

    return decorate(func_or_sig) if is_bare else decorate


def _options(
    fastmath: Any = False,
    debug: Any = False,
    boundscheck: Any = False,
    lineinfo: Any = False,
    max_registers: int | None = None,
    launch_bounds: Any = None,
    **without_effect: object,
) -> Options:
    if launch_bounds:
        threads, blocks, *_ = (
            (*launch_bounds, 1) if isinstance(launch_bounds, tuple) else (launch_bounds, 1)
        )
        room = 65536 // (32 * math.ceil(threads / 32) * blocks) // 8 * 8
        max_registers = min(room, max_registers or room)
    return NumbaOptions(
        checks=bool(debug or boundscheck),
        # With only some of LLVM's flags, the exact result is one that they allow.
        fastmath="fast" in fastmath if isinstance(fastmath, set | dict) else bool(fastmath),
        lineinfo=bool(debug or lineinfo),
        max_registers=min(max(max_registers, REGISTERS[0]), REGISTERS[-1])
        if max_registers
        else None,
    )
