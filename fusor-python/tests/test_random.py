import math

import numpy
import pytest

import fusor as np

N = 40_000


@pytest.mark.parametrize(
    ("law", "arguments", "mean", "variance"),
    [
        ("random", (), 1 / 2, 1 / 12),
        ("uniform", (-1, 5), 2, 3),
        ("normal", (3, 2), 3, 4),
        ("lognormal", (0, 0.5), math.exp(0.125), math.expm1(0.25) * math.exp(0.25)),
        ("integers", (2, 8), 4.5, 35 / 12),
        ("exponential", (2,), 2, 4),
        ("gamma", (3, 2), 6, 12),
        ("beta", (2, 2), 1 / 2, 1 / 20),
        ("poisson", (7,), 7, 7),
        ("binomial", (20, 0.25), 5, 3.75),
        ("choice", ([0, 10],), 5, 25),
    ],
)
def test_laws(law, arguments, mean, variance):
    found, theirs = (getattr(own.random.default_rng(1), law) for own in (np, numpy))
    draws = found(*arguments, size=N)
    assert draws.dtype == theirs(*arguments, size=1).dtype
    assert abs(draws.mean() - mean) < 5 * math.sqrt(variance / N)
    assert float(draws.var()) == pytest.approx(variance, 0.08)
    assert found(*arguments).shape == ()


def test_shapes_and_orders():
    rng = np.random.default_rng(2)
    assert rng.normal(np.zeros(3), np.ones((2, 1))).shape == (2, 3)
    assert rng.multivariate_normal([0, 0], np.eye(2), 5).shape == (5, 2)
    assert rng.choice(np.ones((4, 6)), (2, 3), axis=1).shape == (4, 2, 3)
    assert set(rng.choice(4, 50, p=[0, 0.5, 0, 0.5]).tolist()) == {1, 3}
    a = np.arange(50)
    rng.shuffle(a)
    for order in a, rng.permutation(50), rng.choice(50, 50, replace=False):
        assert order.tolist() != sorted(order.tolist()) == list(range(50))


def test_streams(device):
    first, second = np.random.default_rng(5).spawn(2)
    assert first.random(dtype="f4") != second.random(dtype="f4")
    np.random.seed(5)
    here = np.random.randint(1000, size=8)
    np.set_device("cpu")
    assert here.tolist() == np.random.default_rng(5).integers(1000, size=8).tolist()


@pytest.mark.parametrize(
    "draw",
    [lambda r: r.integers(3, 3), lambda r: r.normal(0, -1), lambda r: r.poisson(-1), lambda r: r.normal([1, 2], 1, 3)],
)
def test_bad_parameters(draw):
    with pytest.raises(ValueError):
        draw(np.random.default_rng())
