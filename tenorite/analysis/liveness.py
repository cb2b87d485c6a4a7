"""Liveness of SSA values, found by walking back from each use to the definition."""

from xdsl.ir import Block, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block


def live_in(cfg: Cfg) -> dict[Block, list[SSAValue]]:
    """Return the values that are live into each block, in order of definition.

    A block's own arguments are not included.
    """
    live: dict[Block, list[SSAValue]] = {block: [] for block in cfg.reverse_postorder}
    for definer in cfg.reverse_postorder:
        for value in (*definer.args, *(result for op in definer.ops for result in op.results)):
            worklist = [parent_block(use.operation) for use in value.uses]
            while worklist:
                block = worklist.pop()
                if block is not definer and live[block][-1:] != [value]:
                    live[block].append(value)
                    worklist += cfg.predecessors[block]
    return live
