"""The programs by name. Their sizes come with each request, from src/programs/catalogue.rs."""

from collections.abc import Callable

from libraries import Arrays

# One timed run, and its inputs, which are already on the device.
Program = tuple[Callable[..., Arrays], Arrays]

PROGRAMS: dict[str, Callable[..., Program]] = {}


def program(make: Callable[..., Program]) -> Callable[..., Program]:
    """Registers a function that takes a library and the sizes."""
    PROGRAMS[make.__name__] = make
    return make
