"""Hand-designed filters at work: as a layer that never learns, and on a picture."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from striate import nn
from striate.errors import ShapeError
from striate.functional import conv
from striate.graph import FLOAT, Node, describe
from striate.program import compile
from striate.zoo.kernels import kernel

if TYPE_CHECKING:
    from PIL import Image

_LUMA = np.array([[0.299], [0.587], [0.114]], FLOAT)  # ITU-R BT.601


class FixedConv(nn.Layer):
    """A convolution that never learns. `filters` is a name in `KERNELS`, or weights `(*window, 1, filters)`.

    Every filter is applied to each channel on its own, so C channels and F filters give `C * F` maps. The
    other options are those of `nn.Conv`.
    """

    def __init__(
        self,
        filters: str | ArrayLike,
        *,
        stride: Any = 1,
        padding: Any = "valid",
        padding_mode: str = "zeros",
        dilation: Any = 1,
    ) -> None:
        self.filters = kernel(filters) if isinstance(filters, str) else np.array(filters, FLOAT)
        if self.filters.ndim < 3 or self.filters.shape[-2] != 1:
            raise ShapeError(
                f"fixed filters must be (*window, 1, filters), not {describe(self.filters.shape)}"
            )
        self.options = {
            "stride": stride,
            "padding": padding,
            "padding_mode": padding_mode,
            "dilation": dilation,
        }

    def forward(self, x: Node) -> Node:
        tiled = np.tile(self.filters, x.shape[-1])
        weight = self.parameter("weight", tiled.shape, init=tiled, trainable=False)
        return conv(x, weight, groups=x.shape[-1], **self.options)


def filter_image(
    pixels: ArrayLike, name: str, *, stride: Any = 1, padding: Any = "valid", padding_mode: str = "zeros"
) -> Image.Image:
    """Apply the kernel with this name in `KERNELS` to a picture, and return the result as a Pillow image.

    `pixels` is `(height, width)` or `(height, width, 3)`, from 0 to 255. The options are those of `st.conv`.
    A blur keeps the colours. Other kernels work on brightness, and are scaled to their largest response. A
    single filter draws zero as mid-grey, and a bank of filters draws its strongest response on black.
    """
    from PIL import Image

    weights, image = kernel(name), np.atleast_3d(np.asarray(pixels, FLOAT))
    if image.ndim != 3 or image.shape[-1] not in (1, 3):
        raise ShapeError(f"{name} takes a grey or RGB image, not an array of shape {describe(image.shape)}")
    options = {"stride": stride, "padding": padding, "padding_mode": padding_mode}
    is_blur, is_bank = weights.min() >= 0, weights.shape[-1] > 1
    if image.shape[-1] == 3 and not is_blur:
        image = image @ _LUMA

    @compile
    def respond(planes: Node) -> Node:
        responses = conv(planes, weights, **options)
        return abs(responses).max(-1) if is_bank else responses[..., 0]

    shown = np.moveaxis(respond(np.moveaxis(image, -1, 0)[..., np.newaxis]), 0, -1)
    if not is_blur:
        # The floor of one grey level keeps the rounding noise of a flat picture from being stretched.
        scaled = shown / max(np.abs(shown).max(), 1)
        shown = scaled * 255 if is_bank else 128 + scaled * 127
    shown = shown.round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(shown[..., 0] if shown.shape[-1] == 1 else shown)
