"""Python that a kernel cannot hold gets an error at its line, and says what to write instead."""

import pickle
import textwrap

import pytest

import tenorite as tn

PRELUDE = """\
import math
import numpy as np
import tenorite as tn
TABLE = np.arange(4)
ITEMS = [1, 2]
def sometimes(n):
    if n:
        return 1 & 0.5
def forever(n):
    return forever(n)
def wants_const(n: tn.Const[int]):
    return n
@tn.kernel
def other():
    pass
def k(a: tn.Array[tn.f32], m: tn.Array2[tn.i32], n: int, x: tn.f32, h: tn.u64, b: tn.u8):
"""
FIRST_LINE = PRELUDE.count("\n") + 1


def error_of(body):
    module = tn.from_source(PRELUDE + textwrap.indent(body, "    ") + "\n")
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(module.k)
    return caught.value


# The error is on the body's last line.
CASES = [
    ("v = []", "an empty list", "tn.local"),
    ("v = [1, 2]\nv.append(3)", "is fixed", "tn.local"),
    ("v = [1, 2]\nv += [3]", "cannot grow", "tn.local"),
    ("v = {1: 2}", "a dict", "use a tuple"),
    ("v = (i for i in range(3))", "generator", "for loop"),
    ("v = f'{n}'", "compile time", "print"),
    ("v = lambda: 1\nv(2)", "too many positional", "it takes ()"),
    ("import os", "import", "top of the file"),
    ("global TABLE", "global", "array argument"),
    ("m[:] = (a, a)", "a tuple of arrays", "own row"),
    ("yield 1", "yield", "for loop"),
    ("with open('f'): pass", "tn.unchecked", ""),
    ("a[0] = 1j", "complex", ".real"),
    ("a[0] = lenn(a)", "'lenn' is not defined", "'len'"),
    ("a[0] = math.sqrtt(x)", "no attribute 'sqrtt'", "'sqrt'"),
    ("a[0] = tn.thread_idx.w", "no attribute 'w'", ""),
    ("a[0] = tn.thread_idx", "needs a number", ""),
    ("a[0] = a.length", "no attribute 'length'", "shape"),
    ("TABLE[n] = 1", "read-only", "as an argument"),
    ("a[0] = ITEMS[0]", "list", "tuple"),
    ("v = np.zeros(3)", "zeros() cannot be called", "tn.local"),
    ("other()", "cannot be called", "no decorator"),
    ("a[x] = 1", "needs an integer, not f32", "int(...)"),
    ("a[n / 2] = 1", "needs an integer, not float", "//"),
    ("a[n > 0] = 1", "a bool is not an index", "int(...)"),
    ("a[0, 0] = 1", "rank 1 cannot take 2 indices", ""),
    ("tn.atomic.add(m, 0, 1)", "rank 2 cannot take 1 index", "each axis"),
    ("a[0] = a + 1", "needs a number, not f32[:]", ""),
    ("a[0] = x & 1", "needs integers", ""),
    ("a[0] = h + m[0, 0]", "both u64 and i32", "tn.u64"),
    ("a[0] = b + 300", "300 does not fit u8", "int(...)"),
    ("a[0] = n // 2**70", "does not fit int", ""),
    ("a[0] = 10**10**10", "bits", ""),
    ("if a: pass", "ambiguous", "len"),
    ("v = (1, 2)\nv[0] = 3", "cannot be assigned", "tn.local"),
    ("v = (1, 2)[2]", "out of range", ""),
    ("p, q = 1, 2, 3", "3 values into 2", ""),
    ("v: tn.i32 = 0\nv = x", "'v' must be i32, but is f32", "convert"),
    ("v = a\nif n: v = 1\na[0] = v", "no single type", "two variables"),
    ("v = a if n else m", "both f32[:] and i32[:, :]", ""),
    ("v = 'a' if n else 'b'", "only at run time", ""),
    ("v += 1", "'v' is read before it is assigned", ""),
    ("return 1", "cannot return a value", "array argument"),
    ("v = tn.shared(n, tn.f32)", "compile-time constant", "tn.Const"),
    ("v = tn.shared(4, np.str_)", "str_ is not a supported", "f32"),
    ("v = tn.local(10**6, tn.f32)", "the limit is 524288", "scratch"),
    ("v = tn.load(a, 0, n)", "compile-time constant", ""),
    ("v = tn.load(a, 0, 2) + tn.load(a, 0, 4)", "2 and 4", ""),
    ("a[0] = tn.load(a, 0, 2)", "does not fit one element", "tn.store"),
    ("tn.atomic.add(a, 0, 1, order='weak')", "'weak'", ""),
    ("tn.atomic.xor(a, 0, 1)", "needs integers", ""),
    ("tn.barrier(1)", "too many positional", ""),
    ("for i in range(x): pass", "range() needs an integer", ""),
    ("for i in n: pass", "cannot run over int", ""),
    ("for i in tn.unroll(range(n)): pass", "known at compile time", "constants"),
    ("for i in tn.unroll(range(10**12)): pass", "at most 16384", "plain loop"),
    ("wants_const(n)", "'n' must be a compile-time constant", ""),
    ("sometimes()", "missing a required argument", ""),
    ("raise KeyboardInterrupt", "built-in exceptions", ""),
]


@pytest.mark.parametrize(("body", "message", "hint"), CASES, ids=[case[0] for case in CASES])
def test_error(body, message, hint):
    error = error_of(body)
    assert message in error.message
    assert hint in error.hint
    assert error.location.line == FIRST_LINE + body.count("\n")
    assert not error.calls


def test_the_caret_covers_the_expression_in_characters():
    lines = str(error_of("größe = 1; a[0] = größe + {2, 3}")).splitlines()
    assert lines[0].endswith(f":{FIRST_LINE}:31: a set cannot be compiled in a kernel")
    assert lines[1:3] == ["    größe = 1; a[0] = größe + {2, 3}", " " * 30 + "^^^^^^"]


@pytest.mark.parametrize(
    ("helper", "line", "message"),
    [("sometimes", 8, "needs integers"), ("forever", 10, "recursive")],
)
def test_an_error_in_a_helper_shows_the_chain_of_calls(helper, line, message):
    error = error_of(f"pass\na[0] = {helper}(n)")
    assert message in error.message
    assert error.location.line == line
    assert [call.line for call in error.calls] == [FIRST_LINE + 1]
    assert f"a[0] = {helper}(n)" in str(error)


def test_a_compile_error_survives_pickling():
    error = error_of("a[0] = sometimes(n)")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_an_intrinsic_on_the_host_says_so():
    with pytest.raises(tn.TenoriteError, match="only inside a kernel"):
        tn.barrier()
    with pytest.raises(tn.TenoriteError, match="only inside a kernel"):
        _ = tn.thread_idx.x
