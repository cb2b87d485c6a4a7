"""What runs while compiling, comprehensions and generators, inline PTX, and what is refused."""

import math
import zlib

import numpy as np
import pytest
from expectations import agrees_for, assert_compile_error, kernel_error, refused
from harness import assert_runs_as_python, assert_same, kernel_from, marked_line
from toolchain import assemble

import tenorite as tn

SOME = (-3, 0, 1, 2, 7)
SETTINGS = {"taps": [1, 4, 6]}
WIDTH = 3


def binomials(n):
    row = {0: 1}
    for _ in range(n):
        row = {k: row.get(k - 1, 0) + row.get(k, 0) for k in range(len(row) + 1)}
    return tuple(row.values())


def test_comptime_runs_any_python_over_constants(device):
    @tn.kernel
    def prepare(order: tn.Const[int], i, out):
        doubled = order * 2
        row = tn.comptime(binomials(doubled))
        window = tn.comptime(np.hanning(doubled + WIDTH).astype(tn.f32))
        scratch = tn.local(tn.comptime(len(str(10**order))), tn.comptime(np.dtype("u1").type))
        out[0], out[1], out[2], out[3] = row[i], len(row), window[i], len(scratch)
        out[4] = tn.comptime(zlib.crc32(b"abc") + sum(t * order for t in SETTINGS["taps"]))
        out[5] = tn.u8(200 + i) * tn.comptime(max({1, 2}))

    out = np.zeros(6)
    for order in (2, 3):
        prepare[1, 1](order, 2, out)
        window = np.hanning(2 * order + WIDTH).astype(tn.f32)
        first = [math.comb(2 * order, 2), 2 * order + 1, window[2], order + 1]
        assert out.tolist() == [*first, zlib.crc32(b"abc") + 11 * order, 404 % 256]


def test_comptime_runs_again_only_when_a_global_is_rebound(device, monkeypatch):
    calls = []

    def square(n):
        calls.append(n)
        return n * n

    @tn.kernel
    def store(out):
        out[tn.thread_idx.x] = tn.comptime(square(WIDTH))

    out = np.zeros(4)
    store[1, 4](out)
    calls.clear()
    store[1, 4](out)
    assert (calls, out[3]) == ([], 9)
    monkeypatch.setitem(globals(), "WIDTH", 5)
    store[1, 4](out)
    assert out[3] == 25


@refused("'n'")
def test_comptime_cannot_read_a_run_time_variable(a, n):
    a[0] = tn.comptime(binomials(n)[0])  # here


@refused("'WIDTH'")
def test_comptime_does_not_see_a_global_that_a_variable_hides(a, n):
    WIDTH = n
    a[0] = tn.comptime(sum(WIDTH for _ in "ab"))  # here


@refused("KeyError")
def test_an_exception_in_comptime(a):
    a[0] = tn.comptime(SETTINGS["gain"])  # here


def test_static_assert():
    def tiled(a, tile: tn.Const[int]):
        tn.static_assert(tile % 32 == 0, f"{tile} is no multiple of a warp")  # here
        tn.static_assert(a.ndim == 1 and a.dtype == tn.f32, "needs a vector of f32")
        if tile < 0:
            tn.static_assert(False, "the dead side")
        a[0] = tile

    a = np.zeros(1, tn.f32)
    assert ".entry" in tn.compile(tiled, (a, 64)).ptx
    assert_compile_error(tiled, (a, 48), "48 is no multiple of a warp")


@refused("constant|compile")
def test_static_assert_needs_a_constant(n):
    tn.static_assert(n > 0, "positive")  # here


@agrees_for(*SOME)
def test_comprehensions_of_constant_length(n):
    k = 100
    powers = [n**k for k in range(4)]
    grid = [[i * n + j for j in range(i + 1)] for i in range(WIDTH)]
    flat = [x for row in grid for x in row]
    odd = tuple(x * k for k, x in enumerate(flat) if k % 2 if k != 3)
    low, high = (x / 2 for x in (n, n + 1))
    zipped = [p - q for p, q in zip(powers, reversed(powers), strict=True)]
    return *powers, *flat, *odd, *zipped, grid[2][n % 3], len(odd), low, high, k


@agrees_for(*SOME)
def test_the_variables_of_a_comprehension_are_constants(n):
    mixed, h = (n, 0.5, (n, 2)), tn.u8(n + 100)
    picked = [mixed[k] for k in range(3)]
    return picked[2][0], picked[1], *[h * k for k in range(2, 4)]


@agrees_for(*SOME)
def test_fixed_lists(n):
    items = [n, 2 * n, 5]
    first, *rest = items
    total = 0
    for x in [*items, 1]:
        total = total * 10 + x
    longer = items[1:] + [n] * 2
    tests = n in [0, 7], items == [1, 2, 5], bool(items)
    return first, *rest, total, items[n % 3], items[-1], len(longer), *longer, max(items), *tests


