"""Reading and writing by positions and masks."""

from typing import Any

from fusor._arguments import ArrayLike, Integers, along, beside, extents, on_axis, stored
from fusor._elementwise import where
from fusor._making import arange, meshgrid, ones, tril, triu
from fusor._native import asarray, ndarray, ops

__all__ = [
    "argwhere", "compress", "copyto", "delete", "extract", "fill_diagonal", "flatnonzero", "ix_", "nonzero", "place",
    "put", "put_along_axis", "putmask", "s_", "take", "take_along_axis", "tril_indices", "triu_indices",
    "unravel_index",
]  # fmt: skip


def _positions(x: ndarray, indices: ArrayLike) -> ndarray:
    found = beside(x, indices)
    return found.astype("int64") if found.size == 0 or found.dtype.kind == "b" else found


def take(
    x: ArrayLike, indices: ArrayLike, /, axis: int | None = None, out: ndarray | None = None, mode: str = "raise"
) -> ndarray:
    """The slices at these positions. One out of range raises, or with a `mode` is clipped or wraps."""
    x, axis = along(x, axis)
    return stored(ops.take(x, _positions(x, indices), axis, mode), out)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int | None = -1) -> ndarray:
    """For each line along the axis, the elements at that line's own positions."""
    x, axis = along(x, axis)
    return ops.take_along_axis(x, _positions(x, indices), axis)


def put_along_axis(arr: ndarray, indices: ArrayLike, values: ArrayLike, axis: int) -> None:
    """Writes to the elements that `take_along_axis` reads."""
    key = list(ix_(*(arange(length, device=arr.device) for length in arr.shape)))
    key[axis] = indices
    arr[tuple(key)] = values


def _cycled(x: ndarray, values: ArrayLike, count: int) -> ndarray:
    values = beside(x, values, x.dtype).ravel()
    return values if values.size in (1, count) else values.take(arange(count, device=x.device), mode="wrap")


def put(a: ndarray, ind: ArrayLike, v: ArrayLike) -> None:
    """Writes to these positions of the flattened array. The values repeat if they are too few."""
    positions, flat = _positions(a, ind).ravel(), a.flatten()
    flat[positions] = _cycled(a, v, positions.size)
    a[...] = flat.reshape(a.shape)


def putmask(a: ndarray, mask: ArrayLike, values: ArrayLike) -> None:
    """Where the mask holds, writes the value at the same place."""
    values = _cycled(a, values, a.size)
    a[...] = where(beside(a, mask).reshape(a.shape), values.reshape(a.shape if values.size > 1 else ()), a)


def place(arr: ndarray, mask: ArrayLike, vals: ArrayLike) -> None:
    """Where the mask holds, writes the values in turn."""
    put(arr, flatnonzero(beside(arr, mask).reshape(arr.shape)), vals)


def copyto(dst: ndarray, src: ArrayLike, *, where: ArrayLike = None) -> None:
    """Writes `src` to `dst`, everywhere or where a mask holds."""
    src = beside(dst, src, dst.dtype)
    dst[...] = src if where is None else ops.select(beside(dst, where), src, dst)


def fill_diagonal(a: ndarray, val: ArrayLike) -> None:
    """Writes to the elements whose positions are all equal."""
    line = arange(min(a.shape), device=a.device)
    a[(line,) * a.ndim] = _cycled(a, val, len(line))


def flatnonzero(a: ArrayLike) -> ndarray:
    """The flat positions of the elements that are not 0. It waits for their number."""
    return ops.flatnonzero(a)


def argwhere(a: ArrayLike) -> ndarray:
    """A row of positions for each element that is not 0."""
    return ops.argwhere(a)


def nonzero(x: ArrayLike, /) -> tuple[ndarray, ...]:
    """For each axis, the positions of the elements that are not 0."""
    x = asarray(x)
    if x.ndim == 0:
        raise ValueError("a 0-d array has no positions")
    return (flatnonzero(x),) if x.ndim == 1 else tuple(column.copy() for column in argwhere(x).T)


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> ndarray:
    """The slices along the axis at which the condition holds."""
    x, axis = along(a, axis)
    return x[on_axis(axis, flatnonzero(beside(x, condition)))]


def extract(condition: ArrayLike, arr: ArrayLike) -> ndarray:
    """The elements at which the condition holds."""
    return compress(condition, arr)


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> ndarray:
    """A copy without these slices."""
    x, axis = along(arr, axis)
    is_kept = ones(x.shape[axis], bool, device=x.device)
    is_kept[obj] = False
    return compress(is_kept, x, axis)


def unravel_index(indices: ArrayLike, shape: Integers) -> tuple[ndarray, ...]:
    """Flat positions as positions along each axis."""
    return tuple(ops.unravel_index(indices, extents(shape)))


def ix_(*args: ArrayLike) -> tuple[ndarray, ...]:
    """The index that picks these rows, these columns, and so on."""
    lines = [flatnonzero(own) if own.dtype.kind == "b" else own for own in map(asarray, args)]
    return meshgrid(*lines, indexing="ij", sparse=True)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[ndarray, ...]:
    """The positions of a matrix's lower triangle."""
    return nonzero(tril(ones((n, n if m is None else m), bool), k))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[ndarray, ...]:
    """The positions of a matrix's upper triangle."""
    return nonzero(triu(ones((n, n if m is None else m), bool), k))


class _Index:
    """`s_[1:, ::2]` is that index, as a value."""

    def __getitem__(self, key: Any) -> Any:
        return key


s_ = _Index()
