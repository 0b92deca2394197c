"""What a cell of text holds: a number, a gap, or a yes or a no."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from striate.data.labels import whole_number
from striate.data.samples import Array
from striate.errors import StriateError

SWAPPED_MARKS = str.maketrans(",.", ".,")

_MISSING = {"", "?", "na", "nan", "n/a", "#n/a", "null", "none"}
_FLAG_WORDS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "n": 0, "y": 1, "x": 1}
_FEWEST_STEPS = 20
_NUMBER_LIKE = re.compile(r"\(?[-+]?[$€£]?([.,]?\d[\d., ']*(e[-+]?\d+)?|inf|infinity)[-)%]?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")


def is_number(cell: str) -> bool:
    """Whether the cell is meant as a number, in a form that `numbers` may refuse, or marks a missing one."""
    return _NUMBER_LIKE.fullmatch(cell if cell.isascii() else plain(cell)) is not None or is_missing(cell)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def flag(cell: str) -> int | None:
    """1 for a yes and 0 for a no, or -1, which CelebA writes for no. None for anything else."""
    word = plain(cell).lower()
    value = _FLAG_WORDS.get(word, whole_number(word.replace(",", ".")))
    return value if value in (-1, 0, 1) else None


def are_flags(cells: Iterable[str]) -> bool:
    """Where only the yeses are written, an empty cell is a no."""
    distinct = set(cells)
    found = set(map(flag, distinct - {""}))
    return found == {1} if "" in distinct else found <= {0, 1} or found <= {-1, 1}


def rises(cells: Sequence[str]) -> bool:
    """Whether these are numbers that rise throughout, as a clock's do, and too many to do so by chance."""
    try:
        return len(cells) >= _FEWEST_STEPS and all(
            before < after for before, after in pairwise(map(float, cells))
        )
    except ValueError:
        return False


def could_be_thousands(cell: str) -> bool:
    """`1,234` and `1.234` are each a thousand and more in one country, and a little over 1 in another."""
    return _GROUPED.fullmatch(cell.strip()) is not None


def plain(cell: str) -> str:
    """With ASCII's digits, signs and spaces in place of their typographic forms."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def numbers(cells: Sequence[str], line: int, decimal: str = ".") -> Array:
    """With NaN for what is missing."""
    if decimal == ".":
        try:
            return np.array(cells, np.float64)
        except ValueError:
            pass
    return np.array([number(cell, line, decimal) for cell in cells], np.float64)


def number(cell: str, line: int, decimal: str = ".") -> float:
    if is_missing(cell):
        return np.nan
    try:
        return float(plain(cell).translate(SWAPPED_MARKS) if decimal == "," else plain(cell))
    except ValueError:
        raise StriateError(
            f"line {line}: {cell.strip()[:40]!r} is not a plain number such as -1234{decimal}5"
        ) from None
