"""Checks that fail while a kernel runs: what they say, when they are raised, and what survives."""

import pickle
import re

import numpy as np
import pytest
from harness import INTEGERS, SIGNED, assert_same, kernel_from, marked_line

import tenorite as tn

pytestmark = pytest.mark.usefixtures("device")


@tn.kernel
def increment(a):
    a[tn.thread_idx.x] += 1


def expect_failure(error_type, launch, *arguments):
    """Return the error that a launch must raise, having checked that the device still works."""
    with pytest.raises(tn.KernelError) as caught:
        launch(*arguments)
        if not any(isinstance(argument, np.ndarray) for argument in arguments):
            tn.synchronize()
    assert isinstance(caught.value, error_type)
    assert_device_works()
    return caught.value


def assert_device_works():
    a = np.arange(4)
    increment[1, 4](a)
    assert_same(a, [1, 2, 3, 4])


def test_an_index_error_says_where_and_what():
    def shift(a, out):
        i = tn.thread_idx.x
        out[i] = a[i + 1]  # here

    error = expect_failure(IndexError, tn.kernel(shift)[1, 4], np.zeros(4), np.zeros(4))
    line = marked_line(shift)
    assert (error.location.file, error.location.line) == (__file__, line)
    assert (error.block, error.thread, error.calls) == ((0, 0, 0), (3, 0, 0), [])
    text = str(error)
    assert re.match(rf"{re.escape(__file__)}:{line}:\d+: IndexError: ", text)
    assert "index 4 is out of bounds for axis 0 of 'a', whose shape is (4,)" in text
    assert "in kernel shift, block (0, 0, 0), thread (3, 0, 0)" in text


def test_the_error_names_a_block_and_thread_in_three_dimensions():
    @tn.kernel
    def one_fails(a):
        if tn.global_idx.x == 9 and tn.global_idx.y == 5 and tn.global_idx.z == 1:
            a[1] = 0

    error = expect_failure(IndexError, one_fails[(3, 2, 2), (4, 3, 2)], np.zeros(1))
    assert (error.block, error.thread) == ((2, 1, 0), (1, 2, 1))


def test_many_failures_give_one_coherent_report():
    @tn.kernel
    def all_fail(a):
        a[tn.global_idx.x + 1000] = 0

    error = expect_failure(IndexError, all_fail[16, 128], np.zeros(4))
    assert f"index {error.block[0] * 128 + error.thread[0] + 1000} is" in str(error)


def test_the_error_shows_the_calls_that_failed():
    def inner(a, i):
        return a[i]  # here

    def outer(a, i):
        return inner(a, i)  # here

    def top(a, i, j):
        a[0] = outer(a, i)  # first
        a[0] = outer(a, j)  # second

    kernel = tn.kernel(top)
    for indices, mark in (((9, 0), "# first"), ((0, 9), "# second")):
        error = expect_failure(IndexError, kernel[1, 1], np.zeros(1), *indices)
        assert error.location.line == marked_line(inner)
        assert [call.line for call in error.calls] == [marked_line(outer), marked_line(top, mark)]


def test_the_error_survives_pickling():
    error = expect_failure(IndexError, increment[1, 5], np.arange(4))
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, IndexError)
    assert str(copy) == str(error)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_indices_of_every_type_are_checked_at_full_width(dtype):
    @tn.kernel
    def read(a, index):
        a[0] = a[index[0]]

    info = np.iinfo(dtype)
    indices = {4, info.max, *((-5, info.min) if dtype in SIGNED else ())}
    for index in indices | ({2**32, 2**32 - 1} if info.bits == 64 else set()):
        error = expect_failure(IndexError, read[1, 1], np.zeros(4), np.array([index], dtype))
        assert f"index {index} is" in str(error)


def test_each_axis_is_checked():
    @tn.kernel
    def write(m, i, j):
        m[i, j] = 1

    for i, j, index, axis in ((0, 3, 3, 1), (2, 0, 2, 0), (1, -4, -4, 1), (-3, 0, -3, 0)):
        error = expect_failure(IndexError, write[1, 1], np.zeros((2, 3)), i, j)
        assert f"index {index} is out of bounds for axis {axis} of 'm'" in str(error)
        assert "(2, 3)" in str(error)


