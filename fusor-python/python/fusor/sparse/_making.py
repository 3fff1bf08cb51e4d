"""New sparse matrices, and files of them."""

import os
from typing import Any

from fusor._arguments import ArrayLike, DTypeLike, extents, integers, one_of
from fusor._making import zeros
from fusor._native import asarray, ops, result_type
from fusor.sparse._csr import csr_array

__all__ = ["coo_array", "diags_array", "eye_array", "issparse", "load_npz", "mmread", "mmwrite", "save_npz"]


def issparse(x: object) -> bool:
    """Whether it is one of fusor's sparse matrices."""
    return isinstance(x, csr_array)


def coo_array(arg1: Any, shape: Any = None, dtype: DTypeLike = None) -> csr_array:
    """`csr_array`, for code that goes on to call `tocsr()`."""
    return csr_array(arg1, shape, dtype)


def diags_array(
    diagonals: ArrayLike, /, *, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: DTypeLike = None
) -> csr_array:
    """The matrix with these diagonals. With a `shape`, each may be one number."""
    one_of("format", format, None, "csr")
    lines = [asarray(own) for own in (diagonals if hasattr(offsets, "__len__") else [diagonals])]
    offsets = integers(offsets)
    height, width = [lines[0].size + abs(offsets[0])] * 2 if shape is None else extents(shape)
    table = zeros((len(lines), width), result_type(*lines) if dtype is None else dtype, device=lines[0].device)
    for row, line, offset in zip(table, lines, offsets, strict=True):
        place = row[max(offset, 0) : max(height + offset, 0)]
        place[...] = line[: len(place)] if line.ndim else line
    return csr_array._of(ops.from_diagonals((height, width), asarray(offsets, device=table.device), table))


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: DTypeLike = float, format: str | None = None
) -> csr_array:
    """The matrix with ones on diagonal `k`."""
    return diags_array(1, offsets=k, shape=(m, m if n is None else n), format=format, dtype=dtype)


def load_npz(file: str | os.PathLike[str]) -> csr_array:
    """What SciPy's `save_npz` wrote of a CSR, CSC, COO or DIA matrix."""
    return csr_array._of(ops.load_npz(file))


def save_npz(file: str | os.PathLike[str], matrix: csr_array, compressed: bool = True) -> None:
    """Saves a matrix as SciPy does. The name gains .npz if it lacks that."""
    ops.save_npz(os.fspath(file).removesuffix(".npz") + ".npz", csr_array(matrix)._native, compressed)


def mmread(source: str | os.PathLike[str]) -> csr_array:
    """The matrix in a Matrix Market file."""
    return csr_array._of(ops.mmread(source))


def mmwrite(target: str | os.PathLike[str], a: Any) -> None:
    """Saves a Matrix Market file. The name gains .mtx if it lacks that."""
    ops.mmwrite(os.fspath(target).removesuffix(".mtx") + ".mtx", csr_array(a)._native)
