"""The fast way to launch: a function, written for one launch that has been made, that repeats it.

It decides nothing itself. If a call has the same key, it sends the new values to the kernel that
the full path chose. If not, or if anything is unusual, it leaves the call to that path.
"""

import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import CodeType
from typing import Any, NamedTuple

from tenorite.abi.packing import ParamPacker
from tenorite.capture.snapshots import Bindings
from tenorite.jit import tables
from tenorite.jit.binding import Arguments
from tenorite.jit.fast_launch.binder import Binder, OtherForm, listed
from tenorite.jit.launch import Launch, Launcher
from tenorite.runtime import devices, streams, torch_private
from tenorite.runtime.cuda.kernel import GpuKernel
from tenorite.runtime.interop import torch_autograd
from tenorite.runtime.interop.operands import DeviceArrayBase
from tenorite.types.core import identity

_MOST_FORMS, _MOST_OF_A_FORM = 64, 1024

_KEY_OF = """
def made(args, kwargs):
    {reads}
    return ({key})
"""

# `way` says how far it got: 1, another key; 2, a kernel that is out of date; 3, something unusual.
_SHORTCUT = """
def made(launch, /, *args, **kwargs):
    way = 1
    try:
        {reads}
        if {same}:
            way = 2
            if {holds}:
                way = 3
                {copies}
                queue = default
                if fast_path_blockers or current_scope() or launch._stream is not None:
                    queue = plain_queue(gpu, launch._stream)
                stream = {stream}
                if not (claim.value or {unusual}):
                    buffer, arguments = taken = spare.pop() if spare else new_buffer()
                    fill(buffer, 0, launch._grid, block, stream, tail, {flat})
                    {maps}
                    way = 0
    except Exception:
        pass
    if way:
        return launch._search(args, kwargs) if way == 1 else launch._launch(args, kwargs, way == 2)
    {requirement}
    {bump}
    {before}
    if attempt(*arguments):
        insist(arguments)
    spare.append(taken)
    {after}
"""


class _Known(NamedTuple):
    key_of: Callable[[Sequence[object], Mapping[str, object]], tuple[object, ...]]
    shortcuts: dict[object, Launcher]


