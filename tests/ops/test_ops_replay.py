"""A repeated operator sends the stand-in driver what the full path would, and checks as much."""

import contextlib
import ctypes
import gc
import math
import operator
import random
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from launching import launches, refused

import tenorite as tn
from tenorite.jit.fast_launch.launcher import LauncherCache
from tenorite.ops import host, losses, normalise, plans, replay
from tenorite.ops.flash import backward as flash_backward
from tenorite.runtime import devices
from tenorite.runtime.interop.array_args import array_arg_for

with contextlib.suppress(ImportError):
    import torch  # noqa: F401  (the stand-in hides a module that its import needs)

ops = tn.ops


@pytest.fixture
def driver(one_gpu, monkeypatch, forget_replays):
    """The stand-in, where no kernel has a launcher, so that the full path is the reference."""
    monkeypatch.setattr(devices.current(), "multiprocessors", 4)
    monkeypatch.setattr(LauncherCache, "learn", lambda *args: None)
    return one_gpu


@pytest.fixture
def planned(monkeypatch):
    """A list that gains an item for each schedule that the full path runs."""
    calls, run = [], host.run
    monkeypatch.setattr(host, "run", lambda *a, **named: calls.append(1) or run(*a, **named))
    return calls


@pytest.fixture
def posed_torch(driver, monkeypatch):
    import fake_driver

    fake_driver.pose_as_cuda(monkeypatch, torch := pytest.importorskip("torch"))
    return torch


class CupyArray:
    """As much of a CuPy array as Tenorite uses, in the host's memory."""

    device = contextlib.nullcontext()

    def __init__(self, shape, dtype, data=None, strides=None):
        dense = np.empty(shape, dtype)
        self.shape, self.dtype, self.strides = dense.shape, dense.dtype, strides or dense.strides
        self.data = data or SimpleNamespace(ptr=dense.ctypes.data, device_id=0, memory=dense)


@pytest.fixture(params=["tenorite", "torch", "cupy"])
def new(request, driver, monkeypatch):
    """A function that allocates an array of some library, given its dtype and its sizes."""
    if request.param == "torch":
        torch = request.getfixturevalue("posed_torch")
        return lambda dtype, *shape: torch.empty(shape, dtype=host.torch_dtype(np.dtype(dtype)))
    if request.param == "cupy":
        cuda = SimpleNamespace(get_current_stream=lambda ordinal: SimpleNamespace(ptr=0))
        cupy = SimpleNamespace(ndarray=CupyArray, empty=CupyArray, cuda=cuda)
        monkeypatch.setitem(sys.modules, "cupy", cupy)
    allocate = CupyArray if request.param == "cupy" else tn.empty
    return lambda dtype, *shape: allocate(shape, dtype)


def sent_by(driver, function, *args, **kwargs):
    """Return a call's results' layouts, and its launches with numbers for new arrays' addresses."""
    before, result = len(launches(driver)), function(*args, **kwargs)
    results = [array_arg_for("", x) for x in (result if type(result) is tuple else [result])]
    given = [array_arg_for("", x) for x in (*args, *kwargs.values())]
    names = {x.pointer: x.pointer for x in given if x}
    names |= {x.pointer: f"result {n}" for n, x in enumerate(results) if x.pointer not in names}

    def words_of(parameters):
        words = struct.unpack(f"{len(parameters) // 8}Q", parameters[: len(parameters) & -8])
        return [
            names.setdefault(word, len(names)) if 2**22 < word < 2**48 and not word % 16 else word
            for word in words
        ]

    sent = [op.details for op in launches(driver)[before:]]
    layouts = [(x.layout.element, x.layout.shape, x.layout.strides) for x in results]
    return type(result), layouts, [(*x[:4], words_of(x.parameters)) for x in sent]


def assert_repeats(driver, planned, function, *args, **kwargs):
    """Check whatever replay the call finds, and then that it has one."""
    first = sent_by(driver, function, *args, **kwargs)
    planned.clear()
    second = sent_by(driver, function, *args, **kwargs)
    assert not planned
    assert first == second == sent_by(driver, function.__wrapped__, *args, **kwargs)


