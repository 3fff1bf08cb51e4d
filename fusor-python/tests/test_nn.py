"""The arguments of `nn`. The Rust suite checks the operations themselves."""

import numpy
import pytest
import scipy.special
from comparing import assert_same

from fusor import nn

X = numpy.random.default_rng(0).normal(size=(2, 4, 6)).astype("f4")


def test_attention():
    allowed = numpy.tri(4, dtype=bool) & [True, False, True, True]
    expected = scipy.special.softmax(numpy.where(allowed, X @ X.mT * 2, -numpy.inf), -1) @ X
    assert_same(nn.attention(X, X, X, mask=[True, False, True, True], causal=True, scale=2), expected)
    with pytest.raises(TypeError):
        nn.attention(X, X, X, mask=numpy.zeros(4))


def test_images():
    assert_same(nn.max_pool2d(X, 2), X.reshape(2, 2, 2, 3, 2).max((2, 4)))
    assert_same(nn.avg_pool2d(X, (1, 2), stride=1), (X[..., 1:] + X[..., :-1]) / 2)
    ones = numpy.ones((2, 1, 2, 2), "f4")
    enlarged = nn.conv_transpose2d(X, ones, stride=2, groups=2)
    assert_same(enlarged, X.repeat(2, 1).repeat(2, 2))
    assert_same(nn.conv2d(enlarged, ones, stride=2, groups=2), 4 * X)


def test_activations_norms_and_losses():
    assert_same(
        [nn.relu(X), nn.silu(X), nn.gelu(X)], [X.clip(0), X * scipy.special.expit(X), X * scipy.special.ndtr(X)]
    )
    assert 0 < abs(nn.gelu(X, "tanh") - nn.gelu(X)).max() < 1e-3
    assert_same(nn.layer_norm(X, 2, X, 0), (X - X.mean(-1, keepdims=True)) / X.std(-1, keepdims=True) * 2 + X)
    assert_same(nn.rms_norm(X, eps=0), X / numpy.sqrt((X**2).mean(-1, keepdims=True)))
    assert_same(nn.one_hot([1, 0], 2), numpy.eye(2)[::-1])
    assert_same(nn.cross_entropy(X[0], [1, 1, 1, 1]), -scipy.special.log_softmax(X[0], 1)[:, 1].mean())
