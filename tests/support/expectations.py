"""Ways to state what a function must give as a kernel, or why it must be refused."""

import inspect
import re

import numpy as np
import pytest
from harness import assert_same, marked_line

import tenorite as tn


def agrees_for(*domain):
    """Make a test of a function from an `int` to a tuple of numbers: a kernel must agree with
    CPython. Each argument has a thread, so the threads of a warp take different paths."""

    def decorate(function):
        def tabulate(arguments, out):
            i = tn.thread_idx.x
            for k, value in enumerate(function(int(arguments[i]))):
                out[i, k] = value

        def test(device):
            with np.errstate(all="ignore"):
                expected = np.array([function(n) for n in domain], tn.f64)
            out = np.full_like(expected, 12345)
            tn.kernel(tabulate)[1, len(domain)](np.array(domain, tn.i64), out)
            assert_same(out, expected)

        return test

    return decorate


def assert_compile_error(function, arguments, pattern=""):
    """Compiling must fail at the function's `# here`, or in a call made there, with `pattern` in
    the message or the hint."""
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(function, arguments)
    error = caught.value
    assert marked_line(function) in [place.line for place in (error.location, *error.calls)]
    assert re.search(pattern, f"{error.message}\n{error.hint}"), str(error)
    return error


def refused(pattern="", **examples):
    """Make a test of a function that must not compile. Unless `examples` says otherwise, `a` and
    `b` are arrays of f32, `m` is a matrix of them, and `n` is an `int`."""
    usual = {"a": np.zeros(8, tn.f32), "b": np.zeros(8, tn.f32), "m": np.zeros((4, 4), tn.f32)}
    known = {**usual, "n": 3, **examples}

    def decorate(function):
        def test():
            names = inspect.signature(function).parameters
            assert_compile_error(function, [known[name] for name in names], pattern)

        return test

    return decorate


def kernel_error(kind, launch, *arguments):
    """The `KernelError` that a launch must raise, which is also a `kind`."""
    with pytest.raises(tn.KernelError) as caught:
        launch(*arguments)
        tn.synchronize()
    assert isinstance(caught.value, kind), str(caught.value)
    return caught.value
