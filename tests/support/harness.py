"""Helpers for tests of what kernels compute.

Expected values come from CPython and NumPy, never from Tenorite.
"""

import copy
import inspect
import itertools
import math
import re
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import tenorite as tn

SIGNED = (tn.i8, tn.i16, tn.i32, tn.i64)
UNSIGNED = (tn.u8, tn.u16, tn.u32, tn.u64)
INTEGERS = (*SIGNED, *UNSIGNED)
FLOATS = (tn.f32, tn.f64)
ELEMENTS = (bool, *INTEGERS, *FLOATS)
NUMBERS = (*ELEMENTS, int, float)

literal_and_loaded = pytest.mark.parametrize("literals", [True, False], ids=["literal", "loaded"])
"""Runs a test twice: with its operands as literals, which fold, and loaded from arrays."""


def spelling(dtype):
    """Return the name of a number type in a kernel's source."""
    if dtype in (bool, int, float):
        return dtype.__name__
    return f"tn.{np.dtype(dtype).kind}{np.dtype(dtype).itemsize * 8}"


def literal_source(value):
    """Return the source of a constant with the value and type of `value`."""
    if math.isnan(value):
        text = "math.nan"
    elif math.isinf(value):
        text = "math.inf" if value > 0 else "-math.inf"
    else:
        text = repr(value.item() if isinstance(value, np.generic) else value)
    return f"{spelling(type(value))}({text})" if isinstance(value, np.generic) else f"({text})"


