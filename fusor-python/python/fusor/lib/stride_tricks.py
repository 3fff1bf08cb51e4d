"""Views whose elements overlap."""

from fusor._arguments import ArrayLike, Axes, Integers, axis_of, extents, integers
from fusor._native import asarray, ndarray, windows


def sliding_window_view(x: ArrayLike, window_shape: Integers, axis: Axes = None) -> ndarray:
    """A read-only view of every window, along new last axes."""
    view = asarray(x)
    rank = view.ndim
    for length, own in zip(extents(window_shape), range(rank) if axis is None else integers(axis), strict=True):
        view = windows(view, length, axis_of(own, rank))
    return view
