"""Winograd's transform of the inputs, and the rounding of its points to int16, one patch at a time.

The points of one patch stay in the first cache between the two, which those of a whole band would not.
"""

from dataclasses import dataclass

from striate.codegen import Builder
from striate.cpu.kernels.nest import Kernel, outline, volume
from striate.cpu.kernels.rounding import Rounding
from striate.cpu.kernels.transform import Transform


@dataclass(frozen=True)
class RoundedTransform(Kernel):
    """The outer axes count patches."""

    transform: Transform
    rounding: Rounding

    @property
    def cycles(self) -> float:
        return volume(self.outer) * (self.transform.cycles + self.rounding.cycles)

    def describe(self) -> str:
        return f"{self.transform.describe()}, {self.rounding.describe()}, for {outline(self.outer)}"

    def emit(self, k: Builder) -> None:
        for (pairs, scales, points, source), _ in self.outer_tiles(k, self.operands(k)):
            with k.inlined([points, source], self.transform.chunks):
                self.transform.emit(k)
            with k.inlined([pairs.opaque(), scales.opaque(), points], self.rounding.chunks):
                self.rounding.emit(k)
