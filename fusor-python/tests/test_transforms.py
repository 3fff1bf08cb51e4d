import collections
import math

import numpy
import pytest
from numpy.testing import assert_allclose

import fusor as np
from fusor.exceptions import TracedError


def test_gradients_follow_the_tree(device):
    Layer = collections.namedtuple("Layer", "weights bias")
    x = np.array([1.0, 2.0], "f4")

    def loss(model, scale):
        return scale * ((model["layer"].weights @ x + model["layer"].bias) ** 2).sum() + model["others"][0]

    model = {"layer": Layer(np.eye(2, dtype="f4"), np.float32(1)), "others": [np.float32(3), None]}
    value, slopes = np.value_and_grad(loss)(model, scale=2)
    assert value == 29
    assert slopes["layer"].weights.tolist() == [[8, 16], [12, 24]]
    assert (slopes["layer"].bias, slopes["others"]) == (20, [1, None])


def test_derivatives_nest_and_take_python_floats():
    assert np.grad(np.grad(np.sin))(0.5) == pytest.approx(-math.sin(0.5))
    assert np.grad(lambda x, y: x * y**2, (0, 1))(2.0, 3.0) == (9, 12)
    assert np.grad(lambda x: (x**3, {"twice": 2 * x}), has_aux=True)(2.0) == (12, {"twice": 4})
    assert np.jvp(lambda x, y: x * y, (2.0, 3.0), (1, 0)) == (6, 3)
    assert np.vjp(lambda x: [x, x * x], 3.0)[1]([1, 10]) == (61,)
    assert np.jacobian(lambda x: x[::-1] * x[0])(np.array([2.0, 5.0])).tolist() == [[5, 2], [4, 0]]
    assert np.hessian(lambda x: x[0] ** 2 * x[1])(np.array([2.0, 5.0])).tolist() == [[10, 4], [4, 0]]
    assert np.grad(lambda x: np.checkpoint(np.exp)(x) * np.stop_gradient(x))(1.0) == pytest.approx(math.e)


def test_a_gradient_passes_through_writes():
    def f(x):
        y = x.copy()
        y[1:] *= y[:-1]
        y[y > 10] = 0
        return y.sum()

    assert np.grad(f)(np.array([2.0, 3.0, 4.0])).tolist() == [4, 2, 0]


def test_custom_rules():
    assert np.grad(np.custom_jvp(np.round, lambda x, y, tangent: tangent[0] * 2))(0.3) == 2
    assert np.grad(np.custom_vjp(np.round, lambda x, y, cotangent: (cotangent * x[0],)))(0.25) == 0.25


def test_misuse_is_an_error_that_says_so():
    x, outside = np.ones(3), np.zeros(3)
    with pytest.raises(TypeError, match="needs floats"):
        np.grad(np.sin)(1)
    with pytest.raises(TypeError, match="one real float"):
        np.grad(np.sin)(x)
    with pytest.raises(TracedError):
        np.grad(lambda x: x.sum() if x[0] > 0 else x[0])(x)
    with pytest.raises(ValueError, match="read-only"):
        np.grad(lambda x: x.fill(0))(x)
    with pytest.raises(ZeroDivisionError):
        np.iterate(2, x, lambda x, _: 1 / 0)
    with pytest.raises(ValueError, match="trees differ"):
        np.iterate(2, (x, x), lambda state, _: state[:1])
    with pytest.raises(TracedError):
        np.iterate(2, x, lambda x, _: outside.fill(x) or x)
        outside.tolist()


def test_jit_sees_captures_and_passes_writes_on(device):
    scale, a = [2], np.arange(4, dtype="f4")

    @np.jit
    def step(a, tail):
        tail *= scale[0]
        return {"total": a.sum(), "name": "step"}

    assert step(a, a[2:]) == {"total": 11, "name": "step"}
    scale[0] = 10
    assert step(a, tail=a[3:])["total"] == 65
    assert a.tolist() == [0, 1, 4, 60]


def test_vmap(device):
    a, v = np.arange(6, dtype="f4").reshape(2, 3), np.array([1, 10], "f4")
    assert np.vmap(np.dot, (1, None))(a, v).tolist() == [30, 41, 52]
    assert np.vmap(lambda row: {"up": row[::-1]}, out_axes=1)(a)["up"].tolist() == [[2, 5], [1, 4], [0, 3]]
    assert_allclose(np.vmap(np.grad(np.sin))(v), numpy.cos([1, 10]), 1e-5)


def test_loops(device):
    def body(state, step):
        grid, total = state
        grid[1:] += grid[:-1]
        return grid, total + step

    start = np.array([1, 0, 0, 0], "i4")
    grid, total = np.iterate(3, (start, 0), body)
    assert (grid.tolist(), total, start.tolist()) == ([1, 3, 3, 1], 3, [1, 0, 0, 0])
    last, rows = np.scan(np.int32(0), {"x": grid}, lambda total, row: (total + row["x"], [total]))
    assert (last, rows[0].tolist()) == (8, [0, 1, 4, 7])
    assert np.while_loop(99, np.int32(1), lambda x: x < 100, lambda x: x * 2) == (128, 7)


def test_a_generator_goes_on_after_a_loop_or_a_batch():
    rng, plain = np.random.default_rng(3), np.random.default_rng(3)
    total, same = np.iterate(4, (0.0, rng), lambda state, _: (state[0] + state[1].random(), state[1]))
    assert same is rng
    assert total == pytest.approx(float(sum(plain.random() for _ in range(4))))
    assert rng.random() == plain.random()
    draws = np.vmap(lambda _, rng: rng.random())
    assert len({*draws(np.zeros(3), rng).tolist(), *draws(np.zeros(3), rng).tolist()}) == 6


def test_the_first_nan_can_be_an_error():
    np.set_check_finite(True)
    try:
        with pytest.raises(FloatingPointError, match="log"):
            np.log(np.array([1.0, -1.0]))
    finally:
        np.set_check_finite(False)
