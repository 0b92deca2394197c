"""What each layer of a model holds, costs and sees, read from its graph."""

import html
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from striate.graph import (
    Elementwise,
    Graph,
    MatMul,
    Node,
    Read,
    Shape,
    StackedMatMul,
    Transpose,
    Variable,
    bind,
)
from striate.graph.field import EVERYTHING, Field, Reach
from striate.graph.shapes import format_shape
from striate.nn.network import Network, of_one_sample
from striate.ops import Attention, BatchNorm, Conv, ConvInputGradient, GroupNorm, LayerNorm

_TEXT_COLUMNS = 2  # the layer and its kind, which are aligned left


@dataclass(frozen=True)
class Row:
    """One layer, for one sample. Weights that are shared count where they are first used."""

    name: str
    kind: str
    shape: Shape
    activations: int
    weights: int
    biases: int
    multiply_adds: int
    receptive_field: Shape  # the whole input where the layer sees all of it
    stride: tuple[float, ...] | None  # input cells between neighbouring outputs; None if space is gone
    start: tuple[float, ...] | None  # the first input cell in the first output's field; None if unbounded
    dense_weights: int | None  # those that a dense layer would need in this convolution's place


@dataclass(frozen=True, repr=False)
class Summary:
    """What `Model.summary` returns. Print it, or show it in a notebook, to see the table.

    `parameters` counts all the learned numbers, and `trainable` those that are not frozen. `multiply_adds` is
    the work for one sample. `layers` has a row for each layer.
    """

    input_shape: Shape
    parameters: int
    trainable: int
    multiply_adds: int
    shares: dict[str, dict[str, float]]  # "convolutional" and "dense" -> "parameters" and "multiply_adds"
    layers: list[Row]
    input_shapes: list[list[int]]  # `input_shape` is the first

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain dicts and lists, ready for JSON."""
        return asdict(self, dict_factory=lambda items: {key: _listed(value) for key, value in items})

    def _table(self) -> list[list[str]]:
        header = [
            "Layer",
            "Kind",
            "Output",
            "Values",
            "Weights",
            "Biases",
            "Mult-adds",
            "Field",
            "Stride",
            "As dense",
        ]
        return [header, *map(_cells, self.layers)]

    def _totals(self) -> list[str]:
        frozen = self.parameters - self.trainable
        note = f" ({frozen:,} frozen)" if frozen else ""
        sample = " and ".join(format_shape(shape) or "scalar" for shape in self.input_shapes)
        return [
            f"{self.parameters:,} parameters{note}; "
            f"{self.multiply_adds:,} multiply-adds for one {sample} sample",
            *(
                f"{family.capitalize()} layers: {share['parameters']:.1%} of the parameters, "
                f"{share['multiply_adds']:.1%} of the multiply-adds"
                for family, share in self.shares.items()
            ),
        ]

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])

        def aligned(column: int, cell: str) -> str:
            return cell.ljust(widths[column]) if column < _TEXT_COLUMNS else cell.rjust(widths[column])

        lines = ["  ".join(aligned(*entry) for entry in enumerate(row)).rstrip() for row in table]
        return "\n".join([*lines, "", *self._totals()])

    def _repr_html_(self) -> str:
        def markup(row: list[str], tag: str) -> str:
            sides = ["left" if n < _TEXT_COLUMNS else "right" for n in range(len(row))]
            cells = zip(sides, map(html.escape, row), strict=True)
            return "".join(f'<{tag} style="text-align: {side}">{cell}</{tag}>' for side, cell in cells)

        header, *rows = self._table()
        body = "".join(f"<tr>{markup(row, 'td')}</tr>" for row in rows)
        head = f"<thead><tr>{markup(header, 'th')}</tr></thead>"
        return f"<table>{head}<tbody>{body}</tbody></table><p>{'<br>'.join(self._totals())}</p>"


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _cells(row: Row) -> list[str]:
    def axes(numbers: tuple[float, ...] | None) -> str:
        return "x".join(f"{number:g}" for number in numbers or ())

    def count(number: int | None) -> str:
        return f"{number:,}" if number else ""

    counts = map(count, (row.activations, row.weights, row.biases, row.multiply_adds))
    sight = format_shape(row.receptive_field), axes(row.stride)
    return [row.name, row.kind, format_shape(row.shape), *counts, *sight, count(row.dense_weights)]


def _origin(graph: Graph) -> Node:
    """The first input, or its channels-last form in a network that takes channels first."""
    x = graph.inputs[0]
    users = [node for node in graph.nodes if x in set(node.inputs)]
    to_channels_last = Transpose((0, *range(2, x.ndim), 1))
    return users[0] if len(users) == 1 and users[0].op == to_channels_last else x


def space_axes(graph: Graph) -> Shape:
    """Where the first input has its axes of space."""
    x = graph.inputs[0]
    return tuple(range(1, x.ndim - 1) if _origin(graph) is x else range(2, x.ndim))


def receptive_fields(graph: Graph) -> dict[Node, Field]:
    """The field of each node that depends on the first input."""
    origin = _origin(graph)
    fields = {origin: Field(origin.shape[1:-1], (Reach(),) * len(origin.shape[1:-1]))}
    for node in graph.nodes:
        if any(x in fields for x in node.inputs):
            fields[node] = node.op.field(node, [fields.get(x) for x in node.inputs])
    return fields


def _family(node: Node) -> str | None:
    if isinstance(node.op, Conv | ConvInputGradient):
        return "convolutional"
    return "dense" if isinstance(node.op, MatMul) else None


def multiply_adds(node: Node) -> int:
    if isinstance(node.op, Attention):
        queries, keys = node.inputs[:2]
        return bind((queries.size + node.size) * keys.shape[-2], 1)
    if isinstance(node.op, StackedMatMul):
        return bind(node.size * node.inputs[0].shape[-1], 1)
    if _family(node) is None:
        return 0
    x, w = node.inputs
    if isinstance(node.op, MatMul):
        summed = x.shape[-2] if node.op.transposed == "left" else x.shape[-1]
        return bind(node.size * summed, 1)
    windows = node if isinstance(node.op, Conv) else x  # a transposed convolution has one for each input
    return bind(windows.size, 1) * math.prod(w.shape[:-1])


def _is_bias(user: Node, position: int) -> bool:
    is_shift = isinstance(user.op, BatchNorm | GroupNorm | LayerNorm) and position == 2  # (x, scale, shift)
    return is_shift or user.op == Elementwise("add")


def _tallies(network: Network) -> Mapping[str, Counter[str]]:
    """The counts for each path that has nodes of its own."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    uncounted: set[Variable] = set(network.weights)
    for node in network.graph.nodes:
        if not node.inputs:
            continue
        tally = tallies[node.path]
        tally["multiply_adds"] += multiply_adds(node)
        if family := _family(node):
            tally[family] += multiply_adds(node)
        if family == "convolutional":
            tally["dense_weights"] += bind(node.inputs[0].size * node.size, 1)
        for position, x in enumerate(node.inputs):
            if isinstance(x.op, Read) and x.op.variable in uncounted:
                uncounted.remove(x.op.variable)
                tally["biases" if _is_bias(node, position) else "weights"] += x.size
    return tallies


