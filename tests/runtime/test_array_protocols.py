"""DLPack and the CUDA array interface, in both directions."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from harness import assert_same
from launching import SLOW, copy, copy2, floats, only_dlpack, refused, slow_copy, store

import tenorite as tn
from tenorite.runtime.interop import dlpack


def old_dlpack(array):
    def export(stream=None):
        return array.__dlpack__(stream=stream)

    return SimpleNamespace(__dlpack__=export, __dlpack_device__=array.__dlpack_device__)


def only_interface(array, **changes):
    return SimpleNamespace(
        __cuda_array_interface__=array.__cuda_array_interface__ | changes, of=array
    )


@pytest.mark.parametrize("wrap", [only_dlpack, old_dlpack])
def test_any_dlpack_producer(device, wrap):
    a, host = tn.to_device(np.arange(12).reshape(3, 4)), np.zeros((4, 6), tn.i64)
    copy2.over(3, 4)(wrap(a.T), wrap(host[::-1, ::2]))
    assert_same(host[::-1, ::2], np.arange(12).reshape(3, 4).T)
    store[1, 1](9, wrap(a[1, 1:]))
    copy.over(1)(wrap(a[0, :0]), wrap(a[0, :0]))
    assert_same(a[1].numpy(), [4, 9, 6, 7])


def test_dlpack_says_what_may_be_written(sim):
    frozen = floats(4)
    frozen.flags.writeable = False
    with refused("parameter 'out'", "read-only"):
        store[1, 1](1, only_dlpack(frozen))


def test_a_capsule_is_released(sim):
    host = floats(4)
    alive = weakref.ref(host)
    store[1, 1](2, only_dlpack(host))
    del host
    assert alive() is None


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_is_consumed(sim, max_version):
    host = floats(4)
    alive, capsule = weakref.ref(host), host.__dlpack__(max_version=max_version)

    class Producer:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **options):
            return capsule

    tn.to_device(Producer())
    assert f'"used_dltensor{"_versioned" * bool(max_version)}"' in repr(capsule)
    del host
    assert alive() is None  # as the deleter has run, though the capsule lives
    with refused("no unused DLPack capsule"):
        tn.to_device(Producer())


@pytest.mark.parametrize(
    "dtype", [tn.bf16, tn.f8e4m3fn, tn.f8e5m2, np.dtype([("a", "f4"), ("b", tn.bf16, 2)])]
)
def test_no_interface_for_a_type_that_it_cannot_spell(two_gpus, dtype):
    array = tn.empty(4, dtype)
    assert not hasattr(array, "__cuda_array_interface__")
    with refused("has no type for", "use DLPack"):
        _ = array.__cuda_array_interface__
    assert tn.empty(4, tn.f16).__cuda_array_interface__["typestr"] == "<f2"


def test_cupy_shares_a_type_that_the_interface_cannot_spell(cupy):
    ours = tn.to_device(np.ones(4, tn.bf16))
    foreign = cupy.asarray(ours)
    assert (foreign.dtype, foreign.data.ptr) == (ours.dtype, ours._pointer)


def test_faulty_dlpack_producers(sim):
    def changed(**fields):
        def export(**options):
            capsule = floats(4).__dlpack__(**options)
            tensor, header = dlpack._open(capsule)
            for name, value in fields.items():
                setattr(header if name == "major" else tensor, name, value)
            return capsule

        return SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (1, 0))

    cases = {
        "version 2": changed(major=2),
        "(2 32 4)": changed(lanes=4),
        "no memory": changed(data=None),
        "kind 10": SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (10, 0)),
        "no unused": SimpleNamespace(__dlpack__=lambda **_: 5, __dlpack_device__=lambda: (1, 0)),
    }
    for words, producer in cases.items():
        with refused("parameter 'source'", words):
            copy.over(4)(producer, floats(4))


def test_exporting_by_dlpack(device):
    a = tn.to_device(np.arange(6)).reshape(2, 3)[:, ::2]
    assert a.__dlpack_device__() == ((1, 0) if device == "sim" else (2, 0))
    assert_same(np.from_dlpack(a, device="cpu"), [[0, 2], [3, 5]])
    assert '"dltensor"' in repr(a.__dlpack__())
    assert '"dltensor"' in repr(a.__dlpack__(max_version=(0, 8)))
    for copied in (False, True):
        capsule = a.__dlpack__(
            max_version=(1, 0), copy=copied, stream=-1 if device == "gpu" else None
        )
        tensor, header = dlpack._open(capsule)
        assert (header.major, header.flags, tensor.data == a._pointer) == (
            1,
            2 * copied,
            not copied,
        )
    with pytest.raises(BufferError):
        a.__dlpack__(dl_device=(2, 5))
    with pytest.raises(BufferError):
        tn.zeros(2, [("x", "f4")]).__dlpack__()
    with pytest.raises(BufferError, match="negative"):
        a[::-1].__dlpack__()
    with pytest.raises(ValueError, match="stream"):
        a.__dlpack__(stream=0)


def test_an_export_keeps_the_memory_and_no_longer(device):
    gc.collect()
    before = tn.memory_usage().used
    capsule = tn.zeros(1000, tn.u8).__dlpack__()
    assert tn.memory_usage().used == before + 1000
    del capsule
    assert tn.memory_usage().used == before


def test_what_another_library_wrote_counts_as_written(sim):
    a, out = tn.empty(4, tn.f32), floats(4)
    np.from_dlpack(a)[:] = 5
    copy.over(4)(a, out)
    assert_same(out, floats(4, 5))
    assert not hasattr(a, "__cuda_array_interface__")


def test_the_cuda_array_interface_both_ways(gpu):
    a = tn.to_device(np.arange(12, dtype=tn.i16)).reshape(3, 4)
    assert a[1:].__cuda_array_interface__ == {
        "version": 3,
        "shape": (2, 4),
        "typestr": "<i2",
        "data": (a._pointer + 8, False),
        "strides": None,
        "stream": 1,
    }
    assert a[:0].__cuda_array_interface__["data"] == (0, False)
    out = tn.zeros((4, 3), tn.i16)
    copy2.over(3, 4)(only_interface(a[::-1].T), only_interface(out, stream=None, version=2))
    assert_same(out.numpy(), np.arange(12).reshape(3, 4)[::-1].T)
    records = tn.to_device(np.array([(1, 2.5)], np.dtype([("n", "u1"), ("x", "f8")], align=True)))
    copy.over(1)(only_interface(records), back := tn.zeros(1, records.dtype))
    assert back.item() == (1, 2.5)


def test_an_interfaces_stream_is_followed_and_its_owner_held(gpu):
    class Owner:
        pass

    stream, source, out = tn.Stream(), tn.zeros(256, tn.f32), tn.zeros(256, tn.f32)
    owner = Owner()
    owner.__cuda_array_interface__ = source.__cuda_array_interface__ | {"stream": stream.handle}
    slow_copy[1, 256](owner, out, 1)
    with stream:
        slow_copy[1, 256](tn.to_device(floats(256, 7)), source, SLOW)
    slow_copy[1, 256](owner, out, SLOW)
    alive = weakref.ref(owner)
    del owner
    assert alive() is not None
    assert_same(out.numpy(), floats(256, 7))
    assert alive() is None


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 4}, "version 4"),
        ({"mask": object()}, "masked"),
        ({"stream": 0}, "stream 0"),
        ({"typestr": ">f4"}, "byte order"),
        ({"typestr": "<V2"}, "dtype"),
        ({"strides": (6,)}, "multiples"),
        ({"strides": (4, 4)}, "faulty"),
        ({"shape": None}, "faulty"),
        ({"shape": (2**64,)}, "faulty"),
        ({"data": (0, False)}, "no memory"),
        ({"data": (258, False)}, "misaligned"),
        ({"data": (ctypes.addressof(ctypes.c_double()), False)}, "no GPU's memory"),
    ],
)
def test_faulty_interfaces(device, changes, words):
    interface = {"version": 3, "shape": (4,), "typestr": "<f4", "data": (256, False)}
    with refused("parameter 'source'", words):
        copy.over(4)(SimpleNamespace(__cuda_array_interface__=interface | changes), floats(4))


def test_an_interface_says_what_may_be_written(gpu):
    a = tn.zeros(4, tn.f32)
    with refused("parameter 'out'", "read-only"):
        store[1, 1](1, only_interface(a, data=(a._pointer, True)))


def test_an_empty_interface_suits_any_device(device):
    interface = {"version": 3, "shape": (0,), "typestr": "<f4", "data": (0, False)}
    nothing, out = SimpleNamespace(__cuda_array_interface__=interface), floats(1)

    @tn.kernel
    def measure(a, out):
        out[0] = len(a)

    measure[1, 1](nothing, out)
    assert out[0] == 0
