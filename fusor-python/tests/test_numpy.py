"""Each line gives with fusor what it gives with NumPy: the values, the shape and the type."""

import ast

import numpy
import pytest
from comparing import check, inputs, lines, namespace, run

import fusor

MAKING = """
    np.array([[1, 2.5], [3, True]]), np.array([1, 2j]), np.array([]), np.array(3), np.array([v, w]), np.array(range(4))
    np.array([v[0], 2]), np.array(v, ndmin=3), np.array([1.9, -1.9], int), np.array([[]], "f4"), np.array(2**63)
    np.zeros(3), np.ones((2, 0), int), np.full((2, 3), 7), np.full((2, 7), v), np.full((), 1.5, np.float32), np.ones(2, bool)
    np.zeros_like(k), np.ones_like(z), np.full_like(b, 2), np.zeros_like(a, int, shape=2), np.ones_like([1, 2])
    np.arange(5), np.arange(2, -3, -2), np.arange(1, 1.3, 0.1), np.arange(3.0), np.arange(4, dtype="f4"), np.arange(3, 1)
    np.linspace(0, 1, 5), np.linspace(0, 1, 4, False), np.linspace(-3, 9, 6, dtype=int), np.linspace(0, 1j, 3), np.logspace(0, 2, 3)
    np.linspace(0, 1, 5, retstep=True)[0], np.linspace(2, 3, 1), np.linspace(v[0], v[1], 3), np.linspace(0, 1, 0)
    np.eye(3), np.eye(2, 4, 1, int), np.identity(2), np.tril(c, 1), np.triu(m), np.diag(v, 1), np.diag(a, -1), np.diagflat(k)
    np.meshgrid(v, i), np.meshgrid(v, w[:2], w[:3], indexing="ij", sparse=True), np.indices((2, 3))
    np.mgrid[0:3, 1:2:3j], np.ogrid[:2, :3], np.mgrid[1:7:2], np.fromfunction(lambda y, x: y * 10 + x, (2, 3))
    np.frombuffer(a.tobytes()), a.astype(int), k.astype("f2"), a.astype(bool), b.view("i4"), np.float32(2) * b
"""
SHAPES = """
    a.reshape(2, -1), a.reshape((12,)), a.T.reshape(6, 2), a.reshape(2, 6, order="F"), c.ravel(), c.T.flatten(), a.flat[::5]
    c.T, c.transpose(1, 0, 2), c.transpose((2, 0, 1)), c.swapaxes(0, -1), np.moveaxis(c, [0, 1], [-1, 0]), c.mT
    np.expand_dims(a, (0, -1)), a[:1, None].squeeze(), a[:1].squeeze(0), np.flip(c), np.flip(c, (0, 2)), np.fliplr(a), np.flipud(a)
    np.rot90(a), np.rot90(a, 2), np.rot90(c, -1, (1, 2)), c.diagonal(1, 1, 2), np.broadcast_to(v, (2, 7))
    np.broadcast_arrays(a, a[0], 1), np.broadcast_shapes((3, 1), 4), np.atleast_1d(1), np.atleast_2d(v, 1), np.atleast_3d(a, v)
    np.split(a, 2, 1), np.split(v, [2, 5]), np.array_split(v, 3), np.unstack(c, axis=1), np.shape(a), np.ndim(1), np.size(c, 1)
    np.lib.stride_tricks.sliding_window_view(a, (2, 3)), np.lib.stride_tricks.sliding_window_view(c, 2, -1)
    a.T.strides, c[:, ::-2].strides, a.nbytes, k.itemsize, len(c), a.tolist(), z[0, 0].item(), list(v), 2 in i, 5 in i
    np.concatenate([a, k]), np.concatenate((a, b), 1), np.concatenate([a, v], None), np.stack([a, b], -1), np.concatenate(c)
    np.vstack([v, w]), np.hstack([v, 1]), np.hstack([a, b]), np.dstack([a, b]), np.column_stack([v, w]), np.append(a, 1)
    np.tile(a, 2), np.tile(v, (2, 2)), a.repeat(2), a.repeat(2, 1), np.repeat(v, i), np.repeat(a, [1, 0, 2], 0)
    np.roll(a, 5), np.roll(a, -1, 0), np.roll(c, (1, 2), (0, 2)), np.roll(a, 1, (0, 1)), np.roll(v, (1, 2), 0)
    np.pad(a, 1), np.pad(a, (1, 2), "edge"), np.pad(a, ((0, 5), (2, 1)), "reflect"), np.pad(v, 9, "wrap"), np.pad(k, 4, "symmetric")
    np.pad(a, 1, constant_values=7), np.pad(k, 1, constant_values=((1, 2), (3, 4))), np.pad(m, [(1,), (2,)])
"""
ELEMENTS = """
    a + k, b * k, b + 1.5, k * 1.5, u + k, k / 2, k // 2, k % -4, -k, b**2, k**2, 2**u, a**-1, w**v, m + m, m * 2, ~m, u >> 1
    b + 1j, z * b, z / 2, abs(z), z**2, z.conj(), z.real, z.imag, a.imag, np.angle(z, True), np.angle(a), divmod(k, 4)
    u < 300, u == -1, a >= b, a + [1, 2, 3, 4], [1, 2, 3, 4] * b, a.sum() * b, np.sqrt(u), np.exp(k), np.sin(1), np.add(1, 2.0)
    np.where(m, a, k), np.where(m, 1, 0), np.where(m, b, 0.5), np.where(k), np.select([a > 1, m], [b, 2], -1)
    a.clip(0, 1), np.clip(k, None, 2), np.clip(u, -5, 300), np.clip(k, 0.5, a), a.clip(min=0), np.maximum(m, m[0])
    a.round(), np.round(a, 2), np.round(u, -1), z.round(1), round(a[0, 0]), np.modf(a), np.heaviside(k, 0.5)[0].astype(float)
    np.nan_to_num(holes / (k != 0)), np.nan_to_num(holes, nan=3), np.nan_to_num(k), np.fmax(holes, a), np.sign(k)
    np.isclose(a, a + 1e-9), np.isclose(holes, holes, equal_nan=True), np.allclose(a, b), np.array_equal(k, k * 1.0)
    np.add(a, 1, out=b), np.multiply(a, 2, a), np.divide(a, k, out=np.zeros((3, 4)), where=k != 0), np.add(u, u, dtype=int)
    np.add.reduce(k), np.maximum.reduce(a, 1), np.logical_or.reduce(m), np.minimum.accumulate(a, 1), np.add.accumulate(u)
    np.add.reduceat(v, [0, 2, 2, 5]), np.add.reduceat(u, [1, 3], 1), np.maximum.reduceat(a, [1, 3], 1), np.subtract.outer(v, a)
    np.add.at(v, i, w); np.subtract.at(a, (i, i), 1); np.add.at(k, i, 2); v, a, k
"""
REDUCTIONS = """
    a.sum(), k.sum(0), u.sum((0, 1)), m.sum(1, keepdims=True), b.sum(dtype=float), k.prod(1), z.sum(-1), np.sum([]), u.sum(dtype="u1")
    a.mean(), k.mean(0), m.mean(), z.mean(1), b.var(), k.std(1, ddof=1), z.var(0), a.var(ddof=0.5), np.std(a, correction=1)
    a.min(), k.max(0), m.max(1), m.argmax(), c.argmin(), c.argmax(1, keepdims=True), holes.max(0), np.ptp(a, 1), a.sum(0, out=v[:4])
    m.all(), m.any(0), k.all(1), z.any(), np.count_nonzero(k, axis=0), int(np.count_nonzero(a))
    np.nansum(holes, 0), np.nanprod(holes), np.nanmean(holes, 1), np.nanvar(holes), np.nanstd(holes, 0, ddof=1), np.nansum(k)
    np.nanmin(holes, 0), np.nanmax(holes), np.nanargmin(holes, 1), np.nanargmax(holes), np.nanmedian(holes, 1)
    np.median(a), np.median(k, 1), np.quantile(a, [0.1, 0.5], 0), np.percentile(c, 30, (0, 2), keepdims=True)
    np.nanquantile(holes, [0.2, 0.7], 1), np.nanpercentile(holes, 10), np.average(a, 1, w[:4]), np.average(k), np.average(v, weights=i)
    a.cumsum(), k.cumsum(1), m.cumsum(0), b.cumprod(0), np.cumulative_sum(v, include_initial=True), np.cumulative_prod(k, axis=1)
    np.diff(a), np.diff(k, 2, 0), np.diff(m), np.diff(v, prepend=0, append=w[:2])
    np.cov(a), np.cov(v, w), np.cov(a, rowvar=False, bias=True), np.cov(v), np.corrcoef(a), np.corrcoef(v, w)
    np.bincount(i), np.bincount(i, v, 5), np.histogram(wave), np.histogram(i, 3, (0, 3)), np.histogram(v, [-1, 0, 2], density=True)
    np.histogram(v, 3, weights=w), np.histogram2d(v, w, (2, 3)), np.histogram2d(v, w, 2, [[-1, 1], [0, 1]], True)
    np.sort(a), np.sort(k, 0), np.sort(holes, None), k.argsort(kind="stable"), np.lexsort((v, i)), np.sort(m)
    a.sort(0); a
    np.searchsorted(np.sort(v), a), np.searchsorted(np.sort(i), 1, "right"), np.digitize(a, [-1, 0, 1]), np.digitize(k, [3, 0], True)
    np.unique(k), np.unique(k, True, True, True), np.unique(i, return_counts=True), np.unique(holes), np.unique_all(holes)[::3]
    np.union1d(k, i), np.intersect1d(k, i), np.setdiff1d(k, i), np.isin(k, i), np.isin(k, [1.0, 2.5], invert=True)
"""
INDEXING = """
    a[1], a[-1, 2], c[..., 1], c[:, None, ::-2], a[5:], a[-9:9], a[2:0:-1], c[1, ..., None], a[()], a[1, 1][None]
    a[m], a[m[:, 0]], c[:, m], a[:, m[0]], a[True], a[i], a[i, i], a[i[:, None], i], c[0, :, i], c[:, i, 1], c[[0, 1], :, [3, 0]]
    a[[]], a[i[0]], a[i[0], i[1]], a[np.ix_([0, 2], m[1])], a[np.s_[1:, ::2]], v[-i], a[np.triu_indices(3, 1)], a[m.nonzero()]
    a.take(i), a.take(i, 1), v.take([9, -9], mode="clip"), v.take(9, mode="wrap"), np.take_along_axis(a, a.argsort(1), 1)
    np.argwhere(m), np.flatnonzero(k), np.compress(m[0], a, 1), np.extract(m, a), np.delete(v, [1, 2]), np.delete(a, 1, 1)
    np.unravel_index(a.argmax(), a.shape), np.unravel_index(i, (2, 2)), np.tril_indices(3)
    a[m] = 0; b[m] = b[m] * 2; c[:, m] += 1; k[k < 0] *= -1; v[i[:3]] = w[:3]; u[1, [0, 2]] = 9; a, b, c, k, v, u
    c[0, :, [1, 2]] = a[:2, :3]; k[...] = a * 3; a[:] = [1, 2, 3, 4]; v[1:] = v[:-1]; b[None] = 2; w[:] = w[None] * 2; c, k, a, v, b, w
    a.put([0, 5, 7], [1, 2]); np.putmask(b, m, [1, 2, 3]); np.place(k, m, [7, 8]); np.fill_diagonal(q, 0); c.fill(2); a, b, k, q, c
    np.put_along_axis(a, a.argmax(1)[:, None], 9, 1); np.copyto(b, 0, where=m); q.flat[::5] += 1; a, b, q
    z.real = 1; z.imag[0] *= 2; z.T.real[1] = 5; z
    first = v[0]; total = first; total += 1; v[0] = 9; first, total, v
    row = a[a[:, 0].argmax()]; row += 1; copy = a[[0]]; copy[:] = 0; q @= q; a, q
"""
PRODUCTS = """
    a @ q, v @ w, c @ q, a @ q[0], k @ k.T, m @ m.T, z @ a.T, [1, 2, 3] @ a, np.dot(c, q), np.dot(2, a), a.dot(b.T)
    np.vdot(z, z + 1), np.vecdot(z, a), np.outer(v, a), np.inner(a, c), np.tensordot(c, a), np.tensordot(c, a, ([2, 1], [1, 0]))
    np.einsum("ij,kj->ik", a, b), np.einsum("ii", q), np.einsum("...j->...", c), np.kron(a, k), np.cross(a, b, axis=0), a.trace(1)
    np.gradient(a), np.gradient(v, 0.5), np.gradient(a, w[:4].cumsum(), axis=1), np.trapezoid(a, dx=2), np.trapezoid(v, w)
    np.interp(a, np.sort(v), w), np.interp(k, [0, 2], [1, 5], -1, 9), np.polyval(v, a), np.polyval([1, 2], k[0] * 1.0)
    np.convolve(v, w[:3]), np.convolve(w[:4], v, "same"), np.convolve(i, i[:2], "valid"), np.hanning(5), np.hamming(4)
    np.correlate(v, w[:3]), np.correlate(v, w[:4], "same"), np.correlate(w[:4], v, "same"), np.correlate(z[0, :2], z[1], "full")
    np.fft.fft(v), np.fft.fft(z, 6, 0, "ortho"), np.fft.ifft(b, 3, norm="forward"), np.fft.fft2(c), np.fft.ifftn(c, (2, 5), (2, 0))
    np.fft.rfft(v), np.fft.irfft(z), np.fft.irfft(z, 7), np.fft.rfft2(image), np.fft.irfftn(z, (4, 5), (0, 1)), np.fft.fft(i)
    np.fft.rfft(b.astype("f2")), np.average(z, 1, w[:4]), np.fft.hfft(z), np.fft.ihfft(v), np.fft.fftshift(a), np.fft.ifftshift(k, 0), np.fft.fftfreq(5, 0.1), np.fft.rfftfreq(6)
"""
FACTORISATIONS = """
    np.linalg.solve(q, v[:4]), np.linalg.solve(q, a.T), np.linalg.inv(spd), np.linalg.det(k[:, :3]), np.linalg.slogdet(q)
    np.linalg.lstsq(a.T, v[:4])[::3], np.linalg.lstsq(a.T, q)[1], np.linalg.lstsq(a, v[:3])[1], np.polyfit(v, w, 2)
    np.linalg.pinv(a), np.linalg.pinv(q, rtol=np.array(0.3)), np.linalg.matrix_rank(a), np.linalg.matrix_rank(q, 1.0)
    np.linalg.cholesky(spd), np.linalg.cholesky(spd, upper=True), abs(np.linalg.qr(a.T).R), np.linalg.svd(z).S, np.linalg.svdvals(c)
    np.linalg.eigh(spd).eigenvalues, np.linalg.eigvalsh(q, "U"), np.sort(np.linalg.eigvals(z[:, :3])), np.linalg.cond(q), np.linalg.cond(q, 1)
    values, vectors = np.linalg.eig(q + 0j); vectors * values @ np.linalg.inv(vectors), np.linalg.norm(vectors, axis=0)
    np.linalg.matrix_power(k[:, :3], 3), np.linalg.matrix_power(q, -2), np.linalg.matrix_power(q, 0), np.linalg.trace(c)
    [np.linalg.norm(a, own) for own in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
    np.linalg.norm(v, 3), np.linalg.norm(z, axis=0), np.linalg.norm(c), np.linalg.norm(c, 1, (2, 0), True), np.linalg.norm(i, 0)
    slinalg.lu(q), slinalg.solve_triangular(q, a.T, lower=True)
"""
SCIPY = """
    special.erf(a), special.gammaln(w), special.xlogy(w, w), special.softmax(a, 1), special.log_softmax(a), special.logsumexp(a, 0)
    sfft.dct(a), sfft.idct(a, 3, axis=0, norm="ortho"), sfft.dst(v, 1, 5), sfft.idst(v)
    signal.convolve(image, a, "same"), signal.correlate(image, a, "valid"), signal.fftconvolve(wave, v), signal.convolve2d(a, q)
    signal.butter(4, 0.3), signal.butter(2, [10, 20], "band", fs=100), signal.get_window(("kaiser", 5), 8), signal.get_window("hann", 5, False)
    signal.firwin(9, 0.3), signal.firwin(9, [0.2, 0.5], pass_zero=False), signal.firwin(7, 20, pass_zero="highpass", fs=100)
    sos = signal.butter(4, 0.2, output="sos"); signal.sosfilt(sos, wave), signal.sosfiltfilt(sos, wave), signal.lfilter([1, 2], [2, 1], a, 0)
    signal.stft(wave, 10, nperseg=64), signal.istft(signal.stft(wave)[2], 2), signal.welch(wave, 8), signal.welch(image, nperseg=6, axis=0)
    signal.hilbert(wave), signal.resample_poly(image, 3, 2)
    ndimage.correlate(image, a), ndimage.convolve(image, k, mode="constant", cval=2), ndimage.gaussian_filter(image, (1, 2), (0, 1))
    ndimage.uniform_filter(image, 4), ndimage.median_filter(image, 3), ndimage.minimum_filter(u, footprint=m), ndimage.sobel(image, 0)
    ndimage.grey_opening(image, (3, 2)), ndimage.grey_dilation(image, footprint=m, mode="wrap"), ndimage.laplace(image)
    ndimage.binary_erosion(image > 0.2), ndimage.binary_dilation(image > 0.9, iterations=2), ndimage.binary_closing(image > 0.6, m)
    ndimage.label(image > 0.5), ndimage.label(image > 0.6, ndimage.generate_binary_structure(2, 2)), ndimage.distance_transform_edt(image > 0.1)
    ndimage.map_coordinates(image, [w * 9, w * 5], order=1), ndimage.affine_transform(image, [[1, 0.2], [0, 0.9]], (0.5, 0.25), (6, 7))
    ndimage.rotate(image, 30), ndimage.zoom(image, 1.5, mode="mirror")
"""
MISTAKES = """
    a + v
    a[3]
    a[0, 0, 0]
    a[1.5]
    a[i + 5]
    a[m.T]
    a.sum(2)
    a.reshape(5, -1)
    a.reshape(2**70)
    a.transpose(0, 0)
    a.take(v)
    np.bincount(w)
    a @ a
    bool(a)
    float(a)
    len(a[0, 0])
    hash(a)
    u + 300
    -m
    a << 1
    k**-1
    a + None
    k += 0.5; k
    v += a; v
    a[0] = v; a
    np.broadcast_to(v, (2, 7))[0] = 1; v
    a.diagonal()[0] = 1; a
    np.zeros(-1)
    np.zeros(2.5)
    np.array([[1], [1, 2]])
    np.array(np.nan).astype("nonsense")
    np.concatenate([a, v])
    np.concatenate([])
    np.split(v, 2)
    np.squeeze(a, 0)
    np.max(v[:0])
    np.sum(a, colour=1)
    np.linalg.inv(np.zeros((2, 2)))
    np.linalg.cholesky(-spd)
    np.fft.fft(v, 0)
    np.load("there is no such file.npy")
"""


