"""The race detector accepts what PTX's memory model orders, and reports what it does not."""

import ast
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
from simulator_helpers import comment_at, error_from, ints

import tenorite as tn

pytestmark = pytest.mark.usefixtures("sim")

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


def lines_of(error):
    """Return the comments that end the source lines of the two accesses."""
    return {comment_at(error), comment_at(error.other)}


def outcome(launch, *arguments):
    try:
        launch(*arguments)
    except tn.RaceError:
        return "race"
    return "quiet"


@tn.kernel
def rotate(out, distance, between: tn.Const[str]):
    s = tn.shared(64, tn.i32)
    t = tn.thread_idx.x
    s[t] = t  # write
    if between == "barrier":
        tn.barrier()
    elif between == "warp":
        tn.warp.sync()
    elif between == "half":
        tn.warp.sync(0xFFFF << (t & 16))
    elif between == "shuffle":
        tn.warp.shuffle_xor(t, 1)
    elif between == "vote":
        tn.warp.ballot(True)
    elif between == "fence":
        tn.fence("block")
    out[t] = s[t ^ distance]  # read


@pytest.mark.parametrize(
    ("between", "reach"),
    [
        ("", 1),
        ("shuffle", 1),
        ("vote", 1),
        ("fence", 1),
        ("half", 16),
        ("warp", 32),
        ("barrier", 64),
    ],
)
def test_how_far_each_operation_orders(between, reach):
    for distance in (0, 1, 15, 16, 31, 32, 63):
        expected = "quiet" if distance < reach else "race"
        assert outcome(rotate[1, 64], ints(64), distance, between) == expected, distance


def test_a_report_names_both_threads_both_lines_and_the_element():
    error = error_from(tn.RaceError, rotate[1, 64], ints(64), 33, "")
    assert lines_of(error) == {"read", "write"}
    assert {error.thread, error.other.thread} == {(1, 0, 0), (32, 0, 0)}
    assert error.message == "this write of s[32] races with a read by another warp"
    assert f":{error.other.location.line}:" in str(error) and "tn.barrier()" in error.hint
    assert isinstance(error, tn.KernelError)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert str(error_from(tn.RaceError, rotate[1, 64], ints(64), 33, "")) == str(error)


def test_a_write_after_a_read_needs_its_own_barrier():
    @tn.kernel
    def twice(out, second_barrier):
        s, t = tn.shared(64, tn.i32), tn.thread_idx.x
        for step in range(2):
            s[t] = t + step  # write
            tn.barrier()
            out[t] += s[63 - t]  # read
            if second_barrier:
                tn.barrier()

    twice[1, 64](ints(64), True)
    assert lines_of(error_from(tn.RaceError, twice[1, 64], ints(64), False)) == {"read", "write"}


def test_a_barrier_does_not_order_blocks():
    @tn.kernel
    def neighbours(grid):
        x, y = tn.block_idx.x, tn.block_idx.y
        grid[y, x] = 1  # write
        tn.barrier()
        grid[y, x] += grid[1, 2]  # read

    error = error_from(tn.RaceError, neighbours[(3, 2), 1], np.zeros((3, 2), np.int32).T)
    assert "grid[1, 2]" in error.message and "another block" in error.message
    assert error.block == (2, 1, 0) and error.other.block != error.block


def test_threads_may_write_one_value_but_not_two():
    @tn.kernel
    def flag(out, odd_one):
        out[0] = 2 if tn.global_idx.x == odd_one else 1

    flag[40, 100](ints(), -1)
    for odd_one in (0, 1, 40, 100, 3999):
        assert outcome(flag[40, 100], ints(), odd_one) == "race"


def test_a_write_that_changes_nothing_still_races_with_a_read():
    @tn.kernel
    def shift(a):
        a[tn.thread_idx.x] = a[tn.thread_idx.x + 1]

    assert outcome(shift[1, 8], ints(9)) == "race"


