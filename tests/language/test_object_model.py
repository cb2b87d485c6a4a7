"""The corners of Python's scopes and special methods, where a compiler could silently differ."""

import copy
import functools
from dataclasses import InitVar, dataclass, field
from enum import Enum, StrEnum
from typing import ClassVar, Final, NamedTuple

import numpy as np
import pytest
from expectations import agrees_for, kernel_error, refused

import tenorite as tn


@agrees_for(0, 3)
def test_a_closure_from_a_factory_sees_the_outermost_variables(n):
    shift = 0

    def scaled(f):
        return lambda v: f(v) * shift

    @scaled
    def plus_one(v):
        return v + 1

    curried = (lambda a: lambda b: a * b + shift + later)(2)
    later, total = 100, 0
    for _ in range(n):
        shift += 1
        total += curried(5) + plus_one(1)
    return total, curried(1)


@agrees_for(0, 9, 23)
def test_nested_functions_that_all_call_one_another(n):
    def a(m) -> int:
        return n if m <= 0 else b(m - 1) if m % 3 else c(m - 1) if m % 2 else d(m - 1) + e(0)

    def b(m) -> int:
        return 1 if m <= 0 else c(m - 1) if m % 3 else d(m - 1) if m % 2 else e(m - 1) + a(0)

    def c(m) -> int:
        return 2 if m <= 0 else d(m - 1) if m % 3 else e(m - 1) if m % 2 else a(m - 1) + b(0)

    def d(m) -> int:
        return 3 if m <= 0 else e(m - 1) if m % 3 else a(m - 1) if m % 2 else b(m - 1) + c(0)

    def e(m) -> int:
        return 4 if m <= 0 else a(m - 1) if m % 3 else b(m - 1) if m % 2 else c(m - 1) + d(0)

    return (a(n),)


@agrees_for(1, 4)
def test_a_closure_reads_what_a_later_line_assigned_on_the_last_trip(n):
    def twice():
        return last * 2

    total = 0
    for i in range(n):
        if i:
            total += twice()
        last = i + 5
    return (total,)


@agrees_for(0, 3)
def test_a_generator_in_a_header_reads_variables_on_each_trip(n):
    scale, total = 1, 0
    for v in (t * scale for t in range(n)):
        total += v
        scale = 5 if v else 2
    return total, next((i for i in range(n) if i * i > 1), -1)


@agrees_for(0, 1)
def test_a_pattern_that_fails_assigns_nothing(n):
    low, high = 6, 7
    match (n, 2):
        case (low, 0) | (0, low):
            return low, high
        case (_, high):
            return low, high
    return 0, 0


