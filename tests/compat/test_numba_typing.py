"""numba's typing rules. The values are chosen so that any other type gives another result."""

import math
import textwrap

import numpy as np
import pytest

import tenorite as tn

OPERANDS = {
    "i8": np.int8(100),
    "min_i8": np.int8(-128),
    "u8": np.uint8(200),
    "i32": np.int32(2**31 - 1),
    "u32": np.uint32(2**32 - 1),
    "i64": np.int64(2**53 + 1),
    "u64": np.uint64(2**63 + 1),
    "zero": np.int64(0),
    "three": np.int32(3),
    "f32": np.float32(0.1),
    "f64": np.float64(-2.5),
    "nan": np.float64("nan"),
    "c64": np.complex64(0.1 + 2j),
    "yes": np.True_,
}
TENTH = float(np.float32(0.1))

TABLES = {
    "integers widen": {
        "i8 + i8": 200,
        "u8 * u8": 40_000,
        "i32 + 1": 2**31,
        "u32 + u32": 2**33 - 2,
        "u8 - u32 > 0": 1,
        "u8 - 201": -1,
        "u8 << 8": 51_200,
        "i32 << three": (2**31 - 1) * 8,
        "-min_i8": -128,
        "abs(min_i8)": -128,
        "~u8": 55,
        "yes + yes": 2,
        "u64 + three": -(2**63) + 4,
        "i64 * i64": 2**54 + 1,
        "i8**3": 10**6,
        "i64**1": 2**53 + 1,
        "three ** (three - 4)": 0,
        "types.uint8(i8 * 3)": 44,
        "np.int16(u32)": -1,
        "int(f64)": -2,
        "round(f64)": -2,
        "cuda.clz(yes)": 7,
        "len(real[: math.ceil(-f64)])": 3,
        "len(real[u64:]) == len(real)": 1,
    },
    "division": {
        "i8 / three": 100 / 3,
        "-i8 // three": -34,
        "-i8 % three": 2,
        "i8 // zero": 0,
        "i8 % zero": 0,
        "f64 / zero": -math.inf,
        "f64 % 2": 1.5,
        "f64 // 2": -2.0,
        "-f64 % 0.1": 0.09999999999999987,
        "divmod(i8, -7)[1]": -5,
    },
    "floats": {
        "f32 * 3.0": TENTH * 3,
        "f32 * 3": TENTH * 3,
        "f32 * three": TENTH * 3,
        "f32 * i8": float(np.float32(0.1) * np.float32(100)),
        "f32 * types.float32(3)": float(np.float32(0.1) * np.float32(3)),
        "f32**2": float(np.float32(0.1) * np.float32(0.1)),
        "float(f32) * float(f32)": float(np.float32(0.1) * np.float32(0.1)),
        "f32 == 0.1": 0,
        "math.sqrt(f32)": float(np.sqrt(np.float32(0.1))),
        "math.sqrt(three)": math.sqrt(3),
        "math.floor(f64 * 1e300)": -2.5e300,
        "math.ceil(f64 / 10)": -0.0,
        "math.sqrt(f64)": math.nan,
        "math.log(zero)": -math.inf,
        "round(f64 / 7, 2)": -0.36,
        "(c64 * 3.0).real": TENTH * 3,
        "(c64 * types.float32(3)).real": float(np.float32(0.1) * np.float32(3)),
        "cmath.sqrt(complex(f64 - 1.5, 0)).imag": 2.0,
    },
    "joins": {
        "min(nan, f64)": -2.5,
        "max(f64, nan)": -2.5,
        "max(nan, 1.0)": 1.0,
        "max(i64, f32)": 2.0**53,
        "(i64 if yes else f32) - i64 + 1": 1.0,
        "(u64 if yes else i8) / 2": 2.0**62,
        "u64 == 2**63 - 1": 1,
        "min(u8, min_i8)": -128,
        "(i64 if abs(-1) else 0.5) - 1": 2.0**53 - 1,
        "(f32 if yes else 0) * f32": TENTH * TENTH,
    },
}


