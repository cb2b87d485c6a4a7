"""A traced call as a node of a graph: which input stands for which tensor, and how it runs.

The node's first argument is the call's key. In an exported program, the key ends with the call
itself, pickled, so that another process can run it.
"""

import base64
import pickle
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tenorite import __version__
from tenorite.abi.strides import strides_in_order
from tenorite.errors import LaunchError
from tenorite.jit import pickling, tracing
from tenorite.jit.tracing import aliases
from tenorite.jit.tracing.callees import Invocation, KernelCallee, OperatorCallee
from tenorite.jit.tracing.probe import Analysis
from tenorite.jit.tracing.sites import Site
from tenorite.jit.tracing.trees import Inputs, as_argument
from tenorite.memo import Memo
from tenorite.runtime.torch_private import torch_module

_MAX_PICKLE_BYTES = 1 << 24
_MAX_LAUNCHES = 256


class Wiring(NamedTuple):
    """How a call uses its node's inputs: the distinct tensors, with the written ones last."""

    slots: tuple[int, ...]
    """The input for each of the call's own tensors, each captured one, and then any stamp."""
    read_count: int
    groups: tuple[tuple[int, ...], ...]
    """The inputs that overlap. Their offsets and strides follow the call's own symbols."""
    unsaved: tuple[int, ...]
    """The written inputs whose old contents the backward pass does not need."""
    apart: tuple[int, ...]
    """The inputs that are only read, and that shared no storage with a written one."""
    dense: tuple[int, ...]
    """The inputs that were contiguous."""
    sizes: tuple[tuple[int, int, int], ...]
    """Each input, axis and size that the grid may have been fixed for, if torch does not check."""


class _Substitution(NamedTuple):
    """The interceptor that gives a call the graph's inputs in place of its global tensors."""

    inputs: Mapping[int, Any]
    takes_launches: bool = False

    def launch(self, launch: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        launch(*args, **kwargs)

    def array(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self.array, value))
        return self.inputs.get(id(value), value)

    def variable(self, scope: dict[str, Any], name: str, value: Any) -> Any:
        return self.array(value)


