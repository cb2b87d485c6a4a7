"""What the runtime asks of the driver: checked against a stand-in, so that it needs no GPU."""

import enum
import functools
import gc
import os
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from harness import assert_same
from launching import copy, floats, launches, refused, saxpy

import tenorite as tn


def anew(kernel):
    return tn.kernel(kernel.__wrapped__)


# The shortcut


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Box:
    scale: float
    data: object


class Pair(NamedTuple):
    first: object
    second: object


def scaled(by):
    return lambda x: x * by


def shifted(by):
    return lambda x: x + by


def doubled(x):
    return x * 2


def halved(x):
    return x / 2


def times(by, x):
    return by * x


def use(value, out, mode: tn.Const = 1, *, extra=0.5):
    out[0] = extra + tn.comptime(len(str(mode)))


def call(f, out):
    out[0] = f(3.0)


def narrow(small: tn.i8, half: tn.f16, z: complex, out):
    out[0] = small + half + z.real


def many(*arrays):
    for each in arrays:
        each[0] += 1


def calls():
    """Lists of calls that differ in one thing at a time."""
    a, b, m = tn.zeros(64, tn.f32), tn.zeros(64, tn.f32), tn.zeros((8, 8), tn.f32)
    arrays = [a, a[1:], a[4:], a[::2], a[::-1], a[:0], b, b[8:], m, m.T, m[:, :4], m[0, 0]]
    numbers = [1, 2, True, 1.5, tn.f32(2), tn.bf16(3), 2j, tn.c64(1), None, *Colour]
    nested = [(1, 2), (1, 2.0), (1, (a, 3)), (1, (b, 4)), Pair(1, a), Pair(a, 1), Pair("x", 1)]
    nested += [Pair("y", 1), Box(1.0, a), Box(2.0, b), Box(1.0, None)]
    rows = [*tn.zeros((10, 4), tn.f32)]
    functions = [scaled(2), scaled(3), scaled(2.5), shifted(2), doubled, halved]
    functions += [functools.partial(times, 2), functools.partial(times, 5)]
    modes = [2, 2.0, 0.0, -0.0, True, 1, "a", (1, 2), (1, 3), tn.f32, tn.f64]
    return {
        use: [
            *(((each, b), {}) for each in [*arrays, *numbers, *nested]),
            *(((1, b, each), {}) for each in modes),
            ((1,), {"out": a}),
            ((), {"out": a, "value": 2, "extra": 3.0}),
            ((), {"extra": 4.0, "value": 2, "out": b}),
        ],
        call: [((each, a), {}) for each in functions],
        narrow: [((1, 1.5, 1j, a), {}), ((-5, 2.5, 2j, a), {})],
        many: [(each, {}) for each in (rows, rows[::-1], [*rows[1:], rows[1]], rows[:2])],
    }


def test_a_repeated_call_sends_what_the_full_path_would(cuda, bindings_made):
    def sent(kernel, args, kwargs):
        kernel[3, (8, 2)](*args, **kwargs)
        return launches(cuda)[-1].details

    for function, cases in calls().items():
        kernel, expected = tn.kernel(function), []
        for case in cases:
            kernel[3, (8, 2)]._launch(*case, learn=False)
            expected.append(launches(cuda)[-1].details)
        assert [sent(kernel, *case) for case in cases] == expected
        bindings_made.clear()
        assert [sent(kernel, *case) for case in cases[::-1]] == expected[::-1]
        assert not bindings_made


