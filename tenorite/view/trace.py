"""Takes a unit through the pipeline, and keeps where each line of each stage came from."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tenorite import pipeline
from tenorite.codegen.nvptx import source_maps
from tenorite.codegen.nvptx.source_maps import Line
from tenorite.dialects.text import lines_of
from tenorite.errors import TenoriteError
from tenorite.ir.locations import places
from tenorite.toolkit import programs


class Listing(NamedTuple):
    name: str
    suffix: str
    lines: list[Line]
    seconds: float


@dataclass
class Trace:
    target: str
    listings: list[Listing] = field(default_factory=list)
    reports: dict[str, programs.Report] = field(default_factory=dict)
    """By kernel."""
    shared: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Why a part is missing."""


def trace(make_unit: Callable[[], pipeline.Unit]) -> Trace:
    unit, texts = make_unit(), {}
    for stage in pipeline.run(unit):
        if stage.translate:
            read = source_maps.ptx_lines if stage.name == "ptx" else source_maps.ir_lines
            texts[stage.name, stage.suffix] = [*read(unit.dump())]
            continue
        texts[stage.name, stage.suffix] = [
            Line(text, tuple(places(op.location)) if op else ())
            for text, op in lines_of(unit.module)
        ]
        if stage.name == "llvm":  # only now, so that the listings are as they would be without
            pipeline.add_line_tables(unit.module)
    found, seconds = Trace(unit.target.name), pipeline.timed(make_unit)
    for (name, suffix), lines in texts.items():
        found.listings.append(Listing(name, suffix, lines, seconds[name]))
    for each in unit.interfaces():
        found.shared[each.symbol] = each.static_shared + each.dynamic_shared
    try:
        _add_machine_code(found, unit)
    except TenoriteError as error:
        found.notes.append(str(error))
    return found


def _add_machine_code(found: Trace, unit: pipeline.Unit) -> None:
    start, is_part = time.perf_counter(), ".extern .func" in unit.dump()
    cubin, found.reports = programs.assemble(unit.dump(), unit.target.name, for_linking=is_part)
    seconds = time.perf_counter() - start
    if is_part:
        found.notes.append("These figures leave out the functions that are linked in.")
    lines = [*source_maps.sass_lines(programs.disassemble(cubin))]
    found.listings.append(Listing("sass", ".sass", lines, seconds))
