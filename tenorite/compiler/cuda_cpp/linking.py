"""Links a Python kernel with the `__device__` functions that it calls.

nvJitLink accepts clashing symbols and wrong prototypes, and links a wrong program. So each input
exposes only the symbols that we have named, and prototypes are checked here.
"""

import re
from collections.abc import Collection, Sequence

from tenorite.compiler.cuda_cpp import parameters
from tenorite.errors import CompileError
from tenorite.toolkit import nvjitlink
from tenorite.types.core import Scalar
from tenorite.types.device_function import DeviceFunction, abi_type

_LINKAGE = re.compile(r"(?<![\w$])\.(?:visible|weak|common)\s+([^;{]*)")


def link_externals(ptx: str, functions: Collection[DeviceFunction], arch: str) -> bytes:
    """Return a cubin of a kernel's PTX and the functions that it calls."""
    by_library: dict[str, list[DeviceFunction]] = {}
    for function in functions:
        by_library.setdefault(function.library.digest, []).append(function)
    parts = [("kernel", ptx)]
    for group in by_library.values():
        parts.append(
            (
                group[0].library.file,
                _hide_other_symbols(group[0].library.ptx_defining(arch, group), group),
            )
        )
    return nvjitlink.link(parts, arch)


def _hide_other_symbols(ptx: str, functions: Sequence[DeviceFunction]) -> str:
    symbols = {function.symbol for function in functions}

    def hide(match: re.Match[str]) -> str:
        is_ours = symbols.intersection(re.findall(r"\w+", match[1]))
        return f".visible {match[1]}" if is_ours else match[1]

    return _LINKAGE.sub(hide, parameters.without_comments(ptx))


def check_prototype(ptx: str, file: str, function: DeviceFunction) -> None:
    """Raise unless the Python declaration of a function matches its prototype in PTX."""
    if (prototype := parameters.prototype_in_ptx(ptx, function.name)) is None:
        raise CompileError(f"{file} has no visible function named {function.name!r}")
    declared = [function.result] if function.result else [], function.parameters.values()
    for slots, types in zip(prototype, declared, strict=True):
        if len(slots) != len(types) or not all(map(_slot_accepts, slots, types)):
            results, inputs = (", ".join(map(str, part)) or "nothing" for part in prototype)
            raise CompileError(
                f"{function.name} in {file} takes {inputs}, and gives {results}",
                f"annotate {function.__name__} to match",
            )


def _slot_accepts(slot: parameters.ParameterSlot, declared: object) -> bool:
    if not isinstance(declared, Scalar):
        return slot.size == 8 and "p" in slot.kinds
    return slot.size == abi_type(declared).size and "if"[declared.is_float] in slot.kinds
