"""Slopes, integrals, curves and convolutions of vectors."""

from typing import Any

from fusor._arguments import ArrayLike, Axes, axes_of, beside, inexact, one_of
from fusor._elementwise import conj, where
from fusor._native import ndarray, ops, promoted
from fusor._shapes import atleast_1d

__all__ = [
    "blackman", "convolve", "correlate", "gradient", "hamming", "hanning", "interp", "polyfit", "polyval", "trapezoid",
]  # fmt: skip


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None) -> Any:
    """The slope along each axis by central differences. The spacings are distances or coordinates."""
    f = inexact(f)
    axes = axes_of(axis, f.ndim)
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    pairs = zip(spacings, axes, strict=True)
    slopes = tuple(ops.gradient(f, beside(f, spacing, f.real.dtype), own) for spacing, own in pairs)
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: float = 1.0, axis: int = -1) -> ndarray:
    """The integral by the trapezoid rule, over the coordinates `x` or in steps of `dx`."""
    y = inexact(y)
    return ops.trapezoid(y, beside(y, dx if x is None else x, y.real.dtype), axis)


def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: float | None = None, right: float | None = None
) -> ndarray:
    """The broken line through the points (`xp`, `fp`) at each of `x`. Beyond them it is level, or `left` and `right`."""
    x, xp, fp = promoted(x, xp, fp, inexact=True)
    found = ops.interp(x, xp, fp)
    found = found if left is None else where(x < xp[0], left, found)
    return found if right is None else where(x > xp[-1], right, found)


def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    """The polynomial with these coefficients, highest power first, at each of `x`."""
    return ops.polyval(*promoted(p, x))


def polyfit(x: ArrayLike, y: ArrayLike, deg: int) -> ndarray:
    """The coefficients of the polynomial nearest the points, by least squares."""
    return ops.polyfit(*promoted(x, y, inexact=True), deg)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> ndarray:
    """The convolution of two vectors: all of it, the "same" length as the longer, or the "valid" part."""
    longer, shorter = sorted(map(atleast_1d, promoted(a, v)), key=len, reverse=True)
    one_of("ndim", max(longer.ndim, shorter.ndim), 1)
    return ops.convolve(longer, shorter, mode, None, "auto", False)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> ndarray:
    """The correlation of two vectors, with `v` conjugated."""
    a, v = map(atleast_1d, promoted(a, v))
    return convolve(a, conj(v[::-1]), mode) if len(a) >= len(v) else convolve(a[::-1], conj(v), mode)[::-1]


def _window(name: str, length: int, parameter: float = 0.0) -> ndarray:
    return inexact(ops.get_window((name, parameter, 0.0), length, False))


def hanning(M: int) -> ndarray:
    """Hann's symmetric window."""
    return _window("hann", M)


def hamming(M: int) -> ndarray:
    """Hamming's symmetric window."""
    return _window("hamming", M)


def blackman(M: int) -> ndarray:
    """Blackman's symmetric window."""
    return _window("blackman", M)
