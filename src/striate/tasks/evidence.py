"""Whether a column of labels holds classes, tags or numbers. It may fit several tasks, so all ask here."""

import re
from collections import Counter
from enum import Enum, auto

import numpy as np

from striate.graph import Array
from striate.tasks.task import Labels

SEPARATORS = (";", "|", ",", " & ", " and ", "+", "/", " ")  # of the tags in a cell, least ambiguous first
_OFTEN_IN_A_NAME = (" & ", " and ", "+", "/")  # as in `salt and pepper`, `CD4+` and `T-shirt/top`
_NEVER_IN_A_NAME = (";", "|")
_FEW = 12  # so few different numbers, each of them repeated, are codes or grades
_MANY = 20  # more different numbers than this, hardly repeated, are measurements
_USED_CODES = 0.9  # a sample of a coded set may lack a few of the codes
_SMOOTH = 0.6  # the correlation between the counts of neighbouring numbers that a histogram shows
_CLASS_WORDS = re.compile(r"label|class|categor|digit|code|type|kind|species|(?<![a-z])id(?![a-z])")
_VAGUE_HEADINGS = ("y", "target", "targets", "y_train", "train_y")
_LINKING_WORDS = {"to", "of", "on", "in", "over", "under", "then", "vs"}  # a phrase's order matters
_QUANTITY_WORDS = {
    "age", "amount", "area", "cost", "count", "depth", "distance", "dose", "duration", "height", "length",
    "mass", "n", "num", "number", "percent", "price", "quantity", "rate", "speed", "temperature", "total",
    "volume", "weight", "width", "year", "yield",
}  # fmt: skip
_PLURAL = re.compile(r"[a-z]+[^isu]s")  # as in `cells` or `days`, which are counted; not `diagnosis`


class Reading(Enum):
    CLASSES = auto()
    TAGS = auto()
    NUMBERS = auto()


def readings(labels: Labels) -> set[Reading]:
    """What the labels could mean: one thing if they leave no real doubt."""
    values = labels.values
    if labels.kind is not None:
        return {Reading.CLASSES if labels.kind == "classes" else Reading.NUMBERS}
    if values.ndim == 2:
        return {Reading.TAGS if np.isin(values, (0, 1)).all() else Reading.NUMBERS}
    if holds_tuples(values):
        return {Reading.TAGS}
    heading = " ".join(labels.columns).casefold()
    plain = np.array(values.tolist()) if values.dtype == object else values
    if plain.dtype.kind in "iuf":
        return _readings_of_numbers(plain, heading)
    return _readings_of_text(set(map(str, plain.tolist())), heading)


def holds_tuples(values: Array) -> bool:
    return values.dtype == object and len(values) > 0 and isinstance(values[0], tuple)


def _readings_of_numbers(values: Array, heading: str) -> set[Reading]:
    either = {Reading.CLASSES, Reading.NUMBERS}
    distinct, counts = np.unique(values, return_counts=True)
    are_repeated = len(values) >= 2 * len(distinct)
    if (distinct != np.round(distinct)).any():
        return either if len(distinct) <= _FEW and are_repeated else {Reading.NUMBERS}
    if len(distinct) <= 2:
        return {Reading.CLASSES}

    span = float(distinct[-1]) - float(distinct[0]) + 1
    are_codes = distinct[0] in (0, 1) and len(distinct) >= _USED_CODES * span
    if _CLASS_WORDS.search(heading):
        if are_codes or (len(distinct) <= _MANY and are_repeated):
            return {Reading.CLASSES}
        return either
    if not are_codes and not are_repeated and len(distinct) > _MANY:
        return {Reading.NUMBERS}
    is_unnamed = heading in ("", *_VAGUE_HEADINGS)
    words = [] if is_unnamed else re.findall("[a-z]+", heading)
    if any(word in _QUANTITY_WORDS or _PLURAL.fullmatch(word) for word in words):
        return either
    if len(distinct) <= _FEW and are_repeated:
        return {Reading.CLASSES}
    is_even = counts.min() == counts.max()
    if are_codes and is_unnamed and (is_even or (are_repeated and not _is_smooth(counts))):
        return {Reading.CLASSES}
    return either


def _is_smooth(counts: Array) -> bool:
    """Whether neighbouring numbers are about as common as each other, as a quantity's are and codes' not."""
    deviations = counts - counts.mean()
    return bool(deviations[1:] @ deviations[:-1] > _SMOOTH * (deviations @ deviations))


def _readings_of_text(cells: set[str], heading: str) -> set[Reading]:
    if "" in cells:
        return {Reading.TAGS}  # only a column of tags is read with empty cells
    separator = separator_of(cells)
    combinations = [parts for cell in cells if len(parts := split_tags(cell, separator)) > 1]
    uses = Counter(part for cell in cells for part in split_tags(cell, separator))
    if combinations and heading == "tags":
        return {Reading.TAGS}
    if not combinations or max(uses.values()) == 1:
        return {Reading.CLASSES}
    made_of_labels = [parts for parts in combinations if cells.issuperset(parts)]
    is_respelled = len({frozenset(parts) for parts in combinations}) < len(combinations)
    lengths = {len(split_tags(cell, separator)) for cell in cells}
    outnumber_their_words = len(cells) > len(uses) and len(lengths) > 1
    if separator in _NEVER_IN_A_NAME or outnumber_their_words or 2 * len(made_of_labels) > len(combinations):
        # `pine`, `apple` and `pine apple` among many plain names are no reason to be sure.
        is_an_exception = separator == " " and len(combinations) == 1 and len(cells) > _FEW
        return {Reading.CLASSES, Reading.TAGS} if is_an_exception else {Reading.TAGS}
    if is_respelled and not _LINKING_WORDS.intersection(uses):
        return {Reading.TAGS} if len(cells) > len(uses) else {Reading.CLASSES, Reading.TAGS}
    return {Reading.CLASSES}


def separator_of(cells: set[str]) -> str:
    return next((mark for mark in SEPARATORS if _separates(mark, cells)), SEPARATORS[0])


def _separates(mark: str, cells: set[str]) -> bool:
    """A mark that names often hold must mostly stand beside labels that also occur alone."""
    marked = [split_tags(cell, mark) for cell in cells if mark in cell]
    if mark not in _OFTEN_IN_A_NAME:
        return bool(marked)
    return 2 * sum(len(parts) > 1 and not cells.isdisjoint(parts) for parts in marked) > len(marked)


def split_tags(cell: str, separator: str) -> list[str]:
    """The different tags in a cell. It may also be a list as Python or JSON writes one."""
    is_list = cell.startswith("[") and cell.endswith("]")
    parts = (part.strip("'\" ") for part in cell[1:-1].split(",")) if is_list else cell.split(separator)
    return list(dict.fromkeys(tag for part in parts if (tag := part.strip())))
