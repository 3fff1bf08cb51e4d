"""Linear algebra. A function of a matrix also takes a stack of them, along the first axes."""

import math
from typing import Any, NamedTuple

from fusor import _products, _shapes
from fusor._arguments import ArrayLike, Axes, DTypeLike, axes_of, beside, inexact, one_of
from fusor._elementwise import conj, where
from fusor._making import eye
from fusor._native import LinAlgError, asarray, ndarray, ops, promoted
from fusor._products import cross, matmul, tensordot, vecdot
from fusor._shapes import matrix_transpose

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "expm", "inv",
    "lstsq", "lu", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "norm", "outer", "pinv",
    "qr", "slogdet", "solve", "solve_triangular",
    "solve_tridiagonal", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


class EighResult(NamedTuple):
    eigenvalues: ndarray
    eigenvectors: ndarray


EigResult = EighResult


class QRResult(NamedTuple):
    Q: ndarray
    R: ndarray


class SlogdetResult(NamedTuple):
    sign: ndarray
    logabsdet: ndarray


class SVDResult(NamedTuple):
    U: ndarray
    S: ndarray
    Vh: ndarray


def _adjoint(x: ArrayLike) -> ndarray:
    return conj(inexact(x)).mT


def _lower(x: ArrayLike, UPLO: str) -> ndarray:
    return _adjoint(x) if one_of("UPLO", UPLO, "L", "U") else inexact(x)


