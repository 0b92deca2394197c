"""Recordings along their time line: the signal, and under it what was true and what the model answered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from striate.data import Spans
from striate.graph import Array
from striate.report.blocks import Lane, Mark, Strip, Timeline
from striate.report.charts import round_ticks

COLUMNS = 940  # across a strip, each one pixel wide
_MOST_STRIPS, _MOST_CHANNELS, _MOST_CURVES = 4, 6, 3
_COLOURS = 10  # those of the style sheet
_CHANNEL_HEIGHT, _BAND_HEIGHT, _CURVE_HEIGHT = 20, 14, 56
# The least span that is shown in each unit, and the unit's seconds
_TIME_UNITS = ((2 * 86400, 86400, "days"), (2 * 3600, 3600, "h"), (600, 60, "min"), (0, 1, "s"))
_TRUTH, _PREDICTION = "truth", "prediction"


class _View(NamedTuple):
    """What each column of pixels shows. Those between windows show nothing."""

    edges: Array  # of the columns, in time
    shown: Array  # the columns that lie in a window
    windows: Array  # for each of those, the window whose middle is nearest


def timeline(
    spans: Spans,
    name: Callable[[int], str],
    answers: Mapping[str, Sequence[Any]],
    channels: Sequence[str] = (),
    marked: int | None = None,
) -> Timeline:
    """`answers` has a cell for each window under each heading: floats make curves, and all else bands.

    `name` gives the name of a window's recording, and the `marked` window is framed.
    """
    chosen = _chosen(list(_pieces(spans)), answers, marked)
    bands = {heading: cells for heading, cells in answers.items() if not isinstance(cells[0], float)}
    curves = {heading: np.array(cells) for heading, cells in answers.items() if heading not in bands}
    words = sorted({str(cells[window]) for cells in bands.values() for piece in chosen for window in piece})
    colours = {word: place % _COLOURS for place, word in enumerate(words)}
    strips = []
    for piece in chosen:
        view = _view(spans, piece)
        lanes = [
            *_signal_lanes(spans, view, channels),
            *(_band_lane(heading, cells, view, colours) for heading, cells in bands.items()),
            *_curve_lanes(curves, view),
        ]
        title = f"{name(piece[0])}, {spans.describe(piece[0], piece[-1])}"
        frame = _frame(spans, view, marked) if marked is not None and marked in piece else None
        strips.append(Strip(title, lanes, _ticks(view, is_timed=spans.interval is not None), frame))
    return Timeline(strips, [(word or "none", colour) for word, colour in colours.items()], COLUMNS)


def _duration(spans: Spans) -> float:
    return spans.windows.length * (spans.interval or 1)


def _pieces(spans: Spans) -> Iterator[Array]:
    """Each recording's windows, parted at any gap that would squeeze them into a corner."""
    order = np.lexsort((spans.elapsed, spans.recording))
    for windows in np.split(order, 1 + np.flatnonzero(np.diff(spans.recording[order]))):
        waits = np.diff(spans.elapsed[windows])
        covered = np.minimum(waits, _duration(spans)).sum() + _duration(spans)
        yield from np.split(windows, 1 + np.flatnonzero(waits > covered))


