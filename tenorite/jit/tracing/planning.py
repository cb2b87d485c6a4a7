"""The steps of recording a call that run on the host, and that Dynamo does not trace."""

import inspect
from collections.abc import Sequence
from dataclasses import is_dataclass
from enum import Enum
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

import torch

from tenorite.abi.strides import StridedLayout
from tenorite.capture.guards import MISSING, is_user_class
from tenorite.errors import LaunchError, TenoriteError
from tenorite.jit.duals import Dual
from tenorite.jit.tracing import aliases, calls, sites, torch_private, trees
from tenorite.jit.tracing.callees import RULES, Callee, KernelCallee, OperatorCallee
from tenorite.jit.tracing.probe import NeedsValue, Probe, example_of, is_array_class
from tenorite.jit.tracing.torch_private import FunctionParts
from tenorite.jit.tracing.trees import Form, Node
from tenorite.types.aggregates import struct_kind
from tenorite.types.core import U8
from tenorite.types.host_values import MAX_NESTING, flatten_closure
from tenorite.types.reflection import own_annotations


def kernel_callee(kernel: Any, method: str) -> Callee:
    return KernelCallee(kernel, method)


def operator_callee(name: str) -> Callee:
    return OperatorCallee(RULES[name])


def autocasts(name: str) -> bool:
    return RULES[name].autocasts


def has_saved_results(name: str) -> bool:
    return RULES[name].with_saved is not None


def constant_parameters(callee: Callee) -> tuple[int | str, ...]:
    return callee.constant_parameters()


def fixed_offset(tensor: Any) -> int | None:
    return offset if type(offset := tensor.storage_offset()) is int else None


def refuse(message: str) -> None:
    raise LaunchError(message)


def open_function(function: FunctionType) -> tuple[FunctionParts, Sequence[object], int] | None:
    """Do what `torch_private.open_traced_function` does, for a real function."""
    if (flat := flatten_closure(function)) is None:
        return None
    defaults = tuple(flat.names[: len(flat.names) - len(function.__code__.co_freevars)])
    annotations = own_annotations(function)
    parts = FunctionParts(function.__code__, function.__globals__, annotations, defaults)
    return parts, flat.items, id(function)