def passing_on(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return f(*args, **kwargs) + 1

    return wrapper


@agrees_for(2)
def test_the_usual_decorator(n):
    @passing_on
    def scale(v, *, by=2):
        return v * by

    limit: Final[int] = n
    return scale(limit), scale(n, by=10)


def mixed(h, factor, rounds) -> int:
    return mixed(h * factor, factor, rounds - 1) if rounds else int(h)


@agrees_for(0, 3)
def test_a_constant_that_recursion_passes_on_stays_one(n):
    return (mixed(tn.u8(7), 100, n),)


@dataclass
class Tally:
    count: int

    def __iadd__(self, more):
        self.count += more
        return self


@dataclass
class Tallies:
    first: int

    def __getitem__(self, index):
        return Tally(self.first)

    def __setitem__(self, index, tally):
        self.first = tally.count


@agrees_for(3)
def test_an_in_place_operator_still_stores_through_setitem(n):
    tallies = Tallies(n)
    tallies[0] += 4
    twin = copy.copy(tallies)
    twin.first = 0
    return (tallies.first,)


@dataclass(order=True)
class Base:
    v: int
    __secret: ClassVar[int] = 3

    def __add__(self, other):
        return self.__secret

    @classmethod
    def make(cls, v):
        return cls(v)


class Derived(Base):
    def __init__(self, v):
        super().__init__(v * 2)

    def __radd__(self, other):
        return 20

    @classmethod
    def make(cls, v):
        return super().make(v + 1)


@agrees_for(-1, 2)
def test_inheritance(n):
    d = Derived.make(n)
    same = d.__class__(1)
    return Base(n) + d, d + Base(n), d.v, d < same, hasattr(d, "w"), getattr(d, "w", 9)


class Span(NamedTuple):
    start: int
    end: int

    def __iter__(self):
        return iter((self.end, self.start))

    def __eq__(self, other):
        return self.start == other.start

    def __lt__(self, other):
        return self.end < other.end


@agrees_for(0, 5)
def test_a_named_tuple_keeps_the_methods_that_it_does_not_define(n):
    a, b = Span(1, n), Span(1, 2)
    first, _ = a
    return first, a[0], a == b, a != b, a < b, Span(0, n) > b


class Mode(StrEnum):
    UP = "up"
    DOWN = "down"


class Rate(float, Enum):
    SLOW = 0.5
    FAST = 2.0


@agrees_for(0, 2)
def test_members_that_are_also_strings_or_floats(n):
    mode, rate = (Mode.UP, Rate.FAST) if n else (Mode.DOWN, Rate.SLOW)
    return "up" == mode, mode != "up", n == rate, rate < n


@dataclass(frozen=True)
class Ray:
    direction: int
    scale: InitVar[int] = 1
    square: int = field(init=False)

    def __post_init__(self, scale):
        object.__setattr__(self, "direction", abs(self.direction) * scale)
        object.__setattr__(self, "square", self.direction**2)


def bounce(ray, depth) -> int:
    return ray.square + bounce(Ray(-ray.direction, 2), depth - 1) if depth else 0


@agrees_for(0, 3)
def test_fields_set_while_an_instance_is_made_cost_it_nothing_later(n):
    return (bounce(Ray(-n), n),)


@dataclass
class Payload:
    v: int


@agrees_for(1, 4)
def test_later_items_of_tuples_matter_only_on_a_tie(n):
    best = min((i * 7 % 5, i, Payload(i * 10)) for i in range(1, n + 1))
    return best[2].v, (n, None) < (9, None)


def test_a_tie_between_items_with_no_order_is_a_type_error(device):
    @tn.kernel
    def k(a):
        a[0] = (a[0], Payload(1)) < (a[1], Payload(2))

    kernel_error(TypeError, k[1, 1], np.zeros(2))


@dataclass
class Lazy:
    w: int = field(init=False)


def test_a_field_that_was_never_assigned_is_an_attribute_error(device):
    @tn.kernel
    def k(a):
        lazy = Lazy()
        if a[0]:
            lazy.w = 5
        a[0] = lazy.w

    k[1, 1](a := np.ones(1))
    assert a[0] == 5
    kernel_error(AttributeError, k[1, 1], np.zeros(1))


def test_changes_to_defaults_and_classes_recompile(device):
    class Sub(Payload):
        pass

    settings = Payload(1)

    def scaled(by=settings):
        return by.v

    @tn.kernel
    def k(out):
        out[:] = scaled(), bool(Sub(0))

    k[1, 1](out := np.zeros(2))
    assert out.tolist() == [1, 1]
    settings.v = 5
    k[1, 1](out)
    assert out.tolist() == [5, 1]
    Sub.__bool__ = lambda self: False
    k[1, 1](out)
    assert out.tolist() == [5, 0]


@dataclass
class Clamped:
    v: float

    def __setattr__(self, name, value):
        object.__setattr__(self, name, max(value, 0))


@dataclass(eq=False)
class Cached:
    v: float

    @functools.cached_property
    def twice(self):
        return 2 * self.v


@refused("__setattr__")
def test_hooks_are_not_passed_by(a):
    a[0] = Clamped(a[0]).v  # here


@refused("@property")
def test_nothing_is_cached(a):
    a[0] = Cached(a[0]).twice  # here


@refused("define __eq__")
def test_instances_are_not_compared_by_identity(a):
    a[0] = Cached(1) == Cached(1)  # here


@refused("nest at most")
def test_a_linked_list_cannot_grow_in_a_loop(a):
    rest = None
    for v in a:
        rest = (v, rest)  # here
    a[0] = rest[0]


def test_closures_that_share_parts_cannot_be_exponentially_many():
    def both(f, g):
        return lambda v: f(g(v))

    f = abs
    for _ in range(30):
        f = both(f, f)
    with pytest.raises(tn.LaunchError, match="items"):
        tn.compile(lambda f: None, [f])


@dataclass
class Loose:
    v: object


@agrees_for(0, 3)
def test_instances_that_meet_widen_their_fields_together(n):
    whole, real = Loose(n), Loose(0.5)
    chosen = whole if n else real
    chosen.v += 1
    return whole.v, real.v


@dataclass
class Color:
    red: float

    def __add__(self, other):
        return Color(self.red + other.red)

    def __iadd__(self, other):
        self.red += other.red
        return self


@dataclass
class Lamp:
    color: Color

    def __post_init__(self):
        self.color = self.color + self.color


SKY, LAMP = Color(0.5), Lamp(Color(1))


def trace(depth, color) -> Color:
    return color + trace(depth - 1, Color(color.red / 2)) if depth else SKY


@agrees_for(0, 4)
def test_changing_one_instance_costs_the_others_nothing(n):
    total, best = Color(0), SKY
    for i in range(n):
        hit = Color(i * 7 % 5)
        if hit.red > best.red:
            best = hit
        total += trace(i, hit) + Lamp(best).color
    lamp = copy.deepcopy(LAMP)
    lamp.color.red += n
    return total.red, best.red, lamp.color.red, LAMP.color.red


@agrees_for(0, 1)
def test_an_instance_that_may_be_assigned_through_another_name(n):
    first, second = Color(1), Color(2)
    first.red += 10
    chosen = first if n else second
    chosen.red += 100
    return first.red, second.red


@agrees_for(3, 32, 45)
def test_membership_in_bytes_and_sets(n):
    return n in b" +-", n in {1, 3}, n not in {n + 1}, n in SMALL


SMALL = frozenset(range(5))


@agrees_for(3, -7)
def test_a_mask_of_64_bits_makes_an_int_unsigned(n):
    state = n
    for _ in range(3):
        state = (state * 6364136223846793005 + 1442695040888963407) & 0xFFFFFFFFFFFFFFFF
    return state >> 33, (n & 2**64 - 1) > 0


def test_a_capture_is_checked_only_where_it_is_read(device):
    @tn.kernel
    def k(a):
        if a[0]:
            doubled = a[0] * 2
        get = lambda wanted: doubled if wanted else -1.0  # noqa: E731
        a[2] = get(a[1])

    for elements, expected in [([0, 0, 0], -1), ([4, 1, 0], 8)]:
        k[1, 1](a := np.array(elements, float))
        assert a[2] == expected
    kernel_error(UnboundLocalError, k[1, 1], np.array([0.0, 1, 0]))


@dataclass
class Tuned:
    gain: int = 1
    bias: int = field(default=2, init=False)


class Retuned(Tuned):
    gain, bias = 8, 7


@agrees_for(0)
def test_a_subclass_overrides_only_what_init_does_not_assign(n):
    return Retuned().gain, Retuned().bias, Tuned(n).bias
