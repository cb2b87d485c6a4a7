"""A hot launcher's machine code sends what the full path would, and declines all that differs."""

import itertools
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from launching import copy, fresh_copy, launches, refused, saxpy
from toolchain import python

import tenorite as tn
from tenorite.abi.strides import StridedLayout
from tenorite.jit.fast_launch import MissReason, native, sender
from tenorite.runtime import devices
from tenorite.runtime.launch_config import GRID

pytestmark = pytest.mark.skipif(not native.is_supported(), reason="this host launches from Python")


@pytest.fixture
def installed_torch():
    """torch, which must be imported before the stand-in hides its CUDA module."""
    return pytest.importorskip("torch")


@pytest.fixture
def posing(installed_torch, cuda, monkeypatch):
    """torch, whose tensors pass for the stand-in's. A launcher is hot at its second call."""
    import fake_driver

    fake_driver.pose_as_cuda(monkeypatch, installed_torch)
    monkeypatch.setattr(sender, "HOT", 1)
    assert native.LOADER.wait()
    return installed_torch


@pytest.fixture
def pointers_read(posing, monkeypatch):
    """A list that gains an item whenever Python reads a tensor's address."""
    calls, read = [], posing.Tensor.data_ptr
    monkeypatch.setattr(posing.Tensor, "data_ptr", lambda tensor: calls.append(1) or read(tensor))
    return calls


def heat(launch, *args, **kwargs):
    for _ in range(3):
        launch(*args, **kwargs)


def by_full_path(cuda, launch, *args, **kwargs):
    launch.on_miss(MissReason.UNUSUAL, args, kwargs)
    return launches(cuda)[-1].details


def first(source, target):
    target[0, 0] = source[0, 0]


def test_every_layout_gets_its_own_variant(posing, cuda, pointers_read):
    m, out = posing.zeros(8, 8), posing.zeros(8, 8)
    views = [m, m[:3], m[:, :4], m[:, 1:], m.T, m[:1].expand(4, 8), out, out[4:], m[:0]]
    launch = tn.kernel(first)[2, 3]
    expected = [by_full_path(cuda, launch, view, out) for view in views]
    for hot, (view, wanted) in itertools.product(views, zip(views, expected, strict=True)):
        heat(launch, hot, out)
        launch(view, out)
        assert launches(cuda)[-1].details == wanted
    for view in views[:-1]:
        heat(launch, view, out)
        pointers_read.clear()
        launch(view, out)
        assert not pointers_read


def test_the_machine_code_tells_layouts_apart_as_python_does(posing, cuda):
    fresh_copy(copy)[1, 1](*(small := posing.zeros(2, 4)))
    (kernel := tn.kernel(first))[1, 1](small, small)
    (variant,) = kernel._variants.values()
    maker, storage = sender.Sender(variant, kernel[1, 1].config), posing.zeros(64)
    sizes, strides = itertools.product([1, 2, 3], repeat=2), [0, 1, 2, 3, 7]
    shapes = [*itertools.product(sizes, itertools.product(strides, repeat=2))]
    shapes += ((1, 2), (2**31, 1)), ((1, 2), (2**31 - 1, 1)), ((2**31, 1), (0, 1))
    tensors = [storage.as_strided(*shape) for shape in shapes]
    layouts = [StridedLayout(variant.packer.arrays[0][1].element, *shape) for shape in shapes]
    parameters = bytes(variant.packer.size) + maker.suffix
    cuda._queue = lambda *operation: None
    for kind, example in dict(
        zip([layout.kind for layout in layouts], tensors, strict=True)
    ).items():
        send = maker.native(sender.slots_like([0], [example]))
        taken = [not send(GRID.pack(1, 1, 1), 0, parameters, tensor) for tensor in tensors]
        assert taken == [layout.kind is kind for layout in layouts]


@dataclass
class Box:
    scale: float
    data: object


def test_numbers_objects_and_keywords(posing, cuda, pointers_read):
    @tn.kernel
    def mixed(small: tn.i8, half: tn.f16, box, mode: tn.Const, *, out):
        out[0] = small + half + box.scale * box.data[0] + mode

    launch, a = mixed[1, 1], posing.zeros(16)
    heat(launch, 1, 2.0, Box(3.0, a[:4]), 1, out=a[8:])
    call = -7, 0.5, Box(1.5, a[4:7]), 1
    pointers_read.clear()
    launch(*call, out=a[12:])
    assert not pointers_read
    assert launches(cuda)[-1].details == by_full_path(cuda, launch, *call, out=a[12:])
    with refused("parameter 'small' is 300"):
        launch(300, *call[1:], out=a[12:])
    for wrong in (call[:3], (*call, 1)):
        with refused("bad call"):
            launch(*wrong, out=a[12:])


