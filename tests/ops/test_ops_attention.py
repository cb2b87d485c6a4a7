"""tn.ops.attention for many queries, against float64.

The shapes are ragged, so these are also tests to run under compute-sanitizer.
"""

import math

import numpy as np
import pytest
from dense_attention import Reference, Sizes, assert_agrees, capped, spoil_unseen_keys, window
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_support import LAYOUTS, derandomised, with_layout, zeros

import tenorite as tn
from tenorite.ops import flash
from tenorite.ops.flash import arguments, blocks, costs, intervals
from tenorite.ops.flash.problem import Problem

rng = np.random.default_rng(3)
HOPPER = 132, 227 * 1024


@pytest.fixture(autouse=True)
def no_decoding(monkeypatch, forget_replays):
    """Let these kernels take even a few queries, which keeps the tests small."""
    monkeypatch.setattr(flash.decoding, "suits", lambda *args: False)
    forget_replays()
    yield
    forget_replays()


def check(q, k, v, expected=None, **options):
    expected = expected or Reference(q, k, v, **options)
    out, lse = tn.ops.attention(*map(tn.to_device, (q, k, v)), return_lse=True, **options)
    assert_agrees(out.numpy(), expected.out, q.dtype.type)
    np.testing.assert_allclose(lse.numpy(), expected.lse, 1e-4, 1e-3)


PLAIN = {
    "causal": (tn.f16, 64, 64, True),
    "end": (tn.bf16, 128, 128, "end"),
    "narrow": (tn.f16, 72, 40, False),
    "wide": (tn.bf16, 256, 256, True),
    "two dims": (tn.bf16, 192, 128, False),
}


@pytest.mark.parametrize("capability", [90, 80, 86])
@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.usually(name=["causal"], capability=[90])
def test_attention_at_any_length(pretend, launched, capability, name):
    pretend(capability, multiprocessors=2)
    dtype, *dims, causal = PLAIN[name]
    for sizes in (
        (1, 1, 1, 193, 270),
        (2, 4, 2, 3, 3),
        (1, 3, 3, 131, 70 if causal is True else 140),
    ):
        q, k, v = Sizes(*sizes, *dims).draw(dtype)
        # Scores that grow from key to key, so that the maximum keeps moving.
        k *= np.linspace(0.5, 6, k.shape[2]).astype(dtype)[:, None]
        check(q, k, v, causal=causal)
    assert set(launched) == {"warp_specialised" if capability == 90 else "tiled"}


