"""Filters and spectra, with SciPy's arguments."""

from typing import Any

from fusor._arguments import ArrayLike, Axes, inexact, numbers, one_of, per_axis, wide_enough
from fusor._making import arange
from fusor._native import asarray, ndarray, ops, promoted
from fusor._shapes import moveaxis
from fusor.fft import rfftfreq

__all__ = [
    "butter", "convolve", "convolve2d", "correlate", "fftconvolve", "firwin", "get_window", "hilbert", "istft",
    "lfilter", "resample_poly", "rolling_max", "rolling_mean", "rolling_min", "rolling_sum", "rolling_var", "sosfilt",
    "sosfiltfilt", "stft", "welch",
]  # fmt: skip

_BANDS = {"low": "lowpass", "high": "highpass", "band": "bandpass", "stop": "bandstop"}


def _sliding(a: ArrayLike, kernel: ArrayLike, mode: str, axes: Axes, method: str, is_correlation: bool) -> ndarray:
    a, kernel = promoted(a, kernel, inexact=method == "fft")
    if a.ndim != kernel.ndim:
        raise ValueError(f"shapes {a.shape} and {kernel.shape} differ in their number of axes")
    return ops.convolve(a, kernel, mode, axes, method, is_correlation)


def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> ndarray:
    """The convolution of two arrays: all of it, the "same" shape as the first, or the "valid" part."""
    return _sliding(in1, in2, mode, None, method, False)


def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> ndarray:
    """The correlation of two arrays, with the second conjugated."""
    return _sliding(in1, in2, mode, None, method, True)


def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axes = None) -> ndarray:
    """`convolve` along these axes, by Fourier transforms."""
    return _sliding(in1, in2, mode, axes, "fft", False)


def convolve2d(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> ndarray:
    """`convolve` of two matrices."""
    return convolve(in1, in2, mode)


def _window(window: Any) -> tuple[str, float, float]:
    if isinstance(window, str) and window in ("kaiser", "gaussian"):
        raise ValueError(f"this window needs a parameter, as in ({window!r}, 5.0)")
    name, parameter = (window, 0.5) if isinstance(window, str) else window
    return name, parameter, 0.0


def _band(name: str, frequencies: ArrayLike, fs: float | None) -> tuple[str, float, float]:
    name, shares = _BANDS.get(name, name), [own / (1 if fs is None else fs / 2) for own in per_axis(frequencies, 1)]
    if len(shares) != 1 + name.startswith("band"):
        raise ValueError(f"a {name} filter cannot have {len(shares)} frequencies")
    return name, shares[0], shares[-1]


def get_window(window: Any, Nx: int, fftbins: bool = True) -> ndarray:
    """A window by its name, or by its name and parameter. It is periodic if `fftbins`."""
    return asarray(ops.get_window(_window(window), Nx, fftbins))


def butter(N: int, Wn: ArrayLike, btype: str = "low", *, output: str = "ba", fs: float | None = None) -> Any:
    """Butterworth's digital filter, as `(b, a)` or as sections."""
    if one_of("output", output, "ba", "sos"):
        return asarray(ops.butter_sos(N, _band(btype, Wn, fs)))
    return tuple(map(asarray, ops.butter(N, _band(btype, Wn, fs))))


def firwin(
    numtaps: int, cutoff: ArrayLike, *, window: Any = "hamming", pass_zero: bool | str = True, fs: float | None = None
) -> ndarray:
    """The weights of a filter without feedback, with one edge or two."""
    names = ("highpass", "lowpass") if len(per_axis(cutoff, 1)) == 1 else ("bandpass", "bandstop")
    name = pass_zero if isinstance(pass_zero, str) else names[pass_zero]
    return asarray(ops.firwin(numtaps, _band(name, cutoff, fs), _window(window)))


def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1) -> ndarray:
    """The signal through a filter that starts at rest. The result has the signal's precision."""
    return ops.lfilter(per_axis(b, 1), per_axis(a, 1), inexact(x), axis)


def sosfilt(sos: ArrayLike, x: ArrayLike, axis: int = -1) -> ndarray:
    """The signal through each section in turn."""
    return ops.sosfilt(numbers(sos), inexact(x), axis)


def sosfiltfilt(sos: ArrayLike, x: ArrayLike, axis: int = -1) -> ndarray:
    """`sosfilt` forwards and then backwards, which delays nothing."""
    return ops.sosfiltfilt(numbers(sos), inexact(x), axis)


def resample_poly(x: ArrayLike, up: int, down: int, axis: int = 0) -> ndarray:
    """The signal at `up / down` times its rate."""
    return ops.resample_poly(inexact(x), up, down, axis)


def hilbert(x: ArrayLike, *, axis: int = -1) -> ndarray:
    """The analytic signal."""
    return ops.hilbert(wide_enough(x), axis)


def _hop(nperseg: int, noverlap: int | None) -> int:
    return nperseg - (nperseg // 2 if noverlap is None else noverlap)


def stft(
    x: ArrayLike, fs: float = 1.0, window: Any = "hann", nperseg: int = 256, noverlap: int | None = None
) -> tuple[ndarray, ndarray, ndarray]:
    """The frequencies, the times, and the spectrum of each segment of the last axis."""
    spectra = ops.stft(wide_enough(x), (nperseg, noverlap, _window(window)))
    times = arange(spectra.shape[-1], device=spectra.device) * (_hop(nperseg, noverlap) / fs)
    return rfftfreq(nperseg, 1 / fs, device=spectra.device), times, spectra


def istft(
    Zxx: ArrayLike, fs: float = 1.0, window: Any = "hann", nperseg: int | None = None, noverlap: int | None = None
) -> tuple[ndarray, ndarray]:
    """The times and the signal that `stft` gave these spectra for."""
    length = 2 * (asarray(Zxx).shape[-2] - 1) if nperseg is None else nperseg
    x = ops.istft(wide_enough(Zxx) + 0j, (length, noverlap, _window(window)))
    return arange(x.shape[-1], device=x.device) / fs, x


def welch(
    x: ArrayLike,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    *,
    axis: int = -1,
) -> tuple[ndarray, ndarray]:
    """The frequencies, and the mean power at each for a unit of frequency."""
    x = moveaxis(wide_enough(x), axis, -1)
    frequencies, power = ops.welch(x, fs, (min(nperseg or 256, x.shape[-1]), noverlap, _window(window)))
    return frequencies, moveaxis(power, -1, axis)


def rolling_sum(x: ArrayLike, window: int, axis: int = -1) -> ndarray:
    """The sum of each whole window, at a cost that does not grow with its length."""
    return ops.rolling_sum(x, window, axis)


def rolling_mean(x: ArrayLike, window: int, axis: int = -1) -> ndarray:
    """The mean of each whole window."""
    return ops.rolling_mean(inexact(x), window, axis)


def rolling_var(x: ArrayLike, window: int, axis: int = -1, ddof: int = 0) -> ndarray:
    """The variance of each whole window."""
    return ops.rolling_var(inexact(x), window, axis, ddof)


def rolling_min(x: ArrayLike, window: int, axis: int = -1) -> ndarray:
    """The least of each whole window."""
    return ops.rolling_min(x, window, axis)


def rolling_max(x: ArrayLike, window: int, axis: int = -1) -> ndarray:
    """The greatest of each whole window."""
    return ops.rolling_max(x, window, axis)
