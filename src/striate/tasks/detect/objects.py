"""The objects of one picture: those that were marked, and those that were found.

A box is `(left, top, right, bottom)`, in pixels from the corner of the upright picture.
"""

from typing import NamedTuple, Self

import numpy as np

from striate.graph import Array, Shape

UNSCORED = -1  # as a label in training: whatever is said within that box costs nothing
LEAST_VISIBLE = 0.3  # of an object that a window cuts; with less, it is not scored


class Truth(NamedTuple):
    boxes: Array  # (objects, 4)
    labels: Array  # each one's position among the classes
    is_difficult: Array  # it is trained on, but not scored
    is_crowd: Array  # a region of unmarked objects, which is neither trained on nor scored
    dropped: int = 0  # the boxes that had no area

    @property
    def is_scored(self) -> Array:
        return ~(self.is_difficult | self.is_crowd)

    def take(self, chosen: Array) -> "Truth":
        return Truth(
            self.boxes[chosen], self.labels[chosen], self.is_difficult[chosen], self.is_crowd[chosen]
        )


class Detections(NamedTuple):
    boxes: Array
    labels: Array
    probabilities: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0))

    def take(self, chosen: Array | slice) -> Self:
        return type(self)(*(column[chosen] for column in self))

    def above(self, cut: float) -> Self:
        return self.take(self.probabilities >= cut)

    def with_area(self) -> Self:
        return self.take(sides(self.boxes).min(1) > 0)

    def likeliest_first(self) -> Self:
        return self.take(np.argsort(-self.probabilities, kind="stable"))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def scaled(boxes: Array, factors: Array) -> Array:
    return boxes * _for_each_side(factors)


def shifted(boxes: Array, offset: Array | Shape) -> Array:
    return boxes + _for_each_side(offset)


def clipped(boxes: Array, size: Array | Shape) -> Array:
    return boxes.clip(0, _for_each_side(size))


def _for_each_side(by_axis: Array | Shape) -> Array:
    """Factors, offsets and sizes are in the order of an array's axes, which is not that of a box's sides."""
    down, across = by_axis
    return np.array([across, down, across, down])


def sides(boxes: Array) -> Array:
    """Each box's width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: Array) -> Array:
    return sides(boxes).prod(-1)


def intersections(first: Array, second: Array) -> Array:
    """The area that each of the first boxes shares with each of the second."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    shared = np.maximum(high - low, 0)
    return shared[..., 0] * shared[..., 1]


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over the union (IoU) of each pair. The second boxes must have some area."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared)


def visible(boxes: Array, truth: Truth, size: Array | Shape) -> tuple[Array, Array]:
    """What a window of this size shows of the truth's boxes, once they have been moved, and their labels."""
    inside = clipped(boxes, size)
    fractions = areas(inside) / areas(boxes)
    labels = np.where(truth.is_crowd | (fractions < LEAST_VISIBLE), UNSCORED, truth.labels)
    return inside[fractions > 0], labels[fractions > 0]
