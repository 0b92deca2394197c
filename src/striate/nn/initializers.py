"""First values for parameters. An initialiser takes a shape and a NumPy random generator."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from striate.graph import FLOAT, Array, Shape

# The generator is quoted so that importing this does not import numpy.random.
Initializer: TypeAlias = "Callable[[Shape, np.random.Generator], ArrayLike] | ArrayLike"


def zeros(shape: Shape, random: "np.random.Generator") -> Array:
    return np.zeros(shape, FLOAT)


def ones(shape: Shape, random: "np.random.Generator") -> Array:
    return np.ones(shape, FLOAT)


def uniform(shape: Shape, random: "np.random.Generator", variance: float) -> Array:
    values = random.random(shape, np.float32)
    values -= 0.5
    values *= math.sqrt(12 * variance)
    return values


def he_uniform(shape: Shape, random: "np.random.Generator") -> Array:
    """A variance of 2 / inputs, which keeps a signal's scale through a ReLU. The last axis is the outputs."""
    return uniform(shape, random, 2 / math.prod(shape[:-1]))


def lecun_uniform(shape: Shape, random: "np.random.Generator") -> Array:
    """A variance of 1 / inputs, which keeps a signal's scale through a linear layer."""
    return uniform(shape, random, 1 / math.prod(shape[:-1]))
