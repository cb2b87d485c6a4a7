"""tn.ops.attention for few queries, against float64."""

import numpy as np
import pytest
from dense_attention import Reference, Sizes, assert_agrees, capped, rng, spoil_unseen_keys
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_support import derandomised, with_layout

import tenorite as tn
from tenorite.ops.flash import decoding
from tenorite.ops.flash import decoding_kernels as kernels
from tenorite.ops.flash.problem import Problem


def check(arrays, expected, dtype, **options):
    out, lse = tn.ops.attention(*arrays, return_lse=True, **options)
    out, lse = (x if isinstance(x, np.ndarray) else x.numpy() for x in (out, lse))
    assert_agrees(out, expected.out, dtype)
    np.testing.assert_allclose(lse, expected.lse, atol=2e-3)
    assert not out[np.isneginf(lse)].any()


@settings(derandomised, max_examples=8)
@given(
    st.sampled_from([(1, 1), (6, 2), (5, 1)]),
    st.integers(2, 12),
    st.lists(st.sampled_from([0, 1, 127, 128, 129, 700]), min_size=2, max_size=2),
)
def test_decoding_at_any_length(hopper, heads, queries, lengths):
    options = {"causal": "end", "lengths": np.array(lengths, np.int32)}
    q, k, v = Sizes(2, *heads, queries, 700, 64, 64).draw(np.float16)
    expected = Reference(q, k, v, **options)
    spoil_unseen_keys(q, k, v, **options)
    check((q, k, v), expected, np.float16, **options)


def sinks_and_window(batch, head, query, key):
    return (key < 4) | (key > 900 + 100 * batch + query)


def by_head(batch, head, query, key):
    return key % 7 == head


