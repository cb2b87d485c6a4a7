"""Streams, events, pinned memory and graphs."""

import asyncio
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from harness import assert_same
from launching import SLOW, copy, floats, refused, saxpy, slow_copy, store

import tenorite as tn
from tenorite.runtime.cuda.hazards import GpuQueue


@pytest.fixture
def slow(device):
    """Rounds for `slow_copy`, which has been loaded."""
    slow_copy[1, 256](tn.zeros(256, tn.f32), tn.zeros(256, tn.f32), 1)
    saxpy.over(256)(1.0, tn.zeros(256, tn.f32), tn.zeros(256, tn.f32))
    return SLOW if device == "gpu" else 1


def test_streams_are_ordered_by_the_arrays_that_they_use(slow):
    first, second = tn.Stream(), tn.Stream()
    for k in range(1, 4):
        a, b, c = tn.to_device(floats(256, k)), tn.zeros(256, tn.f32), tn.zeros(256, tn.f32)
        with first:
            slow_copy[1, 256](a, b, slow)
        saxpy.configure(1, 256, stream=second)(2.0, b, c)  # reads what was written
        with second:
            slow_copy[1, 256](c, b, slow)
        saxpy.over(256)(1.0, a, c)  # writes what is being read
        assert_same(b.numpy(), floats(256, 2 * k))
        assert_same(c.numpy(), floats(256, 3 * k))


def test_independent_work_does_not_wait(gpu):
    table, out = tn.to_device(floats(256)), tn.zeros((2, 256), tn.f32)
    slow_copy[1, 256](table, out[0], 1)
    busy, free = tn.Stream(), tn.Stream()
    with busy:
        slow_copy[1, 256](table, out[0], 20 * SLOW)
    with free:
        slow_copy[1, 256](table, out[1], 1)
        assert_same(out[1].numpy(), floats(256))
    assert free.query() and not busy.query()
    busy.synchronize()
    assert busy.query()


def copied_from_a_temporary():
    """A slow copy from an array of 7s, which is dropped; then as much is filled with 9s."""
    out, nines, stream = tn.zeros(256, tn.f32), tn.to_device(floats(256, 9)), tn.Stream()
    slow_copy[1, 256](nines, out, 1)
    temporary = tn.to_device(floats(256, 7))
    with stream:
        slow_copy[1, 256](temporary[:], out, 4 * SLOW)
    del temporary
    with tn.Stream():
        others = [nines.copy() for _ in range(2000)]
    stream.synchronize()
    assert_same(others[0].numpy(), floats(256, 9))
    return out.numpy()


def test_an_array_outlives_the_work_queued_on_it(gpu):
    assert_same(copied_from_a_temporary(), floats(256, 7))


def test_it_would_be_reused_if_its_freeing_did_not_wait(gpu, monkeypatch):
    tn.release_memory()
    monkeypatch.setattr(GpuQueue, "wait_for_epochs", lambda self, epochs: None)
    assert_same(copied_from_a_temporary(), floats(256, 9))


def test_a_dropped_argument_lives_on_one_stream_too(gpu):
    out = tn.zeros(256, tn.f32)
    slow_copy[1, 256](tn.to_device(floats(256, 7)), out, SLOW)
    others = [tn.to_device(floats(256, 9)) for _ in range(4)]
    assert_same(out.numpy(), floats(256, 7))
    assert_same(others[0].numpy(), floats(256, 9))


def test_work_outlives_its_stream(slow):
    out = tn.zeros(256, tn.f32)
    with tn.Stream():
        slow_copy[1, 256](tn.to_device(floats(256, 7)), out, slow)
    assert_same(out.numpy(), floats(256, 7))


def test_events_time_work(slow):
    a, start, never = tn.zeros(256, tn.f32), tn.Event(), tn.Event()
    assert never.query()
    never.synchronize()
    with tn.Stream() as stream:
        start.record()
        slow_copy[1, 256](a, tn.empty(256, tn.f32), slow)
        stop = stream.record()
    assert start.elapsed_time(stop) > 0 and stop.query()
    with refused("recorded"):
        start.elapsed_time(never)


def test_pinned_copies_do_not_wait_and_events_order_them(slow, device):
    there, back = tn.pinned(256, tn.f32), tn.pinned(256, tn.f32)
    a, b, c = (tn.zeros(256, tn.f32) for _ in range(3))
    there[:], back[:] = 7, 0
    with tn.Stream() as first:
        a.copy_from(there)
        slow_copy[1, 256](a, b, 4 * slow)
        b.copy_to(back)
    assert device == "sim" or not back.any()
    second = tn.Stream()
    second.wait(first)
    c.copy_from(back, stream=second)
    del there, back
    assert_same(c.numpy(), floats(256, 7))


