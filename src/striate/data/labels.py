"""Labels: checking them, reading them from text, and matching them to a model's classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.data.names import folded
from striate.data.samples import Array
from striate.errors import ShapeError, StriateError
from striate.text import listed

_NUMBER = re.compile(r"[-+]?(?!0\d)\d{1,15}(\.\d*)?(e[-+]?\d{1,2})?", re.IGNORECASE)
_LONGEST_LABEL = 255


def one_per_sample(values: ArrayLike, count: int, what: str) -> Array:
    """Labels or groups as a flat array. A column `(n, 1)` counts as flat."""
    array = np.asarray(values)
    if array.shape not in ((count,), (count, 1)):
        advice = "; for one-hot labels pass their argmax" if array.ndim == 2 and len(array) == count else ""
        raise ShapeError(f"{count:,} samples need {count:,} {what}, but got shape {array.shape}{advice}")
    array = array.reshape(count)
    if array.dtype.kind in "fO":
        missing = [row for row, value in enumerate(array.tolist()) if value is None or value != value]
        if missing:
            raise StriateError(f"the {what} have no value for sample {missing[0] + 1}")
    if array.dtype.kind == "O" and len({isinstance(value, str) for value in array}) > 1:
        raise StriateError(f"the {what} mix text and numbers")
    return array


def as_labels(values: ArrayLike, count: int) -> Array:
    labels = one_per_sample(values, count, "labels")
    if labels.dtype.kind == "f":
        odd = labels[~np.isfinite(labels) | (labels != np.round(labels))]
        if len(odd):
            raise StriateError(f"labels name classes, but these are continuous values such as {odd[0]}")
    return labels


def whole_number(text: str) -> int | None:
    """The value of `7`, `-1` or `7.0e+00`. Leading zeros, as in `007`, make a name and not a number."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text) and float(text).is_integer() and abs(float(text)) < 2**53:
        return int(float(text))
    return None


def from_text(cells: Sequence[str]) -> Array:
    """Integers if all the labels are whole numbers, and otherwise text."""
    numbers = {cell: whole_number(cell) for cell in set(cells)}
    if max(map(len, numbers)) > _LONGEST_LABEL:
        raise StriateError(f"a label is longer than {_LONGEST_LABEL:,} characters")
    if None in numbers.values():
        return np.array([unicodedata.normalize("NFC", cell) for cell in cells])
    return np.array([numbers[cell] for cell in cells], np.int64)


def respellings(labels: Iterable[str]) -> dict[str, str]:
    """For each label that is another but for letter case, the commoner spelling."""
    usual: dict[str, str] = {}
    counts = Counter(labels)
    for label, _ in counts.most_common():
        usual.setdefault(_name(label), label)
    return {label: usual[_name(label)] for label in counts if usual[_name(label)] != label}


def encode(labels: ArrayLike, classes: ArrayLike, *, unknown: int | None = None) -> Array:
    """Each label's position among `classes`, matched by name: the folder "1" is the class 1.

    A label that is no class gets `unknown` if that is given, and is an error otherwise.
    """
    known = np.asarray(classes).tolist()
    positions = {_name(value): position for position, value in enumerate(known)}
    positions |= {
        str(value): position for position, value in enumerate(known)
    }  # "1" and "1.0" may both exist
    distinct, inverse = np.unique(labels, return_inverse=True)
    found = [positions.get(str(value), positions.get(_name(value), unknown)) for value in distinct.tolist()]
    if None in found:
        strangers = [str(value) for value, position in zip(distinct, found, strict=True) if position is None]
        raise StriateError(
            f"unknown class {listed(strangers)}; the model's classes are {listed(list(map(str, known)), 12)}"
        )
    return np.array(found, np.int64)[inverse.reshape(-1)]


def _name(value: Any) -> str:
    number = int(value) if isinstance(value, bool) else whole_number(str(value))
    name = unicodedata.normalize("NFC", str(value if number is None else number))
    return folded(name) if len(name) > 2 else name  # `a` and `A`, or `Aa` and `AA`, are classes of their own