@refused("list")
def test_an_empty_list(a):
    items = []  # here
    a[0] = len(items)


@refused("append|list")
def test_a_list_cannot_grow(n):
    items = [n]
    items.append(n)  # here


@refused("list|tn.local")
def test_an_item_of_a_list_cannot_be_assigned(n):
    items = [n, n]
    items[0] = 1  # here


def test_extending_a_list_in_place_is_right_or_refused(device):
    def extend(out, n):
        items = alias = [n]
        items += [n]  # here
        out[0] = len(alias)

    try:
        assert_runs_as_python(extend, np.zeros(1), 3)
    except tn.CompileError as error:
        assert error.location.line == marked_line(extend)


@refused("length|compile")
def test_a_comprehension_of_run_time_length(a, n):
    a[0] = [k for k in range(n) if k][-1]  # here


@refused("length|compile|constant")
def test_a_comprehension_with_a_run_time_filter(a, n):
    a[0] = len([k for k in range(4) if k < n])  # here


@agrees_for(-1, 0, 1, 2, 5, 12)
def test_reductions_over_generators(n):
    k = -5
    sums = sum(k * k for k in range(n)), sum((k / 4 for k in range(n) if k % 3), 10)
    nested = sum(i * j for i in range(n) if i % 2 for j in range(i) if j != 2)
    inner = sum(max(i ^ j for j in range(i + 1)) for i in range(n))
    products = math.prod(k for k in range(1, n)), math.prod((k for k in (2, n) if k > 1), start=3)
    tests = any(k * k == 16 for k in range(n)), all(n % k for k in range(2, n))
    return *sums, nested, inner, *products, *tests, k


@agrees_for(0, 1, 2, 5, 12)
def test_min_and_max_with_key_and_default(n):
    ties = (
        min(range(n), key=lambda k: abs(k % 4 - 2), default=-1),
        max((k for k in range(n) if k != 3), key=lambda k: k % 4, default=-1),
        max(n, -5, 3, key=abs),
        min((n, -n, 2), key=lambda k: k * k),
    )
    pair = max(((k * 7 % 5, -k) for k in range(n)), default=(9, 9))
    return *ties, *pair, min((k / 2 for k in range(3, n)), default=None) is None


def test_reductions_over_arrays(device):
    def reduce(a, b, m, out):
        out[0], out[1], out[2], out[3] = sum(a), math.prod(a), min(a), max(a)
        out[4], out[5], out[6], out[7] = any(b), all(b), sum(b), max(b, key=lambda x: x % 7)
        out[8] = sum(x + tn.f32(y) for x, y in zip(a, b, strict=False) if y)
        out[9] = max(sum(row) for row in m) + min(m[:, 1]) + sum(a[:0])
        out[10] = max(range(len(a)), key=lambda k: a[k])

    b, m = np.array([100, 0, 90, 6], tn.i32), np.arange(6).reshape(2, 3)
    for values in ([0.1, -2.5, 7, 0.3], [math.nan, 1, 2, 3], [1, math.nan, 3, 2]):
        assert_runs_as_python(reduce, np.array(values, tn.f32), b, m, np.zeros(11))


def test_any_and_all_stop_at_the_answer(device):
    def search(a, out):
        def visit(k):
            out[0] += 1
            return a[k]

        out[1] = any(visit(k) > 2 for k in range(99))
        out[2] = all(visit(k) < 2 for k in (0, 1, 2, 99))
        out[3] = any([visit(k) for k in range(4)])  # noqa: C419

    assert_runs_as_python(search, np.arange(5), np.zeros(4))


def test_the_extreme_of_nothing_is_a_value_error(device):
    @tn.kernel
    def extremes(a, n):
        low = min(a[:n])  # sliced
        a[0] = low + max(x for x in a if x > n)  # here

    for n, mark in ((0, "# sliced"), (9, "# here")):
        error = kernel_error(ValueError, extremes[1, 1], np.arange(4), n)
        assert error.location.line == marked_line(extremes, mark)
        assert "empty" in error.message


def test_a_generator_used_twice_is_right_or_refused(device):
    def twice(out, n):
        squares = (k * k for k in range(n))
        n += 1
        out[0], out[1] = sum(squares), sum(squares)

    try:
        assert_runs_as_python(twice, np.zeros(2), 3)
    except tn.CompileError as error:
        assert "generator" in error.message + error.hint


@agrees_for(*SOME)
def test_map_and_sorted(n):
    items = (2, n, -1, n * n, -2)
    low, high = map(abs, (n, n - 5))
    mapped = *tuple(map(max, items, (0, 0, 0))), sum(map(float, range(n)))
    stable = *sorted(items, key=abs), *sorted(items, key=abs, reverse=True)
    return low, high, *mapped, *sorted(items), *stable, *sorted(((n, 1), (1, 2), (1, 0)))[1]


