"""Arguments, launch shapes, and where a kernel's source comes from."""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import pytest
from harness import (
    NUMBERS,
    assert_same,
    edges,
    fingerprint,
    kernel_from,
    spelling,
    type_with,
)
from launching import copy, copy2, entangle, entangle_kernel, floats, hungry, refused, saxpy, store

import tenorite as tn

T = TypeVar("T")


# Scalars and tuples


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


# NumPy arrays


def test_writing_through_a_view_leaves_its_neighbours(device):
    h = np.full(10, 7, tn.f32)
    copy.over(5)(floats(5), h[::2])
    assert_same(h, [1, 7] * 5)


def test_strides_that_are_no_multiple_of_the_element(device):
    records = np.zeros(5, [("tag", "u1"), ("x", "f4"), ("y", "f4")])
    records["tag"], records["x"], records["y"] = 9, np.arange(5), 100
    saxpy.over(5)(2.0, records["x"], records["y"])
    assert records.tolist() == [(9, k, 100 + 2 * k) for k in range(5)]


def test_a_misaligned_array(device):
    y = np.zeros(17, tn.u8)[1:].view(tn.f32)
    saxpy.over(4)(2.0, floats(4), y)
    assert_same(y, [2] * 4)


def test_foreign_byte_order_is_never_misread(device):
    source, target = np.arange(4, dtype=np.dtype(tn.i32).newbyteorder()), np.zeros(4, tn.i32)
    try:
        copy.over(4)(source, target)
    except tn.LaunchError as error:
        assert "parameter 'source'" in str(error)
    else:
        assert_same(target, [0, 1, 2, 3])


def test_read_only_arrays_can_be_read_but_not_written(device):
    frozen, y = floats(4), floats(4)
    frozen.flags.writeable = False
    saxpy.over(4)(2.0, frozen, y)
    assert_same(y, [3] * 4)
    with refused("parameter 'y'"):
        saxpy.over(4)(2.0, y, frozen)
    assert_same(frozen, [1] * 4)


@pytest.mark.parametrize(
    "source",
    [
        np.broadcast_to(np.arange(4), (3, 4)),
        np.broadcast_to(np.arange(3)[:, None], (3, 4)),
        np.broadcast_to(np.array(7), (3, 4)),
        np.lib.stride_tricks.sliding_window_view(np.arange(6), 4),
    ],
    ids=["rows", "columns", "scalar", "windows"],
)
def test_arrays_that_repeat_elements(device, source):
    target = np.zeros((3, 4), tn.i64)
    copy2.over(4, 3)(source, target)
    assert_same(target, source)


def test_empty_arrays(device):
    @tn.kernel
    def measure(a, b, out):
        for k in range(len(a)):
            a[k] = 1
        out[0], out[1], out[2] = len(a), len(b), b.size

    out = np.full(3, -1)
    measure[1, 1](np.zeros(0), np.zeros((3, 0)), out)
    assert_same(out, [0, 3, 0])


def test_elements_that_the_kernel_skips_keep_their_values(device):
    out = np.arange(5.0)
    store[1, 1](9.0, out)
    assert_same(out, [9, 1, 2, 3, 4])


def test_each_launch_reads_the_array_afresh(device):
    x, y = floats(4), floats(4, 0)
    launch = saxpy[1, 4]
    launch(1.0, x, y)
    x[:], y[0] = 10, 100
    launch(2.0, x, y)
    assert_same(y, [120, 21, 21, 21])


OVERLAPS = {
    "apart": lambda h: (h[:6], h[6:]),
    "the same": lambda h: (h, h),
    "shifted up": lambda h: (h[1:], h[:-1]),
    "shifted down": lambda h: (h[:-3], h[3:]),
    "one element": lambda h: (h[:6], h[5:]),
    "inside": lambda h: (h[4:7], h),
    "reversed": lambda h: (h, h[::-1]),
    "interleaved": lambda h: (h[::2], h[1::2]),
    "other strides": lambda h: (h[::3], h[::2]),
    "row and column": lambda h: (h.reshape(3, 4)[1], h.reshape(3, 4)[:, 2]),
}


