"""What makes compiles cheap: threads that overlap, and fewer ops."""

import io
import re
import sys
import threading

import numpy as np
import pytest

import tenorite as tn
from tenorite.codegen.worker_pool import before_waiting
from tenorite.compiler.parallel import in_parallel
from tenorite.jit.precompile import compile_together


def test_a_job_starts_when_the_one_before_waits_for_llvm():
    events, second_has_run = [], threading.Event()

    def first():
        events.append("first's passes")
        before_waiting.get()()
        return second_has_run.wait(60)

    def second():
        events.append("second's passes")
        second_has_run.set()
        return 2

    assert in_parallel([first, second]) == [True, 2]
    assert events == ["first's passes", "second's passes"]


def test_the_first_error_is_raised_after_every_job_has_run():
    ran = []
    with pytest.raises(ZeroDivisionError):
        in_parallel([lambda: 1 / 0, lambda: [][0], lambda: ran.append(3)])
    assert ran == [3]


def test_jobs_that_a_compile_starts_stay_in_its_thread(device):
    def count_own_threads():
        return in_parallel([threading.get_ident] * 2).count(threading.get_ident())

    @tn.kernel
    def count(out):
        out[0] = tn.comptime(count_own_threads())

    count[1, 1](out := np.zeros(1, np.int32))
    assert (out[0], count_own_threads()) == (2, 0)


def test_kernels_compiled_together_launch_nothing_and_leave_errors_to_their_launches(device):
    @tn.kernel
    def fill(a):
        a[0] = 3

    @tn.kernel
    def wrong(a):
        a[0] = "three"

    a = tn.to_device(np.zeros(1, np.int32))
    compile_together([(wrong[1, 1], (a,)), (fill[1, 1], (a,)), (fill[1, 1], ())])
    (variant,) = fill._variants.values()
    assert a.numpy() == [0]
    fill[1, 1](a)
    assert a.numpy() == [3] and [*fill._variants.values()] == [variant]
    with pytest.raises(tn.CompileError):
        wrong[1, 1](a)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_tuning_shows_progress_only_in_a_terminal(device, monkeypatch, is_terminal):
    @tn.autotune([{"block": 32}, {"block": 64}])
    @tn.kernel
    def clear(a):
        a[tn.global_idx.x] = 0

    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: is_terminal
    size = 64 + 64 * is_terminal  # so that neither case finds the other's stored result
    clear.over(size)(tn.empty(size, tn.f32))
    lines = [line for line in stream.getvalue().split("\r") if line]
    if is_terminal:
        assert lines[:3] == [f"tuning clear: compiled {count}/2" for count in range(3)]
        assert lines[-1].isspace()
    else:
        assert not lines


def test_a_wide_value_has_slots_only_where_paths_can_disagree(device):
    @tn.kernel
    def sums(a, out):
        fixed = tuple([a[n] for n in range(16)])
        changing = fixed
        for _ in range(a[1]):
            changing = tuple([x + y for x, y in zip(changing, fixed, strict=True)])
        if a[0]:
            changing = fixed
        out[0], out[1] = sum(fixed), sum(changing)

    a, out = np.arange(16) * 2, np.zeros(2, np.int64)
    sums[1, 1](a, out)
    assert out.tolist() == [240, 720]
    text = tn.compile(sums, (a, out)).stages["mir"]
    assert "%changing.addr" in text and "%fixed.addr" not in text


def test_only_the_librarys_empty_helpers_are_not_called():
    def same(value):
        return value

    @tn.kernel
    def corner(out):
        tile = tn.swizzled((8, 16), tn.f16)
        out[0] = same(tile.T.shape[0])

    text = tn.compile(corner, (np.zeros(1, np.int64),)).stages["mir"]
    assert {*re.findall(r"mir\.call @(\w+)", text)} == {"swizzled", "same"}


def test_a_vector_that_only_crosses_a_local_array_is_never_built(device):
    @tn.kernel
    def reverse(a):
        scratch = tn.local(4, tn.f32)
        tn.store(scratch, 0, tn.Vector(a[3], a[2], a[1], a[0]))
        a[0], a[1], a[2], a[3] = tn.load(scratch, 0, 4)

    reverse[1, 1](a := np.arange(4, dtype=np.float32))
    assert a.tolist() == [3, 2, 1, 0]
    assert "<4 x float>" not in tn.compile(reverse, (a,)).stages["llvm-ir"]
