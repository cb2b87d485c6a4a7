"""What a traced call calls: a kernel, or an operator of `tn.ops`.

The arguments of either are a tuple of the launch's setup, the positional ones and the keywords.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tenorite.jit.plain_objects import WantedAttributes

Setup = tuple[Sequence[Any], Mapping[str, Any]]
"""The sizes and the settings that make a launch."""


class Invocation(NamedTuple):
    setup: Setup
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


@dataclass(frozen=True)
class KernelCallee:
    """A kernel, plain or tuned, and its method that makes the launch."""

    kernel: Any
    method: str

    def __repr__(self) -> str:
        return str(self.kernel.__name__)

    @property
    def is_tuned(self) -> bool:
        return hasattr(self.kernel, "untuned")

    @property
    def _parameters(self) -> Any:
        return (self.kernel.untuned if self.is_tuned else self.kernel).current_parameters()

    @property
    def attributes(self) -> WantedAttributes | None:
        return self._parameters.attributes  # type: ignore[no-any-return]

    def constant_parameters(self) -> tuple[int | str, ...]:
        """Return the names and the positions of the `tn.Const` parameters."""
        parameters = self._parameters
        names = self.kernel.passed_names if self.is_tuned else parameters.names
        return tuple(
            key for pair in enumerate(names) if parameters.is_constant(pair[1]) for key in pair
        )

    def launch(self, setup: Setup) -> Any:
        return getattr(self.kernel, self.method)(*setup[0], **setup[1])


Gradients = Iterable[tuple[Any, Any]]
"""Tensors, each with a part of its gradient, or with None."""


class Rule(NamedTuple):
    """What a tracer must know of an operator. Its functions take the operator's own arguments."""

    function: Callable[..., Any]
    shape: Callable[..., Sequence[Any]]
    """Gives the results' shape, or a list of one for each, from sizes that may be symbolic."""
    backward: Callable[..., Gradients | None] | None = None
    """It is given a `Pullback` first. If it gives None, the call is repeated under autograd."""
    saves_result: bool = False
    autocasts: bool = False
    """Whether autocast converts the first two arguments, if their dtypes differ."""
    order: Callable[..., Sequence[int]] | None = None
    """Gives the first result's axes, from the outermost in memory, if it may not be row-major."""
    with_saved: Callable[..., tuple[Any, ...]] | None = None
    """What a graph calls instead. It gives the one result, and then arrays for `Pullback.saved`."""

    @property
    def in_graphs(self) -> Callable[..., Any]:
        return self.with_saved or self.function


class Pullback(NamedTuple):
    """What an operator's backward function needs, besides the arguments."""

    gradient: Any
    result: Any
    wanted: Sequence[Any]
    saved: Sequence[Any] = ()
    """The results after the first, if the rule saves its results."""

    def needs(self, *values: object) -> tuple[bool, ...]:
        return tuple(any(value is tensor for tensor in self.wanted) for value in values)


RULES: dict[str, Rule] = {}
"""The rule of each operator, by its name. `tenorite.ops` fills it in."""


@dataclass(frozen=True)
class OperatorCallee:
    rule: Rule
    attributes = None

    def __repr__(self) -> str:
        return self.rule.function.__name__

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle_operator, (self.rule.function,)

    def constant_parameters(self) -> tuple[int | str, ...]:
        return ()

    def launch(self, setup: Setup) -> Any:
        return self.rule.in_graphs


def _unpickle_operator(function: Callable[..., Any]) -> OperatorCallee:
    return OperatorCallee(RULES[function.__name__])


Callee = KernelCallee | OperatorCallee
