"""The exceptions that are not Python's own."""

from fusor._native import LinAlgError, TracedError

__all__ = ["AxisError", "LinAlgError", "TracedError"]


class AxisError(ValueError, IndexError):
    """An axis is out of range."""
