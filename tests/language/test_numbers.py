"""Operators, conversions and the promotion of types."""

import math
import operator
import random
import re
from functools import partial

import numpy as np
import pytest
from harness import (
    ELEMENTS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    Near,
    assert_refused,
    assert_same,
    check,
    check_table,
    check_types,
    columns,
    converted,
    edges,
    fits,
    kernel_from,
    literal_and_loaded,
    ptx_of,
    spelling,
    tabulate,
    wrapped,
)

import tenorite as tn
from tenorite import f32, f64, i8, i32, i64, u8, u16, u32, u64

ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
SHIFTS = {"<<": operator.lshift, ">>": operator.rshift}
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
EXTREMES = {"min(a, b)": min, "max(a, b)": max}
BRANCHES = {
    "a and b": lambda a, b: a and b,
    "a or b": lambda a, b: a or b,
    "a if a != b else b": lambda a, b: a if a != b else b,
}


def is_float(kind):
    return kind in (*FLOATS, float)


def promoted(left, right):
    """The type of a sum of two run-time values; None if there is none."""
    pair = left, right
    for kind in (f64, f32, float):
        if kind in pair:
            return kind
    if int in pair or pair == (bool, bool):
        return u64 if u64 in pair else int
    kind = np.result_type(left, right).type
    return None if kind is f64 else kind


def sized(value, kind):
    return np.dtype(kind).type(converted(value, kind))


# A reference gives None where the kernel would raise, or where the language leaves a choice.


def exact(result):
    return result if fits(result, int) else None


def arithmetic(function, a, b):
    kind = promoted(type(a), type(b))
    if not is_float(kind):
        if function in (operator.floordiv, operator.mod) and b == 0:
            return None
        if function is operator.pow and b < 0:
            return None
    if kind is int:
        is_huge = function is operator.pow and abs(int(a)) > 1 and b > 64
        return None if is_huge else exact(function(int(a), int(b)))
    if kind is u64 and function is not operator.and_ and min(int(a), int(b)) < 0:
        return None
    result = function(sized(a, kind), sized(b, kind))
    return Near(result, 5) if is_float(kind) and function is operator.pow else result


def quotient(a, b):
    if {type(a), type(b)} <= {int, bool}:
        return a / b if b else None
    kind = promoted(type(a), type(b))
    kind = kind if is_float(kind) else f64
    return sized(a, kind) / sized(b, kind)


def shift(function, a, b):
    if b < 0 and type(b) is int and type(a) in (int, bool):
        return None
    kind = int if type(a) is bool else type(a)
    result = function(int(a), int(b) if 0 <= b < 64 else 64)
    return exact(result) if kind is int and b >= 0 else wrapped(result, kind)


def choice(function, a, b):
    kind = promoted(type(a), type(b))
    return None if kind is u64 and min(int(a), int(b)) < 0 else converted(function(a, b), kind)


def references(left, right):
    """A host function for each expression that the two types allow."""
    found = {f"a {sign} b": function for sign, function in COMPARISONS.items()}
    integral = not is_float(left) and not is_float(right)
    if integral:
        found |= {f"a {sign} b": partial(shift, function) for sign, function in SHIFTS.items()}
    if promoted(left, right):
        signs = ARITHMETIC | BITWISE if integral else ARITHMETIC
        found |= {f"a {sign} b": partial(arithmetic, function) for sign, function in signs.items()}
        found |= {text: partial(choice, each) for text, each in (EXTREMES | BRANCHES).items()}
        found["a / b"] = quotient
    return found


def pairs(kinds, *gaps):
    """Every run has each type beside those that come so many places later."""
    return [
        pytest.param(a, b, marks=() if (n - m) % len(kinds) in gaps else pytest.mark.thorough)
        for m, a in enumerate(kinds)
        for n, b in enumerate(kinds)
    ]


@pytest.mark.parametrize(("left", "right"), pairs(NUMBERS, 0, 5))
def test_binary_operators(device, left, right):
    operands = columns(a=edges(left), b=edges(right))
    check_table(tabulate(references(left, right), operands), operands)


