"""Scans are upright when their axes run feet to head, front to back, and the patient's right to left.

Each slice along the first axis is then an axial picture, as a radiologist reads it.
"""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from striate.errors import StriateError
from striate.graph import Array, Shape

_UPRIGHT = ("S", "P", "L")


class Orientation(NamedTuple):
    """How the three axes of a stored array lie in the patient."""

    order: tuple[int, ...]  # the stored axis that each upright axis is
    mirrored: tuple[int, ...]  # the stored axes that run the other way
    steps: tuple[float, ...]  # millimetres along each stored axis

    @classmethod
    def of(cls, affine: Array) -> "Orientation":
        """From NIfTI's kind of matrix, which takes an index to (right, front, head). An oblique scan gets
        the nearest axes.
        """
        orientations: Any = import_module("nibabel.orientations")  # slow to import, and it has no types

        if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < len(_UPRIGHT):
            raise StriateError("its orientation or spacing is damaged")
        stored, wanted = orientations.io_orientation(affine), orientations.axcodes2ornt(_UPRIGHT)
        places, signs = orientations.ornt_transform(stored, wanted).T
        steps = np.linalg.norm(affine[:3, :3], axis=0)
        return cls(*(tuple(x.tolist()) for x in (np.argsort(places), np.flatnonzero(signs < 0), steps)))

    def upright(self, stored: Array) -> Array:
        """A view of `(*three axes, channels)`, without the axis that a single slice has no use for."""
        values = np.flip(stored, self.mirrored).transpose(*self.order, 3)
        return values.reshape(*self.upright_shape(stored.shape), -1)

    def stored(self, upright: Array, shape: Shape) -> Array:
        """The way back, for values with no axis of channels."""
        values = upright.reshape([shape[axis] for axis in self.order])
        return np.flip(values.transpose(np.argsort(self.order)), self.mirrored)

    def upright_shape(self, stored: Shape) -> Shape:
        return tuple(stored[axis] for axis in self._kept_axes(stored))

    def spacing(self, stored: Shape) -> tuple[float, ...]:
        return tuple(self.steps[axis] for axis in self._kept_axes(stored))

    def _kept_axes(self, stored: Shape) -> list[int]:
        flat = next((axis for axis in self.order if stored[axis] == 1), None)
        return [axis for axis in self.order if axis != flat]
