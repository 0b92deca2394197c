"""The records that readers produce: samples with their labels, and the splits that a user made."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from striate.data.formats import dicom, nifti
from striate.data.formats.channel_files import leading_file
from striate.data.names import is_sound, is_video
from striate.data.schema import Layout as Layout
from striate.data.schema import Schema
from striate.data.windows.views import Spans
from striate.errors import StriateError
from striate.graph.shapes import format_shape
from striate.text import counted, listed

Array = NDArray[Any]
Shape = tuple[int, ...]
LabelKind = Literal["classes", "numbers", "masks", "boxes", "faults"]
Progress = Callable[[int, int], object]  # hears how many are done, of how many

KINDS = {1: "signal", 2: "image", 3: "volume"}


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What `read` cannot tell from the data alone. Most data needs none of these.

    Attributes:
        label: A table's label column, by name or by number from 1. For several, give a list or use commas.
            For files in no class folders, the number of the part of their names that is the label.
        class_names: Names for the labels 0, 1, 2 and so on, as a list or joined by commas.
        group: The column, `.npz` key or part of a file's name that gives each sample's group, or `"none"`.
        group_pattern: A regular expression whose first brackets match the group in a sample's name.
        task: The task that the user named. It settles data that could serve several.
        wanted: The kind of labels that the task needs, unless they are a table's plain cells.
        schema: How a model's training data was read, so that this data is read alike. The hints above
            override it.
        layout: Where an array's channels are: `"channels-last"`, `"channels-first"` or `"no-channels"`.
        shape: The shape of the sample in one flat row, with the channels last.
        expected: A trained model's `Preprocessing.expected_shape`, which settles an ambiguous shape.
        masks: Whether a mask's values are `"classes"`, or number the `"objects"`.
        ignore: The value or colour that marks a mask's unlabelled pixels, or `"none"`.
        predicting: If true, labels are not needed, and a bad row is one unreadable sample and not a bad file.
        window: The number of rows in each window of a log.
        hop: The number of rows from one window to the next.
        labels_given: Set by `read`: the caller has the labels, so no column is taken for them.
        row_labels: Set by `read`: the caller's labels, which a log needs before it is cut into windows.
        row_groups: Set by `read`: the caller's groups, likewise.
    """

    label: str | Sequence[str] | None = None
    class_names: str | Sequence[str] | None = None
    group: str | None = None
    group_pattern: str | None = None
    task: str | None = None
    wanted: LabelKind | None = None
    schema: Schema | None = None
    layout: Layout | None = None
    shape: Shape | None = None
    expected: Shape | None = None
    masks: str | None = None
    ignore: str | None = None
    predicting: bool = False
    labels_given: bool = False
    window: float | None = None
    hop: float | None = None
    row_labels: Any = None
    row_groups: Any = None

    @property
    def labels(self) -> tuple[str, ...]:
        """`label` as separate names."""
        if self.label is None:
            return ()
        given = [self.label] if isinstance(self.label, str | int) else self.label
        return tuple(name.strip() for each in given for name in str(each).split(",") if name.strip())

    @property
    def known_values(self) -> tuple[str, ...]:
        """The headings of the training data's values, if it had any."""
        return self.schema.values if self.schema else ()

    @property
    def model_shape(self) -> Shape | None:
        """The shape of a sample in the training data, if that is known."""
        return (self.schema and self.schema.shape) or self.expected