@pytest.mark.parametrize(("left", "right"), pairs([*ELEMENTS, float], 3))
def test_binary_operators_fold_to_what_run_time_gives(device, left, right):
    pick = random.Random(spelling(left) + spelling(right)).choices
    operands = {"a": pick(edges(left), k=6), "b": pick(edges(right), k=6)}
    # A constant condition leaves one side uncompiled, and a constant `True << n` never wraps.
    unlike = [*BRANCHES, "a << b"] if left is bool else BRANCHES
    functions = {text: f for text, f in references(left, right).items() if text not in unlike}
    check_table(tabulate(functions, operands), operands, literals=True)


@pytest.mark.parametrize("left", NUMBERS)
@pytest.mark.usually(left=[bool, i8, u32, u64, f32, int])
def test_result_types(device, left):
    expectations = {}
    for right in NUMBERS:
        a, b = ("x_" + spelling(kind).removeprefix("tn.") for kind in (left, right))
        if kind := promoted(left, right):
            expectations[f"{a} + {b}"] = kind
            expectations[f"{a} if x_bool else {b}"] = kind
        if not is_float(left) and not is_float(right):
            expectations[f"{a} << {b}"] = int if left is bool else left
    check_types(expectations)


def test_types_of_quotients(device):
    check_types(
        {
            "x_int / x_int": float,
            "x_int / 2": float,
            "x_i8 / x_i8": f64,
            "x_u32 / x_i64": f64,
            "x_i32 / 2": f64,
            "x_i64 / x_f32": f32,
            "x_f32 / x_int": f32,
            "x_i32 / x_float": float,
            "x_f32 // x_float": f32,
            "x_u8 // x_i8": tn.i16,
            "x_u8 % x_int": int,
            "divmod(x_u16, 7)[1]": u16,
        }
    )


def test_types_with_constants(device):
    check_types(
        {
            "x_u32 * 31": u32,
            "1 + x_i8": i8,
            "x_u8 + (3 * 80 + 15)": u8,
            "x_u8 + once": u8,
            "x_u8 + derived": u8,
            "x_u8 + twice": int,
            "x_u8 + tn.i16(1)": tn.i16,
            "x_u64 + 2**63": u64,
            "x_f32 + 1.0": f32,
            "x_f32 * math.pi": f32,
            "x_f32 * (x_float * 2)": f32,
            "x_f32 + tn.f64(1)": f64,
            "x_f64 * 0.1": f64,
            "x_i32 * 0.5": float,
            "x_int * 0.5": float,
            "1 << x_u8": int,
            "x_u8 << 1": u8,
            "x_i32 ** 2": i32,
            "x_int ** -1": float,
            "x_i32 ** -1": float,
            "x_f32 ** -1": f32,
            "x_f32 ** 0.5": f32,
            "tn.i64(1) + tn.f32(1)": f32,
            "tn.u8(1) << tn.i64(1)": u8,
        },
        setup="""
        once = 5
        derived = once * 2
        twice = 5
        twice = 6
        """,
    )


def test_indices_and_sizes_are_int(device):
    expressions = ["tn.thread_idx.x", "tn.global_dim.y", "len(ones)", "ones.shape[0]", "ones.size"]
    check_types(dict.fromkeys(expressions, int) | {"x_u8 * len(ones)": int, "ones[0]": i64})


def test_loop_variables_are_not_constants(device):
    check_types(
        {"looped": int, "unrolled": int, "k": int},
        setup="""
        for k in range(x_u8):
            looped = x_u8 + k
        for j in tn.unroll(range(2)):
            unrolled = x_u8 + j
        """,
    )