class LauncherCache:
    """One kernel's."""

    def __init__(self) -> None:
        self._forms: dict[object, _Known] = {}

    def find(
        self, launch: Launch, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Launcher | None:
        for known in tuple(self._forms.values()):
            try:
                return known.shortcuts[launch._key, known.key_of(args, kwargs)]
            except Exception:
                continue
        return None

    def learn(
        self,
        launch: Launch,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        arguments: Arguments,
        kernel: GpuKernel,
    ) -> Launcher | None:
        """Remember a launch that the full path has made."""
        if arguments.transfers or launch._shape.cooperative or kernel.interface.cooperative:
            return None
        try:
            form = Binder(launch._kernel._parameters, arguments, len(args), tuple(kwargs))
            known = self._known(form)
            hash(key := known.key_of(args, kwargs))
        except (OtherForm, TypeError, ValueError):  # the last is for a tensor under a torch mode
            return None
        hidden = form.add_hidden(sum(table.is_passed for table in kernel.guards.tables))
        packer = ParamPacker(kernel.packer.types, joined=form.ours)
        if len(form.flat) != packer.count:  # a real number has become a complex one
            return None
        if any(each.stream for each in arguments.arrays):
            kernel.keep_loaded()
        if len(known.shortcuts) >= _MOST_OF_A_FORM:
            known.shortcuts.clear()
        form.constant(arguments.given)  # which keeps alive what the key has the `id` of
        made = known.shortcuts[launch._key, key] = _shortcut(
            form, key, launch, kernel, packer, hidden, arguments
        )
        return made

    def _known(self, form: Binder) -> _Known:
        source = _KEY_OF.format(reads=_lines(form.reads, 1), key=listed(form.key))
        name = source, *map(identity, form.constants.values())
        if (known := self._forms.get(name)) is None:
            if len(self._forms) >= _MOST_FORMS:
                self._forms.clear()
            known = self._forms[name] = _Known(_made(source, form.constants | form.memos), {})
        return known


def _shortcut(
    form: Binder,
    key: Sequence[object],
    launch: Launch,
    kernel: GpuKernel,
    packer: ParamPacker,
    hidden: Sequence[str],
    arguments: Arguments,
) -> Launcher:
    gpu, launcher = kernel.gpu, kernel.driver_launch(launch._shape)
    fill = struct.Struct(f"={launcher.head()}{packer.format}").pack_into
    requirement, owners = launch._kernel._requirement, [*form.streams.values()]
    # No stream may have to wait for an owner's, or be one whose capture the arrays do not show.
    unusual = [f"stream != {each}" for each in owners]
    if "torch" not in form.streams:
        unusual.append("gpu.torch_stream() and gpu.captured_queue()")
    if "cupy" not in form.streams:
        unusual.append("'cupy' in modules and gpu.cupy_stream().ptr and gpu.captured_queue()")
    unusual += (f"{name} is None" for name in hidden)
    written = [name for at, name in form.tensors.items() if kernel.interface.written[at]]
    if form.tensors:
        requires_grad = any(arguments.arrays[at].tensor.requires_grad for at in form.tensors)
        unusual += torch_autograd.fast_path_tests(form.constant, bool(written) and requires_grad)
    bump = ""
    if written:
        bump = f"{form.constant(torch_private.functions().bump_versions)}(({listed(written)}))"
    follows = owners and not form.ours
    source = _SHORTCUT.format(
        reads=_lines(form.reads, 2),
        same=" and ".join(_same(form, *pair) for pair in zip(form.key, key, strict=True)),
        **_guards(form, kernel, hidden),
        bump=bump,
        stream=f"{owners[0]} if queue is default else queue.handle" if follows else "queue.handle",
        unusual=" or ".join(unusual),
        requirement=f"check(({listed(form.values)}))" if requirement else "",
        maps="fill_maps(buffer)" if kernel.interface.tensor_maps else "",
        flat=listed(form.flat),
        **_claims(form, kernel.interface.written),
    )
    scope = {
        "fast_path_blockers": devices.fast_path_blockers,
        "current_scope": streams.current_scope,
        "plain_queue": streams.plain_queue,
        "kernel": kernel,
        "modules": sys.modules,
        "check": requirement and requirement.check,
        "gpu": gpu,
        "default": gpu.default,
        "claim": gpu.failures.claim,
        "fill": partial(_fill_narrow, fill, packer) if packer.has_narrow else fill,
    }
    for name in ("spare", "new_buffer", "block", "tail", "fill_maps", "attempt", "insist"):
        scope[name] = getattr(launcher, name)
    made: Launcher = _made(source, form.constants | form.memos | scope)
    torch_private.hide_from_compiler(made)
    return made


def _guards(form: Binder, kernel: GpuKernel, hidden: Sequence[str]) -> dict[str, str]:
    """Write the test of the kernel's guards, and the lines that find its hidden arguments."""
    guards, name = kernel.guards, form.constant
    quick, check = guards.as_test(name), name(guards.check)
    if not hidden:
        return {"holds": f"{quick} or {check}()", "copies": ""}
    find, copies = name(tables.current_copy), name(kernel.table_copies)
    arrays = [name(table.value) for table in guards.tables if table.is_passed]
    lines = [
        f"{variable} = {find}({copies}, {index}, bindings({array}))"
        for index, (variable, array) in enumerate(zip(hidden, arrays, strict=True))
    ]
    holds = f"(bindings := {name(Bindings())} if {quick} else {check}())"
    return {"holds": holds, "copies": _lines(lines, 4)}


def _same(form: Binder, expression: str, value: object) -> str:
    if value is False:
        return f"not ({expression})"
    return f"({expression}) {'is' if type(value) is object else '=='} {form.constant(value)}"


def _claims(form: Binder, written: Sequence[bool]) -> dict[str, str]:
    if not form.ours:
        return {"before": "", "after": ""}
    arrays = [(name, written[at]) for at, name in form.ours.items()]
    new = " or ".join(f"{name}.{_SEEN[writes]} is not epoch" for name, writes in arrays)
    pairs = listed([f"({name}, {writes})" for name, writes in arrays])
    claim = f"{form.constant(_claim)}(gpu, queue, {pairs})"
    before = ["epoch = queue.epoch", f"if {new}: epoch = {claim}"]
    return {"before": _lines(before, 1), "after": f"if queue.epoch is not epoch: {claim}"}


_SEEN = "_read_in", "_written_in"


def _claim(gpu: Any, queue: Any, *arrays: tuple[DeviceArrayBase, bool]) -> object:
    spans = [(each._memory, each._low, each._high, writes) for each, writes in arrays]
    with gpu.context.current():
        epoch = gpu.order.claim(queue, spans)
    for each, writes in arrays:
        setattr(each, _SEEN[writes], epoch)
    return epoch


def _fill_narrow(fill: Callable[..., None], packer: ParamPacker, *values: Any) -> None:
    buffer, offset, grid, block, stream, tail, *flat = values
    fill(buffer, offset, grid, block, stream, tail, *packer.narrowed(flat))


def _lines(lines: Sequence[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)


def _made(source: str, constants: Mapping[str, object]) -> Any:
    exec(_compiled(source), scope := dict(constants))
    made: Any = scope.pop("made")
    # Its own copy of the code, as the interpreter tunes that to the globals.
    made.__code__ = made.__code__.replace()
    return made


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<tenorite shortcut>", "exec")
