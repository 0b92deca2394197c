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

# A row of so few elements is added one by one, as a load must wait for a masked store to reach the cache.
SHORT_ROW = 3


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

    # The row is an axis along which the table is contiguous, and the positions stay as they are.
    row = next(
        (axis for axis in axes if axis.strides[of_table] == 1 and not any(axis.strides[READ + 1 :])), None
    )
    *outer, lane = [axis for axis in axes if axis is not row] or [idle]
    outer.append(lane._replace(tile=target.lanes))
    if kind is Scatter and (row is None or row.extent <= SHORT_ROW):
        outer.append(row or idle)
    elif row is not None:
        outer.append(row._replace(tile=target.lanes))
    kernel = kind(
        dtypes=tuple(view.dtype for view in operands),
        outer=tuple(outer),
        has_row=kind is Scatter or row is not None,
        code=code,
        lookups=lookups,
        mode=positions.mode,
        zeros_outside=positions.zeros_outside,
        offset_dtype="int32" if table.buffer.size < 2**31 else "int64",
        lanes=target.lanes,
    )
    return kernel, tuple(operands)