@pytest.mark.parametrize("late", [0, 1, 31, 32, 500, 1023])
def test_one_unordered_reader_among_many_is_found(late):
    @tn.kernel
    def overwrite(a, out, late):
        t = tn.thread_idx.x
        out[t] = a[0]
        tn.barrier()
        if t == late:
            out[t] = a[0]
        tn.warp.shuffle(t, 0)
        if t == 700:
            a[0] = 1

    assert outcome(overwrite[1, 1024], ints(), ints(1024), late) == "race"
    assert outcome(overwrite[1, 1024], ints(), ints(1024), 700) == "quiet"


@pytest.mark.parametrize("early", [1, 15, 16, 17, 64])
def test_a_reader_in_another_block_is_kept_when_the_shadow_cell_is_full(early):
    @tn.kernel
    def overwrite(a, out, early):
        if tn.block_idx.x or tn.thread_idx.x < early:
            out[tn.global_idx.x] = a[0]
        tn.barrier()
        if tn.global_idx.x == 256:
            a[0] = 1

    assert (
        "another block"
        in error_from(tn.RaceError, overwrite[2, 256], ints(), ints(512), early).message
    )


def test_overlapping_arguments_race_under_the_name_on_the_line():
    @tn.kernel
    def copy(source, target):
        value = source[tn.thread_idx.x]
        target[tn.thread_idx.x] = value

    a = np.arange(9)
    copy[1, 8](a[:8], a[:8])
    assert "source[1]" in error_from(tn.RaceError, copy[1, 8], a[:8], a[1:]).message


def test_neighbouring_bytes_do_not_race_but_a_wider_view_does():
    @tn.kernel
    def mixed(narrow, wide, read_wide):
        narrow[tn.thread_idx.x] = 1
        if read_wide and tn.thread_idx.x == 0:
            narrow[0] = wide[0]

    memory = np.zeros(8, np.uint8)
    assert outcome(mixed[1, 8], memory, memory.view(np.uint32), False) == "quiet"
    assert outcome(mixed[1, 8], memory, memory.view(np.uint32), True) == "race"


def test_vectors_race_by_element():
    @tn.kernel
    def fill(a, stride):
        t = tn.thread_idx.x
        tn.store(a, t * stride, tn.Vector(t, t, t, t))

    fill[1, 4](ints(16), 4)
    assert "a[3]" in error_from(tn.RaceError, fill[1, 4], ints(16), 3).message


@pytest.mark.parametrize("plain", ["read", "write"])
@pytest.mark.parametrize("who", [0, 63])
def test_atomics_race_with_plain_accesses_and_not_each_other(plain, who):
    @tn.kernel
    def count(total, out, plain: tn.Const[str], who, wait):
        tn.atomic.add(total, 0, 1)
        if wait:
            tn.barrier()
        if tn.thread_idx.x == who:
            if plain == "read":
                out[0] = total[0]
            else:
                total[0] = -1

    assert (
        "atomic update"
        in error_from(tn.RaceError, count[1, 64], ints(), ints(), plain, who, False).message
    )
    assert outcome(count[1, 64], ints(), ints(), plain, who, True) == "quiet"


@tn.kernel
def message(data, flag, out, send: tn.Const[tuple], receive: tn.Const[tuple], sender):
    """`send` and `receive` each hold a fence's scope or None, then an atomic's order and scope."""
    if tn.global_idx.x == sender:
        data[0] = 42
        if send[0]:
            tn.fence(send[0])
        tn.atomic.store(flag, 0, 1, order=send[1], scope=send[2])
    elif tn.global_idx.x == 1 - sender:
        while tn.atomic.load(flag, 0, order=receive[1], scope=receive[2]) == 0:
            pass
        if receive[0]:
            tn.fence(receive[0])
        out[0] = data[0]


RELEASE, ACQUIRE = (None, "release", "device"), (None, "acquire", "device")
RELAXED, FENCED = (None, "relaxed", "device"), ("device", "relaxed", "device")


