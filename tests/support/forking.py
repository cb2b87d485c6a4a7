"""Forks while other threads compile: `python tests/support/forking.py ptx|sim FORKS`."""

import faulthandler
import gc
import itertools
import os
import random
import sys
import threading
import time
import traceback
import warnings

import numpy as np

import tenorite as tn

SOURCE = "import tenorite as tn\n@tn.kernel\ndef k(a): a[0] = {}"
SECONDS_FOR_A_CHILD = 120


def work(mode, number):
    kernel, array = tn.from_source(SOURCE.format(number)).k, np.zeros(1, np.int32)
    if mode == "ptx":
        assert f"{number};" in tn.compile(kernel, [array]).stages["ptx"]
    else:
        with tn.use_device("sim"):
            kernel[1, 1](array)
        assert array[0] == number


def succeeds_in_a_child(check):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        faulthandler.dump_traceback_later(SECONDS_FOR_A_CHILD, exit=True)
        assert gc.isenabled()
        check()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    sys.stdout.flush()
    os._exit(0)


def main(mode, forks):
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    numbers, done = itertools.count(1000), threading.Event()

    def keep_working():
        while not done.is_set():
            work(mode, next(numbers))

    for thread in (threads := [threading.Thread(target=keep_working) for _ in range(2)]):
        thread.start()
    finished = 0
    for _ in range(forks):  # the first comes while the compiler is being imported
        time.sleep(random.uniform(0.01, 0.05))
        finished += succeeds_in_a_child(lambda: work(mode, 777))
    done.set()
    for thread in threads:
        thread.join()
    print(f"{finished} of {forks} finished")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
