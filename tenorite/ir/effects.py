"""What an op does besides computing its results, as its traits declare it.

A pass asks `effects_of`, or one of the predicates at the end, and keeps no list of ops. An op with
no effect trait is taken to do everything. The traits are also xDSL `MemoryEffect`s, and xDSL's own
(`Pure`, `NoMemoryEffect`, `RecursiveMemoryEffect` and the rest) are understood here, so passes
that are written against either set are right.
"""

from abc import abstractmethod
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import (
    ConditionallySpeculatable,
    EffectInstance,
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    RecursiveMemoryEffect,
)

from tenorite.ir.nodes import operands_of
from tenorite.ir.traits import trait_of
from tenorite.ir.type_cache import by_identity


class Effects(NamedTuple):
    """The effects that one op may have. `a | b` has those of both."""

    reads: tuple[SSAValue, ...] = ()
    """The arrays, slots and other values whose memory the op may read."""
    writes: tuple[SSAValue, ...] = ()
    reads_any: bool = False
    """Whether it may also read memory that `reads` does not name."""
    writes_any: bool = False
    allocates: bool = False
    """Whether its result is storage of its own, which a copy of the op would not share."""
    synchronises: bool = False
    """Whether, after it, the thread may see the plain writes of the launch's other threads."""
    acquires: bool = False
    """Whether, after it, the thread may also see the writes of another kernel or the host."""
    is_convergent: bool = False
    """Whether threads meet at it, so that the set of threads that reach it must not change."""
    is_unique: bool = False
    """Whether it must not be duplicated for some other reason."""
    may_fail: bool = False
    """Whether it may stop the thread."""
    has_side_effects: bool = False
    """Whether it does something else that can be observed, such as printing."""

    def __or__(self, other: "Effects") -> "Effects":
        flags = (a or b for a, b in zip(self[2:], other[2:], strict=True))
        return Effects(self.reads + other.reads, self.writes + other.writes, *flags)


NO_EFFECTS = Effects()
EVERYTHING = Effects((), (), *[True] * (len(Effects._fields) - 2))


@by_identity
def may_refer_to_memory(ty: Attribute) -> bool:
    """Whether a value of this type may be an array, a pointer or the like.

    All may but numbers, and the types that say `is_plain_value`.
    """
    is_number = isinstance(ty, IntegerType | AnyFloat | IndexType | VectorType)
    return not (is_number or getattr(ty, "is_plain_value", False))


def memory_operands(op: Operation) -> tuple[SSAValue, ...]:
    return tuple([value for value in operands_of(op) if may_refer_to_memory(value.type)])


class EffectTrait(MemoryEffect):
    """The base of the effect traits. Subclass it where effects depend on an op's properties."""

    describes_memory = True
    """If no trait of an op does, the op may read and write each operand that is not a number."""

    @abstractmethod
    def effects(self, op: Operation) -> Effects:
        """Return the effects that this trait gives the op."""

    def get_effects(self, op: Operation) -> Set[EffectInstance] | None:  # type: ignore[override]
        """Answer xDSL, which has no word but "unknown" for anything beyond memory."""
        effects = self.effects(op)
        if any(effects[Effects._fields.index("synchronises") :]):
            return None
        accesses = {
            MemoryEffectKind.READ: [*effects.reads, *[None] * effects.reads_any],
            MemoryEffectKind.WRITE: [*effects.writes, *[None] * effects.writes_any],
            MemoryEffectKind.ALLOC: (op.results or [None]) if effects.allocates else (),
        }
        return {EffectInstance(kind, value) for kind in accesses for value in accesses[kind]}


@dataclass(frozen=True, init=False)
class _Access(EffectTrait):
    operands: tuple[str, ...]

    def __init__(self, *operands: str) -> None:
        object.__setattr__(self, "operands", operands)

    def _values(self, op: Operation) -> tuple[SSAValue, ...]:
        values: list[SSAValue] = []
        for name in self.operands:
            operand = getattr(op, name)
            values += [operand] if isinstance(operand, SSAValue) else operand or ()
        return tuple(values) if self.operands else memory_operands(op)


class Reads(_Access):
    """The op reads the memory of the operands with these names, or with no names, any memory."""

    def effects(self, op: Operation) -> Effects:
        return Effects(reads=self._values(op), reads_any=not self.operands)


class Writes(_Access):
    """The op writes the memory of the operands with these names, or with no names, any memory."""

    def effects(self, op: Operation) -> Effects:
        return Effects(writes=self._values(op), writes_any=not self.operands)


class _Flag(EffectTrait):
    describes_memory = False
    EFFECTS: Effects

    def effects(self, op: Operation) -> Effects:
        return self.EFFECTS


class Allocates(_Flag):
    """The op's result is new storage. The op is not duplicated or merged with its like."""

    EFFECTS = Effects(allocates=True)


class Synchronises(_Flag):
    """The op orders memory as a barrier does, so any memory may change across it."""

    EFFECTS = Effects(reads_any=True, writes_any=True, synchronises=True)


