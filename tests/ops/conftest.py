"""Fixtures that steer and observe the choice of a matmul or attention kernel."""

import pytest

from tenorite.ops import flash, gemm
from tenorite.runtime import devices


@pytest.fixture
def launched(monkeypatch):
    """A list that gets the module name of each matmul or attention kernel that is launched."""
    names = []

    def spy(choose):
        def record(*arguments):
            plan = choose(*arguments)
            names.append(plan.launch.kernel.__module__.rpartition(".")[2])
            return plan

        return record

    for module in flash, gemm:
        monkeypatch.setattr(module, "_choose", spy(module._choose))
    return names


@pytest.fixture
def pretend(hopper, monkeypatch):
    """A function that makes the device claim another capability and number of multiprocessors."""

    def change(capability=90, multiprocessors=4):
        # With so few, each block of a persistent kernel takes several tiles.
        monkeypatch.setattr(devices.current(), "capability", capability)
        monkeypatch.setattr(devices.current(), "multiprocessors", multiprocessors)
        if capability == 86:
            monkeypatch.setattr(devices.current(), "max_shared_bytes", 99 * 1024)

    return change