def _main_family(tally: Counter[str]) -> str | None:
    """A layer that has both kinds of product counts once, with the kind that does more of its work."""
    family = max(("convolutional", "dense"), key=lambda family: tally[family])
    return family if tally[family] else None


def _row(path: str, kind: str, output: Node, tally: Counter[str], field: Field, whole: Shape) -> Row:
    def tidy(numbers: list[float]) -> tuple[float, ...] | None:
        if not numbers or not all(map(math.isfinite, numbers)):
            return None
        return tuple(int(n) if n == int(n) else n for n in numbers)

    sizes = [reach.size for reach in field.reaches] or [math.inf] * len(whole)
    return Row(
        name=path,
        kind=kind,
        shape=of_one_sample(output),
        activations=bind(output.size, 1),
        weights=tally["weights"],
        biases=tally["biases"],
        multiply_adds=tally["multiply_adds"],
        receptive_field=tuple(
            n if size == math.inf else int(size) for size, n in zip(sizes, whole, strict=True)
        ),
        stride=tidy([reach.stride for reach in field.reaches]),
        start=tidy([reach.at(0)[0] for reach in field.reaches]),
        dense_weights=tally["dense_weights"] or None,
    )


def summarize(network: Network) -> Summary:
    graph, tallies = network.graph, _tallies(network)
    fields, whole = receptive_fields(graph), _origin(graph).shape[1:-1]
    containers = {path for path, tap in network.layers.items() if tap.output.path != path} - tallies.keys()
    rows = [
        _row(path, kind, output, tallies.get(path, Counter()), fields.get(output, EVERYTHING), whole)
        for path, (kind, output) in network.layers.items()
        if path not in containers
    ]
    parameters = sum(variable.size for variable in network.weights)
    work = sum(tally["multiply_adds"] for tally in tallies.values())
    shares = {}
    for family in "convolutional", "dense":
        members = [tally for tally in tallies.values() if _main_family(tally) == family]
        shares[family] = {
            "parameters": sum(tally["weights"] + tally["biases"] for tally in members) / max(parameters, 1),
            "multiply_adds": sum(tally["multiply_adds"] for tally in members) / max(work, 1),
        }
    trainable = sum(variable.size for variable in network.weights if variable.trainable)
    shapes = network.input_shapes
    return Summary(shapes[0], parameters, trainable, work, shares, rows, list(map(list, shapes)))
