"""Plans the gradients of attention, on torch's tensors.

One kernel computes `dk` and `dv`, and adds to `dq` atomically. Where the result must be repeatable,
a second kernel computes `dq`, and so takes two of the five products again.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import tenorite as tn
from tenorite.errors import LaunchError, combined_error_class
from tenorite.ops import host, plans, recording
from tenorite.ops.flash import arguments
from tenorite.ops.flash import backward_kernels as kernels
from tenorite.ops.flash.blocks import plan_blocks
from tenorite.ops.flash.planning import Settings, describe
from tenorite.ops.flash.problem import LOG2_E, Problem, has_mask
from tenorite.ops.plans import Schedule, View
from tenorite.ops.type_aliases import Shape
from tenorite.runtime.torch_private import torch_module
from tenorite.types.core import F32

T = TypeVar("T")
_SECTION = 16
"""How many matrices take turns, if their tiles differ in length."""
_BLOCK_TRIPS, _SHARE_TRIPS = 3, 5
"""What it costs to start and end a block, and to write and add a share, in trips of its loop."""
_MAX_QUERY_SHARES = 32
_MAX_SHORT = 2048
"""Up to this length, large tiles of small heads waste too much on the diagonal."""


class Config(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int
    is_persistent: bool = False
    """Whether each multiprocessor should get one block, if the tiles take equally long."""


class Design(NamedTuple):
    by_keys: Config
    by_queries: Config
    adds_atomically: bool


class Request(NamedTuple):
    needs_queries: bool
    needs_keys: bool
    is_deterministic: bool

    def select(self, inputs: Sequence[T]) -> list[T]:
        """Return those of `q`, `k` and `v` whose gradients are computed."""
        return [*compress(inputs, (self.needs_queries, self.needs_keys, self.needs_keys))]


def attention_backward(
    d_out: Any, d_lse: Any, needs: recording.Needs, *saved: Any, **options: Any
) -> tuple[Any, ...]:
    """Return the gradients of `q`, `k` and `v`. `saved` has those three, the result and the lse."""
    if options.get("pages") is not None:
        raise combined_error_class(LaunchError, NotImplementedError)(
            "attention with pages has no gradient; gather each sequence's keys and values first"
        )
    torch, tensors = torch_module(), saved[:3]
    if not (saved[3].numel() and saved[1].numel()):
        return tuple(torch.zeros_like(x) if wanted else None for x, wanted in zip(tensors, needs))
    computed = bool(needs[0]), bool(needs[1] or needs[2])
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    args = *saved, d_out, d_lse, *computed, is_deterministic
    results = _compute(*args, **options)
    return tuple(results[place] if wanted else None for place, wanted in zip((0, -2, -1), needs))


@recording.inner_operator
def _compute(
    q: Any,
    k: Any,
    v: Any,
    output: Any,
    lse: Any,
    d_out: Any,
    d_lse: Any,
    needs_queries: bool,
    needs_keys: bool,
    is_deterministic: bool,
    **options: Any,
) -> tuple[Any, ...]:
    """Return the gradient of `q`, or those of `k` and `v`, or all three."""
    request = Request(needs_queries, needs_keys, is_deterministic)
    inputs, settings, passed, _ = arguments.check(q, k, v, **options)
    named = {"output": output, "lse": lse, "d_out": d_out, "d_lse": d_lse}
    inputs = [*inputs, *(host.as_operand(name, x) for name, x in named.items() if x is not None)]
    results = [x.new_result(x.shape, order=_order_of(x.strides)) for x in request.select(inputs)]
    host.run("attention", partial(_plan, settings, request), inputs, results, passed)
    return tuple(result.value for result in results)


def _order_of(strides: Shape) -> Shape:
    """Return the order in memory of a gradient's axes: that of its input, but with dense rows."""
    return *sorted(range(3), key=lambda axis: -(strides[axis] or 2**62)), 3


