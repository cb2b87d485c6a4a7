"""The operators' fast path: a repeated call is one look-up, its allocations and its launches.

The full path traces each call. If that ran one schedule on a GPU, three functions are generated:

reader     reads a key from any call of the same structure, as a kernel's launcher does (reader.py)
sizer      is the planner's arithmetic alone, for any sizes that are planned alike (ops/symbols.py)
replay     checks the guards, allocates, and sends each kernel's parameters (generator.py)

None of them makes a decision or reports an error. Whatever is unusual goes to the full path.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from tenorite.errors import TenoriteError
from tenorite.jit import tracing
from tenorite.ops import call_traces
from tenorite.ops.replay.cache import ReplayCache


def with_fast_path(function: tracing.F, make_entry: Callable[[Any], Any]) -> tracing.F:
    """Return an operator's entry point. `make_entry` makes that of its full path."""

    @wraps(function)
    def learning(*args: object, **kwargs: object) -> object:
        token = call_traces.current.set(trace := call_traces.CallTrace())
        try:
            result = function(*args, **kwargs)
        finally:
            call_traces.current.reset(token)
        replays.learn(args, kwargs, trace, result)
        return result

    @wraps(full_path := make_entry(learning))
    def enter(*args: object, **kwargs: object) -> object:
        for read in readers.get(len(args), ()):
            if (result := read(args, kwargs)) is not None:
                return result
        try:
            return full_path(*args, **kwargs)
        except TenoriteError as error:
            # The full path has dropped its own frames.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    replays = vars(enter)["replays"] = ReplayCache(function, enter)
    readers = replays.readers
    return cast(tracing.F, tracing.torch_private.compile_through_call(enter))
