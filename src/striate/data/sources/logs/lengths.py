"""The length of a log's windows."""

import math

import numpy as np

from striate.data.samples import Hints
from striate.data.schema import LONGEST_HOP, Schema
from striate.data.sources.logs import labelling, recordings
from striate.data.sources.logs.cutting import Piece
from striate.data.sources.logs.labelling import Labels
from striate.errors import StriateError

_SECONDS = 2.56  # two strides of a walk, or a few heartbeats
_FEWEST_STEPS, _UNTIMED_STEPS, _MOST_STEPS = 32, 128, 1024
SHORTEST_WINDOW = 8
_FEWEST_WINDOWS = 16  # end to end, in the training data
_SHORT_FILES = 0.1  # the share of files with one label each that may be shorter than the window
_GESTURE_WINDOWS = 4  # a labelled file that is shorter than so many is taken whole


def whole_rows(count: float | None, option: str) -> int | None:
    if count is None:
        return None
    if not (1 <= count <= LONGEST_HOP and count == int(count)):
        raise StriateError(f"a log's {option} is a whole number of rows up to {LONGEST_HOP:,}, not {count:g}")
    return int(count)


def saved_window(asked: int | None, hints: Hints) -> int | None:
    shape = hints.model_shape
    if shape and asked not in (None, shape[0]):
        raise StriateError(f"the model takes windows of {shape[0]:,} rows, which --window cannot change")
    return shape[0] if shape else None


def default_window(pieces: list[Piece], labels: Labels | None, schema: Schema) -> int:
    """About `_SECONDS`, as a power of two, and shorter where the labels or the gaps leave no room for it."""
    wanted = _UNTIMED_STEPS
    if seconds := recordings.in_seconds(schema.interval, schema.clock_unit):
        wanted = 2 ** round(math.log2(_SECONDS / seconds))
        wanted = min(max(wanted, _FEWEST_STEPS), _MOST_STEPS)
    lengths = np.array([len(piece.run) for piece in pieces])
    if are_labelled_whole(pieces) and labelling.typical(lengths) < _GESTURE_WINDOWS * wanted:
        return max(SHORTEST_WINDOW, int(np.quantile(lengths, _SHORT_FILES)))
    room = min(labelling.typical(lengths) // 2, lengths.sum() // _FEWEST_WINDOWS)
    if labels is not None and (longest := labels.longest_window()):
        room = min(room, longest)
    return int(min(wanted, 2 ** math.floor(math.log2(max(room, SHORTEST_WINDOW)))))


def are_labelled_whole(pieces: list[Piece]) -> bool:
    return pieces[0].recording.log.source.label is not None
