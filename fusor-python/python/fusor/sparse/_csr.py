"""The sparse matrix."""

from typing import Any, Self

from fusor._arguments import ArrayLike, DTypeLike, beside, extents
from fusor._native import Device, asarray, dtype, ndarray, ops, promoted
from fusor._shapes import broadcast_to


class csr_array:
    """A matrix that stores only some entries.

    It is made of a dense matrix, another sparse one, a shape, `(data, (rows, columns))` or `(data, indices, indptr)`.
    Its `data` can be written and differentiated, but its entries stay where they are.
    """

    ndim = 2
    format = "csr"
    # NumPy's operators leave it to this class's own.
    __array_ufunc__ = None

    shape: tuple[int, int]
    data: ndarray

    def __init__(self, arg1: Any, shape: Any = None, dtype: DTypeLike = None) -> None:
        (height, width), self._pattern, self.data = _parsed(arg1, None if shape is None else extents(shape), dtype)
        self.shape = height, width
        if shape is not None and tuple(shape) != self.shape:
            raise ValueError(f"the matrix has shape {self.shape}, not {shape}")

    @classmethod
    def _of(cls, parts: Any) -> Self:
        made = object.__new__(cls)
        made.shape, made._pattern, made.data = tuple(parts[0]), parts[1], parts[2]
        return made

    def _with(self, data: ndarray) -> Self:
        return self._of((self.shape, self._pattern, data))

    @property
    def _native(self) -> tuple[Any, ndarray]:
        return self._pattern, self.data

    @property
    def dtype(self) -> dtype:
        return self.data.dtype

    @property
    def device(self) -> Device:
        return self.data.device

    @property
    def nnz(self) -> int:
        """The number of entries that are stored."""
        return self.data.size

    @property
    def indptr(self) -> ndarray:
        """The first entry of each row, and then `nnz`."""
        return ops.sparse_indices(self._native)[0]

    @property
    def indices(self) -> ndarray:
        """The column of each entry."""
        return ops.sparse_indices(self._native)[1]

    def nonzero(self) -> tuple[ndarray, ndarray]:
        """The rows and columns of the entries that are not 0."""
        _, columns, rows = ops.sparse_indices(self._native)
        return rows[self.data != 0], columns[self.data != 0]

    def toarray(self) -> ndarray:
        """The matrix with its zeros filled in."""
        return ops.to_dense(self._native)

    todense = toarray

    def tocsr(self) -> Self:
        """The matrix itself."""
        return self

    def astype(self, dtype: DTypeLike) -> Self:
        """A copy with values of another type."""
        return self._with(self.data.astype(dtype))

    def copy(self) -> Self:
        """A matrix with values of its own."""
        return self.astype(self.dtype)

    def conj(self) -> Self:
        """The complex conjugate."""
        return self._with(self.data.conj())

    def transpose(self) -> Self:
        """A matrix with rows for columns. It sorts the entries, so keep it. Its values are a read-only copy."""
        turned = self._of(ops.sparse_transpose(self._native))
        return turned._with(broadcast_to(turned.data, turned.nnz))

    T = property(transpose)

    def diagonal(self) -> ndarray:
        """The main diagonal."""
        return ops.sparse_diagonal(self._native)

    def sum(self, axis: int | None = None) -> ndarray:
        """The sum of all entries, or along an axis."""
        return self.data.sum() if axis is None else ops.sparse_sum(self._native, axis)

    def __matmul__(self, other: ArrayLike) -> ndarray:
        if isinstance(other, csr_array):
            raise NotImplementedError("fusor has no product of two sparse matrices; apply one after the other")
        data, dense = promoted(self.data, other)
        return ops.sparse_matmul((self._pattern, data), dense)

    dot = __matmul__

    def __rmatmul__(self, other: ArrayLike) -> ndarray:
        return (self.T @ beside(self.data, other).T).T

    def __add__(self, other: Any) -> Any:
        if isinstance(other, csr_array):
            own, theirs = promoted(self.data, other.data)
            return self._of(ops.sparse_add((self._pattern, own), (other._pattern, theirs)))
        return self.copy() if isinstance(other, int) and other == 0 else self.toarray() + other

    __radd__ = __add__

    def __neg__(self) -> Self:
        return self._with(-self.data)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, factor: ArrayLike) -> Self:
        return self._with(self.data * _number(factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: ArrayLike) -> Self:
        return self._with(self.data / _number(divisor))

    def __reduce__(self) -> tuple[Any, ...]:
        return csr_array, ((self.data, self.indices, self.indptr), self.shape)

    def __repr__(self) -> str:
        return f"<csr_array of shape {self.shape}, with {self.nnz} entries of {self.dtype}>"


def _number(given: ArrayLike) -> ArrayLike:
    if isinstance(given, csr_array) or asarray(given).ndim:
        raise NotImplementedError("a sparse matrix is scaled by one number; `@` is the matrix product")
    return given


def _length(indices: ndarray) -> int:
    if indices.size == 0:
        raise ValueError("a matrix with no entries needs a `shape`")
    return max(int(indices.max()) + 1, 0)


def _parsed(given: Any, shape: list[int] | None, dtype: DTypeLike) -> Any:
    if isinstance(given, csr_array):
        return given.shape, given._pattern, asarray(given.data, dtype)
    if hasattr(given, "tocsr"):
        rows = given.tocsr()
        return _parsed((rows.data, rows.indices, rows.indptr), rows.shape, dtype)
    if not isinstance(given, tuple):
        return ops.from_dense(asarray(given, dtype))
    if not hasattr(given[0], "__len__"):
        return _parsed(([], ([], [])), extents(given), dtype)
    data = asarray(given[0], dtype)
    if len(given) == 2:
        rows, columns = (beside(data, own) for own in given[1])
        return ops.from_triplets(shape or (_length(rows), _length(columns)), rows, columns, data)
    columns, starts = (beside(data, own) for own in given[1:])
    return (*ops.csr(shape or (len(starts) - 1, _length(columns)), starts, columns, data)[:2], data)
