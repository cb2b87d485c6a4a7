"""The fixtures that choose a device or a stand-in driver, and the `--thorough` option."""

import gc
import importlib
import os
import tempfile

import numpy as np
import pytest
from hypothesis import settings

import tenorite as tn
from tenorite.compiler import reproducer
from tenorite.errors import NoGpuError
from tenorite.jit import binding
from tenorite.runtime import devices


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case, and not a sample")


def _is_extra(item):
    for mark in item.iter_markers("usually"):
        if any(item.callspec.params[name] not in usual for name, usual in mark.kwargs.items()):
            return True
    return item.get_closest_marker("thorough") is not None


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        extra = {item for item in items if _is_extra(item)}
        config.hook.pytest_deselected(items=[*extra])
        items[:] = [item for item in items if item not in extra]


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: a case that runs only with --thorough")
    config.addinivalue_line("markers", "usually(name=values): the cases that need no --thorough")
    settings.register_profile("ours", max_examples=100 if config.getoption("thorough") else 6)
    settings.load_profile("ours")
    # One empty cache for the run, shared with its workers and their children.
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["TENORITE_CACHE_DIR"] = folder.name


def pytest_collection_finish():
    # IR is full of cycles. By default the collector would walk every test and kernel over and over.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True)
def reproducers(monkeypatch):
    """Fail a test in which the compiler crashes, although the `CompileError` may be expected.

    A test of crashes empties this list of the reproducers that were written.
    """
    written, write = [], reproducer._write

    def noting(*arguments):
        written.append(write(*arguments))
        return written[-1]

    monkeypatch.setattr(reproducer, "_write", noting)
    yield written
    assert not written, "the compiler crashed"


def _on(name):
    try:
        choice = tn.use_device(name)
    except NoGpuError as error:
        pytest.skip(f"no GPU: {error}".partition(";")[0])
    with choice:
        yield name
        tn.synchronize()  # a failure that a test leaves behind fails that test


@pytest.fixture(params=["sim", "gpu"])
def device(request):
    """For tests that launch kernels: they run on the simulator, and on a GPU if there is one."""
    yield from _on(request.param)


@pytest.fixture
def hopper(device):
    """Like `device`, for kernels that need sm_90."""
    if devices.current().capability != 90:
        pytest.skip("this GPU is not sm_90")


@pytest.fixture
def gpu():
    yield from _on("gpu")


@pytest.fixture
def sim():
    yield from _on("sim")


@pytest.fixture
def stand_in(monkeypatch):
    """A function that puts a stand-in in the driver's place, given its GPUs and version."""
    pytest.importorskip("cuda.bindings")
    import fake_driver

    versions = {"12.0": fake_driver.CUDA_12_0, "13.0": fake_driver.CUDA_13_0}
    return lambda gpus, version: fake_driver.install(monkeypatch, gpus, versions[version])


@pytest.fixture(params=[(1, "13.0"), (2, "12.0")], ids=["1-cuda13", "2-cuda12"])
def cuda(request, stand_in):
    """A stand-in for the driver, whose first GPU is in use."""
    bindings = stand_in(*request.param)
    with tn.use_device("gpu"):
        yield bindings


@pytest.fixture
def one_gpu(stand_in):
    bindings = stand_in(1, "13.0")
    with tn.use_device("gpu"):
        yield bindings


@pytest.fixture
def two_gpus(stand_in):
    bindings = stand_in(2, "12.0")
    with tn.use_device("gpu"):
        yield bindings


@pytest.fixture
def bindings_made(monkeypatch):
    """A list that gains an item for each call that takes the full path."""
    calls, bind = [], binding.Parameters.bind
    monkeypatch.setattr(binding.Parameters, "bind", lambda *args: calls.append(1) or bind(*args))
    return calls


@pytest.fixture
def torch(gpu):
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return module


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture(params=["sim", "gpu", "numba-cuda"])
def numba(request):
    """Our compatibility layer, or the real package, which shows that the tests expect its ways."""
    request.getfixturevalue("sim" if request.param == "sim" else "gpu")
    if request.param != "numba-cuda":
        return importlib.import_module("tenorite.compat.numba")
    vars(np).setdefault("row_stack", np.vstack)  # which numba-cuda still uses
    pytest.importorskip("numba_cuda")
    importlib.import_module("numba.cuda.random")
    importlib.import_module("numba.cuda").config.CUDA_LOW_OCCUPANCY_WARNINGS = 0
    return importlib.import_module("numba")
