"""Copies each sequence's keys and values out of pages that are too small for TMA to load as tiles.

Every tile of queries would otherwise gather the same rows again, and wait for each gather.
"""

import tenorite as tn
from tenorite.ops.flash.grids import locate_block
from tenorite.ops.flash.problem import Problem, check_pages, count_key_slots, count_keys, read_keys
from tenorite.ops.plans import Schedule, View
from tenorite.ops.type_aliases import Array

_ROWS, _SMALLEST_TILE, _LARGEST_TILE = 16, 64, 128
_MAX_BYTES = 512 << 20
"""The copies have room for every entry of the table, so a large one keeps to its pages."""


@tn.tile_kernel(warps=4)
def gather(problem: Problem, k: Array, v: Array, keys: Array, values: Array) -> None:
    batch, head, part = locate_block(keys.shape[1], tn.cdiv(keys.shape[2], _ROWS))
    start, count = part * _ROWS, count_keys(problem, k, batch)
    if count - _ROWS < start < count + _LARGEST_TILE:  # TMA loads the whole of the last tile
        keys[batch, head, tn.span(part, _ROWS)] = 0
        values[batch, head, tn.span(part, _ROWS)] = 0
    for rows in tn.spans(min(start + _ROWS, count), _ROWS, start=start):
        check_pages(problem, k, batch, rows.start, rows.stop)
        keys[batch, head, rows] = read_keys(problem, k, batch, head, rows)
        values[batch, head, rows] = read_keys(problem, v, batch, head, rows)


def plan(schedule: Schedule, problem: Problem, k: View, v: View) -> tuple[Problem, View, View]:
    """Return the problem and its `k` and `v`, which have no pages if a copy is worth making."""
    if problem.pages is None or k.shape[2] % _SMALLEST_TILE == 0:
        return problem, k, v
    batch, heads, slots = problem.pages.shape[0], k.shape[1], count_key_slots(problem, k)
    if not 0 < 2 * batch * heads * slots * (k.shape[3] + v.shape[3]) <= _MAX_BYTES:
        return problem, k, v
    keys, values = (schedule.allocate(x.element, (batch, heads, slots, x.shape[3])) for x in (k, v))
    only_pages = Problem(problem.scale, lengths=problem.lengths, pages=problem.pages)
    grid = (batch * heads * tn.cdiv(slots, _ROWS),)
    schedule.launch_tiles(gather, grid, only_pages, k, v, keys, values)
    return problem._replace(pages=None), keys, values
