"""Compiled kernels on disk, found without the compiler.

A request's own digest names a list of recipes. A recipe says what an earlier compile observed on
the host; observing the same now gives the digest that names the kernel. All of it is JSON.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tenorite import abi
from tenorite.abi.messages import Message
from tenorite.cache import store, toolchain
from tenorite.cache.keys import Fingerprint, Indescribable
from tenorite.capture.guards import ComputedGuard, Guard, Guards, TableGuard
from tenorite.errors import Location

_MOST_RECIPES = 8


class Compiled(NamedTuple):
    ptx: str
    interface: abi.Interface
    guards: Guards
    binary: bytes = b""
    """What a driver loads, if it is for one."""


class KernelCache:
    """Those of one request."""

    def __init__(self, *request: object) -> None:
        self._start: Fingerprint | None = None
        self._begun: tuple[str, dict[str, object]] | None = None
        """The new entry's name, and its interface's fields."""
        with suppress(Indescribable):
            if store.limit():
                (start := Fingerprint()).add(toolchain.compiler(), *request)
                self._start = start

    def _recipes(self, start: Fingerprint) -> list[Any]:
        with suppress(ValueError):
            if isinstance(found := json.loads(store.read(f"{start.digest}.recipes") or "[]"), list):
                return found
        return []

    def find(self) -> Compiled | None:
        for recipe in self._recipes(self._start) if self._start else ():
            # It may ask for what is no longer there; and a property can raise anything.
            with suppress(Exception):
                fingerprint, guards = self._follow(recipe)
                if data := store.read(f"{fingerprint.digest}.kernel"):
                    return _unpacked(data, fingerprint.objects, guards)
        return None

    def _follow(self, recipe: Sequence[Any]) -> tuple[Fingerprint, Guards]:
        assert self._start is not None
        fingerprint, guards = self._start.copy(), Guards()
        uses_libdevice, *steps = recipe
        fingerprint.add(toolchain.libdevice() if uses_libdevice else None)
        for kind, number, name, flag in steps:
            target = fingerprint.objects[number]
            if kind == "table":
                _add_table(fingerprint, number, guards.table(target, name, flag))
            else:
                _add_read(fingerprint, number, name, flag, guards.observe(target, name, flag))
        return fingerprint, guards

    def begin(self, interface: abi.Interface, guards: Guards, uses_libdevice: bool) -> None:
        """Do the part of adding an entry that needs no code yet."""
        if self._start is None or not guards.is_complete:
            return
        fingerprint = self._start.copy()
        with suppress(Indescribable):
            fingerprint.add(toolchain.libdevice() if uses_libdevice else None)
            steps = [_add_guard(fingerprint, guard) for guard in guards.by_key.values()]
            recipe = [uses_libdevice, *steps]
            self._begun = f"{fingerprint.digest}.kernel", _fields(interface, fingerprint)
            if recipe not in (known := self._recipes(self._start)):
                text = json.dumps([recipe, *known][:_MOST_RECIPES])
                store.write(f"{self._start.digest}.recipes", text.encode())

    def finish(self, compiled: Compiled) -> None:
        if self._begun:
            name, fields = self._begun
            store.write(name, _packed(compiled, fields))


def _add_guard(fingerprint: Fingerprint, guard: Guard) -> list[object]:
    """Add what a guard saw, and return the step of a recipe that makes the same guard."""
    if isinstance(guard, ComputedGuard):
        raise Indescribable
    number = fingerprint.number_of(guard.value if isinstance(guard, TableGuard) else guard.holder)
    if number is None:
        raise Indescribable
    if isinstance(guard, TableGuard):
        _add_table(fingerprint, number, guard)
        return ["table", number, guard.name, guard.is_passed]
    _add_read(fingerprint, number, guard.name, guard.is_item, guard.value)
    return ["read", number, guard.name, guard.is_item]


def _add_read(
    fingerprint: Fingerprint, number: int, name: str, is_item: bool, value: object
) -> None:
    # What a function's annotations mean is part of that function's own fingerprint.
    fingerprint.add(number, name, is_item, None if name == "__annotations__" else value)


def _add_table(fingerprint: Fingerprint, number: int, table: TableGuard) -> None:
    fingerprint.add(number, table.name, table.is_passed)
    fingerprint.add_bytes(table.contents or b"")


def _fields(interface: abi.Interface, fingerprint: Fingerprint) -> dict[str, object]:
    classes = {name: fingerprint.number_of(each) for name, each in interface.exceptions.items()}
    if None in classes.values():
        raise Indescribable
    return {**vars(interface), "exceptions": classes}


def _packed(compiled: Compiled, fields: dict[str, object]) -> bytes:
    # The dataclasses inside go as lists of their fields.
    text = json.dumps([compiled.ptx, fields], default=lambda each: [*vars(each).values()])
    return text.encode() + b"\n" + compiled.binary


def _unpacked(data: bytes, objects: Sequence[Any], guards: Guards) -> Compiled:
    text, _, binary = data.partition(b"\n")
    ptx, fields = json.loads(text)
    fields["written"] = tuple(fields["written"])
    fields["prints"] = tuple(Message(*each) for each in fields["prints"])
    fields["tensor_maps"] = tuple(abi.TensorMap(*each) for each in fields["tensor_maps"])
    fields["exceptions"] = {name: objects[at] for name, at in fields["exceptions"].items()}
    fields["checks"] = tuple(
        abi.Check(error, Message(*message), tuple(Location(*each) for each in places))
        for error, message, places in fields["checks"]
    )
    return Compiled(ptx, abi.Interface(**fields), guards, binary)
