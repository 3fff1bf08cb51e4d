"""NumPy's `lib`, for its sliding windows."""

from fusor.lib import stride_tricks

__all__ = ["stride_tricks"]
