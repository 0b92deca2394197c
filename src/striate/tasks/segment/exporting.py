"""An ONNX file that takes a raw sample of any size, and gives the mask that `predict` does."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from striate import data, nn
from striate.graph import FLOAT, INT
from striate.interop.onnx_export import scenes
from striate.interop.onnx_export.primitives import write_graph
from striate.interop.onnx_export.writer import AXES, DOUBLE, Writer
from striate.tasks.segment import objects
from striate.tasks.segment.tiles import grid_of

if TYPE_CHECKING:
    from striate.tasks.segment.task import Segment


def export(task: "Segment", model: nn.Model, tiling: data.Preprocessing, path: Path) -> float:
    """The file runs the network on the whole sample at once, which the tiles of `predict` agree with."""
    assert isinstance(tiling, data.Tiling)
    graph, difference = scenes.checked_graph(model)
    emit, legend, count = Writer(), task.legend, len(task.names)
    space, strides = list(range(1, tiling.rank + 1)), list(grid_of(model).strides)

    loaded = scenes.write_loading(emit, tiling)
    size, source = scenes.space_of(emit, loaded), scenes.space_of(emit, scenes.SAMPLES)
    # Every axis gets its margins, since ONNX Runtime's optimiser overlooks Pad's list of axes.
    margins = emit("Concat", [0] * (tiling.rank + 3), emit("Mod", emit("Neg", size), strides), [0], axis=0)
    padded = emit("Pad", loaded, margins, mode="edge")
    (logits,) = write_graph(emit, graph, [emit("Mul", emit("Sub", padded, tiling.offset), tiling.factor)])
    logits = emit("Slice", logits, [0] * tiling.rank, size, space)
    logits = scenes.write_resampling(emit, logits, source, tiling.rank, antialias=False)

    of_classes = emit("Slice", logits, [0], [count], [-1])
    classes = emit("ArgMax", of_classes, axis=-1, keepdims=0)
    axes: list[str | int] = [1, *AXES[tiling.rank]]
    outputs: dict[str, scenes.Output] = {}
    if legend.separates:
        numbers = _separated(emit, task, logits, classes, source, size, tiling.rank)
        outputs["mask" if legend.is_numbered else "objects"] = numbers, INT, axes
    if not legend.is_numbered:
        table = legend.table
        outputs = {
            "mask": (emit("Gather", table, classes), table.dtype.name, [*axes, *table.shape[1:]]),
            **outputs,
        }
    outputs["probabilities"] = emit("Softmax", of_classes, axis=-1), FLOAT, [*axes, count]
    scenes.write_file(emit, tiling, outputs, task.export_metadata(), path)
    return difference


def _separated(
    emit: Writer, task: "Segment", logits: str, classes: str, source: str, size: str, rank: int
) -> str:
    depths = emit("Gather", logits, np.array(len(task.names)), axis=-1)
    is_core = emit("Greater", depths, np.array(objects.CORE_LOGIT, FLOAT))
    shrinkage = emit("Div", emit.cast(source, DOUBLE), emit.cast(size, DOUBLE))
    most = emit("Max", emit("ReduceMax", shrinkage), np.ones(1))
    reach = emit("Ceil", emit("Mul", most, np.array(objects.RIM_REACH, DOUBLE)))
    return _Flat(emit, classes, rank).separated(is_core, task.smallest, emit.cast(reach, INT))


class _Flat:
    """`objects.separated` in ONNX's operators, on pixels that are bordered with zeros and then flattened.

    Until the end, an object's number is the place of one of its pixels.
    """

    def __init__(self, emit: Writer, classes: str, rank: int) -> None:
        self.emit, self._rank = emit, rank
        self._shape = emit("Add", emit("Shape", classes), [0, *[2] * rank])
        self._count = emit("ReduceProd", self._shape)
        self._places = emit("Range", np.array(0), emit("Squeeze", self._count), np.array(1))
        self._zeros = emit("Mul", self._places, [0])
        self._classes = self._flat(classes)
        self._neighbours = []
        for axis in range(rank):
            step = emit("ReduceProd", emit("Slice", self._shape, [axis + 2], [rank + 1]))
            for move in "Add", "Sub":
                self._neighbours.append(emit("Mod", emit(move, self._places, step), self._count))

    def _flat(self, x: str) -> str:
        return self.emit("Reshape", self.emit("Pad", x, [0, *[1] * self._rank] * 2), [-1])

    def separated(self, is_core: str, smallest: int, reach: str) -> str:
        emit = self.emit
        cores = emit("Mul", self._classes, self._flat(emit.cast(is_core, INT)))
        seeds = self._without_small(self._components(cores), smallest // objects.CORES_AN_OBJECT)
        grown = self._until_steady(reach, seeds, self._grown)
        numbers = self._renumbered(self._without_small(grown, smallest))
        inside = [1] * self._rank, [-1] * self._rank, list(range(1, self._rank + 1))
        return emit("Slice", emit("Reshape", numbers, self._shape), *inside)

    def _until_steady(self, most_turns: str, first: str, turn: Callable[[str], str]) -> str:
        return scenes.write_loop(
            self.emit,
            most_turns,
            first,
            lambda _, numbers: turn(numbers),
            dtype=INT,
            rank=1,
            until_steady=True,
        )

    def _offers(self, numbers: str, kinds: str, otherwise: str) -> list[str]:
        """The numbers of each pixel's neighbours, where those are of its own kind."""
        emit = self.emit
        return [
            emit(
                "Where", emit("Equal", emit("Gather", kinds, x), kinds), emit("Gather", numbers, x), otherwise
            )
            for x in self._neighbours
        ]

    def _components(self, kinds: str) -> str:
        """Each pixel hands the lowest number around it to the pixel that its own number names."""
        emit = self.emit

        def joined(numbers: str) -> str:
            lowest = emit("Min", numbers, *self._offers(numbers, kinds, numbers))
            return emit("Gather", emit("ScatterElements", lowest, numbers, lowest, reduction="min"), lowest)

        first = emit("Where", emit("Equal", kinds, [0]), [0], self._places)
        return self._until_steady(self._count, first, joined)

    def _grown(self, numbers: str) -> str:
        offer = self.emit("Max", *self._offers(numbers, self._classes, self._zeros))
        return self.emit("Where", self.emit("Equal", numbers, [0]), offer, numbers)

    def _without_small(self, numbers: str, least: int) -> str:
        emit = self.emit
        sizes = emit("ScatterElements", self._zeros, numbers, emit("Add", self._zeros, [1]), reduction="add")
        return emit("Where", emit("Less", emit("Gather", sizes, numbers), [least]), [0], numbers)

    def _renumbered(self, numbers: str) -> str:
        """From 1, in the order of the first pixels. The background's comes before all, and so gets 0."""
        emit = self.emit
        firsts = emit(
            "ScatterElements", emit("Add", self._zeros, self._count), numbers, self._places, reduction="min"
        )
        own_first = emit("Gather", firsts, numbers)
        so_far = emit("CumSum", emit.cast(emit("Equal", own_first, self._places), INT), np.array(0))
        return emit("Sub", emit("Gather", so_far, own_first), [1])
