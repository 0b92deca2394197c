"""Labels in the names of files that lie in no class folders, as in `cat.1.jpg` and `0_george_0.wav`.

A name's *parts* are what its dots, hyphens, underscores and spaces separate. Where the label lies is held as
a regular expression, whose first brackets match it in a name without its suffix.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from striate.data.names import is_media, is_store, valid_text
from striate.data.samples import Hints
from striate.data.sources.folders import stem
from striate.text import listed

_PART, _GAP = r"[^._ -]++", r"[._ -]++"
_WORDS_THEN_NUMBER = (
    r"([^\W\d_][^\W\d]+(?:[ -][^\W\d_]+)*?)[._ -]+\(?\d+\)?",  # cat.0, Abyssinian_12 and sea lion (3)
    r"([A-Za-z][a-z]{2,})\d+",  # cat1, but not a camera's GOPR0012
)
_CAMERA_WORDS = {"dsc", "dscn", "dscf", "pxl", "vid", "mov", "frame", "scan", "screenshot", "sample", "pic"}
_MOST_PARTS = 99
_EXAMPLES = 3


def label_pattern(files: Sequence[str], hints: Hints) -> str | None:
    """Where the label lies in these files' names: as a model or the user says, or where there is no doubt."""
    if hints.schema and hints.schema.label_pattern:
        return hints.schema.label_pattern
    names = _stems(files)
    if hints.labels and hints.labels[0].isdecimal() and all(map(is_media, files)):  # a log has columns
        # A test split's unlabelled `1.jpg` has a first part too, so the number of parts must fit as well.
        fewest = min(len(re.findall(_PART, name)) for name in names)
        return _whole_name(int(hints.labels[0]), max(fewest, 2))
    patterns = [*_WORDS_THEN_NUMBER, *_only_recurring_part(names)]
    return next((pattern for pattern in patterns if _are_classes(labels_in(files, pattern))), None)


def labels_in(files: Sequence[str], pattern: str | None) -> list[str]:
    """One for each file, or none at all unless every name fits the pattern."""
    matches = [re.fullmatch(pattern, name) for name in _stems(files)] if pattern else []
    labels = [match[1] for match in matches if match]
    return labels if len(labels) == len(files) else []


def part_pattern(number: int) -> str:
    """Matches a name up to the end of this part, counted from 1."""
    return f"^(?:{_PART}{_GAP}){{{min(max(number, 1), _MOST_PARTS) - 1}}}({_PART})"


def advice(paths: Sequence[str]) -> str | None:
    """How to take labels from these files' names, if any of their parts could be one."""
    if not paths or not all(map(is_media, paths)):
        return None
    parts = _recurring_parts(_stems([PurePath(path).name for path in paths]))
    if not parts:
        return None
    choices = [f"--label {number} ({listed(sorted(values), _EXAMPLES)})" for number, values in parts.items()]
    text = f"If a part of each file's name is its label, give {' or '.join(choices)}"
    if len(parts) > 1:
        text += "; --group takes such a number too, to keep each speaker or patient in one split"
    return text


def _stems(files: Sequence[str]) -> list[str]:
    return [valid_text(stem(file)) for file in files]


def _whole_name(number: int, parts: int) -> str:
    """Matches a name of at least so many parts."""
    return f"{part_pattern(number)}(?:{_GAP}{_PART}){{{max(parts - number, 0)},}}"


def _recurring_parts(names: list[str]) -> dict[int, set[str]]:
    """By number, the values of each part that is neither the same in all names nor different in most."""
    parts = map(set, zip(*(re.findall(_PART, name) for name in names), strict=False))
    return {number: values for number, values in enumerate(parts, 1) if 1 < len(values) <= len(names) / 2}


def _only_recurring_part(names: list[str]) -> list[str]:
    """Its pattern, if it is a word, as in `001_cat`. A number that recurs may as well be a patient's."""
    parts, counts = _recurring_parts(names), {len(re.findall(_PART, name)) for name in names}
    if len(parts) != 1 or len(counts) != 1:
        return []
    ((number, values),) = parts.items()
    return [_whole_name(number, counts.pop())] if all(map(str.isalpha, values)) else []


def _are_classes(labels: list[str]) -> bool:
    counts = Counter(labels)
    are_words = not any(label.lower() in _CAMERA_WORDS or is_store(label) for label in counts)
    return len(counts) > 1 and min(counts.values()) > 1 and are_words
