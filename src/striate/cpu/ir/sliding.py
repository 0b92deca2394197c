"""A convolution as one loop nest, over which its input, weights and output are views."""

from dataclasses import dataclass

from striate.cpu.ir.views import View
from striate.graph import Shape


@dataclass(frozen=True)
class Sliding:
    """Puts a convolution's views on one nest: (*leading, output, tap, ..., group, channel, filter).

    Activations are (*leading, *space, groups, channels), and weights (*taps, groups, channels, filters).
    """

    leading: Shape  # the samples, and any other axes that only repeat the convolution
    space: Shape  # of the output
    size: Shape
    stride: Shape
    dilation: Shape
    groups: int
    channels: int  # in each group
    filters: int

    @property
    def shape(self) -> Shape:
        pairs = [length for pair in zip(self.space, self.size, strict=True) for length in pair]
        return *self.leading, *pairs, self.groups, self.channels, self.filters

    @property
    def position_axes(self) -> list[int]:
        """The axes of the nest that count samples and outputs."""
        first_output = len(self.leading)
        return [*range(first_output), *range(first_output, first_output + 2 * len(self.space), 2)]

    def _space_axis(self, axis: int) -> int:
        """An axis of space in activations, counted from the end, so that new axes before it leave it be."""
        return axis - len(self.space) - 2

    def grouped_weights(self, w: View) -> View:
        return w.split(-1, self.groups).swap(-3, -2)

    def inputs(self, x: View) -> View:
        """`x` begins at the first tap of the first window."""
        for axis, geometry in enumerate(zip(self.space, self.stride, self.size, self.dilation, strict=True)):
            x = x.windows(self._space_axis(axis), *geometry)
        return x.unsqueeze(-1).broadcast(self.shape)

    def weights(self, w: View) -> View:
        first_tap = len(w.shape) - len(self.space) - 3
        for axis in reversed(range(len(self.space))):  # each tap comes after its axis of outputs
            w = w.unsqueeze(first_tap + axis)
        w = w.unsqueeze(first_tap)  # the samples
        return w.broadcast(self.shape)

    def outputs(self, y: View) -> View:
        for axis in range(len(self.space)):
            y = y.unsqueeze(self._space_axis(axis))
        return y.unsqueeze(-2).broadcast(self.shape)
