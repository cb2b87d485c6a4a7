"""What repeated work costs in calls of the driver, and that it is still ordered."""

import struct
import threading

import numpy as np
import pytest
from launching import copy, entangle, fresh_copy, launches, refused, saxpy

import tenorite as tn
from tenorite.cache import deferred


def calls_of(cuda, work):
    """Return the calls that some work makes once it has been done before, apart from launches."""
    for _ in range(3):
        cuda.calls.clear()
        work()
    return dict(cuda.calls)


def foreign_stream(cuda):
    tn.Stream()  # it makes the context current
    return cuda.cuStreamCreate(1)[1]


def test_dropped_memory_is_reused_with_no_call(cuda):
    assert calls_of(cuda, lambda: tn.empty((4, 4), tn.f32)) == {}
    assert tn.memory_usage().used == 0
    tn.release_memory()
    assert not cuda.live["memory"]


def test_reused_memory_waits_for_its_old_work(cuda):
    kernel, kept = fresh_copy(copy), tn.zeros(8, tn.f32)
    kernel[1, 8](old := tn.empty(9, tn.f32), kept)
    pointer, reader = old._pointer, len(cuda.operations) - 1
    del old
    other, new = tn.empty(8, tn.f32, stream=(stream := tn.Stream())), tn.empty(9, tn.f32)
    kernel.configure(1, 8, stream=stream)(other, new)
    assert new._pointer == pointer and reader in cuda.operations[-1].after


def test_little_dropped_memory_is_kept(cuda):
    for size in range(100):
        tn.empty((2 << 20) + size, tn.u8)
    assert tn.memory_usage().reserved <= 64 << 20


def test_a_shape_that_only_equals_a_known_one_is_still_refused(cuda):
    tn.empty((2, 2), tn.f32)
    with refused("integers"):
        tn.empty((2.0, 2), tn.f32)


def test_our_arrays_on_a_foreign_stream(cuda, bindings_made):
    stream, a, b = foreign_stream(cuda), tn.zeros(8, tn.f32), tn.zeros(8, tn.f32)
    launch = fresh_copy(copy).configure(1, 8, stream=stream)
    expected = {"cuStreamIsCapturing": 1, "cuStreamGetId": 1, "cuEventRecord": 1}
    assert calls_of(cuda, lambda: launch(a, b)) == expected
    assert len(bindings_made) == 1
    assert {op.stream for op in launches(cuda)} == {(0, stream)}
    last = len(cuda.operations) - 1
    cuda.cuStreamDestroy(stream)
    b.numpy()
    assert last in cuda.operations[-1].after


def test_tensors_on_another_stream_than_torch_s(request, bindings_made, monkeypatch):
    torch, cuda = pytest.importorskip("torch"), request.getfixturevalue("one_gpu")
    import fake_driver

    fake_driver.pose_as_cuda(monkeypatch, torch)
    stream, pair = foreign_stream(cuda), torch.zeros(2, 8)
    launch = fresh_copy(copy).configure(1, 8, stream=stream)
    calls = calls_of(cuda, lambda: launch(*pair))
    assert (calls["cuEventRecord"], calls["cuStreamWaitEvent"], sum(calls.values())) == (2, 2, 6)
    cuda.cuMemsetD8Async(pair.data_ptr(), 0, 4, 0)
    launch(*pair)
    cuda.cuMemsetD8Async(pair.data_ptr(), 0, 4, 0)
    (*_, launched, later), count = cuda.operations, len(cuda.operations)
    assert launched.stream == (0, stream) and len(bindings_made) == 1
    assert count - 3 in launched.after and count - 2 in later.after


def test_numpy_arrays_travel_together(cuda, bindings_made):
    launch, x, y = fresh_copy(saxpy)[1, 8], np.arange(5, dtype=tn.f32), np.ones(7, tn.f32)
    expected = {"cuStreamIsCapturing": 1, "cuMemcpyAsync": 2, "cuStreamSynchronize": 1}
    assert calls_of(cuda, lambda: launch(2.0, x, y)) == expected
    assert len(bindings_made) == 1
    upload, launched, download = cuda.operations[-3:]
    _, source, *_, target, size, _ = struct.unpack_from("d6Q", launched.details.parameters)
    assert (upload.details[0], download.details[1], size) == (source, target, 7)
    assert y.tolist() == [1] * 7
    y.flags.writeable = False
    with refused("read-only"):
        launch(2.0, x, y)


def test_repeated_launches_on_numpy_arrays(gpu):
    launch, whole = tn.kernel(entangle)[1, 1], np.arange(40)
    parts = np.s_[:5], np.s_[8:16], np.s_[3:9], np.s_[20:30:2], np.s_[:0]
    for first, second in [(parts[0], part) for part in parts for _ in range(3)] * 2:
        expected = (whole := whole % 100).copy()
        entangle(expected[first], expected[second])
        launch(whole[first], whole[second])
        assert whole.tolist() == expected.tolist()


def test_a_failed_launch_leaves_numpy_arrays_alone(gpu):
    launch, x, y = fresh_copy(saxpy)[1, 8], np.ones(8, tn.f32), np.zeros(8, tn.f32)
    for _ in range(2):
        launch(1.0, x, y)
    with pytest.raises(IndexError):
        launch(1.0, x[:4], y)
    assert y.tolist() == [2] * 8


def test_a_new_kernel_is_linked_only_afterwards(one_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("TENORITE_CACHE_DIR", str(tmp_path))
    a, calls = tn.zeros(8, tn.f32), one_gpu.calls
    fresh_copy(copy)[1, 8](a, a)
    assert (calls["cuModuleLoadDataEx"], calls["cuLinkCreate"]) == (1, 0)
    deferred.ENTRIES.finish()
    fresh_copy(copy)[1, 8](a, a)
    assert (calls["cuModuleLoadDataEx"], calls["cuModuleLoadData"], calls["cuLinkCreate"]) == (
        1,
        1,
        1,
    )


def test_deferred_entries_are_made_by_a_thread(monkeypatch, tmp_path):
    monkeypatch.setenv("TENORITE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(deferred, "_PAUSE_SECONDS", 0)
    entries, has_run = deferred.DeferredEntries(), threading.Event()
    assert entries.get("test", 1, lambda: has_run.set() or b"made", False) is None
    assert has_run.wait(60)
    entries.finish()
    assert entries.get("test", 1, bytes, False) == b"made"