def test_a_tile_kernel_s_assumptions_are_asked_again(posing, cuda, pointers_read):
    @tn.tile_kernel
    def double(x, out):
        out[:64] = x[:64] * 2

    launch, x, out = double.over(1), posing.zeros(128), posing.zeros(128)
    calls = [(x[:n], out[:n]) for n in (128, 64, 35)]
    expected = [by_full_path(cuda, launch, *call) for call in calls]
    for call, wanted in zip(calls, expected, strict=True):
        heat(launch, *calls[0])
        launch(*call)
        assert launches(cuda)[-1].details == wanted
    heat(launch, *calls[0])
    pointers_read.clear()
    launch(*calls[0])
    assert not pointers_read


LIMIT = 5


def test_it_still_makes_every_check(posing, cuda, monkeypatch):
    @tn.kernel(requires=lambda a: len(a) < 10)
    def guarded(a: tn.Disjoint[tn.f32], b):
        a[tn.global_idx.x] = b[0] + LIMIT

    launch, whole = guarded[1, 8], posing.zeros(64)
    a, b = whole[:8], whole[16:32]
    faults = {
        "requires": (b, a),
        "overlaps": (a, whole[4:20]),
        "lazy view": (a, b._neg_view()),
        "broadcast": (a[:1].expand(8), b),
        "parameter 'a'": (a.view(posing.int32), b),
        "dense tensor": (a, b.to_sparse()),
    }
    for words, arguments in faults.items():
        heat(launch, a, b)
        with refused(words):
            launch(*arguments)
    heat(launch, a, b)
    with refused("simulator is in use"), tn.use_device("sim"):
        launch(a, b)
    version, count = a._version, len(launches(cuda))
    launch(a, b)
    assert (a._version, len(launches(cuda))) == (version + 1, count + 1)
    with tn.Graph():
        launch(a, b)
    assert len(launches(cuda)) == count + 1
    launch(out := posing.zeros(8), b.clone().requires_grad_())
    assert out.grad_fn
    heat(launch, a, b)
    monkeypatch.setitem(globals(), "LIMIT", 12345)
    launch(a, b)
    assert "4640E400" in launches(cuda)[-1].details.ptx  # 12345 as an f32


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracers_and_odd_dtypes_do_not_get_through(posing, cuda):
    launch, (a, b) = fresh_copy(copy)[1, 8], posing.zeros(2, 8, dtype=posing.uint8)
    heat(launch, a, b)
    with refused("torch.jit.trace"):
        posing.jit.trace(lambda x: launch(x, b) or x, a, check_trace=False)
    heat(launch, a, b)
    with refused("uint4"):  # which DLPack calls uint8
        launch(a.view(posing.uint4), b)
    assert len(launches(cuda)) == 6


@pytest.mark.thorough
@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_launch_under_make_fx_joins_the_graph(posing, cuda, pre_dispatch):
    from torch.fx.experimental.proxy_tensor import make_fx

    launch, a, b = fresh_copy(copy)[1, 8], posing.zeros(8), posing.zeros(8)
    heat(launch, a, b)
    graph = make_fx(lambda x, y: launch(x, y) or y, pre_dispatch=pre_dispatch)(a, b)
    assert "tenorite" in graph.code


def test_versions_are_bumped_as_torch_would(posing, cuda, pointers_read):
    launch, a, whole = fresh_copy(copy)[1, 8], posing.zeros(8), posing.zeros(16)
    heat(launch, a, view := whole[:8])
    pointers_read.clear()
    launch(a, view)
    assert (a._version, whole._version, pointers_read) == (0, 4, [])
    with posing.inference_mode():
        unversioned, rebound = posing.zeros(8), posing.zeros(8)
    rebound.data = posing.zeros(8)  # it gets an ordinary tensor's dispatch keys, but no counter
    with pytest.raises(RuntimeError, match="inference tensor"):
        launch(a, rebound)
    heat(launch := fresh_copy(copy)[1, 8], a, unversioned)
    pointers_read.clear()
    launch(a, unversioned)
    assert not pointers_read


def test_a_dispatch_mode_gets_no_shortcut(posing, cuda, pointers_read):
    class Passing(posing.utils._python_dispatch.TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls):  # which would take a second to import
            return False

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            return function(*args, **kwargs or {})

    heat(launch := fresh_copy(copy)[1, 8], *(pair := [*posing.zeros(2, 8)]))
    pointers_read.clear()
    with Passing():
        launch(*pair)
    assert pointers_read


