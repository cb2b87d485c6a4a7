"""Orders a call graph bottom up, and finds the recursion in it."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

Scc = tuple[str, ...]
"""A strongly connected component: the names of functions that can all reach one another."""


def strongly_connected_components(callees: Mapping[str, Sequence[str]]) -> list[Scc]:
    """Return the components, each after those that it calls.

    It contracts each cycle that a topological sort reports, until the sort succeeds.
    """
    scc_of: dict[str, Scc] = {name: (name,) for name in callees}
    while True:
        graph: dict[Scc, list[Scc]] = {scc: [] for scc in scc_of.values()}
        for name, scc in scc_of.items():
            graph[scc] += (scc_of[callee] for callee in callees[name] if callee not in scc)
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as cycle:
            merged = tuple(name for scc in cycle.args[1][1:] for name in scc)
            scc_of.update(dict.fromkeys(merged, merged))
