"""The CFG analyses agree with their definitions, on random graphs."""

from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.test import TestTermOp as Terminator
from xdsl.ir import Block, Region

from tenorite.analysis.cfg import Cfg


@st.composite
def graphs(draw):
    """Draw a list of successors for each node. Nothing may branch to the entry, node 0."""
    size = draw(st.integers(2, 10))
    targets = st.integers(1, size - 1)
    return [draw(st.lists(targets, min_size=int(node == 0), max_size=3)) for node in range(size)]


def build(graph):
    blocks = [Block() for _ in graph]
    for block, targets in zip(blocks, graph, strict=True):
        block.add_op(Terminator.create(successors=[blocks[other] for other in targets]))
    return blocks, Cfg(Region(blocks))


def reachable(graph, start=0, without=None):
    seen, pending = set(), [start]
    while pending:
        if (node := pending.pop()) != without and node not in seen:
            seen.add(node)
            pending += graph[node]
    return seen


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(graphs())
def test_analyses_match_their_definitions(graph):
    blocks, cfg = build(graph)
    live = reachable(graph)
    dominated = {node: live - reachable(graph, without=node) for node in live}

    def nodes_of(subset):
        return sorted(map(blocks.index, subset))

    assert nodes_of(cfg.reverse_postorder) == sorted(live)
    loops = {}
    for node in live:
        block = blocks[node]
        assert {other for other in live if cfg.dominates(block, blocks[other])} == dominated[node]
        assert all(
            cfg.reverse_postorder.index(block) <= cfg.reverse_postorder.index(blocks[other])
            for other in dominated[node]
        )
        dominators = [other for other in live - {node} if node in dominated[other]]
        nearest = min(dominators, key=lambda other: len(dominated[other]), default=0)
        assert cfg.idom[block] is blocks[nearest]
        reached = {target for other in dominated[node] for target in graph[other]}
        assert nodes_of(cfg.dominance_frontiers[block]) == sorted(
            reached - (dominated[node] - {node})
        )
        if latches := {other for other in dominated[node] if node in graph[other]}:
            inside = {other for other in live if reachable(graph, other, without=node) & latches}
            loops[node] = sorted({node} | inside)
    assert {blocks.index(header): nodes_of(body) for header, body in cfg.loops()} == loops


def test_a_long_chain_needs_no_recursion():
    size = 5000
    blocks, cfg = build([*([node + 1, size] for node in range(size - 1)), [], []])
    assert cfg.dominates(blocks[1], blocks[size - 1])
    assert cfg.idom[blocks[size]] is blocks[0]
    assert cfg.dominance_frontiers[blocks[size - 2]] == [blocks[size]]
