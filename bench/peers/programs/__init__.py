"""The programs of src/programs, for the peers. Each file mirrors the Rust file of its name."""

from . import (
    flows,
    geophysics,
    gradients,
    graphs,
    images,
    iterations,
    logistics,
    matter,
    particles,
    samples,
    stencils,
)
from .registry import PROGRAMS

__all__ = [
    "PROGRAMS",
    "flows",
    "geophysics",
    "gradients",
    "graphs",
    "images",
    "iterations",
    "logistics",
    "matter",
    "particles",
    "samples",
    "stencils",
]