@pytest.mark.parametrize("case", OVERLAPS)
def test_overlapping_arguments_share_their_elements(device, case):
    entangle_kernel[1, 1](np.arange(12), np.arange(12))
    h, expected = np.arange(12), np.arange(12)
    entangle(*OVERLAPS[case](expected))
    entangle_kernel[1, 1](*OVERLAPS[case](h))
    assert_same(h, expected)


def test_an_argument_that_is_only_read_sees_writes_to_its_alias(device):
    @tn.kernel
    def reinterpret(bits, x, out):
        out[0] = x[1]
        bits[1] = 0x40000000
        out[1] = x[1]

    x, out = floats(2), floats(2, 0)
    reinterpret[1, 1](x.view(tn.u32), x, out)
    assert_same(out, [1, 2])
    assert_same(x, [1, 2])


def test_a_chain_of_overlaps(device):
    @tn.kernel
    def relay(first, last, middle):
        first[-1] = 50
        middle[-1] = middle[0] + 1
        last[-1] = last[0] + 1

    h = np.zeros(7, tn.i64)
    relay[1, 1](h[:3], h[4:], h[2:5])
    assert_same(h, [0, 0, 50, 0, 51, 0, 52])


# Launch shapes


@pytest.mark.parametrize("n", [1, 31, 256, 1000, 4097])
def test_over_covers_every_element_once(device, n):
    x, y = np.arange(n, dtype=tn.f32), floats(n)
    saxpy.over(n)(2.0, x, y)
    assert_same(y, 2 * x + 1)


@pytest.mark.parametrize("sizes", [(5, 3, 2), (1, 300, 1), (1, 1, 70), (40, 9, 1)])
def test_over_three_axes(device, sizes):
    @tn.kernel
    def visit(counts):
        x, y, z = tn.global_idx.x, tn.global_idx.y, tn.global_idx.z
        if x < counts.shape[0] and y < counts.shape[1] and z < counts.shape[2]:
            tn.atomic.add(counts, (x, y, z), 1)

    counts = np.zeros(sizes, tn.i32)
    visit.over(*sizes)(counts)
    assert_same(counts, np.ones(sizes))


@pytest.mark.parametrize("sizes", [(0,), (4, 0), (4, 4, 0)])
def test_an_empty_launch_does_nothing(device, sizes):
    out = np.zeros(1)
    store.over(*sizes)(1.0, out)
    assert out[0] == 0


def test_ways_to_spell_a_launch(device):
    launches = [
        saxpy[2, 4],
        saxpy[(2,), (4, 1, 1)],
        saxpy[np.int64(2), np.int32(4)],
        saxpy.configure(2, 4),
        saxpy.configure((2, 1), 4, shared=1024, stream=None),
    ]
    y = floats(9, 0)
    for launch in launches:
        launch(1.0, floats(9), y)
    assert_same(y, [5] * 8 + [0])


def test_a_kernel_without_parameters(device):
    @tn.kernel
    def complain():
        if tn.global_idx.x == 3:
            raise ValueError("reached")

    complain[1, 3]()
    tn.synchronize()
    with pytest.raises(ValueError, match="reached"):
        complain[1, 4]()
        tn.synchronize()


@pytest.mark.parametrize(
    ("grid", "block", "words"),
    [
        (1, 2048, [2048, 1024]),
        (1, (64, 32), [2048, 1024]),
        (1, (1, 1, 128), [128, 64]),
        ((1, 70_000), 1, [70_000, 65_535]),
        (2**31, 1, [2**31, 2**31 - 1]),
        (1, 0, []),
        (-1, 1, [-1]),
        (1.5, 1, [1.5]),
        ((1, 1, 1, 1), 1, []),
    ],
)
def test_impossible_shapes(device, grid, block, words):
    with refused(*words):
        store[grid, block](1.0, np.zeros(1))


def test_over_a_negative_size(device):
    with refused(-1):
        store.over(-1)(1.0, np.zeros(1))


def test_a_call_needs_a_launch_shape():
    with refused():
        store(1.0, np.zeros(1))


def test_too_much_shared_memory(device):
    @tn.kernel
    def greedy(out):
        s = tn.shared(2**18, tn.f32)
        s[tn.thread_idx.x] = 1
        tn.barrier()
        out[tn.thread_idx.x] = s[1 - tn.thread_idx.x]

    with refused(2**20):
        greedy[1, 2](floats(2))
    with refused(2**20):
        store.configure(1, 1, shared=2**20)(1.0, np.zeros(1))


