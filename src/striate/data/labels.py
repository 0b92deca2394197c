"""Labels: checking them, reading them from text, and matching them to a model's classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.data.names import folded
from striate.data.samples import Array, is_masked
from striate.errors import ShapeError, StriateError
from striate.text import listed

_NUMBER = re.compile(r"[-+]?(?!0\d)\d{1,15}(\.\d*)?(e[-+]?\d{1,2})?", re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?(?!0\d)(\d{1,15}(\.\d*)?|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_LONGEST_LABEL = 255


def one_per_sample(values: ArrayLike, count: int, what: str) -> Array:
    """Labels or groups as a flat array. A column `(n, 1)` counts as flat."""
    _check_unmasked(values, what)
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        _check_present(np.asarray(values, object).ravel(), what)  # among words, NumPy spells NaN out
    if array.shape not in ((count,), (count, 1)):
        raise ShapeError(f"{count:,} samples need {count:,} {what}, but got shape {array.shape}")
    array = array.reshape(count)
    if array.dtype.kind in "fO":
        _check_present(array, what)
    if array.dtype.kind == "O" and len({isinstance(value, str) for value in array}) > 1:
        raise StriateError(f"the {what} mix text and numbers")
    return array


def as_labels(values: Any, count: int) -> Array:
    """A caller's labels in one of the forms of `Samples.labels`."""
    _check_unmasked(values, "labels")
    if hasattr(values, "toarray"):  # sparse, as scikit-learn's MultiLabelBinarizer may leave tags
        values = values.toarray()
    if not hasattr(values, "__array__") and isinstance(values, Iterable) and not isinstance(values, str):
        values = list(values)
        lengths = {len(each) for each in values if isinstance(each, list | tuple)}
        if len(lengths) > 1 or any(map(_is_collection_of_names, values)):
            values = np.fromiter(values, object, len(values))
    array = np.asarray(values)
    if array.dtype.kind == "O" and array.ndim == 1 and any(map(_is_collection, array)):
        return one_per_sample(as_tuples(array), count, "labels")
    if array.ndim != 2 or len(array) != count or array.shape[1] < 2:
        return one_per_sample(values, count, "labels")
    if array.dtype.kind == "U":
        return as_tuples(array.tolist())
    try:
        numbers = array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError):
        raise StriateError("several columns of labels must all hold numbers") from None
    if np.isnan(numbers).any():
        raise StriateError(f"the labels have no value for sample {np.isnan(numbers).any(1).argmax() + 1}")
    return numbers


def _check_present(values: Array, what: str) -> None:
    missing = [row for row, value in enumerate(values.tolist()) if value is None or value != value]
    if missing:
        raise StriateError(f"the {what} have no value for sample {missing[0] + 1}")


def _check_unmasked(values: Any, what: str) -> None:
    if is_masked(values):
        raise StriateError(f"the {what} have no value for sample {np.nonzero(values.mask)[0][0] + 1}")


def as_tuples(collections: Iterable[Any]) -> Array:
    """An array of objects, with each sample's labels as a sorted tuple of texts."""
    each = (labels if _is_collection(labels) else [labels] for labels in collections)
    return np.fromiter((tuple(sorted({str(label) for label in labels})) for labels in each), object)


def _is_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def _is_collection_of_names(value: Any) -> bool:
    """A list of numbers is a row of targets. A set, or a list that is empty or holds text, is of labels."""
    if isinstance(value, list | tuple):
        return not value or isinstance(value[0], str)
    return isinstance(value, set | frozenset)


def whole_number(text: str) -> int | None:
    """The value of `7`, `-1` or `7.0e+00`. Leading zeros, as in `007`, make a name and not a number."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text) and float(text).is_integer() and abs(float(text)) < 2**53:
        return int(float(text))
    return None


def from_text(cells: Sequence[str]) -> Array:
    """Integers if all the labels are whole numbers, floats if all are numbers, and otherwise text."""
    numbers = {cell: whole_number(cell) for cell in set(cells)}
    if max(map(len, numbers)) > _LONGEST_LABEL:
        raise StriateError(f"a label is longer than {_LONGEST_LABEL:,} characters")
    if None in numbers.values():
        if all(_DECIMAL.fullmatch(cell) for cell in numbers):
            return np.array(cells, np.float64)
        return np.array([unicodedata.normalize("NFC", cell) for cell in cells])
    return np.array([numbers[cell] for cell in cells], np.int64)


def respellings(labels: Iterable[str]) -> dict[str, str]:
    """For each label that is another but for letter case or a full stop, the commoner spelling."""
    usual: dict[str, str] = {}
    counts = Counter(labels)
    for label, _ in counts.most_common():
        usual.setdefault(_name(label), label)
    return {label: usual[_name(label)] for label in counts if usual[_name(label)] != label}


def encode(labels: ArrayLike, classes: ArrayLike, *, unknown: int | None = None) -> Array:
    """Return each label's position among `classes`, as the integers that a loss takes.

    Labels match by name, so the folder `"1"` is the class 1. A label that is not among the classes gets the
    number `unknown` if that is given, and otherwise raises a `StriateError`.
    """
    known = np.asarray(classes).tolist()
    positions = {_name(value): position for position, value in enumerate(known)}
    # "1" and "1.0" may both be classes.
    positions |= {str(value): position for position, value in enumerate(known)}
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
    if len(name) <= 2:  # `a` and `A`, or `Aa` and `AA`, are classes of their own
        return name
    return folded(name).removesuffix(".")
