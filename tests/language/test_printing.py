"""`print`, and the messages of `assert` and `raise`."""

import math
from dataclasses import dataclass
from enum import Enum, IntEnum

import numpy as np
import pytest
from expectations import kernel_error, refused
from harness import ELEMENTS, edges, kernel_from, marked_line

import tenorite as tn
from tenorite.compat.numba import cuda

NAME = "naïve 100% {sure} %s \\ 核"


class Color(Enum):
    RED = 1
    BLUE = 7


class Level(IntEnum):
    LOW = 1
    HIGH = 7


class TooHeavy(ValueError):
    pass


@pytest.fixture
def printed(device, capsys):
    """A function that runs a launch and returns what it printed."""

    def launch_and_read(launch, *arguments):
        capsys.readouterr()
        launch(*arguments)
        tn.synchronize()
        return capsys.readouterr().out

    return launch_and_read


@pytest.fixture
def assert_prints_as_python(printed, capsys):
    def compare(function, *arguments):
        function(*arguments)
        expected = capsys.readouterr().out
        assert expected
        assert printed(tn.kernel(function)[1, 1], *arguments) == expected

    return compare


def test_numbers_of_each_type(assert_prints_as_python):
    def show(arrays):
        for a in arrays:
            for x in a:
                print(x, f"{x}")

    arrays = [np.array(edges(dtype), dtype) for dtype in ELEMENTS]
    some = [0.1, -0.0, 1000, math.inf, math.nan]
    arrays += [np.array(some).astype(dtype) for dtype in (tn.f16, tn.bf16)]
    arrays += [np.array([0.1 + 2j, -1j, 3], dtype) for dtype in (tn.c64, tn.c128)]
    assert_prints_as_python(show, tuple(arrays))


def test_pythons_own_numbers(assert_prints_as_python):
    def show(n, x, z):
        print(n, -n << 60, n > 2, n == 2, n / 1, x, x * 1e17, x * 1e-4, n / 7, z, z - z, z.imag)
        print(1, 2.0, True, 2**70, 1e100, 3j, None)

    assert_prints_as_python(show, 3, 0.1, 1.5 - 2j)


def test_strings_separators_and_ends(assert_prints_as_python):
    def show(n):
        print()
        print(NAME, "", "two\nlines", '"quoted"')
        print(n, n + 1, "x", sep=", ", end=";")
        print(n, n, sep="", end="")
        print(*(n, "a", 0.5), sep="{}", end="%d\n")
        print(n, n, sep=None, end=None, flush=True)

    assert_prints_as_python(show, 3)


def test_f_strings(assert_prints_as_python):
    def show(n, x, a, h):
        print(f"{n:5d}|{n:<5}|{n:^+7}|{-n:05}|{n:#x}|{n:08b}|{n * 10**6:,}|{n + 62:c}|{n:.1f}")
        print(f"{x:.3f} {x:10.2e} {x:g} {x:.1%} {x!r} {a[0]:.9f} {a[0]!s} {h:#010x} {n > 1:d}")
        print(f"{n=} {x = } {n + 1=:03} {a[0]=:.2f} {{braces}} {NAME} {'text':>8} {'text'!r}")
        print(f"{x:{8}.{2}f}", f"{n}" f"{n}" " joined", f"{f'{n:02}'}!", f"{n > 1}")  # fmt: skip

    assert_prints_as_python(show, 3, 0.12345, np.array([0.1], tn.f32), tn.u32(4_000_000_000))


def test_enums_and_none(assert_prints_as_python):
    def show(codes, mode):
        for code in codes:
            color, level = Color(code), Level(code)
            print(color, level, f"{color} {color!r} {level:03d}", None if code == 1 else code)
        print(Color.BLUE, Color.BLUE.name, mode)

    assert_prints_as_python(show, np.array([1, 7]), Color.RED)


def test_numbers_in_tuples_print_bare(printed):
    @tn.kernel
    def show(a, n):
        print((a[0], n), (n,), (), ((tn.u8(n), n > 0), "s", None), a.shape, f"{(a[0], 1)}")

    expected = "(0.1, 3) (3,) () ((3, True), 's', None) (1,) (0.1, 1)\n"
    assert printed(show[1, 1], np.array([0.1], tn.f32), 3) == expected


