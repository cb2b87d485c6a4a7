"""Links NVIDIA's math library into a module. This runs in the LLVM worker."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from tenorite.codegen.nvptx.targets import LIBDEVICE_PREFIX, SHORT_FUNCTIONS
from tenorite.errors import CompileError, DriverError
from tenorite.toolkit.remedies import install_advice

_COMMON = [
    f"{LIBDEVICE_PREFIX}{name}{suffix}"
    for name in "exp exp2 expm1 log log2 log1p pow rsqrt sin cos tanh erf".split()
    for suffix in ("f", "")
]
"""Taking anything out of the library copies all of it, so these are taken out together."""
_SHORT = re.compile(rf"^declare float @({'|'.join(SHORT_FUNCTIONS)})\(.*", re.M)


def define_short_functions(ir: str) -> str:
    """Define the shortest functions in a module's text, as loading the library is slow."""

    def define(declaration: re.Match[str]) -> str:
        head = f"define internal float @{declaration[1]}(float %x) alwaysinline"
        return "\n  ".join([head + " {", *SHORT_FUNCTIONS[declaration[1]], "ret float %result\n}"])

    return _SHORT.sub(define, ir)


@cache
def _library() -> llvm.ModuleRef:
    try:
        from cuda.pathfinder import find_bitcode_lib

        path = Path(find_bitcode_lib("device"))
    except (ImportError, RuntimeError) as error:
        remedy = install_advice("pip install nvidia-nvvm cuda-pathfinder")
        raise DriverError(
            f"math functions need NVIDIA's libdevice, which was not found; {remedy}"
        ) from error
    library = llvm.parse_bitcode(path.read_bytes())
    # With this linkage the linker takes only what is used, in 0.1 s instead of 2 s.
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"
    return library


def _extract(
    library: llvm.ModuleRef, names: Iterable[str], triple: str, layout: str
) -> llvm.ModuleRef:
    """Return a module with some of a library's functions, and their callees."""
    library.triple, library.data_layout = triple, layout
    declarations = []
    for name in names:
        try:
            signature = str(library.get_function(name).global_value_type)
        except NameError:
            raise CompileError(f"libdevice has no function {name}") from None
        result, _, inputs = signature.partition(" (")
        declarations.append(f"declare {result} @{name}({inputs}")
    module = llvm.parse_assembly("\n".join(declarations))
    module.triple, module.data_layout = triple, layout
    module.link_in(library, preserve=True)
    return module


@cache
def _common_library(triple: str, layout: str) -> llvm.ModuleRef:
    return _extract(_library(), _COMMON, triple, layout)


@cache
def _function_bitcode(name: str, triple: str, layout: str) -> bytes:
    """Return the bitcode of one function and its callees, which links fifty times faster."""
    library = _common_library(triple, layout) if name in _COMMON else _library()
    with _extract(library, [name], triple, layout) as module:
        return bytes(module.as_bitcode())


def link(module: llvm.ModuleRef, context: llvm.ContextRef) -> None:
    """Link in the libdevice functions that the module declares, with internal linkage."""
    declared = [fn.name for fn in module.functions if fn.is_declaration]
    defined = {fn.name for fn in module.functions if not fn.is_declaration}
    for name in declared:
        if name.startswith(LIBDEVICE_PREFIX):
            bitcode = _function_bitcode(name, module.triple, module.data_layout)
            module.link_in(llvm.parse_bitcode(bitcode, context))
    for function in module.functions:
        if not function.is_declaration and function.name not in defined:
            function.linkage = "internal"
