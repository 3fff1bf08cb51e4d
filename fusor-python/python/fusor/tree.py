"""Nested tuples, lists and dicts, whose other values are their leaves. None has no leaves."""

from collections.abc import Callable, Iterable
from typing import Any

__all__ = ["leaves", "map", "rebuilt"]


def map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A tree like these, of `f` of their leaves at each place."""
    if not isinstance(tree, tuple | list | dict):
        return None if tree is None else f(tree, *others)
    for other in others:
        if not isinstance(other, dict if isinstance(tree, dict) else tuple | list) or _keys(other) != _keys(tree):
            raise ValueError(f"the trees differ: {_outline(tree)} and {_outline(other)}")
    if isinstance(tree, dict):
        return {key: map(f, own, *(other[key] for other in others)) for key, own in tree.items()}
    branches = [map(f, *same) for same in zip(tree, *others)]
    return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)


def _keys(branch: Any) -> Any:
    return branch.keys() if isinstance(branch, dict) else len(branch)


def _outline(tree: Any) -> Any:
    return map(lambda leaf: type(leaf).__name__, tree)


def leaves(tree: Any, like: Any = ...) -> list[Any]:
    """The leaves in order, or in that of a tree that it must be `like`."""
    found: list[Any] = []
    map(lambda _, leaf: found.append(leaf), tree if like is ... else like, tree)
    return found


def rebuilt(like: Any, values: Iterable[Any]) -> Any:
    """A tree like this, with these leaves."""
    each = iter(values)
    return map(lambda _: next(each), like)
