"""The results of tuning, on disk. They outlast releases: see docs/tuning.md for the format."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import FunctionType, NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenorite.cache import store
from tenorite.capture import source
from tenorite.capture.guards import ReadGuard
from tenorite.runtime.interface import Executable
from tenorite.types.aggregates import Closure
from tenorite.types.core import AggregateType, ArrayType, Static
from tenorite.types.host_values import FunctionCode

if TYPE_CHECKING:
    from tenorite.jit.kernel import Kernel
    from tenorite.tuning.benchmark import Trial

VERSION = 1


def folder() -> Path:
    return store.root() / "tuning"


def _words(value: Any) -> object:
    """As JSON, and in terms that no release of ours or of Python's changes."""
    if isinstance(value, Static | FunctionCode):
        return _words(value.value if isinstance(value, Static) else value.function)
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        value = value.item()
    if type(value) in (NoneType, bool, int, str):
        return value
    if isinstance(value, FunctionType):
        return source.text_of(value)
    if isinstance(value, Mapping):
        return {str(name): _words(each) for name, each in value.items()}
    if isinstance(value, tuple | list):
        return [*map(_words, value)]
    if isinstance(value, AggregateType):
        code = [_words(value.kind.code)] if isinstance(value.kind, Closure) else []
        return [*code, *map(_words, value.items)]
    if isinstance(value, ArrayType):
        return f"{value.element.dtype}[{value.rank}]"
    if isinstance(value, float | complex | np.dtype) or (
        hasattr(value, "dtype") and hasattr(value, "bits")
    ):
        return str(value)
    return getattr(value, "__name__", None) or getattr(value, "name", type(value).__name__)


def _digest(*parts: object) -> str:
    return store.digest(json.dumps(parts, sort_keys=True, default=str))


def source_digest(executable: Executable) -> str:
    """Digest the user's functions and numbers that a kernel has reached by name."""
    kinds = FunctionType, int, float, str, np.number
    kept = (
        guard
        for guard in executable.guards.by_key.values()
        if isinstance(guard, ReadGuard) and isinstance(guard.value, kinds)
        if guard.holder is not math and guard.holder is not np
    )
    return _digest(*sorted({json.dumps([each.name, _words(each.value)]) for each in kept}))


class Winner(NamedTuple):
    config: int
    source: str


class Record:
    """For one kernel, list of configs, key, set of argument types and model of GPU."""

    def __init__(
        self, kernel: "Kernel", configs: Sequence[Any], key: object, trial: "Trial"
    ) -> None:
        pairs = zip(kernel._parameters.names, trial.call.given.types, strict=True)
        types = {name: of for name, of in pairs if name not in trial.candidate.constants}
        self._about = {
            "kernel": kernel.__name__,
            "gpu": trial.call.queue.device.model,
            "key": _words(key),
            "types": _words(types),
            "configs": _words(configs),
        }
        self._count = len(configs)
        self._path = folder() / f"{_digest(self._about, _words(kernel._function))}.json"
        self._is_newer = False

    def read(self) -> Winner | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            found = json.loads(self._path.read_bytes())
            self._is_newer = found["version"] > VERSION
            if found["version"] == VERSION and type(at := found["winner"]) is int:
                return Winner(at, found["source"]) if 0 <= at < self._count else None
        return None

    def write(self, config: int, executable: Executable, times: Sequence[float | None]) -> None:
        result = {"winner": config, "source": source_digest(executable), "milliseconds": times}
        if not self._is_newer:  # a later release's is not ours to replace
            text = json.dumps({"version": VERSION, **self._about, **result}, indent=1, default=str)
            store.replace(self._path, text.encode())
