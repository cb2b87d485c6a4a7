"""The fast way to launch: a function, written for one form of call, that repeats known launches.

It decides nothing itself. From a call it makes a key that holds all that the full path in
`launch.py` bases its choices on, and looks up what that path chose for an equal key. If it finds
nothing, or anything is unusual, it leaves the call to that path.
"""

import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from types import FunctionType, NoneType
from typing import Any, NamedTuple

from tenorite.lang.hosts import closure_of, parts_of
from tenorite.lang.kinds import Choice, Closure, Partial, Struct
from tenorite.lang.types import Scalar, Static, TupleType, complex_named_by, identity
from tenorite.runtime import streams
from tenorite.runtime.contracts import Requirement
from tenorite.runtime.device import Operand, Shape
from tenorite.runtime.foreign import libraries
from tenorite.runtime.gpu.kernel import GpuKernel
from tenorite.runtime.layout import Layout
from tenorite.runtime.operands import Resident, overlapping
from tenorite.runtime.parameters import Arguments, Nest, Parameters, constant

Shortcut = Callable[[Any, Sequence[object], Mapping[str, object]], bool | None]
"""True if it has launched; False if it knows the call, but must leave it; None if it does not."""

_MOST_FORMS, _MOST_PLANS, _MOST_PAIRED = 32, 1024, 8

_TEMPLATE = """
def key_of(launch, args, kwargs):
        {reads}
        return ({key}), [{flat}]

def shortcut(launch, args, kwargs):
    try:
        {reads}
        (gpu, context, claim, holds, spare, fill, block, tail, trailer, attempt, launcher,
            {flags} _) = plans[{key}]
        if not holds():
            return None
        if context.is_forked or claim.value or not (queue := plain_queue(gpu, launch._stream)):
            return False
        {streams}
        {requirement}
        buffer, arguments = taken = spare.pop() if spare else launcher.new_buffer()
        fill(buffer, 0, launch._grid, block, stream, tail, {flat} trailer)
    except Exception:
        return None
    {before}
    if attempt(*arguments):
        launcher.insist(arguments)
    spare.append(taken)
    {after}
    return True
"""


class _Unsupported(Exception):
    pass