@pytest.mark.parametrize(
    ("send", "receive", "reach"),
    [
        (RELEASE, ACQUIRE, "device"),
        (FENCED, FENCED, "device"),
        (FENCED, ACQUIRE, "device"),
        (RELEASE, FENCED, "device"),
        ((None, "seq_cst", "system"), (None, "seq_cst", "device"), "device"),
        (RELAXED, RELAXED, None),
        (RELEASE, RELAXED, None),
        (RELAXED, ACQUIRE, None),
        (FENCED, RELAXED, None),
        (RELAXED, FENCED, None),
        ((None, "release", "block"), ACQUIRE, "block"),
        (RELEASE, (None, "acquire", "block"), "block"),
        (("block", "relaxed", "device"), FENCED, "block"),
        (FENCED, ("block", "relaxed", "device"), "block"),
        (("device", "relaxed", "block"), FENCED, "block"),
    ],
    ids=str,
)
def test_message_passing(send, receive, reach):
    for sender in (0, 1):
        for shape, ordered in (((1, 2), reach), ((2, 1), reach == "device")):
            result = outcome(message[shape], ints(), ints(), ints(), send, receive, sender)
            assert result == ("quiet" if ordered else "race"), (sender, shape)


def test_a_release_covers_only_what_came_before_it():
    @tn.kernel
    def late(data, flag, out):
        if tn.block_idx.x == 0:
            tn.atomic.store(flag, 0, 1, order="release")
            data[0] = 1
        else:
            while not tn.atomic.load(flag, 0, order="acquire"):
                pass
            out[0] = data[0]

    assert outcome(late[2, 1], ints(), ints(), ints()) == "race"


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(1, 1, "quiet"), (0, 1, "race"), (1, 0, "race")]
)
def test_order_carries_through_barriers_and_down_a_chain_of_blocks(before, after, expected):
    @tn.kernel
    def relay(data, flags, before, after):
        b, t = tn.block_idx.x, tn.thread_idx.x
        while t == 0 and b > 0 and not tn.atomic.load(flags, b - 1, order="acquire"):
            pass
        if after:
            tn.barrier()
        data[b, t] = data[0, 63 - t] + data[b - 1, 63 - t] if b else 1
        if before:
            tn.barrier()
        if t == 0:
            tn.atomic.store(flags, b, 1, order="release")

    data = np.zeros((20, 64), np.int32)
    assert outcome(relay[20, 64], data, ints(20), before, after) == expected
    assert expected == "race" or (data[-1] == 20).all()


@pytest.mark.parametrize(("fenced", "expected"), [(True, "quiet"), (False, "race")])
def test_the_last_block_sums_the_others_and_resets_the_ticket(fenced, expected):
    @tn.kernel
    def total(partial, ticket, out, fenced):
        partial[tn.block_idx.x] = tn.block_idx.x
        if fenced:
            tn.fence()
        if tn.atomic.add(ticket, 0, 1) == tn.grid_dim.x - 1:
            tn.fence()
            for value in partial:
                out[0] += value
            ticket[0] = 0

    out = ints()
    assert outcome(total[3000, 1], ints(3000), ints(), out, fenced) == expected
    assert expected == "race" or out[0] == sum(range(3000))


def test_a_store_by_another_thread_ends_a_release_sequence():
    @tn.kernel
    def three(data, flag, out, update):
        b = tn.block_idx.x
        while tn.atomic.load(flag, 0) < b:
            pass
        if b == 0:
            data[0] = 1
            tn.atomic.store(flag, 0, 1, order="release")
        elif b == 2:
            tn.fence()
            out[0] = data[0]
        elif update:
            tn.atomic.add(flag, 0, 1)
        else:
            tn.atomic.store(flag, 0, 2)

    assert outcome(three[3, 1], ints(), ints(), ints(), True) == "quiet"
    assert outcome(three[3, 1], ints(), ints(), ints(), False) == "race"


@pytest.mark.parametrize(
    ("lock_order", "unlock_order", "expected"),
    [
        ("acquire", "release", "quiet"),
        ("relaxed", "release", "race"),
        ("acquire", "relaxed", "race"),
    ],
)
def test_a_lock_needs_both_orders(lock_order, unlock_order, expected):
    @tn.kernel
    def locked(lock, count, lock_order: tn.Const[str], unlock_order: tn.Const[str]):
        while tn.atomic.compare_exchange(lock, 0, 0, 1, order=lock_order):
            pass
        count[0] += 1
        tn.atomic.store(lock, 0, 0, order=unlock_order)

    count = ints()
    assert outcome(locked[40, 50], ints(), count, lock_order, unlock_order) == expected
    assert expected == "race" or count[0] == 2000


