"""How scalars, tuples, keywords and defaults reach a kernel, and what is refused."""

from typing import TypeVar

import numpy as np
import pytest
from harness import NUMBERS, assert_same, edges, fingerprint, kernel_from, spelling, type_with
from launching import floats, refused, saxpy, store

import tenorite as tn

T = TypeVar("T")


def test_scalars_of_every_size_are_packed_in_order(device):
    kinds = [tn.i8, tn.f32, tn.i64, bool, tn.f64, tn.u8, tn.i16, tn.u64, tn.u16, float, tn.u32, int]
    values = [-3, 1.5, -(2**40), True, 1.5, 250, -300, 2**63, 60_000, 0.1, 4_000_000_000, -5]
    parameters = [f"p{k}: {spelling(kind)}" for k, kind in enumerate(kinds)]
    body = "\n".join(f"out[{k}] = p{k}" for k in range(len(kinds)))
    out = np.zeros(len(kinds))
    kernel_from([*parameters, "out"], body)[1, 1](*values, out)
    assert out.tolist() == values


@pytest.mark.parametrize("kind", NUMBERS)
def test_scalar_arguments_keep_their_values(device, kind):
    for value in edges(kind):
        out = np.ones(1, kind)
        store[1, 1](value, out)
        assert_same(out, [value])


def test_an_unannotated_scalar_keeps_its_type(device):
    @tn.kernel
    def identify(value, marks):
        marks[0], marks[1], marks[2], marks[3] = fingerprint(value)

    for kind in (int, float, tn.i64, tn.f64, tn.f32, tn.u8, int):
        marks = np.zeros(4)
        identify[1, 1](kind(1), marks)
        assert type_with(marks) is kind


def test_int_arguments_multiply_in_64_bits(device):
    @tn.kernel
    def area(width: int, height: int, out):
        out[0] = width * height

    for kind in (int, tn.i32):
        out = np.zeros(1, tn.i64)
        area[1, 1](kind(70_000), kind(40_000), out)
        assert out[0] == 2_800_000_000


def test_annotations_convert_numbers(device):
    @tn.kernel
    def convert(a: float, b: tn.f32, c: float, out):
        out[0], out[1], out[2] = a, b, c

    out = np.zeros(3)
    convert[1, 1](0.1, 0.1, 3, out)
    assert out.tolist() == [0.1, float(tn.f32(0.1)), 3]


def test_tuples_of_numbers_and_arrays(device):
    @tn.kernel
    def combine(terms, arrays):
        offset, (scale, flag) = terms
        source, target = arrays
        target[0] = source[0] * scale + offset + flag + len(terms)

    for offset in (1, -100):
        target = np.zeros(1)
        combine[1, 1]((tn.i8(offset), (0.5, True)), (floats(1, 8), target))
        assert target[0] == 7 + offset


def test_keyword_and_default_arguments(device):
    @tn.kernel
    def affine(out, x, scale=10, *, offset=3):
        out[0] = x * scale + offset

    out = np.zeros(1, tn.i64)
    affine[1, 1](out, 2)
    assert out[0] == 23
    affine[1, 1](offset=1, x=4, out=out, scale=100)
    assert out[0] == 401


def test_a_type_variable_stands_for_one_type(device):
    @tn.kernel
    def scale(alpha: T, x: tn.Array[T], y: tn.Array[T]):
        y[0] = alpha * x[0]

    for kind in (tn.f32, tn.f64):
        y = np.zeros(1, kind)
        scale[1, 1](0.1, np.full(1, 3, kind), y)
        assert y[0] == kind(0.1) * kind(3)
    with refused("parameter 'y'"):
        scale[1, 1](0.1, floats(1), np.zeros(1))


WRONG_ARGUMENTS = {
    "dtype": ("x", (2.0, np.ones(4), floats(4))),
    "integer dtype": ("y", (2.0, floats(4), np.ones(4, tn.i32))),
    "rank": ("y", (2.0, floats(4), floats((2, 2)))),
    "a number for an array": ("x", (2.0, 1.0, floats(4))),
    "a list for an array": ("x", (2.0, [1.0] * 4, floats(4))),
    "None for an array": ("y", (2.0, floats(4), None)),
    "an array for a number": ("alpha", (floats(4), floats(4), floats(4))),
    "a string for a number": ("alpha", ("2", floats(4), floats(4))),
}


@pytest.mark.parametrize("case", WRONG_ARGUMENTS)
def test_a_wrong_argument_is_named(device, case):
    saxpy[1, 4](2.0, floats(4), floats(4))
    name, arguments = WRONG_ARGUMENTS[case]
    with refused(f"parameter '{name}'"):
        saxpy[1, 4](*arguments)


@pytest.mark.parametrize(
    "value", [2**70, -(2**63) - 1, {}, np.array(["a"]), np.array([None])], ids=repr
)
def test_a_value_that_no_kernel_takes_is_named(device, value):
    store[1, 1](1, np.zeros(1))
    with refused("parameter 'value'"):
        store[1, 1](value, np.zeros(1))


@pytest.mark.parametrize("count", [0, 2, 4])
def test_a_wrong_number_of_arguments(device, count):
    with refused():
        saxpy[1, 4](*[2.0, floats(4), floats(4), 0][:count])
