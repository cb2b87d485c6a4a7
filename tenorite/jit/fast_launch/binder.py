"""Writes Python that reads one form of call: so many arguments, of these classes, nested so.

The code makes a key that holds all that the full path in `dispatch.py` bases its choices on, and
the values that go to the kernel. No text of the user's is in it: their names are constants.
"""

import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from types import FunctionType, NoneType
from typing import Any

from tenorite.jit.binding import Arguments, Nest, Parameters, constant
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.interop import libraries, torch_tensors
from tenorite.runtime.interop.operands import DeviceArrayBase, overlapping
from tenorite.types.aggregates import Closure, EnumKind, Partial, Struct
from tenorite.types.core import AggregateType, Scalar, Static, identity
from tenorite.types.host_values import WithGlobals, closure_of, flatten_host
from tenorite.types.reflection import evaluated_annotations

_MOST_PAIRED = 8
"""More arrays than this are sorted to find their overlaps."""
_TENSOR_PARTS = "kind", "packed", "high", "ordinal", "pointer", "end"
"""The variables that the code keeps for each tensor. `describe_all` gives the first four."""


class OtherForm(Exception):
    """The call is not of this form, or of any that can be read."""


def listed(items: Sequence[str]) -> str:
    return "".join(f"{each}, " for each in items)


