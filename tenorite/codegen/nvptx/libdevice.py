"""Links NVIDIA's math library into a module. This runs in the LLVM worker."""

from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from tenorite.codegen.nvptx.targets import LIBDEVICE_PREFIX
from tenorite.errors import CompileError, DriverError
from tenorite.toolkit.remedies import how_to_get


@cache
def _library() -> llvm.ModuleRef:
    try:
        from cuda.pathfinder import find_bitcode_lib

        path = Path(find_bitcode_lib("device"))
    except (ImportError, RuntimeError) as error:
        remedy = how_to_get("pip install nvidia-nvvm cuda-pathfinder")
        raise DriverError(
            f"math functions need NVIDIA's libdevice, which was not found; {remedy}"
        ) from error
    library = llvm.parse_bitcode(path.read_bytes())
    # Then the linker takes only what is used: 0.1 s a kernel in place of 2.
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"
    return library


@cache
def _slice(name: str, triple: str, layout: str) -> bytes:
    """Return the bitcode of one function and what it needs, which links fifty times faster."""
    library = _library()
    library.triple, library.data_layout = triple, layout
    try:
        signature = str(library.get_function(name).global_value_type)
    except NameError:
        raise CompileError(f"libdevice has no function {name}") from None
    result, _, inputs = signature.partition(" (")
    module = llvm.parse_assembly(f"declare {result} @{name}({inputs}")
    module.triple, module.data_layout = triple, layout
    module.link_in(library, preserve=True)
    with module:
        return bytes(module.as_bitcode())


def link(module: llvm.ModuleRef, context: llvm.ContextRef) -> None:
    names = [each.name for each in module.functions if each.is_declaration]
    own = {each.name for each in module.functions if not each.is_declaration}
    for name in names:
        if name.startswith(LIBDEVICE_PREFIX):
            bitcode = _slice(name, module.triple, module.data_layout)
            module.link_in(llvm.parse_bitcode(bitcode, context))
    for function in module.functions:
        if not function.is_declaration and function.name not in own:
            function.linkage = "internal"
