"""What a program must give: CPython runs it, rewritten so that every conversion is spelled out.

Nothing here imports Tenorite. The rules come from docs/language.md.
"""


class Unspecified(Exception):
    """The language refuses this program, or does not say what it gives."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Unspecified(what)
