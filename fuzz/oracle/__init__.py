"""The reference implementation that the fuzzer compares kernels with.

It infers a program's types, rewrites it as plain Python in which every conversion is explicit, and
has CPython run that. Nothing here imports Tenorite. The rules come from docs/language.md.
"""


class Unspecified(Exception):
    """The language refuses this program, or does not define its result."""


def require(condition: object, reason: str) -> None:
    """Raise `Unspecified`, with `reason` as its message, unless `condition` holds."""
    if not condition:
        raise Unspecified(reason)
