"""Puts a shortcut through machine code in front of a hot launcher whose arrays are all tensors.

The shortcut makes the launcher's tests, but leaves those of the tensors to tensors.ll, which makes
them as it packs each one, and bumps their versions. Any call that it does not launch goes on to the
launcher.
"""

import re
import struct
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tenorite.jit.fast_launch import native, sender
from tenorite.jit.fast_launch.binder import LaunchBinder, comma_list
from tenorite.runtime import torch_private
from tenorite.runtime.cuda.kernel import GpuKernel
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.launch_config import LaunchConfig

# `send` is outside the `try`, as nothing may repeat a launch that has been made. The positional
# arguments are named, which is quicker than unpacking them, and those that a call lacks are ABSENT.
_SHORTCUT = """
def generated(launch, {positional}/, *surplus, **kwargs):
    try:
        {reads}
        if not ({tests}):
            raise StructureMismatch
        {check_requirement}
        {pack}
    except Exception:  # the launcher meets it again
        pass
    else:
        if stream is torch_stream:
            if not send(launch.packed_grid, stream, parameters, {tensors}):
                return
        else:
            order(gpu, torch_stream, stream)
            if not send(launch.packed_grid, stream, parameters, {tensors}):
                return order(gpu, stream, torch_stream)
    launcher(launch, *[arg for arg in ({positional}) if arg is not ABSENT], *surplus, **kwargs)
"""
_ABSENT = object()
_CHOOSE_STREAM = """\
stream = torch_stream = {current_stream}({ordinal})
        if launch.stream is not None and launch.stream != stream or fast_path_blockers \
or current_scope():
            if (chosen := chosen_stream(gpu, launch.stream, stream)) != stream:
                if chosen is None or is_any_captured(gpu, chosen, stream):
                    raise StructureMismatch
                stream = chosen"""


def is_possible(binder: LaunchBinder, kernel: GpuKernel, arrays: Sequence[ArrayArg]) -> bool:
    if len(binder.tensors) != len(arrays) or kernel.interface.tensor_maps:
        return False
    return all(type(array.tensor) in _plain_classes() and array.layout.size for array in arrays)


def _plain_classes() -> tuple[type, type]:
    """Return the classes that cannot override `data_ptr`, which DLPack's table would not call."""
    torch = torch_private.torch_module()
    return torch.Tensor, torch.nn.Parameter


class SharedCode(NamedTuple):
    """The parts of a launcher's code that its shortcut repeats."""

    unusual: Sequence[str]
    guards_hold: str
    check_requirement: str
    mode_test: str
    """The one of `unusual` that looks for a dispatch mode."""


def write(
    binder: LaunchBinder, key: Sequence[object], kernel: GpuKernel, shared: SharedCode
) -> str:
    """Write the shortcut of the launcher that has this key."""
    tested_natively = binder.tensor_variables("kind", "pointer")
    tests = [
        f"({expression})" if value is True else binder.equality_test(expression, value)
        for expression, value in zip(binder.key, key, strict=True)
        if tested_natively.isdisjoint(_names_in(expression))
    ]
    last, names = ["None", *binder.positional][-1], _names_in(" ".join(tests))
    current_stream = binder.constant(torch_private.functions().current_stream)
    reads = [f"if surplus or {last} is ABSENT: raise StructureMismatch", *binder.object_reads]
    for name in dict.fromkeys(binder.tensors.values()):
        needs_extents = f"{name}_packed" in names
        if needs_extents or shared.check_requirement:  # neither may see a tracer's tensor
            reads.append(f"if type({name}) not in plain_classes: raise StructureMismatch")
        if needs_extents:
            reads.append(f"{name}_packed = extents({name})")
    reads.append(_CHOOSE_STREAM.format(current_stream=current_stream, ordinal=kernel.gpu.ordinal))
    # The machine code looks for dispatch modes too, but a requirement must not run under one.
    mode_test = not shared.check_requirement and shared.mode_test
    is_unusual = " or ".join(test for test in shared.unusual if test != mode_test)
    return _SHORTCUT.format(
        positional=comma_list(binder.positional),
        reads="\n        ".join(reads),
        tests=" and ".join([*tests, f"not ({is_unusual})", f"({shared.guards_hold})"]),
        check_requirement=shared.check_requirement,
        pack=f"parameters = {_packing_code(binder, kernel)}",
        tensors=comma_list(binder.tensors.values()),
    )


def _packing_code(binder: LaunchBinder, kernel: GpuKernel) -> str:
    """Write the expression for the parameters, with blanks in the tensors' places."""
    if not binder.numbers:
        return "blank"
    blanks = dict.fromkeys(binder.tensor_variables("pointer"), "0")
    blanks |= dict.fromkeys(binder.tensor_variables("packed"), "b''")
    values = comma_list(blanks.get(value, value) for value in binder.flat)
    return f"pack({f'*narrowed([{values}]), ' if kernel.packer.has_narrow else values}suffix)"


def _names_in(expression: str) -> set[str]:
    return set(re.findall(r"\w+", expression))


def install(
    launcher: Any,
    make_code: Callable[[], CodeType],
    kernel: GpuKernel,
    config: LaunchConfig,
    *tensors: Any,
) -> None:
    """Make the shortcut take tensors like these, which have just passed the launcher's tests.

    The launcher's function gets the shortcut's code, so that all who hold it use that.
    """
    if not (code := native.LOADER.poll()):
        return
    offsets = [offset for offset, _ in kernel.packer.arrays]
    slots = sender.slots_like(offsets, tensors, kernel.interface.written)
    if not (slots and (send := (maker := sender.Sender(kernel, config)).native(slots))):
        return
    (scope := launcher.__globals__)["send"] = send
    in_python = FunctionType(launcher.__code__, scope)
    if scope.setdefault("launcher", in_python) is not in_python:  # it has its shortcut already
        return
    torch_private.hide_from_compiler(in_python)
    scope |= {
        "ABSENT": _ABSENT,
        "plain_classes": _plain_classes(),
        "extents": sender.extents_reader(code),
        "pack": struct.Struct(f"={kernel.packer.format}{len(maker.suffix)}s").pack,
        "suffix": maker.suffix,
        "blank": bytes(kernel.packer.size) + maker.suffix,
    }
    shortcut = make_code()
    launcher.__defaults__ = (_ABSENT,) * (shortcut.co_argcount - 1)
    launcher.__code__ = shortcut
