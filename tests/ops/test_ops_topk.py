"""tn.ops.topk, against a stable sort in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operator_support import KEY_TYPES, assert_equal, awkward_keys, derandomised, rng, with_layout

import tenorite as tn


def assert_selects(x, k, axis=-1, largest=True, layout="dense"):
    with np.errstate(invalid="ignore"):
        wide = x if x.dtype.kind in "biu" else x.astype(float)
    # Reversed twice, an ascending sort has NaN first, and still has equal keys in order.
    from_end = np.flip(np.argsort(np.flip(wide, axis), axis, "stable"), axis)
    order = x.shape[axis] - 1 - from_end if largest else np.argsort(wide, axis, "stable")
    values, indices = tn.ops.topk(with_layout(x, layout), k, axis, largest=largest)
    assert_equal(indices, expected := order.take(np.arange(k), axis))
    assert_equal(values, np.take_along_axis(x, expected, axis))


@derandomised
@given(
    length=st.integers(2100, 4000).map(lambda n: 4 * n + 1),
    k=st.integers(33, 63),
    spread=st.sampled_from([1, 50, 50_000]),
)
def test_topk_agrees_with_numpy(device, length, k, spread):
    assert_selects(awkward_keys((2, length), tn.f32, spread), k)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(
    ("shape", "k"),
    [
        ((70, 256), 8),
        ((300, 3), 3),
        ((1, 1), 1),
        ((300, 700), 1),
        ((2, 8193), 2048),
        ((2, 40_000), 1000),
        ((2, 17_000), 5000),
        ((2, 9000), 4500),
        ((17_000,), 17_000),
    ],
)
@pytest.mark.usually(largest=[True], k=[3, 1000, 5000])
def test_k_may_be_any_part_of_a_row(device, shape, k, largest):
    assert_selects(awkward_keys(shape, tn.f32, 3000), k, largest=largest)


@pytest.mark.parametrize("k", [1000, 5000])
@pytest.mark.parametrize("kind", ["equal", "rising", "falling", "minus infinity", "NaN"])
def test_ties_and_runs_take_the_lowest_indices(device, kind, k):
    ramp, level = np.arange(17_000) // 7, {"equal": 1, "minus infinity": -np.inf, "NaN": np.nan}
    row = {"rising": ramp, "falling": -ramp}.get(kind, level.get(kind))
    assert_selects(np.full((2, 17_000), row, tn.f32), k)


@pytest.mark.parametrize(("shape", "k"), [((5, 60), 7), ((2, 5000), 40), ((2, 17_000), 4200)])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", KEY_TYPES)
@pytest.mark.usually(dtype=[tn.bf16], largest=[False], k=[7])
def test_each_type_has_torchs_order(device, dtype, largest, shape, k):
    assert_selects(awkward_keys(shape, dtype, 300), k, largest=largest)


@pytest.mark.parametrize("layout", ["dense", "skewed", "transposed", "reversed"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 20, 70), 1), ((2, 5000, 3), -2)])
@pytest.mark.usually(layout=["transposed"], axis=[1])
def test_topk_takes_any_axis(device, shape, axis, layout):
    assert_selects(awkward_keys(shape, tn.f32, 50), 6, axis, layout=layout)


def test_distinct_keys_need_only_their_first_digits(device):
    assert_selects(rng.permutation(34_000).reshape(2, -1).astype(tn.f32), 5000)


@pytest.mark.thorough
def test_blocks_share_a_line_of_millions(device):
    assert_selects(rng.standard_normal(3_000_001).astype(tn.f16), 5000)


@pytest.mark.parametrize(("shape", "k"), [((3, 5), 0), ((0, 5), 2), ((3, 0), 0)])
def test_a_result_may_be_empty(device, shape, k):
    assert_selects(np.zeros(shape, tn.f32), k)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((4,), "k is 4, but must be from 0 to 3"),
        ((-1,), "k is -1"),
        ((3, 0), "k is 3, but must be from 0 to 2"),
        ((1.0,), "k must be an integer"),
        ((1, 2), "axis is 2"),
        ((1, None), "axis is None"),
        ((1, 0, "yes"), "largest must be True or False"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(tn.LaunchError, match=message):
        tn.ops.topk(np.zeros((2, 3)), *arguments)
