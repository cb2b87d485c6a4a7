"""Lambdas, nested functions and what they capture, in kernels and from the host."""

import functools
import importlib.util
import operator
import sys
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pytest
from expectations import agrees_for, refused
from harness import assert_runs_as_python, assert_same

import tenorite as tn

T = TypeVar("T")
SOME = (-3, 0, 1, 2, 7)


def compose(f, g):
    return lambda x: f(g(x))


def adder(amount):
    return lambda x: x + amount


def counter(start):
    count = start

    def advance(step=1):
        nonlocal count
        count += step
        return count

    return advance


def affine(scale, x, offset=0):
    return scale * x + offset


@agrees_for(*SOME)
def test_lambdas(n):
    square, constant = lambda x: x * x, lambda: 7
    flexible = lambda x, y=n, *rest, z=3: x + 10 * y + 100 * z + 1000 * sum(rest)  # noqa: E731
    curried = (lambda x: lambda y: lambda z: x * 100 + y * 10 + z)(n)
    chained = n
    for step in (square, lambda x: x - n, abs):
        chained = step(chained)
    calls = flexible(1), flexible(1, 2, 3, n), flexible(z=n, x=2)
    return square(n), square(n / 2), constant(), curried(2)(3), chained, *calls


@agrees_for(*SOME)
def test_a_default_is_evaluated_once_at_the_definition(n):
    tick = counter(n)

    def early(x=n, *, serial=tick()):  # noqa: B008
        return x * 100 + serial

    def late():
        return n

    n += 5
    return early(), early(), early(1, serial=2), late(), tick()


def test_annotations_of_a_nested_function_convert(device):
    @tn.kernel
    def convert(n, x, out):
        def low_byte(v: tn.u8):
            return v

        def rounded(v) -> tn.f32:
            return v

        out[0], out[1] = low_byte(n), rounded(x)

    out = np.zeros(2)
    convert[1, 1](300, 0.1, out)
    assert_same(out, [44, float(tn.f32(0.1))])


@agrees_for(*SOME)
def test_decorators_apply_from_the_inside_out(n):
    def twice(f):
        return lambda x: f(f(x))

    def plus(amount):
        def decorate(f):
            def wrapper(*arguments):
                return f(*arguments) + amount

            return wrapper

        return decorate

    @twice
    @plus(n)
    def triple(x):
        return 3 * x

    return triple(1), triple(n)


@agrees_for(*SOME)
def test_a_closure_sees_later_assignments(n):
    def read():
        return x + later()

    def later():
        return 100

    x = 1
    first = read()
    x = n
    second = read()
    if n > 1:
        x = -n
    third, total = read(), 0
    for k in range(n):
        x = k * k
        total += read()
    x = 0.5
    return first, second, third, total, read()


@agrees_for(*SOME)
def test_closures_made_in_a_loop_share_its_variable(n):
    late, bound = (), ()
    for k in (1, n, 3):
        late = (*late, lambda: k)  # noqa: B023
        bound = (*bound, lambda k=k: k)
    return late[0](), late[1](), late[2](), bound[0](), bound[1](), bound[2]()


def test_a_closure_sees_its_array_rebound(device):
    def swap(a, b, n):
        def bump(i):
            current[i] += other[i] + 1

        current, other = a, b
        bump(0)
        current, other = other, current
        bump(1)
        for _ in range(n):
            current, other = other, current
            bump(2)

    assert_runs_as_python(swap, np.arange(3), np.arange(10, 13), 3)


@agrees_for(*SOME)
def test_inner_names_do_not_leak(n):
    x = n

    def shadow(n):
        x = n * 2
        return x

    return shadow(50), (lambda x: x + 1)(9), x, n


@agrees_for(*SOME)
def test_nonlocal_numbers_and_tuples(n):
    total, pair, steps = 0, (0, 1), 0

    def step(amount):
        nonlocal total, pair

        def note():
            nonlocal steps
            steps += 1

        if amount % 2:
            note()
            return
        total += amount
        pair = pair[1], pair[0] + pair[1]

    for k in range(n):
        step(k)
    return total, *pair, steps


@agrees_for(*SOME)
def test_an_operand_is_read_before_a_later_call_changes_it(n):
    x = n

    def bump():
        nonlocal x
        x += 10
        return 1

    before, after, both = x + bump(), bump() + x, (x, bump(), x)
    x += bump()
    skipped = n > 0 and bump()
    return before, after, *both, skipped, x


@agrees_for(*SOME)
def test_a_constant_stops_being_one_when_a_closure_assigns_it(n):
    is_marked = False

    def mark():
        nonlocal is_marked
        is_marked = True

    if n > 1:
        mark()
    return (5 if is_marked else 6,)


@agrees_for(*SOME)
def test_each_counter_has_its_own_count(n):
    first, second = counter(0), counter(n)
    alias, total = first, 0
    for k in range(n):
        fresh = counter(k)
        total += first() + second(k) + fresh() + fresh()
    return first(), alias(), second(), total


@agrees_for(*SOME)
def test_closures_returned_and_composed(n):
    def account(balance):
        def deposit(amount):
            nonlocal balance
            balance += amount

        return deposit, lambda: balance

    deposit, balance = account(n)
    deposit(5)
    pipeline = compose(adder(n), compose(lambda x: x * balance(), adder(0.5)))
    first = pipeline(1)
    deposit(n)
    return first, pipeline(1), compose(pipeline, pipeline)(n), adder(1)(n), adder(2)(n)