def test_too_many_registers(gpu):
    a = np.ones((1024, 64))
    with refused(1024, "register"):
        hungry(64)[1, 1024](a, 1)
    hungry(64, max_registers=64)[1, 1024](a, 1)
    assert_same(a[:, 0], [sum(range(2, 66))] * 1024)


def test_the_block_option_is_a_contract(device):
    @tn.kernel(block=(8, 4))
    def count(out):
        tn.atomic.add(out, 0, 1)
        tn.atomic.max(out, 1, tn.block_dim.x * 10 + tn.block_dim.y)

    out = np.zeros(2, tn.i32)
    count[2, (8, 4)](out)
    assert_same(out, [64, 84])
    count.over(9, 3)(out)
    assert_same(out, [128, 84])
    for block in (32, (4, 8)):
        with refused():
            count[1, block](out)


def test_launches_from_several_host_threads(device):
    def work(k):
        y = floats(100, 0)
        for _ in range(10):
            saxpy.over(100)(float(k), floats(100), y)
        return y

    with ThreadPoolExecutor(4) as pool:
        assert_same([*pool.map(work, range(8))], [floats(100, 10 * k) for k in range(8)])


# Compiling, and where the source comes from


def test_annotations_serve_when_there_are_no_arguments():
    ptx = tn.compile(saxpy, arch="sm_90").ptx
    assert ".target sm_90" in ptx
    assert ".entry saxpy" in ptx


def test_compiling_needs_a_type_for_every_parameter():
    with pytest.raises(tn.TenoriteError, match="source"):
        tn.compile(copy)


SOURCE = """\
import tenorite as tn

@tn.kernel
def answer(out: tn.Array[tn.i32]):
    out[0] = 123456
"""


def assert_compiles_as_defined_or_says_how(define):
    try:
        ptx = tn.compile(define()).ptx
    except tn.CompileError as error:
        assert "tn.from_source" in str(error)
    else:
        assert "123456" in ptx


def test_from_source_keeps_texts_apart(device):
    modules = [tn.from_source(SOURCE), tn.from_source(SOURCE.replace("123456", "7"))]
    for module, expected in zip(modules, (123456, 7), strict=True):
        out = np.zeros(1, tn.i32)
        module.answer[1, 1](out)
        assert out[0] == expected


def test_names_outside_ascii(device):
    text = SOURCE.replace("answer", "größe").replace("out", "結果").replace("    ", "\t")
    out = np.zeros(1, tn.i32)
    tn.from_source(text).größe[1, 1](out)
    assert out[0] == 123456


def test_a_kernel_from_exec():
    def define():
        scope = {}
        exec(SOURCE, scope)
        return scope["answer"]

    assert_compiles_as_defined_or_says_how(define)


def test_a_file_edited_after_import(tmp_path):
    def define():
        path = tmp_path / "edited.py"
        path.write_text(SOURCE)
        kernel = runpy.run_path(str(path))["answer"]
        path.write_text(SOURCE.replace("123456", "654321"))
        return kernel

    assert_compiles_as_defined_or_says_how(define)


def python(folder, *arguments):
    """Run a new interpreter, with a cache of its own in `folder`."""
    root = Path(tn.__file__).parent.parent
    path = os.pathsep.join([str(root), *filter(None, [os.environ.get("PYTHONPATH")])])
    settings = {"PYTHONPATH": path, "TENORITE_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )


def test_a_kernel_from_the_command_line(tmp_path):
    result = python(tmp_path, "-c", SOURCE + "print(tn.compile(answer).ptx)")
    assert "123456" in result.stdout or "tn.from_source" in result.stderr.splitlines()[-1]


def test_edits_between_runs_take_effect(tmp_path):
    script = SOURCE.replace("123456", "library.helper() + OFFSET") + "print(tn.compile(answer).ptx)"
    for base, offset in ((111000, 111), (222000, 111), (222000, 333)):
        (tmp_path / "library.py").write_text(f"def helper():\n    return {base}\n")
        (tmp_path / "main.py").write_text(f"import library\nOFFSET = {offset}\n{script}\n")
        result = python(tmp_path, "main.py")
        assert str(base + offset) in result.stdout, result.stderr
