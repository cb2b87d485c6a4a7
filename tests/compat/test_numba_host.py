"""`cuda.jit`, and the parts of `numba.cuda` that the host uses."""

import numpy as np
import pytest

import tenorite as tn

ONE = 1


@pytest.mark.parametrize(("inline", "result"), [(False, 4), (True, 260)])
def test_signatures_convert_arguments_and_results(numba, inline, result):
    cuda = numba.cuda

    @cuda.jit(numba.uint8(numba.int32), device=True, inline=inline)
    def low_byte(x):
        return x + 250

    @cuda.jit("void(float32, f8[:])", cache=False, fastmath=False)
    def store(x, out):
        out[0], out[1] = x, low_byte(int(x * 100))

    store[1, 1](0.1, out := np.zeros(2))
    assert out.tolist() == [np.float32(0.1), result]


def test_several_signatures(numba):
    cuda = numba.cuda

    @cuda.jit([numba.void(numba.int32[::1], numba.int32), (numba.float64[::1], numba.float64)])
    def add(a, x):
        a[0] = (a[0] + x) * 2

    add[1, 1](whole := np.ones(1, np.int32), np.int32(2))
    add[1, 1](real := np.ones(1), 2.25)
    assert (whole[0], real[0]) == (6, 6.5)


def test_integers_wrap_into_their_parameters(numba):
    def store(out, a, b, c):
        out[0], out[1], out[2] = a, b, c

    numba.cuda.jit("void(f8[:], b1, u4, u1)")(store)[1, 1](out := np.zeros(3), 1, -1, 300)
    assert out.tolist() == [1, 2**32 - 1, 44]
    numba.cuda.jit(store)[1, 1](out, True, -1, 2**63)
    assert out.tolist() == [1, -1, 2**63]


def test_a_host_array_given_twice_is_copied_twice(numba):
    @numba.cuda.jit
    def reverse(source, target):
        for k in range(len(source)):
            target[k] = source[-1 - k]

    reverse[1, 1](a := np.arange(4), a)
    assert a.tolist() == [3, 2, 1, 0]


def test_an_empty_grid_is_an_error(numba):
    with pytest.raises(Exception, match=r"empty|INVALID_VALUE|grid"):
        numba.cuda.jit(lambda: None)[0, 32]()


def test_a_launch_adds_a_signature(numba):
    kernel = numba.cuda.jit(lambda a: None)
    kernel[1, 1](np.zeros(1))
    (only,) = kernel.signatures
    assert kernel.overloads[only].max_cooperative_grid_blocks(32) > 1


def test_helpers_of_every_kind(numba):
    cuda = numba.cuda

    @numba.njit
    def on_both(x):
        return x + x

    @cuda.jit(device=True)
    def pair(x):
        return on_both(x), x

    @cuda.jit
    def undeclared(a, x):
        a[0], a[1] = pair(x)

    @cuda.jit
    def store(a):
        undeclared(a, numba.int8(100))

    store[1, 1](out := np.zeros(2))
    assert out.tolist() == [200, 100]


def test_a_kernel_keeps_the_values_of_its_first_launch(numba):
    step, settings = 1, tn.from_source("STEP = 2")

    @numba.cuda.jit
    def add(a):
        global ONE
        a[0] += step + settings.STEP + ONE

    add[1, 1](a := numba.cuda.to_device(np.zeros(1)))
    step = settings.STEP = 10
    add[1, 1](a)
    assert a[0] == 8


@pytest.mark.parametrize("options", [{}, {"tpb": 32}])
def test_forall(numba, options):
    cuda = numba.cuda

    @cuda.jit(max_registers=32, lineinfo=True)
    def number(a):
        if cuda.grid(1) < a.size:
            a[cuda.grid(1)] = cuda.grid(1)

    a, stream = cuda.device_array(1000), cuda.stream()
    number.forall(0, **options)(a)
    number.forall(1000, stream=stream, **options)(a)
    stream.synchronize()
    assert a.copy_to_host().tolist() == [*range(1000)]


@pytest.mark.parametrize(
    ("by", "error"), [(0, ZeroDivisionError), (1, AssertionError), (2, ValueError)]
)
def test_debug_raises(numba, by, error):
    # As text, or pytest would rewrite the assert.
    module = tn.from_source("""
        def divide(a, by):
            assert by != 1
            if by == 2:
                raise ValueError("two")
            a[0] /= by
    """)
    with pytest.raises(error):
        numba.cuda.jit(debug=True, opt=False)(module.divide)[1, 1](np.ones(1), by)


@pytest.mark.parametrize("order", "CF")
def test_copies_keep_the_order(numba, order):
    cuda, host = numba.cuda, np.arange(24, dtype=np.int16).reshape((2, 3, 4), order=order)
    on_device = cuda.to_device(host)
    like, empty = (
        cuda.device_array_like(on_device),
        cuda.device_array((2, 3, 4), np.int16, order=order),
    )
    pinned = cuda.pinned_array_like(host)
    like.copy_to_device(on_device)
    empty.copy_to_device(host)
    assert like.copy_to_host(pinned) is pinned
    for array in (on_device, like, empty, pinned, back := empty.copy_to_host()):
        assert (array.shape, array.strides, array.dtype) == (host.shape, host.strides, host.dtype)
    assert (on_device.is_c_contiguous(), on_device.is_f_contiguous()) == (
        order == "C",
        order == "F",
    )
    assert back.tolist() == pinned.tolist() == host.tolist()
    assert on_device.ravel(order).copy_to_host().tolist() == [*range(24)]


