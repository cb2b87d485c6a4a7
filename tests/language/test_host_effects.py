"""The hints for calls that read or change the host's state, where `tn.comptime` would not help."""

import numpy as np
import pytest

import tenorite as tn

HEADER = """\
import datetime, logging, os, pdb, random, secrets, sys, time, uuid
import numpy as np
import tenorite as tn
from random import randint
from tenorite.compat.numba import cuda
generator, seeded = np.random.default_rng(), random.Random(1)
"""
HINTS = {
    "random numbers": "random.random() randint(0,3) seeded.random() np.random.rand() "
    "generator.normal() uuid.uuid4() secrets.randbelow(3) os.urandom(4)",
    "debugger": "breakpoint() pdb.post_mortem()",
    "clock": "time.time() time.perf_counter() datetime.datetime.now()",
    "use print": "logging.info('x') sys.__stdout__.write('x')",
    "ends the thread": "sys.exit(1)",
    "exec has made": "eval('1') exec('1')",
    "do that on the host": "input() open('x') os.getpid() hash('x') help(1)",
}


def error_of(call, decorator):
    kernel = tn.from_source(f"{HEADER}@{decorator}\ndef kernel(a):\n    {call}\n").kernel
    with pytest.raises(tn.CompileError) as caught:
        kernel[1, 1](np.zeros(1))
    return caught.value


@pytest.mark.parametrize("decorator", ["tn.kernel", "cuda.jit"])
@pytest.mark.parametrize("hint", HINTS)
def test_the_hint_says_what_to_do_instead(sim, hint, decorator):
    for call in HINTS[hint].split():
        error = error_of(call, decorator)
        assert error.message == f"{call.partition('(')[0]}() cannot be called in a kernel"
        assert hint in error.hint and "comptime" not in str(error), call


def test_a_pure_function_is_still_sent_to_comptime(sim):
    assert "tn.comptime" in error_of("np.linalg.det(3)", "tn.kernel").hint
