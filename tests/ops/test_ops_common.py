"""What the operators have in common: array libraries, graphs, extreme sizes and bad input."""

import math
import operator

import numpy as np
import pytest
from operator_support import (
    assert_close,
    assert_equal,
    assert_rows_close,
    integers,
    normal,
    reference_attention,
    reference_matmul,
    softmax,
    to_padded,
)

import tenorite as tn


def test_empty_arrays(device):
    for shape in (0, 3), (3, 0):
        x, column = np.zeros(shape, tn.f32), np.ones(shape[1], tn.f32)
        for actual in (
            tn.ops.softmax(x),
            tn.ops.layer_norm(x, column, None),
            tn.ops.rms_norm(x, None),
            tn.ops.map(abs, x),
        ):
            assert_equal(actual, x)
        assert_equal(tn.ops.sum(x, axis=0), x.sum(0))
        assert_equal(tn.ops.reduce(max, x, 5), tn.f32(5))
        assert_equal(tn.ops.cumsum(x), x.cumsum())
    assert [x.shape for x in tn.ops.sort(np.zeros(0), np.zeros(0))] == [(0,), (0,)]


def call_operators(x):
    """Call several operators on a matrix."""
    line = x[0]
    return [
        tn.ops.map(operator.add, x, line),
        tn.ops.sum(x),
        tn.ops.sum(x, axis=0),
        tn.ops.cumsum(line),
        tn.ops.sort(line),
        tn.ops.softmax(x),
    ]


def check_array_type(place, fetch):
    host = integers((3, 200), tn.f32, bound=5)
    expected = [
        host + host[0],
        host.sum(),
        host.sum(0),
        host[0].cumsum(),
        np.sort(host[0]),
        softmax(host),
    ]
    x = place(host)
    for _ in range(3):  # later calls take the fast launch path
        for actual, wanted in zip(call_operators(x), expected, strict=True):
            assert type(actual) is type(x)
            assert_rows_close(fetch(actual), wanted, tn.f32)


def test_results_are_of_the_kind_that_came_in(device):
    check_array_type(np.array, np.asarray)
    check_array_type(tn.to_device, np.asarray)
    torch = pytest.importorskip("torch")
    check_array_type(torch.tensor, torch.Tensor.numpy)


def test_results_stay_on_their_librarys_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        check_array_type(lambda host: torch.tensor(host, device="cuda"), lambda x: x.cpu().numpy())
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        check_array_type(cupy.asarray, lambda x: x.get())


