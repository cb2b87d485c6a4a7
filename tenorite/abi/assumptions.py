"""What a tile kernel assumes about the sizes and strides of its arrays.

The compiler asks questions about one launch's arrays, such as whether two sizes are equal, and
records the answers. The code then serves every launch that gives the same answers.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tenorite.types.core import Geometry as Geometry

MAX_MAPPED_SIZE, MAX_MAPPED_STRIDE = 2**31, 2**36
"""TMA's limits, for an array of any element type."""

Arrays = Sequence[Geometry]
Examples = Sequence[Geometry | None]
"""Some of a kernel's arrays. A question may be put only about those that are there."""


def _bound(arrays: Arrays, array: int, axis: int) -> int:
    return 1 << max(arrays[array].shape[axis] - 1, 0).bit_length()


def _rounded(arrays: Arrays, array: int, axis: int, step: int) -> int:
    return max(-(-arrays[array].shape[axis] // step), 1) * step


def _size(arrays: Arrays, array: int, axis: int) -> int:
    bound = _bound(arrays, array, axis)
    return bound if arrays[array].shape[axis] == bound else 0


def _is_multiple(arrays: Arrays, array: int, axis: int, factor: int) -> bool:
    return arrays[array].shape[axis] % factor == 0


def _are_equal(arrays: Arrays, array: int, axis: int, other: int, other_axis: int) -> bool:
    return arrays[array].shape[axis] == arrays[other].shape[other_axis]


def _is_dense(arrays: Arrays, array: int, axis: int) -> bool:
    return arrays[array].strides[axis] == 1 or arrays[array].shape[axis] <= 1


def _has_pitch(arrays: Arrays, array: int, dense_axis: int, factor: int) -> bool:
    axes = enumerate(zip(*arrays[array], strict=True))
    return all(n == dense_axis or size <= 1 or stride % factor == 0 for n, (size, stride) in axes)


def _is_mappable(arrays: Arrays, array: int) -> bool:
    return all(
        0 < size < MAX_MAPPED_SIZE and (size == 1 or 0 < stride < MAX_MAPPED_STRIDE)
        for size, stride in zip(*arrays[array], strict=True)
    )


class _Kind(NamedTuple):
    ask: Callable[..., int]
    arguments: str
    """A letter for each argument: `a` for an array, `x` for an axis of it, `n` for a number."""
    meaning: str
    """What an answer other than 0 says."""


KINDS = {
    "bound": _Kind(_bound, "ax", "{0}.shape[{1}] is at most {answer}"),
    "rounded": _Kind(_rounded, "axn", "{0}.shape[{1}] is at most {answer}"),
    "size": _Kind(_size, "ax", "{0}.shape[{1}] is {answer}"),
    "multiple": _Kind(_is_multiple, "axn", "{0}.shape[{1}] is a multiple of {2}"),
    "equal": _Kind(_are_equal, "axax", "{0}.shape[{1}] equals {2}.shape[{3}]"),
    "dense": _Kind(_is_dense, "ax", "{0} is dense along axis {1}"),
    "pitch": _Kind(_has_pitch, "axn", "{0}'s strides, but along axis {1}, are multiples of {2}"),
    "mappable": _Kind(_is_mappable, "a", "{0} is not empty, and its strides are positive"),
}


class Assumption(NamedTuple):
    """A question and its answer. An array is named by its index among the array parameters."""

    kind: str
    arguments: tuple[int, ...]
    answer: int
    """If it is 0, the code relies on nothing, but another answer would give faster code."""

    @classmethod
    def about(cls, arrays: Examples, kind: str, arguments: tuple[int, ...]) -> "Assumption":
        return cls(kind, arguments, int(KINDS[kind].ask(arrays, *arguments)))

    @property
    def arrays(self) -> tuple[int, ...]:
        """The indices of the arrays that the question is about."""
        pairs = zip(KINDS[self.kind].arguments, self.arguments, strict=True)
        return tuple(number for letter, number in pairs if letter == "a")

    def is_about(self, examples: Examples) -> bool:
        """Return whether some examples include each array that the question is about."""
        return all(index < len(examples) and examples[index] for index in self.arrays)

    def matches(self, arrays: Examples) -> bool:
        """Return whether some arrays give the same answer."""
        return KINDS[self.kind].ask(arrays, *self.arguments) == self.answer

    def holds(self, arrays: Examples) -> bool:
        """Return whether code that relies on this is right for some arrays."""
        if self.kind in ("bound", "rounded"):
            return KINDS[self.kind].ask(arrays, *self.arguments) <= self.answer
        return not self.answer or self.matches(arrays)

    def describe(self, names: Sequence[str]) -> str:
        kind = KINDS[self.kind]
        pairs = zip(kind.arguments, self.arguments, strict=True)
        words = (names[number] if letter == "a" else number for letter, number in pairs)
        return kind.meaning.format(*words, answer=self.answer)


def assumption_from_fields(fields: Any, ranks: Sequence[int]) -> Assumption:
    """Read an assumption about arrays of these ranks, or raise `ValueError`."""
    match fields:
        case (str(kind), (*arguments,), int(answer)) if kind in KINDS and answer >= 0:
            if _are_in_range(KINDS[kind].arguments, arguments, ranks):
                return Assumption(kind, tuple(arguments), answer)
    raise ValueError(f"{fields!r} is no assumption about this kernel's arrays")


def _are_in_range(letters: str, arguments: Sequence[Any], ranks: Sequence[int]) -> bool:
    array = 0
    for letter, number in zip(letters, arguments, strict=False):
        limit = len(ranks) if letter == "a" else ranks[array] if letter == "x" else 2**62
        if type(number) is not int or not (letter == "n") <= number < limit:
            return False
        array = number if letter == "a" else array
    return len(letters) == len(arguments)
