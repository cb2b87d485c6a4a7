"""The rewritten text, and the conversions on the paths through it where they join."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fuzz.oracle import require
from fuzz.oracle.promotion import joined
from fuzz.oracle.terms import Closure, Variables, converted


@dataclass
class Suite:
    header: str = "if True"
    body: list["str | Suite"] = field(default_factory=list)

    def open(self, header: str = "if True") -> "Suite":
        self.body.append(suite := Suite(header))
        return suite

    def lines(self) -> Iterator[str]:
        yield f"{self.header}:"
        for item in self.body or ["pass"]:
            for line in [item] if isinstance(item, str) else item.lines():
                yield f"    {line}"


@dataclass
class Path:
    """A way to reach a join, with a place on it for conversions."""

    place: Suite
    variables: Variables


def path(out: Suite, variables: Variables | None) -> list[Path]:
    """The path that ends here, if any does."""
    return [] if variables is None else [Path(out.open(), dict(variables))]


def join(paths: Sequence[Path]) -> Variables | None:
    if not paths:
        return None
    variables = {}
    for name in dict.fromkeys(name for each in paths for name in each.variables):
        bringing = [each for each in paths if name in each.variables]
        terms = [each.variables[name] for each in bringing]
        certain = len(bringing) == len(paths) and all(term.certain for term in terms)
        if terms[0].is_constant or terms[0].kind is Closure:
            require(len({term.text for term in terms}) == 1, "a constant on only some paths")
            # Its text does not read the variable, so nothing would raise if that were unassigned.
            if certain:
                variables[name] = terms[0]
            continue
        variables[name] = result = replace(joined(terms), text=name, certain=certain)
        for each, term in zip(bringing, terms, strict=True):
            if replace(term, certain=certain) != result:
                place = each.place if term.certain else each.place.open(f"if {name!r} in locals()")
                place.body.append(f"{name} = {converted(name, result)}")
    return variables
