"""Operators, conversions and type promotion, over every number type and its edge values."""

import operator
import random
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
    all_combinations,
    assert_same,
    check_table,
    check_types,
    convert_as_kernel,
    edges,
    fits,
    kernel_from,
    literal_and_loaded,
    spelling,
    tabulate,
    wrap_to,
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


def is_float(dtype):
    return dtype in (*FLOATS, float)


def promoted_type(left, right):
    """Return the type of a sum of two run-time values, or None if the sum is a compile error."""
    pair = left, right
    for dtype in (f64, f32, float):
        if dtype in pair:
            return dtype
    if int in pair or pair == (bool, bool):
        return u64 if u64 in pair else int
    dtype = np.result_type(left, right).type
    return None if dtype is f64 else dtype


def as_numpy(value, dtype):
    return np.dtype(dtype).type(convert_as_kernel(value, dtype))


# A reference gives None where the kernel would raise, or where the language leaves a choice.


def none_if_overflow(result):
    return result if fits(result, int) else None


def arithmetic(function, a, b):
    dtype = promoted_type(type(a), type(b))
    if not is_float(dtype):
        if function in (operator.floordiv, operator.mod) and b == 0:
            return None
        if function is operator.pow and b < 0:
            return None
    if dtype is int:
        is_huge = function is operator.pow and abs(int(a)) > 1 and b > 64
        return None if is_huge else none_if_overflow(function(int(a), int(b)))
    if dtype is u64 and function is not operator.and_ and min(int(a), int(b)) < 0:
        return None
    result = function(as_numpy(a, dtype), as_numpy(b, dtype))
    return Near(result, 5) if is_float(dtype) and function is operator.pow else result


def quotient(a, b):
    if {type(a), type(b)} <= {int, bool}:
        return a / b if b else None
    dtype = promoted_type(type(a), type(b))
    dtype = dtype if is_float(dtype) else f64
    return as_numpy(a, dtype) / as_numpy(b, dtype)


def shift(function, a, b):
    if b < 0 and type(b) is int and type(a) in (int, bool):
        return None
    dtype = int if type(a) is bool else type(a)
    result = function(int(a), int(b) if 0 <= b < 64 else 64)
    return none_if_overflow(result) if dtype is int and b >= 0 else wrap_to(result, dtype)


def choice(function, a, b):
    dtype = promoted_type(type(a), type(b))
    return (
        None
        if dtype is u64 and min(int(a), int(b)) < 0
        else convert_as_kernel(function(a, b), dtype)
    )


def reference_functions(left, right):
    """Return a reference function for each expression that the two types allow."""
    functions = {f"a {sign} b": function for sign, function in COMPARISONS.items()}
    integral = not is_float(left) and not is_float(right)
    if integral:
        functions |= {f"a {sign} b": partial(shift, function) for sign, function in SHIFTS.items()}
    if promoted_type(left, right):
        signs = ARITHMETIC | BITWISE if integral else ARITHMETIC
        functions |= {
            f"a {sign} b": partial(arithmetic, function) for sign, function in signs.items()
        }
        functions |= {
            text: partial(choice, function) for text, function in (EXTREMES | BRANCHES).items()
        }
        functions["a / b"] = quotient
    return functions


def dtype_pairs(dtypes, *gaps):
    """Return all pairs of types. Only those `gaps` apart in the list run without --thorough."""
    return [
        pytest.param(a, b, marks=() if (n - m) % len(dtypes) in gaps else pytest.mark.thorough)
        for m, a in enumerate(dtypes)
        for n, b in enumerate(dtypes)
    ]


@pytest.mark.parametrize(("left", "right"), dtype_pairs(NUMBERS, 0, 5))
def test_binary_operators(device, left, right):
    operands = all_combinations(a=edges(left), b=edges(right))
    check_table(tabulate(reference_functions(left, right), operands), operands)


@pytest.mark.parametrize(("left", "right"), dtype_pairs([*ELEMENTS, float], 3))
def test_binary_operators_fold_to_what_run_time_gives(device, left, right):
    pick = random.Random(spelling(left) + spelling(right)).choices
    operands = {"a": pick(edges(left), k=6), "b": pick(edges(right), k=6)}
    # A constant condition leaves one side uncompiled, and a constant `True << n` never wraps.
    unlike = [*BRANCHES, "a << b"] if left is bool else BRANCHES
    functions = {
        text: f for text, f in reference_functions(left, right).items() if text not in unlike
    }
    check_table(tabulate(functions, operands), operands, literals=True)