@agrees_for(*SOME)
def test_partial(n):
    scaled = functools.partial(affine, n)
    shifted = functools.partial(scaled, offset=n + 1)
    n += 100
    return scaled(2), shifted(2), shifted(2, offset=5), functools.partial(max, 1)(n - 100)


@agrees_for(*SOME)
def test_the_operator_module(n):
    results = ()
    for op in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod):
        results = (*results, op(n, -2))
    for op in (operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift):
        results = (*results, op(n, 2))
    for op in (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt):
        results = (*results, op(n, 1))
    for op in (operator.neg, operator.pos, operator.abs, operator.invert, operator.not_):
        results = (*results, op(n))
    return *results, operator.truediv(n, 4), operator.pow(n, 2), operator.getitem((4, n), 1)


@tn.kernel
def apply(f, a):
    i = tn.thread_idx.x
    a[i] = f(a[i])


def assert_applies(kernel, f):
    a = np.arange(4.0)
    expected = [f(x) for x in a]
    kernel[1, 4](f, a)
    assert_same(a, expected)


def fresh_apply():
    return tn.kernel(apply.__wrapped__)


def test_closures_from_another_module_read_its_globals(device, tmp_path):
    path = tmp_path / "library.py"
    path.write_text("SOME = 100\ndef shifter(k):\n    return lambda x: x + k + SOME\n")
    spec = importlib.util.spec_from_file_location("library", path)
    library = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    assert_applies(apply, library.shifter(2))
    assert_applies(apply, lambda x: library.shifter(x)(SOME[0]))


def test_generic_helpers(device):
    def fold(op, a: tn.Array[T], start: T) -> T:
        for x in a:
            start = op(start, x)
        return start

    def both(small, real, out):
        out[0] = fold(operator.add, small, small[0])
        out[1] = fold(lambda p, q: p / q, real, real[1])

    small, real = np.array([200, 100, 7], tn.u8), np.array([3, 0.1, 7], tn.f32)
    assert_runs_as_python(both, small, real, np.zeros(2))


def test_new_captured_values_do_not_recompile(device):
    def lookup(table, inner):
        return lambda x: inner(table[int(x)])

    kernel = fresh_apply()
    for k in range(4):
        assert_applies(kernel, lookup(np.arange(4.0 + 4 * k) * k, compose(adder(k), adder(k / 2))))
    assert len(kernel._variants) == 1


def test_a_fresh_lambda_of_the_same_code_does_not_recompile(device):
    kernel = fresh_apply()
    for _ in range(3):
        assert_applies(kernel, lambda x: x * 3)
    assert len(kernel._variants) == 1


def test_a_capture_is_read_at_each_launch_with_its_type(device):
    def scale(x):
        return x * factor

    kernel = fresh_apply()
    for value in (2, 3, 0.5, 0.25):
        factor = value
        assert_applies(kernel, scale)
    assert len(kernel._variants) == 2


def test_defaults_of_a_lambda_from_the_host(device):
    for k in (2.0, 3.0):
        assert_applies(apply, lambda x, k=k: x * k)


def test_one_code_around_different_functions(device):
    for inner in (abs, operator.neg, lambda x: x * x):
        assert_applies(apply, compose(adder(1), inner))


def test_a_captured_array_is_written_back(device):
    seen = np.zeros(4)

    def record(x):
        seen[int(x)] = x + 10
        return x

    apply[1, 4](record, np.arange(4.0))
    assert_same(seen, [10, 11, 12, 13])


def test_partials_and_bound_methods_from_the_host(device):
    @dataclass(frozen=True)
    class Line:
        slope: float
        offset: float

        def at(self, x):
            return self.slope * x + self.offset

    kernel = fresh_apply()
    for k in (1.0, 2.5, -4.0):
        assert_applies(kernel, functools.partial(affine, k, offset=k + 1))
        assert_applies(kernel, Line(k, 3.0).at)
    assert len(kernel._variants) == 2


def test_lambdas_that_share_a_line(device):
    functions = lambda x: x + 1, lambda x: x + 2, (lambda x: lambda x: x * 5)(0)
    for f in functions:
        assert_applies(apply, f)


def test_a_const_function_has_constant_captures(device):
    @tn.kernel
    def sized(size: tn.Const[object], out):
        out[0] = len(tn.local(size(1), tn.f32))

    out = np.zeros(1)
    for k in (2, 5):
        sized[1, 1](adder(k), out)
        assert out[0] == k + 1


@refused("nonlocal|array")
def test_nonlocal_cannot_rebind_an_array(a, b):
    current = a  # here

    def switch():
        nonlocal current
        current = b

    switch()
    current[0] = 1


@refused("comprehension")
def test_a_lambda_cannot_outlive_the_comprehension_that_it_captures(a):
    a[0] = [lambda: k for k in range(3)][1]()  # noqa: B023  # here


@refused("function|run time")
def test_a_function_cannot_be_chosen_at_run_time(a, n):
    f = (lambda x: x + 1) if n else (lambda x: x - 1)  # here
    a[0] = f(a[0])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is new in Python 3.12")
def test_type_parameters(device):
    module = tn.from_source(
        "import tenorite as tn\n"
        "def twice[T](x: T) -> T:\n    return x + x\n"
        "@tn.kernel\ndef k[T](a: tn.Array[T], b: tn.Array[T]):\n    b[0] = twice(a[0])\n"
    )
    module.k[1, 1](np.array([200], tn.u8), b := np.zeros(1, tn.u8))
    assert b[0] == 144
    with pytest.raises(tn.LaunchError, match="for T"):
        module.k[1, 1](np.zeros(1), b)
