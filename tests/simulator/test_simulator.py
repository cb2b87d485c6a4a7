"""The simulator's scheduling, its other checks, and how it is chosen."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tenorite as tn
from tenorite.analysis.verify import verify
from tenorite.dialects import nvvm
from tenorite.simulator import jit, launch, op_lowering
from tenorite.simulator.regions import NamedArray

pytestmark = pytest.mark.usefixtures("sim")


def ints(size=1):
    return np.zeros(size, np.int32)


def failure(kind, run, *arguments):
    with pytest.raises(kind) as caught:
        run(*arguments)
    assert isinstance(caught.value, tn.KernelError)
    return caught.value


def comment(place):
    return place.location.excerpt()[0].rpartition("# ")[2]


def test_every_nvvm_op_has_a_form():
    assert [op.name for op in nvvm.OPS if op not in op_lowering.LOWERINGS] == []


def test_the_engine_is_valid_ir():
    module = jit.engine_module()
    verify(module)
    verify(jit.pipeline.lower(module))
    assert any(op.sym_name.data == "sim_advance" for op in module.ops)


@tn.kernel
def split(out):
    if tn.thread_idx.x < 16:
        tn.barrier()  # low
    else:
        tn.barrier()  # high
    out[tn.thread_idx.x] = 1


def test_threads_at_different_barriers():
    error = failure(tn.BarrierError, split[1, 64], ints(64))
    assert (comment(error), comment(error.other)) == ("high", "low")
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

    error = failure(tn.BarrierError, k[1, 2])
    assert error.location == error.other.location and error.calls[0] != error.other.places[1]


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
    assert message in failure(tn.BarrierError, half_vote[1, threads], ints(16), mask).message
    with tn.use_device("sim", barriers=False):
        half_vote[1, threads](ints(16), mask)


def test_a_lane_that_waits_elsewhere():
    @tn.kernel
    def k(out):
        if tn.thread_idx.x < 16:
            out[tn.thread_idx.x] = tn.warp.shuffle(1, 0)  # shuffle
        tn.barrier()  # barrier

    error = failure(tn.BarrierError, k[1, 32], ints(16))
    assert (comment(error), comment(error.other)) == ("shuffle", "barrier")
    assert "lane 16" in error.message


def test_a_shuffle_from_a_lane_that_is_not_there():
    @tn.kernel
    def k(out):
        out[tn.thread_idx.x] = tn.warp.shuffle_down(1, 1)

    error = failure(tn.BarrierError, k[1, 40], ints(40))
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
    error = failure(tn.BarrierError, wait[3, 40], ints(5), ints(120), style)
    assert "deadlock" in error.message and "flags[" in error.message


def test_a_lock_held_across_a_barrier():
    @tn.kernel
    def k(lock):
        while tn.atomic.compare_exchange(lock, 0, 0, 1):  # spin
            pass
        tn.barrier()  # barrier
        tn.atomic.store(lock, 0, 0)

    error = failure(tn.BarrierError, k[1, 64], ints())
    assert (comment(error), comment(error.other)) == ("spin", "barrier")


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
    error = failure(tn.BarrierError, meet_everyone[265, 1024], ints())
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

    assert "flag[0]" in failure(tn.RaceError, k[1, 2], ints()).message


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


@tn.kernel
def half_written(out, space: tn.Const[object], row):
    tile = space((2, 3), tn.f32)
    if tn.block_idx.x == 0:
        tile[1, 2] = 1
    tile[0, 2] = 1
    out[tn.block_idx.x] = tile[row, 2]  # read


@pytest.mark.parametrize("space", [tn.shared, tn.local])
def test_a_read_of_what_only_an_earlier_block_wrote(space):
    half_written[2, 1](np.zeros(2), space, 0)
    error = failure(tn.UninitializedError, half_written[2, 1], np.zeros(2), space, 1)
    assert "tile[1, 2]" in error.message and comment(error) == "read" and error.block == (1, 0, 0)
    with tn.use_device("sim", uninitialized=False):
        half_written[2, 1](np.zeros(2), space, 1)


def test_what_is_written_of_an_empty_array_is_remembered_between_launches():
    @tn.kernel
    def put(a, i):
        a[i] = 1

    @tn.kernel
    def get(a, i, out):
        out[0] = a[i]

    @tn.kernel
    def bump(a, i):
        tn.atomic.add(a, i, 1)

    a = tn.empty(4, np.int32)
    put[1, 1](a, 2)
    get[1, 1](a, 2, ints())
    bump[1, 1](a, 2)
    get[1, 1](tn.zeros(4, np.int32), 3, ints())
    assert "a[3]" in failure(tn.UninitializedError, get[1, 1], a, 3, ints()).message
    assert "a[1]" in failure(tn.UninitializedError, bump[1, 1], a, 1).message


def test_an_unwritten_value_is_blamed_for_what_follows_from_it():
    @tn.kernel
    def k(out, endless):
        s = tn.shared(1, tn.i32)
        while s[0] == 0 and endless:
            out[0] += 1
        out[0] = 1 // s[0]

    for endless in (False, True):
        assert "s[0]" in failure(tn.UninitializedError, k[1, 1], ints(), endless).message


def test_no_switch_lets_a_kernel_out_of_its_arrays():
    @tn.kernel(checks=False)
    def k(a, i, n):
        with tn.unchecked():
            a[i] = 1 // n

    with tn.use_device("sim", races=False, barriers=False, deadlock=False, uninitialized=False):
        assert "index 1099511627776" in failure(IndexError, k[1, 1], ints(4), 2**40, 1).message
        failure(ZeroDivisionError, k[1, 1], ints(4), 0, 0)
    with pytest.raises(tn.DriverError, match="always checks bounds"):
        tn.use_device("sim", bounds=False)


def test_a_threads_stack_is_limited():
    def big(i):
        scratch = tn.local(100_000, tn.f32)
        scratch[i] = 1
        return scratch[i]

    @tn.kernel
    def fits(out):
        out[tn.thread_idx.x] = big(tn.thread_idx.x)

    @tn.kernel
    def too_deep(out):
        out[0] = big(0) + big(1)

    out = ints(64)
    fits[1, 64](out)
    assert out.all()
    with pytest.raises(tn.LaunchError, match=r"800000 bytes .* limit is 524288"):
        too_deep[1, 1](out)


def test_running_out_of_memory_for_the_checks_is_an_error(monkeypatch):
    @tn.kernel
    def fill(a):
        a[tn.global_idx.x] = 1

    monkeypatch.setattr(launch.host_memory, "physical_bytes", lambda: 8 << 20)
    with pytest.raises(tn.LaunchError, match="race check"):
        fill.over(2**20)(ints(2**20))
    with tn.use_device("sim", races=False):
        fill.over(2**20)(ints(2**20))


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, 1:, ::2], np.s_[1, ::-2], np.s_[..., 3]])
def test_an_address_is_named_by_its_index(view):
    base = np.arange(60).reshape(3, 4, 5)
    array = base[view].T
    strides = [each // 8 for each in array.strides]
    named = NamedArray("a", 8 * int(array.flat[0]), 8, 8, array.shape, strides)
    found = {value: named.index_at(8 * value + 3) for value in range(60)}
    assert {value: at for value, at in found.items() if at} == {
        int(value): at for at, value in np.ndenumerate(array)
    }


def test_threads_follow_the_main_threads_choice_and_can_launch_together():
    @tn.kernel
    def add(a, n):
        a[tn.global_idx.x] += n

    arrays = [ints(4096) for _ in range(4)]
    threads = [threading.Thread(target=add[16, 256], args=pair[::-1]) for pair in enumerate(arrays)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [set(each.tolist()) for each in arrays] == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize("name", ["cpu", "gpu:x", "gpu:99", None])
def test_a_device_that_is_not_there(name):
    with pytest.raises(tn.DriverError):
        tn.use_device(name)
    assert "sim" in repr(tn.zeros(1, int))


SCRIPT = """\
import sys
import numpy as np
import tenorite as tn