def choose_design(
    capability: int, dims: tuple[int, int], is_short_causal: bool, is_deterministic: bool
) -> Design:
    """`dims` has the head sizes of `q` and of `v`."""
    widest = max(dims)
    if capability != 90:
        short, long = (16, 32) if widest > 128 else (32, 64)
        return Design(Config(short, long, 4, 2), Config(long, short, 4, 2), not is_deterministic)
    if widest > 128:  # one kernel has too few registers for all five products
        if dims[0] <= 192 and dims[1] <= 128:
            return Design(Config(32, 128, 8, 3), Config(128, 64, 8, 2), False)
        return Design(Config(64, 64, 8, 2), Config(128, 32, 8, 2), False)
    if widest > 64:
        return Design(Config(64, 128, 8, 2, True), Config(128, 64, 8, 3), not is_deterministic)
    by_keys = Config(64, 64, 4, 3) if is_short_causal else Config(128, 128, 8, 2, True)
    return Design(by_keys, Config(128, 128, 8, 3), not is_deterministic)


def choose_shares(
    blocks: int, group: int, query_tiles: int, is_causal: bool, multiprocessors: int
) -> tuple[int, int]:
    """Return into how many shares to divide the heads of a group, and the queries of a head."""

    def trips(shares: tuple[int, int]) -> float:
        count, longest = shares[0] * shares[1], group // shares[0] * tn.cdiv(query_tiles, shares[1])
        fixed = _BLOCK_TRIPS + _SHARE_TRIPS * (count > 1)
        if is_causal:
            total = blocks * (group * query_tiles / 2 + count * fixed)
            return max(total / multiprocessors, longest + fixed)
        return tn.cdiv(blocks * count, multiprocessors) * (longest + fixed)

    choices = [(heads, 1) for heads in range(1, group + 1) if group % heads == 0]
    choices += ((group, parts) for parts in range(2, min(query_tiles, _MAX_QUERY_SHARES) + 1))
    return min(choices, key=trips)


def _plan(settings: Settings, request: Request, schedule: Schedule) -> None:
    (q, k, v, *rest), count = schedule.inputs, len(settings.names)
    problem = describe(settings, q, k, v, rest[:count])
    sources = request.select(schedule.inputs)
    orders = [_order_of(x.strides) for x in sources]
    results = schedule.results(*[x.shape for x in sources], orders=orders)
    is_short_causal = problem.causal is not None and q.shape[2] <= _MAX_SHORT
    capability, dims = schedule.device.capability, (q.shape[3], v.shape[3])
    design = choose_design(capability, dims, is_short_causal, request.is_deterministic)
    dq_sums = None
    if request.needs_queries and request.needs_keys and design.adds_atomically:
        dq_sums = _allocate_rows(schedule, q.shape)
    if _may_have_unseen_keys(problem, q, k):
        # `dq` multiplies each of a tile's keys by a gradient, even if that is zero.
        source, k = k, schedule.allocate(k.element, k.shape)
        schedule.launch_tiles(kernels.make_finite, _row_grid(k), source, k)
    by_row = _plan_rows(schedule, problem, q, dq_sums, *rest[count:])
    inputs = kernels.Inputs(q, k, v, *by_row)  # type: ignore[arg-type]
    if request.needs_keys:
        _plan_keys(schedule, problem, inputs, design.by_keys, results[-2], results[-1], dq_sums)
    if dq_sums is not None:
        _plan_sum(schedule, dq_sums.with_new_axis(-5), results[0], float(problem.scale))
    elif request.needs_queries:
        _plan_queries(schedule, problem, inputs, design.by_queries, results[0])


def _may_have_unseen_keys(problem: Problem, q: View, k: View) -> bool:
    """Return whether there may be keys within their lengths that no query sees."""
    if has_mask(problem) or problem.score is not None:
        return True
    return problem.causal == 0 and (problem.query_lengths is not None or k.shape[2] > q.shape[2])


def _allocate_rows(schedule: Schedule, shape: tuple[int, ...]) -> View:
    """Allocate an array of `f32` whose rows start on 16 bytes."""
    padded = schedule.allocate(F32, (*shape[:-1], tn.cdiv(shape[-1], 4) * 4))
    return padded.with_axes(shape, padded.strides)


def _row_grid(array: View) -> tuple[int]:
    return (array.shape[0] * array.shape[1] * tn.cdiv(array.shape[2], kernels.ROWS),)