def solve(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """The `x` for which `x1 @ x` is `x2`."""
    return ops.solve(*promoted(x1, x2, inexact=True))


def solve_triangular(a: ArrayLike, b: ArrayLike, *, lower: bool = False) -> ndarray:
    """`solve`, reading only one triangle of `a`, as in SciPy."""
    return ops.solve_triangular(*promoted(a, b, inexact=True), lower)


def solve_tridiagonal(lower: ArrayLike, diagonal: ArrayLike, upper: ArrayLike, b: ArrayLike, /) -> ndarray:
    """Solves tridiagonal systems along the last axis. `lower` and `upper` are one element shorter than the others."""
    return ops.solve_tridiagonal(*promoted(lower, diagonal, upper, b, inexact=True))


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """The least-squares solution, its squared residuals, the rank and the singular values."""
    a, b = promoted(a, b, inexact=True)
    solution, residuals, rank, values = ops.lstsq(a, b, None if rcond is None or rcond < 0 else rcond)
    if a.ndim == 2:
        residuals = residuals.ravel()[: None if rank == a.shape[1] < a.shape[0] else 0]
    return solution, residuals, rank.astype("int64")[()], values


def inv(x: ArrayLike, /) -> ndarray:
    """The inverse."""
    return ops.inv(inexact(x))


def pinv(x: ArrayLike, /, rcond: ArrayLike = None, *, rtol: ArrayLike = None) -> ndarray:
    """The pseudo-inverse. Singular values up to `rtol` times the greatest count as 0."""
    x, tolerance = inexact(x), rcond if rtol is None else rtol
    if tolerance is None or isinstance(tolerance, int | float):
        return ops.pinv(x, tolerance)
    u, values, vh = svd(x, full_matrices=False)
    return _adjoint(vh) @ (where(_are_kept(values, tolerance), 1 / values, 0)[..., None] * _adjoint(u))


def _are_kept(values: ndarray, tolerance: ArrayLike) -> ndarray:
    return values > values[..., :1] * beside(values, tolerance, values.dtype)[..., None]


def matrix_rank(x: ArrayLike, /, tol: ArrayLike = None, *, rtol: ArrayLike = None) -> ndarray:
    """How many singular values are above `tol`, or above `rtol` times the greatest."""
    if tol is not None and rtol is not None:
        raise ValueError("give `tol` or `rtol`, not both")
    x = _shapes.atleast_2d(inexact(x))
    if tol is not None:
        return (svdvals(x) > beside(x, tol)[..., None]).sum(-1)
    return ops.matrix_rank(x) if rtol is None else _are_kept(svdvals(x), rtol).sum(-1)


def det(x: ArrayLike, /) -> ndarray:
    """The determinant."""
    return ops.det(inexact(x))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size."""
    return SlogdetResult(*ops.slogdet(inexact(x)))


def lu(a: ArrayLike) -> tuple[ndarray, ndarray, ndarray]:
    """`p`, `l` and `u` whose product is `a`, as in SciPy."""
    rows, lower, upper = ops.lu(inexact(a))
    return eye(rows.shape[-1], dtype=lower.real.dtype, device=lower.device)[rows].mT, lower, upper


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> ndarray:
    """The lower triangle whose product with its adjoint is `x`, or that adjoint."""
    return _adjoint(ops.cholesky(_adjoint(x))) if upper else ops.cholesky(inexact(x))


def qr(x: ArrayLike, /, mode: str = "reduced") -> Any:
    """Orthonormal columns and an upper triangle whose product is `x`."""
    found = QRResult(*ops.qr(inexact(x), one_of("mode", mode, "reduced", "complete", "r") == 1))
    return found.R if mode == "r" else found


def svd(x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """The singular value decomposition."""
    return SVDResult(*ops.svd(inexact(x), full_matrices)) if compute_uv else svdvals(x)


def svdvals(x: ArrayLike, /) -> ndarray:
    """The singular values, greatest first."""
    return ops.svdvals(inexact(x))


def eigh(x: ArrayLike, /, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues and the eigenvectors of a symmetric or Hermitian matrix."""
    return EighResult(*ops.eigh(_lower(x, UPLO)))


def eigvalsh(x: ArrayLike, /, UPLO: str = "L") -> ndarray:
    """The rising eigenvalues of a symmetric or Hermitian matrix."""
    return ops.eigvalsh(_lower(x, UPLO))


def eig(x: ArrayLike, /) -> EighResult:
    """The eigenvalues and eigenvectors. They are always complex."""
    return EigResult(*ops.eig(inexact(x)))


def eigvals(x: ArrayLike, /) -> ndarray:
    """The eigenvalues. They are always complex."""
    return ops.eigvals(inexact(x))


def matrix_power(x: ArrayLike, n: int, /) -> ndarray:
    """The matrix times itself `n` times, or its inverse for a negative `n`."""
    return ops.matrix_power(inexact(x) if n < 0 else x, n)


def expm(A: ArrayLike) -> ndarray:
    """The exponential of a matrix, as in SciPy."""
    return ops.expm(inexact(A))


def _norm_name(ord: Any) -> str:
    names = ("fro", "nuc", "1", "2", "inf")
    return names[one_of("ord", ord, "fro", "nuc", 1, 2, math.inf)]


def cond(x: ArrayLike, p: Any = None) -> ndarray:
    """The condition number in a norm, by default the spectral one."""
    return ops.cond(inexact(x), _norm_name(2 if p is None else p))


def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> ndarray:
    """The norm of order `ord` along these axes."""
    return ops.vector_norm(inexact(x), axis, keepdims, ord)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> ndarray:
    """The norm "fro", "nuc", 1, 2 or inf. A negative one takes the least where its opposite takes the greatest."""
    x = inexact(x)
    if ord in (-1, -2, -math.inf):
        found = (svdvals(x) if ord == -2 else abs(x).sum(-2 if ord == -1 else -1)).min(-1)
    else:
        found = ops.matrix_norm(x, _norm_name(ord))
    return found[..., None, None] if keepdims else found


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    """`vector_norm` along one axis, and `matrix_norm` along two."""
    axes = axes_of(axis, asarray(x).ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"a norm of order {ord} is along one axis or two, not {len(axes)}")
    found = matrix_norm(_shapes.moveaxis(x, axes, (-2, -1)), ord=ord)
    return _shapes.expand_dims(found, axes) if keepdims else found


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> ndarray:
    """A read-only view of a diagonal."""
    return _shapes.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> ndarray:
    """The sum of a diagonal."""
    return _products.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """The outer product of two vectors."""
    one_of("ndim", (_shapes.ndim(x1), _shapes.ndim(x2)), (1, 1))
    return _products.outer(x1, x2)