def test_launches_are_ordered():
    @tn.kernel
    def reverse(source, target):
        target[tn.global_idx.x] = source[-1 - tn.global_idx.x]

    a, b = tn.to_device(np.arange(128)), tn.empty(128, np.int64)
    reverse[2, 64](a, b)
    reverse[2, 64](b, a)
    assert a.numpy().tolist() == list(range(128))


def test_unchecked_code_is_checked_for_races():
    unchecked = tn.kernel(checks=False)(inspect.unwrap(rotate))
    assert outcome(unchecked[1, 64], ints(64), 1, "") == "race"


def test_the_check_can_be_switched_off():
    with tn.use_device("sim", races=False, uninitialized=False):
        assert outcome(rotate[1, 64], ints(64), 1, "") == "quiet"
    assert outcome(rotate[1, 64], ints(64), 1, "") == "race"


BARRIERS = [
    (path, node.lineno)
    for path in EXAMPLES
    for node in ast.walk(ast.parse(path.read_text()))
    if isinstance(node, ast.Call) and ast.unparse(node) == "tn.barrier()"
]


def test_the_examples_with_barriers_are_found():
    assert {path.stem for path, _ in BARRIERS} >= {"histogram", "matmul", "reduction", "softmax"}


@pytest.mark.parametrize(
    ("path", "line"), BARRIERS, ids=lambda param: getattr(param, "stem", param)
)
def test_removing_any_barrier_from_an_example_is_reported(path, line):
    lines = path.read_text().splitlines()
    lines[line - 1] = lines[line - 1].replace("tn.barrier()", "pass")
    error_from(tn.RaceError, tn.from_source("\n".join(lines)).main)


@pytest.mark.parametrize("fencers", [64, 40, 0])
@pytest.mark.parametrize("acquirers", [64, 1, 0])
def test_fences_pair_through_an_atomic_across_barriers(fencers, acquirers):
    @tn.kernel
    def last_block(parts, ticket, out, fencers, acquirers):
        t, drawn = tn.thread_idx.x, tn.shared(1, tn.i32)
        if t < 40:
            parts[tn.block_idx.x, t] = 1
        if t < fencers:
            tn.fence()
        tn.barrier()
        if t == 0:
            drawn[0] = tn.atomic.add(ticket, 0, 1)
        if acquirers == 1 and t == 0:
            tn.fence()
        tn.barrier()
        if acquirers > 1:
            tn.fence()
        if drawn[0] == tn.grid_dim.x - 1 and t < 40:
            out[t] = parts[0, t]

    arrays = np.zeros((3, 40), np.int32), ints(), ints(40)
    result = outcome(last_block[3, 64], *arrays, fencers, acquirers)
    assert result == ("quiet" if fencers and acquirers else "race")


def test_a_mask_does_not_order_returned_lanes_outside_it():
    @tn.kernel
    def k(out):
        s, t = tn.shared(16, tn.i32), tn.thread_idx.x
        if t < 16:
            s[t] = t
            return
        tn.warp.sync(0xFFFF0000)
        out[t] = s[t - 16]

    assert outcome(k[1, 32], ints(32)) == "race"


def test_many_observers_of_an_atomic_write_do_not_order_an_unrelated_thread():
    @tn.kernel
    def k(flag, out):
        t = tn.thread_idx.x
        if t == 0:
            tn.atomic.store(flag, 0, 1)
        elif t < 40:
            out[t] = tn.atomic.load(flag, 0)
        elif t == 63:
            out[t] = flag[0]

    assert outcome(k[1, 64], ints(), ints(64)) == "race"


def test_the_array_at_the_caret_is_named():
    @tn.kernel
    def k(a, b):
        a[tn.thread_idx.x] = b[tn.thread_idx.x] + 1

    x = np.arange(9)
    assert "read of b[1]" in error_from(tn.RaceError, k[1, 8], x[1:], x[:-1]).message