@pytest.mark.parametrize("tiles", [9, 14])
@pytest.mark.usually(tiles=[9])
def test_long_causal_tiles_are_paired_with_short_ones(pretend, monkeypatch, tiles):
    pretend(90, multiprocessors=2)
    choice = costs.fit_shapes(2, 128, 64, 64, HOPPER[1]), flash.warp_specialised.IN_PAIRS
    monkeypatch.setattr(costs, "choose_shapes", lambda *sizes: choice)
    check(*Sizes(1, tiles // 2 + 1, 1, 150, 150, 64, 64).draw(tn.f16), causal=True)


DOCUMENTS = np.arange(300, dtype=np.int32) // 130
SLOPES = np.array([0.05, 0.2], np.float32)
OPTIONS = {
    "window and cap": {"mask": window, "score": capped},
    "lengths": {
        "causal": "end",
        "lengths": np.array([70, 300], np.int32),
        "query_lengths": np.array([100, 150], np.uint8),
    },
    "no keys": {"lengths": np.array([0, 129])},
    "padding": {"mask": np.arange(300) < np.array([0, 200]).reshape(2, 1, 1, 1)},
    "scattered": {"mask": rng.random((2, 150, 300)) < 0.01, "causal": "end"},
    "rows": {"mask": np.arange(150)[:, None] % 3 == 0},
    "captures": {
        "mask": lambda batch, head, query, key: DOCUMENTS[query + 100 * batch] == DOCUMENTS[key],
        "score": lambda score, batch, head, query, key: score + SLOPES[head] * (key - query),
    },
    "sinks": {"mask": lambda batch, head, query, key: (key < 3) | (key > 270 + head)},
    "hiding score": {"score": lambda x, batch, head, query, key: np.where(key < query, x, -np.inf)},
    "negative scale": {"scale": -0.3, "causal": True},
}


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.usually(name=["window and cap", "lengths"])
def test_attention_takes_every_option(hopper, name):
    with np.errstate(invalid="ignore"):
        check(*Sizes(2, 2, 1, 150, 300, 32, 48).draw(tn.f16), **OPTIONS[name])


@pytest.mark.thorough
@settings(derandomised, max_examples=12)
@given(st.integers(1, 200), st.integers(1, 300), st.sampled_from([False, True, "end"]), st.data())
def test_attention_for_any_sequences(hopper, queries, keys, causal, data):
    counts = (st.lists(st.integers(0, most), min_size=2, max_size=2) for most in (keys, queries))
    lengths, query_lengths = (np.array(data.draw(count)) for count in counts)
    q, k, v = Sizes(2, 1, 1, queries, keys, 16, 16).draw(tn.bf16)
    check(q, k, v, causal=causal, lengths=lengths, query_lengths=query_lengths)


@pytest.mark.parametrize("name", ["lengths", "padding"])
@pytest.mark.usually(name=["padding"])
def test_unseen_keys_have_no_effect(hopper, name):
    q, k, v = Sizes(2, 2, 1, 150, 300, 32, 48).draw(tn.f16)
    q, options = q[:, :, :9], {key: x for key, x in OPTIONS[name].items() if key != "query_lengths"}
    expected = Reference(q, k, v, **options)
    spoil_unseen_keys(q, k, v, **options)
    check(q, k, v, expected, **options)


@pytest.mark.parametrize("copies", [True, False])
@pytest.mark.parametrize("page_size", [1, 24, 128])
@pytest.mark.usually(page_size=[24], copies=[True])
def test_attention_reads_pages(hopper, monkeypatch, page_size, copies):
    monkeypatch.setattr(flash.unpaging, "_MAX_BYTES", copies << 20)
    count, lengths = tn.cdiv(256, page_size), np.array([130, 255])
    q, k, v = Sizes(2, 2, 2, 70, count * page_size, 32, 32).draw(tn.f16)
    expected = Reference(q, k, v, causal="end", lengths=lengths)
    spoil_unseen_keys(q, k, v, lengths=lengths)
    pages = rng.permutation(2 * count).reshape(2, count)
    caches = np.empty((2, 2 * count, 2, page_size, 32), tn.f16)
    for cache, array in zip(caches, (k, v), strict=True):
        cache[pages] = array.reshape(2, 2, count, page_size, 32).swapaxes(1, 2)
    pages[0, tn.cdiv(130, page_size) :] = -1
    check(q, *caches, expected, causal="end", lengths=lengths, pages=pages)
    for page in -1, 2 * count:
        pages[1, 1] = page
        with pytest.raises(IndexError, match=r"pages\[1\] names a page outside"):
            check(q, *caches, expected, causal="end", lengths=lengths, pages=pages)


@pytest.mark.parametrize(("name", "length"), [("lengths", 301), ("query_lengths", 151)])
def test_a_bad_length_raises_and_leaves_the_device_usable(hopper, name, length):
    inputs, options = Sizes(2, 2, 1, 150, 300, 32, 48).draw(tn.f16), OPTIONS["lengths"]
    with pytest.raises(ValueError, match=rf" {name}\[1\] is {length}, but must be from 0 to"):
        check(*inputs, **options | {name: np.array([5, length], options[name].dtype)})
    check(*inputs, **options)


@pytest.mark.thorough
def test_a_function_has_its_indices_checked(sim):
    inputs = Sizes(2, 3, 1, 150, 300, 32, 48).draw(tn.f16)
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        tn.ops.attention(*map(tn.to_device, inputs), return_lse=True, **OPTIONS["captures"])


def test_only_the_blocks_with_seen_keys_are_listed(device):
    problem = Problem(tn.f32(1), mask=lambda batch, head, query, key: key % 128 < query)
    states = np.zeros((1, 1, 2, 5), np.uint8)
    blocks.classify.over(4)(problem, states, 128, 300, 2, 64, 64)
    lists = blocks.Blocks(*(np.zeros(states.shape, np.int32) for _ in range(2)))
    blocks.list_blocks.over(2)(states, lists)
    assert lists.counts[0, 0].tolist() == [[1, 1, 2, 2, 3], [1, 2, 3, 4, 5]]
    assert lists.entries[0, 0, 0, :3].tolist() == [0, 4, 8]
    assert lists.entries[0, 0, 1].tolist() == [1, 2, 5, 6, 9]


@pytest.mark.parametrize(
    ("mask", "reads"),
    [
        (window, (False, False)),
        (lambda batch, head, query, key: key < head, (False, True)),
        (lambda batch, head, query, key: any(key == batch + n for n in range(2)), (True, False)),
        (lambda *position: position[0] == 0, (True, True)),
    ],
)
def test_a_mask_is_evaluated_once_along_the_axes_that_it_ignores(mask, reads):
    assert arguments.check(*[zeros(1, 1, 4, 8)] * 3, mask=mask).settings.mask_traits[:2] == reads


def sink_or_window(batch, head, query, key):
    if key < 4:
        return True
    return 0 <= query - key < 20


ARITHMETIC_MASKS = [
    sink_or_window,
    lambda batch, head, query, key: (query // 12 == key // 12) | (abs(query - 2 * key) <= 5),
    lambda batch, head, query, key: (query - key) % 32 >= 16 and not (20 - key) * -query > 50,
    lambda batch, head, query, key: key // (query - 70) != -1 or bool(key % -9),
    lambda batch, head, query, key: query * 2**40 > key * 2**41,
]


@tn.kernel
def prove(mask, answers):
    i, j = 4 * tn.thread_idx.y, 4 * tn.thread_idx.x
    is_seen, is_proved = intervals.evaluate(mask, 0, 0, (i, i + 3), (j, j + 3))
    answers[tn.thread_idx.y, tn.thread_idx.x] = int(is_seen) if is_proved else -1


@pytest.mark.parametrize("number", range(len(ARITHMETIC_MASKS)))
def test_intervals_prove_only_what_is_true(device, number):
    mask, answers = ARITHMETIC_MASKS[number], np.zeros((16, 16), np.int32)
    prove[1, (16, 16)](mask, answers)
    seen = np.array([[mask(0, 0, query, key) for key in range(64)] for query in range(64)])
    means = seen.reshape(16, 4, 16, 4).mean(axis=(1, 3))
    assert (answers == means)[answers != -1].all()
    assert (answers != -1).mean() > 0.5 or number >= 3


@pytest.mark.parametrize(
    ("mask", "takes_intervals"),
    [
        (sink_or_window, True),
        (lambda batch, head, query, key: query / 2 > key, False),
        (OPTIONS["captures"]["mask"], False),
    ],
)
def test_only_a_mask_of_integer_arithmetic_takes_intervals(sim, mask, takes_intervals):
    traits = arguments.check(*[zeros(1, 1, 4, 8)] * 3, mask=mask).settings.mask_traits
    assert traits.takes_intervals == takes_intervals


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.parametrize("dims", [(33, 17), (1, 1), (255, 131)])
@pytest.mark.usually(layout=["skewed"], dims=[(33, 17)])
def test_attention_takes_any_dims_and_strides(hopper, layout, dims):
    inputs = Sizes(1, 2, 2, 70, 150, *dims).draw(tn.f16)
    out = with_layout(np.zeros((1, 2, 70, dims[1]), tn.f32), layout)
    tn.ops.attention(*(with_layout(x, layout) for x in inputs), out=out)
    assert_agrees(out.numpy(), Reference(*inputs).out, tn.f16)


@pytest.mark.thorough
def test_a_result_has_its_heads_interleaved_as_the_queries_do(hopper):
    inputs = Sizes(1, 2, 2, 40, 150, 64, 64).draw(tn.f16)
    views = [tn.to_device(x.swapaxes(1, 2).copy()).transpose(0, 2, 1, 3) for x in inputs]
    out, _ = tn.ops.attention(*views, causal=True, return_lse=True)
    assert out.strides[1:] == views[0].strides[1:]
    assert_agrees(out.numpy(), Reference(*inputs, causal=True).out, tn.f16)


@pytest.mark.parametrize("options", [{}, {"mask": window}], ids=["plain", "masked"])
@pytest.mark.thorough
def test_attention_on_empty_input(hopper, options):
    q, k, v = Sizes(1, 2, 2, 5, 0, 16, 8).draw(tn.f16)
    out, lse = tn.ops.attention(q, k, v, return_lse=True, **options)
    assert not out.any() and (lse == -np.inf).all()
    assert tn.ops.attention(k, q, q, **options).shape == (1, 2, 0, 16)


@pytest.mark.parametrize("scale", [0, 3e6, 1e8, 1e30])
@pytest.mark.usually(scale=[1e8])
def test_attention_at_any_scale(hopper, scale):
    """At a large one, the rounding of the top score would be more than f16 can hold."""
    q, k, v = Sizes(1, 1, 1, 20, 30, 64, 64).draw(tn.f16)
    check(q, k, v, Reference(q, k, v, scale=scale or 1e-30, causal=True), scale=scale, causal=True)


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(2, 4, 64)] * 3, {}, r"must be \(batch, heads, length, dim\)"),
        ([(1, 2, 4, 264)] * 3, {}, "each dim must be from 1 to 256"),
        ([(1, 2, 4, 64), (1, 2, 4, 64), (1, 2, 5, 64)], {}, "k and v may differ only in their dim"),
        ([(2, 2, 4, 64), (1, 2, 4, 64), (1, 2, 4, 64)], {}, "k needs the batch and the dim of q"),
        ([(1, 3, 4, 64), (1, 2, 4, 64), (1, 2, 4, 64)], {}, "a multiple of those of k"),
        (None, {"scale": math.nan}, "scale must be a finite number"),
        (None, {"scale": 10**400}, "scale must be a finite number"),
        (None, {"causal": "yes"}, "causal must be True or False"),
        (None, {"return_lse": 1}, "return_lse must be True or False"),
        (None, {"out": zeros(1, 2, 4)}, "out has shape"),
        (None, {"mask": zeros(4, 4)}, "mask is of f16, but the choices are bool"),
        (None, {"mask": np.ones((3, 4), bool)}, r"mask has shape \(3, 4\), which must broadcast"),
        (None, {"mask": lambda query, key: True}, r"cannot call mask\(batch, head, query, key\)"),
        (None, {"mask": lambda *position: 1.0}, "mask must give a bool"),
        (None, {"score": 50.0}, "score must be a function"),
        (None, {"score": lambda *values: 1j}, "score must give a real number"),
        (None, {"lengths": [4]}, "lengths must be an array"),
        (None, {"lengths": np.ones(1)}, "lengths is of f64"),
        (None, {"query_lengths": np.ones(2, int)}, r"query_lengths has shape \(2,\)"),
        (None, {"pages": np.ones(1, int)}, r"pages has shape \(1,\)"),
    ],
)
def test_attention_refuses(sim, shapes, options, message):
    with pytest.raises(tn.LaunchError, match=message):
        tn.ops.attention(*(zeros(*shape) for shape in shapes or [(1, 2, 4, 64)] * 3), **options)


