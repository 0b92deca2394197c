"""The run's `predictions.csv`: every sample's split, truth and prediction."""

import csv
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from striate import data, tasks
from striate.graph import Array
from striate.tasks.task import Columns
from striate.text import spreadsheet_cell
from striate.training.part import Part


class SampleTable:
    """It lists each sample once, in the order of the data, whatever the order in which they are added."""

    def __init__(self, task: tasks.Task, loaded: list[data.Loaded]) -> None:
        self._task = task
        self._has_groups = any(split.scored_groups is not None for split in loaded)
        self._has_spans = any(_lists_windows(split) for split in loaded)
        self._headings: list[str] = []
        self._lines = {split: np.full(len(split), "", object) for split in loaded}
        self._comparisons: dict[data.Loaded, dict[str, Array]] = {split: {} for split in loaded}

    def unlisted(self, part: Part) -> Part:
        loaded, is_listed = part.loaded, self._lines[part.loaded] != ""
        if loaded.has_pooled_scores:  # one window stands for its file
            is_listed = np.isin(loaded.kept, loaded.kept[is_listed])
        return part.take(~is_listed[part.rows])

    def add(self, split: str, part: Part, predictions: Array | None) -> None:
        """Without predictions, the task's cells stay empty."""
        loaded = part.loaded
        if loaded.names is None:
            names = (loaded.kept[part.rows] + 1).tolist()
        else:
            names = [loaded.name(row) for row in part.rows.tolist()]
        columns = {"input": names, "split": [split] * len(part)}
        if self._has_spans:
            spans, blanks = part.spans if _lists_windows(loaded) else None, [""] * len(part)
            columns["start"] = blanks if spans is None else spans.start.tolist()
            columns["end"] = blanks if spans is None else spans.end.tolist()
        if self._has_groups:
            columns["group"] = [""] * len(part) if part.groups is None else part.groups.tolist()
        if predictions is None:
            comparison: Columns = {heading: [""] * len(part) for heading in self._headings[len(columns) :]}
        else:
            comparison = self._task.comparison(part.truth, predictions)
        if _lists_windows(loaded):
            for heading, cells in comparison.items():
                kept = self._comparisons[loaded].setdefault(heading, np.empty(len(loaded), object))
                kept[part.rows] = cells
        columns |= comparison
        self._headings = list(columns)
        self._lines[loaded][part.rows] = _csv_lines(zip(*map(_as_cells, columns.values()), strict=True))

    def comparison(self, part: Part) -> Columns:
        """The truth and the prediction of windows that were added. It is empty for other samples."""
        return {
            heading: cells[part.rows].tolist() for heading, cells in self._comparisons[part.loaded].items()
        }

    def text(self) -> str:
        lines = _csv_lines([_as_cells(self._headings)])
        blanks = [""] * (len(self._headings) - 2)
        for loaded, listed in self._lines.items():
            skipped = [[sample.name, "skipped", *blanks] for sample in loaded.skipped]
            lines += [*filter(None, listed), *_csv_lines(map(_as_cells, skipped))]
        return "".join(lines)


def _lists_windows(loaded: data.Loaded) -> bool:
    return loaded.spans is not None and not loaded.has_pooled_scores


def _as_cells(values: list[Any]) -> list[Any]:
    """Numbers stay as they are, and each different text is made safe for a spreadsheet once."""
    if isinstance(values[0], int | float):
        return values
    safe = {value: spreadsheet_cell(value) for value in set(values)}
    return [safe[value] for value in values]


def _csv_lines(rows: Iterable[Iterable[Any]]) -> list[str]:
    """One text for each row, since the writer calls `write` once a row."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n").writerows(rows)
    return lines
