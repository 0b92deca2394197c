"""Views to calls: each function schedules one kind of kernel for the strides of its operands."""

from collections.abc import Sequence

from striate.codegen import Target
from striate.cpu.ir.formulas import GIVEN, Formula, linearize
from striate.cpu.ir.steps import Call, Statement
from striate.cpu.ir.views import View
from striate.cpu.kernels.arithmetic import Code
from striate.cpu.kernels.nest import Axis
from striate.cpu.kernels.pointwise import Result
from striate.cpu.kernels.rounded_transform import RoundedTransform
from striate.cpu.kernels.rounding import Rounding
from striate.cpu.kernels.transform import Matrix, Transform
from striate.cpu.schedule import streaming
from striate.cpu.schedule.axes import Nest, idle_axis, merged
from striate.cpu.schedule.contraction import schedule_contraction


def nest_of(operands: Sequence[View]) -> Nest:
    """The loops over views of one shape."""
    strides_by_axis = zip(*(view.strides for view in operands), strict=True)
    return tuple(map(Axis, operands[0].shape, strides_by_axis))


def _dtypes(operands: Sequence[View]) -> tuple[str, ...]:
    return tuple(view.dtype for view in operands)


def _epilogue(formula: Formula, operands: list[View]) -> Code:
    return () if formula == GIVEN else linearize([formula], operands)[0]


def pointwise(statements: Sequence[Statement], target: Target) -> Call:
    operands = [statement.out for statement in statements]
    code, numbers = linearize([statement.formula for statement in statements], operands)
    results = tuple(Result(statement.effect, at, numbers[at]) for at, statement in enumerate(statements))
    nest = nest_of(operands)
    is_copy = len(code) == 1 and len(operands) == 2 and results[0].effect == "store"
    kernel = streaming.transposition(nest, operands[0].dtype, target) if is_copy else None
    kernel = kernel or streaming.pointwise(nest, _dtypes(operands), code, results, target)
    return Call(kernel, tuple(operands), len(statements))


def assignment(out: View, formula: Formula, target: Target) -> Call:
    return pointwise([Statement("store", out, formula)], target)


def contraction(
    out: View,
    left: View,
    right: View,
    target: Target,
    epilogue: Formula = GIVEN,
    *,
    accumulate: bool = False,
    scales: Sequence[View] = (),
) -> Call:
    """Operands that `rounding` made come with their `scales`."""
    operands = [out, left, right, *scales]
    code = _epilogue(epilogue, operands)
    kernel = schedule_contraction(nest_of(operands), _dtypes(operands), accumulate, code, target)
    return Call(kernel, tuple(operands))


def rounding(pairs: View, scales: View, source: Formula, kept: int, target: Target, *, dithers: bool) -> Call:
    """The axes after the first `kept` are summed. Along the last, `pairs` is half as long as the source."""
    operands = [pairs, scales]
    code, _ = linearize([source], operands)
    in_halves = (*(2 * stride for stride in pairs.strides[:-1]), pairs.strides[-1])
    nest = nest_of([pairs._replace(shape=operands[-1].shape, strides=in_halves), *operands[1:]])
    outer = tuple(axis for axis in nest[:kept] if any(axis.strides))
    kernel = streaming.rounding(outer, nest[kept:], ("int16", *_dtypes(operands[1:])), dithers, code, target)
    return Call(kernel, tuple(operands), writes=2)


def transform(
    out: View, source: View, matrices: tuple[Matrix, ...], target: Target, epilogue: Formula = GIVEN
) -> Call:
    """The first axes of both views are those of the patch."""
    operands = [out, source]
    code = _epilogue(epilogue, operands)
    kernel = streaming.transform(nest_of(operands), _dtypes(operands), matrices, code, target)
    return Call(kernel, tuple(operands))


def rounded_transform(
    pairs: View, scales: View, points: View, source: View, matrices: tuple[Matrix, ...], target: Target
) -> Call:
    """`transform` and then `rounding`, for each patch in turn.

    The views are (*patch, *grid, groups, channels), but `points` has room for one patch, and repeats it.
    """
    grid = slice(len(matrices), -2)

    def first_patch(view: View) -> View:
        ones = [1] * len(view.shape[grid])
        return view.box([0] * len(ones), ones, first_axis=grid.start)

    operands = pairs, scales, points, source
    its_pairs, its_scales, its_points, its_source = map(first_patch, operands)
    first = transform(its_points, its_source, matrices, target).kernel
    second = rounding(its_pairs, its_scales, its_points, len(points.shape) - 1, target, dithers=False).kernel
    assert isinstance(first, Transform) and isinstance(second, Rounding)
    outer = merged(nest_of(operands)[grid]) or [idle_axis(len(operands))]
    kernel = RoundedTransform(_dtypes(operands), tuple(outer), first, second)
    return Call(streaming.chunked(kernel), operands, writes=3)