@dataclass(frozen=True, eq=False)
class Samples:
    """The raw samples of one split, with their labels. They are not yet decoded or resized: `load` does that.

    Attributes:
        items: One array with a sample a row and the channels last, or a list of paths, PIL images and single
            samples. In a list, a `StriateError` stands for a sample that is known to be unreadable.
        labels: None, or an array with a row for each sample: a number, a truth value, a text, several
            numbers, a tuple of tags or an `Annotation`.
        names: What the user calls each sample, such as its file's name.
        groups: Each sample's group, such as its patient, or None.
        spans: If the samples are the windows of a log, where each lies. `names` then gives its file.
        notes: What a user who is only predicting should know of how they were read.
    """

    items: Array | list[Any]
    labels: Array | None = None
    names: Sequence[str] | None = None
    groups: Array | None = None
    spans: Spans | None = None
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.items)

    def name(self, row: int) -> str:
        """What the user calls this sample: a file's name, a row's id, or else its number from 1."""
        return str(row + 1) if self.names is None else self.names[row]

    def title(self, row: int) -> str:
        """Its name, and for a window its place."""
        return self.name(row) if self.spans is None else f"{self.name(row)}, {self.spans.describe(row)}"

    def place(self, row: int) -> dict[str, Any]:
        """What `predict` says of a sample before its answer."""
        place: dict[str, Any] = {"input": self.name(row)}
        if self.spans is not None:
            place |= self.spans.place(row)
            if self.groups is not None:
                place["group"] = self.groups[row].item()
        return place

    def take(self, rows: Array) -> "Samples":
        """The samples at these row numbers, with their labels, names and groups."""
        spans = None if self.spans is None else self.spans.take(rows)
        if isinstance(self.items, list):
            items: Array | list[Any] = [self.items[row] for row in rows]
        else:
            items = self.items[rows] if spans is None else spans.windows.as_array()
        return replace(
            self,
            items=items,
            spans=spans,
            labels=None if self.labels is None else self.labels[rows],
            names=[self.name(row) for row in rows],
            groups=None if self.groups is None else self.groups[rows],
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `read` found.

    Attributes:
        splits: The `Samples` of `"train"`, `"validation"` and `"test"`, where the data has them. Data that is
            not divided is all `"train"`.
        notes: Sentences on what was assumed or left out.
        schema: How the data was read. Pass it in `Hints` to read further data in the same way.
        label_kind: What the labels are, if the source itself says so, as class folders do.
    """

    splits: dict[str, Samples]
    notes: list[str] = field(default_factory=list)
    schema: Schema = field(default_factory=Schema)
    label_kind: LabelKind | None = None

    def for_evaluation(self) -> tuple[str, Samples]:
        """The name and samples of the split to score: the first of test, validation and train with labels."""
        present = [name for name in ("test", "validation", "train") if name in self.splits]
        name = next((name for name in present if self.splits[name].labels is not None), present[0])
        return name, self.splits[name]

    def describe(self, *, classes: bool = True) -> list[str]:
        """Lines that say what was found. Class and file names in them are not escaped for a terminal.

        With `classes`, labels that are single names or whole numbers are counted.
        """
        lines = [f"{name}: {describe_samples(samples)}" for name, samples in self.splits.items()]
        labels = next(iter(self.splits.values())).labels
        if classes and labels is not None and labels.ndim == 1 and labels.dtype.kind in "biuU":
            lines += describe_classes(labels)
        return lines + self.notes


def describe_classes(labels: Array) -> list[str]:
    """The count of each class, and what looks like a slip among them."""
    counts = sorted(Counter(labels.tolist()).items())
    lines = [f"{len(counts):,} classes: " + listed([f"{name} ({n:,})" for name, n in counts], 12)]
    spellings = Counter(str(name).casefold() for name, _ in counts)
    if alike := [str(name) for name, _ in counts if spellings[str(name).casefold()] > 1]:
        lines.append(f"these classes differ only in letter case: {listed(alike)}")
    if lone := [str(name) for name, n in counts if n == 1 and len(labels) > 2 * len(counts)]:
        lines.append(f"these classes have a single sample: {listed(lone)}")
    return lines


def describe_samples(samples: Samples) -> str:
    if isinstance(samples.items, list):
        kind = _kind(leading_file(samples.items[0]))
        text = f"{len(samples):,} {kind}s"
    else:
        count, *space, channels = samples.items.shape
        kind = KINDS[len(space)] if samples.spans is None else "window"
        text = f"{count:,} {kind}s of {describe_size(space)} with {counted(channels, 'channel')}"
        text += f" ({samples.items.dtype.name})"
    return text + (", unlabelled" if samples.labels is None else "")


def describe_size(space: Sequence[int]) -> str:
    return counted(space[0], "step") if len(space) == 1 else format_shape(space)


def _kind(item: Any) -> str:
    if isinstance(item, np.ndarray):
        return KINDS[item.ndim - 1]
    if is_sound(item):
        return "sound"
    if isinstance(item, Path) and item.name.lower().endswith((*nifti.SUFFIXES, *dicom.FORMAT.suffixes)):
        return "scan"
    return "clip" if is_video(item) else "picture"


def is_masked(values: Any) -> bool:
    """Whether a mask hides any of the values. A plain array spares the import of `numpy.ma`."""
    return type(values) is not np.ndarray and bool(np.ma.is_masked(values))


def row_blocks(array: Array, count: int | None = None, *, block_bytes: int = 4 << 20) -> Iterator[slice]:
    """Slices that cover `count` rows like the array's, or all of its own, in blocks of bounded size."""
    step = max(1, block_bytes // max(1, array[:1].nbytes))
    return (slice(start, start + step) for start in range(0, len(array) if count is None else count, step))


def evenly_spaced(count: int, most: int) -> Array:
    """At most so many of the positions up to `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Put a file's name before the message of whatever goes wrong in reading it."""
    try:
        yield
    except StriateError as error:
        raise type(error)(f"{name}: {error}") from None
    except UnicodeDecodeError:
        raise StriateError(f"{name}: the text is not UTF-8; save it with that encoding") from None
    except OSError as error:
        raise StriateError(f"{name}: {error.strerror or error}") from None
