"""`tn.autotune`: a kernel that picks its constants and its launch shape by timing them."""

import functools
import pickle
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import Any, NoReturn

import numpy as np

from tenorite import forks
from tenorite.errors import LaunchError, TenoriteError
from tenorite.jit import pickling
from tenorite.jit.binding import constant
from tenorite.jit.kernel import Kernel
from tenorite.jit.launch import Launch
from tenorite.jit.requirements import Requirement
from tenorite.runtime import devices, streams
from tenorite.runtime.entry_point import entry_point
from tenorite.tuning import benchmark, results
from tenorite.types.host_values import MAX_NESTING, flatten_host
from tenorite.types.options import Options, block_shape

Config = Mapping[str, Any]
Key = Sequence[str] | Callable[..., Hashable] | None

_SETTINGS = "block", "shared", "cluster", "max_registers"
_MOST_KEYS = 4096


class Candidate:
    def __init__(self, kernel: Kernel, config: Config, variants: dict[Options, Kernel]) -> None:
        if not isinstance(config, Mapping):
            raise LaunchError(f"each of autotune's configs is a dict, not {config!r}")
        parameters, self.config = kernel._parameters, dict(config)
        self.constants = {k: v for k, v in config.items() if parameters.is_constant(k)}
        self.settings = {k: v for k, v in config.items() if k not in self.constants}
        for name in self.settings.keys() - set(_SETTINGS):
            raise LaunchError(
                f"a config has {name!r}, which is neither a tn.Const parameter of "
                f"{kernel.__name__} nor one of {', '.join(_SETTINGS)}"
            )
        self._kernel, self._variants = kernel, variants

    @functools.cached_property
    def kernel(self) -> Kernel:
        """With its block as a contract, which `over` follows and the compiler can use."""
        plain, options = self._kernel, self._kernel._options
        if "block" in self.settings:
            options = replace(options, block=block_shape(self.settings["block"]))
            if plain._options.block not in (None, options.block):
                raise LaunchError(f"{plain.__name__} is declared with block={plain._options.block}")
        if "max_registers" in self.settings:
            options = replace(options, max_registers=self.settings["max_registers"])
        if options not in self._variants:
            self._variants[options] = Kernel(plain._function, options, plain._requires)
        return self._variants[options]

    def value(self, given: Any) -> Any:
        return _applied("a size", given, self.config) if callable(given) else given

    def over(self, *sizes: Any) -> Launch:
        launch = self.kernel.over(*map(self.value, sizes))
        if "shared" in self.settings or "cluster" in self.settings:
            return self.configure(launch._shape.grid, launch._shape.block, {})
        return launch

    def configure(self, grid: Any, block: Any, settings: Config) -> Launch:
        own_block, block = self.kernel._options.block, self.value(block)
        if block is None and (block := own_block) is None:
            raise LaunchError("give a block, in the launch or in each config")
        if "block" in self.settings and block_shape(block) != own_block:
            raise LaunchError(f"its block is {own_block}, but the launch's is {block}")
        own = {k: v for k, v in self.settings.items() if k in ("shared", "cluster")}
        if not (own or settings):
            return self.kernel[self.value(grid), block]
        given = {k: v if k == "stream" else self.value(v) for k, v in settings.items()}
        return self.kernel.configure(self.value(grid), block, **own | given)


Shaper = Callable[[Candidate], Launch]