def test_types_where_paths_join(device):
    check_types(
        {
            "acc": f32,
            "n": int,
            "h": u64,
            "pinned": u32,
            "mixed": tn.i16,
            "widened": f64,
            "rebound": i8,
            "fed": f64,
            "min(x_u8, x_i8)": tn.i16,
            "max(x_f32, 0.0)": f32,
            "max(x_f32, 0)": f32,
            "min(x_u8, 9)": u8,
            "max(x_i32, x_int)": int,
            "x_u8 or x_f32": f32,
            "x_u8 and x_u32": u32,
            "x_f32 if x_bool else 0.0": f32,
            "1 if x_bool else 2.5": float,
        },
        setup="""
        acc = 0.0
        n = 0
        h = 0
        pinned: tn.u32 = 0
        fed = late = x_f32
        for k in range(len(ones)):
            acc += x_f32
            n += x_u8
            h ^= x_u64
            pinned += k
            fed = late
            late = late + x_f64
        if x_bool:
            mixed = x_u8
        else:
            mixed = x_i8
        widened = x_f32
        if not x_bool:
            widened = x_f64
        rebound = x_f64
        rebound = x_i8
        """,
    )


@literal_and_loaded
@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.usually(kind=[bool, i8, u64, f32, int, float])
def test_unary_operators(device, kind, literals):
    functions = {"not a": operator.not_, "1 if a else 2": lambda a: 1 if a else 2}
    if kind is bool:
        functions |= {"-a": operator.neg, "+a": int, "abs(a)": int, "~a": operator.not_}
    else:
        functions |= {
            "-a": lambda a: -sized(a, kind),
            "+a": lambda a: a,
            "abs(a)": lambda a: abs(sized(a, kind)),
        }
    if kind in (*INTEGERS, int):
        functions["~a"] = operator.invert
    # An `int` does not wrap, so the least one has no negation that can be stored.
    operands = {"a": edges(kind)[1:] if kind is int else edges(kind)}
    check_table(tabulate(functions, operands), operands, literals=literals)


@literal_and_loaded
@pytest.mark.parametrize("source", NUMBERS)
@pytest.mark.usually(source=[bool, i8, u64, f32, f64, int])
def test_conversions(device, source, literals):
    def reference(kind, value):
        result = converted(value, kind)
        exact_constant = literals and source is int and kind in INTEGERS
        if exact_constant and result != value:
            return None
        return None if kind is int and not fits(value, int) else result

    operands = {"a": edges(source)}
    functions = {f"{spelling(kind)}(a)": partial(reference, kind) for kind in NUMBERS}
    check_table(tabulate(functions, operands), operands, literals=literals)


@pytest.mark.parametrize("source", ELEMENTS)
def test_stores_convert(device, source):
    names = [f"out{k}" for k in range(len(ELEMENTS))]
    body = "\n".join(f"{name}[tn.thread_idx.x] = a[tn.thread_idx.x]" for name in names)
    # A float that does not fit is an error, and so is a wider integer for signed elements.
    limits = [i8, u8] if source in FLOATS else [i8] * (np.dtype(source).itemsize > 1)
    values = [x for x in edges(source) if all(fits(x, kind) for kind in limits)]
    outs = [np.ones(len(values), kind) for kind in ELEMENTS]
    kernel_from(["a", *names], body)[1, len(values)](np.array(values), *outs)
    for kind, out in zip(ELEMENTS, outs, strict=True):
        assert_same(out, [converted(value, kind) for value in values])


@pytest.mark.parametrize("kind", INTEGERS)
@pytest.mark.usually(kind=[i8, u64])
def test_integer_constants_adapt_as_in_numpy(device, kind):
    def reference(function, a, b):
        if function in (operator.floordiv, operator.mod) and b == 0:
            return None
        return None if function is operator.pow and b < 0 else function(a, b)

    info = np.iinfo(kind)
    functions = {}
    for c in (3, 8, info.max, *((-1, -7, info.min) if kind in SIGNED else (0,))):
        for sign, function in (ARITHMETIC | BITWISE).items():
            functions[f"a {sign} ({c})"] = lambda a, f=function, c=c: reference(f, a, c)
            functions[f"({c}) {sign} a"] = lambda a, f=function, c=c: reference(f, c, a)
    for c in (0, 1, info.bits - 1, info.bits, 100):
        for sign, function in SHIFTS.items():
            functions[f"a {sign} {c}"] = lambda a, f=function, c=c: f(a, c)
    operands = {"a": edges(kind)}
    check_table(tabulate(functions, operands), operands)


