"""A graph without its sizes. A canvas is drawn from a form alone, so it serves every graph of that form."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from striate.graph import Reduce, Shape
from striate.ops import Conv, ConvInputGradient, MaxPool, SumPool, SumPoolGradient

SCATTERING = ConvInputGradient | SumPoolGradient
SLIDING = Conv | MaxPool | SumPool | SCATTERING


@dataclass(frozen=True)
class Literal:
    """A constant, which is equal to any other of the same content."""

    dtype: str
    shape: Shape
    content: bytes


@dataclass(frozen=True)
class Setting:
    """A number that may depend on the size, such as a global mean's divisor. Each call supplies it."""

    number: int
    rank: int


@dataclass(frozen=True)
class Pooling:
    """A reduction over all of space, which adds up from tile to tile."""

    reduce: Reduce


class Entry(NamedTuple):
    """A node without its sizes."""

    op: Hashable
    inputs: tuple[int, ...] = ()
    grid: int | None = None  # None for a value that has no cells of its own
    axes: Shape = ()  # where its axes of space are
    outside: float | None = None  # what its first input must hold outside the picture


class Form(NamedTuple):
    entries: tuple[Entry, ...]
    outputs: tuple[int, ...]
    parents: tuple[tuple[int, ...], ...]  # of each grid
    strides: tuple[tuple[tuple[int, bool], ...], ...]  # on each axis, of each grid's first link
