"""`jit`, `vmap` and the loops that are recorded once."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fusor import _native, tree
from fusor._native import Stream, TracedError, asarray, ndarray
from fusor._shapes import moveaxis
from fusor.random import Generator

__all__ = ["iterate", "jit", "scan", "vmap", "while_loop"]

_Function: TypeAlias = Callable[..., Any]
_Flat: TypeAlias = tuple[list[ndarray], list[Stream]]


def _as_arrays(given: Any) -> Any:
    return tree.map(lambda leaf: leaf if isinstance(leaf, Generator) else asarray(leaf), given)


def _flat(given: Any, like: Any = ...) -> _Flat:
    leaves = tree.leaves(given, like)
    arrays = [asarray(own) for own in leaves if not isinstance(own, Generator)]
    return arrays, [own._stream for own in leaves if isinstance(own, Generator)]


def _rebuilt(like: Any, flat: _Flat, is_last: bool = False) -> Any:
    """At the last, the caller's own generators go on from where their copies stopped, so that no draw repeats."""
    arrays, streams = iter(flat[0]), iter(flat[1])

    def leaf(old: Any) -> Any:
        if not isinstance(old, Generator):
            return next(arrays)
        new = old if is_last else object.__new__(Generator)
        new._stream = next(streams)
        return new

    return tree.map(leaf, like)


def jit(f: _Function) -> _Function:
    """`f`, planned as one program. It is recorded at each call, so it never uses an old value of what it captures."""

    @functools.wraps(f)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        output = None

        def flat(_: object) -> list[ndarray]:
            nonlocal output
            output = f(*args, **kwargs)
            return [own for own in tree.leaves(output) if isinstance(own, ndarray)]

        results = iter(_native.jit([own for own in tree.leaves((args, kwargs)) if isinstance(own, ndarray)], flat))
        return tree.map(lambda own: next(results) if isinstance(own, ndarray) else own, output)

    return compiled


def vmap(f: _Function, in_axes: int | Sequence[int | None] = 0, out_axes: int = 0) -> _Function:
    """The function that applies `f` along an axis of each argument, all at once. An axis of None passes it whole.

    A generator among the arguments gives each element a stream of its own.
    """

    def moved(given: Any, source: int, destination: int) -> Any:
        return tree.map(lambda own: own if isinstance(own, Generator) else moveaxis(own, source, destination), given)

    @functools.wraps(f)
    def mapped(*args: Any) -> Any:
        axes = [in_axes] * len(args) if isinstance(in_axes, int) else in_axes
        if len(axes) != len(args):
            raise ValueError(f"`in_axes` has {len(axes)} axes for {len(args)} arguments")
        batch = [None if axis is None else moved(own, axis, 0) for own, axis in zip(args, axes)]
        output = None

        def flat(given: _Flat) -> _Flat:
            nonlocal output
            one = _rebuilt(batch, given)
            output = f(*(whole if axis is None else own for own, whole, axis in zip(one, args, axes)))
            if _flat(output)[1]:
                raise TracedError("vmap advances the caller's generator, so the function must not return one")
            return _flat(output)[0], _flat(one)[1]

        arrays, streams = _native.vmap(_flat(batch), flat)
        _rebuilt([own for own in tree.leaves(batch) if isinstance(own, Generator)], ([], streams), is_last=True)
        return moved(tree.rebuilt(output, arrays), 0, out_axes)

    return mapped


def _repeat(
    steps: int | None, state: Any, inputs: Any, body: _Function, test: _Function | None
) -> tuple[Any, Any, Any]:
    if steps is not None and steps < 0:
        raise ValueError(f"a loop cannot take {steps} steps")
    state, row = _as_arrays(state), None

    def step(given: _Flat, rows: list[ndarray], number: ndarray) -> tuple[_Flat, list[ndarray]]:
        nonlocal row
        following, row = body(_rebuilt(state, given), tree.rebuilt(inputs, rows), number)
        return _flat(following, state), tree.leaves(row)

    flat_test = test and (lambda given: test(_rebuilt(state, given)))
    end, stacked, tested = _native.repeat(steps, _flat(state), tree.leaves(inputs), step, flat_test)
    return _rebuilt(state, end, is_last=True), tree.rebuilt(row, stacked), tested


def iterate(steps: int, state: Any, body: _Function) -> Any:
    """The state after `state = body(state, step)` so many times. The body is planned once."""
    return _repeat(steps, state, None, lambda now, _, number: (body(now, number), None), None)[0]


def scan(state: Any, inputs: Any, body: _Function) -> tuple[Any, Any]:
    """The state after `state, output = body(state, row)` for each row of the inputs, and the outputs stacked."""
    return _repeat(None, state, inputs, lambda now, row, _: body(now, row), None)[:2]


def while_loop(limit: int, state: Any, test: _Function, body: _Function) -> tuple[Any, ndarray]:
    """The state after `state = body(state)` while `test(state)`, at most `limit` times, and the steps taken."""
    end, _, tested = _repeat(limit, state, None, lambda now, *_: (body(now), None), test)
    return end, tested[1].astype("int64")[()]
