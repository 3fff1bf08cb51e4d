"""Recurrences over rows, and iterations under a mask."""

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import F, field
from .registry import Program, program


@program
def thomas(X: Library, levels: int, columns: int) -> Program:
    @X.step
    def down(cp: Array, dp: Array, a: Array, b: Array, c: Array, d: Array) -> Arrays:
        pivot = b - a * cp
        return c / pivot, (d - a * dp) / pivot

    @X.step
    def up(x: Array, cp: Array, dp: Array) -> Arrays:
        return (dp - cp * x,)

    def run(a: Array, b: Array, c: Array, d: Array) -> Arrays:
        cp, dp = X.scan(down, (X.zeros(columns), X.zeros(columns)), (a, b, c, d))
        return X.scan(up, (X.zeros(columns),), (cp, dp), reverse=True)

    return run, [X.put(field((levels, columns), seed, low)) for seed, low in ((1, -1.0), (2, 2.5), (3, -1.0), (4, 0.0))]


@program
def mandelbrot(X: Library, n: int, iterations: int) -> Program:
    @X.step
    def step(zr: Array, zi: Array, count: Array, cr: Array, ci: Array) -> Arrays:
        r2, i2 = zr * zr, zi * zi
        alive = r2 + i2 < 4.0
        return X.xp.where(alive, r2 - i2 + cr, zr), X.xp.where(alive, 2.0 * zr * zi + ci, zi), count + alive

    def run(cr: Array, ci: Array) -> Arrays:
        return X.loop(iterations, lambda _, s: step(*s, cr, ci), (X.zeros(n, n), X.zeros(n, n), X.zeros(n, n)))[2:]

    ramp = np.arange(n, dtype=F) / F(n)
    return run, [X.put((F(-2.25) + F(3) * ramp).reshape(1, n)), X.put((F(-1.25) + F(2.5) * ramp).reshape(n, 1))]