class TunedKernel:
    """Launch it as a kernel. Any size may be a function of the config, which may give the block."""

    __name__: str
    __qualname__: str

    def __init__(self, kernel: Kernel, configs: Sequence[Config], key: Key) -> None:
        if not isinstance(kernel, Kernel):
            raise LaunchError("@tn.autotune goes above @tn.kernel")
        functools.update_wrapper(self, kernel._function, updated=())
        self.untuned, self._configs, self._key = kernel, configs, key
        self._winners: dict[Hashable, Candidate] = {}
        self._lock = forks.lock()
        self.best: Config | None = None
        """The config of the latest launch."""

    def __repr__(self) -> str:
        return f"<tuned kernel {self.__qualname__}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        if pickling.is_named(self) and self.__module__ != "__main__":
            return self.__qualname__
        return _received, (self.untuned, pickling.dumps((self._configs, self._key)))

    @functools.cached_property
    def _candidates(self) -> list[Candidate]:
        variants = {self.untuned._options: self.untuned}
        return [Candidate(self.untuned, each, variants) for each in self._configs]

    @functools.cached_property
    def _names(self) -> list[str]:
        """The parameters that a call gives, in order."""
        tuned = {name for each in self._candidates for name in each.constants}
        names = [name for name in self.untuned._parameters.names if name not in tuned]
        for name in () if self._key is None or callable(self._key) else self._key:
            if name not in names:
                raise LaunchError(f"the key has {name!r}, but a call gives {', '.join(names)}")
        return names

    @functools.cached_property
    def _needed(self) -> set[str]:
        parameters = self.untuned._parameters.signature.parameters
        return {name for name in self._names if parameters[name].default is Parameter.empty}

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        self.untuned(*args, **kwargs)

    def __getitem__(self, shape: Any) -> Callable[..., None]:
        """`k[grid, block]`, or `k[grid]` with each config's block."""
        is_pair = isinstance(shape, tuple) and len(shape) == 2
        if is_pair and any("block" in each.settings for each in self._candidates):
            raise LaunchError(
                "the configs give the block; for a 2-D grid write k.configure((x, y))"
            )
        return self.configure(*shape) if is_pair else self.configure(shape)

    def over(self, x: Any, y: Any = 1, z: Any = 1) -> Callable[..., None]:
        return functools.partial(self._launch, lambda each: each.over(x, y, z))

    def configure(self, grid: Any, block: Any = None, **settings: Any) -> Callable[..., None]:
        for name in settings.keys() - {"shared", "stream", "cluster", "cooperative"}:
            raise LaunchError(f"configure() has no setting {name!r}")
        return functools.partial(self._launch, lambda each: each.configure(grid, block, settings))

    @entry_point
    def _launch(self, shaper: Shaper, /, *args: object, **kwargs: object) -> None:
        named = dict(zip(self._names, args, strict=False), **kwargs)
        is_whole = self._needed <= named.keys() <= {*self._names}
        if len(named) != len(args) + len(kwargs) or not is_whole:
            raise LaunchError(f"bad call of {self.__name__}({', '.join(self._names)})")
        key = self._key_of(named)
        is_constant = self.untuned._parameters.is_constant
        kinds = (constant(k, v) if is_constant(k) else _kind(v) for k, v in named.items())
        # The host's arrays do not tell the device, and a GPU's winner has not been checked.
        known = key, devices.requested() is devices.SIMULATOR, *kinds
        if (winner := self._winners.get(known)) is None:
            with self._lock:
                if (winner := self._winners.get(known) or self._tune(shaper, named, key)) is None:
                    return  # every launch is empty
                if len(self._winners) >= _MOST_KEYS:
                    self._winners.clear()
                self._winners[known] = winner
        self.best = winner.config
        shaper(winner)(**named, **winner.constants)

    def _key_of(self, named: dict[str, Any]) -> Hashable:
        if self._key is None:
            return tuple(map(_shape, filter(_is_array, _leaves(named.values()))))
        parameters = self.untuned._parameters.signature.parameters
        values = [named.get(name, parameters[name].default) for name in self._names]
        if callable(self._key):
            key = _applied("the key", self._keyer.apply, values)
        else:
            chosen = (values[self._names.index(name)] for name in self._key)
            key = tuple(_shape(each) if _is_array(each) else each for each in chosen)
        try:
            hash(key)
        except TypeError:
            raise LaunchError(f"the key must be hashable, but is {key!r}") from None
        return key  # type: ignore[no-any-return]

    @functools.cached_property
    def _keyer(self) -> Requirement:
        assert callable(self._key)
        return Requirement(self._key, self.untuned._function, self._names, "key")

    def _tune(self, shaper: Shaper, named: dict[str, Any], key: Hashable) -> Candidate | None:
        contest = benchmark.Contest(self._candidates, shaper, named)
        if (first := contest.first()) is None:
            return None
        device = first.call.queue.device
        if device is devices.SIMULATOR:  # whose times would say nothing of a GPU's
            streams.refuse_in_graph(device, "tuning", "launch it once beforehand")
            contest.check()
            return first.candidate
        record = results.Record(self.untuned, self._configs, key, first)
        if (stored := record.read()) is not None:
            trial = contest.prepare(self._candidates[stored.config])
            if trial and stored.source == results.source_digest(trial.call.executable):
                return trial.candidate
        streams.refuse_in_graph(device, "tuning", "launch it once beforehand")
        best, times = contest.run()
        record.write(self._candidates.index(best.candidate), best.call.executable, times)
        return best.candidate


@functools.lru_cache(maxsize=64)
def _received(kernel: Kernel, settings: bytes) -> TunedKernel:
    return TunedKernel(kernel, *pickle.loads(settings))


def _applied(role: str, function: Callable[[Any], Any], argument: object) -> Any:
    try:
        return function(argument)
    except TenoriteError:
        raise
    except Exception as error:
        raise LaunchError(
            f"the function for {role} raised {type(error).__name__}: {error}"
        ) from error


def _leaves(values: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    for value in values:
        if depth < MAX_NESTING and not _is_array(value) and (parts := flatten_host(value)):
            yield from _leaves(parts.items, depth + 1)
        else:
            yield value


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic | type)


def _shape(array: Any) -> tuple[int, ...]:
    return tuple(array.shape)


def _kind(value: Any) -> object:
    """What chooses the kernel, as far as is quick to tell."""
    if isinstance(value, int | float):
        return type(value)
    if not _is_array(value) and flatten_host(value):
        return tuple(_kind(each) for each in _leaves([value]) if not flatten_host(each))
    if (dtype := getattr(value, "dtype", None)) is None:
        return getattr(value, "__code__", type(value))
    return dtype, getattr(value, "ndim", 0), str(getattr(value, "device", ""))


def autotune(configs: Iterable[Config], key: Key = None) -> Callable[[Kernel], TunedKernel]:
    """Time a kernel with each config at its first launch for each key, and keep the fastest.

    configs: dicts of `tn.Const` parameters, and of `block`, `shared`, `cluster`, `max_registers`.
    key: parameters' names, of which an array stands for its shape; or a function of arguments, by
    name. By default, the shapes of all the arrays.
    """
    if (
        not isinstance(configs, Iterable)
        or isinstance(configs, Mapping)
        or not (listed := [*configs])
    ):
        raise LaunchError(f"autotune takes a list of configs, each a dict, not {configs!r}")
    if not (key is None or callable(key) or isinstance(key, str | list | tuple)):
        raise LaunchError(f"the key is a list of parameters' names or a function, not {key!r}")
    return functools.partial(
        TunedKernel, configs=listed, key=[key] if isinstance(key, str) else key
    )
