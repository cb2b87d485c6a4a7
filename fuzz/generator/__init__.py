"""A random program for each seed. The oracle's types steer it away from what is not allowed."""

from random import Random

from fuzz import inputs
from fuzz.expectation import expect, launches
from fuzz.generator.statements import random_module
from fuzz.oracle import Unspecified


def generate(seed: int) -> str:
    """The text of a module whose kernel is `program`."""
    random = Random(seed)
    while True:
        try:
            source = random_module(random)
            states = (False, True)[: launches(source)]
            finished = min((expect(source, seed, x).rows.get(None, []) for x in states), key=len)
        except Unspecified:
            continue
        # A thread that raises shows none of its values.
        if len(finished) >= inputs.ROWS // 3:
            return source
