"""Boris's push of particles through a magnetic field. Each is a record."""

import numpy as np
from numba import cuda

SMALL, LARGE = 50, 2_000_000
PARTICLE = np.dtype([("x", "f8", 3), ("v", "f8", 3), ("charge", "f4"), ("turns", "i4")], align=True)
DT, STEPS = 0.05, 30


@cuda.jit(device=True)
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@cuda.jit
def push(particles, field):
    i = cuda.grid(1)
    if i >= particles.size:
        return
    p = particles[i]
    half = 0.5 * DT * p.charge
    t = (half * field[0], half * field[1], half * field[2])
    scale = 2 / (1 + t[0] ** 2 + t[1] ** 2 + t[2] ** 2)
    for _ in range(STEPS):
        first = cross(p.v, t)
        second = cross((p.v[0] + first[0], p.v[1] + first[1], p.v[2] + first[2]), t)
        before = p["v"][0]
        for k in range(3):
            p.v[k] += scale * second[k]
            p.x[k] += DT * p.v[k]
        if before * p.v[0] < 0:
            p.turns += 1


def start(n):
    particles, random = np.zeros(n, PARTICLE), np.random.default_rng(0)
    particles["v"], particles["charge"] = random.standard_normal((n, 3)), random.uniform(-3, 3, n)
    return particles


def run(n):
    particles = cuda.to_device(start(n))
    push[(n + 127) // 128, 128](particles, (0.3, 0.2, 2.0))
    result = particles.copy_to_host()
    return [result["x"], result["turns"]]


def reference(n):
    p = start(n)
    t = 0.5 * DT * p["charge"][:, None].astype(float) * [0.3, 0.2, 2.0]
    for _ in range(STEPS):
        v = p["v"] + np.cross(p["v"] + np.cross(p["v"], t), t) * 2 / (1 + (t**2).sum(1))[:, None]
        p["turns"] += v[:, 0] * p["v"][:, 0] < 0
        p["v"], p["x"] = v, p["x"] + DT * v
    return [p["x"], p["turns"]]
