"""The types of elements, and what each device has of them."""

import builtins
from typing import Any

from fusor import _native
from fusor._arguments import ArrayLike, DeviceLike, DTypeLike, one_of
from fusor._native import Device, asarray, dtype, ndarray, result_type, usual_float

__all__ = [
    "__array_namespace_info__", "astype", "bfloat16", "bool", "bool_", "can_cast", "complex64", "complex128",
    "complexfloating", "double", "finfo", "float16", "float32", "float64", "floating", "half", "iinfo", "inexact",
    "int8", "int16", "int32", "int64", "int_", "integer", "intp", "isdtype", "issubdtype", "number", "promote_types",
    "signedinteger", "single", "uint8", "uint16", "uint32", "uint64", "uintp", "unsignedinteger",
]  # fmt: skip

bool = bool_ = dtype("bool")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = intp = int_ = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = uintp = dtype("uint64")
float16 = half = dtype("float16")
bfloat16 = dtype("bfloat16")
float32 = single = dtype("float32")
float64 = double = dtype("float64")
complex64 = dtype("complex64")
complex128 = dtype("complex128")

# NumPy's abstract types, for `issubdtype`, as the Array API's kinds.
signedinteger = "signed integer"
unsignedinteger = "unsigned integer"
integer = "integral"
floating = "real floating"
complexfloating = "complex floating"
inexact = (floating, complexfloating)
number = "numeric"

_KINDS = {
    "bool": "b",
    signedinteger: "i",
    unsignedinteger: "u",
    integer: "iu",
    floating: "f",
    complexfloating: "c",
    number: "iufc",
}
# The bits of the fraction, and the greatest exponent.
_FLOATS = {float16: (10, 15), bfloat16: (7, 127), float32: (23, 127), float64: (52, 1023)}


def _of(given: DTypeLike) -> dtype:
    return given.dtype if isinstance(given, ndarray) else dtype(given)


class finfo:
    """The limits of a float type, or of a complex one's parts."""

    def __init__(self, type: DTypeLike, /) -> None:
        self.dtype = {complex64: float32, complex128: float64}.get(_of(type), _of(type))
        if self.dtype not in _FLOATS:
            raise ValueError(f"{self.dtype} is no float type")
        self.nmant, top = _FLOATS[self.dtype]
        self.bits: int = 8 * self.dtype.itemsize
        self.eps: float = 2.0**-self.nmant
        self.max: float = (2 - self.eps) * 2.0**top
        self.min: float = -self.max
        self.smallest_normal: float = 2.0 ** (1 - top)
        self.smallest_subnormal: float = self.smallest_normal * self.eps
        self.tiny = self.smallest_normal


class iinfo:
    """The limits of an integer type."""

    def __init__(self, type: DTypeLike, /) -> None:
        self.dtype = _of(type)
        if self.dtype.kind not in "iu":
            raise ValueError(f"{self.dtype} is no integer type")
        self.bits: int = 8 * self.dtype.itemsize
        self.min: int = -(1 << self.bits - 1) if self.dtype.kind == "i" else 0
        self.max: int = self.min + (1 << self.bits) - 1


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether the type is of a kind such as "real floating", or is a given type, or is any of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, own) for own in kind)
    if isinstance(kind, str):
        one_of("kind", kind, *_KINDS)
        return _of(dtype).kind in _KINDS[kind]
    return _of(dtype) is _of(kind)


issubdtype = isdtype


def promote_types(type1: DTypeLike, type2: DTypeLike) -> dtype:
    """The type of a result of these two."""
    return result_type(dtype(type1), dtype(type2))


def can_cast(from_: DTypeLike, to: DTypeLike, /) -> builtins.bool:
    """Whether promotion leads from one type to the other."""
    return promote_types(_of(from_), to) is dtype(to)


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: builtins.bool = True, device: DeviceLike = None) -> ndarray:
    """The elements as another type. A float that an integer type cannot hold saturates."""
    return asarray(x, dtype, device=device, copy=copy or None)


class __array_namespace_info__:
    """What fusor and its devices can do, as the Array API asks."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _native.MAX_RANK}

    def default_device(self) -> Device:
        return _native.get_active_device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(_native.devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, dtype]:
        real = usual_float(device)
        return {floating: real, complexfloating: promote_types(real, complex64), integer: int64, "indexing": int64}

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, dtype]:
        on = self.default_device() if device is None else Device(device)
        standard = [own for own in _native.dtypes if own not in (float16, bfloat16) and on.supports(own)]
        return {own.name: own for own in standard if kind is None or isdtype(own, kind)}
