"""Arrays in .npz, .npy and IDX files, paired into samples and labels by their names."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from striate.data.formats.idx import read_idx
from striate.data.formats.npy import read_npy
from striate.data.labels import as_labels, one_per_sample
from striate.data.names import GROUP_WORDS, SPLITS, is_idx, is_litter, split_of, suffix, words
from striate.data.samples import Array, Dataset, Hints, LabelKind, Samples, naming_errors
from striate.data.schema import NO_GROUPS, Schema
from striate.data.sources.layouts import arrange
from striate.data.sources.logs.memory import read_held_logs
from striate.data.sources.masks import arrays as masks
from striate.errors import StriateError
from striate.text import listed

Readers = Mapping[str, Callable[[], Array]]

_ROLES = {
    "labels": {"y", "label", "labels", "target", "targets", "mask", "masks"},
    "samples": {"x", "image", "images", "imgs", "data", "signals", "volumes", "clips", "samples", "inputs"},
}
_UNNAMED = {"arr_0": "samples", "arr_1": "labels"}  # as `np.savez(path, x, y)` calls them


def is_array_file(name: str) -> bool:
    return suffix(name) == ".npy" or is_idx(name)


def read_npz(path: Path, hints: Hints) -> Dataset:
    try:
        with naming_errors(path.name), zipfile.ZipFile(path) as archive:

            def member(name: str) -> Array:
                with archive.open(name) as file:
                    return read_npy(file, archive.getinfo(name).file_size)

            names = [name for name in archive.namelist() if suffix(name) == ".npy"]
            return _paired({name[: -len(".npy")]: partial(member, name) for name in names}, hints)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise StriateError(f"{path.name}: not an .npz file, or a cut-off or damaged one ({error})") from None


def read_array_files(paths: list[Path], hints: Hints, *, root: Path | None = None) -> Dataset:
    """With a `root`, the folders below it count as part of each file's name, as in `train/x.npy`."""
    # torchvision keeps each download beside its unpacked copy.
    plain = {path.name for path in paths}
    paths = [path for path in paths if suffix(path.name) != ".gz" or path.stem not in plain]
    names = [path.relative_to(root).as_posix() if root else path.name for path in paths]
    return _paired({name: partial(_read_file, path) for name, path in zip(names, paths, strict=True)}, hints)


def read_array_file(path: Path, hints: Hints) -> Dataset:
    """One file of samples, with the labels from the file beside it whose name differs only in saying so."""

    def gist(name: str) -> list[str]:
        plain = [word for word in words(name) if not is_idx(word) and word not in ("gz", "npy")]
        return [word for word in plain if not any(word in role for role in _ROLES.values())]

    if _role(path.name, hints) == "labels":
        raise StriateError(f"{path.name} holds labels; give the file of samples, or the folder with both")
    names = [] if hints.predicting else sorted(other.name for other in path.parent.iterdir())
    hints = _with_saved_keys(hints, names)
    beside = [
        name
        for name in names
        if is_array_file(name) and not is_litter(name) and gist(name) == gist(path.name)
    ]
    chosen = {_role(name, hints): name for name in reversed(beside)} | {"samples": path.name}
    readers = {name: partial(_read_file, path.with_name(name)) for name in chosen.values()}
    notes = [f"labels are from {chosen['labels']}"] if "labels" in chosen else []
    dataset = _read_split(chosen, readers, hints)
    return replace(dataset, notes=notes)


def _role(name: str, hints: Hints) -> str | None:
    """Whether the array of this name holds the samples, their labels or their groups."""
    present = set(words(name))
    if hints.group not in (None, NO_GROUPS) and present >= set(words(hints.group or "")):
        return "groups"
    if hints.labels and present >= set(words(hints.labels[0])):
        return "labels"
    if present & {"names", "name"}:
        return None
    if present & _ROLES["labels"]:  # before the samples, since `train_data_labels` holds labels
        return None if hints.labels else "labels"
    if present & _ROLES["samples"]:
        return "samples"
    if hints.group is None and any(word.removesuffix("s") in GROUP_WORDS for word in present):
        return "groups"
    return _UNNAMED.get(name)


