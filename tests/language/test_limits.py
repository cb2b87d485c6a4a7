"""Large programs compile, and runaway ones get an error that names the limit."""

import numpy as np
import pytest

import tenorite as tn


def kernel_of(body, helpers=""):
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    return tn.from_source(f"from typing import NamedTuple\n{helpers}\ndef k(a, n):\n{indented}").k


LARGE = {
    "2,000 statements": "x = n\n" + "".join(f"x = x ^ {i} + n\n" for i in range(2000)) + "a[0] = x",
    "200 elifs": "if n < 0: pass\n"
    + "".join(f"elif n == {i}: a[0] = {i * i}\n" for i in range(200)),
    "200 cases": "match n:\n" + "".join(f"    case {i}: a[0] = {i * i}\n" for i in range(200)),
    "a long sum": "a[0] = " + " + ".join(["n"] * 900),
    "nested lambdas": "a[0] = (" + "lambda: " * 80 + "n)" + "()" * 80,
    "nested generators": "a[0] = " + "sum(" * 18 + "n" + " for i in range(n - 198))" * 18,
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_kernel_runs(device, name):
    function, out, expected = kernel_of(LARGE[name]), np.zeros(1, int), np.zeros(1, int)
    function(expected, 199)
    tn.kernel(function)[1, 1](out, 199)
    assert out[0] == expected[0] != 0


def chain(depth, body):
    helpers = "".join(f"def f{i}(x):\n    return {body.format(i + 1)}\n" for i in range(depth))
    return "a[0] = f0(a[0])", f"{helpers}def f{depth}(x):\n    return x"


RUNAWAY = {
    "deep calls": (*chain(400, "f{0}(x) + 1"), "nested more than 300"),
    "calls that fan out": (*chain(40, "f{0}(x) + f{0}(x)"), "500,000 operations"),
    "endless recursion on a constant": ("f(0)", "def f(k):\n    f(k + 1)", "nested more than 300"),
    "a tuple that grows": ("f((n,))", "def f(t) -> int:\n    return f((t, t))", "4096 items"),
    "a closure that doubles": (
        "f = lambda x: x + n\n" + "f = both(f, f)\n" * 30,
        "def both(f, g):\n    return lambda x: f(g(x))",
        "4096 items",
    ),
    "a struct that doubles": (
        "n = Pair(n, n)\n" * 40,
        "class Pair(NamedTuple):\n    a: object\n    b: object",
        "4096 items",
    ),
    "a huge comprehension": ("[0 for i in range(999) for j in range(999)]", "", "16384 trips"),
}


@pytest.mark.parametrize("name", RUNAWAY)
def test_a_runaway_program_gets_an_error(name):
    body, helpers, message = RUNAWAY[name]
    with pytest.raises(tn.CompileError, match=message) as caught:
        tn.compile(kernel_of(body, helpers), [np.zeros(1), 3])
    assert caught.value.hint


@pytest.mark.parametrize(
    ("limit", "helpers", "message"),
    [
        (
            "module_builder.MAX_HELPERS",
            "def f(k=1):\n    return k if k > 99 else f(2 * k) + f(2 * k + 1)",
            "specialisations",
        ),
        (
            "core.inference.MAX_WALKS",
            "def f(k=1) -> int:\n    return f(k - 1) if k else 0",
            "not settled",
        ),
    ],
)
def test_limits_that_take_long_to_reach(monkeypatch, limit, helpers, message):
    monkeypatch.setattr(f"tenorite.frontend.{limit}", 1)
    with pytest.raises(tn.CompileError, match=message):
        tn.compile(kernel_of("a[0] = f()", helpers), [np.zeros(1), 3])


def test_an_argument_cannot_nest_without_end():
    nested = 1
    for _ in range(70):
        nested = (nested,)
    with pytest.raises(tn.LaunchError, match="64 deep"):
        tn.compile(kernel_of("pass"), [np.zeros(1), nested])
