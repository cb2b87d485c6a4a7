"""A stencil over a Dask array, on a `dask.distributed` cluster.

    python dask_stencil.py [SCHEDULER_ADDRESS]

With no address it starts a local cluster. Workers need Tenorite, but not this file: the kernel
travels with its source, and each worker compiles it for its own GPU, or else for the simulator.
"""

import sys

import dask.array as da
import numpy as np
from dask.distributed import Client

import tenorite as tn


@tn.kernel
def smooth(field: tn.Array2[tn.f32], out: tn.Array2[tn.f32]):
    i, j = tn.global_idx.y + 1, tn.global_idx.x + 1
    if i < field.shape[0] - 1 and j < field.shape[1] - 1:
        out[i, j] = (field[i - 1, j] + field[i + 1, j] + field[i, j - 1] + field[i, j + 1]) / 4


def smooth_chunk(chunk):
    """A chunk comes with a border of its neighbours' cells, which Dask trims afterwards."""
    out = np.zeros_like(chunk)
    smooth.over(chunk.shape[1], chunk.shape[0])(chunk, out)
    return out


def connect(address=None):
    if address:
        return Client(address)
    return Client(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    field = np.random.default_rng(0).random((256, 384), np.float32)
    chunks = da.from_array(field, chunks=128)
    smoothed = chunks.map_overlap(smooth_chunk, depth=1, boundary="periodic", meta=field[:0, :0])
    with connect(*sys.argv[1:]):
        result = smoothed.compute()
    expected = sum(np.roll(field, step, axis) for step in (1, -1) for axis in (0, 1)) / 4
    np.testing.assert_allclose(result, expected, rtol=1e-6)
    print(f"smooth over {chunks.npartitions} chunks matches NumPy")
