"""New arrays."""

import math
from collections.abc import Callable
from typing import Any

from fusor._arguments import ArrayLike, DeviceLike, DTypeLike, Integers, extents, numbers, one_of
from fusor._joining import stack
from fusor._native import asarray, dtype as _dtype, from_bytes, ndarray, ops, result_type, usual_float
from fusor._shapes import broadcast_arrays, broadcast_to

__all__ = [
    "arange", "array", "asanyarray", "ascontiguousarray", "copy", "diag", "diagflat", "empty", "empty_like", "eye",
    "frombuffer", "fromfunction", "full", "full_like", "identity", "indices", "linspace", "logspace", "meshgrid",
    "mgrid", "ogrid", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def array(
    object: ArrayLike, dtype: DTypeLike = None, *, copy: bool | None = True, ndmin: int = 0, device: DeviceLike = None
) -> ndarray:
    """A copy of the object as an array, with at least `ndmin` axes."""
    made = asarray(object, dtype, device=device, copy=copy)
    return made[(None,) * (ndmin - made.ndim)] if ndmin > made.ndim else made


def copy(a: ArrayLike) -> ndarray:
    """An array that later writes to `a` do not change. It costs nothing until one of the two is written."""
    return asarray(a, copy=True)


asanyarray = ascontiguousarray = asarray


def full(shape: Integers, fill_value: ArrayLike, dtype: DTypeLike = None, *, device: DeviceLike = None) -> ndarray:
    """An array with this value everywhere."""
    return ops.full(asarray(fill_value, dtype, device=device), extents(shape))


def zeros(shape: Integers, dtype: DTypeLike = None, *, device: DeviceLike = None) -> ndarray:
    """An array of zeros."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Integers, dtype: DTypeLike = None, *, device: DeviceLike = None) -> ndarray:
    """An array of ones."""
    return full(shape, 1.0, dtype, device=device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    *,
    shape: Integers | None = None,
    device: DeviceLike = None,
) -> ndarray:
    """An array like `x`, with this value everywhere."""
    x = asarray(x)
    dtype = x.dtype if dtype is None else dtype
    return full(x.shape if shape is None else shape, fill_value, dtype, device=device or x.device)


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike = None, *, shape: Integers | None = None, device: DeviceLike = None
) -> ndarray:
    """Zeros like `x`."""
    return full_like(x, 0, dtype, shape=shape, device=device)


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike = None, *, shape: Integers | None = None, device: DeviceLike = None
) -> ndarray:
    """Ones like `x`."""
    return full_like(x, 1, dtype, shape=shape, device=device)


# Zeros take no memory or time until they are written.
empty = zeros
empty_like = zeros_like


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: DTypeLike = None, *, device: DeviceLike = None
) -> ndarray:
    """`start`, `start + step` and so on, up to `stop` but without it."""
    start, stop, step = (numbers(own) + 0 for own in ((0, start, step) if stop is None else (start, stop, step)))
    if all(isinstance(own, int) for own in (start, stop, step)):
        return asarray(ops.arange(start, stop, step, "uint64" if dtype == _dtype("uint64") else "int64", device), dtype)
    if step == 0 or not math.isfinite((stop - start) / step):
        raise ValueError(f"there is no range from {start} to {stop} in steps of {step}")
    steps = arange(math.ceil((stop - start) / step), device=device)
    return asarray(float(start) + steps * (float(start + step) - start), dtype)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
) -> Any:
    """`num` evenly spaced numbers, and with `retstep` also their spacing."""
    start, stop, [num] = numbers(start), numbers(stop), extents(num)
    working = result_type(usual_float(device), start, stop) if dtype is None else _dtype(dtype)
    count, ends = num + (not endpoint), map(complex if working.kind == "c" else float, (start, stop))
    made = ops.linspace(*ends, count, working if working.kind in "fc" else usual_float(device), device)[:num]
    made = (made if working.kind in "fc" else made // 1).astype(working)
    return (made, (stop - start) / (count - 1) if count > 1 else math.nan) if retstep else made


def logspace(
    start: float, stop: float, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: DTypeLike = None
) -> ndarray:
    """`base` to evenly spaced powers."""
    return asarray(base ** linspace(start, stop, num, endpoint), dtype)


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: DTypeLike = None, *, device: DeviceLike = None
) -> ndarray:
    """A matrix with ones on diagonal `k`."""
    return triu(tril(ones((n_rows, n_rows if n_cols is None else n_cols), dtype, device=device), k), k)


def identity(n: int, dtype: DTypeLike = None) -> ndarray:
    """A square matrix with ones on its diagonal."""
    return eye(n, dtype=dtype)


def tril(x: ArrayLike, /, k: int = 0) -> ndarray:
    """The matrices with zeros above diagonal `k`."""
    return ops.tril(x, k)


def triu(x: ArrayLike, /, k: int = 0) -> ndarray:
    """The matrices with zeros below diagonal `k`."""
    return ops.triu(x, k)


def diagflat(v: ArrayLike, k: int = 0) -> ndarray:
    """The square matrix with the flattened array on diagonal `k`."""
    return ops.diagflat(v, k)


def diag(v: ArrayLike, k: int = 0) -> ndarray:
    """Diagonal `k` of a matrix, or the matrix with a vector there."""
    v = asarray(v)
    return v.diagonal(k) if one_of("v.ndim", v.ndim, 1, 2) else diagflat(v, k)


def meshgrid(*arrays: ArrayLike, indexing: str = "xy", sparse: bool = False) -> tuple[ndarray, ...]:
    """The coordinates of every point of a grid. They take no memory."""
    axes = list(range(len(arrays)))
    if one_of("indexing", indexing, "ij", "xy"):
        axes[:2] = axes[:2][::-1]
    lines = [
        asarray(own).reshape([-1 if at == axis else 1 for at in range(len(axes))]) for own, axis in zip(arrays, axes)
    ]
    return tuple(map(copy, lines if sparse else broadcast_arrays(*lines)))


def indices(dimensions: Integers, dtype: DTypeLike = int) -> ndarray:
    """Each element's position along each axis, stacked."""
    return stack(meshgrid(*(arange(length, dtype=dtype) for length in extents(dimensions)), indexing="ij"))


def fromfunction(function: Callable[..., Any], shape: Integers, *, dtype: DTypeLike = float) -> Any:
    """The function of every element's positions."""
    return function(*indices(shape, dtype))


def frombuffer(buffer: Any, dtype: DTypeLike = float) -> ndarray:
    """A vector of these bytes. It is a copy, and so read-only."""
    data = bytes(buffer)
    made = from_bytes(data, dtype, [len(data) // _dtype(dtype).itemsize])
    return broadcast_to(made, made.shape)


class _Grid:
    """`mgrid[0:4, 0:1:5j]` is the points of a grid. An imaginary step is a count, and includes the end."""

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, tuple):
            lines = [self[own] for own in key]
            found = meshgrid(*(own.astype(result_type(*lines)) for own in lines), indexing="ij", sparse=self._is_sparse)
            return found if self._is_sparse else stack(found)
        if isinstance(key.step, complex):
            return linspace(key.start or 0, key.stop, int(abs(key.step)))
        return arange(key.start or 0, key.stop, 1 if key.step is None else key.step)


mgrid = _Grid(is_sparse=False)
ogrid = _Grid(is_sparse=True)