def _chosen(pieces: list[Array], answers: Mapping[str, Sequence[Any]], marked: int | None) -> list[Array]:
    """The one with the marked window, the longest, and then those with the most wrong answers."""
    pieces = sorted(pieces, key=len, reverse=True)
    if marked is not None:
        pieces.sort(key=lambda piece: marked not in piece)
    longest, others = pieces[: _MOST_STRIPS // 2], pieces[_MOST_STRIPS // 2 :]
    if _TRUTH in answers and _PREDICTION in answers:
        is_wrong = np.array(answers[_TRUTH]) != np.array(answers[_PREDICTION])
        others.sort(key=lambda piece: -is_wrong[piece].sum())
    return [*longest, *others][:_MOST_STRIPS]


def _view(spans: Spans, piece: Array) -> _View:
    duration, starts = _duration(spans), spans.elapsed[piece]
    edges = np.linspace(starts[0], starts[-1] + duration, COLUMNS + 1)
    times, middles = (edges[:-1] + edges[1:]) / 2, starts + duration / 2
    nearest = np.searchsorted((middles[:-1] + middles[1:]) / 2, times)
    shown = np.flatnonzero(np.abs(times - middles[nearest]) <= (duration + edges[1] - edges[0]) / 2)
    return _View(edges, shown, piece[nearest[shown]])


def _signal_lanes(spans: Spans, view: _View, names: Sequence[str]) -> Iterator[Lane]:
    """Each column reaches from the least to the greatest of its steps. Video has no such picture."""
    windows = spans.windows
    if windows.steps.ndim > 2:
        return
    offsets = view.edges[np.c_[view.shown, view.shown + 1]] - spans.elapsed[view.windows, None]
    offsets = (offsets / (spans.interval or 1)).round().astype(int).clip(0, windows.length - 1)
    steps = [windows.steps[first : last + 1] for first, last in offsets + windows.starts[view.windows, None]]
    lows, highs = (np.array([reduce(each, axis=0) for each in steps], float) for reduce in (np.min, np.max))
    for channel in range(min(lows.shape[1], _MOST_CHANNELS)):
        limits = lows[:, channel].min(), highs[:, channel].max()
        tops, bottoms = (_heights(each[:, channel], limits, _CHANNEL_HEIGHT) for each in (highs, lows))
        strokes = zip(view.shown.tolist(), tops.tolist(), bottoms.tolist(), strict=True)
        path = "".join(f"M{x} {top}V{bottom + 1}" for x, top, bottom in strokes)
        yield Lane(names[channel] if channel < len(names) else "", _CHANNEL_HEIGHT, [Mark("signal", path)])


def _curve_lanes(curves: dict[str, Array], view: _View) -> Iterator[Lane]:
    """A quantity's truth and its prediction share a lane, and a scale that holds for every strip."""

    def quantity(heading: str) -> str:
        return heading.removeprefix(_TRUTH).removeprefix(_PREDICTION).strip()

    for name in list(dict.fromkeys(map(quantity, curves)))[:_MOST_CURVES]:
        own = {heading: values for heading, values in curves.items() if quantity(heading) == name}
        limits = min(map(np.nanmin, own.values())), max(map(np.nanmax, own.values()))
        marks = []
        for heading, values in own.items():
            heights = _heights(np.nan_to_num(values[view.windows], nan=limits[0]), limits, _CURVE_HEIGHT)
            moves = np.where(np.diff(view.shown, prepend=-2) > 1, "M", "L")
            path = "".join(f"{move}{x} {y}" for move, x, y in zip(moves, view.shown, heights, strict=True))
            marks.append(Mark("truth" if heading.startswith(_TRUTH) else "curve", path, heading))
        yield Lane(name or "value", _CURVE_HEIGHT, marks, f"{limits[0]:.3g} to {limits[1]:.3g}")


def _band_lane(heading: str, cells: Sequence[Any], view: _View, colours: dict[str, int]) -> Lane:
    words: list[str | None] = [None] * COLUMNS
    for column, window in zip(view.shown, view.windows, strict=True):
        words[column] = str(cells[window])
    runs = [(word, len(list(run))) for word, run in groupby(words)]
    edges = pairwise(np.cumsum([0, *(length for _, length in runs)]))
    marks = [
        Mark("band", f"M{left} 1H{right}V{_BAND_HEIGHT - 1}H{left}z", word, colours[word])
        for (word, _), (left, right) in zip(runs, edges, strict=True)
        if word is not None
    ]
    return Lane(heading, _BAND_HEIGHT, marks)


def _heights(values: Array, limits: tuple[float, float], height: int) -> Array:
    """In pixels from the top of a lane, with one to spare at each edge."""
    low, high = limits
    return np.asarray(1 + (height - 3) * (high - values) / (high - low or 1)).round().astype(int)


def _across(view: _View, times: Any) -> Array:
    return np.asarray(np.interp(times, view.edges[[0, -1]], [0, COLUMNS])).round(1)


def _frame(spans: Spans, view: _View, window: int) -> tuple[float, float]:
    left, right = _across(view, [spans.elapsed[window], spans.elapsed[window] + _duration(spans)]).tolist()
    return left, right


def _ticks(view: _View, *, is_timed: bool) -> list[tuple[float, str]]:
    first, last = view.edges[[0, -1]]
    size, unit = 1, "steps"
    if is_timed:
        size, unit = next((size, unit) for least, size, unit in _TIME_UNITS if last - first >= least)
    ticks = [tick for tick in round_ticks(first / size, last / size) if first <= tick * size <= last]
    return [(float(_across(view, tick * size)), f"{tick:,.10g} {unit}") for tick in ticks]
