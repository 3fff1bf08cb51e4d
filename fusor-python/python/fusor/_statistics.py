"""Spreads, quantiles, covariances and histograms."""

from collections.abc import Callable
from typing import Any

from fusor._arguments import ArrayLike, Axes, DTypeLike, beside, inexact, named, numbers, one_of, stored
from fusor._elementwise import isnan, sqrt
from fusor._joining import stack, vstack
from fusor._native import asarray, ndarray, ops, promoted
from fusor._reductions import diff
from fusor._shapes import atleast_2d

__all__ = [
    "average", "bincount", "corrcoef", "cov", "histogram", "histogram2d", "median", "nanmedian", "nanpercentile",
    "nanquantile", "nanstd", "nanvar", "percentile", "quantile", "std", "var",
]  # fmt: skip


def _spread(name: str, doc: str) -> Callable[..., ndarray]:
    is_deviation, skips_nan = name.endswith("std"), name.startswith("nan")

    def spread(
        x: ArrayLike,
        /,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: ndarray | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float = 0,
    ) -> ndarray:
        if ddof and correction:
            raise ValueError("`ddof` and `correction` are one thing; give only one")
        x, lost = inexact(asarray(x, dtype)), ddof or correction
        if lost >= 0 and lost == int(lost):
            return stored((ops.deviation if is_deviation else ops.var)(x, axis, keepdims, int(lost), skips_nan), out)
        plain = ops.var(x, axis, keepdims, 0, skips_nan)
        count = (~(isnan(x) & skips_nan)).sum(axis, plain.dtype, keepdims=keepdims)
        found = plain * count / (count - lost).clip(0)
        return stored(sqrt(found) if is_deviation else found, out)

    return named(spread, name, doc)


var = _spread("var", "The variance: the sum of squared deviations, over the count less `ddof`.")
std = _spread("std", "The root of the variance.")
nanvar = _spread("nanvar", "The variance of what is not NaN.")
nanstd = _spread("nanstd", "The standard deviation of what is not NaN.")


def average(a: ArrayLike, axis: Axes = None, weights: ArrayLike = None, *, keepdims: bool = False) -> ndarray:
    """The mean, with each element counted by its weight."""
    if weights is None:
        return asarray(a).mean(axis, keepdims=keepdims)
    if asarray(weights).dtype.kind == "c":
        raise TypeError("weights are real")
    a, weights = promoted(a, weights, inexact=True)
    return ops.average(a, axis, keepdims, weights.real)


def quantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """The values below which these shares of the elements lie. The shape of `q` comes first."""
    one_of("method", method, "linear")
    shares = asarray(q, "float64", device="cpu")
    found = ops.quantile(inexact(a), shares.ravel().tolist(), axis, keepdims)
    return found.reshape(*shares.shape, *found.shape[1:]) if shares.ndim else found[0]


def nanquantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """`quantile` of what is not NaN."""
    one_of("method", method, "linear")
    if hasattr(numbers(q), "__len__"):
        return stack([nanquantile(a, own, axis, keepdims=keepdims) for own in numbers(q)])
    return ops.nanquantile(inexact(a), q, axis, keepdims)


def percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """`quantile`, with `q` in hundredths."""
    return quantile(a, asarray(q, "float64", device="cpu") / 100, axis, method=method, keepdims=keepdims)


def nanpercentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """`percentile` of what is not NaN."""
    return nanquantile(a, asarray(q, "float64", device="cpu") / 100, axis, method=method, keepdims=keepdims)


def median(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The middle value, or the mean of the middle two."""
    return quantile(a, 0.5, axis, keepdims=keepdims)


def nanmedian(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """`median` of what is not NaN."""
    return nanquantile(a, 0.5, axis, keepdims=keepdims)


def _variables(x: ArrayLike, y: ArrayLike, rowvar: bool) -> ndarray:
    parts = [asarray(own) for own in (x, y) if own is not None]
    if any(own.ndim > 2 for own in parts):
        raise ValueError("the observations must have at most 2 axes")
    return inexact(vstack([atleast_2d(own if rowvar else own.T) for own in parts]))


def cov(m: ArrayLike, y: ArrayLike = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> ndarray:
    """The covariance of each row with each row, or of columns unless `rowvar`."""
    return ops.cov(_variables(m, y, rowvar), int(not bias) if ddof is None else ddof).squeeze()


def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True) -> ndarray:
    """Pearson's correlation of each row with each row, or of columns unless `rowvar`."""
    return ops.corrcoef(_variables(x, y, rowvar)).squeeze()


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> ndarray:
    """How often each whole number occurs, or the sum of its weights."""
    x = asarray(x)
    x = x.astype("uint8") if x.dtype.kind == "b" or x.size == 0 else x
    return ops.bincount(x, None if weights is None else beside(x, weights, float), minlength)


def _bins(x: ndarray, bins: Any, range: Any) -> Any:
    if hasattr(numbers(bins), "__len__"):
        return beside(x, bins, x.dtype)
    return int(bins) if range is None else (int(bins), *map(float, range))


def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: bool = False, weights: ArrayLike = None
) -> tuple[ndarray, ndarray]:
    """The count in each bin, and the edges. `bins` is their number or their edges."""
    x = inexact(a)
    counts, edges = ops.histogram(x, _bins(x, bins, range), None if weights is None else inexact(beside(x, weights)))
    edges = beside(x, bins).copy() if hasattr(numbers(bins), "__len__") else edges
    return counts / diff(edges) / counts.sum() if density else counts, edges


def histogram2d(
    x: ArrayLike, y: ArrayLike, bins: Any = 10, range: Any = None, density: bool = False, weights: ArrayLike = None
) -> tuple[ndarray, ndarray, ndarray]:
    """The count in each cell of a grid, and its edges along `x` and along `y`."""
    x, y = promoted(x, y, inexact=True)
    each = bins if hasattr(numbers(bins), "__len__") and len(bins) == 2 else [bins, bins]
    grid = [_bins(x, *own) for own in zip(each, [None, None] if range is None else range, strict=True)]
    counts, rows, columns = ops.histogram2d(x, y, grid, None if weights is None else inexact(beside(x, weights)))
    counts = inexact(counts)
    return counts / diff(rows)[:, None] / diff(columns) / counts.sum() if density else counts, rows, columns
