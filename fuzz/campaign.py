"""Takes seeds through generating, comparing and shrinking, in one process or several."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import tenorite as tn
from fuzz import indexing, integers
from fuzz.compare import Disagreement, compare
from fuzz.generator import generate
from fuzz.shrink import shrink


@dataclass(frozen=True)
class Finding:
    seed: int
    source: str
    disagreement: Disagreement

    def __str__(self) -> str:
        found = self.disagreement
        rows = [f"{name}[row] = {values}" for name, values in found.given.items()]
        title = f"seed {self.seed}: {found.symptom}"
        return "\n".join([title, "", self.source, *rows, found.detail, ""])


def try_seed(seed: int, device: str, kind: str, shrinks: bool = True) -> Finding | None:
    with tn.use_device(device):
        if family := {"indexing": indexing, "integers": integers}.get(kind):
            found = family.compare(source := family.generate(seed), seed)
            return Finding(seed, source, found) if found else None
        if kind == "numba":
            from fuzz import numba_peer

            source, found = numba_peer.try_seed(seed)
            if found and shrinks:
                source, found = shrink(source, seed, found, numba_peer.compare)
            return Finding(seed, source, found) if found else None
        found = compare(source := generate(seed), seed)
        if found and shrinks:
            source, found = shrink(source, seed, found)
        return Finding(seed, source, found) if found else None


def findings(
    seeds: range, device: str, jobs: int = 1, kind: str = "language", shrinks: bool = True
) -> Iterator[Finding]:
    attempt = partial(try_seed, device=device, kind=kind, shrinks=shrinks)
    if jobs == 1:
        yield from filter(None, map(attempt, seeds))
        return
    # A CUDA context does not survive a fork.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from filter(None, pool.map(attempt, seeds))
