"""The way in: tell what kind of data a source is, and hand it to its reader."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from striate.data import conditions
from striate.data.annotation import are_annotations
from striate.data.formats import dicom
from striate.data.labels import as_labels, one_per_sample
from striate.data.names import JSON_SUFFIXES, SPLITS, is_media, mentions_files, suffix
from striate.data.samples import Dataset, Hints, Samples, naming_errors
from striate.data.sources import downloads
from striate.data.sources.annotated import read_annotated
from striate.data.sources.array_files import is_array_file, read_array_file, read_array_files, read_npz
from striate.data.sources.boxes import reading as boxes
from striate.data.sources.boxes.memory import as_annotations
from striate.data.sources.boxes.yolo import YAML_SUFFIXES
from striate.data.sources.class_folders import read_class_folders
from striate.data.sources.class_names import with_class_names
from striate.data.sources.data_files import (
    DATA_SUFFIXES,
    combined,
    find_data_files,
    names_files,
    read_data_files,
    split_of_file,
)
from striate.data.sources.folders import Entry, shown, unknown_files, walk
from striate.data.sources.groups import with_groups, with_groups_alike
from striate.data.sources.joining import all_samples, with_labels_alike
from striate.data.sources.levels import are_people
from striate.data.sources.logs.files import read_log_folder
from striate.data.sources.logs.lists import LOG_SUFFIXES
from striate.data.sources.masks import arrays as mask_arrays
from striate.data.sources.masks import reading as masks
from striate.data.sources.masks.channels import with_all_channels
from striate.data.sources.memory import from_memory
from striate.data.sources.side_tables import with_side_tables
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.frames import is_frame
from striate.data.sources.tables.records import read_records
from striate.data.sources.tables.rows import read_table
from striate.data.sources.tables.workbooks import read_workbook
from striate.data.sources.ts import read_ts
from striate.errors import StriateError
from striate.text import listed

_NO_HINTS = Hints()
_FORMS = (
    "class folders of pictures, clips or sounds, a .csv, .tsv, .xlsx or .ts table, "
    "or .npz, .npy or IDX arrays"
)
_ADVICE = {
    ".zip": "; unpack it first",
    ".gz": "; unpack it first",
    ".xls": "; save it as .xlsx or CSV",
    ".ods": "; save it as .xlsx or CSV",
}


def read(
    source: Any, labels: ArrayLike | None = None, *, groups: ArrayLike | None = None, hints: Hints = _NO_HINTS
) -> Dataset:
    """Find the samples, labels, groups and splits in a source. No picture or sound is decoded yet.

    Args:
        source: The path of a folder, a table or an array file; `"mnist"` or `"fashion-mnist"`; an array; a
            pandas DataFrame; or a list of paths, PIL images or arrays.
        labels: A label for each sample, if the source holds none. For data with splits they are those of the
            training split, and for a log there is one for each row.
        groups: A group for each sample, in the same way.
        hints: What cannot be told from the data, such as which column has the labels.

    Raises:
        StriateError: If the source cannot be read, or could be read in two ways. The message names the option
        that settles it.
    """
    if labels is not None and hints.wanted == "boxes":
        labels = as_annotations(labels)
    if labels is not None and mask_arrays.wants_masks(hints) and not mask_arrays.label_rows(source, labels):
        labels = mask_arrays.annotations(labels, hints)
        hints = mask_arrays.with_layout(hints, source, labels)
    seeks_faults = hints.wanted == "faults" and not hints.predicting
    if seeks_faults:
        labels = conditions.from_masks(labels)
    hints = replace(hints, row_labels=labels, row_groups=groups)
    if isinstance(source, str | os.PathLike):
        dataset = _read_path(source, hints)
        if labels is None:
            _check_saved_labels(dataset, hints, Path(source).name)
    else:
        if is_frame(source):  # a column that is also given as the labels would give them away
            source = source.drop(columns=[name for name in _column_names(labels) if name in source.columns])
        dataset = from_memory(source, replace(hints, labels_given=labels is not None))
        dataset = replace(dataset, splits={n: with_all_channels(x, hints) for n, x in dataset.splits.items()})
    dataset = with_labels_alike(dataset, hints)
    name, first = next(iter(dataset.splits.items()))
    if labels is not None and not dataset.schema.is_log:
        labels = _in_saved_order(labels, hints)
        if are_annotations(labels):
            first = replace(first, labels=one_per_sample(labels, len(first), "labels"))
        else:
            first = replace(first, labels=as_labels(labels, len(first)))
        schema = replace(dataset.schema, labels=_column_names(labels), label_positions=(), one_hot=False)
        dataset = replace(dataset, splits=dataset.splits | {name: first}, schema=schema, label_kind=None)
    elif labels is not None:
        dataset = replace(dataset, schema=replace(dataset.schema, labels=_column_names(labels)))
    if seeks_faults and first.labels is None:
        dataset = conditions.with_unlabelled_as_good(dataset)
        first = dataset.splits[name]
    if first.labels is not None:
        count = first.labels.shape[1] if first.labels.ndim > 1 else 1
        dataset = replace(dataset, schema=replace(dataset.schema, target_count=count))
    if groups is not None:
        if not dataset.schema.is_log:
            first = replace(first, groups=one_per_sample(groups, len(first), "groups"))
        dataset = replace(dataset, splits=dataset.splits | {name: first})
    elif hints.predicting:
        return dataset
    else:
        dataset = with_groups(dataset, hints)
    return with_class_names(with_groups_alike(dataset), hints)


def _column_names(labels: Any) -> tuple[str, ...]:
    """Those of a DataFrame, or a Series's own."""
    names = getattr(labels, "columns", [getattr(labels, "name", None)])
    return tuple(names) if all(isinstance(name, str) for name in names) else ()


