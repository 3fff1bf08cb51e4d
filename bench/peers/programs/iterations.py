"""Recurrences over rows, and iterations under a mask."""

import math

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import F, field, field64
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


@program
def seam_costs(X: Library, rows: int, columns: int) -> Program:
    @X.step
    def step(previous: Array, energy: Array) -> Arrays:
        left = X.xp.concatenate([previous[:1], previous[:-1]])
        right = X.xp.concatenate([previous[1:], previous[-1:]])
        return (energy + X.xp.minimum(X.xp.minimum(left, previous), right),)

    def run(energy: Array) -> Arrays:
        return X.scan(step, (X.zeros(columns),), (energy,))

    return run, [X.put(field((rows, columns), 1))]


@program
def kepler(X: Library, n: int, iterations: int) -> Program:
    @X.step
    def step(anomaly: Array, mean: Array, eccentricity: Array) -> Array:
        residual = anomaly - eccentricity * X.xp.sin(anomaly) - mean
        active = X.xp.abs(residual) > 1e-12
        return X.xp.where(active, anomaly - residual / (1.0 - eccentricity * X.xp.cos(anomaly)), anomaly)

    @X.step
    def radius(anomaly: Array, eccentricity: Array) -> Array:
        return 1.0 - eccentricity * X.xp.cos(anomaly)

    def run(mean: Array, eccentricity: Array) -> Arrays:
        anomaly = X.loop(iterations, lambda _, a: step(a, mean, eccentricity), X.xp.full_like(mean, math.pi))
        return anomaly, radius(anomaly, eccentricity)

    return run, [X.put(field64((n,), 1, 0.1, 6.0)), X.put(field64((n,), 2, 0.0, 0.9))]