def test_one_shortcut_serves_any_grid_and_any_size(cuda, bindings_made):
    kernel, a, b = anew(copy), tn.zeros(4096, tn.f32), tn.zeros(4096, tn.f32)
    for n in range(1, 600):
        kernel.over(7 * n)(a[:n], b[:n])
        sent = launches(cuda)[-1].details
        assert sent.grid == (-(-7 * n // 256), 1, 1)
        assert struct.unpack_from("6Q", sent.parameters) == (a._pointer, n, 1, b._pointer, n, 1)
    assert len(bindings_made) == 1
    kernel.over(0)(a, b)
    kernel.configure(1, 256, shared=100_000)(a, b)
    assert [each.details.shared for each in launches(cuda)[598:]] == [0, 100_000]


LIMIT = 5


def test_a_repeated_call_still_makes_every_check(cuda, monkeypatch):
    @tn.kernel(requires=lambda a: len(a) < 10)
    def guarded(n: tn.i8, a: tn.Disjoint[tn.f32], b):
        a[tn.global_idx.x] = int(n) + LIMIT

    a, b, box = tn.zeros(8, tn.f32), tn.zeros(16, tn.f32), Box(1.0, 2)
    for _ in range(3):
        guarded[1, 8](1, a, b)
        guarded[1, 8](1, a, box)
    with refused("parameter 'n' is 300"):
        guarded[1, 8](300, a, b)
    with refused("requires"):
        guarded[1, 8](1, b, a)
    with refused("overlaps"):
        guarded[1, 8](1, a, a)
    with refused("1-D launch"):
        guarded[(1, 2), 8](1, a, b)
    with refused("bad call"):
        guarded[1, 8](1, a, b, b=b)
    with refused("simulator is in use"), tn.use_device("sim"):
        guarded[1, 8](1, a, b)
    box.other = 1
    with refused("other"):
        guarded[1, 8](1, a, box)
    assert len(launches(cuda)) == 6
    monkeypatch.setitem(globals(), "LIMIT", 12345)
    guarded[1, 8](1, a, b)
    assert "12345" in launches(cuda)[-1].details.ptx


def test_a_repeated_launch_is_one_call_of_the_driver(cuda):
    kernel, a, b = anew(copy), tn.zeros(8, tn.f32), tn.zeros(8, tn.f32)
    with tn.Stream() as stream:
        for count in (2, 50):
            cuda.calls.clear()
            for _ in range(count):
                kernel[1, 8](a, b)
    assert not cuda.calls
    assert [each.stream for each in launches(cuda)] == [(0, stream.handle)] * 52


def test_threads_do_not_mix_their_arguments(cuda):
    kernel, a = anew(saxpy), tn.zeros(8, tn.f32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: kernel[k, 8](float(k), a, a), range(1, 400)))
    sent = [each.details for each in launches(cuda)]
    pairs = [(each.grid[0], *struct.unpack_from("d", each.parameters)) for each in sent]
    assert sorted(pairs) == [(k, k) for k in range(1, 400)]


# Order


def spans_of(operation):
    """The bytes that it touches, and whether it writes them."""
    if operation.kind == "launch":
        source, m, _, target, n, _ = struct.unpack_from("6Q", operation.details.parameters)
        return [(source, source + m, False), (target, target + n, True)]
    if operation.kind == "copy":
        target, source, size = operation.details
        return [(source, source + size, False), (target, target + size, True)]
    pointer, size, *_ = operation.details
    return [(pointer, pointer + size, True)]


def conflict(a, b):
    return any((x[2] or y[2]) and x[0] < y[1] and y[0] < x[1] for x in a for y in b)


def test_work_that_conflicts_is_always_ordered(cuda):
    kernel, theirs = anew(copy), [cuda.cuStreamCreate(1)[1] for _ in range(2) if tn.Stream()]
    for seed in range(12):
        choose = random.Random(seed).choice
        first = len(cuda.operations)
        streams = [None, *(tn.Stream() for _ in range(choose([1, 3, 20]))), *theirs[: seed % 3]]
        arrays = [tn.zeros(64, tn.u8) for _ in range(3)]
        views = [[each[16 * k :][:16] for k in range(4)] + [each[8:24]] for each in arrays]
        for _ in range(250):
            stream, at = choose(streams), choose(range(3))
            source, target = choose(choose(views)), choose(views[at])
            match choose(range(20)):
                case 0:
                    made = choose([tn.zeros, tn.empty])(64, tn.u8, stream=stream)
                    arrays[at], views[at] = made, [made[k : k + 16] for k in range(0, 48, 3)]
                case 1:
                    streams[1] = tn.Stream()
                case 2 | 3:
                    target.copy_from(source, stream=stream)
                case 4:
                    kernel.configure(1, 1, stream=stream)(choose(arrays), arrays[at])
                case count:
                    for _ in range(1 + count % 2):
                        kernel.configure(1, 1, stream=stream)(source, target)
        made = source = target = arrays = views = None
        done = [(n, each, spans_of(each)) for n, each in enumerate(cuda.operations[first:], first)]
        for n, later, spans in done:
            unordered = (each for each in done[: n - first] if each[0] not in later.after)
            assert not [each for each in unordered if conflict(each[2], spans)], (seed, later)
        assert not cuda.live["memory"]


def test_a_double_buffer_overlaps_copies_with_kernels(cuda):
    kernel, host = anew(copy), tn.pinned(16, tn.u8)
    buffers, out = tn.empty((2, 16), tn.u8), tn.empty(16, tn.u8)
    copying, computing = tn.Stream(), tn.Stream()
    for k in range(6):
        buffers[k % 2].copy_from(host, stream=copying)
        with computing:
            kernel[1, 1](buffers[k % 2], out)
            kernel[1, 1](buffers[k % 2], out)
    copies = [n for n, each in enumerate(cuda.operations) if each.kind == "copy"]
    assert len(copies) == 6
    for n in copies[2:]:
        assert not {n - 1, n - 2} & cuda.operations[n].after
        assert n - 4 in cuda.operations[n].after


def test_nothing_is_left_behind(cuda):
    def work():
        kernel, table = anew(copy), tn.zeros(8, tn.f32)
        for _ in range(100):
            with tn.Stream():
                out = tn.empty(8, tn.f32)
                kernel[1, 8](table, out)
                out.copy_to(tn.pinned(8, tn.f32))
                out.__dlpack__()
                tn.Event().record()
            tn.synchronize()
        assert len(table._memory.uses) < 20

    counts = []
    for _ in range(2):
        work()
        gc.collect()
        tn.release_memory()
        counts.append({kind: len(each) for kind, each in cuda.live.items()})
    assert counts[0] == counts[1]
    assert counts[1]["memory"] == counts[1]["module"] == 0


def test_dropped_streams_go_without_a_wait(cuda):
    kernel, a = anew(copy), tn.zeros(8, tn.f32)
    for _ in range(50):
        with tn.Stream():
            kernel[1, 8](a, a)
    assert len(cuda.live["stream"]) <= 2


def test_a_finaliser_may_use_a_stream_that_dies_with_it(cuda):
    class Holder:
        def __del__(self):
            tn.Stream()  # which destroys those that have been dropped
            self.stream.synchronize()
            finished.append(len(cuda.operations) - 1 in cuda._finished)

    finished, holder = [], Holder()
    holder.stream, holder.cycle = tn.Stream(), holder
    holder.array = tn.zeros(4, tn.u8, stream=holder.stream)
    with holder.array._device.order.lock:  # as when the collector runs in the middle of a launch
        del holder
        gc.collect()
    assert finished == [True]


def test_memory_that_is_only_garbage_is_found_when_needed(cuda):
    cycle = [tn.empty(cuda.room // 2 + 1, tn.u8)]
    cycle.append(cycle)
    with pytest.raises(tn.OutOfMemoryError, match=f"gpu:0 .* hold {cuda.room // 2 + 1}"):
        tn.empty(cuda.room // 2, tn.u8)
    del cycle
    assert tn.empty(cuda.room // 2, tn.u8).size == tn.memory_usage().used


# Several GPUs


def test_a_launch_goes_to_its_arrays_gpu(two_gpus):
    kernel, first = anew(copy), tn.to_device(floats(4, 3))
    with tn.use_device("gpu:1"):
        second, stream = tn.to_device(first), tn.Stream()
    assert (first.device, second.device) == ("gpu:0", "gpu:1")
    assert_same(second.numpy(), floats(4, 3))
    for each in (second, first) * 3:
        kernel[1, 4](each, each)
        assert two_gpus.cuCtxGetCurrent()[1] == 1
    with stream:
        kernel[1, 4](second, second)
        kernel[1, 4](first, first)
        kernel[1, 4](floats(4), floats(4))
        assert tn.empty(1, tn.u8).device == "gpu:1"
    own = 1, stream.handle
    assert [each.stream for each in launches(two_gpus)] == [(1, 0), (0, 0)] * 3 + [own, (0, 0), own]
    with refused("parameter 'source' is on gpu:0", "parameter 'target' is on gpu:1"):
        kernel[1, 4](first, second)
    with refused("the stream is on gpu:1"):
        kernel.configure(1, 4, stream=stream)(first, first)
    with refused("gpu:0", "gpu:1"), tn.Graph():
        kernel[1, 4](first, first)
        kernel[1, 4](second, second)


def in_a_fork(work):
    """What it returns, as text."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, str(work()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return text


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("which", ["two_gpus", "gpu"])
def test_after_a_fork_the_gpu_is_refused_and_the_simulator_works(request, which):
    request.getfixturevalue(which)
    kernel, arrays = anew(saxpy), [tn.zeros(4, tn.f32), tn.zeros(4, tn.f32)]
    for _ in range(2):
        kernel[1, 4](1.0, *arrays)

    def work():
        refusals = 0
        for use in (lambda: kernel[1, 4](1.0, *arrays), arrays[0].numpy, tn.Stream, tn.synchronize):
            with pytest.raises(tn.DriverError, match=r"fork.*spawn"):
                use()
            refusals += 1
        arrays.clear()
        with tn.use_device("sim"):
            kernel[1, 4](2.0, floats(4), y := floats(4))
            tn.synchronize()
        return refusals, y.tolist()

    assert in_a_fork(work) == "(4, [3.0, 3.0, 3.0, 3.0])"
    assert not np.any(arrays[1].numpy())
