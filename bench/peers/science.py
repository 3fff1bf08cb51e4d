"""The peer of ../science.rs: SciPy, scikit-image and NumPy for the CPU, or CuPy for any other backend.

It takes the backend and the names of rows, and prints each one's milliseconds and the mean size of its elements.
A row that CuPy lacks is null.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.signal import butter, firwin

IS_GPU = sys.argv[1] != "cpu"
SAMPLES, FRAME = 10_000_000, (2160, 3840)
xp = importlib.import_module("cupy" if IS_GPU else "numpy")
fft, nd, signal, special = (
    importlib.import_module(f"{'cupyx.' * IS_GPU}scipy.{name}") for name in ["fft", "ndimage", "signal", "special"]
)


def noise(*shape: int) -> Any:
    bits: Any = np.arange(np.prod(shape), dtype=np.uint32) * np.uint32(2_654_435_761)
    bits = (bits ^ (bits >> 15)) * np.uint32(2_246_822_519) >> 8
    return xp.asarray(bits.astype(np.float32).reshape(shape) / 2**24)


def single(values: Any) -> Any:
    return xp.asarray(values, np.float32)


grey, rgb, x, weights = noise(*FRAME), noise(*FRAME, 3), noise(SAMPLES), noise(5, 5)
pixels, blobs = (grey * 255).astype(np.uint8), nd.gaussian_filter(grey, 4) > 0.5
points = noise(2, *FRAME) * 8 + single(np.indices(FRAME))
sos, (b, a) = single(butter(8, 0.1, output="sos")), map(single, butter(2, 0.1))
taps, spectra = single(firwin(101, 0.1)), signal.stft(x, nperseg=1024)[2]
rng = xp.random if IS_GPU else np.random.default_rng(1)
chances = x[:1000].astype(float) / x[:1000].astype(float).sum()

ROWS: dict[str, Callable[[], Any]] = {
    "correlate": lambda: nd.correlate(grey, weights),
    "gaussian_filter": lambda: nd.gaussian_filter(grey, 3),
    "uniform_filter": lambda: nd.uniform_filter(grey, 15),
    "median_filter": lambda: nd.median_filter(grey, 5),
    "median_of_bytes": lambda: nd.median_filter(pixels, 3),
    "maximum_filter": lambda: nd.maximum_filter(grey, 7),
    "sobel": lambda: nd.sobel(grey, 0),
    "laplace": lambda: nd.laplace(grey),
    "grey_opening": lambda: nd.grey_opening(pixels, 5),
    "binary_closing": lambda: nd.binary_closing(blobs, iterations=2, brute_force=IS_GPU),
    "map_coordinates": lambda: nd.map_coordinates(grey, points, order=1, mode="mirror"),
    "rotate": lambda: nd.rotate(grey, 30),
    "zoom": lambda: nd.zoom(grey, 1.5, mode="mirror"),
    "label": lambda: nd.label(blobs)[0],
    "distance_transform_edt": lambda: nd.distance_transform_edt(blobs),
    "lfilter": lambda: signal.lfilter(b, a, x),
    "fir": lambda: signal.lfilter(taps, single([1]), x),
    "sosfilt": lambda: signal.sosfilt(sos, x),
    "sosfiltfilt": lambda: signal.sosfiltfilt(sos, x),
    "stft": lambda: signal.stft(x, nperseg=1024)[2],
    "istft": lambda: signal.istft(spectra, nperseg=1024)[1],
    "welch": lambda: signal.welch(x, nperseg=1024)[1],
    "hilbert": lambda: signal.hilbert(x),
    "resample_poly": lambda: signal.resample_poly(x, 160, 441),
    "decimate": lambda: signal.resample_poly(x, 1, 4),
    "rolling_mean": lambda: nd.uniform_filter1d(x, 1000)[500:-499],
    "rolling_max": lambda: nd.maximum_filter1d(x, 1000)[500:-499],
    "dct": lambda: fft.dct(x.reshape(-1, 1000), **({} if IS_GPU else {"workers": -1})),
    "j0": lambda: special.j0(x * 20),
    "digamma": lambda: special.digamma(x + 0.1),
    "ndtri": lambda: special.ndtri(x * 0.98 + 0.01),
    "permutation": lambda: rng.permutation(SAMPLES),
    "choice": lambda: rng.choice(x[:1000], SAMPLES, p=chances),
    "exponential": lambda: rng.exponential(2, SAMPLES),
    "gamma": lambda: rng.gamma(2.5, 1, SAMPLES),
    "poisson": lambda: rng.poisson(30, SAMPLES),
    "binomial": lambda: rng.binomial(100, 0.3, SAMPLES),
    "gradient": lambda: xp.gradient(grey, axis=1),
    "histogram2d": lambda: xp.histogram2d(x, x[::-1], 100, [[0, 1], [0, 1]])[0],
}
if not IS_GPU:
    from skimage import color, exposure, transform

    ROWS["resize"] = lambda: transform.resize(rgb, (720, 1280))
    ROWS["equalize_hist"] = lambda: exposure.equalize_hist(grey)
    ROWS["rgb2hsv"] = lambda: color.rgb2hsv(rgb)
    ROWS["rgb2ycbcr"] = lambda: color.rgb2ycbcr(rgb)


def measure(run: Callable[[], Any]) -> tuple[float, float]:
    times: list[float] = []
    while len(times) < (6 if IS_GPU else 3) and sum(times[1:]) < (1 if IS_GPU else 10):
        start, result = time.perf_counter(), run()
        if IS_GPU:
            xp.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3, float(abs(result).mean(dtype=float))


print(json.dumps([measure(ROWS[name]) if name in ROWS else None for name in sys.argv[2:]]))
