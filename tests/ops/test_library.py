"""tn.ops.map, reduce, scan and sort, and the operators on rows, against NumPy.

On the simulator every launch is also checked for races.
"""

import itertools
import math
import operator

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import tenorite as tn
from tenorite import ops

rng = np.random.default_rng(8)
randomly = settings(
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
EDGES = [0, 1, 2, 31, 33, 127, 1023, 1025, 4096, 8191, 10752, 10753, 16384, 16385, 32768, 32769]
lengths = st.sampled_from(EDGES) | st.integers(0, 40_000)
LAYOUTS = "dense", "skewed", "gapped", "reversed", "transposed"


def laid(host, layout):
    """On the device, as a view with those elements."""
    if layout == "transposed" and host.ndim:
        return tn.to_device(host.T.copy()).transpose()
    if layout == "dense" or not host.ndim:
        return tn.to_device(host)
    length = host.shape[-1]
    whole = np.ones((*host.shape[:-1], 2 * length + 4), host.dtype)
    cuts = {"skewed": slice(1, length + 1), "gapped": slice(0, 2 * length, 2)}
    cut = cuts.get(layout, slice(length, 0, -1))
    whole[..., cut] = host
    return tn.to_device(whole)[..., cut]


def integers(shape, dtype=tn.i32, most=100):
    return rng.integers(-most, most, shape).astype(dtype)


def assert_equal(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


def compose(f, g):
    """Of maps `x -> a * x + b` on 16 bits, as `a << 16 | b`. It has no two that commute."""
    return (f >> 16) * (g >> 16) << 16 | ((f & 0xFFFF) * (g >> 16) + g) & 0xFFFF


def affine_maps(shape):
    return rng.integers(0, 2**32, shape, np.uint32) | np.uint32(1 << 16)


def composed(maps, initial):
    """Each prefix along the last axis, from the empty one on."""
    found, step = np.concatenate([np.full((*maps.shape[:-1], 1), initial, tn.u32), maps], -1), 1
    while step < found.shape[-1]:
        found[..., step:] = compose(found[..., :-step], found[..., step:])
        step *= 2
    return found


# map


@randomly
@given(data=st.data())
def test_map_broadcasts_any_layouts(device, data):
    (*shapes,) = data.draw(
        mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=9)
    ).input_shapes
    stretch = data.draw(st.sampled_from([1, 4, 37]))
    a, b = (integers((*s[:-1], s[-1] * stretch) if s and s[-1] != 1 else s) for s in shapes)
    x, y, out = (
        laid(each, data.draw(st.sampled_from(LAYOUTS))) for each in (a, b, np.asarray(a + b))
    )
    assert ops.map(lambda p, q: 3 * p - q, x, y, out=out) is out
    assert_equal(out, 3 * a - b)


@pytest.mark.parametrize(
    ("function", "dtypes"),
    [
        (operator.add, (tn.u8, tn.i16)),
        (operator.truediv, (tn.i32, tn.i64)),
        (operator.lt, (tn.f32, tn.f64)),
        (operator.mul, (tn.bf16, tn.bf16)),
        (operator.mul, (np.complex64, tn.f32)),
        (operator.xor, (bool, bool)),
    ],
)
def test_map_gives_numpys_dtype(device, function, dtypes):
    a, b = (rng.integers(each is not bool, 9, 1003).astype(each) for each in dtypes)
    assert_equal(ops.map(function, a, b), function(a, b))


def test_map_takes_numbers_and_captures(device):
    x, table = integers(77, tn.f32), np.arange(200.0, dtype=tn.f32)
    for gain in 2.0, 0.25:
        assert_equal(ops.map(lambda v, g, h: v * g + h, x, gain, tn.f32(1)), x * gain + 1)
    assert_equal(ops.map(lambda v: table[int(v) + 100], x), x + 100)
    with pytest.raises(IndexError, match="out of bounds"):
        ops.map(lambda v: table[int(v) + 200], x)


def test_map_reads_its_inputs_before_it_writes_over_them(device):
    x = tn.to_device(a := integers(5000))
    ops.map(operator.neg, x, out=x)
    ops.map(operator.add, x[1:], x[:-1], out=x[1:])
    assert_equal(x[1:], -a[1:] - a[:-1])


def test_a_function_may_capture_the_array_that_is_written(device):
    x = tn.to_device(host := np.arange(2, 9000.0))
    ops.map(lambda v: v / x[0], x, out=x)
    assert_equal(x, host / 2)
    ops.scan(lambda a, b: a + b + x[0], x, 0, out=x)
    assert_equal(x, (host / 2 + 1).cumsum())


def test_map_of_many_axes_or_no_array(sim):
    assert_equal(ops.map(abs, x := np.ones((1,) * 40)), x)
    assert_equal(ops.map(lambda: 3, out=np.zeros(5)), np.full(5, 3.0))


# reduce and sum


@randomly
@given(length=lengths, layout=st.sampled_from(LAYOUTS[:3]))
def test_reduce_keeps_the_order(device, length, layout):
    maps, initial = affine_maps(length), tn.u32(0x30005)
    assert_equal(ops.reduce(compose, laid(maps, layout), initial), composed(maps, initial)[-1])


@randomly
@given(data=st.data())
def test_sum_along_any_axes(device, data):
    shape = data.draw(
        st.permutations(
            [data.draw(st.sampled_from([1, 3, 40, 701])), 5, data.draw(st.integers(0, 40))]
        )
    )
    axis = data.draw(st.sampled_from([None, 0, 1, -1, (0, 2), (2, 1), ()]))
    x = integers(shape, tn.f32)
    found = ops.sum(laid(x, data.draw(st.sampled_from(["dense", "transposed"]))), axis=axis)
    assert np.array_equal(found, x.sum(axis))


@randomly
@given(length=st.sampled_from([32, 36, 132, 1024]) | st.integers(8, 64).map(lambda n: 4 * n + 1))
def test_reductions_of_many_short_rows(device, length):
    maps, initial = affine_maps((1025, length)), tn.u32(0x30005)
    assert_equal(ops.reduce(compose, maps, initial, axis=1), composed(maps, initial)[:, -1])
    assert_equal(ops.sum(maps, axis=1), maps.sum(1))


def test_reduce_keeps_the_order_across_axes(device):
    maps, initial = affine_maps((70, 3, 50)), tn.u32(0x30005)
    expected = composed(maps.transpose(1, 0, 2).reshape(3, -1), initial)[:, -1]
    assert_equal(ops.reduce(compose, laid(maps, "transposed"), initial, axis=(2, 0)), expected)


@pytest.mark.parametrize("dtype", [bool, tn.u8, tn.i32, tn.f16, np.complex64])
def test_sums_have_numpys_dtype(device, dtype):
    x = np.full(3000, 2**30 if dtype is tn.i32 else 1, dtype)
    assert_equal(ops.sum(x), x.sum())


def test_reduce_with_a_transform_that_gives_tuples(device):
    def join(a, b):
        return min(a[0], b[0]), a[1] + b[1]

    x = integers((3, 2000), tn.f32)
    least, count = ops.reduce(join, x, (math.inf, 10), axis=1, transform=lambda v: (v, v > 0))
    assert_equal(least, x.min(1))
    assert_equal(count, (x > 0).sum(1) + 10)


@pytest.mark.parametrize(("op", "initial"), [(max, 0), (min, 9), (max, math.nan)])
@pytest.mark.usually(op=[min])
def test_pythons_extremes_skip_nan_unless_it_comes_first(device, op, initial):
    x = rng.normal(0, 1, 700) * np.arange(700)
    x[::2] = math.nan
    expected = np.array([*itertools.accumulate(x, op, initial=initial)])[1:]
    assert_equal(ops.scan(op, x, initial), expected)
    assert_equal(ops.reduce(op, x, initial), expected[-1])


def test_u64_is_never_rounded(device):
    x = np.array([2**60 + 1, 2**60 + 3], tn.u64)
    assert_equal(ops.reduce(lambda a, b: int(a) + int(b), x, 0), x.sum())


def test_a_sum_is_accurate_and_repeats(device):
    host = rng.random(300_000, np.float32)
    sums = {float(np.asarray(ops.sum(laid(host, each)))) for each in ("dense", "dense", "skewed")}
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(host.sum(dtype=float), rel=2e-7)


# scan and cumsum


@randomly
@given(length=lengths, layout=st.sampled_from(LAYOUTS[:2]), exclusive=st.booleans())
def test_scan_keeps_the_order(device, length, layout, exclusive):
    maps, initial = affine_maps(length), tn.u32(0x30005)
    found, expected = (
        ops.scan(compose, laid(maps, layout), initial, exclusive=exclusive),
        composed(maps, initial),
    )
    assert_equal(found, expected[:-1] if exclusive else expected[1:])


def test_scan_in_place_over_many_tiles(device):
    maps, initial = affine_maps(1_300_001 if device == "sim" else 20_000_001), tn.u32(0x30005)
    x = tn.to_device(maps)
    assert ops.scan(compose, x, initial, out=x) is x
    assert_equal(x, composed(maps, initial)[1:])


@pytest.mark.parametrize("dtype", [tn.i8, tn.f16, np.complex128])
@pytest.mark.usually(dtype=[tn.i8, tn.f16])
def test_cumsum_flattens_and_has_numpys_dtype(device, dtype):
    x = integers((130, 131), dtype)
    expected = x.cumsum(dtype=tn.f32).astype(dtype) if dtype is tn.f16 else x.cumsum()
    assert_equal(ops.cumsum(laid(x, "transposed")), expected)


def test_cumsum_adds_as_floats_for_an_out_of_floats(device):
    assert ops.cumsum(np.full(3, 2**62), out=np.ones(3))[-1] == 3 * 2.0**62


# sort


def awkward(length, dtype, spread):
    """Any bits, of which `spread` differ; and among them, the numbers at the ends."""
    size = np.dtype(dtype).itemsize
    pool = np.frombuffer(rng.bytes(spread * size), dtype)
    if np.dtype(dtype).kind == "f":
        ends = [
            0.0,
            -0.0,
            math.inf,
            -math.inf,
            math.nan,
            -math.nan,
            np.finfo(dtype).smallest_subnormal,
        ]
    else:
        ends = [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    return rng.choice(np.concatenate([pool, np.array(ends, dtype)]), length)


def order_of(keys, descending=False):
    with np.errstate(invalid="ignore"):
        return np.argsort(
            (-keys if keys.dtype.kind == "f" else ~keys) if descending else keys, kind="stable"
        )


@randomly
@given(length=lengths, spread=st.sampled_from([1, 50, 50_000]))
def test_sort_agrees_with_numpy(device, length, spread):
    keys = awkward(length, tn.f32, spread)
    assert_equal(ops.sort(keys), keys[order_of(keys)])


@pytest.mark.parametrize(
    ("dtype", "descending", "carried"),
    [
        (tn.i32, True, tn.i16),
        (tn.u32, False, np.complex128),
        (tn.f64, True, tn.i32),
        (tn.i64, False, tn.f32),
        (tn.u64, True, bool),
    ],
)
@pytest.mark.usually(dtype=[tn.i32, tn.f64])
def test_sort_is_stable(device, dtype, descending, carried):
    keys = awkward(20_001 if device == "sim" else 3_000_001, dtype, 2000)
    values, order = (
        rng.integers(0, 2 if carried is bool else 30_000, len(keys)).astype(carried),
        order_of(keys, descending),
    )
    x = laid(keys, "reversed" if dtype is tn.u32 else "dense")
    found = ops.sort(x, laid(values, "skewed"), descending=descending)
    assert_equal(found[0], keys[order])
    assert_equal(found[1], values[order])
    assert_equal(x, keys)


# Rows

EPSILON = {tn.f32: 3e-6, tn.f16: 1e-3, tn.bf16: 8e-3}


def softmax(x):
    with np.errstate(invalid="ignore"):
        weights = np.exp((x := x.astype(float)) - x.max(-1, keepdims=True, initial=-math.inf))
    return weights / weights.sum(-1, keepdims=True)


def rms_norm(x, weight=1, eps=1e-5):
    x = x.astype(float)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * np.asarray(weight, float)


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    x = x.astype(float)
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + np.asarray(bias, float)


def assert_close(found, expected, dtype):
    assert found.dtype == dtype
    scale = np.nan_to_num(np.abs(expected)).max(initial=0)
    np.testing.assert_allclose(
        np.asarray(found).astype(float),
        expected,
        0,
        EPSILON[dtype] * scale + 6e-8 * (dtype is tn.f16),
    )


@randomly
@given(
    outer=st.sampled_from([(), (1,), (5,), (2, 3)]),
    length=st.sampled_from([1, 2, 8, 100, 512, 4096]) | st.integers(1, 3000),
    dtype=st.sampled_from(list(EPSILON)),
    layout=st.sampled_from(LAYOUTS),
)
def test_rows_of_any_length(device, outer, length, dtype, layout):
    host, weight, bias = (
        rng.normal(0, 3, s).astype(dtype) for s in ((*outer, length), length, length)
    )
    x = laid(host, layout)
    assert_close(ops.softmax(x), softmax(host), dtype)
    assert_close(ops.layer_norm(x, weight, bias), layer_norm(host, weight, bias), dtype)
    assert_close(ops.rms_norm(x, weight, 0.5), rms_norm(host, weight, 0.5), dtype)


LONG = [7, 1000, 32_768, 40_003]


@pytest.mark.parametrize("length", LONG)
@pytest.mark.usually(length=[1000, 40_003])
def test_softmax_of_infinite_and_huge_scores(device, length):
    x = rng.normal(0, 3, (8, length)).astype(tn.f32)
    x[0, : length - 2] = x[1, 1:] = x[2] = x[6, length // 2 :] = -math.inf
    x[3] *= 1e30
    x[4, 5], x[5, 5], x[6, length // 2 - 1] = math.nan, math.inf, math.nan
    found = ops.softmax(out := tn.to_device(x), out=out).numpy()
    for row, expected in zip(found, softmax(x), strict=True):
        assert_close(row, expected, tn.f32)
    assert not found[0, : length - 2].any() and np.isnan(found[[2, 4, 5, 6]]).all()


@pytest.mark.parametrize("length", LONG)
@pytest.mark.usually(length=[1000, 40_003])
def test_norms_of_rows_whose_mean_dwarfs_their_spread(device, length):
    x = (rng.normal(0, 1, (3, length)) + np.array([[1e6], [-3e4], [1e12]])).astype(tn.f32)
    weight = rng.normal(1, 0.1, length).astype(tn.f16)
    assert_close(ops.rms_norm(x, weight), rms_norm(x, weight), tn.f32)
    assert_close(
        ops.layer_norm(y := tn.to_device(x), None, weight, out=y), layer_norm(x, 1, weight), tn.f32
    )


@pytest.mark.parametrize("length", LONG[1:])
@pytest.mark.usually(length=[1000, 40_003])
def test_an_outlier_costs_the_rest_of_its_row_no_accuracy(device, length):
    x = rng.normal(0, 1, (3, length)).astype(tn.f32)
    x[0, 0], x[1, 1], x[2] = 1e4, -1e4, 0.1
    found = ops.layer_norm(x, None, weight := np.zeros(length, tn.f16))
    assert_close(found[:, 2:], layer_norm(x, 1, weight)[:, 2:], tn.f32)
    assert not found[2].any()


# All of them


def test_empty_arrays(device):
    for shape in (0, 3), (3, 0):
        x, column = np.zeros(shape, tn.f32), np.ones(shape[1], tn.f32)
        for found in (
            ops.softmax(x),
            ops.layer_norm(x, column, None),
            ops.rms_norm(x, None),
            ops.map(abs, x),
        ):
            assert_equal(found, x)
        assert_equal(ops.sum(x, axis=0), x.sum(0))
        assert_equal(ops.reduce(max, x, 5), tn.f32(5))
        assert_equal(ops.cumsum(x), x.cumsum())
    assert [each.shape for each in ops.sort(np.zeros(0), np.zeros(0))] == [(0,), (0,)]


def everything(x):
    """Of a matrix."""
    line = x[0]
    return [
        ops.map(operator.add, x, line),
        ops.sum(x),
        ops.sum(x, axis=0),
        ops.cumsum(line),
        ops.sort(line),
        ops.softmax(x),
    ]


def check_kind(place, fetch):
    host = integers((3, 200), tn.f32, most=5)
    expected = [
        host + host[0],
        host.sum(),
        host.sum(0),
        host[0].cumsum(),
        np.sort(host[0]),
        softmax(host),
    ]
    x = place(host)
    for _ in range(3):  # later calls take the launch's short cuts
        for found, each in zip(everything(x), expected, strict=True):
            assert type(found) is type(x)
            assert_close(fetch(found), each, tn.f32)


def test_results_are_of_the_kind_that_came_in(device):
    check_kind(np.array, np.asarray)
    check_kind(tn.to_device, np.asarray)
    torch = pytest.importorskip("torch")
    check_kind(torch.tensor, lambda each: each.numpy())


def test_results_stay_on_their_librarys_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        check_kind(lambda host: torch.tensor(host, device="cuda"), lambda each: each.cpu().numpy())
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        check_kind(cupy.asarray, lambda each: each.get())


def test_a_torch_graph_replays_them(torch):
    x = torch.zeros(3, 30_000, device="cuda")
    everything(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = everything(x)
    for _ in range(2):
        x.random_(-5, 5)
        graph.replay()
        assert all(map(torch.equal, found, everything(x)))


def test_our_graph_replays_them(device):
    x = tn.zeros((3, 9000), tn.f32)
    everything(x)
    with tn.Graph() as graph:
        found = everything(x)
    for _ in range(2):
        x[:] = integers(x.shape, tn.f32)
        graph.replay()
        for replayed, fresh in zip(found, everything(x), strict=True):
            assert_equal(replayed, fresh)


def test_more_than_2_to_the_31_elements(torch):
    size = 2**31 + 8
    if torch.cuda.mem_get_info()[0] < 24 * size:
        pytest.skip("this GPU has too little free memory")
    x = torch.ones(size, dtype=torch.int8, device="cuda")
    x[-1] = 3
    assert ops.sum(x).item() == size + 2
    counts = ops.scan(
        operator.add, x, tn.i64(0), out=torch.empty(size, dtype=torch.int32, device="cuda")
    )
    assert counts[[0, 2**31 - 2, -1]].tolist() == [1, 2**31 - 1, size + 2 - 2**32]
    counts[-1] = size - 2**32
    # They count up and wrap round, and an odd factor shuffles them.
    keys = ops.sort(ops.map(lambda each: each * tn.i32(-1_640_531_535), counts, out=counts))
    assert (keys[1:] > keys[:-1]).all() and ops.sum(keys) == ops.sum(counts)
    del keys, counts
    halves = ops.map(tn.f16, x)
    for length in 8, size // 8:
        last = ops.layer_norm(halves.view(-1, length), None, None, 1.0)[-1, -1].item()
        assert last == pytest.approx(
            2 * (1 - 1 / length) / math.sqrt(1 + 4 * (length - 1) / length**2), 2e-3
        )
    del halves, x
    torch.cuda.empty_cache()


X = np.zeros((2, 3), tn.f32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.map(operator.add, X, X.T), r"\(2, 3\), \(3, 2\) do not broadcast"),
        (lambda: ops.map(abs, X, out=X[0]), r"out has shape \(3,\)"),
        (
            lambda: ops.map(abs, X, out=np.broadcast_to(X[0], (2, 3))),
            "out is (a broadcast|read-only)",
        ),
        (lambda: ops.map(abs, [1.0]), r"arrays\[0\] must be an array, not list"),
        (lambda: ops.map(abs, 1.0), "at least one"),
        (lambda: ops.map(X, X), "f must be a function"),
        (lambda: ops.map(lambda a, b: a, X), "cannot call f"),
        (lambda: ops.map(lambda a, b: a, X, out=X), "cannot call f"),
        (lambda: ops.map(lambda a: (a, a), X), "one number"),
        (lambda: ops.map(lambda a: None, X, out=X), "must give a number"),
        (lambda: ops.map(complex, X, out=X), "complex"),
        (lambda: ops.map(complex, X, out=X > 0), "complex"),
        (lambda: ops.map(lambda a: "12", X, out=X), "must give a number"),
        (lambda: ops.sum(X, axis=2**70), "is no axis"),
        (lambda: ops.reduce(max, X, X.dtype), "initial must be a number"),
        (lambda: ops.reduce(max, X, [0, 0]), "initial must be a number, not list"),
        (lambda: ops.reduce(max, X.astype(tn.u64), tn.i64(0)), "no integer type holds"),
        (lambda: ops.sum(X, axis=2), "2 is no axis"),
        (lambda: ops.sum(X, axis=(0, 0)), "no axis, or set"),
        (lambda: ops.sum(np.zeros(2, "i4, i4")), "the choices are"),
        (lambda: ops.reduce(max, X, None), "initial must be a number"),
        (lambda: ops.reduce(max, X, (0, 0)), "initial is a tuple of 2"),
        (lambda: ops.reduce(max, X.astype(tn.u8), -1), "does not fit u8"),
        (lambda: ops.scan(max, X, 0, exclusive=1), "True or False"),
        (lambda: ops.cumsum(X, out=X), r"the result has \(6,\)"),
        (lambda: ops.cumsum(X[0] + 1j, out=X[0]), "complex"),
        (lambda: ops.sort(X), "must have one axis"),
        (lambda: ops.sort(X[0].astype(tn.f16)), "keys is of f16"),
        (lambda: ops.sort(X[0], X[:, 0]), r"values has \(2,\)"),
        (lambda: ops.softmax(X.astype(float)), "x is of f64"),
        (lambda: ops.softmax(X[0, 0, ...]), "no axis"),
        (lambda: ops.layer_norm(X, X[:, 0], None), r"weight has \(2,\)"),
        (lambda: ops.rms_norm(X, None, math.nan), "eps must be a finite number"),
    ],
)
def test_bad_input_is_refused(sim, call, message):
    with pytest.raises(tn.LaunchError, match=message):
        call()
