"""Iterative solvers. Each loop runs on the device, and its derivative is one more solve.

A matrix is sparse, dense, a `LinearOperator` or a function. SciPy's second result is always 0 here, since failing to
converge raises `LinAlgError`.
"""

from collections.abc import Callable
from typing import Any

from fusor._arguments import ArrayLike, DTypeLike, beside, inexact
from fusor._native import asarray, krylov, ndarray, result_type
from fusor.sparse._csr import csr_array

__all__ = ["LinearOperator", "bicgstab", "cg", "gmres"]


class LinearOperator:
    """A matrix that is known by its product with a vector."""

    def __init__(
        self, shape: tuple[int, int], matvec: Callable[[ndarray], ndarray], *, dtype: DTypeLike = None
    ) -> None:
        self.shape, self.matvec, self.dtype = shape, matvec, dtype

    def __matmul__(self, x: ndarray) -> ndarray:
        return self.matvec(x)

    __call__ = __matmul__


def _solve(
    method: str, restart: int, A: Any, b: ArrayLike, x0: ArrayLike, M: Any, *options: Any
) -> tuple[ndarray, int]:
    b = inexact(b)
    A, M = (
        own if own is None or callable(own) else csr_array(own) if hasattr(own, "tocsr") else beside(b, own)
        for own in (A, M)
    )
    b = asarray(b, b.dtype if getattr(A, "dtype", None) is None else result_type(A.dtype, b))

    def product(matrix: Any) -> Callable[[list[ndarray]], list[ndarray]]:
        return lambda given: [asarray(matrix(*given) if callable(matrix) else matrix @ given[0], b.dtype)]

    guess = None if x0 is None else beside(b, x0, b.dtype)
    return krylov((method, restart), product(A), None if M is None else product(M), b, guess, options), 0


def cg(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> tuple[ndarray, int]:
    """Solves `A @ x = b` by conjugate gradients. `A` is symmetric or Hermitian, and positive definite."""
    return _solve("cg", 0, A, b, x0, M, rtol, atol, maxiter)


def bicgstab(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> tuple[ndarray, int]:
    """Solves `A @ x = b` by stabilised biconjugate gradients."""
    return _solve("bicgstab", 0, A, b, x0, M, rtol, atol, maxiter)


def gmres(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int = 20,
    maxiter: int | None = None,
    M: Any = None,
) -> tuple[ndarray, int]:
    """Solves `A @ x = b` by generalised minimal residuals. As in SciPy, `maxiter` counts restarts."""
    return _solve("gmres", restart, A, b, x0, M, rtol, atol, maxiter and maxiter * restart)