def test_an_empty_array_has_no_index():
    @tn.kernel
    def write(a, i):
        a[i] = 1

    for index in (0, -1):
        assert "(0,)" in str(expect_failure(IndexError, write[1, 1], np.zeros(0), index))


# A statement, the error it can raise, values of `n` that pass and values that fail.
# `a` holds four i64, and `m` two rows of three.
STATEMENTS = [
    ("a[n] = 1", IndexError, [3, -4], [4, -5]),
    ("a[n] += 1", IndexError, [3], [4]),
    ("a[n]", IndexError, [3], [4]),
    ("unused = a[n]", IndexError, [3], [4]),
    ("if n: a[4] = 1", IndexError, [0], [1]),
    ("if n: a[-5] = 1", IndexError, [0], [1]),
    ("a[0] = m[n][0]", IndexError, [1, -2], [2, -3]),
    ("a[0] = m[0][n]", IndexError, [2, -3], [3, -4]),
    ("row = m[n]", IndexError, [1], [2]),
    ("(a if n else m[0])[3] = 1", IndexError, [1], [0]),
    ("for k in range(n): a[k] = 1", IndexError, [4], [5]),
    ("for k in range(len(a)): a[k + n] = 1", IndexError, [0, -4], [1, -5]),
    ("for k in range(len(a)): m[0, k * n] = 1", IndexError, [0], [1]),
    ("if n < len(a): a[n] = 1", IndexError, [-4, 9], [-5]),
    ("tn.shared(4, tn.f32)[n] = 1", IndexError, [3, -4], [4, -5]),
    ("tn.local((2, 3), tn.f32)[0, n] = 1", IndexError, [2], [3]),
    ("a[0] = (n, 5, 6)[n]", IndexError, [2, -3], [3, -4]),
    ("a[0] = tn.load(a, 0, 2)[n]", IndexError, [1, -2], [2, -3]),
    ("a[0] = tn.load(a, n, 2)[0]", IndexError, [2, -4], [3, 4, -5, 2**63 - 1]),
    ("a[0] = tn.load(m, (0, n), 2)[0]", IndexError, [1], [2]),
    ("a[0] = tn.load(a, n, 8)[0]", IndexError, [], [0]),
    ("tn.store(a, n, tn.Vector(n, n, n))", IndexError, [1], [2]),
    ("tn.atomic.add(a, n, 1)", IndexError, [3, -4], [4, -5]),
    ("a[0] = tn.atomic.load(m, (0, n))", IndexError, [2], [3]),
    ("a[0] = 7 // n", ZeroDivisionError, [1, -1], [0]),
    ("a[0] = 7 % n", ZeroDivisionError, [1, -1], [0]),
    ("a[0] = divmod(7, n)[0]", ZeroDivisionError, [1], [0]),
    ("a[0] = tn.u8(7) // tn.u8(n)", ZeroDivisionError, [1], [0, 256]),
    ("a[0] = tn.cdiv(7, n)", ZeroDivisionError, [1], [0]),
    ("a[0] = sum(7 // tn.Vector(1, n))", ZeroDivisionError, [1], [0]),
    ("if n: a[0] //= 0", ZeroDivisionError, [0], [1]),
    ("if n: a[0] = 1 % 0", ZeroDivisionError, [0], [1]),
    ("a[0] = 2 ** n", ValueError, [0, 62], [-1]),
    ("a[0] = tn.i32(2) ** tn.i32(n)", ValueError, [0], [-1]),
    ("a[0] = 1 << n", ValueError, [0, 62], [-1]),
    ("a[0] = len(a) >> n", ValueError, [0, 70], [-1]),
    ("a[0] = math.isqrt(n)", ValueError, [0], [-1]),
    ("for k in range(0, 4, n): a[k] = 1", ValueError, [1, -1], [0]),
    ("assert n", AssertionError, [1, -1], [0]),
    ("assert n < 3 and a[n] == 1, 'small'", AssertionError, [2], [3, 9]),
    ("if n: raise ValueError", ValueError, [0], [1]),
    ("if n: raise NotImplementedError()", NotImplementedError, [0], [1]),
    ("if n: raise KeyError('key')", KeyError, [0], [1]),
    ("if n: x = a[1]\na[0] = x", UnboundLocalError, [1], [0]),
    ("if n: x = 5\na[0] = x", UnboundLocalError, [1], [0]),
    ("if n: x = a\nx[0] = 1", UnboundLocalError, [1], [0]),
    ("if n: x = (n, 1)\na[0] = x[1]", UnboundLocalError, [1], [0]),
    ("if n: x = 5\nx += 1", UnboundLocalError, [1], [0]),
    ("for k in range(n): pass\na[0] = k", UnboundLocalError, [1], [0]),
    ("if n and (x := n): pass\na[0] = x", UnboundLocalError, [1], [0]),
]


