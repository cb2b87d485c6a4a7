"""The table from each intrinsic to its handler, the function that compiles its calls.

A handler runs at compile time. It takes the `Emitter` and a `Value` for each argument, and returns
the `Value` of the call, or `NONE`. A value is a `Static` (a constant), a `Dynamic` (an SSA value
with its type) or an `Aggregate` (a tuple, a struct or the like); see `core/values.py`.

How the arguments arrive depends on where the intrinsic is declared:

- For one that is declared under `@intrinsic`, the call is bound to the declaration's signature.
  The handler gets every parameter by position, with the defaults filled in, and `*args` or
  `**kwargs` as one `Aggregate`. The declaration's annotations are not checked.
- For one of Python's or NumPy's, the call is bound to the handler's own signature. So that must
  have the real function's keywords, and its defaults as values.

A handler checks its own arguments. `core/operands.py` has the checks that raise the usual errors,
such as `require_integer`, and `core/values.py` has `require_constant`. For any other error, raise
`CompileError(message, hint)`, to which the caller adds the source location. `e.check` emits a check
that is made at run time.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import NamedTuple, TypeVar

from tenorite.frontend.core.values import Value

Handler = Callable[..., Value]

H = TypeVar("H", bound=Handler)


class Entry(NamedTuple):
    function: object
    """The intrinsic, which is held so that its `id` is never reused."""
    handler: Handler
    decay: bool


HANDLERS: dict[int, Entry] = {}
"""The entries, by the `id` of the intrinsic, since a callee need not be hashable."""


def handles(function: object, *leading: object, decay: bool = True) -> Callable[[H], H]:
    """Return a decorator that registers a handler for `function`.

    The `leading` arguments are passed before the emitter, so that one handler can serve several:

        @handles(warp.any, "any")
        @handles(warp.all, "all")
        def _vote(mode: str, e: Emitter, predicate: Value, mask: Value) -> Value: ...

    With `decay`, each argument first goes through `Emitter.decay`, which unwraps an optional, and
    turns an `IntEnum` into its number and a NumPy array into a constant table.
    """

    def register(handler: H) -> H:
        bound = partial(handler, *leading) if leading else handler
        HANDLERS[id(function)] = Entry(function, bound, decay)
        return handler

    return register


def elementwise(handler: Handler) -> Handler:
    """Make a handler of scalars take vectors too. Put it under `@handles`."""
    return wraps(handler)(lambda e, *args: e.map_elements(partial(handler, e), *args))
