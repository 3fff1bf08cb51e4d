"""Fourier and cosine transforms, with NumPy's and SciPy's arguments."""

import math
from collections.abc import Callable, Sequence

from fusor._arguments import (
    ArrayLike,
    Axes,
    DeviceLike,
    DTypeLike,
    axes_of,
    extents,
    named,
    on_axis,
    one_of,
    wide_enough,
)
from fusor._elementwise import conj
from fusor._joining import pad
from fusor._native import ndarray, ops, result_type, usual_float

__all__ = [
    "dct", "dst", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "idct", "idst", "ifft", "ifft2", "ifftn",
    "ifftshift", "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_NORMS = ("backward", "ortho", "forward")


def _norm(norm: str | None) -> int:
    return one_of("norm", "backward" if norm is None else norm, *_NORMS)


def _resized(x: ndarray, axes: list[int], lengths: list[int]) -> ndarray:
    for axis, length in zip(axes, lengths):
        if length > x.shape[axis]:
            x = pad(x, [(0, length - x.shape[axis] if own == axis else 0) for own in range(x.ndim)])
        elif length < x.shape[axis]:
            x = x[on_axis(axis, slice(length))]
    return x


def _transform(name: str, x: ArrayLike, s: Sequence[int | None] | None, axes: Axes, norm: str | None) -> ndarray:
    x = wide_enough(x)
    axes = axes_of(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim)
    usual = [2 * (x.shape[own] - 1) if name == "irfft" and own == axes[-1] else x.shape[own] for own in axes]
    given = zip(axes, usual, [None] * len(axes) if s is None else s, strict=True)
    lengths = [default if own is None else x.shape[axis] if own == -1 else own for axis, default, own in given]
    if any(length < 1 for length in lengths):
        raise ValueError(f"a transform cannot have lengths {lengths}")
    if name == "rfft" and x.dtype.kind == "c":
        raise TypeError("a real transform takes no complex numbers")
    if name != "rfft":
        x = x.astype(result_type(x, 1j), copy=False)
    found = ops.irfft(x, lengths, axes) if name == "irfft" else getattr(ops, name)(_resized(x, axes, lengths), axes)
    power = _norm(norm) / (2 if name.startswith("i") else -2)
    return found * math.prod(lengths) ** power if power else found


def _along_one(name: str, doc: str) -> Callable[..., ndarray]:
    def transform(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> ndarray:
        return _transform(name, x, [n], axis, norm)

    return named(transform, name, doc)


def _along_several(name: str, usual: Axes) -> Callable[..., ndarray]:
    def transform(
        x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes = usual, norm: str | None = "backward"
    ) -> ndarray:
        return _transform(name[:-1], x, s, axes, norm)

    return named(transform, name, f"`{name[:-1]}` along several axes, with the lengths `s`.")


fft = _along_one("fft", "The Fourier transform of `n` elements. The array is cut or padded with zeros to fit.")
ifft = _along_one("ifft", "The inverse of `fft`.")
rfft = _along_one("rfft", "The first `n // 2 + 1` terms of the Fourier transform of real numbers.")
irfft = _along_one("irfft", "The inverse of `rfft`, with `n` elements.")
fft2 = _along_several("fft2", (-2, -1))
ifft2 = _along_several("ifft2", (-2, -1))
rfft2 = _along_several("rfft2", (-2, -1))
irfft2 = _along_several("irfft2", (-2, -1))
fftn = _along_several("fftn", None)
ifftn = _along_several("ifftn", None)
rfftn = _along_several("rfftn", None)
irfftn = _along_several("irfftn", None)


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> ndarray:
    """The real Fourier transform of a Hermitian signal, from its first half."""
    return irfft(conj(x), n, axis, _NORMS[2 - _norm(norm)])


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> ndarray:
    """The inverse of `hfft`."""
    return conj(rfft(x, n, axis, _NORMS[2 - _norm(norm)]))


def fftshift(x: ArrayLike, /, axes: Axes = None) -> ndarray:
    """The spectrum with frequency 0 in the middle."""
    return ops.fftshift(x, axes)


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> ndarray:
    """The inverse of `fftshift`."""
    return ops.ifftshift(x, axes)


def _frequencies(n: int, d: float, is_half: bool, dtype: DTypeLike, device: DeviceLike) -> ndarray:
    dtype = usual_float(device) if dtype is None else result_type(dtype)
    if dtype.kind != "f":
        raise ValueError(f"frequencies are real floats, not {dtype}")
    return ops.fftfreq(n, d, is_half, dtype, device)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike = None) -> ndarray:
    """The frequencies of `fft`, for `n` samples `d` apart."""
    return _frequencies(n, d, False, dtype, device)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike = None) -> ndarray:
    """The frequencies of `rfft`, for `n` samples `d` apart."""
    return _frequencies(n, d, True, dtype, device)


def _trigonometric(name: str, doc: str) -> Callable[..., ndarray]:
    def transform(
        x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
    ) -> ndarray:
        x = wide_enough(x)
        x = x if n is None else _resized(x, axes_of(axis, x.ndim), extents(n))
        return ops.dct(x, axis, name.endswith("st"), name.startswith("i"), type, _norm(norm))

    return named(transform, name, doc)


dct = _trigonometric("dct", "The discrete cosine transform of a type from 1 to 4.")
idct = _trigonometric("idct", "The inverse of `dct`.")
dst = _trigonometric("dst", "The discrete sine transform of a type from 1 to 4.")
idst = _trigonometric("idst", "The inverse of `dst`.")
