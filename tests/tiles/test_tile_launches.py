"""Launching tile kernels: grids, blocks, variants, the fast path, the disk cache and tuning."""

import ctypes
import json
import pickle
import struct

import numpy as np
import pytest
from harness import assert_same
from launching import launches, refused
from toolchain import python

import tenorite as tn
from tenorite.abi import TensorMap
from tenorite.compiler import driver
from tenorite.jit.fast_launch import launcher
from tenorite.runtime.tensor_maps import axes_of


def double_rows(x, out):
    out[tn.block_idx.x] = x[tn.block_idx.x] * 2


def count_blocks(out):
    out[tn.block_idx.z, tn.block_idx.y, tn.block_idx.x] = tn.block_dim.x


def matmul(a, b, c):
    rows, columns = tn.span(tn.block_idx.y, 64), tn.span(tn.block_idx.x, 64)
    total = np.zeros_like(c[rows, columns], np.float32)
    for inner in tn.spans(a.shape[1], 64):
        total += a[rows, inner] @ b[inner, columns]
    c[rows, columns] = total


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def check_doubles(launch, x):
    launch(x, out := np.zeros(x.shape, x.dtype))
    assert_same(out, 2 * x)


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """A list that gains an item for each run of the frontend, with an empty disk cache."""
    monkeypatch.setenv("TENORITE_CACHE_DIR", str(tmp_path))
    calls, to_mir = [], driver.to_mir
    monkeypatch.setattr(driver, "to_mir", lambda *args: calls.append(1) or to_mir(*args))
    return calls


def test_a_launch_counts_blocks(device):
    kernel = tn.tile_kernel(warps=2)(count_blocks)
    for launch, (z, y, x) in [
        (kernel.over(3), (1, 1, 3)),
        (kernel.over(np.int32(3), 2), (1, 2, 3)),
        (kernel.over(0), (0, 0, 0)),
        (kernel[3], (1, 1, 3)),
        (kernel[3, 2, 2], (2, 2, 3)),
        (kernel.configure((3, 2), 64), (1, 2, 3)),
        (kernel.configure((3, 2)), (1, 2, 3)),
    ]:
        launch(out := np.zeros((3, 3, 4), np.int32))
        assert (out[:z, :y, :x] == 64).all() and np.count_nonzero(out) == x * y * z


def test_a_block_must_be_the_kernels_own(sim):
    fixed, free, x = tn.tile_kernel(warps=2)(double_rows), tn.tile_kernel(double_rows), ramp(2, 8)
    with refused("has 64 threads", "a block of 128", "double_rows.over(x y)"):
        fixed.configure(2, 128)
    with refused("chosen by the compiler", "a block of 3"):
        free.configure(2, 3)
    with refused("has 32 threads", "(256 1 1)", "warps="):
        free.configure(2, 256)(x, x.copy())
    check_doubles(free.configure(2, 32), x)
    with refused("could be a 2-D grid", "double_rows.over(x y)"):
        free[2, 32]
    with refused("double_rows.over(n)"):
        free(x, x)
    with refused("at least 0"):
        free.over(-1)


@pytest.mark.parametrize(
    ("decorator", "options", "words"),
    [
        (tn.kernel, {"warps": 4}, "tn.tile_kernel has it"),
        (tn.tile_kernel, {"num_warps": 4}, "warps stages"),
        (tn.tile_kernel, {"warps": 3}, "a power of two"),
        (tn.tile_kernel, {"stages": 0}, "from 1 to 16"),
        (tn.tile_kernel, {"block": (16, 16)}, "give only warps="),
    ],
)
def test_a_bad_option_is_refused(decorator, options, words):
    with refused(words):
        decorator(**options)


def test_sizes_that_give_the_same_answers_share_a_variant(device):
    kernel = tn.tile_kernel(double_rows)
    for columns in range(33, 64, 2):
        check_doubles(kernel.over(columns), ramp(columns, columns))
    assert len(kernel._variants) == len(kernel._specialised) == 1
    check_doubles(kernel.over(3), ramp(3, 65))
    check_doubles(kernel.over(3), ramp(3, 35))
    check_doubles(kernel.over(3), ramp(35, 3).T)  # its copy on the device is row-major
    assert len(kernel._variants) == 2


FACTOR = 2


def test_a_changed_global_recompiles_for_the_present_sizes(sim, monkeypatch):
    @tn.tile_kernel
    def scale(x):
        x[:] = x * FACTOR

    for factor, size in (2, 5), (2, 9), (3, 9), (3, 5):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        scale.over(1)(x := ramp(size))
        assert_same(x, factor * ramp(size))
    assert len(scale._variants) == 2


def test_a_global_array_is_an_example_too(device):
    bias = None

    @tn.tile_kernel
    def total(out):
        out[0] = bias.sum()

    for size in 300, 600, 301:
        bias = tn.to_device(np.ones(size, np.float32))
        total.over(1)(out := np.zeros(1, np.float32))
        assert out[0] == size


def test_methods_requirements_pickles_graphs_and_resources(device):
    class Scaler:
        factor = 2

        @tn.tile_kernel(warps=1, requires=lambda x: len(x) < 9)
        def scale(self, x):
            x[:] = x * self.factor

    launch, x = Scaler().scale.over(1), tn.to_device(ramp(8))
    launch(x)
    with tn.Graph() as graph:
        launch(x)
    graph.replay()
    assert_same(x.numpy(), 4 * ramp(8))
    assert launch.resources(x).blocks == 32
    with refused("requires is false"):
        launch(ramp(9))
    copy = pickle.loads(pickle.dumps(tn.tile_kernel(double_rows).over(2)))
    assert isinstance(copy.kernel, tn.TileKernel)
    check_doubles(copy, ramp(2, 35))