def test_other_host_arrays_are_done_with_on_return(slow):
    host, a, b = floats(256, 7), tn.zeros(256, tn.f32), tn.zeros(256, tn.f32)
    pinned = tn.pinned(256, tn.f32)
    pinned[:] = 5
    with tn.Stream():
        slow_copy[1, 256](a, b, slow)
        a.copy_from(host)
        c = tn.to_device(pinned)
        slow_copy[1, 256](a, b, slow)
        c[128:] = pinned[128:]
        host[:] = pinned[:] = 0
        slow_copy[1, 256](a, b, slow)
        b.copy_to(host)
    assert_same(host, floats(256, 7))
    assert_same(c.numpy(), floats(256, 5))


def test_tasks_await_their_own_streams(slow, device):
    async def job(k):
        out = tn.pinned(256, tn.f32)
        with tn.Stream() as stream:
            a, b = tn.to_device(floats(256, k)), tn.empty(256, tn.f32)
            await asyncio.sleep(0)
            slow_copy[1, 256](a, b, 4 * slow)
            b.copy_to(out)
            await (stream if k % 2 else tn.Event().record())
        return out

    async def main():
        jobs, ticks = asyncio.gather(*map(job, range(4))), 0
        while not jobs.done():
            ticks += 1
            await asyncio.sleep(0.001)
        return jobs.result(), ticks

    results, ticks = asyncio.run(main())
    assert_same(results, [floats(256, k) for k in range(4)])
    assert device == "sim" or ticks > 10


def test_waiting_raises_a_kernels_error(device):
    async def wait(stream):
        await stream

    short, long = tn.zeros(3, tn.f32), tn.zeros(4, tn.f32)
    ways = [
        tn.Stream.synchronize,
        lambda s: s.record().synchronize(),
        lambda s: asyncio.run(wait(s)),
    ]
    for way in ways:
        with pytest.raises(IndexError), tn.Stream() as stream:
            copy.over(4)(short, long)
            way(stream)
        way(stream)


def test_threads_share_a_kernel_and_an_array(device):
    count, ones = 300 if device == "gpu" else 5, tn.to_device(floats(64))
    kernel, start = tn.kernel(saxpy.__wrapped__), threading.Barrier(8)

    def work(k):
        y = tn.zeros(64, tn.f32)
        start.wait()
        for n in range(count):
            with tn.Stream() if n % 50 == k else tn.use_device(device):
                kernel[1, 64](float(k), ones, y)
        return y.numpy()

    with ThreadPoolExecutor(8) as pool:
        assert_same([*pool.map(work, range(8))], [floats(64, count * k) for k in range(8)])
    assert len(kernel._variants) == 1


def test_what_is_no_stream(device):
    for stream in ("0", -1, 5, 1.5, True, SimpleNamespace(ptr=2**20)):
        with refused("stream must be"):
            store.configure(1, 1, stream=stream)
    with refused("tn.Event"):
        tn.Stream().wait(5)
    for value in (tn.Stream(), tn.Event(), tn.Graph()):
        with refused("pickled"):
            pickle.dumps(value)


# Graphs


def test_a_graph_runs_only_when_replayed(device):
    x, y, result = tn.to_device(floats(8)), tn.zeros(8, tn.f32), tn.pinned(4, tn.f32)
    for _ in range(2):
        saxpy.over(8)(0.0, x, y)
    with tn.Graph() as graph:
        scratch = tn.zeros(8, tn.f32)
        saxpy.over(8)(2.0, x, scratch)
        saxpy.over(8)(1.0, scratch, y)
        y[::2].copy_to(result)
        del scratch
    assert_same(y.numpy(), floats(8, 0))
    graph.replay()
    x[...] = 10
    others = [tn.to_device(floats(8, 9)) for _ in range(4)]
    graph.replay(stream := tn.Stream())
    stream.synchronize()
    assert_same(result, floats(4, 22))
    assert_same(others[0].numpy(), floats(8, 9))


def test_graphs_nest(device):
    x, y = tn.to_device(floats(8)), tn.zeros(8, tn.f32)
    with tn.Graph() as inner:
        saxpy.over(8)(1.0, x, y)
    with tn.Graph() as nothing:
        pass
    with tn.Graph() as outer, tn.Stream():
        inner.replay()
        nothing.replay()
        saxpy.over(8)(1.0, y, y)
        inner.replay()
    del inner
    outer.replay()
    outer.replay()
    assert_same(y.numpy(), floats(8, 9))


def test_a_graph_with_a_grid_barrier_and_a_print(device, capsys):
    @tn.kernel
    def rotate(a):
        value = a[(tn.block_idx.x + 1) % len(a)]
        tn.grid_barrier()
        a[tn.block_idx.x] = value
        if tn.block_idx.x == 0:
            print(value)

    a = tn.to_device(np.arange(4))
    with tn.Graph() as graph:
        rotate.configure(4, 1, cooperative=True)(a)
    for _ in range(3):
        graph.replay()
    assert_same(a.numpy(), [3, 0, 1, 2])
    assert capsys.readouterr().out == "1\n2\n3\n"