def test_attention_refuses_f32_and_old_gpus(pretend):
    with pytest.raises(tn.LaunchError, match="q is of f32, but the choices are f16, bf16"):
        tn.ops.attention(*[zeros(1, 1, 4, 64, dtype=tn.f32)] * 3)
    pretend(75)
    with pytest.raises(tn.LaunchError, match="needs sm_80"):
        tn.ops.attention(*[zeros(1, 1, 4, 64)] * 3)


def test_the_tiles_of_every_dim_fit_shared_memory():
    for dim, v_dim in np.ndindex(16, 16):
        sizes = costs.Sizes(64, 8, 4096, 4096, 16 * dim + 9, 16 * v_dim + 9, None)
        shapes, _ = costs.choose_shapes(*HOPPER, *sizes)
        assert (shapes.dim, shapes.v_dim) == (16 * dim + 16, 16 * v_dim + 16)
        assert shapes.shared_bytes <= HOPPER[1]


def causal_attention(q, k, v):
    q, k, v = (x[0, 0].astype(float) for x in (q, k, v))
    rows = []
    for row, query in enumerate(q):
        scores = k[: row + 1] @ query / 8
        weights = np.exp(scores - scores.max())
        rows.append((weights[:, None] * v[: row + 1]).sum(0) / weights.sum())
    return np.array(rows)


