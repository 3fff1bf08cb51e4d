"""Filters, morphology and resampling of images of any rank, with SciPy's and scikit-image's arguments."""

from collections.abc import Callable
from typing import Any

from fusor._arguments import ArrayLike, Integers, beside, extents, inexact, named, per_axis
from fusor._joining import column_stack
from fusor._making import diag, indices
from fusor._native import asarray, ndarray, ops, usual_float
from fusor._shapes import broadcast_to

__all__ = [
    "affine_transform", "bilateral_filter", "binary_closing", "binary_dilation", "binary_erosion", "binary_opening",
    "convolve", "correlate", "distance_transform_edt", "equalize_hist", "gaussian_filter", "generate_binary_structure",
    "gray2rgb", "grey_closing", "grey_dilation", "grey_erosion", "grey_opening", "hsv2rgb", "label", "laplace",
    "map_coordinates", "maximum_filter", "median_filter", "minimum_filter", "resize", "rgb2gray", "rgb2hsv",
    "rgb2ycbcr", "rotate", "sobel", "uniform_filter", "ycbcr2rgb", "zoom",
]  # fmt: skip


def _floats(x: ndarray, given: ArrayLike) -> ndarray:
    """Weights or coordinates, as precise as the image."""
    return beside(x, given, inexact(x).real.dtype if x.dtype.itemsize > 2 else "float32")


