"""Which values may yet be used."""

from xdsl.ir import Block, SSAValue

from tenorite.analysis.cfg import Cfg


def live_in(cfg: Cfg) -> dict[Block, list[SSAValue]]:
    """The values from elsewhere that are live at each block's start, in order of definition."""
    live: dict[Block, dict[SSAValue, None]] = {block: {} for block in cfg.reverse_postorder}
    for home in cfg.reverse_postorder:
        for value in (*home.args, *(result for op in home.ops for result in op.results)):
            pending = [use.operation.parent for use in value.uses]
            while pending:
                block = pending.pop()
                if block is not None and block is not home and value not in live[block]:
                    live[block][value] = None
                    pending += cfg.predecessors[block]
    return {block: list(values) for block, values in live.items()}