class _Writer:
    """Makes the source. Nothing of the user's is in it: their names and values are constants."""

    def __init__(self) -> None:
        self.constants: dict[str, object] = {}
        self._reads: list[str] = []
        self._key, self._flat = ["launch._key"], list[str]()
        self._extents: list[tuple[str, str]] = []
        self._ours: list[tuple[str, int]] = []
        self._streams: dict[str, str] = {}

    def source(
        self,
        parameters: Parameters,
        arguments: Arguments,
        call: tuple[int, Sequence[str]],
        requirement: Requirement | None,
    ) -> str:
        count, keywords = call
        given = self._unpacked("args", count)
        self._guard(f"len(kwargs) != {len(keywords)}" if keywords else "kwargs")
        named = {name: self._let(f"kwargs[{self._constant(name)}]") for name in keywords}
        bound = parameters.signature.bind(*given, **named).arguments
        names = []
        for name, node, value in zip(
            parameters.names, arguments.nodes, arguments.values, strict=True
        ):
            found = bound.get(name) or self._constant(value)
            names.append(self._let(f"({_listed(found)})") if isinstance(found, tuple) else found)
            if parameters.is_constant(name) and not isinstance(node, Static):
                self._key.append(f"{self._constant(constant)}('', {names[-1]})")
            else:
                self._add(names[-1], node, value)
        if not self._extents:
            raise _Unsupported
        self._add_overlaps()
        check = requirement and f"{self._constant(requirement)}.check(({_listed(names)}))"
        flags = [f"w{n}" for n in range(len(self._extents))]
        return _TEMPLATE.format(
            streams=_lines(self._choose_stream(), 2),
            reads=_lines(self._reads, 2),
            key=_listed(self._key),
            flat=_listed(self._flat),
            flags=_listed(flags),
            requirement=check or "",
            **self._claims(),
        )

    def _constant(self, value: object) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def _let(self, expression: str) -> str:
        self._reads.append(f"{(name := f'v{len(self._reads)}')} = {expression}")
        return name

    def _unpacked(self, expression: str, count: int) -> list[str]:
        names = [f"v{len(self._reads)}_{n}" for n in range(count)]
        self._reads.append(f"({_listed(names)}) = {expression}")
        return names

    def _guard(self, wrong: str) -> None:
        self._reads.append(f"if {wrong}: return None")

    def _add(self, name: str, node: object, value: Any) -> None:
        self._guard(f"type({name}) is not {self._constant(type(value))}")
        match node:
            case Scalar():
                self._flat.append(name)
            case Static():
                is_plain = type(value) in (int, bool, str, type, NoneType)
                self._key.append(name if is_plain else f"{self._constant(identity)}({name})")
            case TupleType(kind=Choice() as choice):
                self._flat.append(f"{self._constant(choice.codes)}[{name}]")
            case Operand():
                self._add_array(name, node, value)
            case Nest():
                parts = parts_of(value) or closure_of(value)
                assert parts
                items = self._items(name, node, value, parts.names)
                for each in zip(items, node.items, parts.items, strict=True):
                    self._add(*each)
            case _:
                raise _Unsupported

    def _items(self, name: str, node: Nest, value: Any, fields: Sequence[str]) -> list[str]:
        if node.kind is None:
            return self._unpacked(name, len(node.items))
        if isinstance(node.kind, Closure):
            return self._captures(name, value)
        if isinstance(node.kind, Partial):
            parts = self._let(f"{self._constant(parts_of)}({name})")
            self._key.append(f"{parts}.kind")
            return self._unpacked(f"{parts}.items", len(node.items))
        if isinstance(node.kind, Struct) and hasattr(value, "__dict__"):
            self._guard(f"not {name}.__dict__.keys() <= {self._constant(frozenset(fields))}")
        return [self._let(f"getattr({name}, {self._constant(each)})") for each in fields]

    def _captures(self, name: str, function: FunctionType) -> list[str]:
        if function.__kwdefaults__:
            raise _Unsupported
        self._guard(f"{name}.__kwdefaults__")
        annotations = f"tuple({name}.__annotations__.values())"
        self._key += f"id({name}.__code__)", f"id({name}.__globals__)", annotations
        defaults = self._unpacked(f"{name}.__defaults__ or ()", len(function.__defaults__ or ()))
        cells = self._unpacked(f"{name}.__closure__ or ()", len(function.__closure__ or ()))
        return [*defaults, *(self._let(f"{each}.cell_contents") for each in cells)]

    def _add_array(self, name: str, array: Operand, value: Any) -> None:
        if isinstance(value, Resident):
            self._ours.append((name, len(self._extents)))
            self._key.append(f"{name}._kind")
            self._flat += f"{name}._pointer", f"{name}._packed"
            self._extents.append((f"{name}._low", f"{name}._high"))
            return
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            is_complex = complex_named_by(array.geometry.element.dtype)
            lazy = f"{name}.is_neg()" + f" or {name}.is_conj()" * bool(is_complex)
            self._guard(f"not {name}.is_cuda or {lazy}")
            find, ask = libraries.torch_geometry, libraries.torch_streams()
            strides, pointer, ordinal = "stride()", "data_ptr()", "get_device()"
        elif isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):
            find, ask = libraries.cupy_geometry, libraries.cupy_stream
            strides, pointer, ordinal = "strides", "data.ptr", "data.device_id"
        else:
            raise _Unsupported
        laid = self._let(f"{self._constant(find)}({name}.dtype, {name}.shape, {name}.{strides})")
        pointer, ordinal = self._let(f"{name}.{pointer}"), self._let(f"{name}.{ordinal}")
        if strides not in self._streams:
            self._streams[strides] = self._let(f"{self._constant(ask)}({ordinal})")
            self._key.append(f"not {self._streams[strides]}")
        self._key += f"{laid}.kind", f"{pointer} and {pointer} % 16 + 1", ordinal
        self._flat += pointer, f"{laid}.packed"
        low, high = self._let(f"{pointer} + {laid}.low"), self._let(f"{pointer} + {laid}.high")
        self._extents.append((low, high))

    def _add_overlaps(self) -> None:
        if len(self._extents) > _MOST_PAIRED:
            extents = _listed([f"({low}, {high})" for low, high in self._extents])
            self._key.append(f"{self._constant(overlapping)}({extents})")
        else:
            pairs = combinations(self._extents, 2)
            self._key += (f"{a[0]} < {b[1]} and {b[0]} < {a[1]}" for a, b in pairs)

    def _choose_stream(self) -> list[str]:
        """Only if no stream has to wait for an owner's."""
        owners = list(self._streams.values())
        lines = ["stream = queue.handle"]
        if owners and not self._ours:
            lines = [f"stream = {owners[0]} if queue is gpu.default else queue.handle"]
        lines += (f"if stream != {each}: return False" for each in owners)
        if "stride()" not in self._streams:
            lines.append("if gpu.captured_queue(): return False")
        return lines

    def _claims(self) -> dict[str, str]:
        if not self._ours:
            return {"before": "", "after": ""}
        new = " or ".join(f"{name}._seen[w{n}] is not epoch" for name, n in self._ours)
        pairs = _listed([f"({name}, w{n})" for name, n in self._ours])
        claim = f"{self._constant(_claim)}(gpu, queue, {pairs})"
        before = ["epoch = queue.epoch", f"if {new}: epoch = {claim}"]
        return {"before": _lines(before, 1), "after": f"if queue.epoch is not epoch: {claim}"}


