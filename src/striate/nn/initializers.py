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
    """An initialiser that gives zeros."""
    return np.zeros(shape, FLOAT)


def ones(shape: Shape, random: "np.random.Generator") -> Array:
    """An initialiser that gives ones."""
    return np.ones(shape, FLOAT)


def uniform(shape: Shape, random: "np.random.Generator", variance: float) -> Array:
    values = random.random(shape, np.float32)
    values -= 0.5
    values *= math.sqrt(12 * variance)  # over a range of 1, the variance is 1 / 12
    return values


def he_uniform(shape: Shape, random: "np.random.Generator") -> Array:
    """He (Kaiming) initialisation: uniform, with a variance of `2 / fan_in`. It suits a layer before a ReLU.

    The last axis of the shape counts the outputs, and `fan_in` is the product of the others.
    """
    return uniform(shape, random, 2 / math.prod(shape[:-1]))


def lecun_uniform(shape: Shape, random: "np.random.Generator") -> Array:
    """LeCun initialisation: uniform, with a variance of `1 / fan_in`. It suits a layer with no activation."""
    return uniform(shape, random, 1 / math.prod(shape[:-1]))
