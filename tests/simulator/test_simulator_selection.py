"""How a program or the command line selects the simulator and its checks."""

import os
import subprocess
import sys
import threading

import pytest
from simulator_helpers import ints

import tenorite as tn

pytestmark = pytest.mark.usefixtures("sim")


def test_threads_follow_the_main_threads_choice_and_can_launch_together():
    @tn.kernel
    def add(a, n):
        a[tn.global_idx.x] += n

    arrays = [ints(4096) for _ in range(4)]
    threads = [threading.Thread(target=add[16, 256], args=pair[::-1]) for pair in enumerate(arrays)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [set(array.tolist()) for array in arrays] == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize("name", ["cpu", "gpu:x", "gpu:99", None])
def test_a_device_that_is_not_there(name):
    with pytest.raises(tn.DriverError):
        tn.use_device(name)
    assert "sim" in repr(tn.zeros(1, int))


SCRIPT = """\
import sys
import numpy as np
import tenorite as tn

@tn.kernel
def racy(a):
    a[0] = tn.thread_idx.x

if __name__ == "__main__":
    a = np.zeros(1, int)
    racy[1, 1](a)
    racy[1, 2 if "--race" in sys.argv else 1](a)
    print("done", sys.argv[1:])
"""


def start(tmp_path, *arguments, **settings):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    root = os.path.dirname(os.path.dirname(tn.__file__))
    path = os.pathsep.join([root, os.environ.get("PYTHONPATH", "")])
    env = {**os.environ, "PYTHONPATH": path, "TENORITE_DEVICE": "", **settings}
    command = [sys.executable, "-m", "tenorite", "run", str(script), *arguments]
    return subprocess.Popen(command, env=env, stdout=-1, stderr=-1, text=True)


def finish(process):
    try:
        return *process.communicate(timeout=120), process.returncode
    finally:
        process.kill()


def test_without_a_gpu_the_simulator_is_the_default_and_says_so_once(tmp_path):
    out, err, status = finish(start(tmp_path, "one", "-x", CUDA_VISIBLE_DEVICES=""))
    assert (out, status) == ("done ['one', '-x']\n", 0)
    assert err.count("simulator") == 1


def test_run_reports_a_race_without_a_traceback(tmp_path):
    out, err, status = finish(start(tmp_path, "--device", "sim", "--race"))
    assert (out, status) == ("", 1)
    assert err.startswith("RaceError: ") and "script.py:7:" in err and "Traceback" not in err


def test_run_can_skip_a_check(tmp_path):
    process = start(tmp_path, "--race", "--skip", "races", TENORITE_DEVICE="sim")
    assert finish(process) == ("done ['--race']\n", "", 0)
