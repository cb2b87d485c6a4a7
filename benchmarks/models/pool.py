"""Measures cases in several processes, which compile at the same time and take turns on the GPU."""

import fcntl
import multiprocessing
import signal
import tempfile
import time
from contextlib import nullcontext
from multiprocessing.connection import wait

import torch

from benchmarks import workers
from benchmarks.models.measure import Figures, measure

TURN_SECONDS = 20


class _Turn:
    """A lock on the GPU, which is released even if its holder crashes."""

    def __init__(self, file):
        self._file = file

    def __enter__(self):
        fcntl.flock(self._file, fcntl.LOCK_EX)
        signal.alarm(TURN_SECONDS)

    def __exit__(self, *error):
        signal.alarm(0)
        fcntl.flock(self._file, fcntl.LOCK_UN)


def _serve(cases, connection, lock_path, is_dry):
    _, device = workers.start(is_dry)
    stream = nullcontext() if is_dry else torch.cuda.stream(torch.cuda.Stream())
    torch.set_default_device(device)
    with open(lock_path) as lock, stream:
        while (index := connection.recv()) is not None:
            case = cases[index]
            try:
                figures = measure(case, _Turn(lock), is_dry)
            except Exception as error:
                figures = Figures(case.family, case.name, faults=[workers.summarise(error)])
            connection.send((figures, is_dry or _has_context()))


def _has_context():
    """Return whether the GPU still takes work, as it does not after a trap."""
    try:
        return torch.ones(1).item() == 1
    except RuntimeError:
        return False


def measure_all(cases, processes, seconds, is_dry=False):
    """Yield each case's figures, as they come. This process must not have started CUDA."""
    context, deadline = multiprocessing.get_context("fork"), time.monotonic() + seconds
    waiting, running = [*range(len(cases))][::-1], {}

    def failed(index, fault):
        return Figures(cases[index].family, cases[index].name, faults=[fault])

    def give_work(connection, process):
        connection.send(index := waiting.pop())
        running[connection] = process, index

    started = []
    with tempfile.NamedTemporaryFile() as lock:
        try:
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < processes:
                    ours, theirs = context.Pipe()
                    arguments = cases, theirs, lock.name, is_dry
                    started.append((context.Process(target=_serve, args=arguments), ours))
                    started[-1][0].start()
                    theirs.close()
                    give_work(ours, started[-1][0])
                for connection in wait([*running], 0.5):
                    process, index = running.pop(connection)
                    try:
                        figures, is_usable = connection.recv()
                    except (EOFError, ConnectionError):
                        process.join(2)
                        is_hung = process.exitcode == -signal.SIGALRM
                        fault = "it hung" if is_hung else f"it exited with {process.exitcode}"
                        figures, is_usable = failed(index, fault), False
                    if not is_usable:
                        process.kill()
                    elif waiting:
                        give_work(connection, process)
                    yield figures
        finally:
            for process, _ in started:
                process.kill()
    for index in *(index for _, index in running.values()), *waiting[::-1]:
        yield failed(index, "it ran out of time")
