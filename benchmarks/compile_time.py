"""Times compiling. `growth` needs no GPU; the rest need one, with torch, Triton and numba-cuda.

python benchmarks/compile_time.py [tensor] [growth] [warm] [fresh] [--dry-run]

A dry run of `tensor` or `warm` compiles for the simulator, with no peer.
"""

import itertools
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

FOLDER = tempfile.TemporaryDirectory()
CACHES = {name: f"{FOLDER.name}/{name}" for name in ("TENORITE_CACHE_DIR", "TRITON_CACHE_DIR")}
os.environ |= {**CACHES, "CUDA_CACHE_DISABLE": "1"}
IS_DRY = "--dry-run" in sys.argv
SMALL_BAR, TILE_BAR, THREAD_BAR = 0.6, 1, 2
"""The most that each kind of kernel should take, as a multiple of Triton's time."""

OURS = """
import tenorite as tn

@tn.kernel
def work(a, b, out):
    i = tn.global_idx.x
    if i < len(out):
        out[i] = a[i] * {0} + b[i]

def launch(a, b, out):
    work[4, 256](a, b, out)
"""

TRITON = """
import triton
import triton.language as tl

@triton.jit
def work(a, b, out, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    inside = i < n
    tl.store(out + i, tl.load(a + i, inside) * {0} + tl.load(b + i, inside), inside)

def launch(a, b, out):
    work[(4,)](a, b, out, len(out))
"""

NUMBA = """
import numpy
numpy.row_stack = numpy.vstack  # which numba-cuda still uses
from numba import cuda

@cuda.jit
def work(a, b, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = a[i] * {0} + b[i]

def launch(a, b, out):
    work[4, 256](a, b, out)
"""

PROCESS = """
import time
start = time.perf_counter()
{}
import numpy as np
a, out = np.ones(1024, np.float32), np.zeros(1024, np.float32)
launch(a, a, out)
assert (out == 4).all()
print(time.perf_counter() - start)
"""


def write_program(text):
    """Write `text` to a file in a new folder, and return its path."""
    (path := Path(tempfile.mkdtemp(dir=FOLDER.name), "program.py")).write_text(text)
    return str(path)


def compared(ours, triton, bar):
    """Describe our time in seconds beside Triton's, which a dry run does not have."""
    if triton is None:
        return f"{1e3 * ours:.1f} ms"
    verdict = f"bar {bar}" + ", MISSED" * (ours > bar * triton)
    return f"{1e3 * ours:.1f} ms; Triton {1e3 * triton:.1f}; {ours / triton:.2f} ({verdict})"


def tensor_core_job(name):
    """Time a tile kernel, Triton's, and then the thread-level kernel of tn.ops, in one process."""
    import torch

    import tenorite as tn
    from benchmarks import workers
    from benchmarks.tiles import jobs

    *_, figures = jobs.compile_time(f"compile-{name}", jobs.Settings(not IS_DRY, False, IS_DRY, 0))
    os.environ |= CACHES
    times = {who: timed["seconds"] for who, timed in figures["timed"].items()}
    triton = times.get("Triton")
    lines = [f"{name}, tile kernel: {compared(times['ours'], triton, TILE_BAR)}"]
    shape = {"matmul": (128, 128) if IS_DRY else (4096, 4096), "attention": (1, 1, 128, 128)}[name]
    for which, dtype in ("first", torch.float16), ("second", torch.bfloat16):
        x = torch.ones(shape, dtype=dtype, device="cpu" if IS_DRY else "cuda")
        workers.finish(x)
        start = time.perf_counter()
        result = tn.ops.matmul(x, x) if name == "matmul" else tn.ops.attention(x, x, x)
        workers.finish(result)
        seconds = time.perf_counter() - start
        assert (result == (len(x) if name == "matmul" else 1)).all()
        lines.append(f"{name}, tn.ops' {which} dtype: {compared(seconds, triton, THREAD_BAR)}")
    yield lines


def tensor():
    """Time new tensor-core kernels in warm processes. It forks, so it must precede `warm`."""
    from benchmarks.tiles import jobs
    from benchmarks.workers import Worker

    if not IS_DRY:
        jobs.load_triton()
    deadline = time.monotonic() + (300 if IS_DRY else 40)
    workers = [Worker(name, tensor_core_job(name)) for name in ("matmul", "attention")]
    for worker in workers:
        print(*worker.receive(deadline) or (), sep="\n", flush=True)
        worker.kill()


