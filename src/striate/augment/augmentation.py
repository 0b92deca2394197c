"""`Augmentation`, which turns uniform random numbers into a geometric and a colour change for each sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, combinations
from typing import Any

import numpy as np

import striate.functional as st
from striate import random
from striate.augment import appearance, roles
from striate.augment.arrays import as_given, on_arrays
from striate.augment.geometry import Geometry
from striate.augment.roles import Boxes, Fixed, Image, Mask, Role
from striate.augment.settings import Settings
from striate.errors import ShapeError
from striate.graph import FLOAT, UINT8, Array, Node, Shape, Value, as_node, cast, current_trace

Numbers = dict[str, Node]  # each is (batch, some), from 0 up to 1


class Augmentation(Settings):
    """Random changes to a batch of images, signals or volumes, and to the masks and boxes that go with them.

    Call it inside a compiled step, or on arrays: `images = augment(images)`, or
    `images, masks = augment(images, Mask(masks))`. The images are `(batch, *space, channels)`. Each sample
    gets its own random change. Every change is off by default, since a mirrored arrow or a turned digit may
    be another class.

    Args:
        shift: The largest translation, as a fraction of each side, up to 0.5. It moves by whole pixels.
        flip: The spatial axes that are mirrored half of the time. `(-1,)` swaps left and right.
        rotation: The largest angle, in degrees.
        scale: The least and the most magnification.
        aspect: The most that one axis is magnified beyond another.
        axes: The spatial axes that rotate and scale. By default they are the last two.
        crop: The size of the result, which is a window at a random place.
        outside: What lies beyond the picture: its repeated "edge", or "zeros".
        brightness: Multiplies the values by a factor from `1 - brightness` to `1 + brightness`.
        contrast: Does the same to the distance from each channel's mean.
        saturation: Does the same to the distance from grey. It acts only on three channels.
        hue: The largest change of hue, as a fraction of the colour wheel. It acts only on three channels.
        erase: The probability that a random box is filled with the sample's mean.
        mixup: Mixup's alpha. Each sample is blended with another, by a weight from Beta(alpha, alpha).
    """

    def __call__(self, images: Any, *others: Any, numbers: Value | None = None) -> Any:
        """The same arrays, changed. `numbers` are rows of `draw`; without them `st.random` decides."""
        parts = self.roles(images, *others)
        results = self.traced(parts, numbers) if current_trace() else on_arrays(self, parts, numbers)
        return tuple(results) if others else results[0]

    def roles(self, images: Any, *others: Any) -> list[Role]:
        """The arguments of a call, each wrapped in its role, such as `Image` or `Mask`. A misfit raises."""
        first, *given = (_with_shape(x) for x in (images, *others))
        parts = [first if isinstance(first, Role) else Image(first)]
        if not isinstance(parts[0], Image):
            raise ShapeError(f"the images come first, and not {type(first).__name__}")
        shape = tuple(parts[0].values.shape)
        self.require_fit(shape)
        for part in given:
            if not isinstance(part, Role):
                part = roles.inferred(
                    part, shape[1:-1], interpolates=self.interpolates, recolours=self.recolours
                )
            roles.require_fit(part, shape)
            if self.mixup and not isinstance(part, Image | Boxes | Fixed) and not roles.is_float(part.values):
                raise ShapeError(
                    "mixup blends labels and masks, so they must be floats, as from st.one_hot; "
                    "st.augment.Fixed(values) leaves an array alone"
                )
            parts.append(part)
        return parts

    def draw(self, generator: np.random.Generator, count: int, rank: int) -> Array:
        """Random numbers for `count` samples with `rank` spatial axes, to pass to a call as `numbers=`.

        Each sample has one row, which alone decides its changes. So they depend on no batch, thread or MPI
        rank.
        """
        columns = [generator.random((count, width)) for width in self._widths(rank).values()]
        below_one = np.nextafter(np.float32(1), 0)  # rounding to float32 could give 1 itself
        return np.minimum(np.hstack(columns, dtype=np.float32), below_one)

    def with_flips(self, numbers: Array, is_mirrored: Array, rank: int) -> Array:
        """Rows of `draw`, changed so that just the samples where `is_mirrored` are flipped."""
        first, changed = self._widths(rank)["shift"], numbers.copy()  # the flips' columns follow the shifts'
        changed[:, first : first + len(self.flip)] = np.where(is_mirrored, 0.0, 0.5)[:, None]
        return changed

    def mixup_shares(self, numbers: Node, rank: int) -> Node:
        """Each sample's own weight in its mixup, from rows of `draw`, for a loss that blends no labels."""
        return appearance.mixup_shares(self.mixup, self._by_name(numbers, rank)["mixup"])

    def _widths(self, rank: int) -> dict[str, int]:
        """How many numbers each change takes. Their order decides what a seed gives, so add at the end."""
        widths = {"shift": rank, "flip": len(self.flip)}
        if self.rotation:
            widths["rotation"] = math.comb(len(self.axes_in(rank)), 2)
        if self.zooms:
            widths |= {"scale": 1, "aspect": rank}
        if self.zooms or self.crop:
            widths["crop"] = rank
        widths |= {name: 1 for name in ("brightness", "contrast", "saturation", "hue") if getattr(self, name)}
        if self.erase:
            widths |= {"erase": 1, "erased size": 1, "erased aspect": rank, "erased place": rank}
        if self.mixup:
            widths["mixup"] = 1
        return widths

    def _by_name(self, numbers: Node, rank: int) -> Numbers:
        widths = self._widths(rank)
        ends = dict(zip(widths, accumulate(widths.values()), strict=True))
        return {name: numbers[:, end - widths[name] : end] for name, end in ends.items()}

    def traced(self, parts: Sequence[Role], numbers: Value | None) -> list[Node]:
        """What a call does inside a compiled function, given the result of `roles`."""
        images = parts[0].values
        space, rank = images.shape[1:-1], images.ndim - 2
        needed = images.shape[0], sum(self._widths(rank).values())
        table = random.uniform(needed) if numbers is None else as_node(numbers)
        if table.shape != needed:
            raise ShapeError(f"numbers must come from `draw`, with the shape {needed} and not {table.shape}")
        drawn = self._by_name(table, rank)

        # A move of whole pixels must be whole in the coarsest picture too.
        sizes = [roles.spatial_shape(part, rank) for part in parts if isinstance(part, Image | Mask)]
        geometry = self._geometry(drawn, space, np.array(space) // np.gcd.reduce(sizes))
        results = [self._changed(part, geometry, drawn) for part in parts]
        if self.erase:
            box = drawn["erased size"], drawn["erased aspect"], drawn["erased place"]
            results[0] = appearance.erased(cast(results[0], FLOAT), drawn["erase"] < self.erase, *box)
        if self.mixup:
            shares = self.mixup_shares(table, rank)
            results = [_mixed(part, x, shares) for part, x in zip(parts, results, strict=True)]
        return results

    def _geometry(self, drawn: Numbers, space: Shape, stride: Array) -> Geometry:
        """Shifts and crops move by multiples of `stride` pixels."""
        rank, target = len(space), self.target_of(space)
        if np.any(target % stride):
            raise ShapeError(f"crop={self.crop} must be a multiple of {stride}, to fit the coarsest array")
        geometry = Geometry.centred(space, target)
        if self.shift:
            reach = np.round(self.shift * np.array(space) / stride)
            geometry = geometry.shifted(_whole_offsets(drawn["shift"], 2 * reach) * stride)
        if self.zooms:
            factors = self._zoom_factors(drawn, rank)
            room = np.array(space) - np.array(target) / factors
            # Along an axis that is not zoomed, such as a clip's time, frames are not to be blended.
            whole = _whole_offsets(drawn["crop"], abs(np.subtract(space, target)) / stride) * stride
            place = st.where(self._is_among_axes(rank), (drawn["crop"] - 0.5) * room, whole)
            geometry = geometry.shifted(place).scaled(factors)
        elif self.crop:
            room = abs(np.subtract(space, target)) / stride
            geometry = geometry.shifted(_whole_offsets(drawn["crop"], room) * stride)
        if self.rotation:
            angles = _within(math.radians(self.rotation), drawn["rotation"])
            for column, plane in enumerate(combinations(self.axes_in(rank), 2)):
                geometry = geometry.rotated(angles[:, column], plane)
        for column, axis in enumerate(self.flip):
            mirrored = np.ones(rank)
            mirrored[axis] = -1
            geometry = geometry.scaled(st.where(drawn["flip"][:, column, None] < 0.5, mirrored, 1.0))
        return geometry

    def _is_among_axes(self, rank: int) -> Array:
        return np.isin(np.arange(rank), self.axes_in(rank))

    def _zoom_factors(self, drawn: Numbers, rank: int) -> Node:
        """Uniform in the logarithm, so that halving is as likely as doubling."""
        least, most = self.scale
        factors = least * (most / least) ** drawn["scale"] * self.aspect ** (drawn["aspect"] - 0.5)
        return st.where(self._is_among_axes(rank), factors, 1.0)

    def _changed(self, part: Role, geometry: Geometry, drawn: Numbers) -> Node:
        if isinstance(part, Boxes):
            return geometry.boxes(part.values, part.least_visible)
        if isinstance(part, Mask):
            return self._moved_mask(part, geometry)
        if not isinstance(part, Image):
            return part.values
        if self.interpolates:
            moved = geometry.pixels(part.values, "linear", self.outside)
        else:
            moved = self._copied(part.values, geometry)
        if not self.recolours:
            return moved
        recoloured = self._recoloured(cast(moved, FLOAT), drawn)
        return st.clip(recoloured, 0, 255) if as_given(part.values).dtype == UINT8 else recoloured

    def _copied(self, x: Node, geometry: Geometry) -> Node:
        if not self.moves:
            return x
        return cast(geometry.pixels(as_given(x), "nearest", self.outside), x.dtype)

    def _moved_mask(self, mask: Mask, geometry: Geometry) -> Node:
        has_channels = mask.values.ndim == geometry.rank + 2
        x = mask.values if has_channels else cast(as_given(mask.values)[..., None], mask.values.dtype)
        moved = self._copied(x, geometry)
        if mask.ignore is not None:
            is_inside = geometry.pixels(st.ones((*x.shape[:-1], 1)), "nearest", "zeros") > 0
            moved = st.where(is_inside, moved, mask.ignore)
        return moved if has_channels else moved[..., 0]

    def _recoloured(self, x: Node, drawn: Numbers) -> Node:
        has_colours = x.shape[-1] == appearance.COLOUR_CHANNELS
        if self.brightness:
            x = x * appearance.each_sample(1 + _within(self.brightness, drawn["brightness"]), x)
        if self.contrast:
            x = appearance.with_contrast(x, 1 + _within(self.contrast, drawn["contrast"]))
        if self.saturation and has_colours:
            x = appearance.with_saturation(x, 1 + _within(self.saturation, drawn["saturation"]))
        if self.hue and has_colours:
            x = appearance.with_hue(x, _within(self.hue, drawn["hue"]))
        return x


def _with_shape(given: Any) -> Any:
    if isinstance(given, Role):
        return replace(given, values=_with_shape(given.values))
    return as_node(given) if current_trace() else np.asarray(given)


def _within(limit: float, uniform: Node) -> Node:
    return (2 * uniform - 1) * limit


def _whole_offsets(uniform: Node, room: Array) -> Node:
    """Each of the room + 1 offsets from -room / 2 to room / 2 is as likely."""
    return st.minimum(st.floor(uniform * (room + 1)), room) - room / 2


def _mixed(part: Role, x: Node, shares: Node) -> Node:
    if isinstance(part, Fixed):
        return x
    if isinstance(part, Boxes):
        return st.concatenate([x, appearance.partners(x)], axis=1)
    return appearance.blended(x, appearance.partners(x), shares)
