"""What each array of a batch is, which decides how it follows the images."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from striate.errors import ShapeError
from striate.graph import Shape, describe


@dataclass(frozen=True)
class Role:
    values: Any = field(compare=False, repr=False)


@dataclass(frozen=True)
class Image(Role):
    """Marks `(batch, *space, channels)` as more images, which are moved and recoloured as the first are."""


@dataclass(frozen=True)
class Mask(Role):
    """Marks `(batch, *space)`, perhaps with channels, as masks, which move by nearest-neighbour sampling.

    Pixels from outside the picture become `ignore`, or without it are filled as the image's are.
    """

    ignore: int | None = None


@dataclass(frozen=True)
class Boxes(Role):
    """Marks `(batch, count, columns)` as bounding boxes, in pixels.

    The columns are the low corner and then the high corner, each in the order of the axes: for an image, top,
    left, bottom and right. Further columns, such as a class, go with their box. A row of zeros is no box. It
    pads a sample that has fewer, and replaces a box of which no more than the fraction `least_visible` is
    left in the picture.
    """

    least_visible: float = 0.1


@dataclass(frozen=True)
class Label(Role):
    """A number or a vector a sample. Only mixup changes it."""


@dataclass(frozen=True)
class Fixed(Role):
    """Marks an array that no augmentation changes, not even mixup."""


def spatial_shape(role: Role, rank: int) -> Shape:
    return tuple(role.values.shape[1 : rank + 1])


def is_float(values: Any) -> bool:
    return np.dtype(values.dtype).kind == "f"


def inferred(values: Any, space: Shape, *, interpolates: bool, recolours: bool) -> Role:
    """The role of an array that was given none, beside images of this size."""
    shape, rank = tuple(values.shape), len(space)
    own_space, has_channels = shape[1 : rank + 1], len(shape) == rank + 2
    if len(shape) <= 2 and own_space != space:
        return Label(values)
    could_be_vector = len(shape) == 2 and is_float(values)
    if len(shape) == rank + 1 and _is_multiple(own_space, space) and not could_be_vector:
        return Mask(values)
    if has_channels and (_is_multiple(own_space, space) or (rank > 1 and _is_multiple(space, own_space))):
        if is_float(values) and not recolours:
            return Image(values)
        if not interpolates and not recolours:  # an image would fare no differently
            return Mask(values)
    raise ShapeError(
        f"cannot tell how {values.dtype} values of shape {describe(shape)} should follow samples of size "
        f"{describe(space)}; wrap them in st.augment.Image, Mask, Boxes or Fixed"
    )


def require_fit(role: Role, images: Shape) -> None:
    shape, space, kind = tuple(role.values.shape), images[1:-1], type(role).__name__
    rank = len(space)
    if shape[:1] != images[:1]:
        raise ShapeError(f"{describe(shape)} and {describe(images)} differ in their number of samples")
    if isinstance(role, Boxes) and (len(shape) != 3 or shape[-1] < 2 * rank):
        raise ShapeError(f"Boxes must be (batch, count, {2 * rank} or more), not {describe(shape)}")
    if isinstance(role, Image | Mask):
        ranks = (rank + 2,) if isinstance(role, Image) else (rank + 1, rank + 2)
        own = spatial_shape(role, rank)
        if len(shape) not in ranks or not (_is_multiple(own, space) or _is_multiple(space, own)):
            raise ShapeError(
                f"{kind} of shape {describe(shape)} does not fit images {describe(images)}: "
                "one's size must be a whole multiple of the other's, and an Image needs its channels"
            )


def _is_multiple(larger: Shape, smaller: Shape) -> bool:
    return all(
        0 < small <= large and large % small == 0 for large, small in zip(larger, smaller, strict=True)
    )
