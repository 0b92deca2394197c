"""A call is a kernel with its operands, and a step is the calls that do one job. Lowering makes steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from striate.cpu.ir.formulas import Formula
from striate.cpu.ir.views import Buffer, View, all_steady
from striate.cpu.kernels.nest import Kernel
from striate.cpu.kernels.pointwise import Effect


class Call(NamedTuple):
    kernel: Kernel
    operands: tuple[View, ...]
    writes: int = 1  # the operands that are written come first


class Statement(NamedTuple):
    """For a reduction, `out` is broadcast along the axes that are reduced."""

    effect: Effect
    out: View
    formula: Formula


@dataclass(eq=False)
class Step:
    """Strands are independent of one another, and each runs its calls in order, once for every slice."""

    strands: list[list[Call]]
    label: str = ""

    @staticmethod
    def of(*calls: Call) -> "Step":
        return Step([[call] for call in calls])

    @staticmethod
    def side_by_side(runs: list[list["Step"]]) -> list["Step"]:
        """Independent runs of steps as one run: their last steps make one step, and so on backwards."""
        joint = [Step([]) for _ in range(max(map(len, runs)))]
        for steps in runs:
            for joint_step, step in zip(reversed(joint), reversed(steps), strict=False):
                joint_step.strands += step.strands
        return joint

    @property
    def calls(self) -> Iterator[Call]:
        return (call for strand in self.strands for call in strand)

    @property
    def slices(self) -> int:
        # The calls in the middle of a strand may touch only private buffers, which have no slices.
        first, last = self.strands[0][0], self.strands[0][-1]
        return max(view.slices for view in first.operands + last.operands)

    @property
    def steady(self) -> bool:
        """Whether it need run only when a variable has changed."""
        return all_steady(self.touched)

    @property
    def cycles(self) -> float:
        return self.slices * sum(call.kernel.cycles for call in self.calls)

    @property
    def written(self) -> set[Buffer]:
        return {view.buffer for call in self.calls for view in call.operands[: call.writes]}

    @property
    def touched(self) -> set[Buffer]:
        return {view.buffer for call in self.calls for view in call.operands}