def _listed(items: Sequence[str]) -> str:
    return "".join(f"{each}, " for each in items)


def _lines(lines: Sequence[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)


def _claim(gpu: Any, queue: Any, *arrays: tuple[Resident, bool]) -> object:
    spans = [(each._memory, each._low, each._high, writes) for each, writes in arrays]
    with gpu.context.current():
        epoch = gpu.order.claim(queue, spans)
    for each, writes in arrays:
        each._seen[writes] = epoch
    return epoch


class _Form(NamedTuple):
    key_of: Callable[..., tuple[object, list[Any]] | None]
    shortcut: Shortcut
    plans: dict[object, tuple[object, ...]]


def _unknown(launch: object, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    return None


class Shortcuts:
    """One kernel's."""

    def __init__(self) -> None:
        self.latest: Shortcut = _unknown
        self._forms: dict[object, _Form] = {}

    def try_others(
        self, launch: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> bool | None:
        tried = self.latest
        for form in tuple(self._forms.values()):
            outcome = None if form.shortcut is tried else form.shortcut(launch, args, kwargs)
            if outcome is not None:
                self.latest = form.shortcut
                return outcome
        return None

    def learn(
        self,
        launch: Any,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        arguments: Arguments,
        kernel: GpuKernel,
        layout: Layout,
    ) -> None:
        """Remember a launch that the full path has made."""
        shape: Shape = launch._shape
        if arguments.transfers or shape.cooperative:
            return
        writer, owner = _Writer(), launch._kernel
        try:
            call = len(args), tuple(kwargs)
            source = writer.source(owner._parameters, arguments, call, owner._requirement)
            form = self._form(source, writer.constants)
            key, flat = form.key_of(launch, args, kwargs)  # type: ignore[misc]
            hash(key)
        except (_Unsupported, TypeError):
            return
        if len(flat) != layout.count:  # a real number has become a complex one
            return
        if any(each.stream for each in arguments.arrays):
            kernel.keep_loaded()
        gpu, trailer = kernel.gpu, kernel.trailer(layout.size)
        launcher = kernel.launcher(shape, layout.size + len(trailer))
        fill = struct.Struct(f"={launcher.head()}{layout.format}{len(trailer)}s").pack_into
        if len(form.plans) >= _MOST_PLANS:
            form.plans.clear()
        form.plans[key] = (
            *(gpu, gpu.context, gpu.failures.claim, kernel.observed.still_hold, launcher.spare),
            partial(_fill_narrow, fill, layout) if layout.has_narrow else fill,
            *(launcher.block, launcher.tail, trailer, launcher.attempt, launcher),
            *kernel.interface.written,
            (kernel, arguments.given),  # which keeps alive what the key has the `id` of
        )
        self.latest = form.shortcut

    def _form(self, source: str, constants: dict[str, object]) -> _Form:
        name = source, *(_stable(each) for each in constants.values())
        if (form := self._forms.get(name)) is None:
            scope: dict[str, Any] = {**constants, "plans": {}, "plain_queue": streams.plain_queue}
            exec(compile(source, "<tenorite shortcut>", "exec"), scope)
            if len(self._forms) >= _MOST_FORMS:
                self._forms.clear()
            form = self._forms[name] = _Form(scope["key_of"], scope["shortcut"], scope["plans"])
        return form


def _stable(value: object) -> object:
    """Equal for a constant that is made anew for each call."""
    if isinstance(value, dict):
        return tuple(value)
    return value if isinstance(value, frozenset) else identity(value)


def _fill_narrow(fill: Callable[..., None], layout: Layout, *values: Any) -> None:
    buffer, offset, grid, block, stream, tail, *flat, trailer = values
    fill(buffer, offset, grid, block, stream, tail, *layout.narrowed(flat), trailer)