class Call:
    """One kind of node."""

    def __init__(self, key: str, site: Site, wiring: Wiring) -> None:
        self.key, self.site, self.wiring = key, site, wiring
        self.callee, self.summary = site.template.callee, site.summary
        self._forms = [example.form for example in site.template.examples]
        self.input_count = len({*wiring.slots})
        self._launches: Memo[object, Any] = Memo(_MAX_LAUNCHES)
        self._latest: Analysis | None = site.analysis
        """The analysis that held at the latest forward pass."""

    @property
    def is_in_place(self) -> bool:
        """Whether the node writes its inputs. If not, it returns their new values."""
        return not (self.summary.results or self.wiring.groups)

    def invocation(self, tensors: Sequence[Any], symbols: Sequence[Any]) -> Invocation:
        """Return the arguments for these real inputs."""
        own = [
            as_argument(tensors[n], form)
            for n, form in zip(self.wiring.slots, self._forms, strict=False)
        ]
        return Invocation(*self.site.template.tree.build(Inputs(own, symbols)))

    @contextmanager
    def capturing(self, tensors: Sequence[Any]) -> Iterator[None]:
        """Make the inputs stand for the global tensors, in a block."""
        pairs = zip(self.site.captured(), self.wiring.slots[len(self._forms) :], strict=False)
        token = tracing.interceptor.set(_Substitution({id(old): tensors[n] for old, n in pairs}))
        try:
            yield
        finally:
            tracing.interceptor.reset(token)

    def run_in_place(
        self, read: Sequence[Any], written: Sequence[Any], symbols: Sequence[int]
    ) -> None:
        """Make the call, on a copy of any input that is not laid out as it was when traced.

        Inductor gives a tensor and its clone one buffer, if the first is not used after the call.
        It may also pad the rows of a tensor.
        """
        tensors = [*read[: self.wiring.read_count], *written]
        storages = [tensor.untyped_storage().data_ptr() for tensor in written]
        for n in self.wiring.apart:
            if tensors[n].untyped_storage().data_ptr() in storages:
                tensors[n] = tensors[n].clone()
        padded = {n: tensors[n] for n in self.wiring.dense if not tensors[n].is_contiguous()}
        for n, tensor in padded.items():
            tensors[n] = tensor.contiguous()
        self.run(tensors, symbols)
        for n, tensor in padded.items():
            if n >= self.wiring.read_count:
                tensor.copy_(tensors[n])

    def run(self, tensors: Sequence[Any], symbols: Sequence[int]) -> list[Any]:
        """Make the ordinary call on real tensors, and return its new results."""
        for n, axis, size in self.wiring.sizes:
            if tensors[n].shape[axis : axis + 1] != (size,):
                raise LaunchError(
                    f"this graph's launch of {self.callee} was traced for a size of {size}, but a "
                    f"tensor has the shape {tuple(tensors[n].shape)}; trace it with "
                    'tracing_mode="symbolic", and write x.shape[0], as len(x) fixes the size'
                )
        setup, args, kwargs = self.invocation(tensors, symbols)
        launch = self.launch(setup, symbols)
        if self.summary.captured:
            with self.capturing(tensors):
                result = launch(*args, **kwargs)
        else:
            self.site.captured()
            result = launch(*args, **kwargs)
        self._latest = self.site.analysis
        if not self.summary.results:
            return []
        return [*result] if self.summary.returns_tuple else [result]

    def launch(self, setup: Any, symbols: Sequence[int]) -> Any:
        if isinstance(self.callee, KernelCallee) and not self.callee.is_tuned:
            key = tuple(symbols)
            return self._launches.get(key) or self._launches.store(key, self.callee.launch(setup))
        return self.callee.launch(setup)  # a tuned kernel's sizes may be functions

    def run_on_copies(self, tensors: Sequence[Any], symbols: Sequence[int]) -> list[Any]:
        """Return the results and the new values of the written inputs, and change no input."""
        torch, first = torch_module(), self.wiring.read_count
        copies = dict(enumerate(tensors))
        for group, places in self.placed_groups(tensors, symbols):
            buffer = aliases.filled_buffer([tensors[n] for n in group], places, torch.uint8)
            copies |= {n: place.view(buffer) for n, place in zip(group, places, strict=True)}
        grouped = {n for group in self.wiring.groups for n in group}
        for n in set(range(first, len(tensors))) - grouped:
            copies[n] = tensors[n].clone(memory_format=torch.contiguous_format)
        results = self.run([*copies.values()], symbols)
        return results + [
            copy.clone(memory_format=torch.contiguous_format) if n in grouped else copy
            for n, copy in copies.items()
            if n >= first
        ]

    def placed_groups(
        self, tensors: Sequence[Any], symbols: Sequence[int]
    ) -> Iterator[tuple[Sequence[int], list[aliases.Place]]]:
        geometry = [*symbols[len(self.site.template.symbols) :]]
        for group in self.wiring.groups:
            yield group, aliases.places_of([tensors[n] for n in group], geometry)

    def empty_results(self, tensors: Sequence[Any], symbols: Sequence[Any]) -> list[Any]:
        """Return what `run_on_copies` would, for fake or meta tensors."""
        results: list[Any] = []
        if isinstance(self.callee, OperatorCallee) and self.summary.results:
            pairs = zip(self.wiring.slots, self._forms, strict=False)
            own = [tensors[n] if form == "tensor" else 1.0 for n, form in pairs]
            _, args, kwargs = self.site.template.tree.build(Inputs(own, symbols))
            rule, count = self.callee.rule, len(self.summary.results)
            shape = rule.shape(*args, **kwargs)
            shapes = shape if any(isinstance(item, Sequence) for item in shape) else [shape] * count
            order = rule.order(*args, **kwargs) if rule.order else ()
            operands = [x for x in (*args, *kwargs.values()) if hasattr(x, "new_empty")]
            like = next((x for x in operands if x.device.type != "cpu"), operands[0])
            dtypes = (getattr(torch_module(), dtype.name) for dtype in self.summary.results)
            for sizes, dtype in zip(shapes, dtypes, strict=True):
                strides = strides_in_order(sizes, () if results else order)
                results.append(like.new_empty_strided(sizes, strides, dtype=dtype))
        return results + [x.new_empty(x.shape) for x in tensors[self.wiring.read_count :]]

    def restored(self, saved: Sequence[Any]) -> list[Any]:
        """Return the inputs of a backward pass, of which no written one shares another's storage.

        torch may save equal tensors as one. A seed stands for each input that was not saved.
        """
        tensors, unsaved = [*saved], self.wiring.unsaved
        storages = Counter(x.untyped_storage().data_ptr() for x in tensors)
        for n in range(self.wiring.read_count, len(tensors)):
            if n in unsaved:
                tensors[n] = saved[n].new_empty(saved[n].shape)
            elif (
                storages[saved[n].untyped_storage().data_ptr()] > 1 or not saved[n].is_contiguous()
            ):
                tensors[n] = saved[n].clone(memory_format=torch_module().contiguous_format)
        return tensors

    def is_unchanged(self, tensors: Sequence[Any]) -> bool:
        """Return whether the host's state is what the forward pass on these inputs saw."""
        analysis = self._latest
        if stamp := self.wiring.slots[len(self._forms) + len(self.summary.captured) :]:
            analysis = self.site.history.get(int(tensors[stamp[0]]))
        if analysis is None or analysis.captured() is None:
            return False
        unsaved = (n for n, slot in enumerate(self.wiring.slots) if slot in self.wiring.unsaved)
        return all(position in analysis.unread for position in unsaved)


_calls: dict[str, Call] = {}


def key_for(site: Site, wiring: Wiring, is_exported: bool) -> str:
    key = f"{site.name}:{zlib.crc32(repr(wiring).encode()):08x}"
    if is_exported:
        key += f":{__version__}:{_pickled(site, wiring)}"
    if key not in _calls:
        _calls[key] = Call(key, site, wiring)
    return key


def _pickled(site: Site, wiring: Wiring) -> str:
    """Return a call as text, or nothing if it cannot be pickled. It still runs in this process."""
    try:
        call = pickling.with_sources(Site, (site.name, site.template, site.summary))
        data = pickling.dumps((call, wiring))
    except (LaunchError, RuntimeError):  # torch raises the second for a fake tensor
        return ""
    return "" if len(data) > _MAX_PICKLE_BYTES else base64.b64encode(zlib.compress(data)).decode()


def find(key: str) -> Call:
    return _calls.get(key) or _calls.setdefault(key, _load(key))


def _load(key: str) -> Call:
    name, _, version, text = (*key.split(":"), "", "")[:4]
    subject = f"this graph's call of {name.rsplit('_', 2)[0]} is from another process"
    if not version:
        raise LaunchError(f"{subject}; trace it again, or save it with torch.export")
    if not text:
        raise LaunchError(
            f"{subject}, which could not save it; export it again, with the kernel in a module of "
            "its own and its tensors as arguments"
        )
    if version != __version__:
        raise LaunchError(f"{subject}, with Tenorite {version}, not {__version__}; export it again")
    try:
        call, wiring = pickle.loads(zlib.decompress(base64.b64decode(text)))
    except (ImportError, AttributeError) as error:
        raise LaunchError(f"{subject}, and needs code that this one lacks: {error}") from None
    return Call(key, call.run(), wiring)
