"""What newer Pythons changed: when annotations are evaluated, their syntax, and their bytecode."""

import ast
import dis
import functools
import itertools
import pickle
import sys
import warnings

import numpy as np
import pytest

import tenorite as tn
from tenorite.compat.numba.rules import literals
from tenorite.types import bytecode

HALF_TENTH = float(np.float16(0.1))

needs_3_12 = pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is from 3.12")
needs_3_14 = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")


def module_of(text, future=""):
    imports = "import dataclasses, functools, typing\nimport tenorite as tn"
    return tn.from_source(f"{future}\n{imports}\n{text}")


def result_of(kernel, *arguments):
    kernel[1, 1](out := np.array([0.1]), *arguments)
    return out[0]


def test_literals_fold_as_this_python_folds_them():
    numbers = ["0", "3", "16", "-7", "200", "2**63", "True", "0.5", "2j"]
    symbols = "+ - * / // % ** << >> & | ^".split()
    for left, symbol, right in itertools.product(numbers, symbols, numbers):
        text = f"({left}) {symbol} ({right})"
        with warnings.catch_warnings(action="ignore"):
            steps = [*dis.get_instructions(compile(text, "", "eval"))]
        is_folded = not any(step.opname == "BINARY_OP" for step in steps)
        expected = eval(text) if is_folded else None
        assert repr(literals.fold(ast.parse(text, mode="eval").body)) == repr(expected), text


def test_numba_kernels_compute_with_literals(numba):
    @numba.cuda.jit
    def store(out):
        tile = numba.cuda.shared.array(16 * 4, numba.float32)
        out[0], out[1], out[2], out[3], out[4] = 16 * 4, len(tile), -3, 300 - 299, 2**-1

    store[1, 1](out := np.zeros(5))
    assert out.tolist() == [64, 64, -3, 1, 0.5]


def test_only_an_empty_body_does_nothing():
    def documented():
        """It has no code."""

    def dots(): ...

    bodies = documented, dots, lambda: 0, lambda: 1000, lambda x: x, lambda: print()
    assert [*map(bytecode.does_nothing, bodies)] == [True, True, False, False, False, False]


def test_a_wrapper_does_not_take_the_annotations_of_what_it_wraps(sim):
    def narrow(x: tn.f16) -> tn.f16:
        return x

    @functools.wraps(narrow)
    def remainder(x):
        return x - narrow(x)

    @tn.kernel
    def store(out):
        out[0] = remainder(out[0])

    assert result_of(store) == 0.1 - HALF_TENTH
    assert result_of(pickle.loads(pickle.dumps(store))) == 0.1 - HALF_TENTH


FACTORY = """
T = tn.f64
def make(T):
    def helper(x):
        y: T = x
        return y
    @tn.kernel
    def store(out):
        x: T = out[0]
        out[0] = x + helper(out[0])
    return store
"""


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_a_local_annotation_uses_the_enclosing_variable_and_not_the_global(sim, future):
    make = module_of(FACTORY, future).make
    assert [result_of(make(ty)) for ty in (tn.f16, tn.f64)] == [2 * HALF_TENTH, 0.2]


@needs_3_14
def test_annotations_may_name_what_is_defined_later(sim):
    module = module_of("""
@tn.kernel
def store(out: tn.Array[Wide], point: Point):
    out[0] = narrowed(out[0]) + point.moved().x

def narrowed(x: Narrow) -> Wide:
    return x

@dataclasses.dataclass
class Point:
    x: Narrow
    def moved(self) -> Point:
        return Point(self.x + 1)

Wide, Narrow = tn.f64, tn.f16
""")
    assert result_of(module.store, module.Point(2048.0)) == 2048 + HALF_TENTH


@needs_3_14
def test_an_undefined_annotation_is_an_error_at_its_function(sim):
    module = module_of("@tn.kernel\ndef store(out: Nowhere): out[0] = 1")
    with pytest.raises(tn.CompileError, match="Nowhere") as caught:
        result_of(module.store)
    assert caught.value.location.line == 4


@needs_3_14
def test_numba_never_evaluates_annotations(sim):
    module = module_of("""
from tenorite.compat.numba import cuda
@cuda.jit(device=True)
def one(x: Nowhere) -> Nowhere: return 1
@cuda.jit
def store(out: Nowhere[int]): out[0] = one(0)
""")
    assert result_of(module.store) == result_of(module.store) == 1


@needs_3_12
def test_type_aliases_and_type_parameters(sim):
    module = module_of("""
type Narrow = tn.f16
type Vector[T] = tn.Array[T]
def narrowed(x: Narrow): return x
@tn.kernel
def store[T](out: Vector[T], other: Vector[T]): out[0] = narrowed(out[0])
""")
    assert result_of(module.store, np.zeros(1)) == HALF_TENTH
    with pytest.raises(tn.LaunchError, match="other"):
        result_of(module.store, np.zeros(1, tn.f32))


@pytest.mark.parametrize(
    ("line", "what"),
    [
        pytest.param("type T = int", "a type statement", marks=needs_3_12),
        pytest.param("def f[T](x: T): pass", "a type parameter", marks=needs_3_12),
        pytest.param("print(t'{out}')", "a t-string", marks=needs_3_14),
    ],
)
def test_newer_syntax_is_refused_by_name(line, what):
    with pytest.raises(tn.CompileError, match=what):
        tn.compile(module_of(f"def store(out):\n    {line}").store, [np.zeros(1)])
