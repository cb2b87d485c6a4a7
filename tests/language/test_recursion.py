"""Functions that call themselves, at run time and at compile time."""

import math
from typing import NamedTuple

import numpy as np
from expectations import agrees_for, kernel_error, refused
from harness import assert_runs_as_python, assert_same, marked_line, sample

import tenorite as tn


def fibonacci(n) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def ackermann(m: int, n: int) -> int:
    if m == 0:
        return n + 1
    return ackermann(m - 1, ackermann(m, n - 1) if n else 1)


def is_even(n) -> bool:
    return n == 0 or is_odd(n - 1)


def is_odd(n) -> bool:
    return n != 0 and is_even(n - 1)


def euclid(a, b) -> tuple[int, int, int]:
    if b == 0:
        return a, 1, 0
    divisor, x, y = euclid(b, a % b)
    return divisor, y, x - a // b * y


def partitions(n, largest=99) -> int:
    count = 0
    for part in range(1, min(n, largest) + 1):
        count += partitions(n - part, largest=part)
    return count if n else 1


def depth(n) -> int:
    return 0 if n == 0 else 1 + depth(n - 1)  # here


@agrees_for(*range(12))
def test_self_and_mutual_recursion(n):
    return fibonacci(n), ackermann(2, n), is_even(n), is_odd(n), *euclid(n * 21, 56)


@agrees_for(*range(10))
def test_calls_inside_loops(n):
    total = 0
    for k in range(n):
        total += partitions(k) * fibonacci(k)
    return total, partitions(n), fibonacci(10)


class Extent(NamedTuple):
    leaves: int
    height: int


def tree(n) -> Extent:
    if n <= 1:
        return Extent(1, 0)
    left, right = tree(n // 3), tree(n - n // 3 - 1)
    return Extent(left.leaves + right.leaves, 1 + max(left.height, right.height))


@agrees_for(0, 2, 5, 30)
def test_a_struct_as_the_result(n):
    return (*tree(n),)


def test_a_float_result_keeps_the_width_of_its_values(device):
    def pairwise(a, start, stop) -> float:
        if stop - start == 1:
            return a[start]
        middle = (start + stop) // 2
        return pairwise(a, start, middle) + pairwise(a, middle, stop)

    def both(single, double, out):
        out[0], out[1] = pairwise(single, 0, len(single)), pairwise(double, 0, len(double))

    assert_runs_as_python(both, sample(tn.f32, 37), sample(tn.f64, 37), np.zeros(2))


def test_writes_happen_in_order(device):
    def hanoi(discs, source, target, spare, log) -> None:
        if discs == 0:
            return
        hanoi(discs - 1, source, spare, target, log)
        log[0] += 1
        log[log[0]] = source * 10 + target
        hanoi(discs - 1, spare, target, source, log)

    def solve(discs, log):
        hanoi(discs, 1, 3, 2, log)

    assert_runs_as_python(solve, 5, np.zeros(32, tn.i32))


def quicksort(a) -> None:
    if len(a) < 2:
        return
    edge = 0
    for i in range(len(a) - 1):
        if a[i] < a[-1]:
            a[i], a[edge] = a[edge], a[i]
            edge += 1
    a[edge], a[-1] = a[-1], a[edge]
    quicksort(a[:edge])
    quicksort(a[edge + 1 :])


def bisect(a, x) -> int:
    if len(a) == 0:
        return 0
    middle = len(a) // 2
    if a[middle] < x:
        return middle + 1 + bisect(a[middle + 1 :], x)
    return bisect(a[:middle], x)


def test_slices_passed_down(device):
    @tn.kernel
    def rank(rows, ranks):
        i = tn.thread_idx.x
        quicksort(rows[i])
        ranks[i] = bisect(rows[i], 0.25)

    for order in "CF":
        rows, ranks = sample(tn.f32, (40, 50)).copy(order), np.zeros(40, tn.i64)
        expected = np.sort(rows)
        rank[1, 40](rows, ranks)
        assert_same(rows, expected)
        assert_same(ranks, (expected < 0.25).sum(axis=1))


def test_arrays_that_trade_places(device):
    def relay(source, target, n) -> None:
        if n:
            target[0] += source[0]
            relay(target, source, n - 1)

    def start(a, b, n):
        relay(a, b, n)

    assert_runs_as_python(start, np.array([1]), np.array([2]), 9)


@agrees_for(*range(8))
def test_a_recursive_nested_function(n):
    base = n + 2

    def digit_sum(value) -> int:
        return value and value % base + digit_sum(value // base)

    first = digit_sum(1000 + n)
    base = 10
    return first, digit_sum(1000 + n)


def power(x, exponent: tn.Const[int]):
    if exponent == 0:
        return 1
    half = power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def horner(x, coefficients):
    if len(coefficients) == 0:
        return 0
    first, *rest = coefficients
    return first + x * horner(x, tuple(rest))


def product(first, *rest):
    return first * product(*rest) if rest else first


@agrees_for(-3, 1, 2, 5)
def test_recursion_at_compile_time_needs_no_annotation(n):
    return power(n, 13), power(n / 2, 5), horner(n, (1, n, 0.5, 4)), product(n, 2, 0.25, n)


@agrees_for(0, 1, 99, 100)
def test_a_depth_of_one_hundred(n):
    return depth(n), depth(100 - n)


def test_endless_recursion_is_a_recursion_error(device):
    @tn.kernel
    def measure(a):
        i = tn.thread_idx.x
        a[i] = depth(a[i])

    for too_deep in (-1, 140):
        error = kernel_error(RecursionError, measure[1, 3], np.array([5, too_deep, 120]))
        assert (error.location.line, error.thread) == (marked_line(depth), (1, 0, 0))
    a = np.array([5, 0, 120])
    measure[1, 3](a)
    assert_same(a, [5, 0, 120])


def test_a_check_fails_deep_in_the_recursion(device):
    def walk(a, i) -> int:
        return a[i] + walk(a, i + 1)  # here

    @tn.kernel
    def start(a):
        a[0] = walk(a, 0)

    error = kernel_error(IndexError, start[1, 1], np.arange(7))
    assert error.location.line == marked_line(walk)
    assert "index 7" in error.message


def test_a_local_array_that_is_done_with_before_the_call(device):
    def spread(n) -> float:
        if n == 0:
            return 0.0
        scratch = tn.local(4, tn.f64)
        for k in range(4):
            scratch[k] = math.ldexp(n, k)
        picked = scratch[n % 4]
        return picked + spread(n - 1)

    @tn.kernel
    def start(n, out):
        out[0] = spread(n)

    out = np.zeros(1)
    start[1, 1](6, out)
    assert out[0] == sum(n << n % 4 for n in range(7))


@refused("annotat")
def test_run_time_recursion_needs_an_annotated_result(a, n):
    def factorial(k):
        return k * factorial(k - 1) if k else 1  # here

    a[0] = factorial(n)


@refused("local")
def test_a_local_array_cannot_be_in_use_across_the_call(a, n):
    def keep(k) -> int:
        scratch = tn.local(2, tn.i64)  # here
        scratch[k % 2] = k
        return (keep(k - 1) if k else 0) + scratch[k % 2]

    a[0] = keep(n)
