"""Keeps an operator's replays, and learns new ones from the calls that the full path has made."""

import sys
from collections.abc import Callable
from typing import Any

from tenorite.errors import LaunchError
from tenorite.jit import tracing
from tenorite.jit.binding import Args, Keywords
from tenorite.jit.fast_launch.binder import StructureMismatch
from tenorite.memo import Memo
from tenorite.ops.call_traces import CallTrace
from tenorite.ops.replay.generator import Variant, generate
from tenorite.ops.replay.reader import CallBinder, can_read, named_arguments
from tenorite.ops.replay.tensors import Sightings
from tenorite.runtime import torch_private
from tenorite.runtime.cuda.device import Gpu
from tenorite.runtime.interop import torch_autograd

_MAX_STRUCTURES, _MAX_KINDS, _MAX_VARIANTS, _MAX_SIZES = 32, 1024, 32, 4096
_MANY_KINDS = 64
"""With more, an argument may be new at each call, so a kind is learned only when it comes again."""

Key = tuple[object, ...]
"""A call's kind, which is all that a launcher would compare; then each given array's extents."""


_Entry = tuple[Callable[..., object], tuple[object, ...], Variant | None]
"""A replay, its sizes and its variant. A named tuple would be slower to make and to unpack."""

_UNKNOWN: _Entry = lambda *values: None, (), None
_REFUSED: _Entry = lambda *values: None, (), None
"""The entry of a call that can have no replay."""


class _Structure:
    """The replays for calls of one structure."""

    def __init__(self, binder: CallBinder) -> None:
        self._entries: Memo[Key, _Entry] = Memo(_MAX_SIZES)
        self._variants: Memo[object, tuple[Variant, ...]] = Memo(_MAX_KINDS)
        self._seen_once: Memo[object, bool] = Memo(_MAX_KINDS)
        self._sightings = Sightings(_MAX_SIZES)
        self.read = binder.define_reader(self._entries.get, self._resize)
        self.key_of = binder.define_key()
        """It returns None, or raises, for a call of another structure."""
        self._kind_length = len(binder.key)

    def _resize(self, key: Key) -> _Entry:
        """Find the entry for sizes that are new, if a variant would have been planned for them."""
        kind, extents = key[: self._kind_length], key[self._kind_length :]
        for variant in self._variants.get(kind, ()):
            if sizes := variant.sizer(*extents):
                entry = variant.replay, sizes, variant
                return self._entries.store(key, entry) if self._sightings.is_repeat(key) else entry
        return _UNKNOWN

    def has_nothing_to_learn(self, args: Args, kwargs: Keywords) -> bool:
        try:
            if (key := self.key_of(args, kwargs)) is None:
                return False
            _, _, variant = entry = self._entries.get(key) or self._resize(key)
        except Exception:  # reading a call of another structure may raise anything
            return False
        if entry is not _UNKNOWN:
            return variant is None or variant.is_current()
        kind = key[: self._kind_length]
        is_new = kind not in self._variants and kind not in self._seen_once
        return is_new and len(self._variants) >= _MANY_KINDS and self._seen_once.store(kind, True)

    def add(self, key: Key, variant: Variant | None) -> None:
        if variant is None:
            self._entries.store(key, _REFUSED)
            return
        earlier = self._variants.get(kind := key[: self._kind_length], ())
        if len(current := [old for old in earlier if old.is_current()]) < len(earlier):
            self._entries.clear()
        self._variants.store(kind, (variant, *current[: _MAX_VARIANTS - 1]))
        self._entries.pop(key, None)
        if self._resize(key) is _UNKNOWN:
            self._entries.store(key, _REFUSED)


class ReplayCache:
    """The replays of one operator, grouped by the structure of their calls."""

    def __init__(self, function: Any, entry_point: Any) -> None:
        self._function, self._entry_point = function, entry_point
        self._structures: dict[int, dict[object, _Structure]] = {}
        self.readers: dict[int, tuple[Callable[[Args, Keywords], object], ...]] = {}
        """By the number of positional arguments, functions that make a call or return None."""

    def clear(self) -> None:
        self._structures.clear()
        self.readers.clear()

    def learn(self, args: Args, kwargs: Keywords, trace: CallTrace, result: object) -> None:
        """Generate a replay for a call that the full path has made, if it can have one."""
        if len(trace.runs) != 1 or not (run := trace.runs[0]).launches:
            return
        if not (isinstance(run.outputs[0].arg.device, Gpu) and can_read(run)):
            return
        if "torch" in sys.modules and torch_autograd.is_intercepted():
            return
        for structure in tuple(self._structures.get(len(args), {}).values()):
            if structure.has_nothing_to_learn(args, kwargs):
                return
        named = named_arguments(self._function, args, kwargs)
        if tracing.interceptor.get() and any(named.get(n) is not f for n, f in run.passed.items()):
            return  # the run has had a graph's inputs for global arrays
        try:
            binder = CallBinder.for_run(run, named, len(args), result)
            structure = self._structure_for(binder, len(args))
            hash(key := structure.key_of(args, kwargs))
        except (StructureMismatch, LaunchError, AttributeError, TypeError, ValueError, KeyError):
            return  # an argument is of no readable kind, or a tensor may be in a torch mode
        if key is not None:
            structure.add(key, generate(binder, run, trace.guards, isinstance(result, tuple)))
            torch_private.hide_from_compiler(_twin(self._entry_point))

    def _structure_for(self, binder: CallBinder, count: int) -> _Structure:
        known = self._structures.get(count, {})
        if (structure := known.get(name := binder.structure_name())) is None:
            structure = _Structure(binder)
            known = dict([(name, structure), *known.items()][:_MAX_STRUCTURES])
            self._structures[count] = known
            self.readers[count] = tuple(item.read for item in known.values())
        return structure


def _twin(function: Any) -> Any:
    """Return a function that shares another's code, but not the attributes that Dynamo reads."""
    return type(function)(function.__code__, {}, closure=function.__closure__)
