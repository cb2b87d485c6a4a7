"""Other libraries' arrays in our kernels, and ours in theirs."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from harness import assert_same, sample
from launching import (
    SLOW,
    copy,
    copy2,
    entangle,
    entangle_kernel,
    floats,
    refused,
    saxpy,
    slow_copy,
    store,
)

import tenorite as tn
from tenorite.runtime import torch_private
from tenorite.runtime.interop import dlpack, libraries, torch_tensors

SMALL_FLOATS = [tn.f16, tn.bf16, tn.f8e4m3fn, tn.f8e5m2]


@pytest.fixture
def torch_here(device):
    """torch, and its name for where the test's device keeps arrays."""
    module = pytest.importorskip("torch")
    if device == "gpu" and not module.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return module, "cuda" if device == "gpu" else "cpu"


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "float64"])
def test_tensor_dtypes(torch, dtype):
    source, target = sample(np.dtype(dtype).type if dtype != "bool" else bool, 50), np.zeros(50)
    copy.over(50)(torch.from_numpy(source).cuda(), target)
    assert_same(target, source.astype(tn.f64))


def test_tensors_at_any_alignment(torch):
    @tn.kernel
    def double(a):
        i = tn.thread_idx.x * 4
        tn.store(a, i, tn.load(a, i, 4) * 2)

    a = torch.ones(9, device="cuda")
    double[1, 2](a[0:8])
    double[1, 2](a[1:9])
    assert a.tolist() == [2, *[4] * 7, 2]


def test_overlapping_tensors(torch):
    entangle_kernel[1, 1](torch.arange(11, device="cuda"), torch.arange(11, device="cuda"))
    h, expected = torch.arange(12, device="cuda"), np.arange(12)
    entangle(expected[1:], expected[:-1])
    entangle_kernel[1, 1](h[1:], h[:-1])
    assert h.tolist() == expected.tolist()


def test_a_tensor_of_the_wrong_dtype(torch):
    with refused("parameter 'x'"):
        saxpy[1, 4](2.0, torch.ones(4, device="cuda").double(), torch.ones(4, device="cuda"))


def doubled_on_a_side_stream(torch):
    """A slow fill with 1, our kernel, and torch's sum, with no wait between them."""
    a, double = torch.zeros(1024, device="cuda"), tn.kernel(saxpy.__wrapped__).over(1024)
    # Loading code waits for the device, so do all of it before the race.
    double(1.0, a, a)
    a.fill_(0).sum()
    torch.cuda.synchronize()
    sums = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):  # by the full path, then by the shortcut
            torch.cuda._sleep(100_000_000)
            a.fill_(1)
            double(1.0, a, a)
            sums.append(a.sum().item())
    return sums


def test_kernels_run_on_the_current_torch_stream(torch):
    assert doubled_on_a_side_stream(torch) == [2048] * 3


def test_on_any_other_stream_they_would_be_too_early(torch, monkeypatch):
    monkeypatch.setattr(libraries, "torch_streams", lambda: lambda ordinal: 0)
    assert doubled_on_a_side_stream(torch) == [1024] * 3