@pytest.mark.parametrize("kind", [*INTEGERS, int])
@pytest.mark.usually(kind=[i8, u64, int])
def test_comparisons_and_true_division_accept_any_constant(device, kind):
    functions = {}
    for c in (-1, 256, 2**31, 2**63, -(2**63) - 1, 2**70):
        for sign in ("==", "<", ">="):
            functions[f"a {sign} {c}"] = lambda a, f=COMPARISONS[sign], c=c: f(int(a), c)
        functions[f"{c} <= a"] = lambda a, c=c: c <= int(a)
        functions[f"a / {c}"] = lambda a, c=c: float(a) / float(c)
    operands = {"a": edges(kind)}
    check_table(tabulate(functions, operands), operands)


@pytest.mark.parametrize("kind", [*FLOATS, float])
def test_floats_with_constants(device, kind):
    functions = {}
    for c in (0.1, 3, -2.0, 0.0, 1):
        for sign in ("+", "-", "*", "//", "%"):
            function = partial(arithmetic, ARITHMETIC[sign])
            functions[f"a {sign} {c}"] = lambda a, f=function, c=c: f(a, c)
            functions[f"{c} {sign} a"] = lambda a, f=function, c=c: f(c, a)
        functions[f"a / {c}"] = lambda a, c=c: quotient(a, c)
        functions[f"a == {c}"] = lambda a, c=c: a == c
    for c in (0, 1, 2, 3, -1, 0.5, 2.5):
        functions[f"a ** {c}"] = lambda a, c=c: arithmetic(operator.pow, a, c)
    operands = {"a": edges(kind)}
    check_table(tabulate(functions, operands), operands)


NAN, INF = math.nan, math.inf

