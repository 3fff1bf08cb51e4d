"""Stencils on grids."""

from libraries import Array, Arrays, Library, S

from .inputs import field
from .registry import Program, program


@program
def jacobi_2d(X: Library, n: int, steps: int) -> Program:
    def average(a: Array) -> Array:
        return 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])

    @X.step
    def step(a: Array, b: Array) -> Arrays:
        b = X.set(b, S[1:-1, 1:-1], average(a))
        return X.set(a, S[1:-1, 1:-1], average(b)), b

    def run(a: Array, b: Array) -> Arrays:
        return X.loop(steps, lambda _, s: step(*s), (X.copy(a), X.copy(b)))[:1]

    return run, [X.put(field((n, n), seed)) for seed in (1, 2)]


@program
def fdtd_2d(X: Library, n: int, steps: int) -> Program:
    @X.step
    def step(drive: Array, ex: Array, ey: Array, hz: Array) -> Arrays:
        ey = X.set(ey, 0, drive)
        ey = X.add(ey, S[1:], -0.5 * (hz[1:] - hz[:-1]))
        ex = X.add(ex, S[:, 1:], -0.5 * (hz[:, 1:] - hz[:, :-1]))
        hz = X.add(hz, S[:-1, :-1], -0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]))
        return ex, ey, hz

    def run(ex: Array, ey: Array, hz: Array, source: Array) -> Arrays:
        return X.loop(steps, lambda t, s: step(source[t], *s), (X.copy(ex), X.copy(ey), X.copy(hz)))

    return run, [X.put(field((n, n), seed)) for seed in (1, 2, 3)] + [X.put(field((steps,), 4))]


@program
def heat_3d(X: Library, n: int, steps: int) -> Program:
    @X.step
    def step(u: Array) -> Array:
        centre = u[1:-1, 1:-1, 1:-1]
        neighbours = (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
        )
        u = X.set(u, S[1:-1, 1:-1, 1:-1], centre + 0.125 * (neighbours - 6.0 * centre))
        u = X.set(u, 0, 1.0)
        u = X.set(u, -1, 0.0)
        u = X.set(u, S[:, 0], u[:, 1])
        u = X.set(u, S[:, -1], u[:, -2])
        u = X.set(u, S[:, :, 0], u[:, :, 1])
        return X.set(u, S[:, :, -1], u[:, :, -2])

    def run(u: Array) -> Arrays:
        return [X.loop(steps, lambda _, u: step(u), X.copy(u))]

    return run, [X.put(field((n, n, n), 1, -1.0, 2.0))]
