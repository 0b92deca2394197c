"""How Striate words things for people: users' text made safe, plurals, lists, percentages and durations."""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

# ASCII's and Latin-1's controls, Unicode's line breaks and direction overrides, and undecodable bytes.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NUMBERS = re.compile(rf"(?:{_NUMBER.pattern},)*+")
_FORMULA_SIGNS = ("=", "+", "-", "@")
_LONGEST_EXCERPT = 300
_LONGEST_NAME = 240


def printable(text: object) -> str:
    """The text with its control characters spelled out, so that a file's name cannot command a terminal."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def excerpt(text: object) -> str:
    """The start of a file's own words, with a space for all that does not print, as a layer's name needs."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text)[:_LONGEST_EXCERPT])


def shortened(name: str) -> str:
    """A name that is too long to be read loses its middle."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[-half:]}"


def spreadsheet_cell(value: object) -> str:
    """The value as a CSV cell that a spreadsheet will not run as a formula.

    CSV can quote a newline, so that one control character stays, and a file's name still opens the file.
    """
    text = str(value)
    if _NUMBER.fullmatch(text):
        return text
    text = "\n".join(map(printable, text.split("\n")))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text


def spreadsheet_line(cells: list[str]) -> str:
    """Such cells with commas between them. Numbers alone, of which there may be thousands, need no quotes."""
    line = ",".join(cells)
    if not line or (_NUMBERS.fullmatch(line + ",") and line.count(",") == len(cells) - 1):
        return line
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerow(map(spreadsheet_cell, cells))
    return written.getvalue().removesuffix("\n")


def json_text(document: Any) -> str:
    """Valid JSON, which has no word for NaN or infinity: those become null."""
    try:
        return json.dumps(document, allow_nan=False)
    except ValueError:  # rare, and the search takes longer than the writing
        return json.dumps(_finite(document))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def short_path(name: str) -> str:
    """A path from the top of the user's disk is cut to its last two parts. Any other name stays as it is."""
    path = PurePath(name)
    return "/".join(path.parts[1:][-2:]) if path.is_absolute() else name


def sentence(text: str) -> str:
    """With a capital first, and the rest as it is. A name such as mAP keeps its small letter."""
    return text if text[1:2].isupper() else text[:1].upper() + text[1:]


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 sample`, `2,000 samples`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    shown = ", ".join(map(shortened, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def percent(fraction: float, decimals: int = 1) -> str:
    return "n/a" if math.isnan(fraction) else f"{fraction:.{decimals}%}"


def decimal(value: float) -> str:
    """To three places, as suits a figure near 1."""
    return "n/a" if math.isnan(value) else f"{value:.3f}"


def number(value: float) -> str:
    """To four figures, or to the unit where that says more: `0.01234`, `12.35`, `123,457`."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def duration(seconds: float) -> str:
    """To about two figures."""
    if seconds < 1:
        return f"{seconds:.2f} s"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    minutes = seconds / 60
    return f"{minutes:.0f} min" if minutes < 100 else f"{minutes / 60:.1f} h"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
