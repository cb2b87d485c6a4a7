"""`--remarks`: what in a kernel is likely to be slower than its author expects, by source line."""

import re
from collections import Counter
from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from tenorite import pipeline
from tenorite.analysis.cfg import Cfg
from tenorite.codegen.nvptx import source_maps
from tenorite.dialects import mir
from tenorite.errors import Location
from tenorite.ir.locations import places
from tenorite.types.core import F64

Remark = tuple[Location, str]

_CHECK = "in a loop on every trip"
_F64 = "f64 arithmetic, in a kernel with no f64 array; convert its operands with tn.f32(...)"
_LOCAL = "local memory; an array stays in registers only if every index into it is a constant"


def remarks(unit: pipeline.Unit) -> list[str]:
    """The unit itself is left as it is."""
    copy, found = unit.copy(), list[Remark]()
    pipeline.add_line_tables(copy.module)
    for stage in pipeline.run(copy):
        for kernel in mir.kernels(copy.module) if stage.name == "opt" else ():
            found += (*_checks_in_loops(kernel), *_doubles(kernel))
    found += _local_accesses(copy.dump())
    lines = Counter((place.file, place.line, text) for place, text in found)
    return [
        "\n".join([f"{file}:{line}: {_counted(text, count)}", *Location(file, line).excerpt()[:1]])
        for (file, line, text), count in sorted(lines.items())
    ]


def _counted(text: str, count: int) -> str:
    if not text.endswith(_CHECK):
        return text
    error = text.removesuffix(_CHECK)
    return f"{count} {error} check{'s remain' if count > 1 else ' remains'} in a loop"


def _at(op: Operation, text: str) -> Iterator[Remark]:
    if place := next(places(op.location), None):
        yield place, text


def _checks_in_loops(kernel: mir.FuncOp) -> Iterator[Remark]:
    """A merged check counts, as its guard is still tested on each trip."""
    cfg = Cfg(kernel.body)
    loops = [body for _, body in cfg.loops()]
    for block in cfg.reverse_postorder:
        for op in block.ops:
            if isinstance(op, mir.AssertOp):
                # The code behind a guard runs seldom; what matters is where the guard is.
                at = block
                while mir.FALLBACK in op.attributes and not _is_guard(cfg.idom[at].last_op, at):
                    at = cfg.idom[at]
                    if at is cfg.entry:
                        break
                at = cfg.idom[at] if mir.FALLBACK in op.attributes else at
                is_hoisted = at.name_hint == "guard"
                if not is_hoisted and any(at in body for body in loops):
                    name = op.error.data.rpartition(".")[2].partition("(")[0]
                    yield from _at(op, name + _CHECK)


def _is_guard(fork: object, original: object) -> bool:
    is_fork = isinstance(fork, mir.CondBrOp) and mir.LIKELY in fork.attributes
    return is_fork and fork.if_false is original  # type: ignore[attr-defined]


def _doubles(kernel: mir.FuncOp) -> Iterator[Remark]:
    ops = list(kernel.operations())
    values = (*kernel.entry.args, *(each for op in ops for each in op.results))
    arrays = (each.type.data for each in values if isinstance(each.type, mir.Array))
    if any(each.element is F64 for each in arrays):
        return
    constants: set[SSAValue] = set()
    for op in ops:
        if op.results and (
            isinstance(op, mir.ConstantOp) or (op.operands and constants.issuperset(op.operands))
        ):
            constants.update(op.results)  # LLVM will fold it
        elif isinstance(op, mir.BinaryOp | mir.MathOp | mir.LdexpOp):
            if mir.element_of(op.result) is F64:
                yield from _at(op, _F64)


def _local_accesses(ptx: str) -> Iterator[Remark]:
    """Only the final code shows which local arrays LLVM has kept out of registers."""
    for text, found in source_maps.ptx_lines(ptx):
        if found and re.match(r"\s*(\{.*)?(ld|st)\.local", text):
            yield found[0], _LOCAL