def test_a_failure_in_a_replay_is_raised_once(device):
    @tn.kernel
    def pick(a, index):
        a[0] = a[index[0]]

    a, index = tn.to_device(np.arange(4)), tn.to_device([9])
    with tn.Graph() as graph:
        pick[1, 1](a, index)
    with pytest.raises(IndexError, match="index 9"):
        graph.replay()
        tn.synchronize()
    index[0] = 3
    graph.replay()
    assert a[0].item() == 3


def test_what_a_graph_cannot_hold(device):
    a, graph = tn.zeros(4, tn.f32), tn.Graph()
    with refused("not been recorded"):
        graph.replay()
    with graph:
        with refused("parameter 'x' is on the host", "graph"):
            saxpy.over(4)(1.0, floats(4), a)
        for wrong in (a.numpy, tn.synchronize, tn.Event().record, lambda: a.copy_from(floats(4))):
            with refused("graph"):
                wrong()
        a[1:] = 5
    with refused("once"), graph:
        pass
    assert not a.numpy().any()
    graph.replay()
    assert_same(a.numpy(), [0, 5, 5, 5])
    with pytest.raises(KeyError), tn.Graph() as broken:
        raise KeyError
    with refused("not been recorded"):
        broken.replay()


def test_a_graph_of_tensors_follows_torchs_stream(torch):
    a = torch.zeros(1024, device="cuda")
    with tn.Graph() as graph:
        saxpy.over(1024)(1.0, a, a)
        saxpy.over(1024)(1.0, torch.full((1024,), 3.0, device="cuda"), a)
    a.fill_(0).sum().item()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        a.fill_(1)
        graph.replay()
        assert a.sum().item() == 5 * 1024


@pytest.mark.parametrize("warm", [True, False])
def test_torch_captures_launches(torch, warm):
    kernel, a = tn.kernel(saxpy.__wrapped__), torch.ones(8, device="cuda")
    ours, graph = tn.zeros(8, tn.f32), torch.cuda.CUDAGraph()
    for _ in range(2 * warm):
        kernel.over(8)(0.0, a, a)
        kernel.over(8)(0.0, ours, ours)
    dropped, ones = tn.zeros(8, tn.f32), tn.to_device(floats(8))
    before = tn.memory_usage().used
    with torch.cuda.graph(graph):
        for _ in range(2):
            kernel.over(8)(1.0, a, a)
        del dropped
        scratch = tn.zeros(8, tn.f32)
        kernel.over(8)(1.0, a + 1, scratch)
        kernel.over(8)(1.0, scratch, ours)
        kernel.over(8)(1.0, ones, ours)
        with refused("graph"):
            ours.numpy()
    del kernel, scratch, ones
    tn.synchronize()
    assert (a.tolist(), tn.memory_usage().used) == ([1] * 8, before)
    graph.replay()
    graph.replay()
    assert a.tolist() == [16] * 8
    assert_same(ours.numpy(), floats(8, 6 + 18))
    del graph
    for _ in range(1000):  # the driver says so from a thread of its own
        tn.synchronize()
        if tn.memory_usage().used < before:
            break
        threading.Event().wait(0.005)
    assert tn.memory_usage().used == before - 64


def test_torch_captures_a_graph_of_ours_and_its_failure(torch):
    a, index, foreign = torch.arange(4.0).cuda(), torch.tensor([2]).cuda(), torch.cuda.CUDAGraph()

    @tn.kernel
    def pick(a, index):
        a[0] += a[index[0]]

    with tn.Graph() as graph:
        pick[1, 1](a, index)
    with torch.cuda.graph(foreign):
        graph.replay()
    foreign.replay()
    assert a[0].item() == 2
    index.fill_(9)
    foreign.replay()
    with pytest.raises(IndexError, match="index 9"):
        tn.synchronize()


def test_graphs_are_made_while_other_threads_wait(gpu):
    a, b = tn.zeros(8, tn.f32), tn.to_device(floats(8))

    def work(k):
        for _ in range(30):
            with tn.Graph() as graph:
                saxpy.over(8)(1.0, b, a)
            graph.replay() if k else tn.synchronize()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert_same(a.numpy(), floats(8, 60))


def test_a_requirement_that_waits_passes_on_an_earlier_failure(gpu):
    guarded = tn.kernel(requires=lambda out: out[0].item() >= 0)(store.__wrapped__)
    out, short = tn.zeros(256, tn.f32), tn.zeros(255, tn.f32)
    for _ in range(2):
        guarded[1, 1](1, out)
    with pytest.raises(IndexError):
        slow_copy[1, 256](short, out, SLOW)
        guarded[1, 1](1, out)
