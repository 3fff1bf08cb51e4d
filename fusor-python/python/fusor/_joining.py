"""Joining, repeating, rolling and padding."""

from collections.abc import Iterable
from typing import Any

from fusor._arguments import ArrayLike, Axes, DTypeLike, Integers, along, beside, extents, integers, numbers, stored
from fusor._native import asarray, ndarray, ops
from fusor._shapes import atleast_1d, atleast_2d, atleast_3d, ravel

__all__ = [
    "append", "column_stack", "concat", "concatenate", "dstack", "hstack", "pad", "repeat", "roll", "stack", "tile",
    "vstack",
]  # fmt: skip


def _as(arrays: Iterable[ArrayLike], dtype: DTypeLike) -> Iterable[ArrayLike]:
    return arrays if dtype is None else [asarray(own, dtype) for own in arrays]


def concatenate(
    arrays: Iterable[ArrayLike], /, axis: int | None = 0, out: ndarray | None = None, *, dtype: DTypeLike = None
) -> ndarray:
    """The arrays end to end along an axis. None flattens them."""
    # Loops join short rows on every step, where each further call would show.
    if axis is not None and out is None and dtype is None:
        return ops.concatenate(arrays, axis)
    parts = _as(arrays, dtype)
    return stored(ops.concatenate(map(ravel, parts) if axis is None else parts, axis or 0), out)


concat = concatenate


def stack(
    arrays: Iterable[ArrayLike], /, axis: int = 0, out: ndarray | None = None, *, dtype: DTypeLike = None
) -> ndarray:
    """The arrays side by side along a new axis."""
    return stored(ops.stack(_as(arrays, dtype), axis), out)


def vstack(tup: Iterable[ArrayLike]) -> ndarray:
    """The arrays as rows."""
    return concatenate(map(atleast_2d, tup))


def hstack(tup: Iterable[ArrayLike]) -> ndarray:
    """Vectors end to end, or matrices side by side."""
    parts = [atleast_1d(own) for own in tup]
    return concatenate(parts, int(any(own.ndim > 1 for own in parts)))


def dstack(tup: Iterable[ArrayLike]) -> ndarray:
    """The arrays along the third axis."""
    return concatenate(map(atleast_3d, tup), 2)


def column_stack(tup: Iterable[ArrayLike]) -> ndarray:
    """Vectors and matrices as columns."""
    return concatenate([own.reshape(-1, 1) if own.ndim < 2 else own for own in map(asarray, tup)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """The array with more values at its end."""
    return concatenate([arr, values], axis)


def tile(x: ArrayLike, repetitions: Integers, /) -> ndarray:
    """The whole array, so many times along each axis."""
    return ops.tile(x, extents(repetitions))


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> ndarray:
    """Each element so many times. With a count for each, it waits for their sum."""
    x, axis = along(x, axis)
    counts = beside(x, repeats)
    if counts.size == 1:
        return ops.repeat(x, extents(repeats)[0], axis)
    if counts.shape != (x.shape[axis],) or (counts.size and (counts.dtype.kind not in "iu" or (counts < 0).any())):
        raise ValueError(f"`repeats` needs {x.shape[axis]} integers, none of them negative")
    counts = counts.astype("int64")
    places = ops.arange(0, int(counts.sum()), 1, counts.dtype, x.device)
    return x.take(counts.cumsum().searchsorted(places, "right"), axis, mode="clip")


def roll(x: ArrayLike, /, shift: Integers, axis: Axes = None) -> ndarray:
    """The elements moved along these axes. Those that leave one end enter the other."""
    x, shifts = asarray(x), integers(shift)
    if axis is None:
        return ops.roll(x.ravel(), [sum(shifts)], [0]).reshape(x.shape)
    axes = integers(axis)
    return ops.roll(x, shifts, axes * len(shifts) if len(axes) == 1 else axes)


def _pairs(given: Any, rank: int) -> list[tuple[Any, Any]]:
    """NumPy's ways to give a value for both ends of each axis."""
    given = numbers(given)
    rows = given if hasattr(given, "__len__") and any(hasattr(own, "__len__") for own in given) else [given]
    pairs = [tuple(row) * (3 - len(row)) if hasattr(row, "__len__") else (row, row) for row in rows]
    if len(pairs) not in (1, rank) or any(len(own) != 2 for own in pairs):
        raise ValueError(f"{given} is not one value, one pair, or a pair for each of {rank} axes")
    return pairs * rank if len(pairs) == 1 else pairs


def pad(array: ArrayLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> ndarray:
    """The array with a border, by the `mode` "constant", "edge", "wrap", "reflect" or "symmetric"."""
    x = asarray(array)
    widths = [tuple(extents(own)) for own in _pairs(pad_width, x.ndim)]
    if constant_values is not None and mode != "constant":
        raise ValueError(f"mode {mode!r} takes no `constant_values`")
    values = _pairs(0 if constant_values is None else constant_values, x.ndim)
    if len({own for pair in values for own in pair}) <= 1:
        return ops.pad(x, widths, mode, numbers(values[0][0]) if values else 0)
    for axis, ((before, after), pair) in enumerate(zip(widths, values)):
        for width, value in zip([(before, 0), (0, after)], pair):
            x = ops.pad(x, [width if own == axis else (0, 0) for own in range(x.ndim)], mode, numbers(value))
    return x