def test_values_are_those_at_the_time_of_the_call(assert_prints_as_python):
    def noisy(k):
        print("computing", k)
        return k * k

    def show(n):
        for k in range(n):
            if k % 2:
                print("odd", k, noisy(k), (k := k + 10), k)
            else:
                print(f"even {noisy(k)}", end=" ")
        if n < 0:
            print("never")

    assert_prints_as_python(show, 5)


def test_each_thread_prints_whole_lines_in_its_own_order(printed):
    @tn.kernel
    def show():
        for k in range(3):
            print(tn.global_idx.x, "says", k)

    lines = printed(show[3, 50]).splitlines()
    lines.sort(key=lambda line: int(line.split()[0]))
    assert lines == [f"{i} says {k}" for i in range(150) for k in range(3)]


def test_queued_launches_print_once_and_in_order(printed):
    @tn.kernel
    def first(a):
        a[0] += 1
        print("first", a[0])

    @tn.kernel(checks=False)
    def second(a):
        print("second", a[0] / 2)

    def launch_all(a):
        for kernel in (first, second, first):
            kernel[1, 1](a)

    assert printed(launch_all, tn.zeros(1, tn.i32)) == "first 1\nsecond 0.5\nfirst 2\n"
    assert printed(tn.synchronize) == ""


def test_what_was_printed_before_a_failed_check_appears(device, capsys):
    @tn.kernel
    def walk(a):
        for k in range(9):
            print("reading", k)
            a[k] = 1

    kernel_error(IndexError, walk[1, 1], np.zeros(2))
    assert capsys.readouterr().out == "reading 0\nreading 1\nreading 2\n"


def test_an_assertion_with_values(device):
    body = """
        i = tn.thread_idx.x
        assert a[i] < limit, f"a[{i}] = {a[i]:.2f} is not below {limit=}, by {a[i + 9]!s}"
    """
    kernel, a = kernel_from(["a", "limit"], body), np.zeros(11, tn.f32)
    kernel[1, 11](a, 2)  # a message that would read out of bounds is not evaluated
    a[1], a[10] = 2.125, 0.1
    error = kernel_error(AssertionError, kernel[1, 2], a, 2)
    assert "a[1] = 2.12 is not below limit=2, by 0.1" in error.message
    assert error.thread == (1, 0, 0)


def test_raising_a_class_of_ones_own(device):
    @tn.kernel
    def weigh(a, color):
        i = tn.thread_idx.x
        if a[i] > 100:
            raise TooHeavy(f"{color} item {i} weighs {a[i]:,} {{kg}}, {(i, i > 0)}")  # here
        if a[i] < 0:
            raise TooHeavy

    error = kernel_error(TooHeavy, weigh[1, 3], np.array([1, 2, 2**40]), Color.BLUE)
    assert f"Color.BLUE item 2 weighs {2**40:,} {{kg}}, (2, True)" in error.message
    assert error.location.line == marked_line(weigh)
    assert "TooHeavy" in str(kernel_error(TooHeavy, weigh[1, 1], np.array([-1]), Color.RED))


@refused("f-string")
def test_an_f_string_is_no_value_at_run_time(a, n):
    a[0] = len(f"{n}")  # here


@refused("format|'d'")
def test_a_format_that_does_not_suit_its_value(a):
    print(f"{a[0]:d}")  # here


@refused("file")
def test_printing_to_a_file(n):
    print(n, file=NAME)  # here


@dataclass
class Clicks:
    count: int

    def more(self):
        self.count += 1
        return self.count


def test_an_instance_is_shown_after_every_argument_is_evaluated(assert_prints_as_python):
    def show(n):
        clicks = Clicks(n)
        print(clicks, f"{clicks}", clicks.more(), clicks)

    assert_prints_as_python(show, 3)


def test_coordinates_show_as_tuples(printed):
    @tn.kernel
    def native():
        if tn.thread_idx.x == tn.thread_idx.y == 1:
            print(tn.thread_idx, f"{tn.block_dim!r}")

    @cuda.jit
    def numba_style():
        if cuda.threadIdx.x == cuda.threadIdx.y == 1:
            print(cuda.threadIdx, cuda.blockDim)

    for kernel in (native, numba_style):
        assert printed(kernel[1, (2, 3)]) == "(1, 1, 0) (2, 3, 1)\n"


@refused("only an address on the host\ncall it")
def test_a_function_is_not_shown_as_an_address(a):
    print((1, cuda.grid))  # here
