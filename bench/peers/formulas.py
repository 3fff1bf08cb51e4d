"""The workloads of src/formulas.rs, for the peers."""

import math
from typing import Any

from libraries import Array, Arrays

# The library's array module, and the two functions that not all of them keep there. peers.py sets them.
xp: Any = None
erf: Any = None
sorted_copy: Any = None


def copy(a: Array) -> Array:
    return xp.abs(a)  # The inputs are positive, and a compiler would drop `a * 1.0`.


def chain(a: Array, b: Array, c: Array) -> Array:
    return a * b + 2.0 * c - xp.sqrt(xp.abs(a - b)) / (c + 1.0)


def black_scholes(spot: Array, strike: Array, years: Array) -> Arrays:
    rate, vol = 0.02, 0.3
    spread = vol * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * vol * vol) * years) / spread
    n1, n2 = (0.5 + 0.5 * erf(d / math.sqrt(2)) for d in (d1, d1 - spread))
    present = strike * xp.exp(-rate * years)
    return spot * n1 - present * n2, present * (1.0 - n2) - spot * (1.0 - n1)


def distance(a: Array, b: Array) -> Array:
    return xp.sqrt(((a - b) * (a - b)).sum())


def column_sum(a: Array) -> Array:
    return a.sum(0)


def softmax(a: Array) -> Array:
    e = xp.exp(a - xp.amax(a, 1)[:, None])
    return e / e.sum(1)[:, None]


def layer_norm(a: Array, gain: Array, bias: Array) -> Array:
    centred = a - a.mean(1)[:, None]
    return centred / xp.sqrt((centred * centred).mean(1)[:, None] + 1e-5) * gain + bias


def transpose_add(a: Array, b: Array) -> Array:
    return a + b.T


def neighbours(u: Array) -> Array:
    return xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)


def heat(u: Array) -> Array:
    return u + 0.2 * (neighbours(u) - 4.0 * u)


def cg_step(x: Array, r: Array, p: Array) -> Arrays:
    q = 4.1 * p - neighbours(p)
    rr = (r * r).sum()
    alpha = rr / (p * q).sum()
    r = r - alpha * q
    return x + alpha * p, r, r + (r * r).sum() / rr * p


def nbody(x: Array, y: Array, z: Array, mass: Array) -> Arrays:
    dx, dy, dz = x[None] - x[:, None], y[None] - y[:, None], z[None] - z[:, None]
    r2 = dx * dx + dy * dy + dz * dz + 1e-3
    pull = mass[None] / (r2 * xp.sqrt(r2))
    return (dx * pull).sum(1), (dy * pull).sum(1), (dz * pull).sum(1)


def nearest_centre(points: Array, centres: Array) -> Array:
    d = points[:, None] - centres[None]
    return (d * d).sum(2).argmin(1)


def tiny(a: Array, b: Array) -> Array:
    return xp.tanh(a * 0.99 + b) - a * b


def matmul(a: Array, b: Array) -> Array:
    return a @ b


def matmul_f16(a: Array, b: Array) -> Array:
    return a @ b


def cumsum(a: Array) -> Array:
    return a.cumsum(0)


def sort(a: Array) -> Array:
    return sorted_copy(a)


def fft(a: Array) -> Array:
    return xp.fft.rfft(a)