def test_a_torch_graph_replays_them(torch):
    x = torch.zeros(3, 30_000, device="cuda")
    call_operators(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        actual = call_operators(x)
    for _ in range(2):
        x.random_(-5, 5)
        graph.replay()
        assert all(map(torch.equal, actual, call_operators(x)))


def test_our_graph_replays_them(device):
    x = tn.zeros((3, 9000), tn.f32)
    call_operators(x)
    with tn.Graph() as graph:
        actual = call_operators(x)
    for _ in range(2):
        x[:] = integers(x.shape, tn.f32)
        graph.replay()
        for replayed, fresh in zip(actual, call_operators(x), strict=True):
            assert_equal(replayed, fresh)


def test_more_than_2_to_the_31_elements(torch):
    size = 2**31 + 8
    if torch.cuda.mem_get_info()[0] < 24 * size:
        pytest.skip("this GPU has too little free memory")
    x = torch.ones(size, dtype=torch.int8, device="cuda")
    x[-1] = 3
    assert tn.ops.sum(x).item() == size + 2
    counts = tn.ops.scan(
        operator.add, x, tn.i64(0), out=torch.empty(size, dtype=torch.int32, device="cuda")
    )
    assert counts[[0, 2**31 - 2, -1]].tolist() == [1, 2**31 - 1, size + 2 - 2**32]
    counts[-1] = size - 2**32
    # They count up and wrap round, and an odd factor shuffles them.
    keys = tn.ops.sort(tn.ops.map(lambda n: n * tn.i32(-1_640_531_535), counts, out=counts))
    assert (keys[1:] > keys[:-1]).all() and tn.ops.sum(keys) == tn.ops.sum(counts)
    del keys, counts
    halves = tn.ops.map(tn.f16, x)
    for length in 8, size // 8:
        last = tn.ops.layer_norm(halves.view(-1, length), None, None, 1.0)[-1, -1].item()
        assert last == pytest.approx(
            2 * (1 - 1 / length) / math.sqrt(1 + 4 * (length - 1) / length**2), 2e-3
        )
    del halves, x
    torch.cuda.empty_cache()


X = np.zeros((2, 3), tn.f32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tn.ops.map(operator.add, X, X.T), r"\(2, 3\), \(3, 2\) do not broadcast"),
        (lambda: tn.ops.map(abs, X, out=X[0]), r"out has shape \(3,\)"),
        (
            lambda: tn.ops.map(abs, X, out=np.broadcast_to(X[0], (2, 3))),
            "out is read-only",
        ),
        (lambda: tn.ops.map(abs, [1.0]), r"arrays\[0\] must be an array, not list"),
        (lambda: tn.ops.map(abs, 1.0), "at least one"),
        (lambda: tn.ops.map(X, X), "f must be a function"),
        (lambda: tn.ops.map(lambda a, b: a, X), "cannot call f"),
        (lambda: tn.ops.map(lambda a, b: a, X, out=X), "cannot call f"),
        (lambda: tn.ops.map(lambda a: (a, a), X), "must give a number, not a tuple"),
        (lambda: tn.ops.map(lambda a: None, X, out=X), "must give a number"),
        (lambda: tn.ops.map(complex, X, out=X), "complex"),
        (lambda: tn.ops.map(complex, X, out=X > 0), "complex"),
        (lambda: tn.ops.map(lambda a: "12", X, out=X), "must give a number"),
        (lambda: tn.ops.sum(X, axis=2**70), "is no axis"),
        (lambda: tn.ops.reduce(max, X, X.dtype), "initial must be a number"),
        (lambda: tn.ops.reduce(max, X, [0, 0]), "initial must be a number, not list"),
        (lambda: tn.ops.reduce(max, X.astype(tn.u64), tn.i64(0)), "no integer type holds"),
        (lambda: tn.ops.sum(X, axis=2), "2 is no axis"),
        (lambda: tn.ops.sum(X, axis=(0, 0)), "no axis, or set"),
        (lambda: tn.ops.sum(np.zeros(2, "i4, i4")), "the choices are"),
        (lambda: tn.ops.reduce(max, X, None), "initial must be a number"),
        (lambda: tn.ops.reduce(max, X, (0, 0)), "initial is a tuple of 2"),
        (lambda: tn.ops.reduce(max, X.astype(tn.u8), -1), "does not fit u8"),
        (lambda: tn.ops.scan(max, X, 0, exclusive=1), "True or False"),
        (lambda: tn.ops.cumsum(X, out=X), r"the result has \(6,\)"),
        (lambda: tn.ops.cumsum(X[0] + 1j, out=X[0]), "complex"),
        (lambda: tn.ops.sort(X, axis=2), "axis is 2"),
        (lambda: tn.ops.cumsum(X, axis=(0,)), r"axis is \(0,\)"),
        (lambda: tn.ops.sort(X[0] + 1j), "keys is of c"),
        (lambda: tn.ops.sort(X[0], X[:, 0]), r"values has \(2,\)"),
        (lambda: tn.ops.softmax(X.astype(int)), "x is of i64"),
        (lambda: tn.ops.softmax(X[0, 0, ...]), "no axis"),
        (lambda: tn.ops.layer_norm(X, X[:, 0], None), r"weight has \(2,\)"),
        (lambda: tn.ops.rms_norm(X, None, math.nan), "eps must be a finite number"),
    ],
)
def test_bad_input_is_refused(sim, call, message):
    with pytest.raises(tn.LaunchError, match=message):
        call()


def test_an_operator_cannot_be_called_in_a_kernel(sim):
    @tn.kernel
    def nested(x):
        tn.ops.matmul(x, x)

    with pytest.raises(tn.CompileError, match=r"matmul\(\) runs on the host"):
        nested[1, 1](np.ones((2, 2), tn.f32))


@pytest.mark.parametrize("dtype", [tn.f16, tn.bf16])
@pytest.mark.parametrize("seed", range(3))
def test_large_random_shapes(gpu, dtype, seed):
    choose = np.random.default_rng(seed)
    for _ in range(4):
        m, n, k = choose.integers(1, (3000, 3000, 700))
        a, b = normal((m, k), dtype), normal((k, n), dtype)
        x, y = to_padded(a, seed == 1), to_padded(b, seed == 2)
        assert_close(
            tn.ops.matmul(x, y, out=to_padded(np.zeros((m, n), dtype))),
            reference_matmul(a, b),
            dtype,
        )
    q, k, v = (
        normal((2, 12, choose.integers(1000, 1100) if n else 1000, 64 << seed % 2), dtype)
        for n in (1, 0, 0)
    )
    out = tn.ops.attention(*map(tn.to_device, (q, k, v)), causal=seed == 2)
    assert_close(out, reference_attention(q, k, v, seed == 2), dtype, slack=2)
