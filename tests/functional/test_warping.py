"""Warps and sampling, against JAX's map_coordinates."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from back_ends import back_ends
from jax.scipy.ndimage import map_coordinates
from numpy.testing import assert_array_equal
from oracle import Draw, check, check_second, normal, seeds

import striate as st


def sampled(x, points, mode="linear", outside="zeros"):
    def one_channel(image, at):
        at = jnp.floor(at + 0.5) if mode == "nearest" else at
        return map_coordinates(image, list(at.T), 1, "constant" if outside == "zeros" else "nearest").T

    return jax.vmap(jax.vmap(one_channel, (-1, None), -1))(x, points)


def warped(x, matrix, size, **options):
    cells = np.stack(np.indices(size), -1) - (np.array(size) - 1) / 2
    points = jnp.einsum("nij,...j->n...i", matrix, np.insert(cells, len(size), 1, axis=-1))
    return sampled(x, points + (np.array(x.shape[1:-1]) - 1) / 2, **options)


def exact(draw, *shape):
    """Sixty-fourths, whose sums round alike in both precisions and so pick the same cells."""
    return np.round(draw.normal(*shape) * 24) / 64


@pytest.mark.parametrize("seed", seeds(6))
def test_warp(seed):
    draw = Draw(seed)
    x = draw.normal(draw.batch, *draw.space(), (1, 3, 20, 1)[seed % 4])
    size = draw.space()
    options = {"mode": "nearest" if seed > 3 else "linear", "outside": ("zeros", "edge")[seed // 2 % 2]}
    matrix = np.eye(draw.rank, draw.rank + 1, dtype=np.float32) + exact(
        draw, draw.batch, draw.rank, draw.rank + 1
    )
    check(lambda x, m: st.warp(x, m, size, **options), lambda x, m: warped(x, m, size, **options), x, matrix)


def test_sampling_at_points_has_two_derivatives():
    draw = Draw(1)
    x, points = normal(3, 6, 7, 2), exact(draw, 3, 4, 5, 2) * 8 + 3
    check(st.sample_at, sampled, x, points)
    check_second(st.sample_at, sampled, x[:, 0], points[:, 0, :, 1:])


def test_a_quarter_turn_is_exact_and_keeps_a_mask_whole():
    mask, turn = np.arange(2 * 5 * 5).reshape(2, 5, 5, 1) + 2**40, [[0, 1, 0], [-1, 0, 0]]
    assert_array_equal(st.warp(mask, turn, mode="nearest"), np.rot90(mask, axes=(1, 2)))
    pixels = mask.astype(np.uint8)
    assert_array_equal(st.warp(pixels, turn), np.rot90(pixels, axes=(1, 2)))


def test_wild_points_stay_inside_the_input():
    x = np.float32([1, 2, np.nan, 4]).reshape(1, 4, 1)
    points = np.float32([np.inf, -np.inf, 1e30, -3e9, 1, np.nan]).reshape(1, 6, 1)
    for selected in back_ends().values():
        with selected():
            assert_array_equal(st.sample_at(x, points).ravel(), [0, 0, 0, 0, 2, np.nan])
            assert_array_equal(st.sample_at(x, points, outside="edge").ravel(), [4, 1, 4, 1, 2, np.nan])


def test_a_matrix_of_the_wrong_shape_is_named():
    with pytest.raises(st.ShapeError, match=r"must be \(2, 3\) or \(4, 2, 3\), not \(3, 3\)"):
        st.warp(normal(4, 5, 5, 1), np.eye(3))