def edges(dtype):
    """Return the values of a type on which arithmetic tends to go wrong."""
    if dtype is bool:
        return [False, True]
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.1, 0.5, 1, 2, 2.5, 7.5, 255, 2**24, 2**31, 2**53, 2**63, 2**64, math.inf]
        sizes += [info.smallest_subnormal, info.max]
        return [dtype(math.nan), *(sign * dtype(size) for size in sizes for sign in (1, -1))]
    info = np.iinfo(np.dtype(dtype))
    values = {0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 200, 2**24 + 1, 2**32, 2**53 + 1, -1, -2, -7}
    values |= {info.bits - 1, info.bits, info.min, info.min + 1, info.max - 1, info.max}
    values |= {info.max // 2, info.max // 2 + 1}
    return [dtype(value) for value in sorted(values) if info.min <= value <= info.max]


def wrap_to(value, dtype):
    """Return the low bits of an integer, as a `dtype`."""
    info = np.iinfo(np.dtype(dtype))
    return dtype((int(value) - info.min) % 2**info.bits + info.min)


def fits(value, dtype):
    """Whether an integer type can hold the integer part of `value`."""
    info = np.iinfo(np.dtype(dtype))
    return (type(value) is int or math.isfinite(value)) and info.min <= int(value) <= info.max


def convert_as_kernel(value, dtype):
    """Return what `dtype(value)` gives in a kernel, where integers wrap and floats saturate."""
    if dtype is bool:
        return bool(value)
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return dtype(np.array(value).astype(dtype))
    if not isinstance(value, float | np.floating):
        return wrap_to(value, dtype)
    info = np.iinfo(np.dtype(dtype))
    return dtype(0 if math.isnan(value) else int(max(info.min, min(float(value), info.max))))


def sample(dtype, shape, seed=0):
    """Return an array of random elements. Integers cover their whole range."""
    random = np.random.default_rng(seed)
    if dtype is bool:
        return random.random(shape) < 0.5
    if dtype in FLOATS:
        return random.standard_normal(shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_same(actual, expected):
    """Assert equal shapes and elements. NaN equals NaN, and 0.0 differs from -0.0."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == expected.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def kernel_from(parameters, body, helpers="", **options):
    """Make a kernel from the source of its body. `math`, `np` and `tn` are in scope."""
    settings = ", ".join(f"{name}={value!r}" for name, value in options.items())
    lines = [
        "import math",
        "import numpy as np",
        "import tenorite as tn",
        textwrap.dedent(helpers),
        f"@tn.kernel({settings})" if options else "@tn.kernel",
        f"def generated({', '.join(parameters)}):",
        textwrap.indent(textwrap.dedent(body), "    "),
    ]
    return tn.from_source("\n".join(lines) + "\n").generated


def ptx_of(body, **arguments):
    """Compile the source of a kernel's body for example arguments, and return the PTX."""
    return tn.compile(kernel_from(arguments, body), tuple(arguments.values())).ptx


def assert_refused(body, **arguments):
    """Assert that `body` raises a `CompileError` at one of its lines: `# here`, if it has one."""
    with pytest.raises(tn.CompileError) as caught:
        ptx_of(body, **arguments)
    line = caught.value.location.excerpt()[0].strip()
    assert line in body
    assert ("# here" in line) == ("# here" in body)


def marked_line(function, mark="# here"):
    """Return the number of the line in `function` that ends with `mark`."""
    lines, first = inspect.getsourcelines(function)
    (offset,) = (k for k, line in enumerate(lines) if line.rstrip().endswith(mark))
    return first + offset


@dataclass(frozen=True)
class Near:
    """An expected float, give or take some units in the last place of its type."""

    value: float
    ulps: int


def _matches(expected, as_int, as_float):
    """Whether a result, which was stored both as an i64 and as an f64, is the expected one."""
    if isinstance(expected, Near):
        value = expected.value
        if not math.isfinite(value):
            return _matches(value, as_int, as_float)
        unit = float(np.spacing(np.nextafter(abs(value), type(value)(0))))
        return abs(as_float - float(value)) <= expected.ulps * unit
    if isinstance(expected, float | np.floating):
        return float(expected).hex() == as_float.hex()
    return as_int == wrap_to(expected, int) and as_float == float(expected)


def _is_float(expected):
    return isinstance(expected, Near | float | np.floating)


def _statement(row, lane, expression, expected):
    """Return the statement that stores one result. A float is not stored as an i64."""
    targets = ["as_float"] if any(map(_is_float, expected)) else ["as_int", "as_float"]
    return "".join(f"{target}[{row}, {lane}] = " for target in targets) + expression


def _literal_body(table, operands):
    for row, (expression, expected) in enumerate(table.items()):
        for lane, value in enumerate(expected):
            if value is not None:
                text = expression
                for name, values in operands.items():
                    text = re.sub(rf"(?<![\w.]){name}\b", literal_source(values[lane]), text)
                yield _statement(row, lane, text, [value])


def _loaded_body(table, operands):
    yield "lane = tn.global_idx.x"
    yield "if lane >= as_float.shape[1]: return"
    for name, values in operands.items():
        dtype = type(values[0])
        element = f"{name}_values[lane]"
        yield (
            f"{name} = {dtype.__name__}({element})"
            if dtype in (int, float)
            else f"{name} = {element}"
        )
    for row, (expression, expected) in enumerate(table.items()):
        wanted = [value is not None for value in expected]
        if any(wanted):
            guard = "" if all(wanted) else f"if wanted[{row}, lane]: "
            yield guard + _statement(row, "lane", expression, expected)


def check_table(table, operands, *, literals=False, **options):
    """Evaluate expressions in one kernel, on many values.

    `operands` maps a name to its values, one for each lane. `table` maps an expression to what
    each lane must give; a lane that expects None does not evaluate it. The operands are loaded
    from arrays, or with `literals` written into the text.
    """
    wanted = np.array([[value is not None for value in row] for row in table.values()])
    assert wanted.any()
    as_int, as_float = np.full(wanted.shape, 12345, tn.i64), np.full(wanted.shape, 12345.678)
    if literals:
        body = "\n".join(_literal_body(table, operands))
        kernel_from(["as_int", "as_float"], body, **options)[1, 1](as_int, as_float)
    else:
        parameters = ["as_int", "as_float", "wanted", *(f"{name}_values" for name in operands)]
        kernel = kernel_from(parameters, "\n".join(_loaded_body(table, operands)), **options)
        kernel.over(wanted.shape[1])(as_int, as_float, wanted, *map(np.array, operands.values()))
    wrong = []
    for row, lane in zip(*wanted.nonzero(), strict=True):
        expression = list(table)[row]
        expected, actual = (
            table[expression][lane],
            (int(as_int[row, lane]), float(as_float[row, lane])),
        )
        if not _matches(expected, *actual):
            lane_operands = {name: values[lane] for name, values in operands.items()}
            shown = (
                actual[1] if _is_float(expected) else f"{actual[0]} as i64 and {actual[1]} as f64"
            )
            wrong.append(f"{expression} with {lane_operands} gave {shown}, not {expected!r}")
    assert not wrong, "\n".join([f"{len(wrong)} wrong results", *wrong[:: len(wrong) // 30 + 1]])


def check_values(expectations, *, literals=False, **operands):
    """Call `check_table` with one value for each operand."""
    table = {expression: [value] for expression, value in expectations.items()}
    check_table(table, {name: [value] for name, value in operands.items()}, literals=literals)


def all_combinations(**domains):
    """Return every combination of the domains' values, as operands for `check_table`."""
    combinations = itertools.product(*domains.values())
    return dict(zip(domains, zip(*combinations, strict=True), strict=True))


def tabulate(references, operands):
    """Build a table for `check_table` from a reference function for each expression."""
    with np.errstate(all="ignore"):
        return {
            text: list(map(function, *operands.values())) for text, function in references.items()
        }


def fingerprint(value):
    """Return four numbers that identify a finite value's type. A `bool` looks like an `int`.

    They show whether the type is signed, whether it has a negative zero, its width, and the
    precision of its quotients. This runs both in kernels and on the host.
    """
    one = value * 0 + 1
    p = one * 101
    return -one, -(one - one), p * p * p * p * p * p * p * p * p, one / 3 * tn.f32(1)


def _fingerprint_of(dtype):
    with np.errstate(over="ignore"):
        marks = fingerprint(dtype(1))
    return np.array(marks, float).tobytes()


def type_with(marks):
    """Return the type whose fingerprint is `marks`, an array of four f64."""
    dtypes = {_fingerprint_of(dtype): dtype for dtype in NUMBERS if dtype is not bool}
    return dtypes.get(marks.tobytes(), marks.tolist())


def check_types(expectations, setup=""):
    """Assert that each expression has its type.

    The expressions may use `x_u8`, `x_int` and so on, which are run-time values of those types, and
    the variables that `setup` defines.
    """
    names = {dtype: "x_" + spelling(dtype).removeprefix("tn.") for dtype in NUMBERS}
    lines = [f"{name} = {spelling(dtype)}(ones[0])" for dtype, name in names.items()]
    lines.append(textwrap.dedent(setup))
    for row, expression in enumerate(expectations):
        targets = ", ".join(f"marks[{row}, {k}]" for k in range(4))
        lines.append(f"{targets} = fingerprint({expression})")
    marks = np.zeros((len(expectations), 4))
    kernel = kernel_from(["ones", "marks"], "\n".join(lines), inspect.getsource(fingerprint))
    kernel[1, 1](np.ones(3, tn.i64), marks)
    assert dict(zip(expectations, map(type_with, marks), strict=True)) == expectations


def agrees_on(*domains):
    """Turn a function of `int`s into a test that a kernel calling it gets CPython's result.

    Each combination of arguments has a thread, so the threads of a warp take different paths.
    """

    def decorate(function):
        def test(device):
            rows = list(itertools.product(*domains))
            expected = np.array([function(*row) for row in rows])
            arguments = ", ".join(f"int(rows[i, {k}])" for k in range(len(domains)))
            body = f"i = tn.global_idx.x\nif i < len(out): out[i] = function({arguments})"
            kernel = kernel_from(["function: tn.Const[object]", "rows", "out"], body)
            out = np.full_like(expected, 12345)
            kernel.over(len(rows))(function, np.array(rows, tn.i64), out)
            assert_same(out, expected)

        return test

    return decorate


def assert_runs_as_python(function, *arguments):
    """Assert that `function`, as a kernel of one thread, leaves its arrays as CPython does."""
    expected = copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        function(*expected)
    tn.kernel(function)[1, 1](*arguments)
    for actual, expected_array in zip(arguments, expected, strict=True):
        if isinstance(actual, np.ndarray):
            assert_same(actual, expected_array)
