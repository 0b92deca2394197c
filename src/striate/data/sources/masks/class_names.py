"""The names of the classes, where a file beside the masks gives them."""

import csv
import json
from pathlib import Path

import numpy as np

from striate.data.formats.masks import COLOUR, packed
from striate.data.samples import naming_errors
from striate.data.sources.folders import Entry
from striate.errors import StriateError
from striate.text import excerpt

_MOST_BYTES = 1 << 24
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


def _is_code(text: str) -> bool:
    return text.isdecimal() and len(text) <= len(str(COLOUR))


def _of_decathlon(path: Path) -> dict[int, str]:
    """The Decathlon has `"1": "liver"`, and nnU-Net has `"liver": 1`."""
    labels = json.loads(path.read_bytes()).get("labels") or {}
    pairs = [(value, key) if isinstance(value, int) else (key, value) for key, value in labels.items()]
    return {int(code): str(name) for code, name in pairs if _is_code(str(code))}


def _of_table(path: Path) -> dict[int, str]:
    """Each row has a name, and either a value or red, green and blue. Any other row is a heading."""
    names, text = {}, path.read_text("utf-8-sig")
    if "\0" in text:
        raise StriateError("the text is not UTF-8; save it with that encoding")
    for row in csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count)):
        cells = [cell.strip() for cell in row if cell.strip()]
        numbers = [int(cell) for cell in cells if _is_code(cell)]
        if len(cells) == len(numbers) + 1 and len(numbers) in (1, 3):
            code = numbers[0] if len(numbers) == 1 else int(packed(np.array(numbers)))
            names[code] = next(cell for cell in cells if not _is_code(cell))
    return names
