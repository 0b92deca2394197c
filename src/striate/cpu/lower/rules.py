"""The rule for each kind of node. A rule makes the node's steps at its site, and returns its value."""

from collections.abc import Callable

from striate import graph, ops
from striate.cpu.ir.formulas import Formula
from striate.cpu.lower import (
    arrangement,
    attention,
    convolution,
    elementwise,
    gathering,
    matrices,
    ordering,
    pooling,
    reductions,
    strides,
)
from striate.cpu.lower.site import Site
from striate.cpu.plan.strides import Phases
from striate.cpu.plan.unpooling import UnpoolOnto

RULES: dict[type[graph.Op], Callable[[Site, graph.Node], Formula]] = {
    graph.Read: elementwise.read,
    graph.Constant: elementwise.constant_value,
    graph.Elementwise: elementwise.arithmetic,
    graph.Cast: elementwise.arithmetic,
    graph.Broadcast: elementwise.broadcast,
    graph.Reshape: elementwise.reshape,
    graph.Transpose: elementwise.transpose,
    graph.Slice: elementwise.slice_view,
    graph.Embed: arrangement.embed,
    graph.Reduce: reductions.reduce,
    graph.Gather: gathering.gather,
    graph.Scatter: gathering.scatter,
    graph.StackedMatMul: matrices.stacked_product,
    ops.Attention: attention.attend,
    ops.AttentionGradient: attention.attention_gradients,
    ops.CumulativeSum: ordering.cumulative_sum,
    ops.ArgSort: ordering.argsort,
    ops.Sample: gathering.gather,
    ops.SampleGradient: gathering.scatter,
    ops.Conv: convolution.postpone,
    ops.ConvInputGradient: convolution.postpone,
    ops.ConvWeightGradient: convolution.weight_gradient,
    Phases: strides.phases,
    ops.MaxPool: pooling.max_pool,
    ops.Winners: pooling.max_pool,
    ops.SumPool: pooling.sum_pool,
    ops.MaxPoolGradient: pooling.unpool,
    ops.SumPoolGradient: pooling.unpool,
    UnpoolOnto: pooling.unpool,
    ops.Pad: arrangement.pad,
    ops.PadGradient: arrangement.pad_gradient,
    ops.Concatenate: arrangement.concatenate,
}
