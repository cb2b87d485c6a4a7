"""The `mir` text of a tile kernel that an earlier release wrote still compiles and runs."""

import re

import numpy as np
from tile_oracle import numbers
from toolchain import STORED

import tenorite as tn
from tenorite.dialects import tile

PATH = STORED / "tiles" / "format_1.mlir"


def test_the_stored_file_has_every_op_that_the_frontend_emits():
    texts = (path.read_text(encoding="utf-8") for path in PATH.parents[1].rglob("format_1.mlir"))
    stored = set(re.findall(r" (tile\.\w+)", "".join(texts)))
    later = {tile.SplatOp, tile.IotaOp, tile.PadOp, tile.ResizeOp, tile.ConvertOp}
    from_passes = tile.adjoint_ops.__name__, tile.memory_ops.__name__, tile.role_ops.__name__
    ops = {op for op in tile.TILE.operations if op.__module__ not in from_passes}
    assert stored == {op.name for op in ops - later}


def test_the_stored_file_still_runs(device):
    a, b = numbers((50, 70), np.float16), numbers((70, 16), np.float16, seed=1)
    out, seen = np.zeros((50, 16), np.float32), np.zeros(1, np.int32)
    tn.load_ir(PATH).every_tile_op.over(1)(a, b, out, seen)
    total = a.astype(np.float32) @ b
    halves = np.hstack((np.sort(total[:, :8]), total[:, 8:].cumsum(axis=1)))
    np.testing.assert_array_equal(out, halves[:, np.arange(16) ^ 1] + total[:, :1] - total.max())
    assert seen[0] == sum(range(128))
