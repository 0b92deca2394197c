"""Random changes to samples, traced so that they run inside a compiled step."""

from striate.augment.augmentation import Augmentation
from striate.augment.geometry import Geometry
from striate.augment.roles import Boxes, Fixed, Image, Mask

__all__ = ["Augmentation", "Boxes", "Fixed", "Geometry", "Image", "Mask"]
