"""Compiles the engine, and kernels that call it, and loads them into this process."""

import ctypes
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any

import llvmlite.binding as llvm
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr

from tenorite import forks, pipeline
from tenorite.cache import store, toolchain
from tenorite.codegen.export import export
from tenorite.codegen.host_target import Host, this_host
from tenorite.codegen.nvptx.backends import LLVMLITE
from tenorite.dialects import mir
from tenorite.errors import DriverError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.hooks import LanguageHooks
from tenorite.frontend.core.values import NONE, Dynamic, Value
from tenorite.frontend.module_builder import ModuleBuilder
from tenorite.frontend.semantics.operators import binary
from tenorite.simulator.engine import (
    atomics,
    convergence,
    loops,
    matrices,
    memory,
    native,
    scheduler,
    state,
)
from tenorite.types.core import INT, Static

_ENTRY_POINTS = atomics, convergence, loops, matrices, memory, scheduler
"""Importing these reaches every routine."""
_KERNELS_PER_ENGINE = 256
_CONVERSIONS = "__extendhfsf2", "__truncsfhf2", "__truncdfhf2", "__truncsfbf2", "__truncdfbf2"
"""The functions of `halves.ll`. Some hosts have their own, which pass a half in other registers."""

# llvmlite holds this during each call, and a child could not use what such a call left half done.
forks.awaited(llvm.ffi.lib._lock._lock)


def returns_a_word(function: Callable[..., object]) -> bool:
    return function.__annotations__["return"] is not None


def _arity(function: Callable[..., object]) -> int:
    return len(inspect.signature(function).parameters)


class _Native(LanguageHooks):
    """Gives `engine/native.py` its meaning."""

    def call(
        self, e: Emitter, function: object, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value | None:
        if not callable(function) or function not in (*native.ROUTINES, *native.EXTERNALS):
            return None
        words = [e.materialise(e.cast(each, INT)).ssa for each in args]
        results = [mir.INDEX] * returns_a_word(function)
        call = e.emit(mir.CallOp, words, results, callee=SymbolRefAttr(native.symbol_of(function)))
        if not results:
            return NONE
        word = Dynamic(call.results[0], INT)
        return e.truth(word) if function.__annotations__["return"] is bool else word

    def _address(self, e: Emitter, holder: Value, name: str) -> Value | None:
        if isinstance(holder, Static) and holder.value is state.sim:
            holder = e.call(native.simulation)
        if not isinstance(holder, Dynamic) or name not in native.OFFSETS:
            return None
        return binary(e, "+", holder, Static(native.OFFSETS[name]))

    def field(self, e: Emitter, holder: Value, name: str) -> Value | None:
        address = self._address(e, holder, name)
        return address and e.call(native.peek, address, Static(native.WORD))

    def set_field(self, e: Emitter, holder: Value, name: str, value: Value) -> bool:
        if address := self._address(e, holder, name):
            e.call(native.poke, address, Static(native.WORD), value)
        return address is not None


def engine_module() -> ModuleOp:
    """The engine, at the mir stage."""
    program = ModuleBuilder(extension=_Native())
    for each in native.ROUTINES:
        program.add_routine(native.symbol_of(each), each, returns_a_word(each))
    module = program.module()
    for each in native.EXTERNALS:
        signature = [mir.INDEX] * _arity(each), [mir.INDEX] * returns_a_word(each)
        module.body.block.add_op(
            mir.FuncOp.declare(native.symbol_of(each), *signature, module.location)
        )
    return module


def _engine_text() -> list[str]:
    files = resources.files(__package__)
    support = [files.joinpath(name).read_text("ascii") for name in ("support.ll", "halves.ll")]
    return [export(pipeline.lower(engine_module())), *support]


def _kept(host: Host, key: str, texts: Callable[[], list[str]]) -> bytes:
    """An object file, from the disk cache if it is there."""
    name = f"{store.digest(toolchain.compiler(), host, key)}.object"
    if (code := store.read(name)) is None:
        store.write(name, code := LLVMLITE.for_host(host, texts()))
    return code


@cache
def _engine_code(host: Host) -> bytes:
    return _kept(host, "", _engine_text)


class Engine:
    """Only one launch can use it at a time."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._host = this_host()
        # ORC, because MCJIT crashes on a symbol that it cannot find.
        self._jit = llvm.create_lljit_compiler(use_jit_link=self._host.has_jitlink)
        self.loaded = 0
        symbols = ["sim_attach", *_CONVERSIONS, *map(native.symbol_of, native.ROUTINES)]
        self._library = self._link(
            "engine", llvm.JITLibraryBuilder(), symbols, _engine_code(self._host)
        )
        word = ctypes.c_int64
        self.attach = ctypes.CFUNCTYPE(None, word)(self._library["sim_attach"])
        self.advance = ctypes.CFUNCTYPE(word, word)(self._library["sim_advance"])
        self.clean_up = ctypes.CFUNCTYPE(None)(self._library["sim_clean_up"])

    def load(self, module: ModuleOp, symbol: str) -> Any:
        """A kernel's library: index it by the symbol for an address. It lasts as long as this."""
        self.loaded += 1
        builder = llvm.JITLibraryBuilder().add_jit_library("engine")
        for name in _CONVERSIONS:
            builder.import_symbol(name, self._library[name])
        text = export(module)
        code = _kept(self._host, text, lambda: [text])
        return self._link(f"kernel{self.loaded}", builder, [symbol], code)

    def _link(self, name: str, builder: Any, symbols: Sequence[str], code: bytes) -> Any:
        builder.add_object_img(code).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        try:
            return builder.link(self._jit, name)
        except RuntimeError as error:
            raise DriverError(
                f"the simulator cannot load its code on this machine: {error}"
            ) from None


_latest_engine = cache(Engine)


def engine() -> Engine:
    """Return the engine for a new kernel, which must keep it alive.

    llvmlite frees a kernel's code, but keeps some kilobytes for it until the whole JIT is freed.
    So each engine takes only so many kernels, and goes when the last of them does.
    """
    if _latest_engine().loaded >= _KERNELS_PER_ENGINE:
        _latest_engine.cache_clear()
    return _latest_engine()
