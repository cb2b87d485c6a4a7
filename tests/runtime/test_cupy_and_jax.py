"""CuPy's and JAX's arrays in our kernels, and ours in theirs."""

import numpy as np
import pytest
from harness import assert_same
from launching import SLOW, SMALL_FLOATS, copy, copy2, floats, refused, saxpy, slow_copy

import tenorite as tn


def test_cupy_arrays_with_their_strides(cupy):
    h, source = cupy.zeros((3, 4), tn.f32), cupy.arange(6, dtype=tn.f32).reshape(2, 3)
    for _ in range(2):
        copy2.over(2, 3)(source[::-1].T, h[:, 1::2])
    assert h.tolist() == [[0, 3, 0, 0], [0, 4, 0, 1], [0, 5, 0, 2]]
    copy.over(1)(source[0, :0], cupy.zeros(0))


def test_kernels_run_on_the_current_cupy_stream(cupy):
    a, ones = cupy.zeros(256, tn.f32), cupy.ones(256, tn.f32)
    slow_copy[1, 256](ones, a, 1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(3):
            a.fill(0)
            slow_copy[1, 256](ones, a, SLOW)
            assert not stream.done
            assert a.sum().item() == 256


@pytest.mark.parametrize("way", ["asarray", "from_dlpack"])
def test_cupy_shares_our_memory(cupy, way):
    ours = tn.zeros((2, 256), tn.f32)
    with tn.Stream():
        slow_copy[1, 256](tn.to_device(floats(256, 7)), ours[1], SLOW)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        foreign = getattr(cupy, way)(ours[:, ::2])
        foreign += 1
        stream.synchronize()
    assert_same(ours.numpy(), [[1, 0] * 128, [8, 7] * 128])
    assert getattr(cupy, way)(ours[:0]).shape == (0, 256)


@pytest.fixture
def jax(device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("jax")
    with module.default_device(module.devices("cpu")[0] if device == "sim" else None):
        yield module


def test_jax_arrays_are_inputs(jax):
    for kind in (tn.f32, *SMALL_FLOATS):
        source, out = jax.numpy.arange(4.0).astype(kind), tn.zeros(4, kind)
        copy.over(4)(source, out)
        assert_same(out.numpy(), np.arange(4).astype(kind))
        assert_same(np.asarray(jax.numpy.from_dlpack(out)), np.arange(4).astype(kind))
    with refused("parameter 'target'", "read-only"):
        copy.over(4)(out, source)
    with refused("parameter 'source'"):
        jax.jit(lambda x: copy.over(4)(x, out))(source)


def test_cupy_captures_launches_on_its_stream_and_on_ours(cupy):
    ours = tn.Stream()
    for stream, named in (
        (cupy.cuda.Stream(non_blocking=True), None),
        (cupy.cuda.Stream.from_external(ours), ours),
    ):
        a, ones = cupy.zeros(8, tn.f32), tn.to_device(floats(8))
        cupy.cuda.Device().synchronize()
        launch = saxpy.configure(1, 8, stream=named)
        with stream:
            for _ in range(2):
                launch(0.0, ones, a)
            cupy.asarray(tn.empty(2**25, tn.u8))
            stream.begin_capture()
            launch(1.0, ones, a)
            del ones
            nines = tn.empty(8, tn.f32)
            graph = stream.end_capture()
            nines[...] = 9
            tn.synchronize()
            graph.launch()
            graph.launch()
            assert a.tolist() == [2] * 8
