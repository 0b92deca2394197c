"""What the readers of text files share: lines of bounded length, and numbers."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from striate.data.samples import Array
from striate.errors import StriateError

LONGEST_LINE = 1 << 24
_MISSING = {"", "?", "na", "nan", "n/a", "#n/a", "null", "none"}
_NUMBER_LIKE = re.compile(r"\(?[-+]?[$€£]?([.,]?\d[\d., ']*(e[-+]?\d+)?|inf|infinity)[-)%]?", re.IGNORECASE)


def lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise StriateError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
            yield line


def is_number(cell: str) -> bool:
    """Whether the cell is meant as a number, in a form that `numbers` may refuse, or marks a missing one."""
    return is_missing(cell) or _NUMBER_LIKE.fullmatch(_plain(cell)) is not None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def numbers(cells: Sequence[str], line: int) -> Array:
    """Float32, with NaN for what is missing."""
    with np.errstate(over="ignore"):
        try:
            return np.array(cells, np.float32)
        except ValueError:
            return np.array([_number(cell, line) for cell in cells], np.float32)


def _number(cell: str, line: int) -> float:
    try:
        return np.nan if is_missing(cell) else float(_plain(cell))
    except ValueError:
        raise StriateError(f"line {line}: {cell[:40]!r} is not a plain number such as -1234.5") from None
