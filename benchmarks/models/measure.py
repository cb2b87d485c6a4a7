"""Checks one case against a float64 reference, and times it and its baselines in CUDA graphs."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import torch

from benchmarks import workers

OURS = "ours"
ROUNDS, MAX_SETS, MAX_CALLS = 7, 32, 64
ROTATED_BYTES = 200 << 20
"""A graph's calls take turns with this many bytes of inputs, which is several times the L2."""
GRAPH_SECONDS = 1e-3
_TOLERANCES = {torch.bfloat16: 2e-2, torch.float16: 3e-3, torch.float32: 1e-4, torch.float64: 1e-12}


@dataclass
class Case:
    """A problem. Each function takes the inputs, and returns a tensor or a tuple of them."""

    family: str
    name: str
    make: Callable[[], tuple]
    """It returns fresh random inputs."""
    ours: dict[str, Callable]
    baselines: dict[str, Callable]
    """One that raises cannot take this problem, and is left out."""
    reference: Callable
    flops: float = 0
    tolerance: float | None = None
    """The largest relative error. By default it follows from the result's dtype."""
    prepare: Callable | None = None
    """It takes a function and the inputs, does any untimed work, and returns the call to time."""
    tunes: bool = False
    """Whether a baseline's first call times kernels, and so needs the GPU to itself."""


@dataclass
class Figures:
    family: str
    name: str
    flops: float = 0
    ours: dict[str, float] = field(default_factory=dict)
    """The seconds for a call, of each function whose result is right."""
    baselines: dict[str, float] = field(default_factory=dict)
    first_call: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @property
    def ratio(self):
        """Our speed over the fastest baseline's. A wrong result or a refusal counts as 0."""
        if OURS not in self.ours or not self.baselines:
            return 0.0
        return min(self.baselines.values()) / self.ours[OURS]


def _as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _fault_in(case, result, expected):
    for actual, wanted in zip(_as_tuple(result), _as_tuple(expected), strict=True):
        if actual.shape != wanted.shape:
            return f"the shape is {tuple(actual.shape)}, not {tuple(wanted.shape)}"
        error = workers.relative_error(actual.double(), wanted.double())
        if not error <= (case.tolerance or _TOLERANCES.get(actual.dtype, 0)):
            return f"WRONG, by {error:.2g}"
    return None


def _poison(results):
    """Fill results with NaN before they are freed, as the next call's may take their memory."""
    for result in _as_tuple(results):
        result.detach().fill_(math.nan if result.is_floating_point() else 1)


def _bind(case, function, inputs):
    return case.prepare(function, *inputs) if case.prepare else lambda: function(*inputs)


def _capture(calls, count):
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for index in range(count):
            calls[index % len(calls)]()
    finally:
        graph.capture_end()
    return graph


def _time(case, functions, inputs, figures):
    """Return each function's seconds on the GPU, as the lesser of two medians.

    The functions' graphs take turns, in one order and then in the other.
    """
    size = sum(x.nbytes for x in inputs if torch.is_tensor(x))
    estimate = max(case.flops / 6e14, size / 3e12, 2e-6)
    sets = [inputs, *(case.make() for _ in range(min(ROTATED_BYTES // size, MAX_SETS - 1)))]
    count = len(sets) * max(1, min(int(GRAPH_SECONDS / estimate), MAX_CALLS) // len(sets))
    graphs = {}
    for name, function in functions.items():
        try:
            graphs[name] = _capture([_bind(case, function, inputs) for inputs in sets], count)
        except Exception as error:
            figures.faults.append(f"{name}, in a graph: {workers.summarise(error)}")
    runs = [graph.replay for graph in graphs.values()]
    rounds = [workers.median_seconds(runs[::step], ROUNDS, 30)[::step] for step in (1, -1)]
    workers.finish_or_exit(inputs[0])
    return {name: min(times) / count for name, *times in zip(graphs, *rounds, strict=True)}


def _working_baselines(case, inputs):
    working = {}
    for name, function in case.baselines.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                _bind(case, function, inputs)()
            working[name] = function
        except (RuntimeError, ValueError):
            continue
    return working


def measure(case: Case, gpu: AbstractContextManager, is_dry: bool = False) -> Figures:
    """Compile, and then hold `gpu` to check and time. A dry run only checks."""
    figures, inputs, ours = Figures(case.family, case.name, case.flops), case.make(), {}
    for name, function in case.ours.items():
        start = time.perf_counter()
        try:
            _poison(_bind(case, function, inputs)())
            workers.finish_or_exit(inputs[0])
        except Exception as error:
            figures.faults.append(f"{name}: {workers.summarise(error)}")
            continue
        ours[name], figures.first_call[name] = function, time.perf_counter() - start
    baselines = {} if is_dry or case.tunes else _working_baselines(case, inputs)
    with gpu:
        if case.tunes and not is_dry:
            baselines = _working_baselines(case, inputs)
        expected = case.reference(*inputs) if ours else None
        for name, function in [*ours.items()]:
            result = _bind(case, function, inputs)()
            workers.finish_or_exit(inputs[0])
            if fault := _fault_in(case, result, expected):
                figures.faults.append(f"{name}: {fault}")
                del ours[name]
            _poison(result)
        expected = result = None
        if not is_dry:
            for name, seconds in _time(case, ours | baselines, inputs, figures).items():
                (figures.ours if name in ours else figures.baselines)[name] = seconds
            torch.cuda.empty_cache()
    return figures
