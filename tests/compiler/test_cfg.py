"""The CFG analyses, against their definitions."""

from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.test import TestTermOp as Terminator
from xdsl.ir import Block, Region

from tenorite.analysis.cfg import Cfg


@st.composite
def graphs(draw):
    """Each node's successors. Nothing may branch to the entry, node 0."""
    size = draw(st.integers(2, 10))
    targets = st.integers(1, size - 1)
    return [draw(st.lists(targets, min_size=int(node == 0), max_size=3)) for node in range(size)]


def build(graph):
    blocks = [Block() for _ in graph]
    for block, targets in zip(blocks, graph, strict=True):
        block.add_op(Terminator.create(successors=[blocks[each] for each in targets]))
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

    def numbers(some):
        return sorted(map(blocks.index, some))

    assert numbers(cfg.reverse_postorder) == sorted(live)
    loops = {}
    for node in live:
        block = blocks[node]
        assert {each for each in live if cfg.dominates(block, blocks[each])} == dominated[node]
        assert all(
            cfg.reverse_postorder.index(block) <= cfg.reverse_postorder.index(blocks[each])
            for each in dominated[node]
        )
        above = [each for each in live - {node} if node in dominated[each]]
        nearest = min(above, key=lambda each: len(dominated[each]), default=0)
        assert cfg.idom[block] is blocks[nearest]
        reached = {target for each in dominated[node] for target in graph[each]}
        assert numbers(cfg.frontiers[block]) == sorted(reached - (dominated[node] - {node}))
        if latches := {each for each in dominated[node] if node in graph[each]}:
            inside = {each for each in live if reachable(graph, each, without=node) & latches}
            loops[node] = sorted({node} | inside)
    assert {blocks.index(header): numbers(body) for header, body in cfg.loops()} == loops


def test_a_long_chain_needs_no_recursion():
    size = 5000
    blocks, cfg = build([*([node + 1, size] for node in range(size - 1)), [], []])
    assert cfg.dominates(blocks[1], blocks[size - 1])
    assert cfg.idom[blocks[size]] is blocks[0]
    assert cfg.frontiers[blocks[size - 2]] == [blocks[size]]