def test_a_dropped_tensor_lives_until_the_kernel_ends(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        out = torch.zeros(256, device="cuda")
        slow_copy[1, 256](torch.full((256,), 7.0, device="cuda"), out, SLOW)
        other = torch.full((256,), 9.0, device="cuda")
        assert out.tolist() == [7] * 256
        assert other.tolist() == [9] * 256


def test_a_failed_check_leaves_torch_working(torch):
    a = torch.ones(4, device="cuda")
    with pytest.raises(IndexError):
        saxpy.over(4)(1.0, a[:3], torch.ones(4, device="cuda"))
        tn.synchronize()
    assert a.sum().item() == 4


def test_tensors_are_ordered_with_a_stream_of_ours(torch):
    a, ours = torch.zeros(256, device="cuda"), tn.zeros(256, tn.f32)
    slow_copy[1, 256](a, ours, 1)
    slow_copy[1, 256](ours, a, 1)
    for k, theirs in enumerate([torch.cuda.Stream(), torch.cuda.default_stream()] * 2, 1):
        with torch.cuda.stream(theirs), tn.Stream():
            torch.cuda._sleep(50_000_000)
            a.fill_(k)
            slow_copy[1, 256](a, ours, SLOW)
            a.fill_(-1)
            slow_copy[1, 256](ours, a, SLOW)
            assert a.tolist() == [k] * 256


def test_our_arrays_on_a_torch_stream(torch):
    out, side = tn.zeros(256, tn.f32), torch.cuda.Stream()
    slow_copy.configure(1, 256, stream=side)(tn.to_device(floats(256, 7)), out, SLOW)
    assert_same(tn.zeros(256, tn.f32).numpy(), floats(256, 0))
    assert_same(out.numpy(), floats(256, 7))


def test_a_tensor_that_changes_between_launches(torch):
    source, target = torch.arange(8.0, device="cuda"), torch.zeros(8, device="cuda")
    for change in (
        lambda: None,
        lambda: source.as_strided_((4,), (2,)),
        lambda: source.set_(-source),
    ):
        change()
        for _ in range(2):
            copy.over(8)(source, target[: len(source)])
            assert target[: len(source)].tolist() == source.tolist()
    with refused("parameter 'source'", "lazy"):
        copy.over(4)(source._neg_view(), target[:4])
    with refused("parameter 'target'", "broadcast"):
        copy.over(4)(source, target[:1].expand(4))


def test_tensors_with_their_strides(torch_here):
    torch, where = torch_here
    h = torch.zeros(3, 4, device=where)
    source = torch.arange(6.0, device=where).reshape(2, 3)
    copy2.over(2, 3)(source.T, h[:, 1::2])
    assert h.tolist() == [[0, 0, 0, 3], [0, 1, 0, 4], [0, 2, 0, 5]]
    on_host = torch.nn.Parameter(source.cpu()[1, :1]).expand(3, 4)
    copy2.over(4, 3)(on_host, h)
    assert h.tolist() == [[3] * 4] * 3
    with refused("parameter 'target'", "broadcast"):
        copy2.over(4, 3)(h, on_host)


@pytest.mark.parametrize("kind", [*SMALL_FLOATS, tn.c64, np.bool_])
def test_types_cross_to_torch_and_back(torch_here, kind):
    torch, _ = torch_here
    values = np.array([0, 1, 1.5, -3]).astype(kind)
    ours, back = tn.to_device(values), tn.zeros(4, kind)
    tensor = torch.from_dlpack(ours)
    assert str(tensor.dtype) == f"torch.{values.dtype}"
    assert tensor.cpu().to(torch.complex128).tolist() == values.astype(tn.c128).tolist()
    for source in (tensor.clone(), only_dlpack(tensor.clone())):
        back[...] = 0
        copy.over(4)(source, back)
        assert_same(back.numpy(), values)


def test_torch_shares_our_memory_and_keeps_it(torch_here):
    torch, _ = torch_here
    ours = tn.to_device(np.arange(12)).reshape(3, 4)
    tensor, expected = torch.from_dlpack(ours[:, 1:].T), np.arange(12).reshape(3, 4)
    entangle_kernel[1, 1](tensor[0], ours[:, 1])
    entangle(expected[:, 1], expected[:, 1])
    del ours
    tn.to_device(np.zeros(12, tn.i64))
    assert tensor.tolist() == expected[:, 1:].T.tolist()


def test_tensors_that_no_kernel_takes(torch_here):
    torch, where = torch_here
    plain, out = torch.ones(4, device=where), tn.zeros(4, tn.f32)
    odd = [plain.to_sparse(), plain.to("meta"), plain.cfloat().conj(), plain.view(torch.bits8)]
    with torch._subclasses.FakeTensorMode() as mode:
        odd.append(mode.from_tensor(plain))
    for each in odd:
        with refused("parameter 'source'"):
            copy.over(4)(each, out)
    copy.over(1)(plain[:0], plain[:0])


def test_torch_waits_for_our_work_and_we_for_its(torch):
    ours, side = tn.zeros(256, tn.f32), torch.cuda.Stream()
    with tn.Stream():
        slow_copy[1, 256](tn.to_device(floats(256, 7)), ours, SLOW)
    with torch.cuda.stream(side):
        tensor = torch.from_dlpack(ours)
        first = tensor.clone()
        torch.cuda._sleep(100_000_000)
        second = tensor.clone()
        del tensor, ours
        others = [tn.zeros(256, tn.f32) for _ in range(4)]
        assert first.tolist() == second.tolist() == [7] * 256
    assert not others[0].numpy().any()


# CuPy and JAX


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
        theirs = getattr(cupy, way)(ours[:, ::2])
        theirs += 1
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


# The protocols


def only_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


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
    theirs = cupy.asarray(ours)
    assert (theirs.dtype, theirs.data.ptr) == (ours.dtype, ours._pointer)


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


def test_tensors_are_still_told_apart_without_torchs_guards(torch, monkeypatch):
    monkeypatch.setattr(torch_private, "tensor_guards_work", lambda: False)
    torch_tensors._known.clear()
    square, out = torch.arange(4.0).cuda().view(2, 2), torch.zeros(2, 2, device="cuda")
    for source in (square, square.T) * 3:
        copy2.over(2, 2)(source, out)
        assert out.tolist() == source.tolist()
    assert not torch_tensors._known


@pytest.mark.filterwarnings("error:Dynamo detected a call")
def test_torch_compile_goes_round_a_launch(torch_here):
    torch, where = torch_here
    graphs = []

    def step(a):
        b = a * 2
        saxpy.over(len(a))(1.0, a, b)
        return b + tn.to_device(b)[0].item()

    compiled = torch.compile(step, backend=lambda graph, inputs: graphs.append(graph) or graph)
    for n in (4, 4, 4):
        assert compiled(torch.ones(n, device=where)).tolist() == [6] * n
    assert len(graphs) == 2, [graph.code for graph in graphs]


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
