"""Helpers that state what a function must return in a kernel, or which error it must raise."""

import inspect
import re

import numpy as np
import pytest
from harness import assert_same, marked_line

import tenorite as tn


def agrees_for(*domain):
    """Turn a function from an `int` to a tuple of numbers into a test against CPython.

    Each argument has a thread, so the threads of a warp take different paths.
    """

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
    """Assert that compiling fails at the function's `# here`, or inside a call made there.

    `pattern` must match the message or the hint. Returns the error.
    """
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(function, arguments)
    error = caught.value
    assert marked_line(function) in [location.line for location in (error.location, *error.calls)]
    assert re.search(pattern, f"{error.message}\n{error.hint}"), str(error)
    return error


def refused(pattern="", **examples):
    """Turn a function into a test that it does not compile, as `assert_compile_error` checks.

    Unless `examples` says otherwise, `a` and `b` are arrays of f32, `m` is a matrix of them, and
    `n` is an `int`.
    """
    defaults = {"a": np.zeros(8, tn.f32), "b": np.zeros(8, tn.f32), "m": np.zeros((4, 4), tn.f32)}
    arguments = {**defaults, "n": 3, **examples}

    def decorate(function):
        def test():
            names = inspect.signature(function).parameters
            assert_compile_error(function, [arguments[name] for name in names], pattern)

        return test

    return decorate


def kernel_error(error_type, launch, *arguments):
    """Return the `KernelError` that a launch must raise, which must also be an `error_type`."""
    with pytest.raises(tn.KernelError) as caught:
        launch(*arguments)
        tn.synchronize()
    assert isinstance(caught.value, error_type), str(caught.value)
    return caught.value
