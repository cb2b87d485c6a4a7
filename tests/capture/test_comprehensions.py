"""Comprehensions, fixed lists and generator expressions in kernels."""

import math

import numpy as np
from expectations import agrees_for, kernel_error, refused
from harness import assert_runs_as_python, marked_line

import tenorite as tn

SOME = (-3, 0, 1, 2, 7)
WIDTH = 3


@agrees_for(*SOME)
def test_comprehensions_of_constant_length(n):
    k = 100
    powers = [n**k for k in range(4)]
    grid = [[i * n + j for j in range(i + 1)] for i in range(WIDTH)]
    flat = [x for row in grid for x in row]
    odd = tuple(x * k for k, x in enumerate(flat) if k % 2 if k != 3)
    low, high = (x / 2 for x in (n, n + 1))
    zipped = [p - q for p, q in zip(powers, reversed(powers), strict=True)]
    return *powers, *flat, *odd, *zipped, grid[2][n % 3], len(odd), low, high, k


@agrees_for(*SOME)
def test_the_variables_of_a_comprehension_are_constants(n):
    mixed, h = (n, 0.5, (n, 2)), tn.u8(n + 100)
    picked = [mixed[k] for k in range(3)]
    return picked[2][0], picked[1], *[h * k for k in range(2, 4)]


@agrees_for(*SOME)
def test_fixed_lists(n):
    items = [n, 2 * n, 5]
    first, *rest = items
    total = 0
    for x in [*items, 1]:
        total = total * 10 + x
    longer = items[1:] + [n] * 2
    tests = n in [0, 7], items == [1, 2, 5], bool(items)
    return first, *rest, total, items[n % 3], items[-1], len(longer), *longer, max(items), *tests


@refused("list")
def test_an_empty_list(a):
    items = []  # here
    a[0] = len(items)


@refused("append|list")
def test_a_list_cannot_grow(n):
    items = [n]
    items.append(n)  # here


@refused("list|tn.local")
def test_an_item_of_a_list_cannot_be_assigned(n):
    items = [n, n]
    items[0] = 1  # here


@refused("list")
def test_a_list_cannot_be_extended_in_place(a, n):
    items = alias = [n]
    items += [n]  # here
    a[0] = len(alias)


@refused("length|compile")
def test_a_comprehension_of_run_time_length(a, n):
    a[0] = [k for k in range(n) if k][-1]  # here


@refused("length|compile|constant")
def test_a_comprehension_with_a_run_time_filter(a, n):
    a[0] = len([k for k in range(4) if k < n])  # here


@agrees_for(-1, 0, 1, 2, 5, 12)
def test_reductions_over_generators(n):
    k = -5
    sums = sum(k * k for k in range(n)), sum((k / 4 for k in range(n) if k % 3), 10)
    nested = sum(i * j for i in range(n) if i % 2 for j in range(i) if j != 2)
    inner = sum(max(i ^ j for j in range(i + 1)) for i in range(n))
    products = math.prod(k for k in range(1, n)), math.prod((k for k in (2, n) if k > 1), start=3)
    tests = any(k * k == 16 for k in range(n)), all(n % k for k in range(2, n))
    return *sums, nested, inner, *products, *tests, k


@agrees_for(0, 1, 2, 5, 12)
def test_min_and_max_with_key_and_default(n):
    ties = (
        min(range(n), key=lambda k: abs(k % 4 - 2), default=-1),
        max((k for k in range(n) if k != 3), key=lambda k: k % 4, default=-1),
        max(n, -5, 3, key=abs),
        min((n, -n, 2), key=lambda k: k * k),
    )
    pair = max(((k * 7 % 5, -k) for k in range(n)), default=(9, 9))
    return *ties, *pair, min((k / 2 for k in range(3, n)), default=None) is None


def test_reductions_over_arrays(device):
    def reduce(a, b, m, out):
        out[0], out[1], out[2], out[3] = sum(a), math.prod(a), min(a), max(a)
        out[4], out[5], out[6], out[7] = any(b), all(b), sum(b), max(b, key=lambda x: x % 7)
        out[8] = sum(x + tn.f32(y) for x, y in zip(a, b, strict=False) if y)
        out[9] = max(sum(row) for row in m) + min(m[:, 1]) + sum(a[:0])
        out[10] = max(range(len(a)), key=lambda k: a[k])

    b, m = np.array([100, 0, 90, 6], tn.i32), np.arange(6).reshape(2, 3)
    for values in ([0.1, -2.5, 7, 0.3], [math.nan, 1, 2, 3], [1, math.nan, 3, 2]):
        assert_runs_as_python(reduce, np.array(values, tn.f32), b, m, np.zeros(11))


def test_any_and_all_stop_at_the_answer(device):
    def search(a, out):
        def visit(k):
            out[0] += 1
            return a[k]

        out[1] = any(visit(k) > 2 for k in range(99))
        out[2] = all(visit(k) < 2 for k in (0, 1, 2, 99))
        out[3] = any([visit(k) for k in range(4)])  # noqa: C419

    assert_runs_as_python(search, np.arange(5), np.zeros(4))


def test_the_extreme_of_nothing_is_a_value_error(device):
    @tn.kernel
    def extremes(a, n):
        low = min(a[:n])  # sliced
        a[0] = low + max(x for x in a if x > n)  # here

    for n, mark in ((0, "# sliced"), (9, "# here")):
        error = kernel_error(ValueError, extremes[1, 1], np.arange(4), n)
        assert error.location.line == marked_line(extremes, mark)
        assert "empty" in error.message


@refused("generator")
def test_a_generator_cannot_be_kept_in_a_variable(a, n):
    squares = (k * k for k in range(n))  # here
    n += 1
    a[0] = sum(squares) + sum(squares)


@agrees_for(*SOME)
def test_map_and_sorted(n):
    items = (2, n, -1, n * n, -2)
    low, high = map(abs, (n, n - 5))
    mapped = *tuple(map(max, items, (0, 0, 0))), sum(map(float, range(n)))
    stable = *sorted(items, key=abs), *sorted(items, key=abs, reverse=True)
    return low, high, *mapped, *sorted(items), *stable, *sorted(((n, 1), (1, 2), (1, 0)))[1]
