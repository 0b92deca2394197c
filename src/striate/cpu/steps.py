"""A call is a kernel with its operands, and a step is the calls that do one job. Lowering makes steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu import schedules, tiling
from striate.cpu.formulas import GIVEN, Formula, linearize
from striate.cpu.kernels.arithmetic import Code
from striate.cpu.kernels.nest import Axis, Kernel
from striate.cpu.kernels.pointwise import Effect, Result
from striate.cpu.kernels.transform import Matrix
from striate.cpu.views import Buffer, View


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

    @property
    def calls(self) -> Iterator[Call]:
        return (call for strand in self.strands for call in strand)

    @property
    def slices(self) -> int:
        return max(view.slices for view in self.strands[0][0].operands + self.strands[0][-1].operands)

    @property
    def cycles(self) -> float:
        return self.slices * sum(call.kernel.cycles for call in self.calls)

    @property
    def written(self) -> set[Buffer]:
        return {view.buffer for call in self.calls for view in call.operands[: call.writes]}

    @property
    def touched(self) -> set[Buffer]:
        return {view.buffer for call in self.calls for view in call.operands}


def nest_of(operands: Sequence[View]) -> schedules.Nest:
    return tuple(map(Axis, operands[0].shape, zip(*(view.strides for view in operands), strict=True)))


def _dtypes(operands: Sequence[View]) -> tuple[str, ...]:
    return tuple(view.dtype for view in operands)


def _epilogue(formula: Formula, operands: list[View]) -> Code:
    return () if formula == GIVEN else linearize([formula], operands)[0]


def pointwise(statements: Sequence[Statement], target: Target) -> Call:
    operands = [statement.out for statement in statements]
    code, numbers = linearize([statement.formula for statement in statements], operands)
    results = tuple(Result(statement.effect, at, numbers[at]) for at, statement in enumerate(statements))
    nest, is_copy = nest_of(operands), len(code) == 1 and len(operands) == 2 and results[0].effect == "store"
    kernel = schedules.transposition(nest, operands[0].dtype, target) if is_copy else None
    kernel = kernel or schedules.pointwise(nest, _dtypes(operands), code, results, target)
    return Call(kernel, tuple(operands), len(statements))


def assignment(out: View, formula: Formula, target: Target) -> Call:
    return pointwise([Statement("store", out, formula)], target)


def contraction(
    out: View, left: View, right: View, target: Target, epilogue: Formula = GIVEN, *, accumulate: bool = False
) -> Call:
    operands = [out, left, right]
    code = _epilogue(epilogue, operands)
    return Call(
        tiling.contraction(nest_of(operands), _dtypes(operands), accumulate, code, target), tuple(operands)
    )


def transform(
    out: View, source: View, matrices: tuple[Matrix, ...], target: Target, epilogue: Formula = GIVEN
) -> Call:
    """The first axes of both views are those of the patch."""
    operands = [out, source]
    code = _epilogue(epilogue, operands)
    return Call(
        schedules.transform(nest_of(operands), _dtypes(operands), matrices, code, target), tuple(operands)
    )
