"""Programs that spend their time in derivatives."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import F, field, noise
from .registry import Program, program

CLASSES = 10


def layers(X: Library, *widths: int) -> list[Array]:
    """Each layer's weights and biases, in turn."""
    arrays = []
    for at, pair in enumerate(pairwise(widths)):
        limit = math.sqrt(6 / pair[0])
        arrays += [field(pair, 10 + 2 * at, -limit, 2 * limit), field(pair[1:], 11 + 2 * at, -0.1, 0.2)]
    return [X.put(a) for a in arrays]


def examples(X: Library, rows: int, features: int) -> list[Array]:
    classes = (noise(rows, 2) * F(CLASSES)).astype(int)
    return [X.put(field((rows, features), 1, -1, 2)), X.put(np.eye(CLASSES, dtype=F)[classes])]


def cross_entropy(X: Library, weights: Arrays, x: Array, y: Array, activation: Callable[[Array], Array]) -> Array:
    for at in range(0, len(weights) - 2, 2):
        x = activation(x @ weights[at] + weights[at + 1])
    logits = x @ weights[-2] + weights[-1]
    return (X.logsumexp(logits) - (logits * y).sum(-1)).mean()


@program
def adam_training(X: Library, batch: int, width: int, steps: int) -> Program:
    xp = X.xp

    @X.step
    def step(weights: Arrays, mean: Arrays, square: Arrays, count: Array, x: Array, y: Array) -> tuple[Array, ...]:
        slopes = X.grad(lambda weights: cross_entropy(X, weights, x, y, X.relu))(weights)
        mean = [own * 0.9 + slope * 0.1 for own, slope in zip(mean, slopes)]
        square = [own * 0.999 + slope * slope * 0.001 for own, slope in zip(square, slopes)]
        early, late = 1 - xp.exp(count * math.log(0.9)), 1 - xp.exp(count * math.log(0.999))
        weights = [w - m / early / (xp.sqrt(s / late) + 1e-5) * 1e-4 for w, m, s in zip(weights, mean, square)]
        return weights, mean, square, count + 1

    def run(x: Array, y: Array, *weights: Array) -> Arrays:
        zeros = [[xp.zeros_like(own) for own in weights] for _ in range(2)]
        return X.loop(steps, lambda _, state: step(*state, x, y), (list(weights), *zeros, X.zeros() + 1))[0]

    return run, [*examples(X, batch, 784), *layers(X, 784, width, width, CLASSES)]


@program
def logistic_regression(X: Library, rows: int, features: int, steps: int) -> Program:
    xp = X.xp

    def loss(fit: Arrays, x: Array, y: Array) -> Array:
        z = x @ fit[0] + fit[1]
        return (X.relu(z) + xp.log1p(xp.exp(-abs(z))) - z * y).mean() + (fit[0] * fit[0]).sum() * 1e-3

    @X.step
    def step(fit: Arrays, x: Array, y: Array) -> Arrays:
        return [own - slope * 0.5 for own, slope in zip(fit, X.grad(loss)(fit, x, y))]

    def run(x: Array, y: Array, weights: Array) -> Arrays:
        return X.loop(steps, lambda _, fit: step(fit, x, y), [weights, X.zeros()])

    y = (noise(rows * features, 1)[::features] + noise(rows, 2) > F(0.9)).astype(F)
    return run, [X.put(field((rows, features), 1, -1, 2)), X.put(y), X.put(field((features,), 3, -0.1, 0.2))]


@program
def option_greeks(X: Library, paths: int, steps: int) -> Program:
    xp, dt = X.xp, 1 / steps

    @X.step
    def step(price: Array, total: Array, draw: Array, level: Array, rate: Array, skew: Array) -> Arrays:
        volatility = level * (1 + skew * xp.tanh(1 - price))
        price = price * xp.exp((rate - volatility * volatility * 0.5) * dt + volatility * draw * math.sqrt(dt))
        return price, total + price

    def run(draws: Array, numbers: Array, levels: Array) -> Arrays:
        def value(spot: Array, rate: Array, skew: Array, levels: Array) -> Array:
            start = X.zeros(paths) + spot, X.zeros(paths)
            _, total = X.fold(lambda *state_and_rows: step(*state_and_rows, rate, skew), start, (draws, levels))
            return X.relu(total * dt - 1).mean() * xp.exp(-rate)

        return X.value_and_grad(value, [*numbers, levels])

    draws = field((steps, paths), 1, -1.7320508, 3.4641016)
    return run, [X.put(draws), X.put(np.array([1.05, 0.03, 0.4], F)), X.put(field((steps,), 2, 0.15, 0.1))]


@program
def wave_adjoint(X: Library, side: int, steps: int) -> Program:
    roll = X.xp.roll

    @X.step
    def step(u: Array, before: Array, total: Array, wanted: Array, square: Array) -> Arrays:
        around = roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1)
        after = u * 2 - before + square * (around - u * 4)
        return after, u, total + ((after[side // 4] - wanted) ** 2).sum()

    def run(speed: Array, start: Array, recorded: Array) -> Arrays:
        def misfit(speed: Array) -> Array:
            square = speed * speed
            return X.fold(lambda *state_and_row: step(*state_and_row, square), (start, start, X.zeros()), [recorded])[2]

        value, slopes = X.value_and_grad(misfit, [speed])
        return value / (steps * side), slopes

    inputs = field((side, side), 1, 0.4, 0.2), field((side, side), 2, -0.5, 1), field((steps, side), 3, -0.1, 0.2)
    return run, [X.put(a) for a in inputs]


@program
def molecular_forces(X: Library, edge: int, steps: int) -> Program:
    atoms, dt = edge**3, 0.005

    def energy(places: Array) -> Array:
        squares = ((places[:, None] - places) ** 2).sum(2)
        sixth = (1 / (squares + X.eye(atoms))) ** 3
        return (sixth * sixth - sixth).sum() * 2

    @X.step
    def step(places: Array, speeds: Array) -> Arrays:
        speeds = speeds - X.grad(energy)(places) * dt
        return places + speeds * dt, speeds

    def run(places: Array, speeds: Array) -> Arrays:
        return X.loop(steps, lambda _, state: step(*state), (places, speeds))

    lattice = (np.arange(atoms)[:, None] // edge ** np.arange(3) % edge).astype(F)
    return run, [X.put(F(1.1) * lattice + field((atoms, 3), 1, 0, 0.1)), X.put(field((atoms, 3), 2, -0.5, 1))]


@program
def clipped_gradients(X: Library, batch: int, width: int, steps: int) -> Program:
    xp = X.xp

    @X.step
    def step(weights: Arrays, x: Array, y: Array) -> Arrays:
        def clipped(x: Array, y: Array) -> Arrays:
            slopes = X.grad(lambda weights: cross_entropy(X, weights, x, y, xp.tanh))(weights)
            length = xp.clip(xp.sqrt(sum((slope * slope).sum() for slope in slopes)), 1, None)
            return [slope / length for slope in slopes]

        return [own - each.mean(0) for own, each in zip(weights, X.vmap(clipped)(x, y))]

    def run(x: Array, y: Array, *weights: Array) -> Arrays:
        return X.loop(steps, lambda _, weights: step(weights, x, y), list(weights))

    return run, [*examples(X, batch, width), *layers(X, width, width, CLASSES)]
