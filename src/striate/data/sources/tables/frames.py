"""A pandas DataFrame as a table. Striate does not depend on pandas, and never imports it."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from striate.data.narrowing import narrowed
from striate.data.sources.tables.cells import numbers
from striate.data.sources.tables.table import HEAD_ROWS, Block, Table
from striate.errors import StriateError

_BLOCK_CELLS = 1 << 24
_HEAD_CELLS = 1 << 18


def is_frame(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


class FrameTable(Table):
    def __init__(self, frame: Any) -> None:
        if frame.empty:
            raise StriateError("there are no samples")
        self._frame = frame
        self.path = None
        self.notes = []
        self.header = [str(name).strip() for name in frame.columns]
        self.head = _as_text(frame.head(min(HEAD_ROWS, 1 + _HEAD_CELLS // frame.shape[1])))

    def decimal_mark(self, columns: Sequence[int]) -> str:
        return "."

    def blocks(self, text: Sequence[int], values: Sequence[int], decimal: str) -> Iterator[Block]:
        step = 1 + _BLOCK_CELLS // self.width
        for start in range(0, len(self._frame), step):
            part = self._frame.iloc[start : start + step]
            lines = list(range(start + 1, start + 1 + len(part)))
            cells = {column: [cell for (cell,) in _as_text(part.iloc[:, [column]])] for column in text}
            chosen = part.iloc[:, list(values)]
            if all(dtype.kind in "biuf" for dtype in chosen.dtypes):
                parsed = chosen.to_numpy(np.float64, na_value=np.nan)
            else:
                parsed = np.stack(list(map(numbers, _as_text(chosen), lines)))
            yield Block(lines, cells, narrowed(parsed), {})


def _as_text(frame: Any) -> list[list[str]]:
    cells = np.where(frame.isna().to_numpy(), "", frame.astype(object).to_numpy())
    return [[spelled(cell) for cell in row] for row in cells.tolist()]


def spelled(cell: Any) -> str:
    if isinstance(cell, list | tuple | set):
        return ";".join(sorted(map(str, cell)))
    return str(int(cell)) if isinstance(cell, bool | np.bool_) else str(cell).strip()
