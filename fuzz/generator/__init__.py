"""Generates a random program for each seed, using the oracle's types to keep it valid."""

from random import Random

from fuzz import inputs
from fuzz.expectation import expect, host_states
from fuzz.generator.statements import random_module
from fuzz.oracle import Unspecified


def generate(seed: int) -> str:
    """Return the source of a module whose kernel is called `program`."""
    random = Random(seed)
    while True:
        try:
            source = random_module(random)
            expectations = [expect(source, seed, changed) for changed in host_states(source)]
        except Unspecified:
            continue
        # The values of a thread that raises are not compared, so enough threads must finish.
        finished = min(len(expectation.rows.get(None, [])) for expectation in expectations)
        if finished >= inputs.ROWS // 3:
            return source