def warm():
    """Time a kernel that no cache has seen, in a process that has compiled others."""
    import torch

    import tenorite as tn

    tn.use_device("sim" if IS_DRY else "gpu")
    a = torch.ones(1024, device="cpu" if IS_DRY else "cuda")
    times = {OURS: []} if IS_DRY else {OURS: [], TRITON: []}
    for factor in range(2, 7 if IS_DRY else 65):
        for text, timings in times.items():
            path, out = write_program(text.format(f"{factor}.5")), torch.zeros_like(a)
            start = time.perf_counter()
            runpy.run_path(path)["launch"](a, a, out)
            result = out[-1].item()
            timings.append(time.perf_counter() - start)
            assert result == factor + 1.5
    medians = {text: statistics.median(samples[3:]) for text, samples in times.items()}
    summary = compared(medians[OURS], medians.get(TRITON), SMALL_BAR)
    print(f"a new kernel, source to result: {summary}")


def fresh():
    """Time a fresh process, from its first import to its first result."""

    def seconds(path, cache):
        paths = os.pathsep.join(sys.path)
        environment = os.environ | {"PYTHONPATH": paths, "TENORITE_CACHE_DIR": cache}
        # Every package has its bytecode, as it does once pip has installed it.
        environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{FOLDER.name}/pyc"}
        command = [sys.executable, "-W", "ignore", path]
        return float(subprocess.check_output(command, env=environment))

    ours, numba = (write_program(PROCESS.format(text.format(3))) for text in (OURS, NUMBA))
    rounds = []
    for _ in range(6):  # the first fills Python's own cache of bytecode
        cache = tempfile.mkdtemp(dir=FOLDER.name)
        rounds.append([seconds(path, cache) for path in (ours, ours, numba)])
    empty, full, peer = (
        1e3 * statistics.median(samples[1:]) for samples in zip(*rounds, strict=True)
    )
    print(f"a fresh process: numba-cuda {peer:.0f} ms")
    print(f"  ours, empty cache: {empty:.0f} ms; {empty / peer:.2f}")
    print(f"  ours, full cache: {full:.0f} ms; {full / peer:.2f}")


def statements(count):
    """Return the lines of a kernel that has `count` statements."""
    body = (
        f"    x = x * a[i + {k}] + b[i, {k % 7}] if x < {k} else x - a[i]" for k in range(count)
    )
    return ["def work(a, b):", "    i, x = tn.global_idx.x, a[0]", *body, "    a[i] = x"]


def helpers(count):
    """Return the lines of a kernel that calls `count` helpers."""
    lines = []
    for k in range(count):
        lines += f"def step{k}(a, x):", "    for j in range(len(a)):", f"        if a[j] > {k}:"
        lines += f"            x = x * 0.5 + a[j - {k}]", "    return x"
    calls = (f"    x = step{k}(a, x)" for k in range(count))
    return [*lines, "def work(a, b):", "    x = a[0]", *calls, "    b[0, 0] = x"]


def growth():
    """Show how the time from source to PTX grows with the size of a kernel."""
    import numpy as np

    import tenorite as tn

    def seconds(lines, salt):
        start = time.perf_counter()
        work = tn.from_source("\n".join([f"import tenorite as tn  # {salt}", *lines])).work
        tn.compile(work, (np.zeros(8, tn.f32), np.zeros((8, 8), tn.f32)), arch="sm_90")
        return time.perf_counter() - start

    seconds(statements(1), 0)
    for program, counts in ((statements, (10, 100, 1000)), (helpers, (4, 40, 400))):
        times = [min(seconds(program(n), salt) for salt in range(3)) for n in counts]
        listed = ", ".join(
            f"{n}: {1e3 * elapsed:.0f} ms" for n, elapsed in zip(counts, times, strict=True)
        )
        ratios = " and ".join(f"{b / a:.1f}" for a, b in itertools.pairwise(times))
        print(f"{program.__name__}, {listed}; ten times as many take {ratios} times as long")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tensor, growth, warm, fresh)}
    names = [word for word in sys.argv[1:] if word != "--dry-run"] or parts
    for name in sorted(names, key=[*parts].index):
        parts[name]()