class Acquires(_Flag):
    """The op orders memory as a fence does, with other kernels and the host too."""

    EFFECTS = Synchronises.EFFECTS._replace(acquires=True)


class Convergent(_Flag):
    """Threads meet or exchange values at the op. It is not removed, duplicated or moved."""

    EFFECTS = Effects(is_convergent=True)


class NoDuplicate(_Flag):
    """The op is not copied into two versions of the code around it."""

    EFFECTS = Effects(is_unique=True)


class MayFail(_Flag):
    """The op may stop the thread, as a failed check does."""

    EFFECTS = Effects(may_fail=True)


class SideEffect(_Flag):
    """The op can be observed in some way that the other traits do not name, as a print can."""

    EFFECTS = Effects(has_side_effects=True)


class _Declaration(NamedTuple):
    """What the traits of one op class say."""

    traits: tuple[MemoryEffect, ...]
    is_effect_free: bool
    describes_memory: bool
    is_terminator: bool


@cache
def _declaration(op_class: type[Operation]) -> _Declaration:
    traits = sorted(op_class.get_traits_of_type(MemoryEffect), key=repr)  # a set has no order
    return _Declaration(
        tuple(traits),
        bool(traits) and all(isinstance(trait, NoMemoryEffect) for trait in traits),
        any(getattr(trait, "describes_memory", True) for trait in traits),
        op_class.get_trait(IsTerminator) is not None,
    )


def effects_of(op: Operation) -> Effects:
    """Return all that an op may do, which includes what the ops in its regions may do."""
    traits, is_effect_free, describes_memory, _ = _declaration(type(op))
    if is_effect_free and not op.regions:
        return NO_EFFECTS
    if len(traits) == 1 and describes_memory and not op.regions:
        return _effects_from(traits[0], op)
    parts = [_effects_from(trait, op) for trait in traits] or [EVERYTHING]
    if not describes_memory and (operands := memory_operands(op)):
        parts.append(Effects(operands, operands))
    if op.regions:
        # Even a `Pure` op has its regions' effects, as a user's function may be compiled into one.
        parts += map(effects_of, _nested_ops(op))
    return _union(parts)


def _union(parts: list[Effects]) -> Effects:
    if len(parts) < 3:
        return reduce(Effects.__or__, parts)
    reads, writes, *flags = zip(*parts, strict=True)
    accessed = (tuple(dict.fromkeys(v for part in side for v in part)) for side in (reads, writes))
    return Effects(*accessed, *map(any, flags))  # type: ignore[arg-type]


def _nested_ops(op: Operation) -> Iterator[Operation]:
    return (inner for region in op.regions for block in region.blocks for inner in block.ops)


def _effects_from(trait: MemoryEffect, op: Operation) -> Effects:
    if isinstance(trait, EffectTrait):
        return trait.effects(op)
    if isinstance(trait, RecursiveMemoryEffect):
        return NO_EFFECTS
    if (instances := trait.get_effects(op)) is None:
        return EVERYTHING | Effects(memory_operands(op), memory_operands(op))
    parts = [NO_EFFECTS]
    for instance in instances:
        is_known = isinstance(instance.value, SSAValue)
        values = (instance.value,) if isinstance(instance.value, SSAValue) else memory_operands(op)
        if instance.kind is MemoryEffectKind.READ:
            parts.append(Effects(reads=values, reads_any=not is_known))
        elif instance.kind is MemoryEffectKind.ALLOC:
            parts.append(Allocates.EFFECTS)
        else:
            parts.append(Effects(writes=values, writes_any=not is_known))
    return _union(parts)


def has_no_effects(op: Operation) -> bool:
    """Whether an op only computes its results from its operands. A terminator does more."""
    declaration = _declaration(type(op))
    if declaration.is_effect_free and not op.regions:
        return not declaration.is_terminator
    return bool(op.regions) and bool(declaration.traits) and not any(effects_of(op))


def is_removable(op: Operation) -> bool:
    """Whether an op may be erased if its results are unused: it only reads and allocates."""
    rest = effects_of(op)._replace(reads=(), reads_any=False, allocates=False, is_unique=False)
    return not any(rest) and not trait_of(op, IsTerminator)


def can_speculate(op: Operation) -> bool:
    """Whether an op may safely run on a path where it would not have."""
    trait = trait_of(op, ConditionallySpeculatable)
    if trait is None or not has_no_effects(op):
        return False
    if op.regions:
        # A region may hold a loop, which may not end, or a division that relies on a check.
        is_straight = all(len(region.blocks) < 2 for region in op.regions)
        inner = (inner for inner in _nested_ops(op) if not trait_of(inner, IsTerminator))
        return is_straight and all(map(can_speculate, inner)) and trait.is_speculatable(op)
    return trait.is_speculatable(op)


def can_duplicate(op: Operation) -> bool:
    """Whether an op may be copied into two versions of some code, which threads choose between.

    Threads that took different copies would not meet at a convergent op, or share an allocation.
    """
    effects = effects_of(op)
    return not (effects.is_convergent or effects.allocates or effects.is_unique)