def multiply_high(x, y):
    return tn.u32(tn.u64(x) * tn.u64(y) >> 32)


def uses_asm(a, x):
    p, q = a[0], a[1]
    a[2] = tn.asm("mul.hi.u32 %0, %1, %2;", tn.u32, p, q, fallback=multiply_high)
    a[3], a[4] = tn.asm(
        "{ .reg .b32 t; sub.u32 t, %2, %3; xor.b32 %1, %2, %3; mov.b32 %0, t; }",
        (tn.u32, tn.u32),
        p,
        q,
        fallback=lambda p, q: (p - q, p ^ q),
    )
    a[5], a[6] = tn.asm(
        "mov.b64 {%0, %1}, %2;",
        (tn.u32, tn.u32),
        x[0],
        fallback=lambda v: (tn.u32(tn.bitcast(v, tn.u64)), tn.u32(tn.bitcast(v, tn.u64) >> 32)),
    )
    x[1] = tn.asm("cvt.f64.f32 %0, %1;", tn.f64, tn.f32(x[0]), fallback=lambda v: tn.f64(v))
    tn.asm("membar.gl;", None, fallback=lambda: None)


def test_asm_and_its_fallback_agree(device):
    a, x = np.array([7, 4_000_000_000, 0, 0, 0, 0, 0], tn.u32), np.array([0.1, 0])
    tn.kernel(uses_asm)[1, 1](a, x)
    assert_same(a[2:], [6, 2**32 + 7 - 4_000_000_000, 7 ^ 4_000_000_000, *x[:1].view(tn.u32)])
    assert x[1] == float(tn.f32(0.1))


def test_asm_reaches_the_ptx_and_assembles(tmp_path):
    ptx = tn.compile(uses_asm, (np.zeros(7, tn.u32), np.zeros(2))).ptx
    for text in ("mul.hi.u32 %r", "{ .reg .b32 t;", "membar.gl;"):
        assert text in ptx
    assemble(ptx, "sm_80", tmp_path)


def test_asm_with_more_than_ten_operands(device):
    operands = ", ".join(f"a[{k}]" for k in range(11))
    body = f"a[0] = tn.asm('sub.s32 %0, %11, %1;', tn.i32, {operands}, fallback=ends)"
    a = np.arange(5, 16, dtype=tn.i32) ** 2
    kernel_from(["a"], body, "def ends(*v): return v[-1] - v[0]")[1, 1](a)
    assert a[0] == 200


def test_the_simulator_needs_a_fallback(sim):
    @tn.kernel
    def reverse(a):
        a[0] = tn.asm("brev.b32 %0, %1;", tn.u32, a[0])  # here

    a = np.ones(1, tn.u32)
    assert "brev.b32" in tn.compile(reverse, [a]).ptx
    with pytest.raises(tn.CompileError) as caught:
        reverse[1, 1](a)
    assert "fallback" in caught.value.message + caught.value.hint
    assert caught.value.location.line == marked_line(reverse)


PRELUDE = """\
import ctypes
FOREIGN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(abs)
def numbers():
    yield 1
"""


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ("tn.asm('mov.f32 %0, %2;', tn.f32, a[0])", "%2"),
        ("tn.asm('{ mov.f32 %0, %1;', tn.f32, a[0])", "brace"),
        ("tn.asm('} mov.f32 %0, %1; {', tn.f32, a[0])", "brace"),
        ("tn.asm('mov.f32 %0, %1; // é', tn.f32, a[0])", "ASCII"),
        ("tn.asm('mov.b32 %0, %1;', tn.u32, tn.u8(n))", "8"),
        ("tn.asm('mov.b32 %0, 1;', tn.i8)", "8"),
        ("tn.asm(n, None)", ""),
        ("v = {n: 2}", "dict"),
        ("v = {k: n for k in range(2)}", "dict"),
        ("v = {n, 2}", "set"),
        ("v = str(n)", "str"),
        ("v = 'ab'[n]", "str"),
        ("v = 'a' if n else 'b'", "run"),
        ("try: a[n] = 1\nexcept IndexError: pass", "try"),
        ("yield n", "yield"),
        ("for k in numbers(): a[k] = 1", "yield"),
        ("v = np.zeros(3)", "tn.local"),
        ("a[0] = FOREIGN(n)", ""),
    ],
)
def test_refused_at_its_line(body, word):
    kernel = kernel_from(["a", "n"], body, PRELUDE)
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(kernel, (np.zeros(2, tn.f32), 1))
    error = caught.value
    assert word in error.message + error.hint
    assert (error.location, *error.calls)[-1].excerpt()[0].strip() == body.splitlines()[0]
