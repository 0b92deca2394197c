"""What reading the training data decided. A model saves it, so that later data is read in the same way."""

import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, get_args

from striate.errors import StriateError

Layout = Literal["channels-last", "channels-first", "no-channels"]
Labelling = Literal["steady", "commonest", "mean"]

NO_GROUPS = "none"  # as a group's name: every sample stands alone
LONGEST_HOP = 1 << 24  # steps, as in the longest sample


@dataclass(frozen=True, kw_only=True)
class Schema:
    """How the training data was read: which columns held what, where the channels were, and so on.

    `read` gives one as `Dataset.schema`, and a model file saves it. With `Hints(schema=...)`, later data is
    read in the same way, and nothing is guessed again. Names are spelled as in the training data, and
    whatever did not apply to that data is left empty.
    """

    labels: tuple[str, ...] = ()  # the target columns, or the key of the targets' array
    label_positions: tuple[int, ...] = ()  # the target columns of a table with no header, from 0
    target_count: int = 0  # the numbers in a sample's label: more than 1 for several columns
    one_hot: bool = False  # the target columns mark one class a row
    class_names: tuple[str, ...] = ()  # those that the user gave to the labels 0, 1, 2 and so on
    values: tuple[str, ...] = ()  # the columns of a sample, in the order in which they fill `shape`
    file: str | None = None  # the column that names each sample's file
    id: str | None = None  # the column that names each sample
    group: str | None = None  # the column or key of the groups, or `NO_GROUPS`
    group_pattern: str | None = None  # finds the group in a sample's name
    label_pattern: str | None = None  # finds the label in a file's name
    class_folders: tuple[str, ...] = ()  # their names show the level of the classes in other data
    class_level: int | None = None  # how many folders lay above them, not counting the split's
    group_level: int | None = None  # the groups' folders, counted from the classes': -1 is just above
    beside_masks: bool = False  # each sample had a file of its own, among files of masks
    channel_endings: tuple[str, ...] = ()  # of the names of a sample's files, if it had one a channel
    layout: Layout | None = None  # where the channels were in the user's arrays or rows
    shape: tuple[int, ...] | None = None  # (*space, channels) of one row, array or window

    # Of a log, with one row a time step
    hop: int | None = None  # steps from one window to the next
    clock: tuple[str, ...] = ()  # its columns
    interval: float | None = None  # from step to step, in the clock's counts
    clock_unit: float | None = None  # the seconds in one of those, if the log showed that
    recordings: tuple[str, ...] = ()  # the columns that tell subjects and trials apart
    labelling: Labelling | None = None  # how a window's label comes from those of its rows
    fills_short: bool = False  # whether a recording that is a little short of a window is filled out

    @property
    def is_log(self) -> bool:
        """Whether the data was a log, with one row for each time step."""
        return self.hop is not None

    def to_json(self) -> dict[str, Any]:
        """The fields as a dict of plain values."""
        return {
            key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()
        }

    @classmethod
    def from_json(cls, saved: Any) -> "Schema":
        """The schema that `to_json` described. Anything else raises a `StriateError`."""
        if not isinstance(saved, dict) or saved.keys() != {field.name for field in fields(cls)}:
            raise StriateError("the saved schema is damaged: it does not have a schema's fields")
        for key, value in saved.items():
            if not _CHECKS[key](value):
                raise StriateError(f"the saved schema is damaged: its {key} is {str(value)[:40]}")
        if saved["hop"] and (len(saved["shape"] or ()) != 2 or len(saved["values"]) != saved["shape"][1]):
            raise StriateError("the saved schema is damaged: its windows do not fit its channels")
        settings: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()
        }
        return cls(**settings)


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _are_counts(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_count, value))


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_optional_name(value: Any) -> bool:
    return value is None or isinstance(value, str)


def _is_optional_count(value: Any) -> bool:
    return value is None or _is_count(value)


def _is_optional_time(value: Any) -> bool:
    return value is None or (type(value) in (int, float) and 0 < value < math.inf)


def _is_optional_shape(value: Any) -> bool:
    return value is None or (_are_counts(value) and 2 <= len(value) <= 4 and min(value) > 0)


def _is_optional_pattern(value: Any) -> bool:
    try:
        return value is None or (isinstance(value, str) and re.compile(value) is not None)
    except (re.error, RecursionError, OverflowError):
        return False


def _is_label_pattern(value: Any) -> bool:
    return value is None or (_is_optional_pattern(value) and re.compile(value).groups > 0)


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "labels": _are_names,
    "label_positions": _are_counts,
    "one_hot": lambda value: isinstance(value, bool),
    "beside_masks": lambda value: isinstance(value, bool),
    "class_names": _are_names,
    "channel_endings": _are_names,
    "values": _are_names,
    "file": _is_optional_name,
    "id": _is_optional_name,
    "group": _is_optional_name,
    "group_pattern": _is_optional_pattern,
    "label_pattern": _is_label_pattern,
    "target_count": _is_count,
    "class_folders": _are_names,
    "class_level": _is_optional_count,
    "group_level": lambda value: value is None or type(value) is int,
    "layout": lambda value: value in (None, *get_args(Layout)),
    "shape": _is_optional_shape,
    "hop": lambda value: value is None or (_is_count(value) and 0 < value <= LONGEST_HOP),
    "clock": _are_names,
    "interval": _is_optional_time,
    "clock_unit": _is_optional_time,
    "recordings": _are_names,
    "labelling": lambda value: value in (None, *get_args(Labelling)),
    "fills_short": lambda value: isinstance(value, bool),
}
