"""Fluids, whose steps have several stages."""

import numpy as np

from libraries import Array, Arrays, Library, S

from .inputs import F, field, field64
from .registry import Program, program


@program
def lbm_d2q9(X: Library, ny: int, nx: int, steps: int) -> Program:
    CX, CY = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)

    @X.step
    def step(f: Array, cx: Array, cy: Array, w: Array, solid: Array, opposite: Array) -> Array:
        rho = f.sum(0)
        ux, uy = (f * cx).sum(0) / rho, (f * cy).sum(0) / rho
        cu = 3.0 * (cx * ux + cy * uy)
        equilibrium = w * rho * (1.0 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        out = X.xp.where(solid, X.take(f, opposite), f - 1.25 * (f - equilibrium))
        return X.xp.stack([X.xp.roll(out[i], (CY[i], CX[i]), (0, 1)) for i in range(9)])

    def run(f: Array, *constants: Array) -> Arrays:
        return [X.loop(steps, lambda _, f: step(f, *constants), f)]

    cx, cy, w = (np.array(c, F).reshape(9, 1, 1) for c in (CX, CY, (16, 4, 4, 4, 4, 1, 1, 1, 1)))
    w = w / F(36)
    solid = (np.arange(ny)[:, None] - ny // 2) ** 2 + (np.arange(nx) - nx // 4) ** 2 < (ny // 8) ** 2
    f = w * (field((9, ny, nx), 1, 1.0, 0.01) + F(0.15) * cx)
    return run, [X.put(a) for a in (f, cx, cy, w, solid)] + [X.indices(np.array([0, 3, 4, 1, 2, 7, 8, 5, 6]))]


@program
def cavity_flow(X: Library, n: int, steps: int, sweeps: int) -> Program:
    viscosity, lid = 0.1, 0.1

    def star(a: Array) -> Arrays:
        return a[1:-1, 1:-1], a[1:-1, 2:], a[1:-1, :-2], a[2:, 1:-1], a[:-2, 1:-1]

    def gradient(a: Array) -> Arrays:
        _, east, west, north, south = star(a)
        return 0.5 * (east - west), 0.5 * (north - south)

    def moved(a: Array, u: Array, v: Array, push: Array) -> Array:
        centre, east, west, north, south = star(a)
        carried = u[1:-1, 1:-1] * (centre - west) + v[1:-1, 1:-1] * (centre - south)
        return centre - carried - push + viscosity * (east + west + north + south - 4.0 * centre)

    def set_walls(a: Array, lid: float) -> Array:
        a = X.set(a, 0, 0.0)
        a = X.set(a, S[:, 0], 0.0)
        a = X.set(a, S[:, -1], 0.0)
        return X.set(a, -1, lid)

    @X.step
    def pressure_source(u: Array, v: Array) -> Array:
        (ux, uy), (vx, vy) = gradient(u), gradient(v)
        return ux + vy - ux * ux - 2.0 * uy * vx - vy * vy

    @X.step
    def sweep(p: Array, source: Array) -> Array:
        _, east, west, north, south = star(p)
        p = X.set(p, S[1:-1, 1:-1], 0.25 * (east + west + north + south - source))
        p = X.set(p, S[:, -1], p[:, -2])
        p = X.set(p, 0, p[1])
        p = X.set(p, S[:, 0], p[:, 1])
        return X.set(p, -1, 0.0)

    @X.step
    def move(u: Array, v: Array, p: Array) -> Arrays:
        px, py = gradient(p)
        next_u, next_v = moved(u, u, v, px), moved(v, u, v, py)
        u, v = X.set(u, S[1:-1, 1:-1], next_u), X.set(v, S[1:-1, 1:-1], next_v)
        return set_walls(u, lid), set_walls(v, 0.0)

    def step(u: Array, v: Array, p: Array) -> Arrays:
        source = pressure_source(u, v)
        p = X.loop(sweeps, lambda _, p: sweep(p, source), p)
        return *move(u, v, p), p

    def run(u: Array, v: Array) -> Arrays:
        return X.loop(steps, lambda _, s: step(*s), (X.copy(u), X.copy(v), X.xp.zeros_like(u)))

    return run, [X.put(field64((n, n), seed, -0.01, 0.02)) for seed in (1, 2)]


@program
def shallow_water(X: Library, n: int, steps: int) -> Program:
    gravity, dt = 9.8, 0.02

    def fluxes(h: Array, along: Array, across: Array) -> Arrays:
        return along * along / h + 0.5 * gravity * h * h, along * across / h

    def half_x(q: Array, flux: Array) -> Array:
        return 0.5 * (q[1:, 1:-1] + q[:-1, 1:-1]) - 0.5 * dt * (flux[1:, 1:-1] - flux[:-1, 1:-1])

    def half_y(q: Array, flux: Array) -> Array:
        return 0.5 * (q[1:-1, 1:] + q[1:-1, :-1]) - 0.5 * dt * (flux[1:-1, 1:] - flux[1:-1, :-1])

    def advance(q: Array, x: Array, y: Array) -> Array:
        return X.add(q, S[1:-1, 1:-1], -dt * (x[1:] - x[:-1] + y[:, 1:] - y[:, :-1]))

    def reflect(q: Array, x_sign: float, y_sign: float) -> Array:
        q = X.set(q, 0, x_sign * q[1])
        q = X.set(q, -1, x_sign * q[-2])
        q = X.set(q, S[:, 0], y_sign * q[:, 1])
        return X.set(q, S[:, -1], y_sign * q[:, -2])

    @X.step
    def step(h: Array, u: Array, v: Array) -> Arrays:
        h, u, v = reflect(h, 1.0, 1.0), reflect(u, -1.0, 1.0), reflect(v, 1.0, -1.0)
        (uu, uv), (vv, vu) = fluxes(h, u, v), fluxes(h, v, u)
        hx, ux, vx = half_x(h, u), half_x(u, uu), half_x(v, uv)
        hy, uy, vy = half_y(h, v), half_y(u, vu), half_y(v, vv)
        (uu, uv), (vv, vu) = fluxes(hx, ux, vx), fluxes(hy, vy, uy)
        return advance(h, ux, vy), advance(u, uu, vu), advance(v, uv, vv)

    def run(h: Array) -> Arrays:
        return X.loop(steps, lambda _, s: step(*s), (X.copy(h), X.xp.zeros_like(h), X.xp.zeros_like(h)))

    return run, [X.put(field64((n, n), 1, 1.0, 0.1))]
