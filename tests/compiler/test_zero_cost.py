"""Closures and classes compile to no more than the same code written out by hand."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import tenorite as tn


def instructions(ptx):
    return re.findall(r"^\s+(?:@!?%\w+\s+)?([a-z][\w.:]*)[^;\n]*;", ptx, re.MULTILINE)


def assert_costs_nothing(abstract, arguments, by_hand, plain_arguments):
    ptx = tn.compile(abstract, arguments).ptx
    actual, expected = instructions(ptx), instructions(tn.compile(by_hand, plain_arguments).ptx)
    assert any(name.startswith("st.global") for name in actual)
    assert len(actual) <= len(expected), ptx
    assert ".local" not in ptx


def floats(*shape):
    """Return an array aligned to 16 bytes, since a compile specialises on alignment."""
    padded = np.zeros(np.prod(shape) + 4, tn.f32)
    return padded[-padded.ctypes.data % 16 // 4 :][: np.prod(shape)].reshape(shape)


def test_a_generic_map_of_a_closure_from_the_host():
    def generic(f, a, out):
        i = tn.global_idx.x
        if i < len(out):
            out[i] = f(a[i])

    def by_hand(factor, a, out):
        i = tn.global_idx.x
        if i < len(out):
            out[i] = a[i] * factor

    factor, a, out = tn.f32(2.5), floats(64), floats(64)
    assert_costs_nothing(generic, (lambda x: x * factor, a, out), by_hand, (factor, a, out))


def test_closures_made_in_the_kernel():
    def for_each(a, visit):
        for k in range(len(a)):
            visit(a[k])

    def abstract(a, out, factor):
        total = tn.f32(0)

        def add(x):
            nonlocal total
            total += x * factor

        for_each(a, add)
        out[0] = total

    def by_hand(a, out, factor):
        total = tn.f32(0)
        for k in range(len(a)):
            total += a[k] * factor
        out[0] = total

    arguments = floats(64), floats(4), tn.f32(2.5)
    assert_costs_nothing(abstract, arguments, by_hand, arguments)


class Vec(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def scaled(self, factor):
        return Vec(self.x * factor, self.y * factor)

    @property
    def square(self):
        return self.x * self.x + self.y * self.y


def test_a_named_tuple_with_methods():
    def abstract(m, wind, out):
        i = tn.global_idx.x
        if i < len(out):
            out[i] = (Vec(m[i, 0], m[i, 1]) + wind.scaled(0.5)).square

    def by_hand(m, wind_x, wind_y, out):
        i = tn.global_idx.x
        if i < len(out):
            x, y = m[i, 0], m[i, 1]
            x, y = x + wind_x * 0.5, y + wind_y * 0.5
            out[i] = x * x + y * y

    m, wind, out = floats(64, 2), Vec(tn.f32(1), tn.f32(2)), floats(64)
    assert_costs_nothing(abstract, (m, wind, out), by_hand, (m, *wind, out))


@dataclass
class Moments:
    count: int
    mean: tn.f32

    def add(self, x):
        self.count += 1
        self.mean += (x - self.mean) / self.count


def test_a_mutable_dataclass_with_methods():
    def abstract(a, out):
        moments = Moments(0, 0.0)
        for x in a:
            if x > 0:
                moments.add(x)
        out[0] = moments.mean

    def by_hand(a, out):
        count, mean = 0, tn.f32(0)
        for x in a:
            if x > 0:
                count += 1
                mean += (x - mean) / count
        out[0] = mean

    arguments = floats(64), floats(4)
    assert_costs_nothing(abstract, arguments, by_hand, arguments)