def scaled(by):
    return lambda a, b: a * by + b


F32 = tn.f32
CALLS = {
    "map": lambda new, m, n: (ops.map, scaled(float(n)), new(F32, m, n), new(F32, n)),
    "map of a number": lambda new, m, n: (ops.map, operator.add, new(tn.f16, m, 1, n), tn.f16(m)),
    "sum": lambda new, m, n: (ops.sum, new(F32, m, 40 * n)),
    "columns": lambda new, m, n: (ops.reduce, max, new(F32, 20 * m, n), 0.5, {"axis": 0}),
    "pairs": lambda new, m, n: (
        *(ops.reduce, lambda a, b: (a[0] + b[0], a[1] + b[1]), new(F32, 20 * m, n), (0.0, 0)),
        {"axis": (1,), "transform": lambda v: (v * m, 1)},
    ),
    "cumsum": lambda new, m, n: (ops.cumsum, new(F32, m, 4 * n)),
    "scan": lambda new, m, n: (ops.scan, scaled(m), new(tn.i32, m * n), 1, {"exclusive": True}),
    "sort": lambda new, m, n: (ops.sort, new(F32, m * n)),
    "cumsum of rows": lambda new, m, n: (ops.cumsum, new(F32, m, 4 * n), {"axis": 1}),
    "cumsum of columns": lambda new, m, n: (ops.cumsum, new(F32, 20 * m, 4 * n), {"axis": 0}),
    "sort of rows": lambda new, m, n: (ops.sort, new(F32, m, n)),
    "topk": lambda new, m, n: (ops.topk, new(F32, m, 4096 + 4 * n), 2),
    "sort of pairs": lambda new, m, n: (ops.sort, new(tn.i64, m * n), new(tn.i16, m * n)),
    "softmax": lambda new, m, n: (ops.softmax, new(F32, m, 32 + n % 2 * 8)),
    "long rows": lambda new, m, n: (ops.layer_norm, new(F32, 2, 40_000 + n), None, None),
    "layer norm": lambda new, m, n: (ops.layer_norm, new(F32, m, 64), new(F32, 64), None, 1e-3),
    "rms norm": lambda new, m, n: (ops.rms_norm, new(tn.f64, m, n), None, {"eps": 0.0}),
    "mean": lambda new, m, n: (ops.mean, new(tn.f16, m, 3, 50 * n), {"axis": (0, 2)}),
    "max": lambda new, m, n: (ops.max, new(tn.i32, 20 * m, n), {"axis": 0}),
    "argmin": lambda new, m, n: (ops.argmin, new(F32, m, n)),
    "cross entropy": lambda new, m, n: (
        *(ops.cross_entropy, new(F32, m, 99 * n), new(tn.i64, m)),
        {"reduction": "sum" if m % 2 else "none"},
    ),
    "conv2d": lambda new, m, n: (
        *(ops.conv2d, new(tn.f16, m, 16, 8, 8 * n), new(tn.f16, 16, 16, 3, 3)),
        {"padding": "same", "epilogue": lambda value, image, channel, row, column: value + m},
    ),
    "matmul": lambda new, m, n: (ops.matmul, new(F32, 3, m, n), new(F32, n, m)),
    "matmul of a vector": lambda new, m, n: (
        *(ops.matmul, new(F32, m, n), new(F32, n)),
        {"epilogue": lambda value, row, column: value + n, "out": new(tn.f16, m)},
    ),
    "matmul by mma.sync": lambda new, m, n: (ops.matmul, new(tn.f16, m, n), new(tn.f16, n, 64)),
    "scaled matmul": lambda new, m, n: (
        *(ops.matmul, new(tn.i8, m, 64), new(tn.i8, 64, n)),
        {"a_scale": new(F32, m, 1), "b_scale": m / 2},
    ),
    "grouped matmul": lambda new, m, n: (
        *(ops.grouped_matmul, new(tn.f16, m, 64), new(tn.f16, n, 64, 32)),
        new(tn.i32, n),
    ),
    "masked attention": lambda new, m, n: (
        *(ops.attention, *[new(tn.f16, 2, 2, x, 32) for x in (m + 64, n, n)]),
        {"mask": lambda b, h, i, j: i - j < n, "score": lambda x, *_: x * m, "causal": "end"}
        | {"lengths": new(tn.i32, 2), "return_lse": True},
    ),
    "attention": lambda new, m, n: (ops.attention, *[new(tn.f16, 1, 2, x, 64) for x in (m, n, n)]),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.usually(name=["map"])
def test_a_repeated_call_sends_what_the_full_path_would(driver, planned, new, monkeypatch, name):
    monkeypatch.setattr(devices.current(), "capability", 80)  # the stand-in has no TMA
    sizes = random.Random(0)
    for _ in range(12):
        m, n = (sizes.choice([1, 2, 16, 128, sizes.randrange(1, 200)]) for _ in "mn")
        function, *args = CALLS[name](new, m, n)
        kwargs = args.pop() if type(args[-1]) is dict else {}
        assert_repeats(driver, planned, function, *args, **kwargs)


def test_a_training_step_repeats_its_row_kernels(posed_torch, planned):
    inner = losses._forward, losses._gradient, normalise.backward._norm_gradients
    x, weight = (posed_torch.ones(*shape, requires_grad=True) for shape in ((4, 64), (64,)))
    for _ in range(2):
        planned.clear()
        loss = ops.cross_entropy(ops.rms_norm(x, weight), posed_torch.zeros(4, dtype=int))
        posed_torch.autograd.grad(loss, (x, weight))
    for function in inner:
        function.replays.clear()
    assert not planned


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["sum", "columns", "pairs", "cumsum", "sort of pairs"])
@pytest.mark.parametrize("new", ["tenorite"], indirect=True)
def test_so_does_a_large_call(driver, planned, new, monkeypatch, as_if_large, name):
    test_a_repeated_call_sends_what_the_full_path_would(driver, planned, new, monkeypatch, name)


