"""Tenorite compiles plain Python functions to NVIDIA GPU kernels.

Each public name is imported on first use, so `import tenorite` is fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# These small modules cannot wait. They must see the program's later imports and calls of `exec`,
# the strings that it is running now, and `math` before anyone patches it.
import_module("tenorite.capture.string_sources")
import_module("tenorite.capture.early_sources")
import_module("tenorite.capture.file_sources")
import_module("tenorite.capture.unpatched")
import_module("tenorite.forks")  # a fork must wait for any lazy import that is under way

if TYPE_CHECKING:
    from tenorite import ops
    from tenorite.arrays.device_array import (
        DeviceArray,
        empty,
        memory_usage,
        pinned,
        release_memory,
        to_device,
        zeros,
    )
    from tenorite.errors import (
        BarrierError,
        CompileError,
        CompilerCrash,
        DriverError,
        KernelError,
        LaunchError,
        NoGpuError,
        OutOfMemoryError,
        RaceError,
        ShapeError,
        TenoriteError,
        UninitializedError,
    )
    from tenorite.jit.aot import compile
    from tenorite.jit.cuda_module import CudaModule
    from tenorite.jit.duals import Dual
    from tenorite.jit.from_source import from_source
    from tenorite.jit.graphs import Graph
    from tenorite.jit.ir_module import load_ir
    from tenorite.jit.kernel import kernel
    from tenorite.jit.tile_kernel import TileKernel, tile_kernel
    from tenorite.lang import atomic, block, fast, random, warp
    from tenorite.lang.arrays import (
        Array,
        Array2,
        Array3,
        Array4,
        Disjoint,
        dynamic_shared,
        load,
        local,
        shared,
        store,
    )
    from tenorite.lang.control import Const, asm, comptime, static_assert, unchecked, unroll
    from tenorite.lang.derivatives import custom_gradient, grad, jvp, stop_gradient, value_and_grad
    from tenorite.lang.numbers import bitcast, byte_perm, cdiv, clz, fma, popcount, rsqrt, saturate
    from tenorite.lang.scalars import c64, c128, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
    from tenorite.lang.small_floats import bf16, f8e4m3fn, f8e5m2
    from tenorite.lang.tensor import async_copy, cluster, mbarrier, mma, tma, wgmma
    from tenorite.lang.tensor.tiles import Tile, swizzled
    from tenorite.lang.threads import (
        barrier,
        block_dim,
        block_idx,
        clock,
        fence,
        global_dim,
        global_idx,
        global_timer,
        grid_barrier,
        grid_dim,
        thread_idx,
    )
    from tenorite.lang.tiles import span, spans, threads
    from tenorite.lang.vector import Vector
    from tenorite.lang.windows import im2col
    from tenorite.runtime.devices import use_device
    from tenorite.runtime.streams import Event, Stream, synchronize
    from tenorite.tuning import autotune

_LAZY_NAMES = {
    "errors": """BarrierError CompileError CompilerCrash DriverError KernelError LaunchError
        NoGpuError OutOfMemoryError RaceError ShapeError TenoriteError UninitializedError""",
    "lang.arrays": "Array Array2 Array3 Array4 Disjoint dynamic_shared load local shared store",
    "lang.control": "Const asm comptime static_assert unchecked unroll",
    "lang.derivatives": "custom_gradient grad jvp stop_gradient value_and_grad",
    "lang.numbers": "bitcast byte_perm cdiv clz fma popcount rsqrt saturate",
    "lang.scalars": "c64 c128 f16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64",
    "lang.small_floats": "bf16 f8e4m3fn f8e5m2",
    "lang.tensor.tiles": "Tile swizzled",
    "lang.threads": """barrier block_dim block_idx clock fence global_dim global_idx global_timer
        grid_barrier grid_dim thread_idx""",
    "lang.tiles": "span spans threads",
    "lang.windows": "im2col",
    "lang.vector": "Vector",
    "arrays.device_array": "DeviceArray empty memory_usage pinned release_memory to_device zeros",
    "jit.aot": "compile",
    "jit.duals": "Dual",
    "jit.from_source": "from_source",
    "jit.cuda_module": "CudaModule",
    "runtime.devices": "use_device",
    "jit.graphs": "Graph",
    "jit.ir_module": "load_ir",
    "jit.kernel": "kernel",
    "jit.tile_kernel": "TileKernel tile_kernel",
    "tuning": "autotune",
    "runtime.streams": "Event Stream synchronize",
}
"""The public classes, functions and constants, by the module that defines them."""
_LAZY_MODULES = {
    "tenorite": "ops",
    "tenorite.lang": "atomic block fast random warp",
    "tenorite.lang.tensor": "async_copy cluster mbarrier mma tma wgmma",
}
"""The public names that are modules, by their parent package."""

__all__ = [
    "Array",
    "Array2",
    "Array3",
    "Array4",
    "BarrierError",
    "CompileError",
    "CompilerCrash",
    "Const",
    "CudaModule",
    "DeviceArray",
    "Disjoint",
    "DriverError",
    "Dual",
    "Event",
    "Graph",
    "KernelError",
    "LaunchError",
    "NoGpuError",
    "OutOfMemoryError",
    "RaceError",
    "ShapeError",
    "Stream",
    "TenoriteError",
    "Tile",
    "TileKernel",
    "UninitializedError",
    "Vector",
    "asm",
    "async_copy",
    "atomic",
    "autotune",
    "barrier",
    "bf16",
    "bitcast",
    "block",
    "block_dim",
    "block_idx",
    "byte_perm",
    "c64",
    "c128",
    "cdiv",
    "clock",
    "cluster",
    "clz",
    "compile",
    "comptime",
    "custom_gradient",
    "dynamic_shared",
    "empty",
    "f8e4m3fn",
    "f8e5m2",
    "f16",
    "f32",
    "f64",
    "fast",
    "fence",
    "fma",
    "from_source",
    "global_dim",
    "global_idx",
    "global_timer",
    "grad",
    "grid_barrier",
    "grid_dim",
    "i8",
    "i16",
    "i32",
    "i64",
    "im2col",
    "jvp",
    "kernel",
    "load",
    "load_ir",
    "local",
    "mbarrier",
    "memory_usage",
    "mma",
    "ops",
    "pinned",
    "popcount",
    "random",
    "release_memory",
    "rsqrt",
    "saturate",
    "shared",
    "span",
    "spans",
    "static_assert",
    "stop_gradient",
    "store",
    "swizzled",
    "synchronize",
    "thread_idx",
    "threads",
    "tile_kernel",
    "tma",
    "to_device",
    "u8",
    "u16",
    "u32",
    "u64",
    "unchecked",
    "unroll",
    "use_device",
    "value_and_grad",
    "warp",
    "wgmma",
    "zeros",
]

if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any name

    def __getattr__(name: str) -> object:
        for module_name, names in _LAZY_NAMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(f"tenorite.{module_name}"), name)
                return value
        for package, names in _LAZY_MODULES.items():
            if name in names.split():
                globals()[name] = module = import_module(f"{package}.{name}")
                return module
        raise AttributeError(f"module 'tenorite' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
