"""NumPy's files and safetensors."""

import os
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from fusor._arguments import ArrayLike
from fusor._native import asarray, load_archive, load_npy, ndarray, save_archive, save_npy

__all__ = ["NpzFile", "load", "save", "save_safetensors", "savez", "savez_compressed"]

_Path: TypeAlias = str | os.PathLike[str]


class NpzFile(dict[str, ndarray]):
    """The arrays of an archive, by name. All are loaded, so there is no file to close."""

    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        """Does nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


def load(file: _Path) -> Any:
    """The array of a .npy file, or the arrays of a .npz or .safetensors file."""
    with open(file, "rb") as opened:
        start = opened.read(6)
    is_npz = start.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if is_npz or os.fspath(file).lower().endswith(".safetensors"):
        return NpzFile(load_archive(file, is_npz))
    return load_npy(file)


def _ending(file: _Path, suffix: str) -> str:
    return os.fspath(file).removesuffix(suffix) + suffix


def save(file: _Path, arr: ArrayLike) -> None:
    """Saves an array. The name gains .npy if it lacks that."""
    save_npy(_ending(file, ".npy"), asarray(arr))


def _members(listed: tuple[ArrayLike, ...], named: Mapping[str, ArrayLike]) -> list[tuple[str, ndarray]]:
    numbered = [(f"arr_{at}", own) for at, own in enumerate(listed)]
    return [(name, asarray(own)) for name, own in (*numbered, *named.items())]


def savez(file: _Path, *args: ArrayLike, **kwds: ArrayLike) -> None:
    """Saves arrays in one archive. The name gains .npz if it lacks that."""
    save_archive(_ending(file, ".npz"), _members(args, kwds), "npz")


def savez_compressed(file: _Path, *args: ArrayLike, **kwds: ArrayLike) -> None:
    """`savez`, compressed."""
    save_archive(_ending(file, ".npz"), _members(args, kwds), "compressed")


def save_safetensors(file: _Path, arrays: Mapping[str, ArrayLike]) -> None:
    """Saves arrays by name. The name gains .safetensors if it lacks that."""
    save_archive(_ending(file, ".safetensors"), _members((), arrays), "safetensors")
