"""NVIDIA's libraries from PyPI, which the extras `cuda` and `cuda12` install."""

import importlib.util
from pathlib import Path


def folders() -> list[Path]:
    """Where pip has put them. Each is a part of the namespace package `nvidia`."""
    package = importlib.util.find_spec("nvidia")
    roots = map(Path, package and package.submodule_search_locations or [])
    return [own for root in roots for pattern in ("*/lib", "*/bin", "*/bin/*/") for own in sorted(root.glob(pattern))]
