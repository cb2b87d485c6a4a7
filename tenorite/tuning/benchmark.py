"""Times or checks a tuned kernel's candidates, and leaves its arguments as they were."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, NamedTuple

from tenorite.abi.strides import dense
from tenorite.arrays import copies
from tenorite.errors import CompileError, CompilerCrash, KernelError, LaunchError
from tenorite.jit.dispatch import Prepared, prepare
from tenorite.jit.launch import Launch
from tenorite.runtime import devices, streams
from tenorite.runtime.interface import Queue, Work
from tenorite.types.core import U8

if TYPE_CHECKING:
    from tenorite.tuning import Candidate

_SCRUB = dense(U8, (1 << 27,))
"""Clearing this empties the GPU's cache, and keeps it busy while the host queues the launch."""
_MILLISECONDS, _FEWEST, _MOST = 10, 3, 20
"""How long to time each candidate for, and in how many runs."""


class Trial(NamedTuple):
    candidate: "Candidate"
    call: Prepared


class Contest:
    def __init__(
        self,
        candidates: Sequence["Candidate"],
        shaper: Callable[["Candidate"], Launch],
        named: Mapping[str, Any],
    ) -> None:
        self._candidates, self._shaper, self._named = candidates, shaper, named
        self._refusals: dict[Candidate, Exception] = {}

    def prepare(self, candidate: "Candidate") -> Trial | None:
        """None if it cannot launch, or has nothing to do."""
        try:
            if call := prepare(self._shaper(candidate), (), {**self._named, **candidate.constants}):
                call.executable.check(call.shape)
                return Trial(candidate, call)
        except CompilerCrash:
            raise
        except (LaunchError, CompileError) as error:
            self._refusals[candidate] = error
        return None

    def first(self) -> Trial | None:
        """The first that can launch. None if all launches are empty."""
        found = next(filter(None, map(self.prepare, self._candidates)), None)
        if found is None and len(self._refusals) == len(self._candidates):
            errors = [*self._refusals.values()]
            if len({str(each) for each in errors}) == 1:  # it is the call that is wrong
                raise errors[0]
            reasons = (f"  {each.config}: {error}" for each, error in self._refusals.items())
            raise LaunchError("\n".join(["no config can launch:", *reasons]))
        return found

    def check(self) -> None:
        """Run each candidate that can launch once on the simulator, and undo its writes."""
        for candidate, call in filter(None, map(self.prepare, self._candidates)):
            work = call.work()  # the host's arrays are never copied back
            restore = _save_written(work, call.queue)
            try:
                with devices.SIMULATOR.silenced():
                    streams.submit(work, call.queue)
            except KernelError as error:
                blame = f"autotune was checking the config {candidate.config}"
                error.hint = "; ".join(filter(None, [error.hint, blame]))
                raise
            finally:
                restore()

    def run(self) -> tuple[Trial, list[float | None]]:
        """The fastest, and each candidate's milliseconds."""
        from concurrent.futures import ThreadPoolExecutor  # it brings in logging, which is slow

        with ThreadPoolExecutor() as pool:
            pending = [pool.submit(copy_context().run, self.prepare, c) for c in self._candidates]
        # Again in this thread, now that they are compiled: torch keeps its stream by thread.
        trials = [
            self.prepare(c) if f.result() else None
            for c, f in zip(self._candidates, pending, strict=True)
        ]
        times = [_milliseconds(each.call) if each else None for each in trials]
        fastest = min((time, at) for at, time in enumerate(times) if time is not None)[1]
        return trials[fastest], times  # type: ignore[return-value]


def _save_written(work: Work, queue: Queue) -> Callable[[], None]:
    """Copy the arrays that the work writes, and return a function that puts them back."""
    written = [array for array, writes in work.accesses if writes and array.layout.size]
    saved = [(array, copies.packed(array, queue)) for array in written]

    def restore() -> None:
        for array, contents in saved:
            copies.move(array, contents, queue)

    return restore


def _milliseconds(call: Prepared) -> float:
    queue, device = call.queue, call.queue.device
    work = call.work()  # the host's arrays are never copied back
    restore = _save_written(work, queue)
    scrub = copies.allocate("scrub", _SCRUB, queue)

    def timed(count: int) -> float:
        marks = []
        for _ in range(count):
            streams.submit(Work(device.fill_op(scrub), [(scrub, True)]), queue)
            start = device.mark(queue)
            streams.submit(work, queue)
            marks.append((start, device.mark(queue)))
            restore()
        device.finish(queue)
        return statistics.median(start.milliseconds_to(stop) for start, stop in marks)

    try:
        once = timed(1)
        return timed(max(_FEWEST, min(int(_MILLISECONDS / max(once, 1e-3)), _MOST)))
    except BaseException:
        with suppress(KernelError):  # from another run that was in flight
            device.finish(queue)
        restore()
        raise
