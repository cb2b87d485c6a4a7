"""What a kernel's later lines teach about its earlier ones.

A field turns out to be assigned, a cell to need a wider type, a function to call itself. The
frontend types and emits in one walk, so it notes the lesson and starts the kernel again.
"""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

Lessons: TypeAlias = Mapping[Hashable, Any]


class Restart(Exception):
    def __init__(self, lessons: Lessons) -> None:
        self.lessons = lessons
