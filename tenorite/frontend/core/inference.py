"""What a kernel's later lines teach about its earlier ones.

A field turns out to be assigned, a cell to need a wider type, a function to call itself. The
frontend types and emits in one walk, so it notes the lesson and starts the kernel again.
"""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

InferredFacts: TypeAlias = Mapping[Hashable, Any]


class Retry(Exception):
    def __init__(self, facts: InferredFacts) -> None:
        self.facts = facts
