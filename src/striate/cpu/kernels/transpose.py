"""A copy between layouts: out is contiguous along the last axis, and the source along the one before it."""

from dataclasses import dataclass

from striate.codegen import Builder
from striate.cpu.kernels.nest import Kernel, outline, volume

VECTOR_CYCLES = 5  # a load, a store, and the shuffles between them


@dataclass(frozen=True)
class Transposition(Kernel):
    @property
    def cycles(self) -> float:
        return VECTOR_CYCLES * volume(self.outer) / self.outer[-1].tile

    def describe(self) -> str:
        return f"transpose {outline(self.outer)}"

    def emit(self, k: Builder) -> None:
        half = k.lanes // 2
        # Two rows, lane by lane in turn, make two new ones: from their first halves and from their second.
        in_turn = [row_start + lane for lane in range(k.lanes) for row_start in (0, k.lanes)]
        weaves = in_turn[: k.lanes], in_turn[k.lanes :]
        for corner, (*_, width, height) in self.outer_tiles(k, self.operands(k)):
            out, source = (pointer.opaque() for pointer in corner)
            rows = [(source + row * self.outer[-1].strides[1]).load(width) for row in range(height)]
            rows += [k.constant(0, source.dtype)] * (k.lanes - height)
            for _turn in range(half.bit_length()):  # log2(lanes) perfect shuffles transpose a square
                pairs = zip(rows[:half], rows[half:], strict=True)
                rows = [a.shuffle(b, weave) for a, b in pairs for weave in weaves]
            for column in range(width):
                (out + column * self.outer[-2].strides[0]).store(rows[column], height)
