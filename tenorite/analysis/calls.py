"""The graph of calls."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

CallComponent = tuple[str, ...]


def strongly_connected_components(callees: Mapping[str, Sequence[str]]) -> list[CallComponent]:
    """Functions that reach one another form a group. Each group follows those that it calls."""
    group_of: dict[str, CallComponent] = {name: (name,) for name in callees}
    while True:
        graph: dict[CallComponent, list[CallComponent]] = {group: [] for group in group_of.values()}
        for name, group in group_of.items():
            graph[group] += (group_of[each] for each in callees[name] if each not in group)
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as cycle:
            merged = tuple(name for group in cycle.args[1][1:] for name in group)
            group_of.update(dict.fromkeys(merged, merged))
