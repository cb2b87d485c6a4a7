"""Named tuples and dataclasses in kernels: construction, methods, and assigned fields."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from expectations import agrees_for, refused
from harness import assert_runs_as_python, assert_same

import tenorite as tn

T = TypeVar("T")
SOME = (-3, 0, 1, 2, 7)


class Point(NamedTuple):
    x: int
    y: int = 5

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def flipped(self):
        return Point(self.y, self.x)


@dataclass(frozen=True)
class Vec:
    x: float
    y: float = 1.0
    RANK: ClassVar[int] = 2

    @staticmethod
    def cross(p, q):
        return p.x * q.y - p.y * q.x

    @classmethod
    def splat(cls, value):
        return cls(value, value)

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __mul__(self, scale):
        return Vec(self.x * scale, self.y * scale)

    __rmul__ = __mul__

    def __rsub__(self, number):
        return Vec(number - self.x, number - self.y)

    def __neg__(self):
        return self * -1

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __abs__(self):
        return math.sqrt(self @ self)

    def __lt__(self, other):
        return self @ self < other @ other

    def __bool__(self):
        return self.x != 0

    def __call__(self, t, *, power=1):
        return self.x + self.y * t * power


@dataclass(slots=True)
class Tally:
    total: int = 0
    count: int = 0

    def add(self, value):
        self.total += value
        self.count += 1
        return self

    def __iadd__(self, value):
        return self.add(value)

    def __len__(self):
        return self.count


@dataclass
class Ledger:
    credit: Tally
    debit: Tally


@dataclass(frozen=True)
class Ring:
    items: tn.Array[tn.i64]
    start: int

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.items[(self.start + i) % len(self)]

    def __setitem__(self, i, value):
        self.items[(self.start + i) % len(self)] = value


ORIGIN, CORNER, RUNNING = Vec(0.5, -2.0), Point(3, 4), Tally(10, 1)


@agrees_for(*SOME)
def test_named_tuples(n):
    p, q = Point(n), Point(y=n, x=2)
    x, y = p._replace(y=n * 2)
    as_tuple = p[0], q[-1], q[n % 2], len(p), sum(q), p == (n, 5), p < q, p != q
    return *p, *q, x, y, p.dot(q), p.flipped.x, Point(*q).y, *as_tuple


@agrees_for(*SOME)
def test_methods_of_every_kind(n):
    v = Vec(y=n, x=3)
    changed = dataclasses.replace(v, x=n / 2)
    bound = Point(n).dot
    statics = Vec.cross(v, Vec(n)), v.cross(v, changed), Vec.splat(n).y, v.splat(2).x
    return v.x, changed.x, changed.y, v.RANK, bound(CORNER), Point.dot(CORNER, Point(n)), *statics


@agrees_for(*SOME)
def test_operators(n):
    v, w = Vec(n, 4), Vec(3, -1)
    u = 2 * v + w * 0.5 + -(10 - v)
    alias = v
    alias += w
    tests = v < w, v > w, v == Vec(2, 4), v != w, bool(v), not v, (v or w).y, 1 if v else 2
    return u.x, u.y, v @ w, abs(v), v(2), v(2, power=n), alias.x, v.x, *tests


@dataclass(order=True, frozen=True)
class Version:
    major: int
    minor: int
    build: int = field(default=0, compare=False)


@agrees_for(*range(9))
def test_generated_comparisons(n):
    v, w = Version(n // 3, n % 3, n), Version(1, 1)
    other_class = v == Point(1, 1)
    return v < w, v <= w, v == w, v != w, v >= w, v > w, max(v, w).build, other_class


def test_indexing_operators(device):
    def rotate(a, n):
        ring = Ring(a, n)
        ring[0] = ring[-1] + len(ring)
        ring[7] += 100
        ring.items[0] -= 1

    assert_runs_as_python(rotate, np.arange(5), 3)


@dataclass
class Shape:
    scale: int
    area: int = field(init=False)

    def __post_init__(self):
        self.area = self.unit() * self.scale**2

    def unit(self):
        return 1

    @classmethod
    def doubled(cls, scale):
        return cls(2 * scale)

    @property
    def diameter(self):
        return 2 * self.scale

    @diameter.setter
    def diameter(self, value):
        self.scale = value // 2


@dataclass
class Prism(Shape):
    height: int = field(default=3, kw_only=True)
    uses: Tally = field(default_factory=Tally)

    def __post_init__(self):
        super().__post_init__()
        self.uses.add(self.area)

    def unit(self):
        return super().unit() + self.height


@agrees_for(*SOME)
def test_post_init_and_inheritance(n):
    shape, prism, other = Shape(n), Prism(n, height=n + 1), Prism.doubled(n)
    rebuilt = dataclasses.replace(shape, scale=n + 1)
    shape.diameter += 6
    kinds = isinstance(prism, Shape), isinstance(shape, Prism), isinstance(CORNER, (Vec, tuple))
    areas = shape.area, prism.area, other.area, rebuilt.area
    return *areas, shape.scale, prism.uses.total, other.uses.count, *kinds


@dataclass(frozen=True)
class Pair(Generic[T]):
    first: T
    second: T

    def total(self) -> T:
        return self.first + self.second


@agrees_for(*SOME)
def test_a_generic_keeps_the_types_that_it_is_given(n):
    small, real = Pair(tn.u8(200), tn.u8(n + 60)), Pair[float](0.5, n / 4)
    return small.total(), real.total(), Pair(Vec(n), ORIGIN).total().x


def test_field_annotations_convert(device):
    class Pixel(NamedTuple):
        level: tn.u8
        weight: tn.f32

    @dataclass
    class Cell:
        level: tn.u8
        weight: float

    @tn.kernel
    def convert(n, x, out):
        pixel, cell = Pixel(n, x), Cell(n, tn.f32(x))
        out[0], out[1], out[2], out[3] = *pixel, cell.level, cell.weight / 3
        cell.level = n + 1
        out[4], out[5] = cell.level, pixel._replace(level=n + 2).level

    out, x = np.zeros(6), tn.f32(0.1)
    convert[1, 1](300, 0.1, out)
    assert_same(out, np.array([44, x, 44, x / 3, 45, 46], tn.f64))


@agrees_for(*SOME)
def test_values_through_branches_and_loops(n):
    v, p = Vec(0.0), Point(0, 1)
    for k in range(n):
        v = v + Vec(k) if k % 2 else v * 2
        p = Point(p.y, p.x + p.y)
    chosen = (p, CORNER, p.flipped)[n % 3]
    return v.x, v.y, *p, *chosen


@agrees_for(*SOME)
def test_a_mutable_dataclass_is_shared(n):
    def record(tally, value):
        if value % 2:
            tally.add(value)
        tally = Tally()
        tally.add(1000)

    tally = Tally()
    alias, packed, read = tally, (tally, 1), lambda: tally.total
    copy = dataclasses.replace(tally)
    for k in range(n):
        record(alias, k)
    alias += 100
    packed[0].add(1).add(2)
    in_order = tally.total + tally.add(5).total
    return tally.total, len(tally), read(), copy.total, in_order, bool(copy), tally == alias


@agrees_for(*SOME)
def test_nested_dataclasses_are_shared(n):
    shared = Tally()
    same, apart = Ledger(shared, shared), Ledger(Tally(1), shared)
    inner = apart.credit
    same.credit.add(n)
    apart.debit.total *= 3
    inner.count += n
    return same.debit.total, shared.total, shared.count, apart.credit.count


@agrees_for(*SOME)
def test_each_trip_makes_a_new_instance(n):
    total = 0
    for k in range(n):
        tally = Tally()
        total += tally.add(k).add(1).total
    return (total,)


@refused("made again while the one from an earlier trip is still in use")
def test_a_changed_instance_cannot_outlive_its_trip(a, n):
    previous = current = Tally()
    for k in range(n):
        previous, current = current, Tally(k)  # here
        current.add(10)
    a[0], a[1] = previous.total, current.total


@agrees_for(*SOME)
def test_an_instance_that_is_chosen_at_run_time_is_shared(n):
    left, right = Tally(), Tally()
    (left if n > 1 else right).add(7)
    return left.total, right.total


@refused("'Ledger.credit' cannot be reassigned")
def test_a_field_that_holds_a_changed_instance_cannot_be_assigned(a, n):
    ledger = Ledger(Tally(1), Tally(2))
    old = ledger.credit
    ledger.credit = ledger.debit  # here
    ledger.credit.add(n)
    a[0], a[1] = old.total, ledger.debit.total


def test_structs_as_arguments(device):
    class Job(NamedTuple):
        flag: tn.i8
        ring: Ring
        v: Vec

    @tn.kernel
    def work(job, tally: Tally, out):
        job.ring[0] = job.flag + tally.total
        out[0] = job.v(job.ring[1])

    for k in range(3):
        a, out = np.arange(4), np.zeros(1)
        work[1, 1](Job(tn.i8(-k), Ring(a, k), Vec(0.5, k + 2.0)), Tally(50 + 2 * k), out)
        assert (a[k], out[0]) == (50 + k, 0.5 + (k + 2) * (k + 1))
    assert len(work._variants) == 1


def test_structs_as_globals(device, monkeypatch):
    @tn.kernel
    def read(out):
        out[0] = ORIGIN(CORNER.y) + RUNNING.total + len(tn.local(CORNER.x, tn.f32))

    out = np.zeros(1)
    read[1, 1](out)
    assert out[0] == 0.5 - 8 + 10 + 3
    monkeypatch.setitem(globals(), "CORNER", Point(6, 1))
    read[1, 1](out)
    assert out[0] == 0.5 - 2 + 10 + 6


def test_shuffles(device):
    @tn.kernel
    def exchange(out):
        i = tn.thread_idx.x
        mine = Tally(i, 1)
        pair = tn.warp.shuffle_xor(Pair(Point(i, i << 40), Point(-i)), 1)
        shuffled = tn.warp.shuffle(mine, 3).add(100)
        out[i, 0], out[i, 1] = pair.first.y, pair.second.x
        out[i, 2], out[i, 3] = shuffled.total, mine.total

    out = np.zeros((32, 4), tn.i64)
    exchange[1, 32](out)
    assert_same(out, [[(i ^ 1) << 40, -(i ^ 1), 103, i] for i in range(32)])


@refused("frozen")
def test_a_frozen_field_cannot_be_assigned(n):
    v = Vec(n)
    v.x = 2.0  # here


@refused("NamedTuple|_replace")
def test_a_field_of_a_named_tuple_cannot_be_assigned(n):
    p = Point(n)
    p.x += 1  # here


@refused("argument|parameter", tally=Tally())
def test_a_field_of_an_argument_cannot_be_assigned(tally):
    tally.add(1)  # here


@refused("global|constant")
def test_a_field_of_a_global_cannot_be_assigned(n):
    RUNNING.total = n  # here


@dataclass
class Holder:
    items: tn.Array[tn.f32]


@refused("array")
def test_a_field_that_holds_an_array_cannot_be_assigned(a, b):
    holder = Holder(a)
    holder.items = b  # here


class Plain:
    def __init__(self, x):
        self.x = x


@refused("dataclass")
def test_a_plain_class_cannot_be_instantiated(a):
    a[0] = Plain(a[1]).x  # here


@refused("'z'")
def test_an_unknown_field(a):
    a[0] = Vec(a[1]).z  # here
