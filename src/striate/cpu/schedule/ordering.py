"""Loop orders and chunks for running sums and sorting."""

import math
from collections.abc import Sequence

from striate.codegen import Target
from striate.cpu.ir.steps import Call
from striate.cpu.ir.views import Buffer, View, dense
from striate.cpu.kernels.nest import Axis
from striate.cpu.kernels.ordering import Scan, Sort
from striate.cpu.schedule.axes import idle_axis, in_memory_order, merged
from striate.cpu.schedule.calls import nest_of
from striate.cpu.schedule.streaming import chunked
from striate.graph import INT


def _outer_axes(nest: Sequence[Axis], along: int) -> list[Axis]:
    others = merged([*nest[:along], *nest[along + 1 :]])
    return in_memory_order(others, 0) or [idle_axis(len(nest[along].strides))]


def scan(out: View, source: View, axis: int, target: Target) -> Call:
    nest = nest_of([out, source])
    *others, lane = _outer_axes(nest, axis)
    along = nest[axis]._replace(block=math.isqrt(nest[axis].extent))  # which bounds the rounding error best
    kernel = Scan((out.dtype, source.dtype), (*others, lane._replace(tile=target.lanes)), along)
    return Call(chunked(kernel), (out, source))


def sort(out: View, source: View, axis: int, descending: bool) -> Call:
    length = source.shape[axis]
    scratch = dense((3 * length,), Buffer(3 * length, INT, private=True))
    # The scratch stays where it is, whichever line is sorted.
    nest = [Axis(n, (a, b, 0)) for n, a, b in zip(source.shape, out.strides, source.strides, strict=True)]
    outer = tuple(_outer_axes(nest, axis))
    kernel = Sort((INT, source.dtype, INT), outer, nest[axis], out.shape[axis], descending)
    return Call(chunked(kernel), (out, source, scratch))