@tn.kernel
def racy(a):
    a[0] = tn.thread_idx.x

if __name__ == "__main__":
    a = np.zeros(1, int)
    racy[1, 1](a)
    racy[1, 2 if "--race" in sys.argv else 1](a)
    print("done", sys.argv[1:])
"""


def start(tmp_path, *arguments, **settings):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    root = os.path.dirname(os.path.dirname(tn.__file__))
    path = os.pathsep.join([root, os.environ.get("PYTHONPATH", "")])
    env = {**os.environ, "PYTHONPATH": path, "TENORITE_DEVICE": "", **settings}
    command = [sys.executable, "-m", "tenorite", "run", str(script), *arguments]
    return subprocess.Popen(command, env=env, stdout=-1, stderr=-1, text=True)


def finish(process):
    try:
        return *process.communicate(timeout=120), process.returncode
    finally:
        process.kill()


def test_without_a_gpu_the_simulator_is_the_default_and_says_so_once(tmp_path):
    out, err, status = finish(start(tmp_path, "one", "-x", CUDA_VISIBLE_DEVICES=""))
    assert (out, status) == ("done ['one', '-x']\n", 0)
    assert err.count("simulator") == 1


def test_run_reports_a_race_without_a_traceback(tmp_path):
    out, err, status = finish(start(tmp_path, "--device", "sim", "--race"))
    assert (out, status) == ("", 1)
    assert err.startswith("RaceError: ") and "script.py:7:" in err and "Traceback" not in err


def test_run_can_skip_a_check(tmp_path):
    process = start(tmp_path, "--race", "--skip", "races", TENORITE_DEVICE="sim")
    assert finish(process) == ("done ['--race']\n", "", 0)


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
    failure(tn.BarrierError, split[1, 64], ints(64))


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
        while now := tn.warp.shuffle(left, 0):
            if lane == 0:
                left -= 1
            elif now == 1:
                for i in range(n):
                    total += i & 1
        out[lane] = total

    out = ints(32)
    k[1, 32](out, 400_000)
    assert out[1] == 200_000


def test_a_local_array_made_again_is_unwritten_again():
    @tn.kernel
    def k(out):
        for trip in range(2):
            scratch = tn.local(1, tn.i32)
            if trip == 0:
                scratch[0] = 1
            out[trip] = scratch[0]

    assert "scratch[0]" in failure(tn.UninitializedError, k[1, 1], ints(2)).message
