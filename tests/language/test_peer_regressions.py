"""Programs that other GPU compilers have got wrong, and that no other test covers."""

import numpy as np
from harness import assert_same, kernel_from, literal_and_loaded

import tenorite as tn


@literal_and_loaded
def test_floats_of_every_width_between_integer_parameters(device, literals):
    @tn.kernel
    def keep(p: tn.i8, h: tn.f16, q: tn.i8, b: tn.bf16, x: tn.f32, y: tn.f64, r: tn.i64, out):
        for k, value in enumerate((p, h, q, b, x, y, r)):
            out[k] = value

    values = [-3, 1.5, 5, 1.5, 1.5, 1.5, -(2**40)]
    dtypes = [tn.i8, tn.f16, tn.i8, tn.bf16, tn.f32, tn.f64, tn.i64]
    loaded = [np.array([value], dtype)[0] for value, dtype in zip(values, dtypes, strict=True)]
    out = np.zeros(7)
    keep[1, 1](*(values if literals else loaded), out)
    assert out.tolist() == values


@literal_and_loaded
def test_slices(device, literals):
    text = "a[::{0}][0], a[{1}:][0], len(a[{2}:{3}])"
    bounds = [-1, -2, 2, 99]
    body = text.format(*(bounds if literals else (f"bounds[{k}]" for k in range(4))))
    out = np.zeros(3, tn.i64)
    kernel = kernel_from(["a", "bounds", "out"], f"out[0], out[1], out[2] = {body}")
    kernel[1, 1](np.arange(5), np.array(bounds), out)
    assert_same(out, [4, 3, 3])


@literal_and_loaded
def test_a_u32_as_an_index_and_a_range_bound(device, literals):
    n = "tn.u32(3)" if literals else "counts[0]"
    a = np.array([10, 20, 30, 40, 0])
    body = f"for k in range({n}):\n    a[4] += a[{n}] + k"
    kernel_from(["a", "counts"], body)[1, 1](a, np.array([3], tn.u32))
    assert a[4] == 123
