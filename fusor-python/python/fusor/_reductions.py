"""Sums, extremes and running totals."""

from collections.abc import Callable

from fusor._arguments import ArrayLike, Axes, DTypeLike, along, axis_of, beside, inexact, named, on_axis, stored
from fusor._joining import concatenate, pad
from fusor._native import asarray, ndarray, ops, ufuncs
from fusor._shapes import broadcast_to

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "diff", "max", "mean", "min", "nanargmax", "nanargmin", "nanmax", "nanmean", "nanmin", "nanprod",
    "nansum", "prod", "ptp", "sum",
]  # fmt: skip


def _widened(x: ArrayLike, dtype: DTypeLike) -> ndarray:
    """Integers add up in 64 bits, unless told otherwise."""
    x = asarray(x, dtype)
    return x if dtype is not None or x.dtype.kind in "fc" else asarray(x, "uint64" if x.dtype.kind == "u" else "int64")


def _total(name: str, native: str, widened: Callable[..., ndarray], doc: str) -> Callable[..., ndarray]:
    def reduce(
        x: ArrayLike,
        /,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: ndarray | None = None,
        keepdims: bool = False,
    ) -> ndarray:
        x = widened(x, dtype)
        if x.dtype.kind == "b":
            return stored(ops.reduce("all" if "prod" in name else "any", x, axis, keepdims), out)
        chosen = native if x.dtype.kind in "fc" else "wrapping_" + name.removeprefix("nan")
        return stored(ops.reduce(chosen, x, axis, keepdims), out)

    return named(reduce, name, doc)


def _averaged(x: ArrayLike, dtype: DTypeLike) -> ndarray:
    x = asarray(x, dtype)
    if dtype is not None and x.dtype.kind not in "fc":
        raise TypeError(f"a mean is no {x.dtype}")
    return inexact(x)


def _choice(name: str, doc: str) -> Callable[..., ndarray]:
    def reduce(x: ArrayLike, /, axis: Axes = None, out: ndarray | None = None, keepdims: bool = False) -> ndarray:
        x = asarray(x)
        if x.dtype.kind == "b" and name.endswith(("min", "max")):
            found = reduce(x.astype("uint8"), axis, None, keepdims)
            return stored(found if "arg" in name else found != 0, out)
        x = x != 0 if name in ("all", "any") and x.dtype.kind != "b" else x
        return stored(ops.reduce(name if x.dtype.kind in "fc" else name.removeprefix("nan"), x, axis, keepdims), out)

    return named(reduce, name, doc)


sum = _total("sum", "wrapping_sum", _widened, "The sum along these axes.")
prod = _total("prod", "wrapping_prod", _widened, "The product along these axes.")
mean = _total("mean", "mean", _averaged, "The mean along these axes.")
nansum = _total("nansum", "nansum", _widened, "The sum of what is not NaN.")
nanprod = _total("nanprod", "nanprod", _widened, "The product of what is not NaN.")
nanmean = _total("nanmean", "nanmean", _averaged, "The mean of what is not NaN.")
min = amin = _choice("min", "The least along these axes, or NaN if there is one.")
max = amax = _choice("max", "The greatest along these axes, or NaN if there is one.")
argmin = _choice("argmin", "The position of the first least element.")
argmax = _choice("argmax", "The position of the first greatest element.")
nanmin = _choice("nanmin", "The least of what is not NaN.")
nanmax = _choice("nanmax", "The greatest of what is not NaN.")
nanargmin = _choice("nanargmin", "The position of the first least element that is not NaN.")
nanargmax = _choice("nanargmax", "The position of the first greatest element that is not NaN.")
all = _choice("all", "Whether every element is true.")
any = _choice("any", "Whether some element is true.")
count_nonzero = _choice("count_nonzero", "How many elements are not 0.")


def ptp(a: ArrayLike, axis: Axes = None, out: ndarray | None = None, keepdims: bool = False) -> ndarray:
    """The greatest less the least."""
    return stored(max(a, axis, None, keepdims) - min(a, axis, None, keepdims), out)


def _running(name: str, x: ArrayLike, axis: int | None, dtype: DTypeLike, include_initial: bool) -> ndarray:
    x, axis = along(_widened(x, dtype), axis)
    found = ops.accumulate(name, x, axis)
    if not include_initial:
        return found
    return pad(found, [(int(own == axis), 0) for own in range(x.ndim)], constant_values=int(name == "multiply"))


def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: ndarray | None = None) -> ndarray:
    """The sum so far at each place. With no axis, the array is flattened."""
    return stored(_running("add", a, axis, dtype, False), out)


def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: ndarray | None = None) -> ndarray:
    """The product so far at each place. With no axis, the array is flattened."""
    return stored(_running("multiply", a, axis, dtype, False), out)


def _only_axis(x: ArrayLike, axis: int | None) -> int | None:
    if axis is None and asarray(x).ndim > 1:
        raise ValueError("an array of several axes needs `axis`")
    return axis


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> ndarray:
    """The sum so far at each place, after a 0 if `include_initial`."""
    return _running("add", x, _only_axis(x, axis), dtype, include_initial)


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> ndarray:
    """The product so far at each place, after a 1 if `include_initial`."""
    return _running("multiply", x, _only_axis(x, axis), dtype, include_initial)


def diff(x: ArrayLike, /, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> ndarray:
    """Each element less the one before, `n` times over."""
    x = asarray(x)
    axis = axis_of(axis, x.ndim)
    if n < 0:
        raise ValueError(f"`n` must not be negative, but is {n}")
    if prepend is not None or append is not None:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [beside(x, own) for own in (prepend, x, append) if own is not None]
        x = concatenate([own if own.ndim else broadcast_to(own, edge) for own in parts], axis)
    subtract = ufuncs["not_equal" if x.dtype.kind == "b" else "subtract"]
    for _ in range(n):
        x = subtract(x[on_axis(axis, slice(1, None))], x[on_axis(axis, slice(-1))])
    return x
