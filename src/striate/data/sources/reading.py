"""The way in: tell what kind of data a source is, and hand it to its reader."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.data.labels import as_labels, one_per_sample, respellings
from striate.data.names import SPLITS, TABLE_SUFFIXES, is_media, split_of, suffix, valid_text, words
from striate.data.samples import Dataset, Hints, Samples, naming_errors
from striate.data.sources import downloads
from striate.data.sources.array_files import is_array_file, read_array_file, read_array_files, read_npz
from striate.data.sources.folders import Entry, read_media, shown, walk
from striate.data.sources.memory import from_memory
from striate.data.sources.tables import read_table
from striate.data.sources.ts import read_ts
from striate.errors import StriateError
from striate.text import listed

_NO_HINTS = Hints()
_FORMS = "class folders of pictures or clips, a .csv, .tsv or .ts table, or .npz, .npy or IDX arrays"
# Where a folder holds one set in several formats, as UCR's do, the first of these is read.
_PREFERRED = (".npz", ".ts", ".tsv", ".csv", ".tab", ".txt")
_STORES = {"images", "image", "imgs", "img", "photos", "pictures", "videos", "clips"}


def read(
    source: Any, labels: ArrayLike | None = None, *, groups: ArrayLike | None = None, hints: Hints = _NO_HINTS
) -> Dataset:
    """Find the samples and labels in a folder, a file, a named set, an array or a list. Nothing is decoded.

    `labels` and `groups` give one value for each sample of undivided data, or of its training split.
    """
    if isinstance(source, str | os.PathLike):
        dataset = _with_labels_alike(_read_path(source, hints))
    else:
        dataset = Dataset({"train": from_memory(source, hints)})
    name, first = next(iter(dataset.splits.items()))
    if labels is not None:
        first = replace(first, labels=as_labels(labels, len(first)))
        names = tuple(map(str, getattr(labels, "columns", ())))
        dataset = replace(dataset, schema=replace(dataset.schema, labels=names), label_kind=None)
    if groups is not None:
        first = replace(first, groups=one_per_sample(groups, len(first), "groups"))
    if hints.group and first.groups is None and not hints.predicting:
        raise StriateError(f"--group (group=) names a table's column, but this data has no {hints.group!r}")
    return replace(dataset, splits=dataset.splits | {name: first})


def read_inputs(inputs: Sequence[str | os.PathLike[str]], *, hints: Hints = _NO_HINTS) -> Iterator[Samples]:
    """Everything to predict, in order. What cannot be read becomes a sample that `load` reports."""
    hints = replace(hints, predicting=True, group=None)
    names = [os.fspath(given) for given in inputs]
    for single, run in groupby(names, lambda name: not _holds_many(name)):
        if single:
            files = list(run)
            yield Samples([Path(name) for name in files], names=list(map(valid_text, files)))
            continue
        for name in run:
            try:
                yield _unlabelled(name, hints)
            except StriateError as error:
                reason = str(error).removeprefix(f"{name}: ").removeprefix(f"{Path(name).name}: ")
                yield Samples([StriateError(reason)], names=[valid_text(name)])


def _holds_many(name: str) -> bool:
    return (
        _is_named(name) or Path(name).is_dir() or suffix(name) in _PREFERRED or is_array_file(Path(name).name)
    )


def _is_named(source: Any) -> bool:
    """A file or folder of the same name wins."""
    return isinstance(source, str) and source.lower() in downloads.NAMED and not Path(source).exists()


def _unlabelled(name: str, hints: Hints) -> Samples:
    """All the pictures below a folder; of other data, the split that is held out furthest."""
    if Path(name).is_dir():
        with naming_errors(name):
            media = [entry for entry in walk(Path(name)) if is_media(entry[-1])]
        if media:
            paths = [Path(name, *entry) for entry in media]
            return Samples(paths, names=[valid_text(str(path)) for path in paths])
    return list(_read_path(name, hints).splits.values())[-1]


def _read_path(source: str | os.PathLike[str], hints: Hints) -> Dataset:
    if _is_named(source):
        return read_array_files(downloads.fetch(str(source).lower()), hints)
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            return _read_folder(path, list(walk(path)), hints)
        if path.is_file():
            return _read_file(path, hints)
    except OSError as error:
        raise StriateError(f"{error.filename or source}: {error.strerror}") from None
    raise StriateError(f"{source}: No such file or folder")


def _read_file(path: Path, hints: Hints) -> Dataset:
    kind = suffix(path.name)
    if kind == ".npz":
        return read_npz(path, hints)
    if kind == ".ts" or kind in TABLE_SUFFIXES:
        with naming_errors(path.name):
            return read_ts(path) if kind == ".ts" else read_table(path, hints)
    if is_array_file(path.name):
        return read_array_file(path, hints)
    if is_media(path.name):
        return Dataset({"train": Samples([path], names=[valid_text(path.name)])})
    advice = {".zip": "; unpack it first", ".gz": "; unpack it first", ".xlsx": "; save it as CSV"}.get(
        kind, ""
    )
    raise StriateError(f"{path.name}: expected {_FORMS}{advice}")


def _read_folder(root: Path, files: list[Entry], hints: Hints) -> Dataset:
    top = [root / entry[0] for entry in files if len(entry) == 1]
    tables = _data_files(top)
    media = read_media(root, files) if any(is_media(entry[-1]) for entry in files) else None
    if media and (labels := next(iter(media.splits.values())).labels) is not None:
        # A table beside class folders is a by-product. Beside `images/` it holds the labels.
        classes = set(labels.tolist())
        stored = len(classes) == 1 or any(_STORES.intersection(words(name)) for name in classes)
        if not (tables and (stored or hints.label or hints.group)):
            return media
    if arrays := [path for path in top if is_array_file(path.name) and suffix(path.name) not in _PREFERRED]:
        return read_array_files(arrays, hints)
    if tables:
        return _read_files(tables, hints)
    if media:
        return media
    below = {entry[0] for entry in files if len(entry) > 1}
    if len(below) == 1 or "raw" in below:  # an unpacked archive, or torchvision's download
        inner = "raw" if "raw" in below else below.pop()
        return _read_folder(root / inner, [entry[1:] for entry in files if entry[0] == inner], hints)
    found = listed(list(map(shown, files)), 3) or "nothing"
    raise StriateError(f"{root}: expected {_FORMS}, but found {found}")


def _data_files(paths: list[Path]) -> list[Path]:
    """The tables or archives of one format. Those that name a split win over any others."""
    paths = [path for path in paths if "submission" not in path.name.lower()]
    of_splits = [path for path in paths if split_of(path.stem) and suffix(path.name) in _PREFERRED]
    for kind in _PREFERRED if of_splits else _PREFERRED[:-1]:  # any other .txt is a read-me or a licence
        if chosen := [path for path in of_splits or paths if suffix(path.name) == kind]:
            # Kaggle pairs labels.csv with test.csv.
            unsplit = [path for path in paths if suffix(path.name) == kind and path not in chosen]
            return chosen if any(split_of(path.stem) == "train" for path in chosen) else unsplit + chosen
    return []


def _read_files(paths: list[Path], hints: Hints) -> Dataset:
    if len(paths) == 1:
        dataset = _read_file(paths[0], hints)
        return replace(dataset, notes=[f"read {paths[0].name}", *dataset.notes])
    by_split = {split_of(path.stem) or "train": path for path in paths}
    if len(by_split) < len(paths):
        raise StriateError(f"the folder holds {listed([path.name for path in paths])}; give the one to read")
    splits, notes = {}, []
    for split in filter(by_split.__contains__, SPLITS):
        dataset = _read_file(by_split[split], hints)
        if len(dataset.splits) > 1:
            raise StriateError(
                f"{by_split[split].name} has splits of its own; give that file, not its folder"
            )
        (splits[split],) = dataset.splits.values()
        notes += [f"{by_split[split].name}: {note}" for note in dataset.notes]
        if isinstance(items := splits[split].items, np.ndarray):
            hints = replace(hints, expected=hints.expected or items.shape[1:])
    return Dataset(splits, notes, dataset.schema, dataset.label_kind)


def _with_labels_alike(dataset: Dataset) -> Dataset:
    """If one split's labels are text, all are, and `Cat` and `cat` are one class."""
    labels = {name: part.labels for name, part in dataset.splits.items() if part.labels is not None}
    if not any(column.dtype.kind == "U" for column in labels.values()):
        return dataset
    texts = {name: list(map(str, column.tolist())) for name, column in labels.items()}
    usual = respellings(chain(*texts.values()))
    splits = {
        name: replace(dataset.splits[name], labels=np.array([usual.get(label, label) for label in column]))
        for name, column in texts.items()
    }
    notes = [f"read {listed([f'{odd} as {label}' for odd, label in usual.items()])}"] if usual else []
    return replace(dataset, splits=dataset.splits | splits, notes=dataset.notes + notes)
