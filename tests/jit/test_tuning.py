"""`tn.autotune`."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from harness import assert_same
from launching import floats, refused
from toolchain import STORED

import tenorite as tn
from tenorite.tuning import benchmark, results
from tenorite.types.core import F32, ArrayType, Specialisation, Static


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENORITE_CACHE_DIR", str(tmp_path))
    return tmp_path / "tuning"


@pytest.fixture
def benchmarks(monkeypatch):
    held, run = [], benchmark.Benchmark.run
    monkeypatch.setattr(benchmark.Benchmark, "run", lambda self: held.append(1) or run(self))
    return held


STEP = 1


@tn.kernel
def bump(a, ROUNDS: tn.Const[int]):
    tn.static_assert(ROUNDS > 0, "it needs a round")
    if (i := tn.global_idx.x) < len(a):
        h = tn.u32(i)
        for _ in range(ROUNDS):
            h = (h ^ (h >> 7)) * 1664525 + 1
        a[i] += STEP + (h == 12345 and i < 0 * len(a) + a[i] - 1000)


CONFIGS = [
    {"ROUNDS": 0, "block": 32},
    {"ROUNDS": 1, "block": 4096},
    {"ROUNDS": 1, "block": 32, "shared": 2**20},
    {"ROUNDS": 20_000, "block": 32},
    {"ROUNDS": 1, "block": 64},
    {"ROUNDS": 10_000, "block": 128, "max_registers": 32},
]


def test_the_fastest_that_can_launch_wins_and_runs_once(device):
    tuned, host = tn.autotune(CONFIGS)(bump), floats(10)
    for a in (tn.to_device(floats(40))[::2], host):
        for _ in range(2):
            tuned.over(len(a))(a)
        assert_same(np.asarray(a), floats(len(a), 3))
        assert tuned.best == CONFIGS[4 if device == "gpu" else 3]


def test_tensors_and_overlapping_arrays_are_put_back(torch):
    @tn.autotune([{"block": 1}, {"block": 2}])
    @tn.kernel
    def append(count, log, same):
        if tn.global_idx.x == 0:
            log[tn.atomic.add(count, 0, 1)] = same[0] + 7

    both = torch.zeros(2, dtype=torch.int32, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        append[1](both[:1], both[1:], both)
        assert both.tolist() == [1, 7]


def test_a_failed_check_is_raised_and_the_arrays_are_put_back(device):
    @tn.autotune([{"AT": 0}, {"AT": 9}])
    @tn.kernel
    def mark(a, AT: tn.Const[int]):
        a[1] += 1
        a[AT] += 1

    a = tn.zeros(4, tn.i32)
    with pytest.raises(IndexError, match="index 9"):
        mark[1, 1](a)
    assert not a.numpy().any()


def test_the_simulator_finds_a_race_in_a_later_candidate(sim):
    @tn.autotune([{"block": 1}, {"block": 4096}, {"block": 2}])
    @tn.kernel
    def count(a):
        a[0] += 1

    for a in (np.zeros(1), tn.zeros(1, tn.f64)):
        with pytest.raises(tn.RaceError, match=r"checking the config \{'block': 2\}"):
            count[1](a)
        assert a[0].item() == 0


def test_checking_candidates_leaves_what_one_run_writes_and_prints(sim, capsys):
    @tn.autotune([{"AT": 1}, {"AT": 2}, {"AT": 3}])
    @tn.kernel
    def mark(a, same, AT: tn.Const[int]):
        a[AT] = same[0] + AT
        same[0] += 10
        print("at", AT)

    for a in (np.zeros(4), tn.zeros(4, tn.f64)):
        mark[1, 1](a, a[:1])
        assert_same(np.asarray(a), [10.0, 1, 0, 0])
        assert capsys.readouterr().out == "at 1\n"


def test_what_one_candidate_writes_is_unwritten_for_the_next(sim):
    @tn.autotune([{"AT": 0}, {"AT": 1}])
    @tn.kernel
    def relay(a, out, AT: tn.Const[int]):
        a[AT] = 1
        out[0] = a[0]

    with pytest.raises(tn.UninitializedError, match="'AT': 1"):
        relay[1, 1](tn.empty(2, tn.f32), tn.zeros(1, tn.f32))


def test_it_tunes_for_each_key_and_stores_the_winner(gpu, benchmarks, folder, monkeypatch):
    def run(*sizes, kind=tn.f32):
        tuned = tn.autotune(CONFIGS[3:5], key=lambda a: len(a) > 50)(bump)
        for n in sizes:
            tuned.over(n)(tn.zeros(n, kind))
        assert tuned.best == CONFIGS[4]
        return len(benchmarks)

    assert run(10, 20, 100) == 2
    assert run(30, 200) == 2
    assert run(30, kind=tn.f64) == 3
    monkeypatch.setitem(globals(), "STEP", 2)
    assert run(30) == run(30) == 4
    for path in folder.iterdir():
        assert json.loads(path.read_text())["winner"] == 1
        path.write_text("{")
    assert run(30) == run(30) == 5


def test_sizes_may_depend_on_the_config(device):
    @tn.autotune([{"EACH": 2, "block": 4}, {"EACH": 4, "block": 8}], key="n")
    @tn.kernel
    def fill(a, EACH: tn.Const[int], n, value=5):
        for k in range(EACH):
            if (i := tn.global_idx.x * EACH + k) < n:
                a[i] += value

    def blocks(config):
        return tn.cdiv(50, config["EACH"] * config["block"])

    a = tn.zeros(50, tn.i32)
    fill[blocks](a, 50)
    fill.configure(blocks, stream=tn.Stream())(a, n=50, value=1)
    pickle.loads(pickle.dumps(fill)).over(lambda config: 50 // config["EACH"] + 1)(a, 50, 1)
    fill.over(0)(a, 0)
    assert_same(a.numpy(), [7] * 50)
    assert ".entry fill" in tn.compile(fill, (a, 2, int)).ptx


def test_other_constants_and_what_tuples_hold_have_their_own_winners(device):
    @tn.autotune([{"EACH": 1}, {"EACH": 4}])
    @tn.kernel
    def mark(arrays, LEAST: tn.Const[int], EACH: tn.Const[int]):
        tn.static_assert(EACH >= LEAST, "too few")
        arrays[0][0] = EACH

    for least, n, kind in ((1, 1, tn.i32), (3, 1, tn.i32), (3, 2, tn.i32), (3, 2, tn.i64)):
        mark[1, 1]((a := tn.zeros(n, kind),), least)
    assert (a[0].item(), len(mark._best_by_key)) == (4, 4)


def test_what_is_wrong_is_named(device):
    a = tn.zeros(4, tn.f32)
    with refused("no config can launch", "needs a round", 4096, 2**20):
        tn.autotune(CONFIGS[:3])(bump).over(4)(a)
    with refused("parameter 'a' is list"):
        tn.autotune(CONFIGS[3:5])(bump).over(4)([1.0])
    with refused("'ROUND'", "tn.Const"):
        tn.autotune([{"ROUND": 1}])(bump).over(4)(a)
    with refused("'b'"):
        tn.autotune(CONFIGS, key=["b"])(bump).over(4)(a)
    with refused("bad call"):
        tn.autotune(CONFIGS)(bump).over(4)(a, ROUNDS=1)
    with refused("bad call"):
        tn.autotune(CONFIGS, key=lambda a: len(a))(bump).over(4)()
    with refused("a size", "KeyError"):
        tn.autotune(CONFIGS[3:5])(bump).over(lambda config: config["TILE"])(a)
    with refused("its block is (32 1 1)"):
        tn.autotune(CONFIGS[3:5])(bump).configure(1, 8)(a)
    with refused("give a block"):
        tn.autotune([{"ROUNDS": 1}])(bump)[1](a)
    for configs in ([], {"ROUNDS": 1}, bump):
        with refused("list of configs"):
            tn.autotune(configs)
    with refused("above @tn.kernel"):
        tn.autotune(CONFIGS)(bump.__wrapped__)


def test_tuning_cannot_be_recorded_but_its_winner_can(device):
    tuned, a = tn.autotune(CONFIGS[3:5])(bump), tn.zeros(4, tn.f32)
    with refused("launch it once"), tn.Graph():
        tuned.over(4)(a)
    tuned.over(4)(a)
    with tn.Graph() as graph:
        tuned.over(4)(a)
    graph.replay()
    assert_same(a.numpy(), floats(4, 2))


STORED_KERNEL = """\
import tenorite as tn
SCALE = 2.5
def helper(x):
    return x * SCALE
@tn.kernel
def k(a, N: tn.Const[int]):
    a[N] = helper(a[0])
"""


def stored_record():
    kernel = tn.from_source(STORED_KERNEL).k
    signature = Specialisation((ArrayType(F32, (None,)), Static(1)), ())
    call = SimpleNamespace(
        signature=signature, queue=SimpleNamespace(device=SimpleNamespace(model="H200"))
    )
    trial = SimpleNamespace(prepared=call, candidate=SimpleNamespace(constants={"N": 1}))
    record = results.ResultFile(kernel, [{"N": 1}, {"N": 2, "block": (8, 8)}], ((4,), 0.5), trial)
    return record, SimpleNamespace(guards=tn.compile(kernel, (tn.Array[tn.f32], 1))._guards)


def test_a_result_of_version_1_is_still_found_and_a_newer_one_is_left(folder):
    (stored,) = (STORED / "tuning").iterdir()
    folder.mkdir()
    (path := folder / stored.name).write_text(stored.read_text())
    record, executable = stored_record()
    assert record.read() == (1, results.source_digest(executable))
    path.write_text(newer := stored.read_text().replace('"version": 1', '"version": 2'))
    assert record.read() is None
    record.write(0, executable, [1.0, 2.0])
    assert path.read_text() == newer
