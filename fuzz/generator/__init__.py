"""A random program for each seed. The oracle's types steer it away from what is not allowed."""

from random import Random

from fuzz import inputs
from fuzz.expectation import expect
from fuzz.generator.statements import random_module
from fuzz.oracle import Unspecified


def generate(seed: int) -> str:
    """The text of a module whose kernel is `program`."""
    random = Random(seed)
    while True:
        try:
            source = random_module(random)
            finished = expect(source, seed).rows.get(None, [])
        except Unspecified:
            continue
        # A thread that raises shows none of its values.
        if len(finished) >= inputs.ROWS // 3:
            return source
