"""One step of molecular dynamics in a periodic box."""

import numpy as np
from numba import cuda

SMALL, LARGE = 5, 26
SPACING, CUTOFF, DT = 1.2, 2.5, 1e-2


@cuda.jit(device=True)
def nearest_image(d, box):
    return d - box * round(d / box)


@cuda.jit
def forces(pos, force, energy, box):
    i = cuda.grid(1)
    if i >= len(pos):
        return
    fx, fy, fz, e = 0, 0, 0, 0
    for j in range(len(pos)):
        if i == j:
            continue
        dx = nearest_image(pos[i, 0] - pos[j, 0], box)
        dy = nearest_image(pos[i, 1] - pos[j, 1], box)
        dz = nearest_image(pos[i, 2] - pos[j, 2], box)
        r2 = dx**2 + dy**2 + dz**2
        if r2 < CUTOFF**2:
            inverse6 = r2**-3
            size = 24 * inverse6 * (2 * inverse6 - 1) / r2
            fx, fy, fz = fx + size * dx, fy + size * dy, fz + size * dz
            e += 2 * inverse6 * (inverse6 - 1)
    force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz
    cuda.atomic.add(energy, 0, e)


@cuda.jit
def move(pos, force, box):
    i = cuda.grid(1)
    if i < len(pos):
        for k in range(3):
            pos[i, k] = (pos[i, k] + DT * force[i, k]) % box


def start(n):
    lattice = np.indices((n, n, n)).reshape(3, -1).T
    return np.ascontiguousarray(
        SPACING * lattice + 0.1 * np.random.default_rng(0).random((n**3, 3))
    )


def run(n):
    pos, energy = cuda.to_device(start(n)), np.zeros(1)
    force, blocks = cuda.device_array_like(pos), (n**3 + 63) // 64
    forces[blocks, 64](pos, force, energy, n * SPACING)
    move[blocks, 64](pos, force, n * SPACING)
    return [pos.copy_to_host(), energy]


def reference(n):
    pos, box = start(n), n * SPACING
    d = pos[:, None] - pos
    d -= box * np.rint(d / box)
    r2 = (d**2).sum(-1) + np.diag(np.full(n**3, np.inf))
    inverse6 = np.where(r2 < CUTOFF**2, r2**-3, 0)
    force = (d * (24 * inverse6 * (2 * inverse6 - 1) / r2)[..., None]).sum(1)
    return [(pos + DT * force) % box, np.array([(2 * inverse6 * (inverse6 - 1)).sum()])]