CASES = {
    "f32 stays f32": ({"(x + 1.0) - x": 0.0}, {"x": f32(2**24)}),
    "f64 keeps every digit": ({"x * 0.1": 0.1, "x * y": 0.1}, {"x": f64(1), "y": 0.1}),
    "a float yields to f32": (
        {"x * (y * 2)": f32(3) * (0.1 * 2), "x * (y + 1e-9 - y)": f32(3) * (0.1 + 1e-9 - 0.1)},
        {"x": f32(3), "y": 0.1},
    ),
    "int has 64 bits": ({"a * b": 2_800_000_000}, {"a": 70_000, "b": 40_000}),
    "division floors": (
        {"-a // b": -4, "-a % b": 1, "a // -b": -4, "a % -b": -1, "-a // -b": 3, "x % y": 0.5},
        {"a": 7, "b": 2, "x": -7.5, "y": 2.0},
    ),
    "divmod": (
        {
            "divmod(a, b)[0]": -4,
            "divmod(a, b)[1]": 1,
            "divmod(x, b)[0]": -4.0,
            "divmod(x, b)[1]": 0.5,
        },
        {"a": -7, "b": 2, "x": -7.5},
    ),
    "float division by zero": (
        {"x / y": INF, "-x / y": -INF, "x / -y": -INF, "y / y": NAN, "x // y": INF, "x % y": NAN},
        {"x": 1.0, "y": 0.0},
    ),
    "sized integers over zero": ({"a / b": INF, "b / b": NAN}, {"a": i32(1), "b": i32(0)}),
    "signedness": (
        {"a > b": True, "c < d": True, "e < f": True, "e == f + (f - 1)": False},
        {"a": u16(50000), "b": u16(7), "c": i32(-1), "d": u32(1), "e": i64(-1), "f": u64(2**63)},
    ),
    "int compares exactly with float": (
        {"a == x": False, "a > x": True, "a - 1 == x": True, "b < y": True, "y <= b": False},
        {"a": 2**53 + 1, "x": 2.0**53, "b": 2**63 - 1, "y": 2.0**63},
    ),
    "unsigned conversions": (
        {"tn.f32(a)": 250.0, "tn.u32(x)": 4_000_000_000},
        {"a": u8(250), "x": f64(4e9)},
    ),
    "an integer rounds to f32 once": (
        {"tn.f32(a)": float(2**60 + 2**37), "tn.f32(b)": float(2**63 + 2**40)},
        {"a": i64(2**60 + 2**36 + 1), "b": u64(2**63 + 2**39 + 1)},
    ),
    "floats saturate": (
        {"tn.u8(x)": 255, "tn.i8(x)": 127, "tn.u8(-x)": 0, "tn.i8(-x)": -128, "tn.i32(y)": 0},
        {"x": 300.7, "y": NAN},
    ),
    "staying narrow": ({"h * 1664525 + 1013904223": 4056939359}, {"h": u32(4_000_000_000)}),
    "shifts": (
        {"(a << 4) >> 4": 11, "b << 31": -(2**31), "c << n": 0, "d >> n": -1},
        {"a": u8(0xAB), "b": i32(1), "c": u32(1), "d": i32(-8), "n": 32},
    ),
    "a constant shifts as an int": ({"1 << n": 2**40}, {"n": u8(40)}),
    "booleans": (
        {"p + p": 2, "q - p": -1, "~p": False, "~q": True, "~(p & q)": True, "~(p ^ q)": False},
        {"p": True, "q": False},
    ),
    "and and or return an operand": (
        {"a or b": 5, "b or a": 5, "a and b": 0, "b and 7": 7, "a or a or b": 5, "not b": False},
        {"a": 0, "b": 5},
    ),
    "NaN": (
        {
            "max(x, y)": NAN,
            "max(y, x)": 2.0,
            "min(x, y)": NAN,
            "min(y, x)": 2.0,
            "np.fmax(x, y)": 2.0,
            "x != x": True,
            "not x < y": True,
            "bool(x)": True,
        },
        {"x": NAN, "y": 2.0},
    ),
    "powers": (
        {"a ** b": 8, "pow(a, b)": 8, "(-a) ** b": -8, "a ** -2": 0.25, "0 ** (a - 2)": 1},
        {"a": 2, "b": 3},
    ),
    "a sized integer to a negative constant power": ({"a ** -1": 0.25}, {"a": u8(4)}),
    "no fractional power of a negative number": ({"x ** y": NAN}, {"x": -8.0, "y": 0.5}),
    "sum, any and all": (
        {
            "sum((a, b, c))": 7,
            "sum((a, b), 10)": 12,
            "sum((a, 0.5))": 0.5,
            "any((a, a))": False,
            "any((a, b))": True,
            "all((b, c))": True,
            "all((b, a, c))": False,
            "any(())": False,
            "all(())": True,
        },
        {"a": 0, "b": 2, "c": 5},
    ),
    "min and max of many": (
        {"min(b, a, c)": -1, "max(a, c, b)": 5, "min((c, b))": 2, "max((a, b, 1.5))": 2.0},
        {"a": -1, "b": 2, "c": 5},
    ),
}


@literal_and_loaded
@pytest.mark.parametrize("name", CASES)
def test_case(device, name, literals):
    expectations, operands = CASES[name]
    check(expectations, literals=literals, **operands)


def test_integer_constants_are_exact(device):
    check({"2**70 // 2**65 + a": 33, "(1 << 100) % 7 * a": 2, "a + (2**64 - 1 >> 60)": 16}, a=1)


def test_unchecked_int_wraps_at_64_bits(device):
    expectations = {"a + 1": -(2**63), "a + 1 > a": False, "a * 2 // 2": -1, "b ** 64": 0}
    table = {expression: [value] for expression, value in expectations.items()}
    check_table(table, {"a": [2**63 - 1], "b": [2]}, checks=False)


def test_a_run_time_int_widens_a_sized_integer(device):
    check(
        {"index * stride": 2_800_000_000, "h + stride": 39_999},
        index=i32(70_000),
        stride=40_000,
        h=u64(2**64 - 1),
    )


def test_sums_of_comparisons(device):
    @tn.kernel
    def count(x, out):
        n = 0
        n += x[0] > 0
        n += x[1] > 0
        out[0] = n
        m = 0
        m += 3 > 0
        m += 4 > 0
        out[1] = m

    out = np.zeros(2, i64)
    count[1, 1](np.array([3, 4], i32), out)
    assert_same(out, [2, 2])