@pytest.mark.parametrize("code", lines(MAKING + SHAPES + ELEMENTS + REDUCTIONS + INDEXING + PRODUCTS))
def test_as_numpy(code):
    check(code)


@pytest.mark.parametrize("code", lines(FACTORISATIONS + SCIPY))
def test_as_numpy_and_scipy_to_ten_digits(code):
    check(code, 1e-10)


@pytest.mark.parametrize(
    "text", [ELEMENTS, REDUCTIONS, INDEXING, PRODUCTS], ids=["elements", "reductions", "indexing", "products"]
)
def test_on_each_backend(device, text):
    if not device.supports("float64"):
        pytest.skip("NumPy's answers are in float64, which the device lacks")
    for code in lines(text)[::4]:
        check(code)


@pytest.mark.parametrize("code", lines(MISTAKES))
def test_a_mistake_raises_what_numpy_raises(code):
    with pytest.raises(Exception) as expected:
        run(code, numpy)
    own = {numpy.exceptions.AxisError: fusor.exceptions.AxisError, numpy.linalg.LinAlgError: fusor.linalg.LinAlgError}
    builtin = next(kind for kind in expected.type.__mro__ if kind.__module__ == "builtins")
    with pytest.raises(own.get(expected.type, builtin)):
        run(code, fusor)


