"""One invertible affine map a sample, which moves its image, its mask and its boxes alike."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

import striate.functional as st
from striate.graph import FLOAT, Node, Shape, Value, as_node, cast
from striate.ops.sampling import Interpolation, Outside


@dataclass(frozen=True)
class Geometry:
    """An invertible affine map for each sample, which moves its image, its mask and its boxes alike.

    It takes a point p of the source to `linear @ p + offset` in the target, and works on traced values.
    Points are in pixels from the centre, in the order of the axes. `source` and `target` are spatial sizes.
    `linear` is `(batch, rank, rank)` and `offset` is `(batch, rank)`, where the batch may have a length of 1.
    Start from `centred`; each further method adds a move after those so far.
    """

    source: Shape  # the lengths of the spatial axes
    target: Shape
    linear: Node
    inverse_linear: Node
    offset: Node

    @staticmethod
    def centred(source: Shape, target: Shape) -> Geometry:
        """The map that moves nothing, so that the target is a window on the middle of the source."""
        identity = as_node(np.eye(len(source))[None])
        return Geometry(source, target, identity, identity, as_node(np.zeros((1, len(source)))))

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.source)

    def shifted(self, pixels: Value) -> Geometry:
        """Translate by so many pixels along each axis, `(batch, rank)`."""
        return replace(self, offset=self.offset + pixels)

    def scaled(self, factors: Value) -> Geometry:
        """Magnify by a factor for each axis, `(batch, rank)`. A factor of -1 mirrors."""
        along = cast(factors, FLOAT).reshape(-1, self.rank)
        return replace(
            self,
            linear=along[:, :, None] * self.linear,
            inverse_linear=self.inverse_linear / along[:, None, :],
            offset=along * self.offset,
        )

    def rotated(self, radians: Value, axes: tuple[int, int]) -> Geometry:
        """Rotate by an angle for each sample, from the first of two spatial axes towards the second."""
        identity, angle = np.eye(self.rank), as_node(radians).reshape(-1, 1, 1)
        first, second = identity[list(axes)]
        plane = np.outer(first, first) + np.outer(second, second)
        quarter_turn = np.outer(second, first) - np.outer(first, second)
        turn = (identity - plane) + st.cos(angle) * plane + st.sin(angle) * quarter_turn
        return replace(
            self,
            linear=_product(turn, self.linear),
            inverse_linear=_product(self.inverse_linear, turn.transpose(0, 2, 1)),
            offset=_applied(turn, self.offset),
        )

    def inverse(self) -> Geometry:
        """The map from the target back to the source, as for a prediction."""
        offset = -_applied(self.inverse_linear, self.offset)
        return Geometry(self.target, self.source, self.inverse_linear, self.linear, offset)

    def at_size(self, source: Shape) -> Geometry:
        """The same move, for a finer or coarser picture of the same scene."""
        if source == self.source:
            return self
        factors = np.divide(source, self.source)
        target = tuple(round(length) for length in (factors * self.target).tolist())
        ratios = np.outer(factors, 1 / factors)
        return Geometry(
            source, target, self.linear * ratios, self.inverse_linear * ratios, self.offset * factors
        )

    def pixels(self, x: Node, mode: Interpolation = "linear", outside: Outside = "edge") -> Node:
        """Move images or masks `(batch, *space, channels)` of any resolution, by `st.warp`."""
        back = self.at_size(x.shape[1:-1]).inverse()
        linear = st.broadcast_to(back.linear, (x.shape[0], self.rank, self.rank))
        offset = st.broadcast_to(back.offset[:, :, None], (x.shape[0], self.rank, 1))
        return st.warp(x, st.concatenate([linear, offset], axis=-1), back.source, mode=mode, outside=outside)

    def boxes(self, boxes: Node, least_visible: float = 0.0) -> Node:
        """Move boxes `(batch, count, columns)`, whose columns are as in `Boxes`.

        Each result encloses the moved box, and is clipped to the target. A box becomes zeros if it was empty,
        or if no more than the fraction `least_visible` of it is left.
        """
        low, high, others = st.split(cast(boxes, FLOAT), [self.rank, 2 * self.rank], axis=-1)
        linear, source, target = self.linear[:, None], np.array(self.source), np.array(self.target)
        centre = _applied(linear, (low + high - source) / 2) + self.offset[:, None] + target / 2
        half = _applied(abs(linear), (high - low) / 2)
        moved_low, moved_high = st.clip(centre - half, 0, target), st.clip(centre + half, 0, target)
        is_kept = _volume(moved_high - moved_low) > least_visible * _volume(2 * half)
        is_kept &= st.all(high > low, axis=-1, keepdims=True)
        return st.where(is_kept, st.concatenate([moved_low, moved_high, others], axis=-1), 0)


def _applied(matrices: Node, vectors: Node) -> Node:
    """These sums are so short that, written out, they fuse with their neighbours."""
    first, *others = (matrices[..., axis] * vectors[..., axis, None] for axis in range(vectors.shape[-1]))
    return sum(others, first)


def _product(left: Node, right: Node) -> Node:
    return _applied(left[:, None], right.transpose(0, 2, 1)).transpose(0, 2, 1)


def _volume(sides: Node) -> Node:
    first, *others = st.split(sides, sides.shape[-1], axis=-1)
    return math.prod(others, start=first)
