"""What a kernel demands of a launch: `requires=`, `tn.Disjoint`, and a cooperative grid."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from tenorite.capture.source import place_of
from tenorite.errors import KernelError, LaunchError
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.types.reflection import signature_of


class Requirement:
    """A predicate. It takes the arguments that it names, or else all of them in order."""

    def __init__(
        self,
        predicate: Callable[..., object],
        function: FunctionType,
        names: Sequence[str] = (),
        role: str = "requires",
    ) -> None:
        kernel = function.__name__
        names = names or tuple(signature_of(function, follow_wrapped=False).parameters)
        self._predicate, self._kernel, self._names = predicate, kernel, names
        try:
            own = signature_of(predicate)
        except (TypeError, ValueError):
            raise LaunchError(f"{role} must be a function, not {predicate!r}") from None
        needed = [each for each in own.parameters.values() if each.default is each.empty]
        named = all(
            each.name in names and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            for each in needed
        )
        self._wanted = [name for name in own.parameters if name in names] if named else None
        try:
            named or own.bind(*names)
        except TypeError:
            raise LaunchError(
                f"{role} takes {own}, but the parameters of {kernel} are ({', '.join(names)})"
            ) from None

    def _shown(self, values: Sequence[object]) -> dict[str, object]:
        given = dict(zip(self._names, values, strict=True))
        return given if self._wanted is None else {name: given[name] for name in self._wanted}

    def apply(self, values: Sequence[object]) -> Any:
        if self._wanted is None:
            return self._predicate(*values)
        return self._predicate(**self._shown(values))

    def check(self, values: Sequence[object]) -> None:
        try:
            if self.apply(values):
                return
            cause, outcome = None, "is false"
        except KernelError:  # an earlier kernel's, which the predicate has waited for
            raise
        except Exception as error:
            cause, outcome = error, f"raised {type(error).__name__}: {error}"
        listed = ", ".join(f"{name}={_brief(value)}" for name, value in self._shown(values).items())
        lines = [f"what {self._kernel} requires {outcome} for {listed}"]
        if isinstance(
            function := getattr(self._predicate, "__func__", self._predicate), FunctionType
        ):
            place = place_of(function)
            lines += f"  at {place.file}:{place.line}", *place.excerpt()[:1]
        raise LaunchError("\n".join(lines)) from cause


def _brief(value: object) -> str:
    shape = getattr(value, "shape", ())
    return f"an array of shape {tuple(shape)}" if shape else repr(value)


def check_disjoint(arrays: Sequence[ArrayArg], shape: LaunchConfig) -> None:
    for each in arrays:
        subject = f"parameter '{each.parameter}' is tn.Disjoint"
        if shape.grid[1:] + shape.block[1:] != (1, 1, 1, 1):
            raise LaunchError(
                f"{subject}, which needs a 1-D launch, but the grid is {shape.grid} and the block "
                f"{shape.block}"
            )
        if not each.distinct:
            raise LaunchError(f"{subject}, but it overlaps another argument; pass a copy")