@pytest.mark.parametrize(
    "code",
    lines("""
        np.quantile(v, 0.5, method="nearest")
        np.pad(v, 1, "mean")
        np.zeros(3, order="F")
        np.sum(v, initial=1)
        np.unique(a, axis=0)
        np.power.reduce(v)
        ndimage.zoom(image, 2, order=5)
        ndimage.median_filter(image, 3, origin=1)
        signal.lfilter([1], [1, 0.5], v, zi=[0])
    """),
)
def test_an_argument_that_is_not_supported_raises(code):
    run(code, numpy)
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        run(code, fusor)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "complex64"])
def test_any_type_gives_a_result_or_a_plain_error(dtype):
    arrays = {name: own if name in ("i", "m") else fusor.asarray(own).astype(dtype) for name, own in inputs().items()}
    faults, results = [], 0
    for code in lines(MAKING + SHAPES + ELEMENTS + REDUCTIONS + INDEXING + PRODUCTS + FACTORISATIONS + SCIPY):
        whole = ast.parse(code).body[0]
        for part in getattr(whole.value, "elts", []) if isinstance(whole, ast.Expr) else []:
            try:
                found = eval(ast.unparse(part), namespace(fusor, arrays))
                fusor.eval(*(own for own in fusor.tree.leaves(found) if isinstance(own, fusor.ndarray)))
                results += 1
            except (TypeError, ValueError, IndexError, OverflowError):
                pass
            except RuntimeError as fault:
                faults.append(f"{ast.unparse(part)}: {fault}")
    assert not faults and results > 300
