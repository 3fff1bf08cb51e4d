"""The kinds of argument that many functions take."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, TypeAlias

from fusor._native import Device, asarray, ndarray, promoted
from fusor.exceptions import AxisError

# An array of any library, a number, or nested lists of those.
ArrayLike: TypeAlias = Any
# A dtype of fusor's or NumPy's, its name, or one of Python's numbers.
DTypeLike: TypeAlias = Any
DeviceLike: TypeAlias = Device | str | None
Integers: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | ndarray
Axes: TypeAlias = int | Sequence[int] | None


def integers(given: Any) -> list[int]:
    """One integer or several, as a list."""
    is_several = given.ndim > 0 if hasattr(given, "ndim") else hasattr(given, "__iter__")
    return [operator.index(own) for own in given] if is_several else [operator.index(given)]


def extents(shape: Integers) -> list[int]:
    found = integers(shape)
    if any(length < 0 for length in found):
        raise ValueError(f"shape {tuple(found)} has a negative length")
    return found


def axis_of(axis: SupportsIndex, rank: int) -> int:
    """The axis, counted from the start."""
    if not -rank <= operator.index(axis) < rank:
        raise AxisError(f"axis {axis} is out of range for {rank} axes")
    return operator.index(axis) % rank


def axes_of(axes: Axes, rank: int) -> list[int]:
    found = list(range(rank)) if axes is None else [axis_of(axis, rank) for axis in integers(axes)]
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is named twice in {axes}")
    return found


def along(x: ArrayLike, axis: int | None) -> tuple[ndarray, int]:
    """The array and its axis, where None flattens it."""
    x = asarray(x)
    return (x.reshape(-1), 0) if axis is None else (x, axis_of(axis, x.ndim))


def on_axis(axis: int, item: Any) -> tuple[Any, ...]:
    """The index that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def beside(like: ndarray, given: ArrayLike, dtype: DTypeLike = None) -> ndarray:
    """An array. If it is not one yet, it is made on the device of `like`."""
    return asarray(given, dtype, device=None if isinstance(given, ndarray) else like.device)


def inexact(x: ArrayLike) -> ndarray:
    """Integers and booleans become the usual float."""
    return promoted(x, inexact=True)[0]


def wide_enough(x: ArrayLike) -> ndarray:
    """`inexact`, and of at least 32 bits, as the parts of complex numbers are."""
    found = inexact(x)
    return found if found.dtype.itemsize > 2 else asarray(found, "float32")


def numbers(given: ArrayLike) -> Any:
    """Python's own numbers, in nested lists if there are several."""
    return given.tolist() if hasattr(given, "tolist") else given


def per_axis(given: ArrayLike, rank: int) -> list[Any]:
    """One value for each axis, or one for them all."""
    given = numbers(given)
    return list(given) if isinstance(given, Sequence) else [given] * rank


def stored(result: ndarray, out: ndarray | None) -> ndarray:
    """The result, in `out` if there is one."""
    if out is None:
        return result
    if not isinstance(out, ndarray):
        raise TypeError(f"`out` must be an array of fusor's, not {type(out).__name__}")
    if out.shape != result.shape:
        raise ValueError(f"`out` has shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out


def named(function: Callable[..., ndarray], name: str, doc: str) -> Callable[..., ndarray]:
    """A function that a factory has made, as `help` should show it."""
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def one_of(name: str, given: Any, *allowed: Any) -> int:
    """The place of an option among those that fusor has."""
    if given not in allowed:
        raise ValueError(f"`{name}` must be {' or '.join(map(repr, allowed))}, not {given!r}")
    return allowed.index(given)
