"""The sparse products are those of NumPy, at every edge of a tile, and write nothing beside."""

import numpy as np
import pytest

from casino_env._jit.sparse import add_product, add_transposed_product

SHAPES = [
    (0, 5, 3),
    (1, 1, 1),
    (3, 7, 15),
    (5, 64, 64),
    (70, 65, 111),
    (257, 137, 4),
    (9, 300, 130),
]


def sparse(rng, *shape):
    return (rng.standard_normal(shape) * (rng.random(shape) < 0.3)).astype(np.float32)


def fenced(rng, rows, columns):
    """A matrix of random numbers, and the array that has it between two rows of sevens."""
    whole = np.full((rows + 2, columns), 7, np.float32)
    whole[1:-1] = rng.standard_normal((rows, columns))
    return whole[1:-1], whole


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(("rows", "terms", "columns"), SHAPES)
def test_a_product_is_added(rows, terms, columns, relu):
    rng = np.random.default_rng(0)
    left, right = sparse(rng, rows, terms), sparse(rng, terms, columns)
    out, whole = fenced(rng, rows, columns)
    expected = out + left @ right
    add_product(left, right, out, relu)
    assert np.allclose(out, expected.clip(0) if relu else expected, atol=1e-4)
    assert (whole[[0, -1]] == 7).all()


@pytest.mark.parametrize(("terms", "rows", "columns"), SHAPES)
def test_a_transposed_product_is_added(terms, rows, columns):
    rng = np.random.default_rng(0)
    left, right = sparse(rng, terms, rows), sparse(rng, terms, columns)
    out, whole = fenced(rng, rows, columns)
    expected = out + left.T @ right
    add_transposed_product(left, right, out)
    assert np.allclose(out, expected, atol=1e-4)
    assert (whole[[0, -1]] == 7).all()


def test_a_row_has_the_same_bits_in_any_batch():
    rng = np.random.default_rng(0)
    left, right = sparse(rng, 300, 100), sparse(rng, 100, 77)
    together, alone = np.zeros((300, 77), np.float32), np.zeros((1, 77), np.float32)
    add_product(left, right, together, False)
    add_product(left[-1:], right, alone, False)
    assert np.array_equal(together[-1:], alone)


def test_a_nan_comes_through_the_relu():
    out = np.zeros((1, 8), np.float32)
    add_product(np.full((1, 9), np.nan, np.float32), np.ones((9, 8), np.float32), out, True)
    assert np.isnan(out).all()