CASES = {
    "one split": (Sizes(2, 4, 2, 1, 50, 128, 128), {}),
    "many rows": (Sizes(1, 71, 1, 2, 300, 64, 64), {}),
    "wide": (Sizes(1, 2, 1, 1, 200, 256, 256), {}),
    "wide with many rows": (Sizes(1, 16, 1, 5, 200, 192, 256), {}),
    "wide and masked": (
        Sizes(1, 2, 1, 1, 60, 256, 256),
        {"mask": rng.random(60) < 0.5, "lengths": np.array([50])},
    ),
    "odd sizes": (Sizes(1, 3, 3, 2, 300, 7, 1), {"causal": True}),
    "listed mask": (Sizes(2, 4, 2, 3, 1300, 40, 24), {"mask": sinks_and_window, "score": capped}),
    "mask by head": (Sizes(1, 4, 1, 1, 1100, 32, 32), {"mask": by_head}),
    "mask array": (Sizes(2, 2, 1, 2, 1100, 32, 32), {"mask": rng.random((2, 1, 1, 1100)) < 0.01}),
    "few of the queries": (Sizes(2, 2, 1, 4, 300, 32, 32), {"query_lengths": np.array([0, 3])}),
    "long keys": (Sizes(1, 1, 1, 130, 2100, 32, 32), {"causal": "end", "scale": -0.1}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.usually(case=["one split", "listed mask"])
def test_decoding_takes_every_option(hopper, launched, case):
    sizes, options = CASES[case]
    q, k, v = sizes.draw(tn.bf16)
    expected = Reference(q, k, v, **options)
    spoil_unseen_keys(q, k, v, **options)
    check((q, k, v), expected, tn.bf16, **options)
    assert "decoding_kernels" in launched


@pytest.mark.thorough
@pytest.mark.parametrize("layout", ["interleaved", "skewed", "transposed"])
def test_decoding_takes_any_strides(hopper, layout):
    arrays = Sizes(2, 4, 2, 3, 150, 32, 32).draw(np.float16)
    if layout == "interleaved":
        views = [tn.to_device(x.swapaxes(1, 2).copy()).transpose(0, 2, 1, 3) for x in arrays]
    else:
        views = [with_layout(x, layout) for x in arrays]
    check(views, Reference(*arrays), np.float16)


@pytest.mark.thorough
@pytest.mark.parametrize("dim", [64, 256])
def test_decoding_on_an_older_gpu(pretend, dim):
    pretend(86)
    arrays = Sizes(1, 2, 1, 1, 300, dim, dim).draw(np.float16)
    check(arrays, Reference(*arrays), np.float16)


def paged_problem(page_size):
    q, k, v = Sizes(2, 4, 2, 1, 20 * page_size, 32, 32).draw(np.float16)
    lengths, pages = np.array([19 * page_size + 1, 3]), rng.permutation(40).reshape(2, 20)
    expected = Reference(q, k, v, lengths=lengths)
    spoil_unseen_keys(q, k, v, lengths=lengths)
    by_page = (x.reshape(2, 2, 20, page_size, 32).swapaxes(1, 2) for x in (k, v))
    pools = [x.reshape(40, 2, page_size, 32)[pages.argsort(axis=None)] for x in by_page]
    pages[1, 1:] = -1  # these are never read
    return (q, *pools), expected, {"lengths": lengths, "pages": pages}


@pytest.mark.parametrize("page_size", [5, 16, 256])
@pytest.mark.usually(page_size=[16])
def test_decoding_from_pages(hopper, page_size):
    arrays, expected, options = paged_problem(page_size)
    check(arrays, expected, np.float16, **options)


def test_decoding_refuses_bad_pages_and_lengths(hopper):
    arrays, expected, options = paged_problem(16)
    with pytest.raises(ValueError, match=r"lengths\[1\] is 321"):
        tn.ops.attention(*arrays, return_lse=True, **options | {"lengths": np.array([1, 321])})
    with pytest.raises(IndexError, match=r"pages\[1\]"):
        tn.ops.attention(*arrays, return_lse=True, **options | {"lengths": np.array([1, 17])})
    check(arrays, expected, np.float16, **options)


def test_a_failed_check_in_the_unsplit_kernel_needs_no_trap():
    q, k, v = Sizes(2, 2, 2, 1, 16, 32, 32).draw(np.float16)
    problem = Problem(tn.f32(1), lengths=np.zeros(2, int), pages=np.zeros((2, 1), int))
    out, variant = np.zeros_like(q), kernels.Variant(16, 16)
    args = problem, kernels.Arrays(q, k, v, out, None), q, kernels.Results(out, None), None, 1
    compiled = tn.compile(kernels.attend_to_split, (*args, variant), arch="sm_90a")
    assert "fails_together" in compiled.stages["tile-lowered"]


@pytest.mark.parametrize("keys", [50, 700])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.usually(keys=[50])
def test_decoding_survives_scores_that_overflow(hopper, keys, sign):
    q, k, v = Sizes(2, 4, 2, 1, keys, 128, 128).draw(tn.bf16)
    q[0, 1], k[0, 0] = abs(q[0, 1]) * 2.0**70, abs(k[0, 0]) * 2.0**70 * sign
    out, _ = tn.ops.attention(q, k, v, return_lse=True)
    assert_agrees(out, Reference(q, k, v).out, tn.bf16)


def test_a_graph_reads_the_lengths_at_each_replay(hopper):
    arrays = Sizes(2, 6, 2, 2, 700, 64, 64).draw(np.float16)
    q, k, v, lengths = map(tn.to_device, (*arrays, np.array([1, 1], np.int32)))
    tn.ops.attention(q, k, v, causal="end", lengths=lengths, return_lse=True)
    with tn.Graph() as graph:
        out, _ = tn.ops.attention(q, k, v, causal="end", lengths=lengths, return_lse=True)
    for counts in np.array([[700, 5], [0, 130]], np.int32):
        tn.to_device(counts).copy_to(lengths)
        graph.replay()
        expected = Reference(*arrays, causal="end", lengths=counts).out
        assert_agrees(out.numpy(), expected, np.float16)


def test_keys_are_split_only_to_fill_the_gpu():
    def splits(tiles):
        return decoding.count_splits(tiles, 128, 32768, 2048, 2, 132)

    assert splits(264) == 1
    assert 100 <= 8 * splits(8) <= 264
