"""Statements. Most tests are plain functions, which must give in a kernel what CPython gives."""

import numpy as np
import pytest
from harness import agrees_on, assert_refused, assert_runs_as_python, assert_same, check_values

import tenorite as tn

SMALL = range(-4, 6)
COUNTS = range(8)
INT_MIN, INT_MAX = -(2**63), 2**63 - 1


@agrees_on(SMALL, SMALL)
def test_if_elif_else(a, b):
    if a < b:
        result = 1
    elif a == b:
        result = 2 if a else 3
    elif b:
        if a > 3:
            return 4
        result = 5
    else:
        result = 6
    return result * 10


@agrees_on(range(1, 70))
def test_while(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


@agrees_on(COUNTS, COUNTS)
def test_while_with_break_continue_and_else(n, stop):
    trace = 0
    while n > 0:
        n -= 1
        if n == 2:
            continue
        if n == stop:
            break
        trace = trace * 10 + n
    else:
        trace = -trace - 1
    return trace


@agrees_on(COUNTS)
def test_a_loop_that_only_returns(n):
    k = 0
    while True:
        if k * k > n:
            return k
        k += 1


@agrees_on(COUNTS, COUNTS)
def test_for_with_break_continue_and_else(n, stop):
    trace = 0
    for k in range(n):
        if k == 2:
            continue
        if k == stop:
            break
        trace = trace * 10 + k + 1
    else:
        trace = -trace - 1
    return trace


@agrees_on(COUNTS, COUNTS)
def test_jumps_in_an_inner_else_belong_to_the_outer_loop(n, m):
    trace = 0
    for i in range(n):
        for j in range(m):
            if i + j == 5:
                break
        else:
            if i == 3:
                break
            trace += 1
            continue
        trace += 100
    else:
        trace += 10_000
    return trace


@agrees_on(range(40))
def test_return_from_nested_loops(n):
    for i in range(2, 7):
        j = i
        while j < 7:
            if i * j == n:
                return i * 10 + j
            j += 1
    return -1


@agrees_on(SMALL, SMALL, [-7, -2, -1, 1, 2, 3, 20])
def test_range_with_a_run_time_step(start, stop, step):
    trace = 0
    for k in range(start, stop, step):
        trace = trace * 11 + k + 5
    return trace


@agrees_on(SMALL, SMALL)
def test_range_with_a_constant_step(start, stop):
    trace = 0
    for k in range(start, stop, 3):
        trace = trace * 11 + k + 5
    for k in range(start, stop, -1):
        trace = trace * 11 + k + 5
    for k in range(stop):
        trace = trace * 7 + k
    return trace


def test_sum_of_a_descending_range(device):
    def total(n, s, out):
        for k in range(n, 0, s):
            out[0] += k
        for k in range(5, 0, -2):
            out[1] += k

    out = np.zeros(2, tn.i64)
    tn.kernel(total)[1, 1](5, -2, out)
    assert_same(out, [9, 9])


ENDS = [INT_MIN, INT_MIN + 1, INT_MIN + 5, -1, 0, INT_MAX - 5, INT_MAX - 1, INT_MAX]
STEPS = [1, -1, 3, -3, 2**62, -(2**62), INT_MAX, INT_MIN]


@agrees_on(ENDS, ENDS, STEPS)
def test_range_near_the_ends_of_int(start, stop, step):
    trace, trips = 0, 0
    for k in range(start, stop, step):
        trace = trace * 101 + k % 97
        trips += 1
        if trips == 7:
            break
    return trace * 10 + trips


@agrees_on(range(8))
def test_constant_steps_near_the_ends_of_int(gap):
    trips = 0
    for k in range(INT_MAX - gap, INT_MAX, 3):
        trips += 1 + k % 5
    for k in range(INT_MIN + gap, INT_MIN, -3):
        trips += 100 + k % 5
    for k in range(INT_MIN + gap, INT_MAX, 2**62):
        trips += 10_000 + k % 5
    return trips


@agrees_on(SMALL, SMALL, [-3, -1, 1, 2])
def test_reversed_range(start, stop, step):
    trace = 0
    for k in reversed(range(start, stop, step)):
        trace = trace * 11 + k + 5
    return trace


@agrees_on([INT_MIN, INT_MIN + 5, INT_MAX - 5], [INT_MIN + 7, INT_MAX], [3, 2**62])
def test_reversed_range_near_the_ends_of_int(start, stop, step):
    for k in reversed(range(start, stop, step)):
        return k
    return 0


@pytest.mark.parametrize("dtype", [tn.i8, tn.u8, tn.u32, tn.u64])
def test_sized_integers_as_range_bounds(device, dtype):
    def total(bounds, out):
        for k in range(bounds[0], bounds[1], bounds[2]):
            out[0] += k * 1000
        for k in range(bounds[2]):
            out[1] += k - 100

    top = min(np.iinfo(dtype).max, 2**40)
    assert_runs_as_python(total, np.array([top - 20, top, 7], dtype), np.zeros(2, tn.i64))


@agrees_on(range(1, 5))
def test_the_loop_variable_outlives_the_loop(n):
    for k in range(4):  # noqa: B007
        pass
    for j in range(n):  # noqa: B007
        pass
    i = 7
    for i in range(n - 2):  # noqa: B007
        pass
    return k * 100 + j * 10 + i


@agrees_on(COUNTS)
def test_assigning_to_loop_variable_or_bound_changes_no_trips(n):
    trips = 0
    for k in range(4):
        k += 10
        trips += 1
    for j in range(n):
        n -= 1
        j *= 2
        trips += 100 + j
    return trips * 100 + k


@agrees_on(COUNTS)
def test_variables_that_rotate_in_a_loop(n):
    a, b, c = 1, 2, 3
    previous = 0
    for _ in range(n):
        previous = a
        a, b, c = b, c, a
    return previous * 1000 + a * 100 + b * 10 + c


@agrees_on(COUNTS)
def test_a_variable_from_the_previous_trip(n):
    total = 0
    for k in range(n):
        if k > 0:
            total += previous * k  # noqa: F821
        previous = k + 10  # noqa: F841
    return total


@agrees_on(SMALL)
def test_a_variable_assigned_on_some_paths(a):
    if a > 0:
        x = a * 2
    if a > 1:
        return x
    return -1


@agrees_on(SMALL)
def test_a_name_rebound_to_other_types(a):
    x = a
    x = x / 2
    x = (x, a > 0)
    x = x[0] + x[1]
    return x


@agrees_on(SMALL)
def test_types_that_never_meet_need_no_join(a):
    if a > 0:
        scratch = (a, a + 1)
        result = scratch[0] * scratch[1]
    else:
        scratch = a / 4
        result = int(scratch * 8)
    return result


@agrees_on(SMALL)
def test_an_integer_joins_a_float(a):
    x = 1
    if a > 0:
        x = a / 4
    return x * 1.5


@agrees_on(SMALL, SMALL, SMALL)
def test_chained_comparisons(a, b, c):
    return (a < b < c) + 2 * (a == b != c) + 4 * (-2 <= a < b <= c < 4) + 8 * (a > b < c)


@agrees_on(SMALL, SMALL)
def test_short_circuits_guard_a_division(a, b):
    first = b != 0 and a // b > 0
    second = b == 0 or a % b == 0
    third = 0 < b < 10 // b
    fourth = a // b if b else 9
    return first + 2 * second + 4 * third + 8 * fourth


@agrees_on(range(3), range(3), range(3))
def test_and_or_return_an_operand(a, b, c):
    return ((a and b) or c) + 10 * ((a or b) and c) + 100 * (not a or not (b and c))


def test_a_short_circuit_reads_nothing_past_the_end(device):
    @tn.kernel
    def positive(a, out):
        i = tn.thread_idx.x
        out[i] = i < len(a) and a[i] > 0

    out = np.ones(8, bool)
    positive[1, 8](np.array([1, -1, 0, 2], tn.i32), out)
    assert_same(out, [1, 0, 0, 1, 0, 0, 0, 0])


@agrees_on(range(20))
def test_assignment_expressions(n):
    total = 0
    while (n := n // 2) > 0:
        if (digit := n % 3) and (square := digit * digit) > 1:
            total += square
        total += digit
    return total + n + (n := 5) * n


@agrees_on(SMALL, SMALL)
def test_membership(a, b):
    empty = ()
    return (a in (1, 3, b)) + 2 * (b not in (0, a + 1)) + 4 * (a in empty) + 8 * (a / 2 in (1, 0.5))


@agrees_on(SMALL, SMALL)
def test_unpacking(a, b):
    (p, q), r = (a, b), a + b
    [p, q] = q, p
    first, *rest = p, q, r
    *front, last = rest
    x, *nothing, y = a, b
    s = t = first - last
    return s + 10 * t + 100 * front[0] + 1000 * (len(rest) + len(nothing)) + x * y


@agrees_on(SMALL, range(-3, 3))
def test_a_tuple_indexed_at_run_time(a, k):
    return (a, 10, a * a)[k] + (100, 200, 300)[k] + ((1, 2), (3, 4), (5, a))[k][k % 2]


@agrees_on(SMALL, SMALL)
def test_tuples_through_branches_and_loops(a, b):
    pair = (a, (b, 1)) if a < b else (b, (a, 2))
    for _ in range(a):
        pair = pair[1][0], (pair[0] + 1, pair[1][1] * 2)
    return pair[0] + 10 * pair[1][0] + 100 * pair[-1][-1]


@agrees_on(SMALL, SMALL)
def test_loops_over_tuples(a, b):
    trace = 0
    for x in (a, 3, b):
        if x == 0:
            continue
        if x < -2:
            break
        trace = trace * 10 + x
    else:
        trace += 5000
    for x, y in ((a, 1), (2, b)):
        trace += x * y
    for x in reversed((a, b)):
        trace = trace * 3 + x
    for _ in ():
        trace = 0
    return trace


@agrees_on(COUNTS, SMALL)
def test_enumerate_and_zip(n, a):
    trace = 0
    for i, k in enumerate(range(a, n, 2)):
        trace += i * k
    for i, (x, y) in enumerate(zip(range(n), (a, 7, 9)), 5):  # noqa: B905
        trace = trace * 3 + i * x + y
    for i, x in enumerate(reversed(range(n)), start=a):
        trace += i * x
    return trace


@pytest.mark.parametrize("n", [0, 1, 5])
def test_loops_over_arrays(device, n):
    def walk(a, b, m, out):
        for x in a:
            out[0] = out[0] * 10 + x
        for x in reversed(a):
            out[1] = out[1] * 10 + x
        for i, x in enumerate(a):
            out[2] += i * x
        for x, y, k in zip(a, b, range(9)):  # noqa: B905
            out[3] += x * y + k
        for i, row in enumerate(m):
            for x in row:
                out[4] += (i + 1) * x
        for x in a:
            if x == 3:
                break
        else:
            out[5] = 1

    a, b = np.arange(1, n + 1), np.arange(10, 13)
    assert_runs_as_python(walk, a, b, np.arange(n * 2).reshape(n, 2), np.zeros(6, tn.i64))


def test_a_loop_over_an_array_sees_writes_but_not_rebinding(device):
    def scan(a, b):
        for i, x in enumerate(a):
            if i + 1 < len(a):
                a[i + 1] += x
        walked = a
        for x in walked:
            walked = b
            walked[0] += x

    assert_runs_as_python(scan, np.arange(1, 6), np.zeros(2, tn.i64))


def note(log, value):
    """Append `value` to a log whose first element is its length."""
    log[0] += 1
    log[log[0]] = value
    return value


def test_order_of_evaluation(device):
    def ordered(log, a):
        a[note(log, 1)] = note(log, 2) + note(log, 3) * note(log, 4)
        a[note(log, 5)] += note(log, 6)
        a[0] = note(log, 7) < note(log, 8) < note(log, 0) < note(log, 99)
        a[2] = note(log, 99) if note(log, 0) else note(log, 9)
        a[3] = (note(log, 0) and note(log, 99)) or note(log, 10) or note(log, 99)
        a[note(log, 6)], a[note(log, 7)] = note(log, 11), note(log, 12)
        for _ in range(note(log, 1), note(log, 3)):
            note(log, 13)
        a[4] = note(log, 2) in (note(log, 2), note(log, 14))

    assert_runs_as_python(ordered, np.zeros(40, tn.i64), np.arange(8))


def test_targets_are_assigned_from_left_to_right(device):
    def assign(a):
        i = 0
        i, a[i] = 2, 50
        a[0], a[1] = a[1], a[0]
        j = a[j] = 4
        a[j + 1] = j

    assert_runs_as_python(assign, np.arange(6))


def test_return_ends_only_its_own_thread(device):
    @tn.kernel
    def count(out):
        """A docstring, `pass` and `...` do nothing."""
        i = tn.thread_idx.x
        for k in range(10):
            if k == i:
                return
            elif k == 0:
                pass
            else:
                ...
            out[i] += 1

    out = np.zeros(40, tn.i32)
    count[1, 40](out)
    assert_same(out, np.minimum(np.arange(40), 10))


def test_unrolled_loops(device):
    @tn.kernel
    def unrolled(out):
        stop = tn.thread_idx.x
        trace = 0
        for k in tn.unroll(range(6, 0, -1)):
            if k == 4:
                continue
            if k == stop:
                break
            trace = trace * 10 + k
        else:
            trace = -trace
        out[stop, 0], out[stop, 1] = trace, k
        for i, x in tn.unroll(enumerate((stop, 2))):
            for j in tn.unroll(range(2)):
                out[stop, 2] += (i + j) * x
        for _ in tn.unroll(range(0)):
            out[stop, 2] = -1

    out = np.zeros((7, 3), tn.i64)
    unrolled[1, 7](out)
    assert_same(out[:, 0], [-65321, 6532, 653, 65, -65321, 6, 0])
    assert_same(out[:, 1], [1, 1, 2, 3, 1, 5, 6])
    assert_same(out[:, 2], np.arange(7) + 6)


def test_the_dead_side_of_a_constant_branch_is_not_compiled(device):
    @tn.kernel
    def first(a, out):
        if a.ndim == 1:
            out[0] = a[0]
        else:
            out[0] = a[0, 0]
        out[1] = a[0, 1] if a.ndim == 2 else a[1]
        out[2] = a.ndim == 2 and a[1, 0] == 7
        if a.ndim == 1:
            return
        out[3] = a[1, 1]

    for a, expected in (([5, 6], [5, 6, 0, 0]), ([[5, 6], [7, 8]], [5, 6, 1, 8])):
        out = np.zeros(4, tn.i64)
        first[1, 1](np.array(a), out)
        assert_same(out, expected)


def test_truth_of_floats(device):
    expectations = {"1 if x else 2": 1, "1 if y else 2": 2, "1 if z else 2": 1}
    check_values(expectations, x=np.nan, y=-0.0, z=tn.f32(1e-45))


@pytest.mark.parametrize(
    "body",
    [
        "x, y = a[0], a[0], a[0]",
        "x, y, *rest = (a[0],)",
        "x, y = a[0]",
        "for k in a[0]: pass",
        "for k in range(a[0] / 2): pass",
        "for k in tn.unroll(range(a[0])): pass",
        "a[0] = no_such_name",
        "return a[0]",
        "pair = (1, 2)\npair[0] = 3  # here",
        "a[0] = (a if a[0] else 1)[0]",
    ],
)
def test_refused_statements(body):
    assert_refused(body, a=np.zeros(1, tn.i32))