def module_of(numba, source):
    imports = f"import cmath, math\nimport numpy as np\nfrom {numba.__name__} import cuda, types\n"
    return tn.from_source(imports + textwrap.dedent(source))


@pytest.mark.parametrize("name", TABLES)
def test_expressions(numba, name):
    table = TABLES[name]
    lines = [
        f"    {'whole' if type(value) is int else 'real'}[{index}] = {text}"
        for index, (text, value) in enumerate(table.items())
    ]
    head = f"@cuda.jit\ndef kernel(whole, real, {', '.join(OPERANDS)}):"
    whole, real = np.zeros(len(table), np.int64), np.zeros(len(table))
    module_of(numba, "\n".join([head, *lines])).kernel[1, 1](whole, real, *OPERANDS.values())
    results = {
        text: repr((whole if type(value) is int else real)[index].item())
        for index, (text, value) in enumerate(table.items())
    }
    assert results == {text: repr(value) for text, value in table.items()}


def test_a_python_float_argument_has_64_bits(numba):
    @numba.cuda.jit
    def scale(a, by, out):
        out[0] = a[0] * by

    scale[1, 1](np.float32([0.1]), 0.3, out := np.zeros(1))
    assert out[0] == TENTH * 0.3


def test_an_accumulator_that_starts_from_a_literal_has_64_bits(numba):
    @numba.cuda.jit
    def total(a, out):
        wide, narrow = 0, numba.float32(0)
        for value in a:
            wide += value
            narrow += value
        out[0], out[1] = wide, narrow

    total[1, 1](np.float32([2**24, 1, 1]), out := np.zeros(2))
    assert out.tolist() == [2**24 + 2, 2**24]


def test_a_store_converts(numba):
    @numba.cuda.jit
    def store(a, small, flags):
        small[0], small[1:], flags[0] = a[0], 300, a[0]

    store[1, 1](np.array([-7.9]), small := np.zeros(2, np.int8), flags := np.zeros(1, bool))
    assert (small.tolist(), flags.tolist()) == ([-7, 44], [True])


def test_annotations_mean_nothing(numba):
    @numba.cuda.jit
    def store(x: int, out: "anything"):  # noqa: F821
        y: np.int8 = x * 100
        out[0] = y

    store[1, 1](2.5, out := np.zeros(1))
    assert out[0] == 250


def test_a_range_takes_what_ceil_gives(numba):
    @numba.cuda.jit
    def count(n, out):
        for _ in range(math.ceil(n / 4)):
            out[0] += 1

    count[1, 1](9, out := np.zeros(1))
    assert out[0] == 3


def test_the_rules_reach_helpers_and_no_native_kernel(device):
    from tenorite.compat.numba import cuda

    def doubled(x):
        return x + x

    def store(a, out):
        out[0] = doubled(a[0])

    results = np.zeros((3, 1))
    for decorate, out in zip((tn.kernel, cuda.jit, tn.kernel), results, strict=True):
        decorate(store)[1, 1](np.int8([100]), out)
    assert results.ravel().tolist() == [-56, 200, -56]


def test_nothing_is_checked_on_the_gpu():
    from tenorite.compat.numba import cuda

    def store(a, index):
        if index:
            x = index
        a[index] = x // index

    plain, debug = (
        tn.compile(cuda.jit(debug=on)(store), (np.zeros(3), 1), arch="sm_90").stages["opt"]
        for on in (False, True)
    )
    assert "Error" in debug
    assert "Error" not in plain


def test_a_math_function_with_too_few_arguments_is_an_error_at_its_line(sim):
    from tenorite.compat.numba import cuda

    @cuda.jit
    def kernel(a):
        a[0] = math.pow(a[0])

    with pytest.raises(tn.CompileError, match=r"math\.pow\(a\[0\]\)"):
        kernel[1, 1](np.ones(1))
