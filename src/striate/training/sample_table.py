"""The run's `predictions.csv`: every sample's split, truth and prediction."""

from typing import Any

import numpy as np

from striate import data, tasks
from striate.graph import Array
from striate.text import spreadsheet_cell
from striate.training.part import Part


class SampleTable:
    """It lists each sample once, in the order of the data, whatever the order in which they are added."""

    def __init__(self, task: tasks.Task, loaded: list[data.Loaded]) -> None:
        self._task = task
        self._has_groups = any(split.groups is not None for split in loaded)
        self._headings: list[str] = []
        self._lines = {split: np.full(len(split), "", object) for split in loaded}

    def unlisted(self, part: Part) -> Part:
        return part.take(self._lines[part.loaded][part.rows] == "")

    def add(self, split: str, part: Part, predictions: Array) -> None:
        loaded = part.loaded
        if loaded.names is None:
            names = (loaded.kept[part.rows] + 1).tolist()
        else:
            names = [loaded.name(row) for row in part.rows.tolist()]
        columns = {"input": names, "split": [split] * len(part)}
        if self._has_groups:
            columns["group"] = [""] * len(part) if part.groups is None else part.groups.tolist()
        columns |= self._task.comparison(part.truth, predictions)
        self._headings = list(columns)
        rows = zip(*map(_as_cells, columns.values()), strict=True)
        self._lines[loaded][part.rows] = [",".join(cells) for cells in rows]

    def text(self) -> str:
        lines = [",".join(_as_cells(self._headings))]
        blanks = "," * (len(self._headings) - 2)
        for loaded, listed in self._lines.items():
            lines += listed.tolist()
            lines += [f"{_as_cell(sample.name)},skipped{blanks}" for sample in loaded.skipped]
        return "\n".join(lines) + "\n"


def _as_cells(column: list[Any]) -> list[str]:
    """Column by column, this is several times faster than `csv`: each different text is looked at once."""
    if isinstance(column[0], int | float):
        return list(map(str, column))
    cells = {text: _as_cell(text) for text in set(column)}
    return [cells[text] for text in column]


def _as_cell(text: Any) -> str:
    safe = spreadsheet_cell(text)  # which holds no line break
    return '"{}"'.format(safe.replace('"', '""')) if "," in safe or '"' in safe else safe
