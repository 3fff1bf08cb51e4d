"""Functions that give derivatives, as in JAX."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fusor import tree
from fusor._arguments import beside
from fusor._making import ones_like, zeros_like
from fusor._native import Recording, asarray, ndarray, ops

__all__ = [
    "checkpoint", "custom_jvp", "custom_vjp", "grad", "hessian", "jacobian", "jvp", "stop_gradient", "value_and_grad",
    "vjp",
]  # fmt: skip

_Function: TypeAlias = Callable[..., Any]


class _Recorded:
    """A function of a tuple of trees, recorded at one."""

    def __init__(self, f: _Function, arguments: Sequence[Any]) -> None:
        self.point = tree.map(asarray, tuple(arguments))
        self.output: Any = None
        self.native = Recording(tree.leaves(self.point), functools.partial(self._flat, f))

    def _flat(self, f: _Function, given: list[ndarray]) -> list[ndarray]:
        self.output = tree.map(asarray, f(*tree.rebuilt(self.point, given)))
        return tree.leaves(self.output)


def _arrays_like(like: Any, given: Any) -> list[ndarray]:
    """Python's numbers take the types of the arrays that they stand for."""
    return tree.leaves(
        tree.map(lambda own, new: new if isinstance(new, ndarray) else beside(own, new, own.dtype), like, given)
    )


def _partial(
    f: _Function, argnums: int | Sequence[int], args: Sequence[Any], kwargs: Any
) -> tuple[_Function, list[Any]]:
    """The function of the chosen arguments alone, and those."""
    places = [argnums] if isinstance(argnums, int) else argnums

    def of_chosen(*chosen: Any) -> Any:
        whole = list(args)
        for place, own in zip(places, chosen):
            whole[place] = own
        return f(*whole, **kwargs)

    point = tree.map(asarray, [args[place] for place in places])
    if any(own.dtype.kind not in "fc" for own in tree.leaves(point)):
        raise TypeError("a derivative needs floats; write 2.0 for 2, or use `astype`")
    return of_chosen, point


def stop_gradient(x: Any) -> Any:
    """The same values, through which no derivative passes."""
    return tree.map(ops.stop_gradient, x)


def value_and_grad(f: _Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> _Function:
    """The function that gives `f`'s one number, and its gradient in these arguments.

    With `has_aux`, `f` returns the number and a tree of arrays, and that pair is the value.
    """

    def paired(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, extra = f(*args, **kwargs) if has_aux else (f(*args, **kwargs), None)
        if (
            isinstance(value, tuple | list | dict | None)
            or asarray(value).size != 1
            or asarray(value).dtype.kind != "f"
        ):
            raise TypeError("a gradient needs a function that gives one real float; reduce its result, or use `vjp`")
        return value, stop_gradient(extra)

    @functools.wraps(f)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        recorded = _Recorded(*_partial(paired, argnums, args, kwargs))
        value, *extras = tree.leaves(recorded.output)
        values, slopes = recorded.native.reverse([ones_like(value), *map(zeros_like, extras)], True)
        output, gradients = tree.rebuilt(recorded.output, values), tree.rebuilt(recorded.point, slopes)
        return output if has_aux else output[0], gradients[0] if isinstance(argnums, int) else gradients

    return both


def grad(f: _Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> _Function:
    """The function that gives the gradient of `f`'s one number, and with `has_aux` also `f`'s second result."""
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, slopes = both(*args, **kwargs)
        return (slopes, value[1]) if has_aux else slopes

    return gradient


def jvp(f: _Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f` of the `primals`, and its change along the `tangents`."""
    recorded = _Recorded(f, primals)
    values, changes = recorded.native.forward(_arrays_like(recorded.point, tangents))
    return tree.rebuilt(recorded.output, values), tree.rebuilt(recorded.output, changes)


def vjp(f: _Function, *primals: Any) -> tuple[Any, _Function]:
    """`f` of the `primals`, and the function from a cotangent of that to a tuple of theirs."""
    recorded = _Recorded(f, primals)

    def pullback(cotangent: Any) -> Any:
        return tree.rebuilt(recorded.point, recorded.native.reverse(_arrays_like(recorded.output, cotangent), False)[1])

    return tree.rebuilt(recorded.output, recorded.native.values()), pullback


def jacobian(f: _Function, argnums: int = 0) -> _Function:
    """The function that gives the slope of each element of `f`'s array in each of one array argument."""

    @functools.wraps(f)
    def slopes(*args: Any, **kwargs: Any) -> ndarray:
        recorded = _Recorded(*_partial(f, argnums, args, kwargs))
        if not isinstance(recorded.point[0], ndarray) or not isinstance(recorded.output, ndarray):
            raise TypeError("a Jacobian is of one array in one array; use `jvp` or `vjp` for trees")
        return recorded.native.jacobian()

    return slopes


def hessian(f: _Function, argnums: int = 0) -> _Function:
    """The function that gives the second derivatives of `f`'s one number in one array argument."""
    return jacobian(grad(f, argnums), argnums)


def checkpoint(f: _Function) -> _Function:
    """`f`, whose temporaries a gradient computes again and does not store."""

    @functools.wraps(f)
    def marked(*args: Any) -> Any:
        recorded = _Recorded(f, args)
        return tree.rebuilt(recorded.output, recorded.native.checkpointed())

    return marked


def _with_rule(f: _Function, rule: _Function, is_reverse: bool) -> _Function:
    @functools.wraps(f)
    def ruled(*args: Any) -> Any:
        recorded = _Recorded(f, args)
        taken, given = (recorded.output, recorded.point) if is_reverse else (recorded.point, recorded.output)

        def flat(arrays: list[ndarray]) -> list[ndarray]:
            return _arrays_like(given, rule(*tree.rebuilt((recorded.point, recorded.output, taken), arrays)))

        return tree.rebuilt(recorded.output, recorded.native.with_rule(is_reverse, flat))

    return ruled


def custom_jvp(f: _Function, rule: _Function) -> _Function:
    """`f`, whose change is `rule(arguments, output, tangents)`."""
    return _with_rule(f, rule, is_reverse=False)


def custom_vjp(f: _Function, rule: _Function) -> _Function:
    """`f`, whose arguments' cotangents are the tuple `rule(arguments, output, cotangent)`."""
    return _with_rule(f, rule, is_reverse=True)
