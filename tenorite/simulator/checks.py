"""The simulator's checks that a user may switch off."""

from typing import NamedTuple


class Checks(NamedTuple):
    """Which checks are on. docs/simulator.md says what each finds."""

    races: bool = True
    barriers: bool = True
    deadlock: bool = True
    uninitialized: bool = True
