"""Random numbers. The distributions are NumPy's, but the numbers are fusor's own, and alike on every backend."""

import math
import operator
import os
from typing import Any

from fusor._arguments import ArrayLike, DTypeLike, Integers, extents
from fusor._dtypes import iinfo, isdtype
from fusor._elementwise import exp
from fusor._making import arange
from fusor._native import Stream, asarray, ndarray, promoted
from fusor._shapes import broadcast_shapes, broadcast_to

__all__ = [
    "Generator", "binomial", "choice", "default_rng", "exponential", "normal", "permutation", "poisson", "rand",
    "randint", "randn", "random", "seed", "shuffle", "standard_normal", "uniform",
]  # fmt: skip


def _shape(size: Integers | None, *parameters: ndarray) -> list[int]:
    if size is None:
        return list(broadcast_shapes(*(own.shape for own in parameters)))
    for own in parameters:
        broadcast_to(own, size)
    return extents(size)


class Generator:
    """A stream of random numbers. With no `size`, a draw has the shape of its parameters."""

    def __init__(self, seed: int | None = None) -> None:
        seed = int.from_bytes(os.urandom(8)) if seed is None else operator.index(seed)
        if not 0 <= seed < 1 << 64:
            raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
        self._stream = Stream(seed, 0)

    def _draw(self, law: str, size: Integers | None, *parameters: ArrayLike, whole: tuple[int, ...] = ()) -> ndarray:
        arrays = promoted(*parameters, inexact=True)
        return self._stream.draw(law, arrays[0].dtype, _shape(size, *arrays), arrays, whole)

    def random(self, size: Integers | None = None, dtype: DTypeLike = float) -> ndarray:
        """Floats from 0, and below 1."""
        return self._stream.draw("uniform", _float(dtype), _shape(size), [], ())

    def standard_normal(self, size: Integers | None = None, dtype: DTypeLike = float) -> ndarray:
        """Normal floats of mean 0 and deviation 1."""
        return self._stream.draw("normal", _float(dtype), _shape(size), [], ())

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Integers | None = None) -> ndarray:
        """Floats between `low` and `high`."""
        low, high = promoted(low, high, inexact=True)
        return low + (high - low) * self.random(_shape(size, low, high))

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Integers | None = None) -> ndarray:
        """Normal floats of this mean and deviation."""
        if isinstance(scale, int | float) and scale < 0:
            raise ValueError(f"`scale` must not be negative, but is {scale}")
        loc, scale = promoted(loc, scale, inexact=True)
        return loc + scale * self.standard_normal(_shape(size, loc, scale))

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Integers | None = None) -> ndarray:
        """Floats whose logarithms are normal."""
        return exp(self.normal(mean, sigma, size))

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Integers | None = None,
        dtype: DTypeLike = int,
        endpoint: bool = False,
    ) -> ndarray:
        """Integers from `low` and below `high`, or from 0 and below `low`."""
        low, high = map(operator.index, (0, low) if high is None else (low, high))
        limits = iinfo(dtype)
        if not limits.min <= low < high + endpoint <= limits.max + 1:
            raise ValueError(f"{limits.dtype} has no range from {low} to {high}")
        return self._stream.draw("integers", dtype, _shape(size), [], (low, high + endpoint - 1))

    def exponential(self, scale: ArrayLike = 1.0, size: Integers | None = None) -> ndarray:
        """Waiting times of this mean."""
        return self._draw("exponential", size, scale)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Integers | None = None) -> ndarray:
        """Floats of the gamma distribution."""
        return self._draw("gamma", size, shape, scale)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Integers | None = None) -> ndarray:
        """Floats of the beta distribution."""
        return self._draw("beta", size, a, b)

    def poisson(self, lam: ArrayLike = 1.0, size: Integers | None = None) -> ndarray:
        """Counts of this mean."""
        return self._draw("poisson", size, lam)

    def binomial(self, n: int, p: ArrayLike, size: Integers | None = None) -> ndarray:
        """The successes among `n` trials."""
        if not 0 <= n < 1 << 32:
            raise ValueError(f"`n` is from 0 to 2**32 - 1, not {n}")
        return self._draw("binomial", size, p, whole=(operator.index(n),))

    def multivariate_normal(self, mean: ArrayLike, cov: ArrayLike, size: Integers | None = None) -> ndarray:
        """Normal vectors along a last axis."""
        given = promoted(mean, cov, inexact=True)
        return self._stream.draw("multivariate_normal", given[0].dtype, _shape(size), given, ())

    def permutation(self, x: ArrayLike, axis: int = 0) -> ndarray:
        """The slices of an array in a random order, or the integers below `x`."""
        if asarray(x).ndim == 0:
            return self._stream.draw("permutation", "uint32", extents(x), [], ())
        return asarray(x).take(self.permutation(asarray(x).shape[axis]), axis)

    def shuffle(self, x: ndarray | list[Any], axis: int = 0) -> None:
        """Puts the slices of an array, or the items of a list, in a random order."""
        if isinstance(x, list):
            x[:] = [x[at] for at in self.permutation(len(x)).tolist()]
        else:
            x[...] = self.permutation(x, axis)

    def choice(
        self, a: ArrayLike, size: Integers | None = None, replace: bool = True, p: ArrayLike = None, axis: int = 0
    ) -> ndarray:
        """Slices of an array, or integers below `a`, with chances in proportion to `p`."""
        items, shape = arange(a) if asarray(a).ndim == 0 else asarray(a), _shape(size)
        given = [arange(items.shape[axis], device=items.device), *([] if p is None else promoted(p, inexact=True))]
        chosen = self._stream.draw("choice", given[0].dtype, [math.prod(shape)], given, (int(replace),))
        return items.take(chosen.reshape(shape), axis)

    def spawn(self, n_children: int) -> list["Generator"]:
        """Independent streams."""
        children = [Generator(0) for _ in range(n_children)]
        for index, child in enumerate(children):
            child._stream = self._stream.stream(index)
        self._stream.advance()
        return children


def _float(dtype: DTypeLike) -> DTypeLike:
    if not isdtype(dtype, "real floating"):
        raise TypeError(f"this draw gives floats, not {dtype}")
    return dtype


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A generator from a seed, or from the system's entropy."""
    return seed if isinstance(seed, Generator) else Generator(seed)


# NumPy's older functions, which share one stream.
_SHARED = Generator()
random = _SHARED.random
uniform = _SHARED.uniform
normal = _SHARED.normal
standard_normal = _SHARED.standard_normal
randint = _SHARED.integers
exponential = _SHARED.exponential
poisson = _SHARED.poisson
binomial = _SHARED.binomial
permutation = _SHARED.permutation
shuffle = _SHARED.shuffle
choice = _SHARED.choice


def seed(seed: int | None = None) -> None:
    """Starts the shared stream again."""
    _SHARED._stream = Generator(seed)._stream


def rand(*shape: int) -> ndarray:
    """Floats from 0 and below 1, from the shared stream."""
    return random(shape)


def randn(*shape: int) -> ndarray:
    """Standard normal floats from the shared stream."""
    return standard_normal(shape)
