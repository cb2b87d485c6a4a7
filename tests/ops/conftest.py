"""Fixtures that steer and observe the choice of an operator's kernels."""

import pytest

import tenorite as tn
from tenorite.ops import reducing, scanning, sorting
from tenorite.ops.plans import Step
from tenorite.runtime import devices


@pytest.fixture
def forget_replays():
    """A function that sends each operator's next call to the full path, as the test's ends do."""

    def forget():
        for name in tn.ops.__all__:
            getattr(tn.ops, name).replays.clear()

    forget()
    yield forget
    forget()


@pytest.fixture
def as_if_large(monkeypatch, forget_replays):
    """Give arrays of any size the kernels that large ones get."""
    monkeypatch.setattr(reducing, "_MAX_SMALL_BYTES", 0)
    monkeypatch.setattr(scanning.planner, "_MAX_SERIAL_TILES", 0)
    monkeypatch.setattr(scanning.planner, "_MAX_SMALL_TILES", 0)
    monkeypatch.setattr(sorting.planner, "_MAX_COMPARISONS", 0)
    monkeypatch.setattr(sorting.planner, "_MAX_SMALL_KEYS", 0)


@pytest.fixture
def launched(monkeypatch, forget_replays):
    """A list that gets the module name of each kernel that an operator plans to launch."""
    names, launch = [], Step.launch

    def record(step):
        names.append(step.kernel.__module__.rpartition(".")[2])
        return launch(step)

    monkeypatch.setattr(Step, "launch", record)
    return names


@pytest.fixture
def pretend(hopper, monkeypatch, forget_replays):
    """A function that makes the device claim another capability and number of multiprocessors."""

    def change(capability=90, multiprocessors=4):
        forget_replays()
        # With so few, each block of a persistent kernel takes several tiles.
        monkeypatch.setattr(devices.current(), "capability", capability)
        monkeypatch.setattr(devices.current(), "multiprocessors", multiprocessors)
        if capability == 86:
            monkeypatch.setattr(devices.current(), "max_shared_bytes", 99 * 1024)

    return change