def test_a_hash_from_zero_becomes_u64(device):
    @tn.kernel
    def mix(a, out):
        h = 0
        for k in range(len(a)):
            h ^= a[k]
        out[0], out[1] = h, h > 0
        g = 0
        for word in (u64(2**63), u64(1)):
            g ^= word
        out[2], out[3] = g, g > 0

    out = np.zeros(4, u64)
    mix[1, 1](np.array([2**63, 1], u64), out)
    assert out.tolist() == [2**63 + 1, 1] * 2


def test_an_annotation_converts_every_assignment(device):
    @tn.kernel
    def pin(a, out):
        h: u8 = 0
        x: f32 = 0.1
        for k in range(len(a)):
            h += a[k]
        out[0], out[1] = h, x
        x = f64(a[0]) / 3
        out[2] = x

    out = np.zeros(3)
    pin[1, 1](np.array([200, 100], i64), out)
    assert_same(out, [44, float(f32(0.1)), float(f32(200 / 3))])


def test_augmented_assignment(device):
    signs = [*ARITHMETIC, *BITWISE, *SHIFTS]
    functions = ARITHMETIC | BITWISE | SHIFTS
    body = "\n".join(
        f"a[0, {k}] {sign}= b\nv = a[1, {k}]\nv {sign}= b\na[1, {k}] = v"
        for k, sign in enumerate(signs)
    )
    a = np.full((2, len(signs)), -29, i32)
    kernel_from(["a", "b"], body)[1, 1](a, i32(3))
    assert_same(a, [[functions[sign](-29, 3) for sign in signs]] * 2)


@pytest.mark.parametrize("kind", FLOATS)
def test_fma_false_rounds_the_product(device, kind):
    x = kind(1) + np.finfo(kind).eps
    table = {"x * x + y": [0.0], "y + x * x": [0.0], "x * x - -y": [0.0]}
    check_table(table, {"x": [x], "y": [-(x * x)]}, fma=False)


def test_float_arithmetic_is_not_reassociated(device):
    check({"(x + y) - x": 0.0, "x + (y - x)": 0.0, "(y + x) + -x": 0.0}, x=f32(1e30), y=f32(1))


def test_f32_arithmetic_has_no_f64_in_its_ptx():
    ptx = ptx_of("x[0] = (x[1] + 1.0) - x[1] * 0.1 / 3 + max(x[2], 0.5)", x=np.zeros(3, f32))
    assert ".f32" in ptx
    assert ".f64" not in ptx


def test_u32_arithmetic_multiplies_in_32_bits():
    ptx = ptx_of("h[0] = h[0] * 1664525 + 1013904223", h=np.zeros(1, u32))
    assert re.search(r"(mul|mad)\.lo\.[su]32.*1664525", ptx)


@pytest.mark.parametrize(
    ("kind", "expression"),
    [
        (u8, "a[0] + 256"),
        (u8, "a[0] * -1"),
        (i8, "128 - a[0]"),
        (u32, "a[0] & -1"),
        (i32, "a[0] ^ 0x80000000"),
        (u64, "a[0] + 2**64"),
        (u8, "tn.u8(1) + 256"),
        (u64, "a[0] + tn.i8(a[0])"),
        (u64, "tn.i64(a[0]) * a[0]"),
        (u64, "a[0] // tn.i32(a[0])"),
        (u64, "a[0] & tn.i16(a[0])"),
        (u64, "tn.u64(1) - tn.i64(1)"),
        (f32, "a[0] & 1"),
        (f32, "~a[0]"),
        (f64, "a[0] << 1"),
        (i32, "a[0] >> 1.0"),
        (i32, "a[0] + 'one'"),
        (i32, "a[0] + None"),
        (i32, "a[0] @ a[0]"),
    ],
)
def test_refused_expressions(kind, expression):
    assert_refused(f"a[0] = {expression}", a=np.zeros(1, kind))
