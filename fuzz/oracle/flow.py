"""The tree of rewritten statements, and the conversions needed where control flow joins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fuzz.oracle import require
from fuzz.oracle.promotion import join_types
from fuzz.oracle.terms import Closure, Variables, convert_text


@dataclass
class Suite:
    """A compound statement of the rewritten program. The default header only groups its body."""

    header: str = "if True"
    body: list["str | Suite"] = field(default_factory=list)

    def open(self, header: str = "if True") -> "Suite":
        """Append a nested compound statement, and return it."""
        self.body.append(suite := Suite(header))
        return suite

    def lines(self) -> Iterator[str]:
        yield f"{self.header}:"
        for item in self.body or ["pass"]:
            for line in [item] if isinstance(item, str) else item.lines():
                yield f"    {line}"


@dataclass
class Edge:
    """A control-flow edge into a join, and the variables that it carries."""

    conversions: Suite
    """The place on the edge where `join` inserts conversions."""
    variables: Variables


def edge_from(out: Suite, variables: Variables | None) -> list[Edge]:
    """Return the edge that leaves the end of `out`, or no edge if that is unreachable."""
    return [] if variables is None else [Edge(out.open(), dict(variables))]


def join(edges: Sequence[Edge]) -> Variables | None:
    """Promote each variable to one type, as a phi node would need, and convert it on each edge.

    Returns the variables after the join, or None if no edge reaches it.
    """
    if not edges:
        return None
    variables = {}
    for name in dict.fromkeys(name for edge in edges for name in edge.variables):
        incoming = [edge for edge in edges if name in edge.variables]
        terms = [edge.variables[name] for edge in incoming]
        is_assigned = len(incoming) == len(edges) and all(term.is_assigned for term in terms)
        if terms[0].is_constant or terms[0].ty is Closure:
            require(len({term.text for term in terms}) == 1, "a constant on only some paths")
            # Its text does not read the variable, so nothing would raise if that were unassigned.
            if is_assigned:
                variables[name] = terms[0]
            continue
        variables[name] = result = replace(join_types(terms), text=name, is_assigned=is_assigned)
        for edge, term in zip(incoming, terms, strict=True):
            if replace(term, is_assigned=is_assigned) != result:
                suite = (
                    edge.conversions
                    if term.is_assigned
                    else edge.conversions.open(f"if {name!r} in locals()")
                )
                suite.body.append(f"{name} = {convert_text(name, result)}")
    return variables
