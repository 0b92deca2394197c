"""Reads a model's graph for its filters, its feature maps, and where on the input each map's cells lie.

Layer classes play no part, so custom layers, loaded files and imported networks all read alike.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from striate.embeddings import downstream
from striate.errors import StriateError
from striate.graph import FLOAT, Array, Graph, Node, Read, Reshape, Transpose, describe
from striate.graph.field import Field, Reach
from striate.nn import Model
from striate.nn.inlining import inline
from striate.ops import Conv, ConvInputGradient
from striate.program import compile


def filters(model: Model) -> dict[str, Array]:
    """The weights of each convolution, `(*window, channels // groups, filters)`, in a dict by layer path."""
    found: dict[str, Array] = {}
    varying = downstream(model.graph, model.graph.inputs)
    for node in _first_uses(x for x in model.graph.nodes if isinstance(x.op, Conv | ConvInputGradient)):
        if node.inputs[1] not in varying:
            found[f"{node.path}#{len(found)}" if node.path in found else node.path] = _value(node.inputs[1])
    return found


def _value(weights: Node) -> Array:
    if isinstance(weights.op, Read):
        return weights.op.variable.numpy()
    return compile(lambda: inline(Graph((), (weights,)), [], training=False)[weights])()


def _first_uses(convolutions: Iterable[Node]) -> list[Node]:
    """Those whose weights no earlier one has."""
    by_weights: dict[Node, Node] = {}
    for node in convolutions:
        by_weights.setdefault(node.inputs[1], node)
    return list(by_weights.values())


class Anatomy:
    """The layout of a model's graph, from its one input to its first output."""

    def __init__(self, model: Model) -> None:
        if len(model.graph.inputs) != 1 or model.graph.inputs[0].dtype != FLOAT:
            taken = " and ".join(f"{x.dtype} {describe(x.shape)}" for x in model.graph.inputs)
            raise StriateError(f"only a model with one input of floats can be explained; this takes {taken}")
        self.graph = Graph(model.graph.inputs, model.graph.outputs[:1])
        self.input, self.output = self.graph.inputs[0], self.graph.outputs[0]
        self._varying = downstream(self.graph, self.graph.inputs)
        convolutions = [x for x in self.graph.nodes if isinstance(x.op, Conv) and x in self._varying]
        # A model may run the same layers again, on a mirrored or shifted view, whose maps would mislead.
        first_view = downstream(self.graph, _first_uses(convolutions))
        self.repeats = downstream(self.graph, convolutions) - first_view
        self.convolutions = [x for x in convolutions if x not in self.repeats]

    @cached_property
    def channels_last(self) -> tuple[int, ...]:
        """The order of axes that puts the input's channels last. An imported network may take them first."""
        order = tuple(range(self.input.ndim))
        for node in self._upstream(self.convolutions[0]) if self.convolutions else ():
            if isinstance(node.op, Transpose) and node.ndim == self.input.ndim:
                order = tuple(node.op.axes[axis] for axis in order)
        # A spectrogram moves a sound's one channel aside, which does not make channels of its samples.
        has_space = any(self.input.shape[axis] > 1 for axis in order[1:-1])
        return order if has_space else tuple(range(self.input.ndim))

    @cached_property
    def space(self) -> tuple[int, ...]:
        """The input's axes of space. An input of (batch, features) has one."""
        shape = tuple(self.input.shape[axis] for axis in self.channels_last)
        return shape[1:-1] or shape[1:]

    @cached_property
    def maps(self) -> list[Node]:
        """The values that are laid out as (batch, *space, channels), in order."""
        found: dict[Node, None] = {}
        for node in self.graph.nodes:
            inherits = any(x in found and x.ndim == node.ndim for x in node.inputs)
            if hasattr(node.op, "window") or (inherits and not isinstance(node.op, Reshape | Transpose)):
                found[node] = None
        return [node for node in found if node in self._varying and node not in self.repeats]

    @cached_property
    def last_map(self) -> Node | None:
        """The end of the last convolutional stage: after its activation, and before any pooling."""
        spaces = [node.shape[1:-1] for node in self.convolutions if math.prod(node.shape[1:-1]) > 1]
        if not spaces:
            return None
        return next((node for node in reversed(self.maps) if node.shape[1:-1] == spaces[-1]), None)

    def centres(self, feature_map: Node) -> list[Array]:
        """For each axis of space, the centre of each cell's receptive field, in the input's coordinates."""
        if feature_map.ndim != len(self.space) + 2:
            raise StriateError(
                f"a map of shape {describe(feature_map.shape)} cannot be laid on the input "
                f"{describe(self.input.shape)}; pass resize=False"
            )
        # One path is followed, since a gate that sees the whole map would leave the field with no centre.
        # Where it starts from a rearranged or resized input, that is taken to cover the input evenly.
        first, *later = reversed(list(self._upstream(feature_map)))
        field = _own_cells(first)
        for source, node in pairwise([first, *later]):
            field = node.op.field(node, [field if x is source else None for x in node.inputs])
            if field.space != node.shape[1:-1] or not all(math.isfinite(x.size) for x in field.reaches):
                first, field = node, _own_cells(node)
        return [
            (_centres(reach, cells) + 0.5) * length / covering - 0.5
            for reach, cells, covering, length in zip(
                field.reaches, field.space, first.shape[1:-1], self.space, strict=True
            )
        ]

    def _upstream(self, node: Node | None) -> Iterator[Node]:
        while node is not None:
            yield node
            node = self._source(node)

    def _source(self, node: Node) -> Node | None:
        """The operand that carries the picture: the largest, which passes over gates and statistics."""
        return max((x for x in node.inputs if x in self._varying), key=lambda x: x.size, default=None)


def _own_cells(node: Node) -> Field:
    return Field(node.shape[1:-1], (Reach(),) * (node.ndim - 2))


def _centres(reach: Reach, cells: int) -> Array:
    """Evenly spaced, though after upsampling neighbouring cells may share a field."""
    offsets = [
        (first + last) / 2 - n * reach.stride for n, (first, last) in enumerate(reach.spans) if first <= last
    ]
    return np.mean(offsets) + np.arange(cells) * reach.stride
