"""Layers that normalise each sample by its own statistics, so they act alike in training and evaluation."""

from dataclasses import dataclass

from striate import functional
from striate.graph import Node, Variable
from striate.nn.initializers import ones, zeros
from striate.nn.layer import Layer


@dataclass(frozen=True, eq=False, kw_only=True)
class _SampleNorm(Layer):
    eps: float = 1e-5
    affine: bool = True  # whether it learns a "scale" and a "shift" for each channel

    def _scale_and_shift(self, x: Node) -> tuple[Variable | None, Variable | None]:
        if not self.affine:
            return None, None
        channels = x.shape[-1]
        return self.parameter("scale", channels, init=ones), self.parameter("shift", channels, init=zeros)


class LayerNorm(_SampleNorm):
    """Normalises the channels of each position to a mean of 0 and a variance of 1.

    With `affine`, it learns a scale and a shift for each channel. `eps` is added to the variance.
    """

    def forward(self, x: Node) -> Node:
        return functional.layer_norm(x, *self._scale_and_shift(x), eps=self.eps)


@dataclass(frozen=True, eq=False)
class GroupNorm(_SampleNorm):
    """Normalises each sample over its spatial axes and each group of neighbouring channels.

    `groups` must divide the channels. `affine` and `eps` are as in `LayerNorm`.
    """

    groups: int

    def forward(self, x: Node) -> Node:
        return functional.group_norm(x, self.groups, *self._scale_and_shift(x), eps=self.eps)


class InstanceNorm(_SampleNorm):
    """Normalises each channel of each sample over its spatial axes.

    `affine` and `eps` are as in `LayerNorm`.
    """

    def forward(self, x: Node) -> Node:
        return functional.instance_norm(x, *self._scale_and_shift(x), eps=self.eps)