@pytest.mark.parametrize(
    ("body", "error_type", "passing", "failing"), STATEMENTS, ids=[body for body, *_ in STATEMENTS]
)
def test_statement(body, error_type, passing, failing):
    launch = kernel_from(["a", "m", "n"], body)[1, 1]
    for n in passing:
        launch(np.ones(4, tn.i64), np.ones((2, 3), tn.i64), n)
    for n in failing:
        error = expect_failure(error_type, launch, np.ones(4, tn.i64), np.ones((2, 3), tn.i64), n)
        assert error.location.excerpt()[0].strip() == body.splitlines()[-1]


def test_messages_are_reported_as_written():
    def validate(n):
        assert n != 1, "one is {not} 100% fine"  # one
        if n == 2:
            raise OverflowError("deux, c'est trop élevé")  # two

    launch = tn.kernel(validate)[1, 1]
    error = expect_failure(AssertionError, launch, 1)
    assert error.location.line == marked_line(validate, "# one")
    assert "AssertionError: one is {not} 100% fine" in str(error)
    error = expect_failure(OverflowError, launch, 2)
    assert error.location.line == marked_line(validate, "# two")
    assert "OverflowError: deux, c'est trop élevé" in str(error)


def test_a_thread_reports_its_first_failure():
    @tn.kernel
    def twice_wrong(a, n):
        quotient = 1 // n
        a[9] = quotient

    expect_failure(ZeroDivisionError, twice_wrong[1, 1], np.zeros(1), 0)


def test_a_helper_that_raises_on_one_path_has_a_result():
    def checked_half(n):
        if n % 2 == 0:
            return n // 2
        raise ValueError("odd")

    @tn.kernel
    def halve(a):
        a[0] = checked_half(a[0])

    a = np.array([6])
    halve[1, 1](a)
    assert a[0] == 3
    expect_failure(ValueError, halve[1, 1], a)


def test_each_call_starts_with_unassigned_variables():
    def sometimes(k):
        if k == 0:
            x = k + 1
        return x

    @tn.kernel
    def repeat(a):
        for k in range(len(a)):
            a[k] = sometimes(k)

    expect_failure(UnboundLocalError, repeat[1, 1], np.zeros(2))


def test_a_failed_store_touches_nothing_outside_the_array():
    base = np.zeros(8, tn.i64)
    expect_failure(IndexError, increment[1, 8], base[:4])
    assert_same(base[4:], [0] * 4)


NEXT_CALLS = {
    "synchronize": lambda a: tn.synchronize(),
    "copy to the host": lambda a: a.numpy(),
    "launch": lambda a: assert_device_works(),
}


@pytest.mark.parametrize("call", NEXT_CALLS)
def test_with_device_arrays_a_later_call_raises_once(call):
    a = tn.zeros(4, tn.i64)
    with pytest.raises(IndexError, match="index 4 is"):
        increment[1, 5](a)
        NEXT_CALLS[call](a)
    tn.synchronize()
    assert a.numpy().shape == (4,)
    assert_device_works()


def test_a_late_error_names_the_kernel_that_failed():
    @tn.kernel
    def innocent(a, n):
        a[0] //= n

    a = tn.zeros(4, tn.i64)
    innocent[1, 1](a, 1)
    with pytest.raises(IndexError, match="in kernel increment"):
        increment[1, 5](a)
        innocent[1, 1](a, 1)
        tn.synchronize()
    tn.synchronize()


# A failed check must not hang the threads that wait for the failed one.


def test_a_failure_while_others_wait_at_a_barrier():
    @tn.kernel
    def rounds(a, culprit):
        t = tn.thread_idx.x
        for k in range(4):
            a[t + (1000 if t == culprit and k == 1 else 0)] += 1
            tn.barrier()

    for culprit in (0, 45, 127):
        error = expect_failure(IndexError, rounds[1, 128], np.zeros(128), culprit)
        assert error.thread == (culprit, 0, 0)


