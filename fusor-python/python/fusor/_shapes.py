"""Views: the same elements in another arrangement. A write to one changes the array."""

import itertools
from collections.abc import Sequence
from typing import Any

from fusor import _native
from fusor._arguments import ArrayLike, Axes, Integers, axes_of, axis_of, extents, integers, on_axis, one_of
from fusor._native import asarray, ndarray, permute

__all__ = [
    "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes", "broadcast_to",
    "diagonal", "expand_dims", "flip", "fliplr", "flipud", "matrix_transpose", "moveaxis", "ndim", "permute_dims",
    "ravel", "reshape", "rot90", "shape", "size", "split", "squeeze", "swapaxes", "transpose", "unstack",
]  # fmt: skip


def shape(a: ArrayLike) -> tuple[int, ...]:
    """The length of each axis."""
    return asarray(a).shape


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return asarray(a).ndim


def size(a: ArrayLike, axis: int | None = None) -> int:
    """The number of elements, or the length of one axis."""
    return asarray(a).size if axis is None else shape(a)[axis]


def reshape(x: ArrayLike, /, shape: Integers, order: str = "C", *, copy: bool | None = None) -> ndarray:
    """The elements in another shape, of which one length may be -1. It is a view wherever NumPy's is."""
    if one_of("order", order, "C", "F"):
        return _native.reshape(asarray(x).T, integers(shape)[::-1], copy).T
    return _native.reshape(asarray(x), integers(shape), copy)


def ravel(a: ArrayLike, order: str = "C") -> ndarray:
    """The elements as a vector."""
    return reshape(a, -1, order)


def transpose(x: ArrayLike, /, axes: Axes = None) -> ndarray:
    """The axes in this order, or else reversed."""
    return asarray(x).T if axes is None else permute(asarray(x), integers(axes))


permute_dims = transpose


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> ndarray:
    """The array with two axes exchanged."""
    a = asarray(a)
    order, first, second = list(range(a.ndim)), axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    order[first], order[second] = second, first
    return permute(a, order)


def matrix_transpose(x: ArrayLike, /) -> ndarray:
    """The array with its last two axes exchanged."""
    return swapaxes(x, -1, -2)


def moveaxis(x: ArrayLike, source: Axes, destination: Axes, /) -> ndarray:
    """The array with some axes in new places, and the others in their order."""
    x = asarray(x)
    moved = dict(zip(axes_of(destination, x.ndim), axes_of(source, x.ndim), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved.values())
    return permute(x, [moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> ndarray:
    """The array with new axes of length 1 at these places."""
    x = asarray(x)
    rank = x.ndim + len(integers(axis))
    new = axes_of(axis, rank)
    return x[(*(None if own in new else slice(None) for own in range(rank)), ...)]


def squeeze(x: ArrayLike, /, axis: Axes = None) -> ndarray:
    """The array without these axes of length 1, or without any."""
    x = asarray(x)
    dropped = [own for own in axes_of(axis, x.ndim) if axis is not None or x.shape[own] == 1]
    if any(x.shape[own] != 1 for own in dropped):
        raise ValueError(f"axis {axis} of shape {x.shape} is not of length 1")
    return x[(*(0 if own in dropped else slice(None) for own in range(x.ndim)), ...)]


def flip(x: ArrayLike, /, axis: Axes = None) -> ndarray:
    """The elements in reverse order along these axes."""
    x = asarray(x)
    flipped = axes_of(axis, x.ndim)
    return x[(*(slice(None, None, -1 if own in flipped else 1) for own in range(x.ndim)), ...)]


def flipud(m: ArrayLike) -> ndarray:
    """The rows in reverse order."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> ndarray:
    """The columns in reverse order."""
    return flip(m, 1)


def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> ndarray:
    """The array turned `k` quarters, from the first axis towards the second."""
    return asarray(m)[...] if k % 4 == 0 else rot90(swapaxes(flip(m, axes[1]), *axes), k % 4 - 1, axes)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """A read-only view of a diagonal, as the last axis."""
    return _native.diagonal(asarray(a), offset, [axis1, axis2])


def broadcast_to(x: ArrayLike, /, shape: Integers) -> ndarray:
    """A read-only view that repeats the array to fill this shape."""
    return _native.broadcast_to(asarray(x), extents(shape))


def broadcast_shapes(*shapes: Integers) -> tuple[int, ...]:
    """The shape of a result of arrays of these shapes."""
    lengths = [set(own) - {1} for own in itertools.zip_longest(*(extents(own)[::-1] for own in shapes), fillvalue=1)]
    if any(len(own) > 1 for own in lengths):
        raise ValueError(f"shapes {shapes} do not broadcast")
    return tuple(min(own, default=1) for own in reversed(lengths))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[ndarray, ...]:
    """Views of one shape. One that repeats elements is read-only."""
    common = broadcast_shapes(*map(shape, arrays))
    return tuple(own if own.shape == common else broadcast_to(own, common) for own in map(asarray, arrays))


def _with_rank(arrays: Sequence[ArrayLike], *indices: Any) -> Any:
    found = tuple(own[indices[own.ndim]] if own.ndim < len(indices) else own for own in map(asarray, arrays))
    return found[0] if len(found) == 1 else found


def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each array, with at least one axis."""
    return _with_rank(arrays, None)


def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each array, with at least two axes."""
    return _with_rank(arrays, (None, None), None)


def atleast_3d(*arrays: ArrayLike) -> Any:
    """Each array, with at least three axes."""
    return _with_rank(arrays, (None, None, None), (None, ..., None), (..., None))


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    """The slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """The parts between these positions, or so many parts of nearly one length."""
    ary, cuts = asarray(ary), integers(indices_or_sections)
    axis = axis_of(axis, ary.ndim)
    if ndim(indices_or_sections) == 0:
        if cuts[0] < 1:
            raise ValueError(f"an array cannot be split in {cuts[0]} parts")
        length, longer = divmod(ary.shape[axis], cuts[0])
        cuts = [at * length + min(at, longer) for at in range(1, cuts[0])]
    return [ary[on_axis(axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """The parts between these positions, or so many equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise ValueError(f"axis {axis} of shape {shape(ary)} has no {indices_or_sections} equal parts")
    return parts
