"""Answers questions about the sizes and strides of a kernel's arrays, and records the answers."""

from xdsl.ir import SSAValue

from tenorite.abi.assumptions import Assumption, Geometry
from tenorite.dialects import mir
from tenorite.ir.builder import attribute

DEFAULT_BOUND = 128
"""The bound of an axis that is taken whole, in a compile that is given no example of its array."""

Axis = tuple[int, int]
"""An array's index among the array parameters, and one of its axes."""


class Facts:
    """The examples come from a launch. Without one, an `aligned` array is taken to be typical."""

    def __init__(self, kernel: mir.FuncOp, is_curious: bool = True) -> None:
        """Facts that are not curious never ask, and so know nothing."""
        self._kernel, self._is_curious = kernel, is_curious
        parameters = zip(kernel.entry.args, kernel.hints, kernel.examples, strict=True)
        arrays = [parameter for parameter in parameters if isinstance(parameter[0].type, mir.Array)]
        self.indices: dict[SSAValue, int] = {arg: index for index, (arg, _, _) in enumerate(arrays)}
        self._types = [mir.array_of(arg) for arg, _, _ in arrays]
        self.is_aligned = [hints.aligned for _, hints, _ in arrays]
        self._is_small = [hints.small for _, hints, _ in arrays]
        self._examples = [example for _, _, example in arrays]
        self._answers = {
            (kind, arguments): answer for kind, arguments, answer in kernel.assumptions
        }
        self._leaders: dict[Axis, Axis] = {
            (self.indices[shadow], axis): (self.indices[value], axis)
            for value, shadow in kernel.shadows.items()
            for axis in range(mir.array_of(value).rank)
        }
        self.revision = 0
        """It goes up with each answer that may make two sizes the same, or lower a bound."""
        self.has_guessed_bound = False
        self.shows_examples = False
        """Whether the bounds are the examples' own sizes. No code may be built on those."""

    def ask(self, kind: str, *arguments: int) -> int:
        if not self._is_curious:
            return 0
        if (key := (kind, arguments)) not in self._answers:
            arrays = arguments[::2] if kind == "equal" else arguments[:1]
            if all(self._examples[array] for array in arrays):
                examples = [example or Geometry((), ()) for example in self._examples]
                self._answers[key] = Assumption.about(examples, kind, arguments).answer
            else:
                self._answers[key] = self._guess(kind, arguments, arrays)
            self.revision += kind in ("bound", "size") and self._answers[key] > 0
        return self._answers[key]

    def _guess(self, kind: str, arguments: tuple[int, ...], arrays: tuple[int, ...]) -> int:
        is_typical, ty = all(self.is_aligned[array] for array in arrays), self._types[arguments[0]]
        if kind in ("bound", "size"):
            self.has_guessed_bound = True
            return DEFAULT_BOUND if is_typical or kind == "bound" else 0
        if kind == "rounded":
            return DEFAULT_BOUND
        if kind == "dense":
            return int(ty.layout != "strided" and arguments[1] == ty.rank - 1)
        return int(is_typical)

    def known(self, kind: str, axis: Axis) -> int:
        """Return an answer that has been given about an axis or one of equal size, or else 0."""
        return self._answers.get((kind, self.leader(axis)), 0) if self._is_curious else 0

    def bound(self, axis: Axis, asks: bool) -> int:
        """Return the most that a size can be. Only if it `asks` is the kernel specialised on it."""
        if asks:
            self.ask("size", *axis)
            self.ask("bound", *axis)
        if self.shows_examples and (example := self._examples[axis[0]]):
            return example.shape[axis[1]]
        answer = self._answers.get(("bound", axis), 0) if self._is_curious else 0
        return answer or self.known("bound", axis) or (2**31 if self._is_small[axis[0]] else 2**62)

    def leader(self, axis: Axis) -> Axis:
        """Return the first of the axes that are known to have this one's size."""
        while axis in self._leaders:
            axis = self._leaders[axis]
        return axis

    def unify(self, first: Axis, second: Axis) -> None:
        """Ask whether two axes have the same size."""
        first, second = sorted((self.leader(first), self.leader(second)))
        if first != second and self.ask("equal", *first, *second):
            self._leaders[second] = first
            self.revision += 1

    def record(self) -> None:
        """Replace the kernel's examples with what it now assumes."""
        self._kernel.remove_hint(mir.EXAMPLE)
        self.remember()

    def remember(self) -> None:
        """Record the answers so far, which later questions are then given too."""
        if self._answers:
            answers = tuple((*question, answer) for question, answer in self._answers.items())
            self._kernel.attributes[mir.ASSUMES] = attribute(answers)