def test_indexing(numba):
    host = np.arange(12, dtype=np.float32).reshape(3, 4)
    on_device = numba.cuda.to_device(host)
    assert (on_device[1, -1], type(on_device[1][2])) == (7, np.float32)
    for array in (host, on_device):
        array[0, 0] = 9
        array[1] = np.arange(4)
        array[2, 1:3] = 0.5
    numba.cuda.synchronize()
    assert on_device.copy_to_host().tolist() == host.tolist()
    assert on_device[1:].copy_to_host().tolist() == host[1:].tolist()
    assert (len(on_device), on_device.size, on_device.ndim, on_device.nbytes) == (3, 12, 2, 48)
    with pytest.raises(IndexError):
        on_device[3]


def test_views(numba):
    host = np.arange(6, dtype=np.float32)
    on_device = numba.cuda.to_device(host)
    assert on_device.view(np.uint16).copy_to_host().tolist() == host.view(np.uint16).tolist()
    assert on_device.reshape(2, 1, 3).squeeze().shape == (2, 3)
    assert on_device.reshape(2, 3).T.copy_to_host().tolist() == host.reshape(2, 3).T.tolist()
    assert [array.copy_to_host().tolist() for array in on_device.split(4)] == [[0, 1, 2, 3], [4, 5]]


def test_copies_that_do_not_fit(numba):
    on_device = numba.cuda.device_array(4)
    with pytest.raises(TypeError):
        on_device.copy_to_device(np.zeros(4, np.float32))
    with pytest.raises(ValueError, match="shape"):
        on_device.copy_to_host(np.zeros(5))


@pytest.mark.parametrize("numba", ["gpu", "numba-cuda"], indirect=True)
def test_as_cuda_array_is_a_view(numba, torch):
    cuda = numba.cuda

    @cuda.jit
    def shift(source, target):
        for k in range(len(target)):
            target[k] = source[k] + 1

    tensor = torch.zeros(5, device="cuda")
    shift[1, 1](cuda.as_cuda_array(tensor[:-1]), cuda.as_cuda_array(tensor[1:]))
    assert tensor.tolist() == [0, 1, 2, 3, 4]
    view = cuda.as_cuda_array(tensor)
    del tensor
    torch.full((5,), 9.0, device="cuda")
    assert torch.as_tensor(view, device="cuda").tolist() == [0, 1, 2, 3, 4]


def test_streams_and_events(numba):
    cuda = numba.cuda

    @cuda.jit
    def double(a):
        a[cuda.grid(1)] *= 2

    (host := cuda.pinned_array(64, np.int32))[:] = 3
    first, second = cuda.stream(), cuda.stream()
    start, middle, end = cuda.event(), cuda.event(timing=False), cuda.event()
    start.record(first)
    on_device = cuda.to_device(host, stream=first)
    double[2, 32, first](on_device)
    middle.record(first)
    middle.wait(second)
    with second.auto_synchronize():
        double[2, 32, second, 0](on_device)
        on_device.copy_to_host(host, stream=second)
    end.record()
    end.synchronize()
    assert host.tolist() == [12] * 64
    assert end.query()
    assert cuda.event_elapsed_time(start, end) == start.elapsed_time(end) >= 0


def test_devices(numba):
    cuda = numba.cuda
    assert cuda.is_available()
    assert cuda.select_device(0).id == cuda.gpus[0].id == cuda.current_context().device.id == 0
    with cuda.gpus[0]:
        device = cuda.get_current_device()
    assert (device.WARP_SIZE, device.MAX_THREADS_PER_BLOCK) == (32, 1024)
    assert device.MULTIPROCESSOR_COUNT > 1
    assert device.compute_capability >= (7, 5)
    free, total = cuda.current_context().get_memory_info()
    assert 0 < free <= total
    with pytest.raises(IndexError):
        cuda.select_device(len(cuda.gpus))


@pytest.mark.parametrize("size", [0, 1, 300, 2500])
def test_reduce(numba, size):
    cuda, values = numba.cuda, np.arange(size + 7)
    total = cuda.reduce(lambda a, b: a + b)
    assert total(values[:size], init=5) == values[:size].sum() + 5
    if size:
        total(cuda.to_device(values), size=size, res=(result := cuda.to_device(np.array([9, 9]))))
        assert result.copy_to_host().tolist() == [values[:size].sum(), 9]


def test_a_kernel_reads_its_globals_again_for_new_argument_types(numba):
    value = 1

    @numba.cuda.jit
    def put(a):
        a[0] = value

    def launch_and_read(dtype, start=0):
        put[1, 1]((a := numba.cuda.to_device(np.zeros(2, dtype)))[start:])
        return a.copy_to_host()[start]

    assert launch_and_read(np.int32) == 1
    value = 2
    assert launch_and_read(np.float64) == 2
    value = 3
    assert (launch_and_read(np.int32, start=1), launch_and_read(np.float64, start=1)) == (1, 2)
