"""Keeps a value of any type in memory, in a small array for each of its leaves."""

from collections.abc import Sequence

from tenorite.dialects import mir
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Value, assemble, flatten
from tenorite.types.core import ArrayType, Space, Static, Type, VectorType, leaves


def allocate(e: Emitter, content: Type, space: Space, label: str, *shape: int) -> tuple[Value, ...]:
    """With a shape, it has room for a value at each index."""
    homes = []
    for leaf in leaves(content):
        assert not isinstance(leaf, ArrayType)
        element, inner = (
            (leaf.element, (leaf.width,)) if isinstance(leaf, VectorType) else (leaf, ())
        )
        of = ArrayType(element.sized, shape + inner, "contiguous", space)
        homes.append(e.op(mir.AllocOp, of, label=label))
    return tuple(homes)


def _place(e: Emitter, home: Value, index: Sequence[Value]) -> list[Value]:
    rank = mir.array_of(e.materialise(home).ssa).rank
    return [home, *index, *[Static(0)] * (rank - len(index))]


def load(e: Emitter, homes: Sequence[Value], content: Type, *index: Value) -> Value:
    pairs = zip(leaves(content), homes, strict=True)
    parts = [e.op(mir.ReadOp, leaf, *_place(e, home, index)).ssa for leaf, home in pairs]
    return assemble(content, iter(parts))


def store(e: Emitter, homes: Sequence[Value], content: Type, value: Value, *index: Value) -> None:
    for part, home in zip(flatten(e.coerce(value, content)), homes, strict=True):
        e.emit(mir.WriteOp, (part, *(e.materialise(each).ssa for each in _place(e, home, index))))
