"""Inputs that src/programs/inputs.rs makes too, bit for bit."""

import math

import numpy as np

from libraries import Array

F = np.float32


def noise(count: int, seed: int) -> Array:
    u = np.uint32
    h: Array = np.arange(count, dtype=u) * u(2654435761) + u(seed * 40503)
    h = (h ^ (h >> u(15))) * u(2246822519)
    h = (h ^ (h >> u(13))) * u(3266489917)
    return (h >> u(8)).astype(F) / F(16777216)


def field(shape: tuple[int, ...], seed: int, low: float = 0.0, width: float = 1.0) -> Array:
    return (F(low) + F(width) * noise(math.prod(shape), seed)).reshape(shape)


def field64(shape: tuple[int, ...], seed: int, low: float = 0.0, width: float = 1.0) -> Array:
    return (low + width * noise(math.prod(shape), seed).astype(np.float64)).reshape(shape)
