"""SciPy's special functions."""

from fusor._arguments import ArrayLike, Axes, inexact
from fusor._native import ndarray, ops, ufuncs

__all__ = [
    "digamma", "erf", "erfc", "erfinv", "expit", "gamma", "gammaln", "i0", "i1", "j0", "j1", "log_softmax", "logsumexp",
    "ndtr", "ndtri", "psi", "sinc", "softmax", "xlogy", "y0", "y1",
]  # fmt: skip

erf = ufuncs["erf"]
erfc = ufuncs["erfc"]
erfinv = ufuncs["erfinv"]
gamma = ufuncs["gamma"]
gammaln = ufuncs["gammaln"]
digamma = psi = ufuncs["digamma"]
expit = ufuncs["expit"]
j0 = ufuncs["j0"]
j1 = ufuncs["j1"]
y0 = ufuncs["y0"]
y1 = ufuncs["y1"]
i0 = ufuncs["i0"]
i1 = ufuncs["i1"]
ndtr = ufuncs["ndtr"]
ndtri = ufuncs["ndtri"]
sinc = ufuncs["sinc"]
xlogy = ufuncs["xlogy"]


def softmax(x: ArrayLike, axis: Axes = None) -> ndarray:
    """Each exponential as a share of their sum along these axes."""
    return ops.softmax(inexact(x), axis)


def log_softmax(x: ArrayLike, axis: Axes = None) -> ndarray:
    """The logarithm of `softmax`, with all its digits."""
    return ops.log_softmax(inexact(x), axis)


def logsumexp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The logarithm of the sum of the exponentials, without overflow."""
    return ops.reduce("logsumexp", inexact(a), axis, keepdims)
