"""Sorting, searching and sets."""

from typing import Any, NamedTuple

from fusor._arguments import ArrayLike, along, one_of
from fusor._elementwise import isnan
from fusor._joining import concatenate
from fusor._native import asarray, ndarray, ops, promoted
from fusor._shapes import flip

__all__ = [
    "argsort", "digitize", "intersect1d", "isin", "lexsort", "searchsorted", "setdiff1d", "sort", "top_k", "union1d",
    "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


def _check_kind(kind: str | None) -> None:
    # The sort is stable, which is all that any of them promises.
    one_of("kind", kind, None, "stable", "quicksort", "mergesort", "heapsort")


def sort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> ndarray:
    """The elements in rising order, with NaN last. Equal ones always keep their order."""
    _check_kind(kind)
    x, axis = along(x, axis)
    return flip(ops.sort(flip(x, axis), axis), axis).copy() if descending else ops.sort(x, axis)


def argsort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> ndarray:
    """The positions that `sort` takes the elements from."""
    _check_kind(kind)
    x, axis = along(x, axis)
    return x.shape[axis] - 1 - flip(ops.argsort(flip(x, axis), axis), axis) if descending else ops.argsort(x, axis)


def lexsort(keys: Any) -> ndarray:
    """The positions that sort vectors by the last key, then by the one before it, and so on."""
    first, *others = map(asarray, keys)
    order = argsort(first)
    for key in others:
        order = order[argsort(key[order])]
    return order


def top_k(x: ArrayLike, k: int, /, *, axis: int = -1, largest: bool = True) -> tuple[ndarray, ndarray]:
    """The `k` greatest or least elements in order, and their positions."""
    values, positions = ops.top_k(x, k, axis, largest)
    return values, positions


def searchsorted(x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike = None) -> ndarray:
    """Where each of `x2` would go in the sorted vector `x1`."""
    ordered, values = promoted(x1 if sorter is None else asarray(x1)[sorter], x2)
    one_of("x1.ndim", ordered.ndim, 1)
    return ops.searchsorted(ordered, values, bool(one_of("side", side, "left", "right")))


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> ndarray:
    """The bin of each value, among edges that rise or that fall."""
    x, edges = promoted(x, bins)
    side = "left" if right else "right"
    if (edges[1:] >= edges[:-1]).all():
        return searchsorted(edges, x, side)
    if (edges[1:] <= edges[:-1]).all():
        return len(edges) - searchsorted(edges[::-1], x, side)
    raise ValueError("`bins` must rise or fall")


class UniqueAllResult(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements in order. On request, also where each is first, which one each element is, and counts."""
    x = asarray(ar)
    is_plain = equal_nan or x.dtype.kind not in "fc" or not isnan(x).any()
    if is_plain and not return_index and not return_inverse:
        return ops.unique_counts(x) if return_counts else ops.unique(x)
    values, inverse = ops.unique_inverse(x) if is_plain else _with_distinct_nans(x)
    counts = ops.bincount(inverse.ravel(), None, len(values))
    first = argsort(inverse, None)[counts.cumsum() - counts] if return_index else None
    wanted = zip([first, inverse, counts], [return_index, return_inverse, return_counts])
    extras = [own for own, is_wanted in wanted if is_wanted]
    return (values, *extras) if extras else values


def _with_distinct_nans(x: ndarray) -> tuple[ndarray, ndarray]:
    is_nan = isnan(x)
    values, positions = ops.unique_inverse(x[~is_nan])
    inverse = is_nan.cumsum().reshape(x.shape) + (len(values) - 1)
    inverse[~is_nan] = positions
    return concatenate([values, x[is_nan]]), inverse


def unique_values(x: ArrayLike, /) -> ndarray:
    """The distinct elements in order. Each NaN is distinct, as in the three functions after this."""
    return unique(x, equal_nan=False)


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct elements, and which of them each element is."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """All that `unique` can give."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> ndarray:
    """The distinct elements of either, in order."""
    return ops.union1d(*promoted(ar1, ar2))


def intersect1d(ar1: ArrayLike, ar2: ArrayLike) -> ndarray:
    """The distinct elements of both, in order."""
    return ops.intersect1d(*promoted(ar1, ar2))


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike) -> ndarray:
    """The distinct elements of the first that are not in the second, in order."""
    return ops.setdiff1d(*promoted(ar1, ar2)).astype(asarray(ar1).dtype, copy=False)


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> ndarray:
    """Whether each element of `x1` is among those of `x2`."""
    return ops.isin(*promoted(x1, x2)) ^ invert
