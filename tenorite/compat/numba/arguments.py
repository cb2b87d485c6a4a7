"""Where numba passes arguments otherwise than we do."""

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenorite.jit import staging
from tenorite.jit.binding import Arguments, Parameters
from tenorite.runtime.interface import ArrayArg, Queue
from tenorite.types.core import BOOL, Scalar


class NumbaParameters(Parameters):
    def arguments(self, values: Sequence[object]) -> Arguments:
        given = [
            _fitted(value, self.patterns.get(name))
            for name, value in zip(self.names, values, strict=True)
        ]
        hosts = {at: each for at, each in enumerate(given) if isinstance(each, np.ndarray)}
        pairs = (pair for pair in combinations(hosts, 2) if staging.overlap(*map(hosts.get, pair)))
        shared = sorted({at for pair in pairs for at in pair})
        for at in shared:
            given[at] = hosts[at].copy("K")
            given[at].flags.writeable = hosts[at].flags.writeable
        arguments = Arguments(self, given)
        arguments.transfers += (_Copy(hosts[at], given[at]) for at in shared)
        return arguments


class _Copy:
    """Each of two arrays that overlap on the host has its own copy, and the last to return wins."""

    def __init__(self, host: NDArray[Any], copy: NDArray[Any]) -> None:
        self._host, self._copy = host, copy

    def upload(self, queue: Queue) -> None:
        """The copy travels like any array."""

    def download(self, queue: Queue, written: Collection[ArrayArg]) -> None:
        if self._host.flags.writeable:
            self._host[...] = self._copy


def _fitted(value: Any, pattern: object) -> Any:
    """An integer wraps into its parameter's type. One that fits stays, as does the quick launch."""
    if not isinstance(value, int | np.integer) or not -(2**63) <= value < 2**64:
        return value
    if pattern is BOOL:
        return value if isinstance(value, bool) else bool(value)
    if isinstance(pattern, Scalar) and pattern.is_integer and not pattern.holds(int(value)):
        return np.asarray(value).astype(pattern.dtype)[()]
    return np.uint64(value) if value >= 2**63 else value