def _in_saved_order(labels: Any, hints: Hints) -> Any:
    """A DataFrame of targets matches a model's by name."""
    given, saved = _column_names(labels), hints.schema.labels if hints.schema else ()
    if len(given) < 2 or len(saved) < 2:
        return labels
    if missing := [name for name in saved if name not in given]:
        raise StriateError(f"the labels lack the training data's {listed(missing)}")
    return labels[list(saved)]


def _check_saved_labels(dataset: Dataset, hints: Hints, source: str) -> None:
    """Another column must not stand in for the one that a model was trained on."""
    wanted = hints.labels or (hints.schema.labels if hints.schema else ())
    is_table = dataset.schema.values or dataset.schema.file
    if wanted and is_table and not hints.predicting and dataset.for_evaluation()[1].labels is None:
        raise StriateError(
            f"{source}: there are no labels in a column {listed(list(map(repr, wanted)))}, "
            "as the training data had; name another with --label (label=)"
        )


def read_inputs(inputs: Sequence[str | os.PathLike[str]], *, hints: Hints = _NO_HINTS) -> Iterator[Samples]:
    """Yield the samples of several files, folders and tables in order, as `striate predict` takes them.

    Labels are not needed, and every split is included. An input that cannot be read does not raise here: it
    becomes a sample that `load` reports.
    """
    hints = replace(hints, predicting=True)
    names = [os.fspath(given) for given in inputs]
    for single, run in groupby(names, lambda name: not _holds_many(name)):
        if single:
            files = list(run)
            yield with_all_channels(Samples([Path(name) for name in files], names=files), hints)
            continue
        for name in run:
            try:
                yield with_all_channels(_unlabelled(name, hints), hints)
            except StriateError as error:
                reason = str(error).removeprefix(f"{name}: ").removeprefix(f"{Path(name).name}: ")
                yield Samples([StriateError(reason)], names=[name])


def _holds_many(name: str) -> bool:
    is_folder = os.path.isdir(name)  # noqa: PTH112 (Path.is_dir can raise)
    is_table = suffix(name) in (*DATA_SUFFIXES, *LOG_SUFFIXES, *YAML_SUFFIXES)
    return _is_named(name) or is_folder or is_table or is_array_file(Path(name).name)


def _is_named(source: Any) -> bool:
    """A file or folder of the same name wins."""
    return isinstance(source, str) and source.lower() in downloads.NAMED and not Path(source).exists()


def _unlabelled(name: str, hints: Hints) -> Samples:
    """All the pictures below a folder, with whatever else might be one; of other data, every split."""
    if series := dicom.as_series(Path(name)):
        return Samples([series], names=[name])
    if Path(name).is_dir():
        with naming_errors(name):
            listing = walk(Path(name))
        listing.files = masks.without_masks(listing.files, hints)
        unknown = {entry for entry in unknown_files(listing.files) if not is_array_file(entry[-1])}
        if any(is_media(entry[-1]) for entry in listing.files):
            entries = [entry for entry in listing.files if is_media(entry[-1]) or entry in unknown]
            paths = [Path(name, *entry) for entry in entries]
            # A link to a folder above loses nothing. One to itself may have been meant for something else.
            broken = [path for entry in listing.loops if not (path := Path(name, *entry)).exists()]
            errors = [StriateError("it is a link to itself") for _ in broken]
            return Samples(
                [*paths, *errors],
                names=[str(path).removesuffix(dicom.SERIES_SUFFIX) for path in paths + broken],
            )
        if arrays := masks.read_array_inputs([Path(name, *entry) for entry in listing.files], hints):
            return arrays
    elif arrays := masks.read_array_inputs([Path(name)], hints):
        return arrays
    dataset = _read_path(name, hints)
    samples = all_samples(dataset)
    if not dataset.schema.is_log or samples.names is None:
        return samples
    given = {file: str(Path(name, file)) if Path(name).is_dir() else name for file in set(samples.names)}
    return replace(samples, names=[given[file] for file in samples.names])


def _read_path(source: str | os.PathLike[str], hints: Hints) -> Dataset:
    if _is_named(source):
        return read_array_files(downloads.fetch(str(source).lower()), hints)
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            listing = walk(path)
            dataset = _read_folder(path, listing.files, hints)
            loops = listed(list(map(shown, listing.loops)))
            notes = [f"passed over, being links in a circle: {loops}"] if loops else []
            return replace(dataset, notes=dataset.notes + notes)
        if path.is_file():
            annotated = boxes.read_file(path, hints) or masks.read_file(path, hints)
            return annotated or _read_file(path, hints, _root_of(path))
    except OSError as error:
        raise StriateError(f"{error.filename or source}: {error.strerror}") from None
    raise StriateError(f"{source}: No such file or folder")


