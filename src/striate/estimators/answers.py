"""A model's answer for each sample or window, with its place: what `striate predict` prints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from striate import data
from striate.data.schema import NO_GROUPS
from striate.data.windows.planning import hop_steps
from striate.errors import StriateError
from striate.graph import Array
from striate.inference import are_finite
from striate.predictor import Predictor

_OVERFLOW = "its values overflow the network"
_SAME_LENGTH = 0.01  # a window's length is shown, and so typed, to three figures


class Answer(NamedTuple):
    place: dict[str, Any]  # `input`; and of a window its `start`, its `end` and any `group`
    title: str  # for a message
    prediction: Any  # None if there is a problem
    problem: str | None = None


def records(predictor: Predictor, block: list[Answer], predictions: Array) -> list[dict[str, Any]]:
    """The objects of `striate predict --json`. `predictions` are those of the answers that have one."""
    task = predictor.task
    found, nothing = iter(task.records(predictions)), dict.fromkeys(task.record_keys)
    objects = []
    for answer in block:
        own = {**nothing, "error": answer.problem} if answer.problem else next(found)
        objects.append(answer.place | own)
    return objects


def predictions_of(predictor: Predictor, block: list[Answer]) -> Array:
    return predictor.task.stacked([each.prediction for each in block if not each.problem])


def is_of_logs(predictor: Predictor) -> bool:
    """Whether it answers for each window of a log. A model that tiles its samples takes a log whole."""
    is_tiled = isinstance(predictor.preprocessing, data.Tiling)
    return predictor.schema is not None and predictor.schema.is_log and not is_tiled


def place_headings(predictor: Predictor, *, by_window: bool) -> list[str]:
    if not by_window:
        return ["input"]
    schema = predictor.schema or data.Schema()
    has_groups = schema.is_log and schema.group not in (None, NO_GROUPS)
    return ["input", "start", "end", "group"] if has_groups else ["input", "start", "end"]


def for_windows(predictor: Predictor, window: float | None, hop: float | None) -> Predictor:
    """The predictor that answers for each window of sound or video, `hop` seconds apart."""
    if is_of_logs(predictor):  # those are cut as they are read
        return predictor
    preprocessing = predictor.preprocessing
    if preprocessing.rate is None:
        raise StriateError("only a model of logs, sound or video can answer for each window")
    length, seconds = preprocessing.shape[0], preprocessing.shape[0] / preprocessing.rate
    if window is not None and abs(window / seconds - 1) > _SAME_LENGTH:
        raise StriateError(f"the model takes windows of {seconds:.3g} s, which --window cannot change")
    steps = preprocessing.hop if hop is None else hop_steps(hop, preprocessing.rate, length)
    longest_clip = length if preprocessing.longest_clip else None
    return replace(predictor, preprocessing=replace(preprocessing, hop=steps, longest_clip=longest_clip))


def answers(predictor: Predictor, samples: data.Samples, *, by_window: bool) -> Iterator[list[Answer]]:
    """In order, a few at a time, so that they appear early and memory stays flat."""
    size = predictor.samples_at_once
    for start in range(0, len(samples), size):
        piece = samples.take(np.arange(start, min(start + size, len(samples))))
        loaded = predictor.load(piece, skip=True, in_windows=by_window)
        found = {
            row: [Answer(piece.place(row), piece.title(row), None, why)] for row, _, why in loaded.skipped
        }
        for place, prediction in _predictions(predictor, loaded, by_window=by_window):
            row = int(loaded.kept[place])
            where = piece.place(row)
            if by_window and loaded.spans is not None:
                where |= loaded.spans.place(place)
            problem = _OVERFLOW if prediction is None else None
            found.setdefault(row, []).append(Answer(where, piece.title(row), prediction, problem))
        yield [answer for row in sorted(found) for answer in found[row]]


def _predictions(
    predictor: Predictor, loaded: data.Loaded, *, by_window: bool
) -> Iterator[tuple[int, Array | None]]:
    """Each with its row among the loaded samples."""
    if by_window or loaded.spans is None:
        yield from enumerate(predictor.each_prediction(loaded.array))
        return
    rows, outputs = predictor.pooled_outputs(loaded)
    usable = are_finite(outputs)
    predictions = iter(predictor.task.activate(outputs[usable]))
    for row, is_finite in zip(rows.tolist(), usable.tolist(), strict=True):
        yield row, next(predictions) if is_finite else None