@pytest.mark.parametrize("left", NUMBERS)
@pytest.mark.usually(left=[bool, i8, u32, u64, f32, int])
def test_result_types(device, left):
    expectations = {}
    for right in NUMBERS:
        a, b = ("x_" + spelling(dtype).removeprefix("tn.") for dtype in (left, right))
        if dtype := promoted_type(left, right):
            expectations[f"{a} + {b}"] = dtype
            expectations[f"{a} if x_bool else {b}"] = dtype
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
@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.usually(dtype=[bool, i8, u64, f32, int, float])
def test_unary_operators(device, dtype, literals):
    functions = {"not a": operator.not_, "1 if a else 2": lambda a: 1 if a else 2}
    if dtype is bool:
        functions |= {"-a": operator.neg, "+a": int, "abs(a)": int, "~a": operator.not_}
    else:
        functions |= {
            "-a": lambda a: -as_numpy(a, dtype),
            "+a": lambda a: a,
            "abs(a)": lambda a: abs(as_numpy(a, dtype)),
        }
    if dtype in (*INTEGERS, int):
        functions["~a"] = operator.invert
    # An `int` does not wrap, so the minimum has no negation that can be stored.
    operands = {"a": edges(dtype)[1:] if dtype is int else edges(dtype)}
    check_table(tabulate(functions, operands), operands, literals=literals)


@literal_and_loaded
@pytest.mark.parametrize("source", NUMBERS)
@pytest.mark.usually(source=[bool, i8, u64, f32, f64, int])
def test_conversions(device, source, literals):
    def reference(dtype, value):
        result = convert_as_kernel(value, dtype)
        exact_constant = literals and source is int and dtype in INTEGERS
        if exact_constant and result != value:
            return None
        return None if dtype is int and not fits(value, int) else result

    operands = {"a": edges(source)}
    functions = {f"{spelling(dtype)}(a)": partial(reference, dtype) for dtype in NUMBERS}
    check_table(tabulate(functions, operands), operands, literals=literals)


@pytest.mark.parametrize("source", ELEMENTS)
def test_stores_convert(device, source):
    names = [f"out{k}" for k in range(len(ELEMENTS))]
    body = "\n".join(f"{name}[tn.thread_idx.x] = a[tn.thread_idx.x]" for name in names)
    # A float that does not fit is an error, and so is a wider integer for signed elements.
    limits = [i8, u8] if source in FLOATS else [i8] * (np.dtype(source).itemsize > 1)
    values = [x for x in edges(source) if all(fits(x, dtype) for dtype in limits)]
    outs = [np.ones(len(values), dtype) for dtype in ELEMENTS]
    kernel_from(["a", *names], body)[1, len(values)](np.array(values), *outs)
    for dtype, out in zip(ELEMENTS, outs, strict=True):
        assert_same(out, [convert_as_kernel(value, dtype) for value in values])


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.usually(dtype=[i8, u64])
def test_integer_constants_adapt_as_in_numpy(device, dtype):
    def reference(function, a, b):
        if function in (operator.floordiv, operator.mod) and b == 0:
            return None
        return None if function is operator.pow and b < 0 else function(a, b)

    info = np.iinfo(dtype)
    functions = {}
    for c in (3, 8, info.max, *((-1, -7, info.min) if dtype in SIGNED else (0,))):
        for sign, function in (ARITHMETIC | BITWISE).items():
            functions[f"a {sign} ({c})"] = lambda a, f=function, c=c: reference(f, a, c)
            functions[f"({c}) {sign} a"] = lambda a, f=function, c=c: reference(f, c, a)
    for c in (0, 1, info.bits - 1, info.bits, 100):
        for sign, function in SHIFTS.items():
            functions[f"a {sign} {c}"] = lambda a, f=function, c=c: f(a, c)
    operands = {"a": edges(dtype)}
    check_table(tabulate(functions, operands), operands)


@pytest.mark.parametrize("dtype", [*INTEGERS, int])
@pytest.mark.usually(dtype=[i8, u64, int])
def test_comparisons_and_true_division_accept_any_constant(device, dtype):
    functions = {}
    for c in (-1, 256, 2**31, 2**63, -(2**63) - 1, 2**70):
        for sign in ("==", "<", ">="):
            functions[f"a {sign} {c}"] = lambda a, f=COMPARISONS[sign], c=c: f(int(a), c)
        functions[f"{c} <= a"] = lambda a, c=c: c <= int(a)
        functions[f"a / {c}"] = lambda a, c=c: float(a) / float(c)
    operands = {"a": edges(dtype)}
    check_table(tabulate(functions, operands), operands)


@pytest.mark.parametrize("dtype", [*FLOATS, float])
def test_floats_with_constants(device, dtype):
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
    operands = {"a": edges(dtype)}
    check_table(tabulate(functions, operands), operands)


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
