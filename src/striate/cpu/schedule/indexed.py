"""Loop orders and chunks for gathers and scatters."""

from collections.abc import Mapping
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu.ir.formulas import Formula, linearize
from striate.cpu.ir.steps import Call
from striate.cpu.ir.views import View
from striate.cpu.kernels.indexed import READ, WRITTEN, Gather, Indexed, Lookup, Mode, Scatter
from striate.cpu.schedule.axes import idle_axis, in_memory_order, merged
from striate.cpu.schedule.calls import nest_of
from striate.cpu.schedule.streaming import chunked

SHORT_ROW = 3  # elements


class Positions(NamedTuple):
    """Where a table is read or added to."""

    formulas: Mapping[int, Formula]  # by the table's axis, in the shape of the gathered values
    mode: Mode
    zeros_outside: bool


def gather(out: View, table: View, positions: Positions, target: Target) -> Call:
    kernel, operands = _unchunked(Gather, table, out, positions, target)
    return Call(chunked(kernel), operands)


def scatter(table: View, values: View, positions: Positions, target: Target) -> Call:
    """Chunks own separate parts of the table, so the additions to each cell keep their order."""
    kernel, operands = _unchunked(Scatter, table, values, positions, target)
    colliding = {number for number, axis in enumerate(kernel.outer) if not axis.strides[WRITTEN]}
    return Call(chunked(kernel, colliding), operands)


def _unchunked(
    kind: type[Indexed], table: View, values: View, positions: Positions, target: Target
) -> tuple[Indexed, tuple[View, ...]]:
    of_table, of_values = (READ, WRITTEN) if kind is Gather else (WRITTEN, READ)
    operands = [values, table] if kind is Gather else [table, values]
    code, instructions = linearize(list(positions.formulas.values()), operands)
    lookups = tuple(
        Lookup(instruction, table.shape[axis], table.strides[axis])
        for instruction, axis in zip(instructions, positions.formulas, strict=True)
    )

    # The loops leave the table at the start of each indexed axis.
    walked = list(operands)
    for axis in positions.formulas:
        walked[of_table] = walked[of_table].take(axis, 0, 1)
    walked[of_table] = walked[of_table].broadcast(values.shape)
    axes, idle = in_memory_order(merged(nest_of(walked)), of_values), idle_axis(len(operands))

    rows = [axis for axis in axes if axis.strides[of_table] == 1 and not any(axis.strides[READ + 1 :])][:1]
    *others, lane = [axis for axis in axes if axis not in rows] or [idle]
    if kind is Scatter and not rows:
        rows = [idle]
    # A load has to wait for a masked store to reach the cache, so a short row is added to element by element.
    row_tile = 1 if kind is Scatter and rows[0].extent <= SHORT_ROW else target.lanes
    outer = (*others, lane._replace(tile=target.lanes), *(row._replace(tile=row_tile) for row in rows))
    offset_dtype = "int32" if table.buffer.size < 2**31 else "int64"
    dtypes, outside = tuple(view.dtype for view in operands), positions.zeros_outside
    kernel = kind(
        dtypes, outer, bool(rows), code, lookups, positions.mode, outside, offset_dtype, target.lanes
    )
    return kernel, tuple(operands)
