"""Gathers and sampling in JAX. Their gradients are their transposes."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import jax.numpy as jnp
import numpy as np


def gather(axes: Sequence[int], table: Any, indices: Sequence[Any]) -> Any:
    positions: list[Any] = list(np.indices(table.shape, sparse=True))
    for axis, index in zip(axes, indices, strict=True):
        length = table.shape[axis]
        positions[axis] = jnp.where(index < 0, index + length, index).clip(0, length - 1)
    return table[tuple(positions)]


def sample(op: Any, x: Any, coordinates: Sequence[Any]) -> Any:
    along_axes = [_taps(op, at, length) for at, length in zip(coordinates, x.shape[1:-1], strict=True)]
    terms = []
    for corner in product(*along_axes):
        cells, weights = zip(*corner, strict=True)
        value, weight = gather(range(1, x.ndim - 1), x, cells), jnp.asarray(math.prod(weights))
        terms.append(jnp.where(weight == 0, np.zeros((), x.dtype), value * weight.astype(x.dtype)))
    return sum(terms[1:], terms[0])


def _taps(op: Any, coordinate: Any, length: int) -> list[tuple[Any, Any]]:
    """The cells that a coordinate reads along one axis, each with its weight."""
    near = jnp.nan_to_num(coordinate, nan=-2).clip(-2, length + 2)
    if op.mode == "nearest":
        taps = [(jnp.floor(near + 0.5), jnp.ones_like(near))]
    else:
        floor = jnp.floor(near)
        fraction = jnp.where(jnp.isnan(coordinate), coordinate, near - floor)
        taps = [(floor, 1 - fraction), (floor + 1, fraction)]
    if op.outside == "zeros":
        zero = jnp.where(jnp.isnan(taps[0][1]), np.float32(np.nan), 0)  # a weight that is NaN stays so
        taps = [(cell, jnp.where((cell >= 0) & (cell < length), weight, zero)) for cell, weight in taps]
    return [(cell.clip(0, length - 1).astype(np.int64), weight) for cell, weight in taps]