def correlate(input: ArrayLike, weights: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> ndarray:
    """The weighted sum of the cells round each."""
    x = asarray(input)
    return ops.correlate(x, _floats(x, weights), (mode, cval, 0), False)


def convolve(input: ArrayLike, weights: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> ndarray:
    """`correlate`, with the weights flipped."""
    x = asarray(input)
    return ops.correlate(x, _floats(x, weights), (mode, cval, 0), True)


def gaussian_filter(
    input: ArrayLike, sigma: Any, order: Any = 0, *, mode: str = "reflect", cval: float = 0.0, truncate: float = 4.0
) -> ndarray:
    """A Gaussian blur, or its derivative of some order along each axis."""
    x = asarray(input)
    return ops.gaussian_filter(x, per_axis(sigma, x.ndim), per_axis(order, x.ndim), truncate, (mode, cval, 0))


def uniform_filter(input: ArrayLike, size: Any = 3, *, mode: str = "reflect", cval: float = 0.0) -> ndarray:
    """The mean of the box round each cell."""
    return ops.uniform_filter(input, _cells(asarray(input), size, None), (mode, cval, 0))


def sobel(input: ArrayLike, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0) -> ndarray:
    """Sobel's slope along an axis."""
    return ops.sobel(input, axis, (mode, cval, 0))


def laplace(input: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> ndarray:
    """The sum of the second differences along every axis."""
    return ops.laplace(input, (mode, cval, 0))


def bilateral_filter(
    input: ArrayLike, sigma: Any, sigma_value: float, *, mode: str = "reflect", cval: float = 0.0
) -> ndarray:
    """A blur that keeps edges: a cell counts by how near it is, and by how near its value is."""
    return ops.bilateral_filter(input, per_axis(sigma, asarray(input).ndim), sigma_value, (mode, cval, 0))


def _cells(x: ndarray, size: Any, footprint: ArrayLike) -> Any:
    if (size is None) == (footprint is None):
        raise ValueError("give either `size` or `footprint`")
    return {"size": per_axis(size, x.ndim)} if footprint is None else beside(x, footprint)


def _of_neighbours(name: str, doc: str, steps: str = "") -> Callable[..., ndarray]:
    def apply(
        input: ArrayLike, size: Any = None, footprint: ArrayLike = None, *, mode: str = "reflect", cval: float = 0.0
    ) -> ndarray:
        x, edge = asarray(input), (mode, cval, 0)
        cells = _cells(x, size, footprint)
        return ops.grey_morphology(x, steps, cells, edge) if steps else getattr(ops, name)(x, cells, edge)

    return named(apply, name, doc)


median_filter = _of_neighbours("median_filter", "The median of the cells round each.")
minimum_filter = _of_neighbours("minimum_filter", "The least of the cells round each.")
maximum_filter = _of_neighbours("maximum_filter", "The greatest of the cells round each.")
grey_erosion = _of_neighbours("grey_erosion", "The image with its dark parts grown.", "e")
grey_dilation = _of_neighbours("grey_dilation", "The image with its bright parts grown.", "d")
grey_opening = _of_neighbours("grey_opening", "An erosion and then a dilation, which removes bright specks.", "ed")
grey_closing = _of_neighbours("grey_closing", "A dilation and then an erosion, which removes dark specks.", "de")


def generate_binary_structure(rank: int, connectivity: int) -> ndarray:
    """The cells of a box of 3 that differ from its centre along at most so many axes."""
    return abs(indices([3] * rank) - 1).sum(0) <= max(connectivity, 1)


def _binary(name: str, doc: str, steps: str) -> Callable[..., ndarray]:
    def apply(input: ArrayLike, structure: ArrayLike = None, iterations: int = 1) -> ndarray:
        x = asarray(input)
        return ops.binary_morphology(x, steps, 1 if structure is None else beside(x, structure), max(iterations, 0))

    return named(apply, name, doc)


binary_erosion = _binary(
    "binary_erosion", "The shapes shrunk. With 0 iterations it goes on until nothing changes.", "e"
)
binary_dilation = _binary("binary_dilation", "The shapes grown.", "d")
binary_opening = _binary("binary_opening", "An erosion and then a dilation, which removes specks.", "ed")
binary_closing = _binary("binary_closing", "A dilation and then an erosion, which fills holes.", "de")


def label(input: ArrayLike, structure: ArrayLike = None) -> tuple[ndarray, int]:
    """Each connected region's number from 1, and how many there are."""
    x = asarray(input)
    labels, count = ops.label(x, 1 if structure is None else beside(x, structure))
    return labels.astype("int32"), count


def distance_transform_edt(input: ArrayLike, sampling: Any = None) -> ndarray:
    """The distance from each cell to the nearest that is 0."""
    x = asarray(input)
    return ops.distance_transform_edt(x, per_axis(1.0 if sampling is None else sampling, x.ndim), usual_float(x.device))


def map_coordinates(
    input: ArrayLike, coordinates: ArrayLike, *, order: int = 3, mode: str = "constant", cval: float = 0.0
) -> ndarray:
    """The image at points between its cells, by a spline of order 0, 1 or 3."""
    x = asarray(input)
    return ops.map_coordinates(x, _floats(x, coordinates), order, (mode, cval, 0))


def affine_transform(
    input: ArrayLike,
    matrix: ArrayLike,
    offset: ArrayLike = 0.0,
    output_shape: Integers | None = None,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
) -> ndarray:
    """The array whose element at `o` is the image at `matrix @ o + offset`."""
    x = asarray(input)
    matrix = _floats(x, matrix)
    matrix = diag(matrix) if matrix.ndim == 1 else matrix
    if matrix.shape == (x.ndim, x.ndim):
        matrix = column_stack([matrix, broadcast_to(_floats(x, offset), x.ndim)])
    elif asarray(offset).any():
        raise ValueError("this matrix has its own offset")
    shape = x.shape if output_shape is None else extents(output_shape)
    return ops.affine_transform(x, matrix, shape, order, (mode, cval, 0))


def rotate(
    input: ArrayLike,
    angle: float,
    axes: tuple[int, int] = (1, 0),
    reshape: bool = True,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
) -> ndarray:
    """The image turned by so many degrees. Unless `reshape`, the frame stays as it is."""
    return ops.rotate(input, angle, axes, reshape, order, (mode, cval, 0))


def zoom(input: ArrayLike, zoom: Any, *, order: int = 3, mode: str = "constant", cval: float = 0.0) -> ndarray:
    """The image with each axis so many times as long."""
    return ops.zoom(input, per_axis(zoom, asarray(input).ndim), order, (mode, cval, 0))


def resize(
    image: ArrayLike, output_shape: Integers, order: int = 1, *, mode: str = "mirror", cval: float = 0.0
) -> ndarray:
    """The image with a new shape for its first axes. One that shrinks is first blurred. The modes are SciPy's."""
    return ops.resize(image, extents(output_shape), order, (mode, cval, 0))


def _colours(name: str, doc: str) -> Callable[[ArrayLike], ndarray]:
    def apply(image: ArrayLike) -> ndarray:
        return getattr(ops, name)(image)

    return named(apply, name, doc)


rgb2gray = _colours("rgb2gray", "The brightness of colours along the last axis.")
gray2rgb = _colours("gray2rgb", "Each value three times, along a new last axis.")
rgb2hsv = _colours("rgb2hsv", "Hue, saturation and value.")
hsv2rgb = _colours("hsv2rgb", "The inverse of `rgb2hsv`.")
rgb2ycbcr = _colours("rgb2ycbcr", "Luma and the two chromas.")
ycbcr2rgb = _colours("ycbcr2rgb", "The inverse of `rgb2ycbcr`.")
equalize_hist = _colours("equalize_hist", "The image with its values spread evenly.")
