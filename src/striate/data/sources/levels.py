"""Which level of folders names the classes, and which names groups such as patients."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from striate.data.names import GROUP_WORDS, folded, is_store, split_of, words
from striate.data.samples import Hints
from striate.data.schema import Schema
from striate.data.sources.folders import Entry
from striate.errors import StriateError
from striate.text import listed

FEWEST_GROUPS = 3  # folders; with fewer, half of the samples would be held out at a time

_PERSON = re.compile(rf"({'|'.join(GROUP_WORDS)}|sub|pat|pt|id|p|s)s?[\W_]*[a-z]?\d.*|patient[\W_].+")
_BATCH = re.compile(r"(batch|part|fold|run|day|site|hospital|center|centre|camera|plate)([\W_].+|\d+)|20\d\d")
_CLASS = re.compile(r"(class|label|category|grade|stage|type|digit)[\W_]*\w{0,3}|c\d+")
_VERDICTS = {"benign", "malignant", "positive", "negative", "pos", "neg", "normal", "abnormal", "healthy"}
_VIEWS = {"day", "night", "front", "back", "side", "top", "left", "right", "indoor", "outdoor", "near", "far"}
_VERSIONS = {"color", "colour", "grayscale", "segmented", "original", "augmented", "resized", "cropped"}
_LONG_NUMBER = re.compile(r"\d{4}")  # shorter numbers may well be classes


class Levels(NamedTuple):
    classes: int
    groups: int | None


def choose_levels(paths: list[Entry], hints: Hints) -> Levels:
    """`paths` holds the folders of each file. The first level that divides them names the classes, unless
    it holds patients or batches, and the same few names recur below those.
    """
    paths = sorted(set(paths))
    classes = _saved_level(paths, hints.schema) if hints.schema else None
    if classes is None:
        classes = _numbered_level(paths, hints) if hints.labels else _likely_level(paths)
    if hints.schema and hints.schema.group_level is not None:
        groups = classes + hints.schema.group_level
        return Levels(classes, groups if groups >= 0 else None)
    return Levels(classes, _group_level(paths, classes))


def are_people(names: Iterable[str]) -> bool:
    """As `patient_07`, `sub-01` and `p12` are."""
    return all(_PERSON.fullmatch(name.lower()) for name in names)


def _saved_level(paths: list[Entry], schema: Schema) -> int | None:
    """The level with the most folders that are named like the training data's classes."""
    known = set(map(folded, schema.class_folders))
    matches = Counter(level for path in paths for level, name in enumerate(path) if folded(name) in known)
    return max(matches, key=lambda level: (matches[level], level == schema.class_level), default=None)


def _numbered_level(paths: list[Entry], hints: Hints) -> int:
    wanted = hints.labels[0]
    if not wanted.isdecimal():
        if hints.schema:  # the model was trained on a table
            return _likely_level(paths)
        raise StriateError(f"--label (label=) names a table's column, but this data has no {wanted!r}")
    level = (_first_dividing_level(paths) or 0) + int(wanted) - 1
    if not 0 <= level < max(map(len, paths)):
        raise StriateError(f"--label {wanted} names a level of folders that this data lacks")
    return level


def _likely_level(paths: list[Entry]) -> int:
    level = _first_dividing_level(paths)
    if level is None:  # a single class
        return max((n for n, name in enumerate(paths[0]) if not is_store(name)), default=0)
    while (below := _recurring_level(paths, level)) is not None:
        if not _holds_groups(_names(paths, level), _names(paths, below)):
            break
        level = below
    return level


def _names(paths: list[Entry], level: int) -> set[str]:
    return {path[level] for path in paths if len(path) > level}


def _first_dividing_level(paths: list[Entry]) -> int | None:
    levels = range(max(map(len, paths)))
    return next((level for level in levels if len(_names(paths, level)) > 1), None)


def _recurring_level(paths: list[Entry], level: int) -> int | None:
    """The first level below this one with several names, if the same ones are found in several folders."""
    for below in range(level + 1, min(map(len, paths))):
        names = _names(paths, below)
        if len(names) > 1 and not all(map(is_store, names)):
            return below if len(names) < len({(path[level], path[below]) for path in paths}) else None
    return None


def _holds_groups(upper: set[str], lower: set[str]) -> bool:
    """Whether the upper folders are groups, and the lower ones classes, and not the other way round."""
    if _are_classes(upper) or are_people(lower) or _are_batches(lower) or _all_in(lower, _VIEWS | _VERSIONS):
        return False
    if _are_classes(lower) or are_people(upper) or _are_batches(upper) or _all_in(upper, _VIEWS):
        return True
    if _are_ids(upper, lower):
        return True
    may_be_splits = any(map(split_of, upper))  # as `train` and `external` are
    if len(upper) < 2 * len(lower) and not _all_in(upper, _VERSIONS) and not may_be_splits:
        return False
    raise StriateError(
        f"the classes could be the folders {listed(sorted(upper), 3)}, or {listed(sorted(lower), 3)} within "
        "them; choose the level with --label 1 or --label 2 (label=)"
    )


def _are_ids(upper: set[str], lower: set[str]) -> bool:
    """Many numbered folders that each hold the same few names. The ten digits may be classes."""
    if len(upper) <= len(lower) or not are_numbered(upper) or upper == set(string.digits):
        return False
    return not are_numbered(lower) or all(map(_LONG_NUMBER.search, upper))


def are_numbered(names: Iterable[str]) -> bool:
    """Whether the names differ only in their numbers."""
    return len({re.sub(r"\d+", "0", name) for name in names}) == 1


def _all_in(names: set[str], known: set[str]) -> bool:
    return all(name.lower() in known for name in names)


def _are_classes(names: set[str]) -> bool:
    has_verdicts = any(_VERDICTS.intersection(words(name)) for name in names)
    return has_verdicts or all(_CLASS.fullmatch(name.lower()) for name in names)


def _are_batches(names: set[str]) -> bool:
    return all(_BATCH.fullmatch(name.lower()) for name in names)


def _group_level(paths: list[Entry], classes: int) -> int | None:
    """A level of people, wherever it is; or else the first other level that divides a class."""
    others = [level for level in range(max(map(len, paths))) if level != classes]
    for level in others:
        if len(names := _names(paths, level)) > 1 and are_people(names):
            return level
    for level in others:
        names_by_class = defaultdict(set)
        for path in paths:
            if len(path) > max(level, classes):
                names_by_class[path[classes]].add(path[level])
        if any(len(names) > 1 for names in names_by_class.values()):
            return level
    return None
