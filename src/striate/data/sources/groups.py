"""Groups: samples that belong together, as one patient's do, and so must stay in one split."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import PureWindowsPath

import numpy as np

from striate.data.labels import whole_number
from striate.data.names import valid_text
from striate.data.samples import Array, Dataset, Hints, Samples
from striate.data.schema import NO_GROUPS
from striate.data.sources.file_names import part_pattern
from striate.errors import StriateError
from striate.text import listed

# Looked for in the samples' names: `person12_bacteria_3.jpeg`, BIDS's `sub-01_T1w.png`, `p12/3.png`,
# `mouse4_slice2.png` and `P012_3.png`.
_DEFAULT_PATTERNS = (
    r"(?i)(?<![a-z])((?:patient|subject|subj|sub|person|participant|speaker|donor)[-_ ]?\d+)",
    r"(?i)(?:^|/)((?:p|s|pat|case)[-_ ]?\d+)/",
    r"(?i)(?:^|/)((?:p|pt|pat|case|user|animal|mouse|rat|slide|specimen)[-_ ]?\d+)[-_ ][^/]+$",
)
_NEARLY_ALL = 0.9  # of the names; a few stray files must not turn the groups off
_LONGEST_NAME = 255  # an array of text gives every name the room of the longest
_FEW_CLASSES = 5  # more different numbers than this may be measurements


def from_cells(cells: list[str]) -> Array:
    """A row whose cell is empty is a group of its own."""
    numbers = {cell: whole_number(cell) for cell in set(cells)}
    if None not in numbers.values():
        return np.array([numbers[cell] for cell in cells], np.int64)
    names = {cell: valid_text(cell)[:_LONGEST_NAME] if n is None else str(n) for cell, n in numbers.items()}
    return np.array([names[cell] or f"row {row + 1} of {len(cells)}" for row, cell in enumerate(cells)])


def with_groups(dataset: Dataset, hints: Hints) -> Dataset:
    """The data with the groups that the user asked for, or else with those that its names show."""
    saved = hints.schema
    if hints.group == NO_GROUPS or (hints.group is None and saved and saved.group == NO_GROUPS):
        return _without_groups(dataset, NO_GROUPS)
    first = _first(dataset)
    if pattern := hints.group_pattern or (saved and saved.group_pattern):
        dataset = _by_pattern(dataset, pattern, is_required=not (saved and saved.group_pattern == pattern))
    elif hints.group and hints.group.isdecimal() and first.groups is None and first.names:
        dataset = _by_pattern(dataset, part_pattern(int(hints.group)), is_required=True)
    elif hints.group and first.groups is None and not (saved and saved.group):
        raise StriateError(f"--group (group=) names a table's column, but this data has no {hints.group!r}")
    elif not (hints.group or saved):
        return _with_likely_groups(dataset)
    if _first(dataset).groups is None:
        return dataset
    return _noted(dataset, f"groups are from {_source(dataset)}")


def with_groups_alike(dataset: Dataset) -> Dataset:
    """`P1` and `p1` are one patient, who would otherwise lie on both sides of a split."""
    first_spellings: dict[str, str] = {}
    splits = dict(dataset.splits)
    for split, part in dataset.splits.items():
        if part.groups is not None and part.groups.dtype.kind == "U":
            names = [first_spellings.setdefault(name.lower(), name) for name in part.groups.tolist()]
            splits[split] = replace(part, groups=np.array(names, str))
    return replace(dataset, splits=splits)


def _with_likely_groups(dataset: Dataset) -> Dataset:
    first = _first(dataset)
    if first.groups is None and first.names and (pattern := _default_pattern(first.names)):
        dataset = _by_pattern(dataset, pattern, is_required=False)
    if _first(dataset).groups is None:
        return dataset
    if _can_be_held_out(_first(dataset)):
        return _noted(dataset, f"groups are from {_source(dataset)}; --group none turns them off")
    note = f"no groups are taken from {_source(dataset)}: there is only one, or one for each class"
    return _noted(_without_groups(dataset, None), note)


def _first(dataset: Dataset) -> Samples:
    return next(iter(dataset.splits.values()))


def _noted(dataset: Dataset, note: str) -> Dataset:
    return replace(dataset, notes=[*dataset.notes, note])


def _source(dataset: Dataset) -> str:
    schema, groups = dataset.schema, _first(dataset).groups
    examples = listed([] if groups is None else list(map(str, np.unique(groups))), 3)
    if schema.group_pattern:
        return f"the samples' names ({examples})"
    if schema.group:
        return f"{schema.group!r} ({examples})"
    if schema.group_level is not None:
        return f"the folders {examples}"
    return f"the data's own list ({examples})"


def _default_pattern(names: Sequence[str]) -> str | None:
    for pattern in _DEFAULT_PATTERNS:
        strays = (name for name in names if not re.search(pattern, name))
        allowed = int((1 - _NEARLY_ALL) * len(names))
        if len(list(islice(strays, allowed + 1))) <= allowed:
            return pattern
    return None


def _can_be_held_out(samples: Samples) -> bool:
    """A column `group` of `control` and `treated` may only repeat the classes."""
    if samples.groups is None:
        return True
    groups = samples.groups.tolist()
    if len(set(groups)) < 2:
        return False
    if samples.labels is None or samples.labels.dtype.kind not in "biuU" or samples.labels.ndim > 1:
        return True
    labels = samples.labels.tolist()
    are_the_classes = len(set(zip(labels, groups, strict=True))) == len(set(labels)) == len(set(groups))
    # Ages and the like differ from patient to patient too, and then nothing is wrong with the groups.
    return not are_the_classes or (samples.labels.dtype.kind != "U" and len(set(labels)) > _FEW_CLASSES)


def _without_groups(dataset: Dataset, name: str | None) -> Dataset:
    return replace(
        dataset,
        splits={split: replace(part, groups=None) for split, part in dataset.splits.items()},
        schema=replace(dataset.schema, group=name, group_level=None, group_pattern=None),
    )


def _by_pattern(dataset: Dataset, pattern: str, *, is_required: bool) -> Dataset:
    """The group is what the pattern's first brackets match, or else all that it matches."""
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise StriateError(f"--group-pattern {pattern!r} is not a regular expression: {error}") from None

    def group_of(name: str, *, must_match: bool) -> str:
        name = valid_text(name)
        match = compiled.search(PureWindowsPath(name).name) or compiled.search(name)
        found = match and match[1 if compiled.groups else 0]
        if not found and must_match:
            raise StriateError(f"--group-pattern {pattern!r} finds no group in {name!r}")
        return found or name

    dataset = _without_groups(dataset, None)
    splits = {}
    for split, part in dataset.splits.items():
        if part.names is None and is_required:
            raise StriateError(
                "--group-pattern needs files or a column of ids, but these samples have no names"
            )
        if part.names is not None:
            must_match = is_required and part.labels is not None
            groups = [group_of(name, must_match=must_match) for name in part.names]
            part = replace(part, groups=np.array(groups))
        splits[split] = part
    return replace(dataset, splits=splits, schema=replace(dataset.schema, group_pattern=pattern))
