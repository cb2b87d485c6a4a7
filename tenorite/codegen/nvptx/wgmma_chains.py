"""Writes the wgmmas that add to one accumulator in a row as one piece of inline PTX.

LLVM's time for an `asm` call grows faster than its count of tied registers, and an accumulator has
up to 128. A chain pays for them once, and not at each step along k.
"""

import re
from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from tenorite.codegen.export import Chain
from tenorite.codegen.quoting import quoted
from tenorite.dialects import llvm, nvvm
from tenorite.ir.nodes import operands_of

_WGMMAS = frozenset(nvvm.WGMMA_OPS)
_ADDRESS_ARITHMETIC = llvm.IntegerOp, llvm.CastOp, llvm.GetElementPtrOp, nvvm.DescriptorOp
"""The ops that may stand between two wgmmas of a chain. They have no effects, so they go first."""
_PLACEHOLDER = re.compile(r"\$(\d+)")


def wgmma_chains(ops: Sequence[Operation], sm: int) -> Iterator[Chain]:
    """Find the chains among the instructions of a block, of which the last is its terminator."""
    if _WGMMAS.isdisjoint(map(type, ops)):
        return
    run: list[nvvm.NvvmOp] = []
    for op in ops:
        if isinstance(op, _ADDRESS_ARITHMETIC):
            continue
        wgmma = op if isinstance(op, nvvm.NvvmOp) and type(op) in _WGMMAS else None
        if run and not (wgmma and _continues(run[-1], wgmma, sm)):
            if len(run) > 1:
                yield _chain(run, sm)
            run = []
        if wgmma:
            run.append(wgmma)


def _continues(previous: Operation, wgmma: nvvm.NvvmOp, sm: int) -> bool:
    """Whether a wgmma's accumulator is the results of the previous one, and their only use."""
    accumulator = operands_of(wgmma)[: wgmma.variant(sm).tied]
    return tuple(accumulator) == previous.results and all(
        value.has_one_use() for value in accumulator
    )


def _chain(wgmmas: Sequence[nvvm.NvvmOp], sm: int) -> Chain:
    first, *rest = wgmmas
    count, variant = len(first.results), first.variant(sm)
    lines, operands = [variant.text], [*operands_of(first)]
    for wgmma in rest:
        # The factors follow the results and the accumulator, and move behind the earlier ones.
        head, brace, factors = wgmma.variant(sm).text.partition("}")
        lines.append(head + brace + _renumbered(factors, len(operands) - count))
        operands += operands_of(wgmma)[count:]
    # With `&`, no factor shares a register with a result, which is written before the last is read.
    constraints = [f"=&{llvm.constraint_for(ty)}" for ty in first.result_types]
    constraints += map(str, range(variant.tied))
    constraints += (llvm.constraint_for(value.type) for value in operands[variant.tied :])
    template, constraint_list = "\n\t".join(lines), ",".join([*constraints, "~{memory}"])
    return Chain(wgmmas, f"asm sideeffect {quoted(template)}, {quoted(constraint_list)}", operands)


def _renumbered(template: str, shift: int) -> str:
    return _PLACEHOLDER.sub(lambda placeholder: f"${int(placeholder[1]) + shift}", template)