class Plan:
    """What the host knows of a call that is being recorded."""

    site: sites.Site

    def __init__(self, callee: Callee, is_compiling: bool) -> None:
        """`is_compiling` is set if Dynamo is tracing."""
        self._callee, self._is_compiling = callee, is_compiling
        self._fixed: set[int] = set()
        """The symbolic numbers that the kernel takes as constants, by the order they are met in."""
        self._start_tree()

    def _start_tree(self) -> None:
        self._tensors: list[Any] = []
        self._forms: list[Form] = []
        self._symbols: list[Any] = []
        self._floats: dict[int, Any] = {}
        """Each symbolic float, by the position of the tensor that carries it."""
        self._number_count = 0
        self._symbol_order: list[int] = []
        self._float_order: dict[int, int] = {}
        self._asked: dict[type, tuple[str, ...]] = {}
        """For each class of plain objects, the names of the attributes that were looked for."""

    # The tree

    def number_kind(self, number: Any) -> str:
        """Return whether a number is a "constant", a symbolic "int" or a symbolic "float"."""
        self._number_count += 1
        if self._number_count in self._fixed:
            return "constant"
        kinds = {torch.SymInt: "int", torch.SymFloat: "float"}
        return kinds.get(type(number), "constant")

    def number(self, number: Any) -> Node:
        """Return the node of a constant number. Fixing a symbolic one adds a guard."""
        kinds: dict[type, Any] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
        return trees.Constant(kinds[type(number)](number) if type(number) in kinds else number)

    def symbol(self, number: Any) -> Node:
        self._symbols.append(number)
        self._symbol_order.append(self._number_count)
        return trees.Symbol(len(self._symbols) - 1)

    def tensor(self, tensor: Any, form: Form, number: Any = None) -> Node:
        if form == "float":
            self._floats[len(self._tensors)] = number
            self._float_order[len(self._tensors)] = self._number_count
        self._tensors.append(tensor)
        self._forms.append(form)
        return trees.Tensor(len(self._tensors) - 1)

    def attributes(self, cls: type, may_be_object: bool) -> tuple[tuple[str, ...], ...] | None:
        """Return the attributes to pass of a struct or a plain object, or None for a constant.

        The second tuple has those that count only if the instance has its own.
        """
        fields = Dual.__slots__ if cls is Dual else getattr(struct_kind(cls), "fields", ())
        wanted = self._callee.attributes
        if cls is Dual or issubclass(cls, tuple) or (is_dataclass(cls) and not wanted):
            return (tuple(fields), ()) if fields or struct_kind(cls) else None
        if not (wanted and (is_dataclass(cls) or (may_be_object and _can_rebuild(cls)))):
            return None
        self._asked[cls] = wanted.names_for(cls)
        own, shadowing = [*fields], []
        for name in (name for name in self._asked[cls] if name not in fields):
            inherited = next((vars(b)[name] for b in cls.__mro__ if name in vars(b)), MISSING)
            if inherited is MISSING or isinstance(inherited, MemberDescriptorType):
                own.append(name)
            elif cls.__dictoffset__ and not inspect.isdatadescriptor(inherited):
                shadowing.append(name)
        return tuple(own), tuple(shadowing)

    # The analysis

    def find_site(self, tree: Node) -> str | None:
        """Return the name of the call's site, or None if the tree must be made again."""
        number = torch_private.example_of
        examples = [*map(example_of, self._tensors, self._forms)]
        floats = {position: number(value) for position, value in self._floats.items()}
        template = sites.Template(
            self._callee, tree, examples, [*map(number, self._symbols)], floats
        )
        probe = Probe(self._callee, examples)
        try:
            analysis = template.analyse(probe)
        except NeedsValue as need:
            self._fix(next(n for n, value in enumerate(probe.numbers) if value is need.args[0]))
            self._start_tree()
            return None
        except TenoriteError:
            wanted = self._callee.attributes
            if wanted and any(wanted.names_for(cls) != old for cls, old in self._asked.items()):
                self._start_tree()
                return None
            raise
        if self._is_compiling and (name := torch_private.pending_write(analysis.reads())):
            raise LaunchError(
                f"{self._callee} reads {name}, which the compiled function has assigned; pass the "
                "value as an argument"
            )
        self.site = sites.site_for(template, analysis)
        return self.site.name

    def _fix(self, index: int) -> None:
        """Make a constant of a number, given its index among those of the probe."""
        if index < len(self._symbols):
            self._fixed.add(self._symbol_order[index])
        elif (position := index - len(self._symbols)) in self._float_order:
            self._fixed.add(self._float_order[position])
        else:
            raise LaunchError(
                f"{self._callee} takes a NumPy number as a constant, but torch.compile does not "
                "keep its value; pass a Python number"
            )

    def state_length(self) -> int:
        """Return how much of the site's state to use. Only torch.compile would renew a stamp."""
        takes_stamp = self._is_compiling and not torch.compiler.is_exporting()
        return len(self.site.summary.captured) + takes_stamp

    def wire(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        """Choose the node's inputs from the call's own tensors, the captured ones and any stamp.

        Return its key, the positions of the tensors that it reads and that it writes, those whose
        offsets and strides it needs, its number of results, and whether those are a tuple.
        """
        summary = self.site.summary
        firsts: dict[int, int] = {}
        origins = [firsts.setdefault(id(tensor), n) for n, tensor in enumerate(tensors)]
        written = tuple(sorted({origins[n] for n in summary.written}))
        read = tuple(n for n in firsts.values() if n not in written)
        inputs, groups = [*read, *written], tuple[tuple[int, ...], ...]()
        if isinstance(self._callee, KernelCallee):  # an operator reads its inputs' old values
            groups = aliases.find_groups(
                [tensors[n] for n in inputs], range(len(read), len(inputs))
            )
        slots, unsaved = tuple(map(inputs.index, origins)), set[int]()
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            analysis = self.site.analysis
            assert analysis is not None
            if self._is_compiling and analysis.foreign:
                raise LaunchError(
                    f"{self._callee} reads '{analysis.foreign}', which a graph cannot save for the "
                    "backward pass as it is not a torch tensor"
                )
            unread = analysis.unread if written else frozenset()
            unsaved = {slots[n] for n in unread if tensors[n].is_floating_point()}
            unsaved -= {slot for n, slot in enumerate(slots) if n not in unread}.union(*groups)
        sizes = self._unchecked_sizes([tensors[n] for n in inputs])
        dense = tuple(n for n, origin in enumerate(inputs) if _is_dense(tensors[origin]))
        apart = aliases.find_apart([tensors[n] for n in read], [tensors[n] for n in written])
        wiring = calls.Wiring(slots, len(read), groups, tuple(sorted(unsaved)), apart, dense, sizes)
        key = calls.key_for(self.site, wiring, torch.compiler.is_exporting())
        placed = tuple(inputs[n] for group in groups for n in group)
        return key, read, written, placed, len(summary.results), summary.returns_tuple

    def _unchecked_sizes(self, inputs: Sequence[Any]) -> tuple[tuple[int, int, int], ...]:
        """Return a launch's fixed sizes under make_fx, whose graph would take any others."""
        is_checked = self._is_compiling or torch.compiler.is_exporting()
        if is_checked or isinstance(self._callee, OperatorCallee):
            return ()
        sizes = ((n, *pair) for n, tensor in enumerate(inputs) for pair in enumerate(tensor.shape))
        return tuple(
            (n, axis, int(size)) for n, axis, size in sizes if torch_private.is_fixed(size)
        )


def _is_dense(tensor: Any) -> bool:
    """Return whether a tensor's example is contiguous. `is_contiguous` could add a guard."""
    example = example_of(tensor)
    return StridedLayout(U8, example.shape, example.strides).is_dense


def _can_rebuild(cls: type) -> bool:
    """Return whether an instance is a plain object, which a copy of its attributes can replace."""
    if cls is SimpleNamespace:
        return True
    if not is_user_class(cls) or issubclass(cls, Enum) or cls.__new__ is not object.__new__:
        return False
    return not (hasattr(cls, "__del__") or hasattr(cls, "__wrapped__") or is_array_class(cls))


def check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LaunchError(f"an argument is nested more than {MAX_NESTING} deep")
