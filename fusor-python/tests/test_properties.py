"""Random operands, indices, views and writes, against NumPy."""

import operator

import numpy
import pytest
from comparing import assert_same
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst

import fusor

DTYPES = [own.name for own in fusor._native.dtypes if own != "bfloat16"]
SHAPES = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "eq"]


def counted(shape):
    return numpy.arange(numpy.prod(shape, dtype=int)).reshape(shape)


def assert_same_outcome(work):
    """`work` takes the module."""
    try:
        with numpy.errstate(all="ignore"):
            expected = work(numpy)
    except (TypeError, IndexError, OverflowError, ValueError) as error:
        with pytest.raises(next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")):
            work(fusor)
    else:
        assert_same(work(fusor), expected)


@pytest.mark.parametrize("first", DTYPES)
def test_types_promote_as_in_numpy(first):
    for second in [*DTYPES, True, 1, 1.0, 1j]:
        assert fusor.result_type(first, second) == numpy.result_type(first, second), second


@pytest.mark.parametrize("name", OPERATORS)
@given(st.data())
def test_operators(name, data):
    def operand(shape):
        values = data.draw(npst.arrays("i1", shape, elements=st.integers(-9, 9)))
        return values.astype(data.draw(st.sampled_from([own for own in DTYPES if own != "uint64"])))

    shapes = data.draw(npst.mutually_broadcastable_shapes(num_shapes=2, max_dims=2, min_side=0))
    left, right = map(operand, shapes.input_shapes)
    right = data.draw(st.sampled_from([right, True, 3, -200, 2.5]))
    order = data.draw(st.sampled_from([1, -1]))

    def work(np):
        return getattr(operator, name)(
            *[np.asarray(own) if hasattr(own, "dtype") else own for own in (left, right)][::order]
        )

    assert_same_outcome(work)


@pytest.mark.parametrize(
    "name", ["sum", "prod", "min", "max", "argmax", "any", "all", "cumsum", "sort", "count_nonzero"]
)
@given(st.data())
def test_reductions(name, data):
    values = data.draw(npst.arrays("i1", SHAPES.filter(len), elements=st.integers(-2, 2)))
    values = values.astype(data.draw(st.sampled_from([own for own in DTYPES if own != "float16"])))
    axis = data.draw(st.integers(-values.ndim, values.ndim - 1))
    assert_same_outcome(lambda np: np.asarray(getattr(np, name)(np.asarray(values), axis=axis)))


@st.composite
def keys(draw, shape):
    """Any mixture of integers, slices, new axes, positions and masks."""
    key, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 5)):
        length = shape[axis]
        choices = [st.slices(length), st.none(), npst.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))])]
        if length:
            positions = st.integers(-length, length - 1)
            choices += [positions, npst.arrays(int, st.sampled_from([(2,), (1,), (2, 1), ()]), elements=positions)]
        item = draw(st.one_of(choices))
        key.append(item)
        axis += 0 if item is None else item.ndim if getattr(item, "dtype", None) == bool else 1
    if axis == len(shape) and draw(st.booleans()):
        key.append(...)
    return tuple(key)


@given(st.data())
def test_indexing_reads_and_writes(data):
    shape = data.draw(SHAPES)
    key = data.draw(keys(shape))

    def work(np):
        a, own = np.array(counted(shape)), tuple(np.asarray(item) if hasattr(item, "dtype") else item for item in key)
        before = np.array(a[own])
        a[own] = -before - 1
        return before, a

    assert_same_outcome(work)


def draw_view(data, a):
    """A function that gives a view of an array of either library."""
    key = data.draw(npst.basic_indices(a.shape, allow_newaxis=a.ndim < 4))
    order = data.draw(st.permutations(range(a.ndim)))
    shape = data.draw(st.sampled_from([(a.size,), a.shape[::-1], (1, *a.shape[1:], *a.shape[:1])]))
    views = [
        lambda x: x[key],
        lambda x: x.transpose(order),
        lambda x: x.reshape(shape),
        lambda x: x.copy(),
        lambda x: x + 1,
    ]
    return data.draw(st.sampled_from([*views, views[0]]))


@given(st.data())
def test_sequences_of_views_and_writes(data):
    whole = counted(data.draw(npst.array_shapes(max_dims=3, min_side=2, max_side=4)))
    pairs = [(whole, fusor.array(whole))]
    for step in range(data.draw(st.integers(1, 14))):
        pair, action = data.draw(st.sampled_from(pairs)), data.draw(st.sampled_from("vvvwwise"))
        if action == "v" and isinstance(pair[0], numpy.ndarray):
            view = draw_view(data, pair[0])
            made = view(pair[0])
            # NumPy's new arrays follow the order of their operands in memory, and fusor's are row-major.
            is_new = isinstance(made, numpy.ndarray) and made.base is None
            pairs.append((made.copy() if is_new else made, view(pair[1])))
        elif action == "w" and isinstance(pair[0], numpy.ndarray):
            key = data.draw(npst.basic_indices(pair[0].shape))
            for own in pair:
                own[key] = own[key] * 3 + step
        elif action == "i":
            pairs.append(tuple(operator.iadd(own, 100) for own in pair))
        elif action == "s" and pair[0].ndim:
            for own in pair:
                own[1:] = own[:-1]
        elif action == "e":
            fusor.eval(pair[1])
    for expected, found in pairs:
        assert_same(found, expected)
