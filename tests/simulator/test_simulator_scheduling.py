"""The simulator's scheduler, and its checks of barriers, warp operations and deadlock."""

import signal
import threading

import numpy as np
import pytest
from simulator_helpers import comment_at, error_from, ints

import tenorite as tn

pytestmark = pytest.mark.usefixtures("sim")


@tn.kernel
def split(out):
    if tn.thread_idx.x < 16:
        tn.barrier()  # low
    else:
        tn.barrier()  # high
    out[tn.thread_idx.x] = 1


def test_threads_at_different_barriers():
    error = error_from(tn.BarrierError, split[1, 64], ints(64))
    assert (comment_at(error), comment_at(error.other)) == ("high", "low")
    assert (error.thread, error.other.thread) == ((16, 0, 0), (0, 0, 0))
    out = ints(64)
    with tn.use_device("sim", barriers=False):
        split[1, 64](out)
    assert out.all()


def test_one_barrier_reached_through_two_calls_is_two():
    def meet():
        tn.barrier()

    @tn.kernel
    def k():
        if tn.thread_idx.x:
            meet()
        else:
            meet()

    error = error_from(tn.BarrierError, k[1, 2])
    assert error.location == error.other.location and error.calls[0] != error.other.locations[1]


@tn.kernel
def half_vote(out, mask):
    if tn.thread_idx.x < 16:
        out[tn.thread_idx.x] = tn.warp.ballot(True, mask=mask)


@pytest.mark.parametrize(
    ("threads", "mask", "message"),
    [
        (32, 0xFFFFFFFF, "lane 16 of its mask, 0xFFFFFFFF, which has returned"),
        (16, 0x1FFFF, "lane 16 of its mask, 0x0001FFFF, which does not exist"),
        (32, 0xFFFE, "lane 0 is not in its own mask"),
    ],
)
def test_a_mask_that_is_wrong(threads, mask, message):
    assert message in error_from(tn.BarrierError, half_vote[1, threads], ints(16), mask).message
    with tn.use_device("sim", barriers=False):
        half_vote[1, threads](ints(16), mask)


def test_a_lane_that_waits_elsewhere():
    @tn.kernel
    def k(out):
        if tn.thread_idx.x < 16:
            out[tn.thread_idx.x] = tn.warp.shuffle(1, 0)  # shuffle
        tn.barrier()  # barrier

    error = error_from(tn.BarrierError, k[1, 32], ints(16))
    assert (comment_at(error), comment_at(error.other)) == ("shuffle", "barrier")
    assert "lane 16" in error.message


def test_a_shuffle_from_a_lane_that_is_not_there():
    @tn.kernel
    def k(out):
        out[tn.thread_idx.x] = tn.warp.shuffle_down(1, 1)

    error = error_from(tn.BarrierError, k[1, 40], ints(40))
    assert error.thread == (39, 0, 0) and "lane 8" in error.message


@tn.kernel
def wait(flags, out, style: tn.Const[str]):
    tries, delay = 0, 1
    while True:
        if style == "vote":
            ready = tn.warp.any(tn.atomic.load(flags, 0))
        elif style == "plain":
            ready = flags[0] != 0
        elif style == "exchange":
            ready = tn.atomic.exchange(flags, 0, 0, order="acq_rel") != 0
        elif style == "rotating":
            delay = (delay + 1) % len(flags)
            ready = tn.atomic.load(flags, delay) != 0
        elif style == "scanning":
            ready = False
            for i in range(len(flags)):
                ready |= tn.atomic.load(flags, i) != 0
        else:
            ready = tn.atomic.load(flags, 0) != 0
        if style == "barrier":
            tn.barrier()
        if style == "backoff":
            delay = min(2 * delay, 64)
            for _ in range(delay):
                tn.fence()
        if ready:
            break
        tries += 1
    out[tn.global_idx.x] = tries


@pytest.mark.parametrize(
    "style", ["atomic", "plain", "vote", "exchange", "rotating", "scanning", "barrier", "backoff"]
)
def test_waiting_for_a_flag_that_nobody_sets(style):
    error = error_from(tn.BarrierError, wait[3, 40], ints(5), ints(120), style)
    assert "deadlock" in error.message and "flags[" in error.message


