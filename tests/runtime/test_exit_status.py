"""A process in which a kernel failed does not exit with 0, unless it has collected the error."""

import os
from pathlib import Path

import pytest
from toolchain import python

SCRIPT = """
import atexit, functools, multiprocessing, sys
import tenorite as tn

@tn.kernel
def store(a, index):
    a[index] = 1

def launch(index):
    from tenorite.runtime import devices
    from tenorite.runtime.cuda import driver

    if STAND_IN and not devices.open_gpus():
        from fake_driver import FakeBindings

        driver.load = functools.cache(lambda: driver.Driver(FakeBindings(1)))
    store[1, 1](tn.zeros(4, tn.f32), index)
    if STAND_IN and index >= 4:  # it runs no kernel, so claim the record as a failed thread would
        failures = devices.gpu(0).failures
        (failures.claim.value,) = failures._owners

if __name__ == "__main__":
"""
UNCOLLECTED = "a kernel failed, and nothing collected the error"


@pytest.fixture(params=["stand-in", "gpu"])
def run(request, tmp_path):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    pytest.importorskip("cuda.bindings")

    def run(*lines):
        head = f"STAND_IN = {request.param == 'stand-in'}\n"
        head += f"import sys; sys.path.append({str(Path(__file__).parents[1] / 'support')!r})"
        body = "".join(f"    {line}\n" for line in lines)
        (script := tmp_path / "script.py").write_text(head + SCRIPT + body)
        return python(script, TENORITE_DEVICE="gpu")

    return run


def test_a_kernel_that_passes(run):
    assert run("launch(0)") == (0, "", "")


@pytest.mark.parametrize("ending", ["pass", "sys.exit(0)"])
def test_an_uncollected_error_fails_the_process_after_its_other_handlers(run, tmp_path, ending):
    status, out, err = run(
        "atexit.register(print, 'handler')",
        f"log = open({str(tmp_path / 'log')!r}, 'w')",
        "log.write('buffered')",
        "launch(9)",
        ending,
    )
    assert (status, out, (tmp_path / "log").read_text()) == (1, "handler\n", "buffered")
    assert UNCOLLECTED in err and "IndexError" in err


def test_a_collected_error_does_not(run):
    lines = "launch(9)", "try: tn.synchronize()", "except IndexError: print('caught')"
    assert run(*lines) == (0, "caught\n", "")


def test_a_kernel_that_an_exit_handler_launches(run):
    status, _, err = run("atexit.register(launch, 9)", "launch(0)")
    assert status == 1 and UNCOLLECTED in err


@pytest.mark.parametrize("method", ["spawn", "fork"] if hasattr(os, "fork") else ["spawn"])
def test_a_worker_process(run, method):
    status, out, err = run(
        f"worker = multiprocessing.get_context({method!r}).Process(target=launch, args=(9,))",
        "worker.start(), worker.join()",
        "print(worker.exitcode)",
    )
    assert (status, out) == (0, "1\n") and UNCOLLECTED in err
