"""Helpers for the behaviour tests. Expected values come from CPython and NumPy, never Tenorite."""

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


def spelling(kind):
    """How a kernel names a number type."""
    if kind in (bool, int, float):
        return kind.__name__
    return f"tn.{np.dtype(kind).kind}{np.dtype(kind).itemsize * 8}"


def literal(value):
    """Source text for a constant with the value and type of `value`."""
    if math.isnan(value):
        text = "math.nan"
    elif math.isinf(value):
        text = "math.inf" if value > 0 else "-math.inf"
    else:
        text = repr(value.item() if isinstance(value, np.generic) else value)
    return f"{spelling(type(value))}({text})" if isinstance(value, np.generic) else f"({text})"


def edges(kind):
    """The values of a type on which arithmetic tends to go wrong."""
    if kind is bool:
        return [False, True]
    if np.dtype(kind).kind == "f":
        info = np.finfo(kind)
        sizes = [0, 0.1, 0.5, 1, 2, 2.5, 7.5, 255, 2**24, 2**31, 2**53, 2**63, 2**64, math.inf]
        sizes += [info.smallest_subnormal, info.max]
        return [kind(math.nan), *(sign * kind(size) for size in sizes for sign in (1, -1))]
    info = np.iinfo(np.dtype(kind))
    values = {0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 200, 2**24 + 1, 2**32, 2**53 + 1, -1, -2, -7}
    values |= {info.bits - 1, info.bits, info.min, info.min + 1, info.max - 1, info.max}
    values |= {info.max // 2, info.max // 2 + 1}
    return [kind(value) for value in sorted(values) if info.min <= value <= info.max]


def wrapped(value, kind):
    """The low bits of an integer, as a `kind`."""
    info = np.iinfo(np.dtype(kind))
    return kind((int(value) - info.min) % 2**info.bits + info.min)


def fits(value, kind):
    """Whether a number's whole part is a value of an integer type."""
    info = np.iinfo(np.dtype(kind))
    return (type(value) is int or math.isfinite(value)) and info.min <= int(value) <= info.max


def converted(value, kind):
    """What a sized type's `kind(value)` gives in a kernel: integers wrap, and floats saturate."""
    if kind is bool:
        return bool(value)
    if np.dtype(kind).kind == "f":
        with np.errstate(over="ignore"):
            return kind(np.array(value).astype(kind))
    if not isinstance(value, float | np.floating):
        return wrapped(value, kind)
    info = np.iinfo(np.dtype(kind))
    return kind(0 if math.isnan(value) else int(max(info.min, min(float(value), info.max))))


def sample(kind, shape, seed=0):
    """Random elements; integers cover their whole range."""
    random = np.random.default_rng(seed)
    if kind is bool:
        return random.random(shape) < 0.5
    if kind in FLOATS:
        return random.standard_normal(shape).astype(kind)
    return random.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)


def assert_same(actual, expected):
    """Equal in shape and in every element. NaN equals NaN, and 0.0 differs from -0.0."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == expected.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def kernel_from(parameters, body, helpers="", **options):
    """A kernel made from text. `math`, `np` and `tn` are in scope."""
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
    """Compile the text of a kernel's body for example arguments."""
    return tn.compile(kernel_from(arguments, body), tuple(arguments.values())).ptx


def assert_refused(body, **arguments):
    """The body must be a `CompileError` that points into it, at its `# here` if it has one."""
    with pytest.raises(tn.CompileError) as caught:
        ptx_of(body, **arguments)
    line = caught.value.location.excerpt()[0].strip()
    assert line in body
    assert ("# here" in line) == ("# here" in body)


def marked_line(function, mark="# here"):
    """The number of the line in `function` that ends with `mark`."""
    lines, first = inspect.getsourcelines(function)
    (offset,) = (k for k, line in enumerate(lines) if line.rstrip().endswith(mark))
    return first + offset


@dataclass(frozen=True)
class Near:
    """An expected float, give or take some units in the last place of its type."""

    value: float
    ulps: int


def _matches(expected, whole, real):
    if isinstance(expected, Near):
        value = expected.value
        if not math.isfinite(value):
            return _matches(value, whole, real)
        unit = float(np.spacing(np.nextafter(abs(value), type(value)(0))))
        return abs(real - float(value)) <= expected.ulps * unit
    if isinstance(expected, float | np.floating):
        return float(expected).hex() == real.hex()
    return whole == wrapped(expected, int) and real == float(expected)


def _is_float(expected):
    return isinstance(expected, Near | float | np.floating)