def test_the_fast_path_follows_answers_and_not_sizes(one_gpu, bindings_made, monkeypatch):
    generated, generate = [], launcher._generate
    monkeypatch.setattr(launcher, "_generate", lambda *args: generated.append(1) or generate(*args))
    kernel, code = tn.tile_kernel(double_rows), {}
    for columns in [*range(33, 64, 2), 1001, 35, 1003, 37]:
        x, out = tn.zeros((columns, columns), tn.f32), tn.zeros((columns, columns), tn.f32)
        kernel.over(columns)(x, out)
        sent = launches(one_gpu)[-1].details
        assert sent.grid == (columns, 1, 1) and f".reqntid {sent.block[0]}, 1, 1" in sent.ptx
        assert struct.unpack_from("=4q", sent.parameters, 8) == (columns, columns, columns, 1)
        assert code.setdefault(columns > 64, sent.ptx) == sent.ptx
    assert code[True] != code[False] and len(bindings_made) == len(generated) == 2


def test_the_fast_path_asks_about_global_arrays_and_tables(one_gpu, bindings_made):
    bias, table = None, ramp(1000, 7)

    @tn.tile_kernel
    def total(out):
        out[:] = bias.sum() + table[tn.block_idx.x]

    code, out = [], tn.zeros(7, tn.f32)
    for size in 301, 303, 601, 305:
        bias = tn.zeros(size, tn.f32)
        total.over(1)(out)
        code.append(launches(one_gpu)[-1].details.ptx)
    assert code[0] == code[1] == code[3] != code[2] and len(bindings_made) == 2


def test_the_disk_cache_is_keyed_by_answers(compiles):
    def ptx(columns):
        return tn.compile(tn.tile_kernel(double_rows), [ramp(2, columns), ramp(2, columns)]).ptx

    small, large = ptx(35), ptx(67)
    assert (ptx(37), ptx(69), len(compiles)) == (small, large, 2) and small != large
    guessed = tn.compile(tn.tile_kernel(double_rows), [tn.Array2[tn.f32]] * 2).ptx
    assert guessed not in (small, large) and len(compiles) == 3


PROGRAM = """
import sys
import numpy as np
import tenorite as tn

@tn.tile_kernel
def double(x):
    x[:] = x * 2

interface = tn.compile(double, [np.ones(int(sys.argv[1]), np.float32)])._interface
print(interface.block, interface.assumptions, "xdsl" in sys.modules)
"""


def test_a_new_process_with_new_sizes_loads_no_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    first, second = (python(script, n, TENORITE_CACHE_DIR=str(tmp_path)).out for n in (35, 61))
    assert "kind='bound'" in first and first.endswith("True\n")
    assert second == first.replace("True\n", "False\n")


def test_a_tensor_map_may_have_any_two_inner_axes():
    box = TensorMap(0, 64, 64, False, False, [1, 0])
    assert box == TensorMap(0, 64, 64, False, False, (1, 0))
    axes = axes_of((5, 64, 3, 2), (64, 1, 640, 320), 2, box.inner_axes)
    assert axes == ((64, 5, 2, 3), (2, 128, 640, 1280))


def test_a_repeated_launch_encodes_its_own_tensor_maps(one_gpu, bindings_made):
    from fake_driver import _as_c

    sizes = []

    def encode(target, element, rank, pointer, extents, *rest):
        sizes.append(tuple((ctypes.c_uint64 * 2).from_address(extents)))

    one_gpu._entries[b"cuTensorMapEncodeTiled"] = _as_c(encode, 12)
    kernel = tn.tile_kernel(matmul)
    for m in 128, 256:
        a, b, c = tn.zeros((m, 192), tn.f16), tn.zeros((64, 192), tn.f16), tn.zeros((m, 64), tn.f32)
        kernel.over(1, m // 64)(a, b.T, c)
        assert {(192, m), (192, 64)} <= {*sizes}
    assert len(bindings_made) == 1


def add_one(x, SIZE: tn.Const[int]):
    rows = tn.span(tn.block_idx.x, SIZE)
    x[rows] = x[rows] + np.arange(SIZE).min() + 1


CONFIGS = [
    {"SIZE": 2**24, "warps": 1},
    {"SIZE": 64, "warps": 3},
    {"SIZE": 64, "warps": 2, "stages": 2},
]


def test_tuning_skips_the_configs_that_do_not_fit(device):
    tuned, x = tn.autotune(CONFIGS)(tn.tile_kernel(add_one)), ramp(100)

    def grid(config):
        return tn.cdiv(100, config["SIZE"])

    for launch in tuned.over(grid), tuned[grid], tuned.configure(grid, shared=16):
        launch(x)
    assert_same(x, ramp(100) + 3)
    assert tuned.best == CONFIGS[2]
    with refused("the configs give the block"):
        tuned[2, 64]
    with refused("'warps'", "block shared"):
        tn.autotune(CONFIGS)(tn.kernel(add_one)).over(1)(x)


def test_the_tuned_warps_are_launched_and_stored(one_gpu, compiles, tmp_path):
    tn.autotune(CONFIGS[1:])(tn.tile_kernel(add_one)).over(2)(tn.zeros(100, tn.f32))
    assert launches(one_gpu)[-1].details.block == (64, 1, 1)
    (stored,) = (json.loads(path.read_text()) for path in (tmp_path / "tuning").iterdir())
    assert (stored["version"], stored["winner"], stored["configs"]) == (1, 1, CONFIGS[1:])
