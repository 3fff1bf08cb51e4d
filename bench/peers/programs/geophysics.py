"""Waves in rock, smoke in air and water in the ground."""

import numpy as np

from libraries import Array, Arrays, Library, S

from .inputs import field, field64
from .registry import Program, program


@program
def seismic_shot(X: Library, n: int, steps: int) -> Program:
    @X.step
    def step(before: Array, now: Array, kick: Array, stiffness: Array, mur: Array) -> Array:
        centre = now[1:-1, 1:-1]
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4.0 * centre
        after = X.set(X.xp.zeros_like(now), S[1:-1, 1:-1], 2.0 * centre - before[1:-1, 1:-1] + stiffness * laplacian)
        after = X.set(after, S[4, n // 2], after[4, n // 2] + kick)
        after = X.set(after, S[:, 0], now[:, 1] + mur[:, 0] * (after[:, 1] - now[:, 0]))
        after = X.set(after, S[:, -1], now[:, -2] + mur[:, -1] * (after[:, -2] - now[:, -1]))
        return X.set(after, -1, now[-2] + mur[-1] * (after[-2] - now[-1]))

    def run(speed: Array, tremor: Array, wavelet: Array) -> Arrays:
        stiffness, mur = speed[1:-1, 1:-1] ** 2, (speed - 1.0) / (speed + 1.0)

        def body(t: int, state: Arrays) -> Arrays:
            before, now, traces = state
            after = step(before, now, wavelet[t], stiffness, mur)
            return now, after, X.set(traces, t, after[2])

        return X.loop(steps, body, (X.copy(tremor), tremor, X.zeros(steps, n)))[1:]

    return run, [
        X.put(a) for a in (field((n, n), 1, 0.4, 0.1), field((n, n), 2, -0.1, 0.2), field((steps,), 3, -1.0, 2.0))
    ]


@program
def plume_3d(X: Library, levels: int, n: int, steps: int) -> Program:
    mixing_across, mixing_upward = 0.05, 0.1

    @X.step
    def step(c: Array, emission: Array, wind: Array) -> Array:
        centre, upwind = c[1:-1, 1:-1, 1:-1], c[1:-1, 1:-1, :-2]
        across = c[1:-1, 1:-1, 2:] + upwind + c[1:-1, 2:, 1:-1] + c[1:-1, :-2, 1:-1] - 4.0 * centre
        upward = c[2:, 1:-1, 1:-1] + c[:-2, 1:-1, 1:-1] - 2.0 * centre
        carried = wind * (centre - upwind)
        c = X.set(c, S[1:-1, 1:-1, 1:-1], centre - carried + mixing_across * across + mixing_upward * upward)
        c = X.set(c, 0, 0.9 * c[1] + emission)
        c = X.set(c, -1, c[-2])
        c = X.set(c, S[:, 0], c[:, -2])
        c = X.set(c, S[:, -1], c[:, 1])
        c = X.set(c, S[:, :, 0], 0.0)
        return X.set(c, S[:, :, -1], c[:, :, -2])

    def run(smoke: Array, emission: Array, wind: Array) -> Arrays:
        c = X.loop(steps, lambda _, c: step(c, emission, wind), X.copy(smoke))
        return c, c.sum(0)

    wind = 0.4 * np.sqrt(np.arange(1, levels - 1) / levels).reshape(-1, 1, 1)
    return run, [X.put(a) for a in (field64((levels, n, n), 1), field64((n, n), 2, 0.0, 0.2), wind)]


@program
def aquifer(X: Library, n: int, steps: int, sweeps: int) -> Program:
    relaxation, inner = 1.4, n - 2

    def neighbours(a: Array) -> Arrays:
        return a[1:-1, 2:], a[1:-1, :-2], a[2:, 1:-1], a[:-2, 1:-1]

    @X.step
    def assemble(head: Array, conductivity: Array, recharge: Array) -> Arrays:
        transmissivity = conductivity * head
        own = transmissivity[1:-1, 1:-1]
        te, tw, tn, ts = [2.0 * own * other / (own + other) for other in neighbours(transmissivity)]
        return head[1:-1, 1:-1] + recharge, 1.0 + te + tw + tn + ts, te, tw, tn, ts

    @X.step
    def sweep(head: Array, colours: Arrays, system: Arrays) -> Array:
        known, diagonal, te, tw, tn, ts = system
        for colour in colours:
            centre, (east, west, north, south) = head[1:-1, 1:-1], neighbours(head)
            balanced = (known + te * east + tw * west + tn * north + ts * south) / diagonal
            head = X.set(head, S[1:-1, 1:-1], X.xp.where(colour, centre + relaxation * (balanced - centre), centre))
        head = X.set(head, 0, head[1])
        return X.set(head, -1, head[-2])

    def run(head: Array, conductivity: Array, recharge: Array, red: Array) -> Arrays:
        colours = red, ~red

        def step(_: int, head: Array) -> Array:
            system = assemble(head, conductivity, recharge)
            return X.loop(sweeps, lambda _, head: sweep(head, colours, system), head)

        head = X.set(X.set(X.copy(head), S[:, 0], 11.0), S[:, -1], 9.0)
        return [X.loop(steps, step, head) - 10.0]

    ground = field64((n, n), 1, 9.5), field64((n, n), 2, 0.1, 0.9), field64((inner, inner), 3, -0.02, 0.05)
    return run, [X.put(a) for a in (*ground, np.indices((inner, inner)).sum(0) % 2 == 0)]
