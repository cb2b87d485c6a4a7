"""Links NVIDIA's math library into a module. This runs in the LLVM worker."""

from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from tenorite.codegen.targets import LIBDEVICE_PREFIX
from tenorite.errors import CompileError, DriverError


@cache
def _library() -> llvm.ModuleRef:
    try:
        from cuda.pathfinder import find_bitcode_lib

        path = Path(find_bitcode_lib("device"))
    except (ImportError, RuntimeError) as error:
        raise DriverError(
            "math functions need NVIDIA's libdevice, which was not found; "
            "install it with `pip install nvidia-nvvm cuda-pathfinder`"
        ) from error
    library = llvm.parse_bitcode(path.read_bytes())
    # Then the linker takes only what is used: 0.1 s a kernel in place of 2.
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"
    return library


@cache
def _slice(name: str, triple: str, layout: str) -> llvm.ModuleRef:
    """One function and what it needs. Linking this costs a fiftieth of linking the library."""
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
    return module


def link(module: llvm.ModuleRef) -> None:
    names = [each.name for each in module.functions if each.is_declaration]
    own = {each.name for each in module.functions if not each.is_declaration}
    for name in names:
        if name.startswith(LIBDEVICE_PREFIX):
            module.link_in(_slice(name, module.triple, module.data_layout), preserve=True)
    for function in module.functions:
        if not function.is_declaration and function.name not in own:
            function.linkage = "internal"