def _paired(readers: Readers, hints: Hints) -> Dataset:
    hints = _with_saved_keys(hints, list(readers))
    found: dict[str, dict[str | None, str]] = {split: {} for split in SPLITS}
    for name in readers:
        if role := _role(name, hints) or ("samples" if len(readers) == 1 else None):
            other = found[split_of(name) or "train"].setdefault(role, name)
            if other != name and role != "groups":
                raise StriateError(f"both {other} and {name} could be the {role}; keep one of them")
    parts: dict[str, Dataset] = {}
    for split, chosen in found.items():
        if "samples" in chosen:
            parts[split] = _read_split(chosen, readers, hints)
            hints = replace(hints, schema=hints.schema or parts[split].schema)
    if not parts:
        raise StriateError(
            f"cannot tell the samples among {listed(list(readers), 8) or 'no arrays'}; "
            "name the arrays x and y, or x_train, y_train, x_test and y_test"
        )
    first = next(iter(parts.values()))
    unused = sorted(set(readers) - {name for split in parts for name in found[split].values()})
    notes = [f"not used: {listed(unused)}"] if unused else []
    splits = {split: part.splits["train"] for split, part in parts.items()}
    return replace(first, splits=splits, notes=notes)


def _with_saved_keys(hints: Hints, names: list[str]) -> Hints:
    """The keys that training was given. The name of a table's column is one only if an array bears it."""
    if hints.schema is None:
        return hints
    wanted = hints.labels or hints.schema.labels
    is_key = not (hints.schema.values or hints.schema.file or len(wanted) != 1)
    is_present = any(set(words(name)) >= set(words(wanted[0])) for name in names) if wanted else False
    return replace(
        hints, label=wanted if is_key or is_present else None, group=hints.group or hints.schema.group
    )


def _read_split(chosen: Mapping[str | None, str], readers: Readers, hints: Hints) -> Dataset:
    values = readers[chosen["samples"]]()
    given = readers[chosen["labels"]]() if "labels" in chosen and not hints.predicting else None
    if masks.wants_masks(hints) and (given is None or masks.label_rows(values, given)):
        of_rows = replace(hints, label=None, row_labels=given, labels_given=given is not None)
        if log := read_held_logs(values, of_rows):
            return log
    has_masks = given is not None and masks.are_masks(values, given, hints)
    if has_masks:
        hints = masks.with_layout(hints, values, masks.annotations(given, hints))
    shape = hints.model_shape
    if hints.predicting and shape and values.shape in (shape, shape[:-1], (shape[-1], *shape[:-1])):
        values = values[None]  # a file of one sample
    with naming_errors(chosen["samples"]):
        items, layout = arrange(values, hints)
    schema = Schema(labels=hints.labels, group=hints.group, layout=layout, shape=items.shape[1:])
    if hints.predicting:
        return Dataset({"train": Samples(items)}, [], schema)
    if hints.labels and "labels" not in chosen and not hints.schema:
        raise StriateError(f"there is no array named {hints.labels[0]} to go with {chosen['samples']}")
    labels = groups = None
    if has_masks:
        labels = masks.annotations(given, hints)
        with naming_errors(chosen["labels"]):
            labels = one_per_sample(labels, len(items), "masks")
    elif given is not None:
        with naming_errors(chosen["labels"]):
            labels = as_labels(_decoded(given), len(items))
        labels = labels.astype(np.int64) if labels.dtype.kind in "iu" else labels
        if labels.ndim > 1:
            schema = replace(schema, labels=())  # one key does not name several columns
    if "groups" in chosen:
        groups = one_per_sample(_decoded(readers[chosen["groups"]]()), len(items), "groups")
    kind: LabelKind | None = None
    if has_masks:
        kind = "masks"
    elif is_idx(chosen.get("labels", "")):
        kind = "classes"
    return Dataset({"train": Samples(items, labels, groups=groups)}, [], schema, kind)


def _decoded(values: Array) -> Array:
    return np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values


def _read_file(path: Path) -> Array:
    with naming_errors(path.name):
        if suffix(path.name) != ".npy":
            return read_idx(path)
        with path.open("rb") as file:
            return read_npy(file, path.stat().st_size)