def test_a_foreign_stream_is_ordered_with_torch_s(posing, cuda, pointers_read):
    stream = cuda.cuStreamCreate(1)[1]
    launch, pair = fresh_copy(copy).configure(1, 8, stream=stream), [*posing.zeros(2, 8)]
    heat(launch, *pair)
    pointers_read.clear()
    cuda.calls.clear()
    start = len(cuda.operations)
    cuda._queue("torch", 0, None)
    launch(*pair)
    cuda._queue("torch", 0, None)
    _, ours, later = cuda.operations[start:]
    assert ours.stream == (0, stream) and start in ours.after and start + 1 in later.after
    assert not pointers_read
    assert (cuda.calls["cuEventRecord"], cuda.calls["cuStreamWaitEvent"]) == (2, 2)
    with ThreadPoolExecutor(1) as pool:  # its thread has no context
        pool.submit(launch, *pair).result()
    assert start + 2 in cuda.operations[-1].after
    cuda.cuStreamBeginCapture(stream, 0)
    launch(*pair)
    assert [op.kind for op in cuda.cuStreamEndCapture(stream)[1].operations] == ["launch"]


def test_a_hot_launcher_of_device_arrays_sends_the_same(cuda, monkeypatch):
    monkeypatch.setattr(sender, "HOT", 1)
    assert native.LOADER.wait()
    launch, x, y = fresh_copy(saxpy)[2, 8], tn.zeros(16, tn.f32), tn.zeros(16, tn.f32)
    heat(launch, 1.0, x, y)
    assert "send" in launch._launcher.__func__.__code__.co_names
    call = 2.5, x[4:], y[:12]
    launch(*call)
    assert launches(cuda)[-1].details == by_full_path(cuda, launch, *call)


def test_the_installed_torch_has_what_it_needs(installed_torch):
    assert sender.slots_like([0], [installed_torch.zeros(1)])


def test_an_earlier_kernel_s_failure_is_raised(posing, cuda, monkeypatch):
    heat(launch := fresh_copy(copy)[1, 8], *(pair := posing.zeros(2, 8)))
    failures = devices.current().failures
    monkeypatch.setattr(failures, "_collect", lambda: IndexError("earlier"))
    failures.claim.value = 1
    with pytest.raises(IndexError, match="earlier"):
        launch(*pair)
    failures.claim.value = 0
    assert len(launches(cuda)) == 3


def test_threads_that_have_no_context_do_not_mix_their_arguments(posing, cuda):
    kernel, a = fresh_copy(saxpy), posing.zeros(8)
    heat(kernel[1, 8], 1.0, a, a)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: kernel[k, 8](float(k), a, a), range(1, 100)))
    sent = [op.details for op in launches(cuda)[3:]]
    pairs = [(launch.grid[0], *struct.unpack_from("d", launch.parameters)) for launch in sent]
    assert sorted(pairs) == [(k, k) for k in range(1, 100)]


def test_a_host_with_no_machine_code_launches_from_python(posing, cuda, pointers_read, monkeypatch):
    monkeypatch.setattr(native, "is_supported", lambda: False)
    monkeypatch.setattr(native, "LOADER", native.Loader())
    heat(launch := fresh_copy(copy)[1, 8], *(pair := posing.zeros(2, 8)))
    pointers_read.clear()
    launch(*pair)
    assert len(pointers_read) == 2
    assert launches(cuda)[-1].details == launches(cuda)[0].details


def test_the_cached_code_loads_with_no_compiler():
    assert native.LOADER.wait()
    script = """
import sys
from tenorite.jit.fast_launch import native
print(bool(native.LOADER.poll()), sorted({"xdsl", "llvmlite"} & sys.modules.keys()))
"""
    assert python("-c", script) == (0, "True []\n", "")


def test_hot_launches_on_a_gpu(torch, monkeypatch):
    monkeypatch.setattr(sender, "HOT", 1)
    assert native.LOADER.wait()
    kernel, x = fresh_copy(saxpy), torch.arange(600.0, device="cuda")
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for n, start in itertools.product((8, 100, 300), (0, 4, 1)):
                y = torch.ones(n, device="cuda")
                heat(kernel.over(n), 2.0, x[start : start + n], y)
                assert y.tolist() == (1 + 6 * x[start : start + n]).tolist()
                assert y._version == 3


def test_hot_launches_on_another_stream_of_a_gpu(torch, monkeypatch):
    monkeypatch.setattr(sender, "HOT", 1)
    assert native.LOADER.wait()
    n, stream = 1 << 22, torch.cuda.Stream()
    launch = fresh_copy(saxpy).configure(n // 256, 256, stream=stream)
    x, y = torch.zeros(n, device="cuda"), torch.zeros(n, device="cuda")
    for _ in range(50):
        x += 1
        launch(1.0, x, y)
        y -= x
    assert not y.any()
