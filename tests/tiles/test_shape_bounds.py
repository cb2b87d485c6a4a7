"""What `tile-shapes` proves about extents: results at the edges, bounds, and specialisation."""

import numpy as np
import pytest
from tile_oracle import check, like_numpy, numbers

import tenorite as tn
from tenorite.passes.tile.shapes.facts import Facts

LONG = np.arange(1 << 19, dtype=np.float32)
"""Too long for a tile, so each kernel that takes it must bound its slices."""


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def assert_like_python(function, launches, blocks=1, **options):
    """Launch one kernel with each tuple of arguments, and compare it with the "python" device."""
    kernel = tn.tile_kernel(**options)(function)
    for arguments in launches:
        expected, actual = (
            [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in arguments]
            for _ in range(2)
        )
        with tn.use_device("python"):
            kernel.over(blocks)(*expected)
        kernel.over(blocks)(*actual)
        tn.synchronize()
        for pair in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(*pair)


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    monkeypatch.setenv("TENORITE_CACHE_DIR", str(tmp_path))
    calls, record = [], Facts.record
    monkeypatch.setattr(Facts, "record", lambda facts: calls.append(1) or record(facts))
    return calls


@pytest.mark.usually
def test_slices_of_every_sign_clip_as_in_python(device):
    def copy(x, out, ends):
        a, b = ends[tn.block_idx.x, 0], ends[tn.block_idx.x, 1]
        low, high = -1 - (a & 15), b & 15
        rows = out[tn.block_idx.x]
        rows[0, a:b] = x[a:b]
        rows[1, low:high] = x[low:high]
        rows[2, high:low] = x[high:low]
        rows[3, low:-2] = x[low:-2]
        rows[4, high:][1:][: a & 7] = x[high:][1:][: a & 7]
        rows[5, b:a:-2] = x[b:a:-2]

    edges = -(2**63), -12, -3, 0, 1, 9, 14, 2**63 - 1
    ends = np.array([(a, b) for a in edges for b in edges])
    launches = [(ramp(n) + 1, np.zeros((len(ends), 6, n), "f4"), ends) for n in (11, 13)]
    assert_like_python(copy, launches, len(ends), warps=1)