@pytest.mark.thorough
def test_tensor_maps_follow_the_arrays(driver, planned, new):
    def encode(target, dtype, rank, pointer, *rest):
        ctypes.c_uint64.from_address(target).value = pointer

    def launch(config, function, pointers, extra):
        first_map = ctypes.c_void_p.from_address(pointers + 8 * 15).value  # after three matrices
        mapped.append(ctypes.c_uint64.from_address(first_map).value)

    mapped, as_c = [], sys.modules["fake_driver"]._as_c
    driver._entries |= {b"cuTensorMapEncodeTiled": as_c(encode, 4)}
    driver._entries |= {b"cuLaunchKernelEx": as_c(launch, 4)}
    operands = [new(tn.f16, 64, 64) for _ in range(3)] * 100
    for a in operands:
        ops.matmul(a, a)
    assert mapped == [array_arg_for("", a).pointer for a in operands]
    assert len(planned) == 1


@tn.tile_kernel
def copy_rows(x, out, first, rows: tn.Const[int], parts):
    part = tn.span(tn.block_idx.x, rows)
    out[part] = x[part] * parts
    if tn.block_idx.y:
        first[part] = x[part, 0]


def choose_rows(count):
    return {"few": (2, 1), "many": (4, 2)}["few" if count in range(8) else "many"]


def plan_copy(schedule):
    (x,) = schedule.inputs
    out, first = schedule.results(x.shape, x.shape[:1], orders=[(1, 0)])
    rows, warps = plans.decide(choose_rows, x.shape[0])
    args = x, out, first, rows, plans.compute(math.isqrt, x.shape[0])
    schedule.launch_tiles(copy_rows, (tn.cdiv(x.shape[0], rows), 2), *args, warps=warps)


def copy_by_tiles(x, *, out=None):
    x = host.check_array("copy", "x", x)
    result = host.prepare_output("copy", out, x.shape, [x], order=(1, 0))
    results = [result, x.new_result(x.shape[:1])]
    host.run("copy", plan_copy, [x], results)
    return tuple(result.value for result in results)


