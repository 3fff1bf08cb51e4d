"""Forecasts of demand, and routes from depots."""

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import F, field, field64
from .registry import Program, program


@program
def holt_winters(X: Library, months: int, products: int) -> Program:
    year, alpha, beta, gamma = 12, 0.3, 0.05, 0.2

    @X.step
    def step(level: Array, trend: Array, squared: Array, season: Array, sold: Array) -> Arrays:
        expected = level + trend
        squared = squared + (sold - expected * season) ** 2
        following = alpha * sold / season + (1.0 - alpha) * expected
        trend = beta * (following - level) + (1.0 - beta) * trend
        return following, trend, squared, gamma * sold / following + (1.0 - gamma) * season

    def run(sales: Array) -> Arrays:
        def body(t: int, state: Arrays) -> Arrays:
            *smoothed, season = step(*state[:3], state[3][t % year], sales[year + t])
            return (*smoothed, X.set(state[3], t % year, season))

        level = sales[:year].mean(0)
        start = level, X.xp.zeros_like(level), X.xp.zeros_like(level), sales[:year] / level
        level, trend, squared, seasons = X.loop(months - year, body, start)
        return (level + trend) * seasons[months % year], X.xp.sqrt(squared / (months - year))

    return run, [X.put(field64((months, products), 1, 8.0, 4.0))]


@program
def shortest_paths(X: Library, towns: int, rounds: int) -> Program:
    roads, towns_per_depot, out_of_reach = 8, 1000, 100.0

    @X.step
    def step(distance: Array, ends: Array, lengths: Array) -> Array:
        through = X.take(distance, ends).reshape(towns, roads) + lengths
        return X.xp.minimum(distance, X.xp.amin(through, 1))

    def run(start: Array, ends: Array, lengths: Array) -> Arrays:
        return [X.loop(rounds, lambda _, distance: step(distance, ends, lengths), start)]

    start = np.where(np.arange(towns) % towns_per_depot == 0, F(0), F(out_of_reach))
    ends = (field64((towns * roads,), 1) * towns).astype(np.int32)
    return run, [X.put(start), X.indices(ends), X.put(field((towns, roads), 2, 0.1, 5.0))]
