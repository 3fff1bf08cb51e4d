"""Statistics of samples, and searches among them."""

import math

from libraries import Array, Arrays, Library

from .inputs import field, field64
from .registry import Program, program


@program
def equalise_frames(X: Library, frames: int, pixels: int) -> Program:
    count = 256

    @X.step
    def equalise(frame: Array) -> Array:
        levels = X.cast(frame * count, "int32")
        below = X.cast(X.bincount(levels, count), "float32").cumsum(0) / pixels
        return X.take(below, levels)

    def run(film: Array) -> Arrays:
        return [X.loop(frames, lambda k, evened: X.set(evened, k, equalise(film[k])), X.zeros(frames, pixels))]

    return run, [X.put(field((frames, pixels), 1) * field((frames, pixels), 2))]


@program
def asian_option(X: Library, paths: int, steps: int) -> Program:
    scenarios, rate, dt = 16, 0.03, 1.0 / steps

    @X.step
    def step(log_spot: Array, total: Array, radii: Array, angles: Array, volatility: Array) -> Arrays:
        normal = X.xp.sqrt(-2.0 * X.xp.log(1.0 - radii)) * X.xp.cos(math.tau * angles)
        log_spot = log_spot + ((rate - 0.5 * volatility * volatility) * dt + volatility * math.sqrt(dt) * normal)
        return log_spot, total + X.xp.exp(log_spot)

    @X.step
    def price(total: Array) -> Array:
        return math.exp(-rate) * X.xp.clip(total / steps - 1.0, 0.0, None).mean(1)

    def run(radii: Array, angles: Array, volatility: Array) -> Arrays:
        start = X.zeros(scenarios, paths), X.zeros(scenarios, paths)
        return [price(X.loop(steps, lambda t, s: step(*s, radii[t], angles[t], volatility), start)[1])]

    draws = [X.put(field((steps, paths), seed)) for seed in (1, 2)]
    return run, [*draws, X.put(field((scenarios, 1), 3, 0.1, 0.4))]


@program
def blocked_search(X: Library, queries: int, keys: int, block: int) -> Program:
    width = 32

    @X.step
    def nearest(part: Array, keys: Array, norms: Array) -> Array:
        squared = (part * part).sum(1)[:, None] - 2.0 * (part @ keys.T) + norms
        return X.xp.sqrt(X.xp.amin(squared, 1))

    def run(points: Array, keys: Array) -> Arrays:
        norms = (keys * keys).sum(1)
        return [X.in_blocks(lambda part: nearest(part, keys, norms), points, block)]

    return run, [X.put(field((queries, width), 1, -1.0, 2.0)), X.put(field((keys, width), 2, -1.0, 2.0))]


@program
def rolling_score(X: Library, sensors: int, readings: int, window: int) -> Program:
    @X.step
    def run(series: Array) -> Arrays:
        mean = X.rolling_mean(series, window)
        variance = X.rolling_mean(series * series, window) - mean * mean
        return [(series[:, window - 1 :] - mean) / X.xp.sqrt(variance)]

    return run, [X.put(field64((sensors, readings), 1, -1.0, 3.0))]
