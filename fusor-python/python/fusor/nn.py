"""The operations of neural networks, with PyTorch's conventions. Layers and optimisers are your own code."""

from typing import Any

from fusor._arguments import ArrayLike, DTypeLike, beside, one_of, per_axis
from fusor._native import ndarray, ops, promoted

__all__ = [
    "attention", "avg_pool2d", "conv2d", "conv_transpose2d", "cross_entropy", "gelu", "layer_norm", "max_pool2d",
    "one_hot", "relu", "rms_norm", "silu",
]  # fmt: skip


def _floats(*given: ArrayLike) -> list[ndarray]:
    arrays = promoted(*given, inexact=True)
    if arrays[0].dtype.kind == "c":
        raise TypeError("a network's operations take no complex numbers")
    return arrays


def _pairs(*given: Any) -> list[list[int]]:
    return [per_axis(own, 2) for own in given]


def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    mask: ArrayLike = None,
    causal: bool = False,
    scale: float | None = None,
) -> ndarray:
    """The softmax of `q @ k.mT * scale`, times `v`, in memory that grows only with the tokens.

    `mask` is true where a query sees a key. If it is `causal`, the last query sees the last key. Keys may have fewer heads.
    """
    q, k, v = _floats(q, k, v)
    return ops.attention(q, k, v, scale, causal, None if mask is None else beside(q, mask))


def conv2d(
    input: ArrayLike, weight: ArrayLike, *, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> ndarray:
    """Images of [..., channels, rows, columns] through filters of [count, channels, rows, columns]."""
    return ops.conv2d(*promoted(input, weight), _pairs(stride, padding, dilation), groups)


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> ndarray:
    """The transpose of `conv2d`, which enlarges images by its stride."""
    return ops.conv_transpose2d(
        *_floats(input, weight), _pairs(stride, padding, dilation), groups, per_axis(output_padding, 2)
    )


def max_pool2d(input: ArrayLike, kernel_size: Any, stride: Any = None, padding: Any = 0) -> ndarray:
    """The greatest of each window over the last two axes."""
    return ops.max_pool2d(*_floats(input), _pairs(kernel_size, kernel_size if stride is None else stride, padding))


def avg_pool2d(input: ArrayLike, kernel_size: Any, stride: Any = None, padding: Any = 0) -> ndarray:
    """The mean of each window's pixels. Padding does not count."""
    return ops.avg_pool2d(*_floats(input), _pairs(kernel_size, kernel_size if stride is None else stride, padding))


def relu(x: ArrayLike) -> ndarray:
    """Each element, or 0 if it is negative."""
    return ops.relu(*_floats(x))


def gelu(x: ArrayLike, approximate: str = "none") -> ndarray:
    """Each element times the share of the normal distribution below it, or the approximation by "tanh"."""
    return ops.gelu(*_floats(x), bool(one_of("approximate", approximate, "none", "tanh")))


def silu(x: ArrayLike) -> ndarray:
    """Each element times its sigmoid."""
    return ops.silu(*_floats(x))


def layer_norm(x: ArrayLike, weight: ArrayLike = 1, bias: ArrayLike = 0, eps: float = 1e-5) -> ndarray:
    """Each line along the last axis with mean 0 and variance 1, then times `weight` and plus `bias`."""
    return ops.normalised(*_floats(x, weight, bias), eps)


def rms_norm(x: ArrayLike, weight: ArrayLike = 1, eps: float = 1e-5) -> ndarray:
    """Each line along the last axis over its root mean square, times `weight`."""
    return ops.normalised(*_floats(x, weight), None, eps)


def one_hot(labels: ArrayLike, num_classes: int, dtype: DTypeLike = float) -> ndarray:
    """For each label, a new last axis with 1 at that class."""
    return ops.one_hot(labels, num_classes).astype(dtype)


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> ndarray:
    """The mean of minus the logarithm of each label's chance. The classes are the last axis."""
    [logits] = _floats(logits)
    return ops.cross_entropy(logits, beside(logits, labels))
