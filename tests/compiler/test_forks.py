"""A child that is forked while other threads are inside Tenorite can use it."""

import os
import sys
import threading
import time
from contextlib import contextmanager
from importlib import import_module

import forking
import llvmlite.binding as llvm
import numpy as np
import pytest
from forking import succeeds_in_a_child
from toolchain import python

import tenorite as tn
from tenorite import forks, pipeline, registry
from tenorite.codegen import worker_pool
from tenorite.codegen.nvptx import backends
from tenorite.runtime import devices

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


@pytest.mark.parametrize("mode", ["ptx", "sim"])
@pytest.mark.parametrize("count", [4, 50])
@pytest.mark.usually(count=[4])
def test_every_child_forked_during_compiles_finishes(mode, count):
    assert python(forking.__file__, mode, count) == (0, f"{count} of {count} finished\n", "")


@contextmanager
def stopped_in(owner, name, work):
    """Run `work` in another thread, and keep that thread at its call of `owner.name`."""
    arrived, resume, original = threading.Event(), threading.Event(), getattr(owner, name)

    def stop_first(*arguments):
        if threading.current_thread() is thread:
            arrived.set()
            resume.wait()
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENORITE_CACHE_MB", "0")
        patch.setattr(owner, name, stop_first)
        (thread := threading.Thread(target=work)).start()
        try:
            assert arrived.wait(100)
            yield
        finally:
            resume.set()
            thread.join()


@pytest.mark.parametrize(
    ("owner", "name"), [(pipeline, "apply"), (worker_pool.Worker, "ask")], ids=["pass", "worker"]
)
def test_the_child_launches_the_very_kernel_that_was_being_tuned(sim, owner, name):
    kernel = tn.from_source("import tenorite as tn\n@tn.kernel\ndef k(a): a[0] += 5").k
    tuned, results = tn.autotune([{"block": 1}])(kernel), []

    def launch():
        tuned[1](a := np.zeros(1))
        results.append(a[0])
        assert results == [5]

    with stopped_in(owner, name, launch):
        assert succeeds_in_a_child(launch)
    assert results == [5]


def test_the_child_prints_nothing_of_a_launch_that_was_running(sim, capfd):
    kernel = tn.from_source("import tenorite as tn\n@tn.kernel\ndef k(n): print(n)").k
    launch = kernel[1, 1]
    with stopped_in(devices.SIMULATOR, "discard_prints", lambda: silently(launch, 1)):
        assert succeeds_in_a_child(lambda: launch(2))
    assert capfd.readouterr().out == "2\n"


def silently(launch, *arguments):
    with devices.SIMULATOR.silenced():
        launch(*arguments)


def test_a_fork_waits_for_a_call_into_llvm(sim):
    forking.work("sim", 1)
    entered = threading.Event()

    def call_slowly():
        with llvm.ffi.lib._lock:
            entered.set()
            time.sleep(0.2)

    (thread := threading.Thread(target=call_slowly)).start()
    entered.wait()
    assert succeeds_in_a_child(lambda: forking.work("sim", 2))
    thread.join()


def test_a_fork_waits_only_for_imports_of_ours(sim, tmp_path, monkeypatch):
    (tmp_path / "launches.py").write_text("import forking\nforking.work('sim', 3)")
    (tmp_path / "extension.py").write_text("import forking\nforking.main()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(forking, "main", lambda: None)

    def holds_a_fork_back():
        return any(map(forks._is_importing_for_tenorite, sys._current_frames().values()))

    with stopped_in(worker_pool.Worker, "ask", lambda: import_module("launches")):
        assert not holds_a_fork_back()
    monkeypatch.setattr(registry, "_entry_points_are_loaded", False)
    monkeypatch.setattr(registry, "_load_entry_points", lambda: import_module("extension"))
    with stopped_in(forking, "main", registry.registrations):
        assert holds_a_fork_back()


def test_the_child_closes_the_pipes_of_its_parents_worker_and_leaves_it_running():
    backends.LLVMLITE.start()
    worker = backends.LLVMLITE._idle[-1]
    pipe = worker.child.stdin.fileno()

    def check():
        with pytest.raises(OSError, match="Bad file"):
            os.fstat(pipe)
        worker.stop()

    assert succeeds_in_a_child(check)
    assert worker.child.poll() is None
