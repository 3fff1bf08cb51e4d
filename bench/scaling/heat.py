"""The peer of the scaling benchmark: `heat` in NumPy with mpi4py, on rows of a periodic grid.

It takes a JSON list of block shapes, and rank 0 prints a list of seconds a step.
"""

import json
import sys

import numpy as np
from mpi4py import MPI

ROUNDS = 3
world = MPI.COMM_WORLD
above, below = (world.rank - 1) % world.size, (world.rank + 1) % world.size


def step(u, out, scratch):
    """Both grids have a ghost cell on every side. No array is allocated."""
    world.Sendrecv(u[1], above, recvbuf=u[-1], source=below)
    world.Sendrecv(u[-2], below, recvbuf=u[0], source=above)
    u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
    centre, total = u[1:-1, 1:-1], out[1:-1, 1:-1]
    np.add(u[:-2, 1:-1], u[2:, 1:-1], out=total)
    total += u[1:-1, :-2]
    total += u[1:-1, 2:]
    total -= np.multiply(centre, 4, out=scratch)
    total *= 0.2
    total += centre


def measure(rows, columns):
    """The median time on the slowest rank, after a step that touches every page."""
    u = np.random.default_rng(1).random((rows + 2, columns + 2), "f4")
    out, scratch = np.zeros_like(u), np.empty((rows, columns), "f4")
    times = []
    for _ in range(1 + ROUNDS):
        world.Barrier()
        start = MPI.Wtime()
        step(u, out, scratch)
        times.append(world.allreduce(MPI.Wtime() - start, MPI.MAX))
        u, out = out, u
    return float(np.median(times[1:]))


timings = [measure(*block) for block in json.loads(sys.argv[1])]
if world.rank == 0:
    print(json.dumps(timings))