def _plan_rows(
    schedule: Schedule,
    problem: Problem,
    q: View,
    dq_sums: View | None,
    out: View,
    lse: View,
    d_out: View,
    d_lse: View | None = None,
) -> tuple[View, ...]:
    """Return the result's gradient as the tensor cores take it, and each row's statistics."""
    statistics = [_allocate_rows(schedule, lse.shape) for _ in range(2)]
    is_ready = d_out.element is q.element and d_out.strides[3] == 1 and d_out.suits_tma()
    copy = None if is_ready else schedule.allocate(q.element, d_out.shape)
    factor = -LOG2_E if problem.score is None else -1
    args = out, lse, d_out, d_lse, *statistics, copy, dq_sums, tn.f32(factor)
    schedule.launch_tiles(kernels.summarise_rows, _row_grid(out), *args)
    return copy or d_out, *statistics


def _plan_sum(schedule: Schedule, shares: View, target: View, factor: float) -> None:
    schedule.launch_tiles(kernels.add_shares, _row_grid(target), shares, target, tn.f32(factor))


def _launch_options(schedule: Schedule, problem: Problem, config: Config) -> dict[str, object]:
    """Only a user's function can make a mistake that the forward pass has not met."""
    checks = problem.mask is not None or problem.score is not None
    max_sm = 80 if schedule.device.capability < 90 else None
    return {"warps": config.warps, "stages": config.stages, "checks": checks, "max_sm": max_sm}


def _section(problem: Problem) -> int:
    return 1 if problem.causal is None and not has_mask(problem) else _SECTION


def _has_even_tiles(problem: Problem) -> bool:
    """Return whether all tiles take equally long. The GPU's own scheduler balances others best."""
    extras = problem.causal, problem.lengths, problem.query_lengths
    return all(extra is None for extra in extras) and not has_mask(problem)


def _plan_keys(
    schedule: Schedule,
    problem: Problem,
    inputs: kernels.Inputs,
    config: Config,
    dk: View,
    dv: View,
    dq_sums: View | None,
) -> None:
    (batch, heads, queries, _), (_, key_heads, keys, _) = inputs.q.shape, dk.shape
    count = batch * key_heads * tn.cdiv(keys, config.keys)
    query_tiles, is_causal = tn.cdiv(queries, config.queries), problem.causal is not None
    multiprocessors = schedule.device.multiprocessors
    sizes = count, heads // key_heads, query_tiles, is_causal, multiprocessors
    head_shares, query_shares = plans.decide(choose_shares, *sizes)
    if (total := head_shares * query_shares) == 1:
        targets = [array.with_new_axis(-5) for array in (dk, dv)]
    else:
        targets = [schedule.allocate(F32, (total, *array.shape)) for array in (dk, dv)]
    shape = batch, heads, queries, keys
    blocks = plan_blocks(schedule, problem, shape, config.queries, config.keys, by_keys=True)
    shares = kernels.Shares(head_shares, tn.cdiv(query_tiles, query_shares))
    args = problem, inputs, *targets, dq_sums, blocks, shares, _section(problem), *config[:2]
    options = _launch_options(schedule, problem, config)
    is_persistent = config.is_persistent and _has_even_tiles(problem)
    grid = (min(count * total, multiprocessors) if is_persistent else count * total,)
    schedule.launch_tiles(kernels.differentiate_keys, grid, *args, is_persistent, **options)
    for target, result in zip(targets, (dk, dv)) if total > 1 else ():
        _plan_sum(schedule, target, result, 1)


def _plan_queries(
    schedule: Schedule, problem: Problem, inputs: kernels.Inputs, config: Config, dq: View
) -> None:
    batch, heads, queries, _ = dq.shape
    shape = batch, heads, queries, inputs.k.shape[2]
    blocks = plan_blocks(schedule, problem, shape, config.queries, config.keys)
    grid = (batch * heads * tn.cdiv(queries, config.queries),)
    args = problem, inputs, dq, blocks, _section(problem), *config[:2]
    options = _launch_options(schedule, problem, config)
    schedule.launch_tiles(kernels.differentiate_queries, grid, *args, **options)
