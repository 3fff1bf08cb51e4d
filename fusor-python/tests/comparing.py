"""Runs one piece of code with NumPy and with fusor, and compares what they give."""

import numpy
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse.linalg
import scipy.special

import fusor


def assert_same(found, expected, tolerance=None):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair, tolerance)
        return
    if not isinstance(expected, numpy.ndarray | numpy.generic):
        assert found == expected
        return
    assert isinstance(found, fusor.ndarray)
    assert (found.shape, found.dtype.name) == (expected.shape, expected.dtype.name)
    if expected.dtype.kind in "fc":
        tolerance = tolerance or 200 * float(numpy.finfo(expected.dtype).eps)
        size = numpy.abs(expected[numpy.isfinite(expected)]).max(initial=0)
        numpy.testing.assert_allclose(numpy.asarray(found), expected, min(tolerance, 0.01), min(tolerance, 0.01) * size)
    else:
        numpy.testing.assert_array_equal(numpy.asarray(found), expected)


def inputs():
    rng = numpy.random.default_rng(1)
    square = rng.normal(size=(4, 4))
    return {
        "v": rng.normal(size=7),
        "w": rng.uniform(0.1, 1, 7),
        "a": rng.normal(size=(3, 4)),
        "b": rng.normal(size=(3, 4)).astype("f4"),
        "c": rng.normal(size=(2, 3, 4)),
        "z": rng.normal(size=(3, 4)) + 1j * rng.normal(size=(3, 4)),
        "q": square,
        "spd": square @ square.T + numpy.eye(4),
        "holes": numpy.where(numpy.eye(3, 4) > 0, numpy.nan, rng.normal(size=(3, 4))),
        "i": numpy.array([2, 0, 1, 2, 2, 0, 1]),
        "k": rng.integers(-9, 9, (3, 4)).astype("i2"),
        "u": rng.integers(0, 255, (3, 4)).astype("u1"),
        "m": rng.random((3, 4)) > 0.5,
        "wave": rng.normal(size=700),
        "image": rng.random((12, 15)),
    }


_SCIPY = {
    "sfft": scipy.fft,
    "slinalg": scipy.linalg,
    "ndimage": scipy.ndimage,
    "signal": scipy.signal,
    "sparse": scipy.sparse,
    "special": scipy.special,
}
_FUSOR = {
    "sfft": fusor.fft,
    "slinalg": fusor.linalg,
    "ndimage": fusor.ndimage,
    "signal": fusor.signal,
    "sparse": fusor.sparse,
    "special": fusor.special,
}


def namespace(np, arrays):
    return {"np": np, **(_FUSOR if np is fusor else _SCIPY), **{name: np.asarray(own) for name, own in arrays.items()}}


def run(code, np):
    """The last of the statements, which `;` parts, gives the result."""
    names = namespace(np, inputs())
    *statements, result = code.split("; ")
    exec("\n".join(statements), names)  # noqa: S102 (the tests' own text)
    return eval(result, names)


def check(code, tolerance=None):
    with numpy.errstate(all="ignore"):
        assert_same(run(code, fusor), run(code, numpy), tolerance)


def lines(text):
    return [line.strip() for line in text.splitlines() if line.strip()]
