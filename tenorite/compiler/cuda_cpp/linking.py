"""Joins a Python kernel with the `__device__` functions that it calls.

nvJitLink lets clashing symbols and wrong prototypes through, and links a wrong program. So each
part shows it only symbols of ours, and prototypes are checked here.
"""

import re
from collections.abc import Collection, Sequence

from tenorite.compiler.cuda_cpp import parameters
from tenorite.errors import CompileError
from tenorite.toolkit import nvjitlink
from tenorite.types.core import Scalar
from tenorite.types.device_function import DeviceFunction, transport

_LINKAGE = re.compile(r"(?<![\w$])\.(?:visible|weak|common)\s+([^;{]*)")


def linked(ptx: str, functions: Collection[DeviceFunction], arch: str) -> bytes:
    """A cubin."""
    by_code: dict[str, list[DeviceFunction]] = {}
    for each in functions:
        by_code.setdefault(each.library.digest, []).append(each)
    parts = [("kernel", ptx)]
    for own in by_code.values():
        parts.append((own[0].library.file, _showing(own[0].library.defining(arch, own), own)))
    return nvjitlink.link(parts, arch)


def _showing(ptx: str, functions: Sequence[DeviceFunction]) -> str:
    symbols = {each.symbol for each in functions}

    def hide(found: re.Match[str]) -> str:
        is_ours = symbols.intersection(re.findall(r"\w+", found[1]))
        return f".visible {found[1]}" if is_ours else found[1]

    return _LINKAGE.sub(hide, parameters.without_comments(ptx))


def check_prototype(ptx: str, file: str, function: DeviceFunction) -> None:
    if (found := parameters.prototype_in_ptx(ptx, function.name)) is None:
        raise CompileError(f"{file} has no visible function named {function.name!r}")
    declared = [function.result] if function.result else [], function.parameters.values()
    for own, given in zip(found, declared, strict=True):
        if len(own) != len(given) or not all(map(_fits, own, given)):
            results, taken = (", ".join(map(str, each)) or "nothing" for each in found)
            raise CompileError(
                f"{function.name} in {file} takes {taken}, and gives {results}",
                f"annotate {function.__name__} to match",
            )


def _fits(slot: parameters.ParameterSlot, declared: object) -> bool:
    if not isinstance(declared, Scalar):
        return slot.size == 8 and "p" in slot.holds
    return slot.size == transport(declared).size and "if"[declared.is_float] in slot.holds
