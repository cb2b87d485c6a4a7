"""Enums and the `match` statement."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np
from expectations import agrees_for, kernel_error, refused
from harness import assert_same, marked_line

import tenorite as tn


class Color(Enum):
    RED = 1
    GREEN = 5
    BLUE = -2
    CRIMSON = RED

    def following(self):
        if self is Color.RED:
            return Color.GREEN
        return Color.BLUE if self is Color.GREEN else Color.RED

    @property
    def warm(self):
        return self == Color.RED


class Level(IntEnum):
    OFF = 0
    LOW = 1
    HIGH = 10


class Mode(Enum):
    ADD = auto()
    SCALE = auto()
    KEEP = auto()


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True)
class Circle:
    centre: Point
    radius: int


@dataclass(frozen=True)
class Disc(Circle):
    color: Color


@agrees_for(1, 5, -2)
def test_members_chosen_at_run_time(n):
    color = Color(n)
    later = color
    for _ in range(n):
        later = later.following()
    tests = color is Color.CRIMSON, color is not later, color == Color.BLUE, color != Color.GREEN
    inside = color in (Color.RED, Color.BLUE), color not in (later, Color.GREEN)
    return color.value, later.value, color.warm, Color.BLUE.following().value, *tests, *inside


@agrees_for(0, 1, 10)
def test_only_an_int_enum_is_a_number(n):
    level, color = Level(n), Color.RED if n else Color.BLUE
    numbers = level + 1, level * 0.5, -level, int(level), (7, 8)[level % 2], max(level, 3)
    tests = level == 1, level > Level.LOW, bool(level), level is Level.HIGH
    return *numbers, *tests, color == 1, color == Level.LOW, color == Mode.ADD, bool(color)


def test_an_unknown_value_is_a_value_error(device):
    @tn.kernel
    def decode(codes):
        i = tn.thread_idx.x
        codes[i] = Color(codes[i]).following().value  # here

    error = kernel_error(ValueError, decode[1, 3], np.array([1, 5, 2], tn.i8))
    assert (error.location.line, error.thread) == (marked_line(decode), (2, 0, 0))
    assert "Color" in error.message


def test_members_from_the_host_do_not_recompile(device):
    def update(mode: Mode, level, a):
        match mode:
            case Mode.ADD:
                a[0] += level
            case Mode.SCALE:
                a[0] *= level.value

    kernel = tn.kernel(update)
    for mode in Mode:
        for level in Level:
            a, expected = np.array([3.0]), np.array([3.0])
            update(mode, level, expected)
            kernel[1, 1](mode, level, a)
            assert_same(a, expected)
    assert len(kernel._variants) == 1


def test_a_constant_member_decides_at_compile_time(device):
    @tn.kernel
    def update(mode: tn.Const[Mode], a):
        match mode:
            case Mode.ADD | Mode.SCALE:
                a[0] = len(tn.local(mode.value, tn.f32))
            case _:
                a[0] = a.no_such_attribute

    a = np.zeros(1)
    update[1, 1](Mode.SCALE, a)
    assert a[0] == 2


@agrees_for(*range(-3, 13))
def test_values_alternatives_captures_and_guards(n):
    result, seen = -1, 99
    match n:
        case 0:
            result = 100
        case 1 | 2 | -3:
            result = 200
        case (3 | 4) as small if small % 2:
            result = 300 + small
        case Level.HIGH:
            result = 400
        case seen if seen > 10:
            result = 500
        case 4 | 5:
            result = 600
    match n / 2:
        case 0.5 | 2:
            half = 1
        case _:
            half = 2
    return result, seen, half


@agrees_for(*range(8))
def test_the_subject_is_evaluated_once_and_guards_in_order(n):
    trace = 0

    def note(digit, value):
        nonlocal trace
        trace = trace * 10 + digit
        return value

    for k in range(n):
        match note(1, k):
            case 0 if note(2, n > 3):
                continue
            case 0 | 1 if note(3, n % 2):
                pass
            case 3:
                break
        note(4, 0)
    return (trace,)


def describe(items):
    match items:
        case ():
            return 0
        case (only,):
            return 10 + only
        case (0, y) | (y, 0):
            return 20 + y
        case [x, y] if x == y:
            return 30
        case (1, *middle, last):
            return 40 + len(middle) + 100 * last + 1000 * sum(middle)
        case (_, *_):
            return 50
        case _:
            return 60


@agrees_for(0, 1, 2, 3)
def test_sequences(n):
    match (n, (n % 2, 7)):
        case (2, (_, z)) | (z, (1, _)):
            nested = z
        case _:
            nested = -1
    pairs = describe((n, 2)), describe((3, n)), describe(Point(n, 0))
    return describe(()), describe((n,)), *pairs, describe((n, 4, 5, 6)), describe(n), nested


def measure(shape):
    match shape:
        case Disc(color=Color.RED):
            return 1
        case Circle(Point(0, y), radius=r) if r > 0:
            return 10 + y + r
        case Circle(centre=Point(x=x)):
            return 20 + x
        case Point(x, 2 | 3 as y):
            return 30 + x * y
        case bool():
            return 35
        case int(whole):
            return 40 + whole
        case float():
            return 50
        case None:
            return 60
    return 70


@agrees_for(0, 1, 2, 3)
def test_class_patterns(n):
    disc = Disc(Point(0, 5), n, Color.RED if n == 3 else Color.BLUE)
    shapes = measure(disc), measure(Circle(Point(n, 1), 2)), measure(Point(4, n))
    return *shapes, measure(n), measure(n / 2), measure(n > 1), measure(None), measure((4, 2))


@refused("mapping|dict")
def test_mapping_patterns_are_refused(a, n):
    match n:
        case {"x": x}:  # here
            a[0] = x
