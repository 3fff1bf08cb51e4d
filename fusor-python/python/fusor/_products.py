"""Sums of products."""

import math
from collections.abc import Callable
from typing import Any

from fusor._arguments import ArrayLike, DTypeLike, integers, stored
from fusor._elementwise import conj, multiply
from fusor._native import ndarray, ops, promoted
from fusor._shapes import diagonal, moveaxis, ravel

__all__ = ["cross", "dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "trace", "vdot", "vecdot"]


def _product(multiplied: Callable[..., ndarray], *operands: ArrayLike) -> ndarray:
    """The product of booleans is whether any pair is true."""
    alike = promoted(*operands)
    if alike and alike[0].dtype.kind == "b":
        return multiplied(*(own.astype("float32") for own in alike)) != 0
    return multiplied(*alike)


def matmul(x1: ArrayLike, x2: ArrayLike, /, out: ndarray | None = None) -> ndarray:
    """The product of matrices, or of stacks of them."""
    return stored(_product(ops.matmul, x1, x2), out)


def dot(a: ArrayLike, b: ArrayLike, out: ndarray | None = None) -> ndarray:
    """The sums of products along the last axis of `a`, and the second to last of `b` or its only one."""
    return stored(_product(ops.dot, a, b), out)


def vdot(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """The inner product of the flattened arrays, with `a` conjugated."""
    return vecdot(ravel(a), ravel(b))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """The inner products along an axis, with `x1` conjugated."""
    a, b = (moveaxis(own, axis, -1) for own in promoted(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vectors of {a.shape[-1]} and {b.shape[-1]} elements have no inner product")
    return ((conj(a) if a.dtype.kind == "c" else a) * b).sum(-1, a.dtype)


def outer(a: ArrayLike, b: ArrayLike, out: ndarray | None = None) -> ndarray:
    """Each element of `a` times each of `b`, as a matrix."""
    return multiply(ravel(a)[:, None], ravel(b), out=out)


def inner(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """The sums of products along both last axes."""
    a, b = promoted(a, b)
    return tensordot(a, b, axes=(-1, -1)) if a.ndim and b.ndim else a * b


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: Any = 2) -> ndarray:
    """The sums of products along pairs of axes, or along so many of the last of `x1` and the first of `x2`."""
    a, b = promoted(x1, x2)
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(integers, axes)
    count = len(first)
    a, b = moveaxis(a, first, range(-count, 0)), moveaxis(b, second, range(count))
    rows, summed, columns = a.shape[: a.ndim - count], b.shape[:count], b.shape[count:]
    if a.shape[a.ndim - count :] != summed:
        raise ValueError(f"the axes to sum have lengths {a.shape[a.ndim - count :]} and {summed}")
    terms = math.prod(summed)
    return matmul(a.reshape(math.prod(rows), terms), b.reshape(terms, math.prod(columns))).reshape(rows + columns)


def einsum(subscripts: str, *operands: ArrayLike, out: ndarray | None = None, optimize: Any = True) -> ndarray:
    """The sums of products that the subscripts name. fusor picks their order, whatever `optimize` is."""
    return stored(_product(lambda *alike: ops.einsum(subscripts, alike), *operands), out)


def kron(a: ArrayLike, b: ArrayLike) -> ndarray:
    """A copy of `b` for each element of `a`, scaled by it."""
    return _product(ops.kron, a, b)


def cross(a: ArrayLike, b: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """The cross products of vectors of 3 along an axis."""
    return moveaxis(ops.cross(*(moveaxis(own, axis, -1) for own in promoted(a, b))), -1, axis)


def trace(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None) -> ndarray:
    """The sum of a diagonal."""
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)
