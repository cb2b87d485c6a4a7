"""Reads torch's tensors in two steps, so that one of a new size needs no new guard of torch's.

That guard compares all but the sizes and strides, which are then looked up as packed bytes.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tenorite.abi.strides import StridedLayout, token
from tenorite.jit.fast_launch import native, sender
from tenorite.memo import Memo
from tenorite.ops.replay.torch_private import guard_for_any_size
from tenorite.runtime.entry_point import entry_point
from tenorite.runtime.interop import torch_autograd, torch_tensors
from tenorite.types.core import Element

_MAX_GROUPS, _MAX_LAYOUTS = 16, 4096


class ExtentsReader:
    """`read` packs a tensor's sizes and strides. It turns into machine code once it is hot."""

    def __init__(self) -> None:
        self._is_hot = sender.hot_calls()
        self.read: Callable[[Any], bytes] = self._read_in_python

    def _read_in_python(self, tensor: Any) -> bytes:
        if self._is_hot() and (code := native.LOADER.poll()):
            self.read = sender.extents_reader(code) or self.read
        return struct.pack(f"={2 * tensor.ndim}q", *tensor.shape, *tensor.stride())


EXTENTS = ExtentsReader()


class Sightings:
    """Tells which keys come again, and so are worth a cache entry.

    Entries for sizes that never recur would push out the others, and set off garbage collections.
    """

    def __init__(self, max_size: int) -> None:
        self._hashes, self._max_size = set[int](), max_size

    def is_repeat(self, key: object) -> bool:
        if (number := hash(key)) in (hashes := self._hashes):
            return True
        if len(hashes) >= self._max_size:
            hashes.clear()
        hashes.add(number)
        return False


class _Layouts(Memo[bytes, tuple[object, int]]):
    """The kind and the end of each layout of tensors that are otherwise alike, by its extents."""

    def __init__(self, element: Element, traits: tuple[object, ...]) -> None:
        super().__init__(_MAX_LAYOUTS)
        self._element, self._traits, self._sightings = element, traits, Sightings(_MAX_LAYOUTS)

    def describe(self, extents: bytes) -> tuple[object, int]:
        numbers, rank = struct.unpack(f"={len(extents) // 8}q", extents), len(extents) // 16
        layout = StridedLayout(self._element, numbers[:rank], numbers[rank:])
        found = token(layout.kind, self._traits), layout.high
        return self.store(extents, found) if self._sightings.is_repeat(extents) else found


_layouts_for: Any = lru_cache(maxsize=256)(_Layouts)


class TensorGroups:
    """The combinations of dtype, rank and device that the calls of one structure have had."""

    def __init__(self) -> None:
        self._groups: tuple[tuple[Any, ...], ...] = ()

    def find(self, *tensors: Any) -> tuple[Any, ...]:
        """Return one test for tensors like these, and then each one's layouts and GPU's number.

        It raises for anything that the full path must see.
        """
        for group in self._groups:
            if group[0](*tensors):
                return group
        self._groups = (group := _describe(tensors)), *self._groups[: _MAX_GROUPS - 1]
        return group


@entry_point
def _describe(tensors: tuple[Any, ...]) -> tuple[Any, ...]:
    torch_tensors.describe_all(*tensors)  # it refuses the tensors that no launcher takes
    if torch_autograd.is_intercepted():  # a guard that was made under a tracer would pass under it
        raise ValueError
    parts = list[object]()
    for tensor in tensors:
        element, ordinal = torch_tensors.read("", tensor).layout.element, tensor.get_device()
        parts += _layouts_for(element, (ordinal, type(tensor), tensor.requires_grad)), ordinal
    return guard_for_any_size(*tensors), *parts
