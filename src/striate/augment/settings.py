"""What an augmentation can be asked for."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from striate.errors import ShapeError, StriateError
from striate.graph import Shape, describe
from striate.ops.sampling import Outside

_RANGES = {
    "shift": (0, 0.5),
    "rotation": (0, 180),
    "aspect": (1, math.inf),
    "brightness": (0, 1),
    "contrast": (0, 1),
    "saturation": (0, 1),
    "hue": (0, 0.5),
    "erase": (0, 1),
    "mixup": (0, math.inf),
}
_MOST_AXES = 3


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `Augmentation`, whose docstring says what each means."""

    shift: float = 0.0
    flip: tuple[int, ...] = ()
    rotation: float = 0.0
    scale: tuple[float, float] = (1.0, 1.0)
    aspect: float = 1.0
    axes: tuple[int, ...] | None = None
    crop: int | Shape | None = None
    outside: Outside = "edge"
    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0
    erase: float = 0.0
    mixup: float = 0.0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if not (_is_finite(value) and least <= value <= most):
                bounds = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
                raise StriateError(f"{name} must be a number {bounds}, but got {value!r}")
            object.__setattr__(self, name, float(value))
        self._keep_whole_numbers("flip", "a tuple of spatial axes, such as (-1,)")
        if self.axes is not None:
            self._keep_whole_numbers("axes", "a tuple of spatial axes, such as (0, 1, 2)")
        if self.crop is not None and not isinstance(self.crop, Integral):
            self._keep_whole_numbers("crop", "a length in pixels, or one for each spatial axis")
        scale = tuple(self.scale) if isinstance(self.scale, tuple | list) else ()
        if len(scale) != 2 or not all(map(_is_finite, scale)) or not 0 < scale[0] <= scale[1]:
            raise StriateError(f"scale must be a range such as (0.8, 1.25), but got {self.scale!r}")
        object.__setattr__(self, "scale", tuple(map(float, scale)))
        if self.outside not in ("edge", "zeros"):
            raise StriateError(f'outside must be "edge" or "zeros", but got {self.outside!r}')

    def _keep_whole_numbers(self, name: str, meaning: str) -> None:
        """As a tuple, since a list would not hash."""
        value = getattr(self, name)
        if not isinstance(value, tuple | list | range) or not all(isinstance(x, Integral) for x in value):
            raise StriateError(f"{name} must be {meaning}, but got {value!r}")
        object.__setattr__(self, name, tuple(map(int, value)))

    @property
    def asked(self) -> dict[str, Any]:
        """The settings that differ from doing nothing."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: getattr(self, name) for name in defaults if getattr(self, name) != defaults[name]}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={x!r}' for name, x in self.asked.items())})"

    @property
    def zooms(self) -> bool:
        return self.scale != (1, 1) or self.aspect != 1

    @property
    def interpolates(self) -> bool:
        return self.zooms or self.rotation > 0

    @property
    def moves(self) -> bool:
        return bool(self.shift or self.flip or self.crop or self.interpolates)

    @property
    def recolours(self) -> bool:
        return bool(self.brightness or self.contrast or self.saturation or self.hue)

    def axes_in(self, rank: int) -> list[int]:
        """By default a clip's time, which comes first, is neither turned nor stretched."""
        return list(range(rank))[-2:] if self.axes is None else sorted({axis % rank for axis in self.axes})

    def target_of(self, space: Shape) -> Shape:
        if self.crop is None:
            return space
        return self.crop if isinstance(self.crop, tuple) else (int(self.crop),) * len(space)

    def require_fit(self, shape: Shape) -> None:
        space = shape[1:-1]
        rank, target = len(space), self.target_of(space)
        has_axes = all(-rank <= axis < rank for axis in (*self.flip, *(self.axes or ())))
        fits = 1 <= rank <= _MOST_AXES and has_axes and len(target) == rank and min(*space, *target) > 0
        if not fits or (self.rotation and len(self.axes_in(rank)) < 2):
            raise ShapeError(f"{self} does not fit an array {describe(shape)}, read as (n, *space, channels)")


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
