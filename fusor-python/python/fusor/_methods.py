"""The array's methods. Most are the functions of the same names."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

from fusor import (
    _dtypes,
    _elementwise,
    _exchange,
    _indexing,
    _joining,
    _making,
    _order,
    _products,
    _reductions,
    _shapes,
    _statistics,
)
from fusor._arguments import ArrayLike, DeviceLike, DTypeLike, one_of
from fusor._native import asarray, dtype, from_bytes, in_place, ndarray, ops, ufunc, ufuncs

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def reshape(self: ndarray, *shape: Any, order: str = "C", copy: bool | None = None) -> ndarray:
    """The elements in another shape, given as a tuple or as several lengths."""
    return _shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def transpose(self: ndarray, *axes: Any) -> ndarray:
    """A view with the axes in this order, or else reversed."""
    return _shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def flatten(self: ndarray, order: str = "C") -> ndarray:
    """A copy of the elements as a vector."""
    return _shapes.reshape(self, -1, order).copy()


def fill(self: ndarray, value: ArrayLike) -> None:
    """Writes this value everywhere."""
    self[...] = value


def sort(self: ndarray, axis: int = -1, kind: str | None = None) -> None:
    """Sorts the array in place."""
    self[...] = _order.sort(self, axis, kind)


def view(self: ndarray, dtype: DTypeLike = None) -> ndarray:
    """A view. As another type of the same size it is read-only, and does not see later writes."""
    return self[...] if dtype is None or self.dtype == dtype else ops.bitcast(self, dtype)


def tobytes(self: ndarray) -> bytes:
    """Waits for the elements, and returns their bytes in row-major order."""
    return bytes(self._bytes())


def to_device(self: ndarray, device: DeviceLike, /, *, stream: None = None) -> ndarray:
    """The array on this device."""
    one_of("stream", stream, None)
    return asarray(self, device=device)


def __array_namespace__(self: ndarray, /, *, api_version: str | None = None) -> Any:
    """The module `fusor`."""
    one_of("api_version", api_version, None, *VERSIONS)
    return importlib.import_module("fusor")


def __iter__(self: ndarray) -> Iterator[ndarray]:
    return map(self.__getitem__, range(len(self)))


def __contains__(self: ndarray, value: ArrayLike) -> bool:
    return bool((self == value).any())


def __hash__(self: ndarray) -> int:
    if not self._is_scalar:
        raise TypeError("an array has no hash")
    return hash(self.item())


def __str__(self: ndarray) -> str:
    return repr(self) if self._is_traced else self._text()


def __repr__(self: ndarray) -> str:
    text = f"<traced, of shape {self.shape}>" if self._is_traced else self._text().replace("\n", "\n      ")
    device = "" if self.device.backend == "cpu" else f", device='{self.device}'"
    return f"array({text}, dtype={self.dtype}{device})"


def __format__(self: ndarray, spec: str) -> str:
    if spec and self.ndim:
        raise TypeError(f"only a 0-d array has a format such as {spec!r}")
    return format(self.item(), spec) if spec else str(self)


def __round__(self: ndarray, ndigits: int | None = None) -> Any:
    return round(self.item()) if ndigits is None else _elementwise.round(self, ndigits)


def __matmul__(self: ndarray, other: ArrayLike, /) -> ndarray:
    # A sparse matrix says so to get its own turn.
    return NotImplemented if getattr(other, "__array_ufunc__", True) is None else _products.matmul(self, other)


def __rmatmul__(self: ndarray, other: ArrayLike, /) -> ndarray:
    return _products.matmul(other, self)


def __imatmul__(self: ndarray, other: ArrayLike, /) -> ndarray:
    return _products.matmul(self, other, out=self)


def __reduce__(self: ndarray) -> tuple[Any, ...]:
    """It is loaded on the device that is active then."""
    return restored, (self.tobytes(), self.dtype.name, self.shape, self._is_scalar)


def __deepcopy__(self: ndarray, memo: Any) -> ndarray:
    return self.copy()


def restored(data: bytes, dtype: str, shape: tuple[int, ...], is_scalar: bool) -> ndarray:
    """Pickles name this function, so its name and arguments must stay."""
    made = from_bytes(data, dtype, shape)
    return made[()] if is_scalar else made


def _flat(self: ndarray) -> ndarray:
    """The elements as a vector: a view, or if there can be none, a read-only copy."""
    try:
        return reshape(self, -1, copy=False)
    except ValueError:
        return _shapes.broadcast_to(flatten(self), self.size)


def _writable(read: Callable[[ndarray], ndarray]) -> property:
    return property(read, lambda self, value: fill(read(self), value), doc=read.__doc__)


def _in_place(function: ufunc) -> Callable[[ndarray, ArrayLike], ndarray]:
    def operator(self: ndarray, other: ArrayLike, /) -> ndarray:
        return in_place(function, self, other)

    return operator


_BY_MODULE = {
    _dtypes: "astype",
    _elementwise: "clip round",
    _exchange: "__array__ __array_ufunc__ __dlpack__ __dlpack_device__",
    _indexing: "nonzero put take",
    _joining: "repeat",
    _making: "copy",
    _order: "argsort searchsorted",
    _products: "dot trace",
    _reductions: "all any argmax argmin cumprod cumsum max mean min prod sum",
    _shapes: "diagonal ravel squeeze swapaxes",
    _statistics: "std var",
}
_OWN = """reshape transpose flatten fill sort view tobytes to_device __array_namespace__ __iter__ __contains__ __hash__
    __str__ __repr__ __format__ __round__ __matmul__ __rmatmul__ __imatmul__ __reduce__ __deepcopy__"""
_IN_PLACE = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_ATTRIBUTES: dict[str, Any] = {
    **{name: getattr(module, name) for module, names in _BY_MODULE.items() for name in names.split()},
    **{name: globals()[name] for name in _OWN.split()},
    **{f"__i{name}__": _in_place(ufuncs[function]) for name, function in _IN_PLACE.items()},
    **dict.fromkeys(["conj", "conjugate"], lambda self: ufuncs["conjugate"](self)),
    "__divmod__": _elementwise.divmod,
    "__copy__": _making.copy,
    "real": _writable(_elementwise.real),
    "imag": _writable(_elementwise.imag),
    "flat": _writable(_flat),
    "mT": property(_shapes.matrix_transpose),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "strides": property(lambda self: tuple(step * self.dtype.itemsize for step in self._strides())),
}
_DTYPE_ATTRIBUTES: dict[str, Any] = {
    # Code that asks for these goes on to use them with NumPy.
    "type": property(lambda self: self.__numpy_dtype__.type),
    "char": property(lambda self: self.__numpy_dtype__.char),
    "__reduce__": lambda self: (dtype, (self.name,)),
    "__numpy_dtype__": property(lambda self: importlib.import_module("numpy").dtype(self.name)),
}

for _class, _attributes in (ndarray, _ATTRIBUTES), (dtype, _DTYPE_ATTRIBUTES):
    for _name, _attribute in _attributes.items():
        setattr(_class, _name, _attribute)
