"""Graphs and sparse matrices."""

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import F, field, field64, noise
from .registry import Program, program


def laplacian(n: int) -> Arrays:
    """The rows, columns and values of sparse_cg's matrix, and where each row starts."""
    edges, i = noise(8 * n, 1).reshape(n, 8), np.arange(n, dtype=np.int32)
    columns: Array = []
    values: Array = []
    diagonal = np.full(n, 0.05, F)
    for k, offset in enumerate((1, 2, 7, 61, 509, 4099, 32771, 131101)):
        ahead, behind = (i + offset) % n, (i - offset) % n
        for j, edge in ((ahead, edges[:, k]), (behind, edges[behind, k])):
            weight = np.where(edge < F(0.6), F(0.5) + edge, F(0))
            columns.append(j)
            values.append(-weight)
            diagonal += weight
    columns, values = np.stack(columns + [i], 1), np.stack(values + [diagonal], 1)
    kept = values != 0
    lengths = kept.sum(1)
    return np.repeat(i, lengths), columns[kept], values[kept], lengths.cumsum() - lengths


@program
def sparse_cg(X: Library, n: int, iterations: int) -> Program:
    @X.step
    def step(
        x: Array, r: Array, p: Array, squared: Array, rows: Array, columns: Array, values: Array, starts: Array
    ) -> Arrays:
        q = X.segment_sum(values * X.take(p, columns), rows, starts)
        alpha = squared / (p * q).sum()
        x, r = x + alpha * p, r - alpha * q
        following = (r * r).sum()
        return x, r, r + following / squared * p, following

    def run(b: Array, *matrix: Array) -> Arrays:
        return X.loop(iterations, lambda _, s: step(*s, *matrix), (X.zeros(n), b, X.copy(b), (b * b).sum()))[:1]

    rows, columns, values, starts = laplacian(n)
    return run, [X.put(field((n,), 2, -0.5)), X.indices(rows), X.indices(columns), X.put(values), X.indices(starts)]


@program
def pagerank(X: Library, n: int, links: int, iterations: int) -> Program:
    damping = 0.85

    @X.step
    def step(rank: Array, sources: Array, targets: Array, degree: Array) -> Array:
        dangling = degree == 0.0
        share = rank / X.xp.where(dangling, 1.0, degree)
        incoming = X.scatter_sum(X.take(share, sources), targets, n)
        stranded = X.xp.where(dangling, rank, 0.0).mean()
        return 1.0 - damping + damping * (incoming + stranded)

    def run(sources: Array, targets: Array, degree: Array) -> Arrays:
        return [X.loop(iterations, lambda _, rank: step(rank, sources, targets, degree), X.xp.ones_like(degree))]

    sources, targets = ((share * n).astype(np.int32) for share in (field64((links,), 1), field64((links,), 2) ** 2))
    degree = np.bincount(sources, minlength=n).astype(np.float64)
    return run, [X.indices(sources), X.indices(targets), X.put(degree)]
