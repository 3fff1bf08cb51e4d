"""What a ufunc can do besides being called: `add.reduce`, `add.at` and the rest."""

from typing import Any

from fusor import _reductions
from fusor._arguments import ArrayLike, Axes, DTypeLike, along, beside, stored
from fusor._native import add_at, asarray, ndarray, ops, ufunc

_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "fmin": "nanmin",
    "fmax": "nanmax",
    "logical_and": "all",
    "logical_or": "any",
}
_SCANS = ("add", "multiply", "minimum", "maximum")


def _name(self: ufunc, method: str, known: Any) -> str:
    if self.__name__ not in known:
        raise NotImplementedError(f"fusor has `{method}` for {', '.join(known)}, but not for {self.__name__}")
    return self.__name__


def _operand(name: str, array: ArrayLike, dtype: DTypeLike) -> ndarray:
    return _reductions._widened(array, dtype) if name in ("add", "multiply") else asarray(array, dtype)


def reduce(
    self: ufunc,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    keepdims: bool = False,
) -> ndarray:
    """Combines the elements along these axes."""
    name = _name(self, "reduce", _REDUCTIONS)
    found = getattr(_reductions, _REDUCTIONS[name])(asarray(array, dtype), axis, keepdims=keepdims)
    return stored(asarray(found, dtype), out)


def accumulate(
    self: ufunc, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: ndarray | None = None
) -> ndarray:
    """Combines each element with those before it."""
    name = _name(self, "accumulate", _SCANS)
    return stored(ops.accumulate(name, _operand(name, array, dtype), axis), out)


def reduceat(self: ufunc, array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DTypeLike = None) -> ndarray:
    """Combines the elements from each index up to the next. The indices must not fall."""
    name = _name(self, "reduceat", _SCANS)
    x, axis = along(_operand(name, array, dtype), axis)
    starts = beside(x, indices)
    found = x.take(starts, axis)
    if starts.size == 0:
        return found
    least_step = ops.least_step(starts)
    if least_step < 0:
        raise NotImplementedError("fusor's `reduceat` takes indices that do not fall")
    if name == "add" and least_step > 0:
        return asarray(ops.sum_segments(x, starts, axis), x.dtype)
    # Each element's key is how many segments have begun. One that is empty keeps its first element, as in NumPy.
    keys, totals = ops.reduce_by_key(name, x, ops.bincount(starts, None, x.shape[axis]).cumsum(), axis)
    first = int(starts[0] > 0)
    found.swapaxes(0, axis)[keys[first:] - 1] = totals.swapaxes(0, axis)[first:]
    return found


def outer(self: ufunc, a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """The function of every element of `a` with every element of `b`."""
    return self(asarray(a)[(..., *[None] * asarray(b).ndim)], b)


def at(self: ufunc, a: ndarray, indices: Any, b: ArrayLike, /) -> None:
    """`a[indices] += b` or `-= b`, in which an index that repeats counts each time."""
    add_at(a, indices, b if _name(self, "at", ("add", "subtract")) == "add" else -beside(a, b, a.dtype))


for _method in reduce, accumulate, reduceat, outer, at:
    setattr(ufunc, _method.__name__, _method)
