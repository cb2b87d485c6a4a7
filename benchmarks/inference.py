"""Times how compiling grows with the number of facts that type inference has to learn.

python benchmarks/inference.py [KIND...]

It needs no GPU. Most kernels have 4 or 32 of something, so a ratio of 8 is linear growth.
"""

import os
import sys
import textwrap
import time
from functools import partial
from itertools import pairwise

import numpy as np

import tenorite as tn

TALLY = """
@dataclass
class Tally{i}:
    total: object = 0

    def add(self, value):
        self.total += value
"""
SQUARE = """
@dataclass
class Square{i}:
    side: object
    area: object = field(init=False)

    def __post_init__(self):
        self.area = self.side
        self.area *= self.side
"""
COUNTER = """
c{i} = 0
def bump{i}():
    nonlocal c{i}
    c{i} += a[0]
bump{i}()
a[0] = c{i}
"""

KINDS = {
    "instances": ("", "t{i} = Tally(n)\nt{i}.add({i})\na[0] += t{i}.total"),
    "classes": (TALLY, "t{i} = Tally{i}()\nt{i}.add(n)\na[0] += t{i}.total"),
    "constructors": (SQUARE, "a[0] += Square{i}(n).area"),
    "nonlocals": ("", COUNTER),
    "fields": ("", "t{i} = Tally()\nt{i}.add(a[0])\na[0] = t{i}.total"),
    "chained fields": ("", "t{i} = Tally()\nt{i}.total = last.total + a[0]\nlast = t{i}"),
    "tested fields": ("", "t{i} = Tally()\nwhile t{i}.total < 3:\n    t{i}.add(1)\na[0] += 1"),
    "instances that meet": ("", "t{i} = Tally(n) if n else Tally(0.5)\nt{i}.add(1)"),
    "instances from helpers": (
        "def make{i}(x):\n    t = Tally()\n    t.add(x)\n    return t",
        "a[0] += make{i}(n).total",
    ),
    "recursive helpers": (
        "def f{i}(k, x) -> int:\n    return x * f{i}(k - 1, x) if k > 0 else 1",
        "a[0] += f{i}(2, n)",
    ),
    "mutual recursion": (
        "def f{i}(k) -> int:\n    return g{i}(k - 1) if k > 0 else 1\n"
        "def g{i}(k) -> int:\n    return f{i}(k) + 1",
        "a[0] += f{i}(n) + g{i}(n)",
    ),
    "loops": ("", "s{i} = 0\nfor _ in range(n):\n    s{i} += 0.5\na[0] += s{i}"),
}
"""For each kind, the text to repeat before the kernel and the text to repeat in it."""


def repeated(kind: str, count: int) -> str:
    """Return the source of a kernel `k(a, n)` with `count` things of one kind."""
    outside, inside = ("\n".join(text.format(i=i) for i in range(count)) for text in KINDS[kind])
    body = textwrap.indent(f"last = Tally()\n{inside}\na[0] += last.total", "    ")
    header = "from dataclasses import dataclass, field" + TALLY.format(i="")
    return f"{header}\n{outside}\ndef k(a, n):\n{body}\n"


def nested_loops(depth: int) -> str:
    """Return a nest in which each loop widens a variable that the innermost reads."""
    body = "a[0] += " + " + ".join(f"s{level}" for level in range(depth))
    for level in reversed(range(depth)):
        inner = textwrap.indent(f"{body}\ns{level} += 0.5", "    ")
        body = f"s{level} = 0\nfor _ in range(n):\n{inner}"
    return f"def k(a, n):\n{textwrap.indent(body, '    ')}\n"


def delay_line(length: int) -> str:
    """Return a loop in which a wider type passes backwards through a chain of copies."""
    names = [f"x{index}" for index in range(length)]
    shifts = "".join(f"        {new} = {old}\n" for new, old in pairwise([*names, "a[0]"]))
    start = f"{' = '.join(names)} = 0"
    return f"def k(a, n):\n    {start}\n    for _ in range(n):\n{shifts}    a[0] += x0\n"


def seconds(source: str) -> float:
    """Return the CPU time of this process for one compile, which leaves out LLVM's worker."""
    kernel = tn.from_source(source).k
    start = time.process_time()
    tn.compile(kernel, [np.zeros(1), 3])
    return time.process_time() - start


def main() -> None:
    os.environ["TENORITE_CACHE_MB"] = "0"
    seconds(repeated("instances", 1))  # loads the compiler
    sources = {kind: partial(repeated, kind) for kind in KINDS}
    sources |= {"delay line": delay_line, "nested loops": nested_loops}
    for kind in sys.argv[1:] or sources:
        sizes = (3, 12) if kind == "nested loops" else (4, 32)  # Python nests at most 20 loops
        small, large = (seconds(sources[kind](size)) for size in sizes)
        times = f"{sizes[0]}: {small:5.2f} s   {sizes[1]}: {large:5.2f} s"
        print(f"{kind:24} {times}   ratio {large / small:5.1f}", flush=True)


if __name__ == "__main__":
    main()
