"""Measures memory over a million launches and 100,000 allocations. Needs Linux, a GPU and torch.

python benchmarks/leaks.py [WORD]   # only the loops with that word in their name

A loop that grows runs again, up to five times: a leak goes on growing, but a heap settles.
"""

import gc
import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = str(ROOT), str(ROOT / "examples")

import torch
from vecadd import vecadd

import tenorite as tn


def memory_in_use():
    """Return the process's resident bytes, Python's allocated blocks, and the GPU's used bytes."""
    gc.collect()
    tn.release_memory()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    free, total = torch.cuda.mem_get_info()
    return pages * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks(), total - free


def main():
    arrays = [tn.zeros(1024, tn.f32) for _ in range(3)]
    tensors = [torch.zeros(1024, device="cuda") for _ in range(3)]
    streams = [tn.Stream() for _ in range(3)]

    def allocate(k):
        vecadd[4, 256](*arrays[:2], tn.empty(1024, tn.f32))

    def allocate_across_streams(k):
        a = tn.zeros(1 + k % 1024, tn.f32, stream=streams[k % 3])
        with streams[k % 2]:
            vecadd.over(len(a))(a, arrays[0], a)

    def export(k):
        torch.from_dlpack(tn.empty(1024, tn.f32))

    loops = {
        "launches, device arrays": (10**6, lambda k: vecadd[4, 256](*arrays)),
        "launches, torch tensors": (10**6, lambda k: vecadd[4, 256](*tensors)),
        "allocations, each launched on": (10**5, allocate),
        "allocations, across streams": (10**5, allocate_across_streams),
        "allocations, exported": (10**5, export),
    }
    print(f"{torch.cuda.get_device_name()}, growth after a warm-up of a tenth as many")
    print(f"{'':<40}{'host KB':>8}{'blocks':>8}{'GPU KB':>8}{'µs each':>9}")
    for name, (count, step) in loops.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        for k in range(count // 10):
            step(k)
        for _ in range(5):
            before, start = memory_in_use(), time.perf_counter()
            for k in range(count):
                step(k)
            mean_us = (time.perf_counter() - start) / count * 1e6
            host, blocks, gpu = (
                now - then for now, then in zip(memory_in_use(), before, strict=True)
            )
            print(f"{count:>9,} {name:<30}{host // 1024:8}{blocks:8}{gpu // 1024:8}{mean_us:9.1f}")
            if max(host, gpu) < count:  # under a byte for each iteration
                break


if __name__ == "__main__":
    main()
