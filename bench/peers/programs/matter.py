"""Plasmas and magnets."""

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import field, field64
from .registry import Program, program


@program
def particle_in_cell(X: Library, particles: int, cells: int, steps: int) -> Program:
    dt, length = 0.1, float(cells)

    @X.step
    def step(position: Array, velocity: Array) -> Arrays:
        floor = X.xp.floor(position)
        share, left = position - floor, X.cast(floor, "int32") % cells
        right = (left + 1) % cells
        electrons = X.scatter_sum(1.0 - share, left, cells) + X.scatter_sum(share, right, cells)
        charge = 1.0 - electrons * (length / particles)
        integral = charge.cumsum(0) - 0.5 * charge
        electric = integral - integral.mean()
        velocity = velocity - dt * ((1.0 - share) * X.take(electric, left) + share * X.take(electric, right))
        return (position + dt * velocity) % length, velocity

    def run(position: Array, velocity: Array) -> Arrays:
        position, velocity = X.loop(steps, lambda _, s: step(*s), (position, velocity))
        return position / length, velocity

    streams = np.where(np.arange(particles) % 2 == 0, 2.5, -3.5) + field64((particles,), 2)
    return run, [X.put(field64((particles,), 1, 0.0, length)), X.put(streams)]


@program
def ising(X: Library, n: int, sweeps: int) -> Program:
    temperatures = 16

    def neighbours(spins: Array) -> Array:
        return X.xp.roll(spins, 1, 1) + X.xp.roll(spins, -1, 1) + X.xp.roll(spins, 1, 2) + X.xp.roll(spins, -1, 2)

    @X.step
    def sweep(spins: Array, draws: Array, beta: Array, colours: Arrays) -> Arrays:
        for colour in colours:
            cost = 2.0 * spins * neighbours(spins)
            spins = X.xp.where((draws < X.xp.exp(-beta * cost)) & colour, -spins, spins)
        return spins, spins.mean((1, 2))

    @X.step
    def energy(spins: Array) -> Array:
        return -0.5 * (spins * neighbours(spins)).mean((1, 2))

    def run(draws: Array, beta: Array, red: Array) -> Arrays:
        colours = red, ~red

        def body(t: int, state: Arrays) -> Arrays:
            spins, mean = sweep(state[0], draws[t], beta, colours)
            return spins, X.set(state[1], t, mean)

        spins, magnetisation = X.loop(sweeps, body, (X.zeros(temperatures, n, n) + 1.0, X.zeros(sweeps, temperatures)))
        return magnetisation, energy(spins)

    red = np.indices((n, n)).sum(0) % 2 == 0
    return run, [X.put(a) for a in (field((sweeps, n, n), 1), field((temperatures, 1, 1), 2, 0.3, 0.3), red)]