def masked_nan(q, k, v):
    v[0, 0, 20, 3], v[0, 0, 30, 5] = np.nan, np.inf


def huge_scores(q, k, v):
    q *= 2.0**70
    k *= 2.0**70


def only_hugely_negative_scores(q, k, v):
    q[...] = 2.0**70
    k[...] = -(2.0**70)


def huge_values(q, k, v):
    v[...] = 3e38


WAYS_TO_BE_CAUSAL = {
    "plain": {"causal": True},
    "lengths": {"causal": True, "lengths": np.array([40])},
    "mask": {"mask": np.tri(40, dtype=bool)},
}


@pytest.mark.parametrize("way", WAYS_TO_BE_CAUSAL)
@pytest.mark.usually(way=["plain"])
def test_attention_is_right_where_the_tensor_cores_give_no_finite_result(hopper, way):
    for spoil in (masked_nan, huge_scores, only_hugely_negative_scores, huge_values):
        q, k, v = np.random.default_rng(0).normal(size=(3, 1, 1, 40, 64)).astype(tn.bf16)
        spoil(q, k, v)
        out = tn.ops.attention(q, k, v, **WAYS_TO_BE_CAUSAL[way])
        np.testing.assert_allclose(
            out[0, 0].astype(float), causal_attention(q, k, v), 0.02, 0.02, err_msg=spoil.__name__
        )