def test_a_lock_held_across_a_barrier():
    @tn.kernel
    def k(lock):
        while tn.atomic.compare_exchange(lock, 0, 0, 1):  # spin
            pass
        tn.barrier()  # barrier
        tn.atomic.store(lock, 0, 0)

    error = error_from(tn.BarrierError, k[1, 64], ints())
    assert (comment_at(error), comment_at(error.other)) == ("spin", "barrier")


def test_long_work_with_no_writes_is_not_a_deadlock():
    @tn.kernel
    def k(flag, out):
        mine = 20_000 * (tn.thread_idx.x == 0)
        while tn.warp.any(mine > 0):
            mine -= mine > 0
        for _ in range(300_000):
            if tn.atomic.load(flag, 0):
                return
        out[tn.thread_idx.x] = 1

    out = ints(2)
    k[1, 2](ints(), out)
    assert out.all()


@tn.kernel
def meet_everyone(count):
    if tn.thread_idx.x == 0:
        tn.atomic.add(count, 0, 1)
        while tn.atomic.load(count, 0) < tn.grid_dim.x:
            pass
    tn.barrier()


def test_blocks_can_wait_for_later_ones_if_the_device_holds_them_all():
    count = ints()
    meet_everyone[264, 1024](count)
    assert count[0] == 264
    error = error_from(tn.BarrierError, meet_everyone[265, 1024], ints())
    assert "only 264 blocks fit" in error.hint


def test_a_wait_that_keeps_changing_memory_still_lets_later_blocks_start():
    @tn.kernel
    def k(flag, polls):
        while tn.block_idx.x == 0 and not tn.atomic.load(flag, 0):
            polls[0] += 1
        tn.atomic.store(flag, 0, 1)

    polls = ints()
    k[2, 1](ints(), polls)
    assert polls[0] > 0


def test_spinning_on_a_plain_read_is_a_race_and_not_a_hang():
    @tn.kernel
    def k(flag):
        while tn.thread_idx.x == 0 and flag[0] == 0:
            pass
        flag[0] = 1

    assert "flag[0]" in error_from(tn.RaceError, k[1, 2], ints()).message


def test_the_same_input_gives_the_same_output():
    @tn.kernel
    def tickets(count, order):
        for _ in range(tn.global_idx.x * 7 % 5):
            tn.atomic.load(count, 0)
        order[tn.atomic.add(count, 0, 1)] = tn.global_idx.x

    first, second = ints(300), ints(300)
    tickets[3, 100](ints(), first)
    tickets[3, 100](ints(), second)
    assert first.tolist() == second.tolist() != sorted(first) == list(range(300))


def test_ctrl_c_stops_an_endless_kernel_and_the_process_goes_on():
    @tn.kernel
    def endless(a):
        while True:
            a[0] += 1

    a = tn.zeros(1, np.int64)

    def interrupt():
        while not a.numpy()[0]:
            pass
        signal.raise_signal(signal.SIGINT)

    watcher = threading.Thread(target=interrupt, daemon=True)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        watcher.start()
        with pytest.raises(KeyboardInterrupt):
            endless[1, 1](a)
    finally:
        signal.signal(signal.SIGINT, previous)
    error_from(tn.BarrierError, split[1, 64], ints(64))


def test_a_wait_with_a_time_limit_sees_later_blocks_start_in_time():
    @tn.kernel
    def k(count):
        if tn.thread_idx.x == 0:
            tn.atomic.add(count, 0, 1)
            tries = 0
            while tn.atomic.load(count, 0) < tn.grid_dim.x:
                tries += 1
                assert tries < 100_000
        tn.barrier()

    count = ints()
    k[132, 256](count)
    assert count[0] == 132


def test_lanes_that_idled_and_then_work_are_not_deadlocked():
    @tn.kernel
    def k(out, n):
        lane, total = tn.warp.lane(), 0
        left = 5 if lane == 0 else 0
        while remaining := tn.warp.shuffle(left, 0):
            if lane == 0:
                left -= 1
            elif remaining == 1:
                for i in range(n):
                    total += i & 1
        out[lane] = total

    out = ints(32)
    k[1, 32](out, 400_000)
    assert out[1] == 200_000
