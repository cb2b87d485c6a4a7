"""The graph search that most analyses share."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node")


def reachable(
    roots: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]
) -> Iterator[Node]:
    """Yield the roots and every node that they lead to, once each, depth first.

    A node is yielded before its neighbours are asked for.
    """
    worklist, visited = list(roots), set()
    while worklist:
        if (node := worklist.pop()) not in visited:
            visited.add(node)
            yield node
            worklist += neighbours(node)
