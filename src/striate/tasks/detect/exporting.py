"""`search.py` as ONNX operators, step for step: a raw picture goes in, and the final boxes come out."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from striate import data, nn
from striate.graph import FLOAT, INT, Array
from striate.interop.onnx_export import scenes
from striate.interop.onnx_export.primitives import write_graph
from striate.interop.onnx_export.scenes import SAMPLES, space_of, write_loop
from striate.interop.onnx_export.writer import DOUBLE, Operand, Writer
from striate.tasks.detect import objective, search
from striate.tasks.detect.calibration import LEAST_PROBABILITY, Calibration
from striate.tasks.detect.objective import SIDES, STRIDE
from striate.tasks.probabilities import sigmoid

if TYPE_CHECKING:
    from striate.tasks.detect.task import Detect

# Candidates are the rows of a matrix: a box, a logit and a label.
_BOX, _LOGIT, _LABEL = [0, 1, 2, 3], 4, 5
# A box of one pixel that scores 0, so that no operator meets an empty matrix.
_NO_CANDIDATE = np.array([[0, 0, 1, 1, -1e4, 0]], FLOAT)
_END = np.iinfo(INT).max


def export(task: "Detect", model: nn.Model, tiling: data.Tiling, path: Path) -> float:
    exporter = _Exporter(task, model, tiling)
    boxes, probabilities, labels = exporter.merged(exporter.candidates())
    outputs: dict[str, scenes.Output] = {
        "boxes": (boxes, FLOAT, ["objects", 4]),
        "probabilities": (probabilities, FLOAT, ["objects"]),
        "labels": (labels, INT, ["objects"]),
    }
    scenes.write_file(exporter.emit, tiling, outputs, task.export_metadata(), path)
    return exporter.difference


class _Exporter:
    def __init__(self, task: "Detect", model: nn.Model, tiling: data.Tiling) -> None:
        self.task, self.tiling, self.emit = task, tiling, Writer()
        self.network, self.difference = scenes.checked_graph(model)

    def candidates(self) -> str:
        """Of the loaded picture, and of its overview if it has one."""
        emit, longest = self.emit, np.array(self.task.longest, DOUBLE)
        loaded = scenes.write_loading(emit, self.tiling)
        lengths = emit.cast(space_of(emit, loaded), DOUBLE)
        side = emit("ReduceMax", lengths)
        has_overview = emit("Greater", side, np.array(search.OVERVIEW_FROM * longest))
        overview = scenes.whole_lengths(emit, emit("Div", emit("Mul", lengths, longest), side))

        def search_at(turn: str, found: str) -> str:
            size = emit("Where", emit("Equal", turn, [0]), space_of(emit, loaded), overview)
            return self._tiles(scenes.write_resizing(emit, self.tiling, loaded, size), found)

        return write_loop(emit, emit("Add", emit.cast(has_overview, INT), [1]), _NO_CANDIDATE, search_at)

    def _tiles(self, scene: str, found: str) -> str:
        """Counts, sides and starts are vectors, with an element for each axis."""
        emit, overlap, sides = self.emit, [search.TILE_OVERLAP], np.array(search.TILE_SIDES, INT)
        lengths = space_of(emit, scene)
        counts = self._ceiling(emit("Max", emit("Sub", lengths, overlap), [1]), [sides[-1] - overlap[0]])
        needed = self._ceiling(emit("Add", lengths, emit("Mul", emit("Sub", counts, [1]), overlap)), counts)
        will_do = emit("GreaterOrEqual", sides, emit("Unsqueeze", needed, [1]))
        size = emit("ReduceMin", emit("Where", will_do, sides, sides[-1:]), [1], keepdims=0)

        def search_tile(turn: str, found: str) -> str:
            across = emit("Gather", counts, [1])
            numbers = emit("Concat", emit("Div", turn, across), emit("Mod", turn, across), axis=0)
            start = emit("Mul", numbers, emit("Sub", size, overlap))
            window = scenes.write_window(emit, self.tiling, scene, start, size)
            (outputs,) = write_graph(emit, self.network, [window])

            margin, cells = [overlap[0] // 2 // STRIDE], emit("Div", size, [STRIDE])
            first = emit("Mul", emit("Min", numbers, [1]), margin)
            is_last = emit("Equal", emit("Add", numbers, [1]), counts)
            rest = self._ceiling(emit("Sub", lengths, start), [STRIDE])
            end = emit("Where", is_last, rest, emit("Sub", cells, margin))
            own = emit("Slice", emit("Squeeze", outputs, [0]), first, end, [0, 1])
            seen = self._seen(own, emit("Add", start, emit("Mul", first, [STRIDE])), lengths)
            most = emit("Div", emit("ReduceProd", cells), [search.CELLS_A_CANDIDATE])
            return emit("Concat", found, self._likeliest(seen, most), axis=0)

        return write_loop(emit, emit("ReduceProd", counts), found, search_tile)

    def _seen(self, outputs: str, corner: str, lengths: str) -> str:
        """Candidates in (rows, columns, classes + 4), which begins at `corner` in a scene of `lengths`."""
        emit = self.emit
        logits = emit("Slice", outputs, [0], [-SIDES], [2])
        places = emit("Transpose", emit("NonZero", emit("Greater", logits, _float(search.LEAST_LOGIT))))
        sides = emit("Slice", outputs, [-SIDES], [_END], [2])
        exponents = emit("GatherND", sides, self._columns(places, [0, 1]))
        powers = emit("Exp", emit("Min", exponents, _float(objective.LARGEST_EXPONENT)))
        reach = emit("Mul", emit("Sub", powers, _float(0.5)), _float([-STRIDE, -STRIDE, STRIDE, STRIDE]))
        cells = emit("Add", emit.cast(self._columns(places, [1, 0, 1, 0]), FLOAT), _float(0.5))
        boxes = emit("Add", emit("Add", emit("Mul", cells, _float(STRIDE)), self._as_box(corner)), reach)
        source = self._as_box(space_of(emit, SAMPLES))
        boxes = emit("Mul", boxes, emit("Div", source, self._as_box(lengths)))
        boxes = emit("Min", emit("Max", boxes, _float(0)), source)
        logit = emit("Unsqueeze", emit("GatherND", logits, places), [1])
        rows = emit("Concat", boxes, logit, emit.cast(self._columns(places, [2]), FLOAT), axis=1)
        rows = emit("Concat", _NO_CANDIDATE, rows, axis=0)
        return emit("Compress", rows, emit("Greater", self._areas(rows), _float(0)), axis=0)

    def merged(self, found: str) -> tuple[str, str, str]:
        """The boxes, probabilities and labels. A box below the cut never drops one above it."""
        emit, classes, calibration = self.emit, len(self.task.names), self.task.calibration
        boxes, labels = self._columns(found, _BOX), self._column(found, _LABEL)
        scores = emit("Sigmoid", self._column(found, _LOGIT))
        is_of_class = emit("Equal", labels, _float(np.arange(classes)[:, None]))
        by_class = emit("Unsqueeze", emit("Where", is_of_class, scores, _float(0)), [0])
        limits = [_END], _float([search.SAME_OBJECT]), _float([_least_score(calibration)])
        chosen = emit("NonMaxSuppression", emit("Unsqueeze", boxes, [0]), by_class, *limits)
        kept = emit("Concat", emit("Gather", found, self._column(chosen, 2)), _NO_CANDIDATE, axis=0)
        kept = self._likeliest(kept, [_END])

        is_alike = emit("Equal", self._columns(kept, [_LABEL]), labels)
        is_voter = emit("And", is_alike, emit("Greater", self._overlaps(kept, found), _float(search.VOTING)))
        votes = emit("Where", is_voter, emit("Mul", scores, scores), _float(0))
        placed = emit("Div", emit("MatMul", votes, boxes), emit("ReduceSum", votes, [1]))
        scale, offset, _ = calibration
        logits = emit("Add", emit("Mul", self._column(kept, _LOGIT), _float(scale)), _float(offset))
        results = placed, emit("Sigmoid", logits), emit.cast(self._column(kept, _LABEL), INT)
        # The last row is `_NO_CANDIDATE`.
        placed, probabilities, labels = (emit("Slice", x, [0], [-1], [0]) for x in results)
        return placed, probabilities, labels

    def _likeliest(self, rows: str, most: Operand) -> str:
        emit = self.emit
        count = emit("Min", emit("Shape", rows, end=1), most)
        return emit("Gather", rows, emit("TopK", self._column(rows, _LOGIT), count))

    def _overlaps(self, first: str, second: str) -> str:
        emit, down = self.emit, self.emit("Unsqueeze", first, [1])
        low = emit("Max", self._columns(down, [0, 1]), self._columns(second, [0, 1]))
        high = emit("Min", self._columns(down, [2, 3]), self._columns(second, [2, 3]))
        shared = emit("ReduceProd", emit("Relu", emit("Sub", high, low)), [-1], keepdims=0)
        return emit("Div", shared, emit("Sub", emit("Add", self._areas(down), self._areas(second)), shared))

    def _areas(self, rows: str) -> str:
        sides = self.emit("Sub", self._columns(rows, [2, 3]), self._columns(rows, [0, 1]))
        return self.emit("ReduceProd", self.emit("Relu", sides), [-1], keepdims=0)

    def _columns(self, rows: str, columns: list[int]) -> str:
        return self.emit("Gather", rows, columns, axis=-1)

    def _column(self, rows: str, column: int) -> str:
        return self.emit("Gather", rows, np.array(column, INT), axis=-1)

    def _as_box(self, lengths: str) -> str:
        """A height and a width, as floats in the order of a box's numbers."""
        return self.emit.cast(self.emit("Gather", lengths, [1, 0, 1, 0]), FLOAT)

    def _ceiling(self, dividend: str, divisor: Operand) -> str:
        return self.emit("Div", self.emit("Add", dividend, self.emit("Sub", divisor, [1])), divisor)


def _least_score(calibration: Calibration) -> float:
    """The network's score whose probability is the cut."""
    if calibration.cut == 1:
        return 1.0
    cut = max(calibration.cut, LEAST_PROBABILITY)
    logit = (math.log(cut / (1 - cut)) - calibration.offset) / calibration.scale
    return float(sigmoid(np.array(max(logit, search.LEAST_LOGIT))))


def _float(values: float | list[float] | Array) -> Array:
    return np.array(values, FLOAT)
