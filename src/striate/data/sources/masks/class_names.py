"""The names of the classes, where a file beside the masks gives them."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np

from striate.data.formats.masks import COLOUR, packed
from striate.data.labels import whole_number
from striate.data.samples import naming_errors
from striate.data.sources.folders import Entry
from striate.errors import StriateError
from striate.text import excerpt

_MOST_BYTES = 1 << 24
_COLOURS = ("r", "g", "b"), ("red", "green", "blue")
_TABLES = ("class_dict.csv", "_classes.csv", "classes.csv", "class_dict_seg.csv", "label_class_dict.csv")


def read_class_names(root: Path, files: list[Entry]) -> tuple[tuple[int, str], ...]:
    """By their codes: from the Decathlon's `dataset.json`, or from a table of colours or of values."""
    for entry in sorted(files, key=len):
        name = entry[-1].lower()
        if name != "dataset.json" and name not in _TABLES:
            continue
        with naming_errors(entry[-1]):
            path = root.joinpath(*entry)
            if path.stat().st_size > _MOST_BYTES:
                raise StriateError("it is larger than the limit of 16 MiB")
            try:
                names = _of_decathlon(path) if name == "dataset.json" else _of_table(path)
            except (AttributeError, RecursionError, TypeError, json.JSONDecodeError, csv.Error) as error:
                raise StriateError(f"it is damaged ({excerpt(error)})") from None
        if names:
            return tuple(sorted(names.items()))
    return ()


def _of_decathlon(path: Path) -> dict[int, str]:
    """The Decathlon has `"1": "liver"`, and nnU-Net has `"liver": 1`."""
    labels = json.loads(path.read_bytes()).get("labels") or {}
    pairs = [(value, key) if isinstance(value, int) else (key, value) for key, value in labels.items()]
    return {code: str(name) for text, name in pairs if (code := _code(str(text))) is not None}


def _of_table(path: Path) -> dict[int, str]:
    """Each row has a name, and either a value or red, green and blue. Any other row is a heading."""
    text = path.read_text("utf-8-sig")
    if "\0" in text:
        raise StriateError("the text is not UTF-8; save it with that encoding")
    names, colour_columns = {}, None
    for row in csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.count)):
        cells = [cell.strip() for cell in row]
        colour_columns = colour_columns or _colour_columns(cells)
        words = [cell for cell in cells if cell and _code(cell) is None]
        if colour_columns:
            cells = [cells[column] for column in colour_columns if column < len(cells)]
        numbers = [code for code in map(_code, cells) if code is not None]
        if words and len(numbers) == len(_COLOURS[0]):
            names[int(packed(np.array(numbers)))] = words[0]
        elif words and len(numbers) == 1 and not colour_columns:
            names[numbers[0]] = words[0]
    return names


def _colour_columns(cells: list[str]) -> list[int] | None:
    """Those of red, green and blue, if this row is a header that names them."""
    names = [cell.lower() for cell in cells]
    return next((list(map(names.index, each)) for each in _COLOURS if set(each) <= set(names)), None)


def _code(cell: str) -> int | None:
    number = whole_number(re.sub(r"^0+(?=\d)", "", cell))  # some tables pad their numbers, as in 064
    return number if number is not None and 0 <= number < COLOUR else None