class Binder:
    def __init__(
        self, parameters: Parameters, arguments: Arguments, count: int, keywords: Sequence[str]
    ) -> None:
        self.constants: dict[str, object] = {"OtherForm": OtherForm}
        self.memos: dict[str, object] = {}
        """Variables in which the code keeps what it saw last."""
        self.reads: list[str] = []
        """Statements, over `args` and `kwargs`. For another form of call, they raise."""
        self.key: list[str] = []
        self.flat: list[str] = []
        self.ours: dict[int, str] = {}
        """The device arrays, by their places among all the arrays."""
        self.streams: dict[str, str] = {}
        """The current one of each library that owns an array."""
        self.values: list[str] = []
        """Of the kernel's parameters."""
        self.tensors: dict[int, str] = {}
        """The torch tensors, by their places among all the arrays."""
        self._extents: list[tuple[str, str]] = []
        self._tensor_names: dict[int, str] = {}
        self._tensor_reads: list[str] = []
        self._any_is_borrowed = False
        given = self._unpacked("args", count)
        self._guard(f"len(kwargs) != {len(keywords)}" if keywords else "kwargs")
        named = {name: self._let(f"kwargs[{self.constant(name)}]") for name in keywords}
        bound = parameters.signature.bind(*given, **named).arguments
        for name, node, value in zip(
            parameters.names, arguments.nodes, arguments.values, strict=True
        ):
            found = bound.get(name) or self.constant(value)
            found = self._let(f"({listed(found)})") if isinstance(found, tuple) else found
            self.values.append(found)
            if parameters.is_constant(name) and not isinstance(node, Static):
                self.key.append(f"{self.constant(constant)}('', {found})")
            else:
                self._add(found, node, value)
        if not self._extents:  # nothing says which device it is for
            raise OtherForm
        if self.tensors:
            self._add_tensor_reads()
        self._add_overlaps()

    def constant(self, value: object) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def add_hidden(self, count: int) -> list[str]:
        """Append hidden arguments, and return the variables that must hold their device copies."""
        names = [f"hidden{index}" for index in range(count)]
        self.ours |= dict(enumerate(names, len(self._extents)))
        self.flat += (f"{name}._packed" for name in names)
        return names

    def _names(self, count: int) -> list[str]:
        return [f"v{len(self.reads)}_{n}" for n in range(count)]

    def _let(self, expression: str) -> str:
        (name,) = self._names(1)
        self.reads.append(f"{name} = {expression}")
        return name

    def _unpacked(self, expression: str, count: int) -> list[str]:
        names = self._names(count)
        self.reads.append(f"({listed(names)}) = {expression}")
        return names

    def _guard(self, wrong: str) -> None:
        self.reads.append(f"if {wrong}: raise OtherForm")

    def _add(self, name: str, node: object, value: Any) -> None:
        if not (
            isinstance(value, DeviceArrayBase) or libraries.is_tensor(value)
        ):  # their kinds tell
            self._guard(f"type({name}) is not {self.constant(type(value))}")
        match node:
            case Scalar():
                self.flat.append(name)
            case Static():
                is_plain = type(value) in (int, bool, str, type, NoneType)
                self.key.append(name if is_plain else f"{self.constant(identity)}({name})")
            case AggregateType(kind=EnumKind() as choice):
                self.flat.append(f"{self.constant(_codes(choice))}[{name}]")
            case ArrayArg():
                self._add_array(name, value)
            case Nest():
                parts = flatten_host(value) or closure_of(value)
                assert parts
                items = self._items(name, node, value, parts.names)
                for each in zip(items, node.items, parts.items, strict=True):
                    self._add(*each)
            case _:
                raise OtherForm

    def _items(self, name: str, node: Nest, value: Any, fields: Sequence[str]) -> list[str]:
        if node.kind is None:
            return self._unpacked(name, len(node.items))
        if isinstance(value, WithGlobals):
            self._add_code(self._let(f"{name}.function"), value.function)
            self.key.append(f"{name}.names")
            return self._unpacked(f"{name}.items", len(node.items))
        if isinstance(node.kind, Closure):
            return self._captures(name, value)
        if isinstance(node.kind, Partial):
            parts = self._let(f"{self.constant(flatten_host)}({name})")
            self.key.append(f"{parts}.kind")
            return self._unpacked(f"{parts}.items", len(node.items))
        if isinstance(node.kind, Struct) and hasattr(value, "__dict__"):
            self._guard(f"not {name}.__dict__.keys() <= {self.constant(_set(tuple(fields)))}")
        return [self._let(f"getattr({name}, {self.constant(each)})") for each in fields]

    def _add_code(self, name: str, function: FunctionType) -> None:
        if function.__kwdefaults__ or evaluated_annotations(function) is None:
            raise OtherForm
        self._guard(f"{name}.__kwdefaults__")
        annotations = f"tuple({name}.__annotations__.values())"
        self.key += f"id({name}.__code__)", f"id({name}.__globals__)", annotations

    def _captures(self, name: str, function: FunctionType) -> list[str]:
        self._add_code(name, function)
        defaults = self._unpacked(f"{name}.__defaults__ or ()", len(function.__defaults__ or ()))
        cells = self._unpacked(f"{name}.__closure__ or ()", len(function.__closure__ or ()))
        return [*defaults, *(self._let(f"{each}.cell_contents") for each in cells)]

    def _add_array(self, name: str, value: Any) -> None:
        if isinstance(value, DeviceArrayBase):
            self.ours[len(self._extents)] = name
            self._any_is_borrowed |= value._memory.is_borrowed
            self.key.append(f"{name}._kind")
            self.flat.append(f"{name}._packed")
            self._extents.append((f"{name}._low", f"{name}._high"))
            return
        if libraries.is_tensor(value):
            # torch's test takes each tensor once, so one that is repeated has one name.
            if (first := self._tensor_names.setdefault(id(value), name)) != name:
                self._guard(f"{name} is not {first}")
            self.tensors[len(self._extents)] = name = first
            # `_add_tensor_reads` gives these their values.
            kind, packed, high, ordinal, pointer, end = (f"{name}_{part}" for part in _TENSOR_PARTS)
            low, library, ask = pointer, "torch", libraries.torch_streams()  # no negative strides
            reads = self._tensor_reads
            reads += f"{pointer} = {name}.data_ptr()", f"{end} = {pointer} + {high}"
        elif isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):
            library, ask, reads = "cupy", libraries.cupy_stream, self.reads
            find, memory = self.constant(libraries.cupy_layout), self._let(f"{name}.data")
            laid = self._let(f"{find}({name}.dtype, {name}.shape, {name}.strides)")
            kind, packed = f"{laid}.kind", f"{laid}.packed"
            pointer, ordinal = self._let(f"{memory}.ptr"), self._let(f"{memory}.device_id")
            low, end = self._let(f"{pointer} + {laid}.low"), self._let(f"{pointer} + {laid}.high")
            self.key.append(ordinal)
        else:
            raise OtherForm
        if library not in self.streams:
            self.streams[library] = stream = f"{library}_stream"
            reads.append(f"{stream} = {self.constant(ask)}({ordinal})")
            self.key.append(f"not {stream}")
        self.key += kind, f"{pointer} & 15 if {pointer} else 16"
        self.flat += pointer, packed
        self._extents.append((low, end))

    def _add_tensor_reads(self) -> None:
        """Test all the tensors in one call of torch's, against those that were seen last."""
        names = self._tensor_names.values()
        described = [f"{name}_{part}" for name in names for part in _TENSOR_PARTS[:4]]
        targets, given = f"fits, {listed(described)}", listed([*names])
        self.memos["latest"] = [(torch_tensors.never, *[None] * len(described))]
        describe = self.constant(torch_tensors.describe_all)
        self.reads += (
            f"{targets} = latest[0]",
            f"if not fits({given}): {targets} = latest[0] = {describe}({given})",
            *dict.fromkeys(self._tensor_reads),
        )

    def _add_overlaps(self) -> None:
        if len(self._extents) > _MOST_PAIRED:
            extents = listed([f"({low}, {high})" for low, high in self._extents])
            self.key.append(f"{self.constant(overlapping)}({extents})")
        else:
            for (m, a), (n, b) in combinations(enumerate(self._extents), 2):
                meet = f"{a[0]} < {b[1]} and {b[0]} < {a[1]}"
                if m in self.ours and n in self.ours and not self._any_is_borrowed:
                    # This is quicker to rule out.
                    meet = f"{self.ours[m]}._memory is {self.ours[n]}._memory and {meet}"
                self.key.append(meet)


# A form is known by its constants' identities, so equal ones must be the same.
_set: Any = lru_cache(maxsize=256)(frozenset)


@lru_cache(maxsize=256)
def _codes(choice: EnumKind) -> dict[Any, int]:
    return choice.codes