def _statement(row, lane, expression, expected):
    targets = ["real"] if any(map(_is_float, expected)) else ["whole", "real"]
    return "".join(f"{target}[{row}, {lane}] = " for target in targets) + expression


def _literal_body(table, operands):
    for row, (expression, expected) in enumerate(table.items()):
        for lane, value in enumerate(expected):
            if value is not None:
                text = expression
                for name, values in operands.items():
                    text = re.sub(rf"(?<![\w.]){name}\b", literal(values[lane]), text)
                yield _statement(row, lane, text, [value])


def _loaded_body(table, operands):
    yield "lane = tn.global_idx.x"
    yield "if lane >= real.shape[1]: return"
    for name, values in operands.items():
        kind = type(values[0])
        element = f"{name}_values[lane]"
        yield (
            f"{name} = {kind.__name__}({element})"
            if kind in (int, float)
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
    whole, real = np.full(wanted.shape, 12345, tn.i64), np.full(wanted.shape, 12345.678)
    if literals:
        body = "\n".join(_literal_body(table, operands))
        kernel_from(["whole", "real"], body, **options)[1, 1](whole, real)
    else:
        parameters = ["whole", "real", "wanted", *(f"{name}_values" for name in operands)]
        kernel = kernel_from(parameters, "\n".join(_loaded_body(table, operands)), **options)
        kernel.over(wanted.shape[1])(whole, real, wanted, *map(np.array, operands.values()))
    wrong = []
    for row, lane in zip(*wanted.nonzero(), strict=True):
        expression = list(table)[row]
        expected, got = table[expression][lane], (int(whole[row, lane]), float(real[row, lane]))
        if not _matches(expected, *got):
            given = {name: values[lane] for name, values in operands.items()}
            shown = got[1] if _is_float(expected) else f"{got[0]} as i64 and {got[1]} as f64"
            wrong.append(f"{expression} with {given} gave {shown}, not {expected!r}")
    assert not wrong, "\n".join([f"{len(wrong)} wrong results", *wrong[:: len(wrong) // 30 + 1]])


def check(expectations, *, literals=False, **operands):
    """`check_table` for one value of each operand."""
    table = {expression: [value] for expression, value in expectations.items()}
    check_table(table, {name: [value] for name, value in operands.items()}, literals=literals)


def columns(**domains):
    """Every combination of the domains' values, as operands for `check_table`."""
    combinations = itertools.product(*domains.values())
    return dict(zip(domains, zip(*combinations, strict=True), strict=True))


def tabulate(references, operands):
    """Turn a host function for each expression into a table for `check_table`."""
    with np.errstate(all="ignore"):
        return {
            text: list(map(function, *operands.values())) for text, function in references.items()
        }


def fingerprint(value):
    """Four numbers that tell a finite value's type. A `bool` shows as an `int`."""
    one = value * 0 + 1
    p = one * 101
    return -one, -(one - one), p * p * p * p * p * p * p * p * p, one / 3 * tn.f32(1)


def _fingerprint_of(kind):
    with np.errstate(over="ignore"):
        marks = fingerprint(kind(1))
    return np.array(marks, float).tobytes()


def type_with(marks):
    """The type whose fingerprint is `marks`, an array of four f64."""
    kinds = {_fingerprint_of(kind): kind for kind in NUMBERS if kind is not bool}
    return kinds.get(marks.tobytes(), marks.tolist())


def check_types(expectations, setup=""):
    """Each expression must have its type. `x_u8`, `x_int` and the like are run-time ones."""
    names = {kind: "x_" + spelling(kind).removeprefix("tn.") for kind in NUMBERS}
    lines = [f"{name} = {spelling(kind)}(ones[0])" for kind, name in names.items()]
    lines.append(textwrap.dedent(setup))
    for row, expression in enumerate(expectations):
        targets = ", ".join(f"marks[{row}, {k}]" for k in range(4))
        lines.append(f"{targets} = fingerprint({expression})")
    marks = np.zeros((len(expectations), 4))
    kernel = kernel_from(["ones", "marks"], "\n".join(lines), inspect.getsource(fingerprint))
    kernel[1, 1](np.ones(3, tn.i64), marks)
    assert dict(zip(expectations, map(type_with, marks), strict=True)) == expectations


def agrees_on(*domains):
    """Make a test of a function of `int`s: a kernel that calls it must get what CPython gets.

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
    """As a kernel of one thread, `function` must leave its arrays as CPython does."""
    expected = copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        function(*expected)
    tn.kernel(function)[1, 1](*arguments)
    for actual, wanted in zip(arguments, expected, strict=True):
        if isinstance(actual, np.ndarray):
            assert_same(actual, wanted)