@pytest.mark.parametrize("has_out", [False, True])
@pytest.mark.usually(has_out=[False])
def test_a_tile_kernel_is_repeated_only_where_its_assumptions_hold(driver, planned, has_out):
    copy = replay.with_fast_path(copy_by_tiles, lambda full_path: full_path)
    for shape in (9, 12), (17, 12), (25, 16), (9, 11), (3, 12), (11, 20), (37, 12):
        out = {"out": tn.empty(shape, F32)} if has_out else {}
        assert_repeats(driver, planned, copy, tn.empty(shape, F32), **out)
    planned.clear()
    copy(tn.empty((101, 12), F32), **({"out": tn.empty((101, 12), F32)} if has_out else {}))
    assert not planned


def test_new_sizes_and_new_lambdas_need_no_planning(driver, planned, new):
    for n in range(100, 300):
        result = ops.map(lambda a, b: a * n + b, new(F32, n), new(F32, n))  # noqa: B023
        sent = launches(driver)[-1].details
        assert tuple(result.shape) == (n,) and sent.grid == (1, 1, 1)
        assert struct.unpack_from("q", sent.parameters) == (n,)
    assert len(planned) == 1


def test_sizes_that_come_once_leave_the_collector_nothing(driver, posed_torch):
    driver._queue = lambda *operation: None
    first, *views = (posed_torch.zeros(n) for n in range(100, 150))
    ops.map(operator.neg, first)
    gc.disable()
    try:
        before = len(gc.get_objects(0))
        for view in views:  # too few to be hot, which has objects of its own
            ops.map(operator.neg, view)
        assert len(gc.get_objects(0)) - before < 25
    finally:
        gc.enable()


def test_each_layout_and_overlap_has_its_own_replay(driver, planned):
    a, b, c = (tn.empty((8, 8), F32) for _ in range(3))
    for _ in range(2):
        for x in a, a.T, a[0], a[0, 0], c:
            assert_repeats(driver, planned, ops.map, operator.add, x, b, out=c)
    # The same bytes in another order need a temporary, and then a copy.
    for x in c.T, c[::-1], c.T:
        before = len(launches(driver))
        ops.map(operator.add, x, b, out=c)
        assert not launches(driver)[before].details.parameters.startswith(c.packed[:8])


def test_new_sizes_are_checked(driver, new):
    for _ in range(2):
        ops.map(operator.add, new(F32, 8), new(F32, 8), out=new(F32, 8))
        ops.sort(new(F32, 8), new(F32, 8))
    with refused("do not broadcast"):
        ops.map(operator.add, new(F32, 8), new(F32, 9), out=new(F32, 8))
    with refused("do not broadcast"):
        ops.map(operator.add, new(F32, 8), new(F32, 8), out=new(F32, 7))
    with refused("values has"):
        ops.sort(new(F32, 8), new(F32, 9))
    assert len(launches(driver)) == 4


STEP, TABLE = 5, None


def test_globals_are_followed(driver, planned, monkeypatch):
    def call():
        return ops.map(lambda i: TABLE[i] + STEP, x)

    x, tables = tn.empty(8, tn.i32), [tn.empty(n, tn.i32) for n in (4, 5, 6)]
    for table in tables:
        monkeypatch.setitem(globals(), "TABLE", table)
        assert call().dtype == tn.i32
        assert launches(driver)[-1].details.parameters.startswith(table.packed)
    assert len(planned) == 1
    monkeypatch.setitem(globals(), "STEP", 0.5)
    assert call().dtype == call().dtype == tn.f64
    assert len(planned) == 2


def test_options_are_compared_by_value(driver, planned):
    x = tn.empty(8, F32)
    for _ in range(2):
        for initial in 0.0, -0.0, 1, 1.0, np.nan, tn.f32(2):
            assert_repeats(driver, planned, ops.reduce, operator.add, x, initial)


def test_a_number_that_does_not_fit_is_refused(driver):
    x = tn.empty(8, F32)
    for _ in range(2):
        ops.map(operator.add, x, 1)
    with refused("does not fit"):
        ops.map(operator.add, x, 2**70)