@pytest.mark.parametrize(("dtype", "checks"), [("i4", True), ("u4", True), ("i8", False)])
def test_slices_that_start_where_an_array_says_are_bounded(device, dtype, checks):
    def sums(x, starts, out):
        b = tn.block_idx.x
        i, start, stop = starts[b, 0], starts[b, 1], starts[b, 2]
        out[b, 0] = x[i * 16 : i * 16 + 16].sum() + x[i * 8 : (i + 1) * 8].sum()
        out[b, 1] = x[start : start + 16].sum() + np.arange(i * 4, (i + 1) * 4).sum()
        out[b, 2] = x[start:stop][tn.span(0, 16)].sum() + x[starts[b, 1] : starts[b, 1] + 4].sum()
        out[b, 3] = x[start : min(start + 16, stop)].sum()
        out[b, 3] += x[max(start - 2, 0) : min(start + 9, len(x))].sum()

    end = len(LONG)
    starts = np.array(
        [[0, 5, 9], [end // 16, end - 3, end + 9], [7, end + 1, 2], [3, 8, 90]], dtype
    )
    assert_like_python(sums, [(LONG, starts, np.zeros((4, 4), "f4"))], 4, checks=checks)


def test_two_reads_of_an_array_that_changes_may_differ(device):
    def follow(x, ends, out):
        start = ends[0]
        ends[0] = start + 3
        out[0] = x[start : ends[0] + 4].sum()

    assert_like_python(follow, [(ramp(20), np.array([2]), ramp(1))])


def test_a_minimum_bounds_a_slice_unless_the_stop_is_negative(sim):
    def total(x, out, n):
        i = tn.block_idx.x * 16
        out[tn.block_idx.x, 0] = x[i : min(i + 16, n)].sum()
        out[tn.block_idx.x, 1] = x[i : i + min(16, n - i)].sum()
        out[tn.block_idx.x, 2] = x[max(i - 2, 0) : i + 18].sum() + x[max(n - 1, 0) : n + 9].sum()
        out[tn.block_idx.x, 3] = np.arange(n)[i : i + 16].sum() + x[: min(n, 8)].sum()

    assert_like_python(total, [(LONG, np.zeros((3, 4), "f4"), n) for n in (0, 21, 99)], 3)
    with pytest.raises(ValueError, match="should have at most 16, because its stop is -1"):
        tn.tile_kernel(total).over(1)(LONG, np.zeros((3, 4), "f4"), -1)


def test_arithmetic_that_wraps_is_not_taken_to_be_exact(device):
    def pick(x, out, small, big):
        out[0] = x[tn.span(start=max(big[0], 0) * 2, size=4)].sum()
        out[1] = x[small[0] : small[0] + 8].sum()
        position = small[1]
        for trip in range(4):
            out[2 + trip] = x[tn.span(start=tn.i8(position), size=2)].sum()
            position += 3

    big, small = np.array([2**31 - 4], "i4"), np.array([250, 122], "u1")
    with np.errstate(over="ignore"):
        assert_like_python(pick, [(ramp(300), np.zeros(6, "f4"), small, big)])


def test_a_whole_span_is_within_the_array_only_inside_its_loop(device):
    def first(x, out):
        for part in tn.spans(len(x), 16):
            out[0] = x[part].sum()
            break
        out[1] = x[:16].sum()

    assert_like_python(first, [(ramp(n), np.ones(2, "f4")) for n in (32, 0)])


def test_a_variable_that_starts_as_an_outer_counter_may_change(device):
    def walk(x, out, n):
        for i in range(0, 8, 4):
            j = i
            while j < n:
                j = j * 2 + 1
            out[i] = x[j : j + 4].sum() + x[i : i + 4].max()

    assert_like_python(walk, [(ramp(32), np.zeros(8, "f4"), 9)])


def test_a_slice_of_one_element_broadcasts_though_its_source_is_longer(device):
    def add(x, out, n):
        t = x * 2
        out[0] = t[:n] + x
        kept = np.ones(1, np.float32)
        if n != 2:
            kept = x + 1
        out[1] = kept[:n] * x

    assert_like_python(add, [(ramp(6) + 1, np.zeros((2, 6), "f4"), n) for n in (1, 6)])


def test_extents_that_a_loop_carries(device):
    def window(x, out, n):
        recent, shrinking, total = x[:2].copy(), x[:16].copy(), np.zeros(1, np.float32)
        for i in range(n):
            recent = np.concatenate((recent, x[i : i + 3]))[-7:]
            shrinking = shrinking[1:] + 1
            total = total + x[:5]
        out[0, : len(recent)] = recent
        out[1, : len(shrinking)] = shrinking
        out[2, :5] = total + x[5:10]

    assert_like_python(window, [(ramp(40), np.zeros((3, 16), "f4"), n) for n in (0, 1, 5, 20)])


def test_a_tile_that_grows_with_every_trip_is_refused(sim):
    def grow(x, out, n):
        t = x[:2].copy()
        for _ in range(n):
            t = np.concatenate((t, x[:1]))
        out[0] = t.sum()

    with pytest.raises(tn.CompileError, match="no bound at compile time"):
        tn.tile_kernel(grow).over(1)(ramp(4), ramp(1), 2)


@like_numpy(ramp(9), ramp(4))
def test_a_constant_slice_that_the_edge_clips_meets_a_shorter_tile(x, y):
    x[2:10] = np.arange(7)
    return (y[1:9] + np.ones(3, np.float32),)


@like_numpy(LONG, np.array([5], "u2"), ramp(3, 20))
def test_counters_masks_and_narrow_integers_bound_slices(x, n, m):
    total = np.float32(0)
    for i in range(1, 4):
        total += x[: i * 8].sum()
    return total, x[: n[0] & 15] * 2, x[-5:] * 2, m[:, : n[0]] * 2


@like_numpy(numbers((5, 6)), numbers((3, 6)), 3)
def test_padding_stays_out_of_moved_tiles(a, b, n):
    a, b = np.exp2(a), np.exp2(b)  # the padding is no longer zero
    joined = np.concatenate((a[:n], b, a[n:]))
    return (
        joined.reshape(-1).cumsum(),
        joined.T.reshape(4, -1).sum(axis=1),
        np.sort(joined[::-1, 1::2], axis=0),
        a[1:, :n] @ b[:, ::2],
    )


def test_views_of_other_shapes_and_types_keep_their_alignment(device):
    def views(x, m):
        return (
            x[2:].reshape(-1, 8)[1:] + 0,
            x[1:33].view(np.int16)[:8] + 0,
            x[:32].reshape(4, 8)[:, 2:6] + 0,
            m[1][4:] + m[2, None, :-4],
            m.T[4:8] + 0,
        )

    check(views, ramp(34), ramp(4, 18)[:, :16])


def product_from(a, b, out, first):
    total, offset = np.zeros((64, 16), np.float32), max(first, 0) // 8 * 8
    for inner in tn.spans(32, 16):
        total += a[:, offset:][:, inner] @ b[offset:][inner]
    out[:] = total


def test_a_product_reads_nothing_of_a_span_past_the_end(device):
    a, b = numbers((64, 32), "f2"), numbers((32, 16), "f2")
    starts = 8, 100, 2**32, 2**32 + 8, 2**63 - 1
    assert_like_python(product_from, [(a, b, np.ones((64, 16), "f4"), n) for n in starts])


def test_new_sizes_need_no_new_compile(sim, compiles):
    def smooth(x, out, n):
        rows, i = tn.span(tn.block_idx.x, 4), tn.block_idx.x * 8
        out[1:-1][rows, :8] = x[:-2][rows, :8] + x[2:][rows, :8]
        out[0, 0] = x[0, i : min(i + 8, n)].sum() + np.arange(len(x))[rows].sum()

    sizes = (5, 9), (7, 301), (4099, 11), (1, 17)
    assert_like_python(smooth, [(ramp(*size), np.zeros(size, "f4"), 5) for size in sizes])
    assert len(compiles) == 1


def test_a_stencil_has_no_checks_of_extents():
    def stencil(u, out):
        here = tn.span(tn.block_idx.x, 64)
        out[1:-1][here] = u[:-2][here] + u[1:-1][here] + u[2:][here]

    text = tn.compile(tn.tile_kernel(stencil), [ramp(99), ramp(99)]).stages["tile"]
    assert "stretched" not in text and "mir.assert" not in text


def test_tma_takes_a_span_whose_origin_is_moved_back_to_the_end():
    a, b = numbers((64, 32), "f2"), numbers((32, 16), "f2")
    arguments = [a, b, np.ones((64, 16), "f4"), 8]
    compiled = tn.compile(tn.tile_kernel(product_from), arguments, arch="sm_90a")
    assert compiled.stages["tile"].count("invariant = true, mappable = true") == 2


def test_a_long_chain_of_branches_is_bounded(sim):
    lines = ["def chain(x, out, n):", "    t = x[:16].copy()"]
    for number in range(30):
        lines += [f"    if n > {number}:", "        t = t[: len(t) - n % 2]"]
    source = "\n".join([*lines, "    out[0] = t.sum()", ""])
    assert_like_python(tn.from_source(source).chain, [(LONG, ramp(1), 5)])
