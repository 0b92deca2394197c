"""Random numbers that are new on every call of a compiled function or a model.

Outside one, each function returns an array at once. The numbers depend on the seed, on the calls made since,
and on the MPI rank, but not on the threads or the back end.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from striate.errors import ShapeError, StriateError, TraceError
from striate.functional.eager import on_arrays
from striate.functional.options import whole_number
from striate.graph import INT, Node, Operand, Shape, Value, apply, as_node, cast, current_trace, describe
from striate.graph.habits import OF_RANDOM, missing
from striate.graph.shapes import broadcast_shapes
from striate.ops.random import Draw
from striate.program.draws import Stream, default_stream

__all__ = ["Generator", "bernoulli", "integers", "normal", "permutation", "seed", "uniform"]

_LEVELS = 2**24  # of one uniform draw
_WIDEST_RANGE = 2**40  # of integers: 48 random bits then favour no value by more than 1 part in 256


def _shape(given: int | Sequence[int], *parameters: Value) -> Shape:
    """The shape to draw. If that is (), the parameters set it; otherwise they must broadcast to it."""
    lengths = given if isinstance(given, Iterable) else [given]
    shape = tuple(whole_number("each length of a draw's shape", length, 0) for length in lengths)
    stretched = broadcast_shapes(shape, *(as_node(value).shape for value in parameters))
    if shape and stretched != shape:
        raise ShapeError(f"a draw of shape {describe(shape)} cannot take parameters of {describe(stretched)}")
    return stretched


@on_arrays
def uniform(shape: int | Sequence[int] = (), *, low: Value | None = None, high: Value | None = None) -> Node:
    """Floats from `low` up to `high`, which are 0 and 1 unless given."""
    if low is None and high is None:
        return Draw("uniform", _shape(shape))()
    least, most = as_node(0.0 if low is None else low), as_node(1.0 if high is None else high)
    return least + (most - least) * Draw("uniform", _shape(shape, least, most))()


@on_arrays
def normal(shape: int | Sequence[int] = (), *, mean: Value = 0.0, std: Value = 1.0) -> Node:
    """Floats from a normal distribution with this mean and standard deviation, which may be arrays."""
    draw = Draw("uniform", _shape(shape, mean, std))
    radius = apply("sqrt", -2 * apply("log", 1 - draw()))
    return radius * apply("cos", draw() * math.tau) * std + mean


def integers(low: Value, high: Value | None = None, shape: int | Sequence[int] = ()) -> Any:
    """Whole numbers from `low` up to but not including `high`; with one bound, from 0 up to that."""
    if isinstance(low, tuple) or isinstance(high, tuple):
        raise ShapeError("the bounds come first, as in st.random.integers(0, 10, shape)")
    if high is None:
        low, high = 0, low
    if not isinstance(low, Operand) and not isinstance(high, Operand):
        span = np.subtract(high, low)
        if np.any(span <= 0) or np.any(span > _WIDEST_RANGE):
            raise StriateError(f"high must be above low, by at most 2**40, but they are {low} and {high}")
    return _integers(low, high, shape)


@on_arrays
def _integers(low: Value, high: Value, shape: int | Sequence[int]) -> Node:
    span = as_node(high) - low
    if span.dtype != INT:
        raise ShapeError("the bounds of st.random.integers must be whole numbers")
    draw = Draw("uniform", _shape(shape, span))
    bits = cast(draw() * _LEVELS, INT) * _LEVELS + cast(draw() * _LEVELS, INT)
    return bits % apply("maximum", span, 1) + low


def bernoulli(p: Value = 0.5, shape: int | Sequence[int] = ()) -> Any:
    """Booleans, each true with the probability `p`."""
    if isinstance(p, tuple):
        raise ShapeError("the probability comes first, as in st.random.bernoulli(0.5, shape)")
    if isinstance(p, int | float) and not 0 <= p <= 1:
        raise StriateError(f"a probability must lie between 0 and 1, not {p}")
    return _bernoulli(p, shape)


@on_arrays
def _bernoulli(p: Value, shape: int | Sequence[int]) -> Node:
    return Draw("uniform", _shape(shape, p))() < p


@on_arrays
def permutation(count: int) -> Node:
    """The numbers from 0 to count - 1 in a random order, so that x[permutation(len(x))] is a shuffle."""
    return Draw("permutation", (whole_number("a permutation's length", count, 0),))()


def __getattr__(name: str) -> Any:
    raise missing("module 'striate.random'", name, OF_RANDOM)


def seed(seed: int | None) -> None:
    """Start the default generator again from this seed. Until then its seed is 0."""
    default_stream.get().seed(seed)


class Generator(Stream):
    """An independent source of random numbers, made from a `seed` outside any compiled function.

    It neither disturbs nor depends on the default generator, and `save_state` can hold it.
    """

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """A `with` block in which this stands in for the default generator, in layers and `save_state` too.

        Other threads are not affected.
        """
        trace = current_trace()
        if trace is None:
            token = default_stream.set(self)
            try:
                yield
            finally:
                default_stream.reset(token)
            return
        if not trace.is_program:
            raise TraceError(
                "a model cannot hold a generator; call st.random's functions in the layer, "
                "and run the model under `with generator.as_default():`"
            )
        outer, trace.generator = trace.generator, self
        try:
            yield
        finally:
            trace.generator = outer

    def uniform(self, shape: int | Sequence[int] = (), **bounds: Value) -> Any:
        """`st.random.uniform`, from this generator."""
        with self.as_default():
            return uniform(shape, **bounds)

    def normal(self, shape: int | Sequence[int] = (), **moments: Value) -> Any:
        """`st.random.normal`, from this generator."""
        with self.as_default():
            return normal(shape, **moments)

    def integers(self, low: Value, high: Value | None = None, shape: int | Sequence[int] = ()) -> Any:
        """`st.random.integers`, from this generator."""
        with self.as_default():
            return integers(low, high, shape)

    def bernoulli(self, p: Value = 0.5, shape: int | Sequence[int] = ()) -> Any:
        """`st.random.bernoulli`, from this generator."""
        with self.as_default():
            return bernoulli(p, shape)

    def permutation(self, count: int) -> Any:
        """`st.random.permutation`, from this generator."""
        with self.as_default():
            return permutation(count)
