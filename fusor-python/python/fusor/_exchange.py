"""Arrays to and from other libraries.

fusor reads an operand when it evaluates, which may be long after the operation was written. So both ways copy, unless
the user says `copy=False`.
"""

from typing import Any

from fusor._arguments import DeviceLike, DTypeLike
from fusor._native import asarray, dlpack_device, export_dlpack, import_dlpack, ndarray, ufuncs


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> ndarray:
    """A copy of another library's array, on the CPU or CUDA. With `copy=False` it shares that memory, and is read-only."""
    if isinstance(x, ndarray) or copy is False:
        return asarray(x, device=device, copy=copy)
    return asarray(import_dlpack(x), device=device)


def __dlpack__(
    self: ndarray,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule with a copy on the CPU or CUDA, ready on `stream`. With `copy=False` it shares the present elements."""
    return export_dlpack(self, stream, max_version, dl_device, copy)


def __dlpack_device__(self: ndarray, /) -> tuple[int, int]:
    """DLPack's numbers for its kind of device, and for which one it is."""
    return dlpack_device(self)


def __array__(self: ndarray, dtype: DTypeLike = None, copy: bool | None = None) -> Any:
    """Waits for the elements, and returns them as NumPy's array."""
    import numpy

    if copy is False:
        if self.device.backend != "cpu":
            raise ValueError("an array on a GPU reaches NumPy only as a copy")
        return numpy.asarray(numpy.from_dlpack(self, copy=False), dtype, copy=False)
    source = self.astype("float32") if self.dtype == "bfloat16" else self
    return numpy.asarray(numpy.ndarray(self.shape, source.dtype.name, source._bytes()), dtype)


def __array_ufunc__(self: ndarray, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """NumPy's ufuncs stay in fusor if it has them. Others, and those that write to NumPy's arrays, work on copies."""
    written = [*options.get("out", ()), *inputs[: method == "at"]]
    own = ufuncs.get(ufunc.__name__)
    if own is not None and all(isinstance(target, ndarray) for target in written):
        if method != "__call__" and "out" in options:
            options["out"] = options["out"][0]
        return getattr(own, method)(*inputs, **options)
    if any(isinstance(target, ndarray) for target in written):
        return NotImplemented
    copies = [given.__array__() if isinstance(given, ndarray) else given for given in inputs]
    if isinstance(options.get("where"), ndarray):
        options["where"] = options["where"].__array__()
    return getattr(ufunc, method)(*copies, **options)