def test_an_earlier_failure_is_raised(driver, monkeypatch):
    x, failures = tn.empty(8, F32), devices.current().failures
    for _ in range(2):
        ops.map(operator.neg, x)
    monkeypatch.setattr(failures, "raise_any", lambda: 1 / 0)
    monkeypatch.setattr(failures.claim, "value", 1)
    with pytest.raises(ZeroDivisionError):
        ops.map(operator.neg, x)


def test_streams_are_ordered_and_have_their_own_scratch(driver, planned):
    def scan_on(stream, keys):
        with stream:
            result = ops.cumsum(keys)
        return result, launches(driver)[-2:]

    x, one, two = tn.empty(50_000, F32), tn.Stream(), tn.Stream()
    ops.cumsum(x)
    (y, first), (_, second) = scan_on(one, x), scan_on(two, x)
    assert {op.stream[1] for op in first} == {one.handle}
    assert first[0].details.parameters != second[0].details.parameters
    position = driver.operations.index(first[-1])
    assert position not in second[-1].after
    assert position in scan_on(two, y)[1][1].after
    assert len(planned) == 1


def test_graphs_and_other_devices_take_the_full_path(driver):
    x = tn.empty(8, F32)
    for _ in range(2):
        ops.map(operator.neg, x, out=x)
    with tn.Graph():
        ops.map(operator.neg, x, out=x)
    with refused("simulator is in use"), tn.use_device("sim"):
        ops.map(operator.neg, x, out=x)
    assert len(launches(driver)) == 2


def test_torch_still_sees_what_it_must(driver, planned, posed_torch):
    torch = posed_torch
    x, out = torch.ones(8, requires_grad=True), torch.ones(8)
    with torch.no_grad():
        for count in (1, 2, 3):
            assert not ops.map(lambda v: v * x[0], out).requires_grad
            assert not ops.sum(x).requires_grad
            assert ops.map(operator.neg, x, out=out)._version == count
    assert len(planned) == 3
    assert ops.sum(x).grad_fn and ops.map(operator.neg, x, out=out).grad_fn

    class Counting(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    plain, seen = torch.ones(8), []
    for _ in range(2):
        ops.sum(plain)
    with Counting():
        ops.sum(plain)
    assert torch.ops.aten.new_empty_strided.default in seen


@pytest.mark.thorough
def test_a_tangent_is_followed(posed_torch):
    plain, forward_ad = posed_torch.ones(8), posed_torch.autograd.forward_ad
    for _ in range(2):
        ops.sum(plain)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(plain, plain)
        assert forward_ad.unpack_dual(ops.sum(dual)).tangent is not None


def test_repeated_calls_are_right(gpu):
    rng = np.random.default_rng(0)
    for n in 700, 900, 900, 30_000, 31_000:
        keys = rng.integers(-99, 99, n).astype(tn.i32)
        x = tn.to_device(keys)
        assert (ops.map(lambda v: v * n, x).numpy() == keys * n).all()  # noqa: B023
        assert ops.sum(x).item() == keys.sum()
        assert (ops.cumsum(x).numpy() == keys.cumsum()).all()
        assert (ops.sort(x).numpy() == np.sort(keys)).all()


@pytest.mark.parametrize("new", ["tenorite"], indirect=True)
def test_a_schedule_with_an_empty_grid_takes_the_full_path(driver, planned, new):
    logits, targets = new(F32, 0, 8), new(tn.i64, 0)
    for _ in range(2):
        assert ops.cross_entropy(logits, targets).shape == ()
    assert len(planned) == 2


@pytest.mark.thorough
def test_the_backward_pass_of_attention_is_repeated(driver, planned, posed_torch, monkeypatch):
    monkeypatch.setattr(devices.current(), "capability", 80)  # the stand-in has no TMA
    for length in 40, 56, 72:
        q, k, v, out, d_out = (posed_torch.empty(2, length, 2, 64).half() for _ in range(5))
        saved = q.transpose(1, 2), k.transpose(1, 2).contiguous(), v.transpose(1, 2)
        rest = out.transpose(1, 2), posed_torch.empty(2, 2, length), d_out.transpose(1, 2), None
        args = *saved, *rest, True, True, False
        assert_repeats(driver, planned, flash_backward._compute, *args, causal=True)