def _root_of(table: Path) -> Path:
    """ESC-50 and UrbanSound8K keep their table in a folder beside that of their files."""
    folder = table.absolute().parent
    if folder.name.lower() in ("meta", "metadata") and not any(is_media(x.name) for x in folder.iterdir()):
        return folder.parent
    return table.parent


def _read_file(path: Path, hints: Hints, root: Path) -> Dataset:
    """A table's files are looked for below `root`."""
    kind = suffix(path.name)
    if kind == ".npz":
        return read_npz(path, hints)
    if kind in (".ts", ".xlsx", *JSON_SUFFIXES, *LOG_SUFFIXES):
        with naming_errors(path.name):
            if kind == ".ts":
                return read_ts(path)
            if kind == ".xlsx":
                return _read_sheets(path, hints, root)
            if kind in JSON_SUFFIXES:
                return read_table(read_records(path), hints, root=root)
            return read_table(DelimitedTable(path, known=hints.known_values), hints, root=root)
    if is_array_file(path.name):
        return read_array_file(path, hints)
    if is_media(path.name):
        return Dataset({"train": Samples([path], names=[path.name])})
    raise StriateError(f"{path.name}: expected {_FORMS}{_ADVICE.get(kind, '')}")


def _read_sheets(path: Path, hints: Hints, root: Path) -> Dataset:
    tables = read_workbook(path, hints.known_values)
    datasets = {}
    for split in filter(tables.__contains__, SPLITS):
        datasets[split] = dataset = read_table(tables[split], hints, root=root)
        hints = replace(hints, schema=hints.schema or dataset.schema)
    return combined(datasets, {split: split for split in tables}) if len(tables) > 1 else dataset


def _read_folder(root: Path, files: list[Entry], hints: Hints) -> Dataset:
    if annotated := read_annotated(root, files, hints):
        return annotated
    if logs := read_log_folder(root, files, hints):
        return logs
    return masks.read_either(root, files, hints, _read_contents)


def _read_contents(root: Path, files: list[Entry], hints: Hints) -> Dataset:
    tables = find_data_files(files)
    arrays = [root / entry[0] for entry in files if len(entry) == 1 and is_array_file(entry[0])]
    has_media = any(is_media(entry[-1]) for entry in files)
    if not (tables or arrays) and (wrapper := _wrapper(files, has_media=has_media)):
        return _read_contents(root / wrapper, _inside(files, wrapper), hints)

    has_list = has_media and any(names_files(root, table) for table in tables)
    if has_media and not (tables and _wants_table(hints, has_list=has_list)):
        folders = read_class_folders(root, files, hints)
        is_labelled = next(iter(folders.splits.values())).labels is not None
        is_labelled_by_names = is_labelled and not folders.schema.class_folders
        # Beside a table, a number in `--label` is one of its columns, and not a part of the names.
        names_win = is_labelled_by_names and not (has_list or hints.labels)
        if _has_classes(folders) or not (tables or arrays) or names_win:
            return with_side_tables(folders, root, tables, hints, _read_file)
    if arrays:
        return read_array_files(arrays, hints)
    if tables:
        return read_data_files(root, tables, hints, _read_file)
    nested = [entry for entry in files if len(entry) == 2 and is_array_file(entry[1])]
    if nested and all(map(split_of_file, nested)):
        return read_array_files([root.joinpath(*entry) for entry in nested], hints, root=root)
    found = listed(list(map(shown, files)), 3) or "nothing"
    raise StriateError(f"{root}: expected {_FORMS}, but found {found}")


def _wants_table(hints: Hints, *, has_list: bool) -> bool:
    """Whether the user, or a model, asks for a column. Among folders, a number may also mean a level."""
    if any(not name.isdecimal() for name in hints.labels):
        return True
    if hints.labels:
        return has_list and hints.labels != ("1",)
    return has_list and hints.schema is not None and hints.schema.file is not None


def _wrapper(files: list[Entry], *, has_media: bool) -> str | None:
    """The one folder that holds the tables or arrays, as in an unpacked archive or torchvision's download."""
    folders = {entry[0] for entry in files if len(entry) > 1}
    if "raw" in folders and not has_media:
        return "raw"
    if len(folders) != 1:
        return None
    (folder,) = folders
    return folder if not has_media or find_data_files(_inside(files, folder)) else None


def _inside(files: list[Entry], folder: str) -> list[Entry]:
    return [entry[1:] for entry in files if len(entry) > 1 and entry[0] == folder]


def _has_classes(folders: Dataset) -> bool:
    """A table beside class folders is a by-product. Beside `images` or `patient1` it has the labels."""
    classes = folders.schema.class_folders
    return len(classes) > 1 and not any(map(mentions_files, classes)) and not are_people(classes)