def test_a_failure_while_others_wait_at_a_shuffle():
    @tn.kernel
    def total(a):
        value = a[tn.thread_idx.x]
        for k in range(5):
            value += tn.warp.shuffle_xor(value, 1 << k, mask=0xFFFFFFFF)
        a[tn.thread_idx.x] = value

    assert expect_failure(IndexError, total[1, 32], np.zeros(31)).thread == (31, 0, 0)


@pytest.mark.parametrize(("grid", "block"), [(1, 32), (1, 128), (8, 1)])
def test_a_failure_while_holding_a_lock(grid, block):
    @tn.kernel
    def append(lock, length, a):
        while tn.atomic.compare_exchange(lock, 0, 0, 1, order="acquire"):
            pass
        a[length[0]] = 1
        length[0] += 1
        tn.atomic.store(lock, 0, 0, order="release")

    lock, length = np.zeros(1, tn.i32), np.zeros(1, tn.i32)
    assert "index 3 is" in str(
        expect_failure(IndexError, append[grid, block], lock, length, np.zeros(3))
    )


def test_a_failure_before_setting_an_atomic_flag():
    def wait_for(flag):
        while tn.atomic.load(flag, 0, order="acquire") == 0:
            pass

    @tn.kernel
    def signal(flag, n):
        if tn.global_idx.x == 0:
            tn.atomic.store(flag, 0, 1 + 1 // n, order="release")
        wait_for(flag)

    expect_failure(ZeroDivisionError, signal[4, 64], np.zeros(1, tn.i32), 0)


def test_a_failure_before_setting_a_shared_flag():
    @tn.kernel
    def iterate(a):
        done = tn.shared(1, tn.i32)
        t = tn.thread_idx.x
        if t == 0:
            done[0] = 0
        tn.barrier()
        k = 0
        while not done[0]:
            tn.barrier()
            if t == 0:
                done[0] = a[k]
            k += 1
            tn.barrier()

    iterate[2, 96](np.array([0, 0, 1], tn.i32))
    expect_failure(IndexError, iterate[2, 96], np.array([0, 0, 0], tn.i32))


def test_a_failure_while_a_warp_polls_the_failed_lane():
    @tn.kernel
    def search(a):
        lane, k = tn.warp.lane(), 0
        while not tn.warp.any(lane == 0 and a[k] > 0):
            k += 1

    search[1, 32](np.array([0, 0, 1]))
    expect_failure(IndexError, search[1, 32], np.array([0, 0, 0]))


# Turning checks off.


def test_without_checks_negative_indices_still_wrap():
    def rotate(a, out):
        i = tn.thread_idx.x
        out[0, i] = a[i - 2]
        with tn.unchecked():
            out[-1, i] = a[i - 3]

    for kernel in (tn.kernel(rotate), tn.kernel(checks=False)(rotate)):
        a, out = np.arange(5), np.zeros((2, 5), tn.i64)
        kernel[1, 5](a, out)
        assert_same(out, [np.roll(a, 2), np.roll(a, 3)])


def test_checks_resume_after_an_unchecked_block():
    def read(a, i):
        return a[i]

    @tn.kernel
    def partly(a, n):
        for k in range(3):
            with tn.unchecked():
                a[0] += read(a, 1)
                if k == 1:
                    break
        a[0] = read(a, n)

    a = np.array([0, 5])
    partly[1, 1](a, 0)
    assert_same(a, [10, 5])
    expect_failure(IndexError, partly[1, 1], a, 2)


def test_dropped_checks_do_not_fire(gpu):
    def read(m, j):
        return m[0, j]

    @tn.kernel(checks=False)
    def everywhere(m, j, out):
        out[0] = read(m, j)

    @tn.kernel
    def in_a_block(m, j, out):
        with tn.unchecked():
            out[0] = read(m, j)

    # The index is past its row, but the element is still inside the array.
    m = tn.to_device(np.arange(6).reshape(2, 3))
    for kernel in (everywhere, in_a_block):
        out = np.zeros(1, tn.i64)
        kernel[1, 1](m, 4, out)
        assert out[0] == 4
