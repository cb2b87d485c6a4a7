"""Binds a launch's arguments as numba does, where that differs from a native kernel."""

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
    """Wraps integers into range, and gives each of two overlapping host arrays its own copy."""

    def flatten(self, values: Sequence[object]) -> Arguments:
        args = [
            _wrap_integer(value, self.patterns.get(name))
            for name, value in zip(self.names, values, strict=True)
        ]
        hosts = {index: arg for index, arg in enumerate(args) if isinstance(arg, np.ndarray)}
        pairs = (pair for pair in combinations(hosts, 2) if staging.overlap(*map(hosts.get, pair)))
        overlapping = sorted({index for pair in pairs for index in pair})
        for index in overlapping:
            args[index] = hosts[index].copy("K")
            args[index].flags.writeable = hosts[index].flags.writeable
        arguments = Arguments(self, args)
        arguments.transfers += (_CopyBack(hosts[index], args[index]) for index in overlapping)
        return arguments


class _CopyBack:
    """Copies a host array's private copy back after a launch. Where two overlap, the last wins."""

    def __init__(self, host: NDArray[Any], copy: NDArray[Any]) -> None:
        self._host, self._copy = host, copy

    def upload(self, queue: Queue) -> None:
        """Do nothing, since the copy is uploaded like any other argument."""

    def download(self, queue: Queue, written: Collection[ArrayArg]) -> None:
        if self._host.flags.writeable:
            self._host[...] = self._copy


def _wrap_integer(value: Any, pattern: object) -> Any:
    """Wrap an integer into the range of its parameter's type.

    One that fits is returned unchanged, which keeps the launch on the fast path.
    """
    if not isinstance(value, int | np.integer) or not -(2**63) <= value < 2**64:
        return value
    if pattern is BOOL:
        return value if isinstance(value, bool) else bool(value)
    if isinstance(pattern, Scalar) and pattern.is_integer and not pattern.can_represent(int(value)):
        return np.asarray(value).astype(pattern.dtype)[()]
    return np.uint64(value) if value >= 2**63 else value
