"""Particles, and other systems of ordinary differential equations."""

from libraries import Array, Arrays, Library

from .inputs import field
from .registry import Program, program


@program
def nbody_leapfrog(X: Library, n: int, steps: int) -> Program:
    dt, softening = 0.01, 0.01

    def acceleration(position: Array, mass: Array) -> Array:
        apart = position[None] - position[:, None]
        r2 = (apart * apart).sum(-1) + softening
        return (apart * (mass / (r2 * X.xp.sqrt(r2)))[:, :, None]).sum(1)

    def energy(position: Array, velocity: Array, mass: Array) -> Array:
        apart = position[None] - position[:, None]
        r2 = (apart * apart).sum(-1) + softening
        potential = X.xp.triu(mass[:, None] * mass / X.xp.sqrt(r2), 1).sum()
        return 0.5 * (mass * (velocity * velocity).sum(-1)).sum() - potential

    @X.step
    def step(position: Array, velocity: Array, pull: Array, mass: Array) -> Arrays:
        velocity = velocity + 0.5 * dt * pull
        position = position + dt * velocity
        pull = acceleration(position, mass)
        velocity = velocity + 0.5 * dt * pull
        return position, velocity, pull, energy(position, velocity, mass)

    start = X.step(acceleration)

    def run(position: Array, velocity: Array, mass: Array) -> Arrays:
        def body(i: int, state: Arrays) -> Arrays:
            *moved, total = step(*state[:3], mass)
            return (*moved, X.set(state[3], i, total))

        position, velocity, _, energies = X.loop(
            steps, body, (position, velocity, start(position, mass), X.zeros(steps))
        )
        return position, velocity, energies

    return run, [
        X.put(a) for a in (field((n, 3), 1, -1.0, 2.0), field((n, 3), 2, -0.1, 0.2), field((n,), 3, 0.5 / n, 1.0 / n))
    ]


@program
def rk4_ensemble(X: Library, n: int, steps: int) -> Program:
    dt = 0.002

    def slope(state: Array, rho: Array) -> Array:
        x, y, z = state[0], state[1], state[2]
        return X.xp.stack([10.0 * (y - x), x * (rho - z) - y, x * y - 8.0 / 3.0 * z])

    @X.step
    def step(state: Array, rho: Array) -> Array:
        k1 = slope(state, rho)
        k2 = slope(state + 0.5 * dt * k1, rho)
        k3 = slope(state + 0.5 * dt * k2, rho)
        k4 = slope(state + dt * k3, rho)
        return state + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)

    def run(state: Array, rho: Array) -> Arrays:
        return [X.loop(steps, lambda _, s: step(s, rho), state)]

    return run, [X.put(field((3, n), 1, 1.0, 4.0)), X.put(field((n,), 2, 2.0, 10.0))]


@program
def boris_push(X: Library, n: int, steps: int) -> Program:
    dt = 0.05

    def parts(a: Array) -> Arrays:
        return a[:, 0], a[:, 1], a[:, 2]

    def cross(a: Array, b: Array) -> Array:
        (ax, ay, az), (bx, by, bz) = parts(a), parts(b)
        return X.xp.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], 1)

    @X.step
    def step(position: Array, velocity: Array) -> Arrays:
        x, y, z = parts(position)
        magnetic = X.xp.stack([-x * z, -y * z, 2.0 + z * z], 1)
        kick, turn = -0.25 * dt * position, 0.5 * dt * magnetic
        before = velocity + kick
        halfway = before + cross(before, turn)
        scale = 2.0 / (1.0 + (turn * turn).sum(1)[:, None])
        velocity = before + scale * cross(halfway, turn) + kick
        return position + dt * velocity, velocity

    def run(position: Array, velocity: Array) -> Arrays:
        return X.loop(steps, lambda _, s: step(*s), (position, velocity))

    return run, [X.put(field((n, 3), seed, -1.0, 2.0)) for seed in (1, 2)]


@program
def kuramoto(X: Library, n: int, steps: int) -> Program:
    dt, coupling = 0.01, 1.5

    @X.step
    def step(phase: Array, frequency: Array) -> Arrays:
        cos, sin = X.xp.cos(phase), X.xp.sin(phase)
        x, y = cos.mean(), sin.mean()
        return phase + dt * (frequency + coupling * (y * cos - x * sin)), X.xp.sqrt(x * x + y * y)

    def run(phase: Array, frequency: Array) -> Arrays:
        def body(i: int, state: Arrays) -> Arrays:
            phase, coherence = step(state[0], frequency)
            return phase, X.set(state[1], i, coherence)

        return X.loop(steps, body, (phase, X.zeros(steps)))

    return run, [X.put(field((n,), 1, -2.0, 4.0)), X.put(field((n,), 2, -0.5))]
