"""Pictures or clips that are labelled by the folders that they lie in, or by their own names."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.data.labels import from_text
from striate.data.names import is_media, is_store, split_of, valid_text
from striate.data.samples import Array, Dataset, Hints, Samples
from striate.data.schema import NO_GROUPS, Schema
from striate.data.sources import file_names
from striate.data.sources.folders import Entry, shown, unknown_files
from striate.data.sources.levels import FEWEST_GROUPS, Levels, are_people, choose_levels
from striate.data.sources.split_folders import Placed, divide
from striate.errors import StriateError
from striate.text import listed

_FEWEST_UNKNOWN = 3  # files of an unknown kind that make a folder look like one of samples
_NEARLY_ALL = 0.8
_UNLABELLED = ("unlabeled", "unlabelled")


def read_class_folders(
    root: Path, files: list[Entry], hints: Hints, is_sample: Callable[[str], bool] = is_media
) -> Dataset:
    """Samples for the pictures and clips among `files`. Those in no class folder have no labels."""
    media = [entry for entry in files if is_sample(entry[-1])]
    splits: dict[str, Samples] = {}
    schema = Schema()
    used: set[Entry] = set()
    for split, placed in divide(_in_main_store(media)).items():
        is_held_out = bool(splits) or split != "train"
        if _is_classed(placed, is_held_out=is_held_out, hints=hints):
            levels = choose_levels([file.folders for file in placed if file.folders], hints)
            placed = [file for file in placed if _has_class(file, levels, hints)]
            labels = [valid_text(file.folders[levels.classes]) for file in placed]
            groups = _groups(placed, levels, hints)
            if not splits:
                offset = None if groups is None or levels.groups is None else levels.groups - levels.classes
                schema = Schema(
                    class_folders=tuple(sorted(set(labels))), class_level=levels.classes, group_level=offset
                )
        else:
            names = [file.entry[-1] for file in placed]
            pattern = file_names.label_pattern(names, hints)
            labels, groups = file_names.labels_in(names, pattern), None
            if labels and not splits:
                schema = Schema(label_pattern=pattern)
        if not splits:
            hints = replace(hints, schema=hints.schema or schema)
        splits[split] = Samples(
            [root.joinpath(*file.entry) for file in placed],
            _as_array(labels, are_from_names=schema.label_pattern is not None),
            [shown(file.entry) for file in placed],
            None if groups is None else np.array(groups),
        )
        used.update(file.entry for file in placed)
    _check_nothing_vanishes(files, used)
    first = next(iter(splits.values())).labels
    # Numbers in names may be ages as well as digits, which is for the task to judge.
    are_numbers = first is not None and first.dtype.kind != "U"
    dataset = _without_shared_folders_as_groups(
        Dataset(splits, [], schema, None if are_numbers else "classes")
    )
    return replace(dataset, notes=dataset.notes + _notes(dataset, files, media, used))


def _in_main_store(media: list[Entry]) -> list[Entry]:
    """Where nearly all pictures lie in folders within `images`, those beside it are figures and the like."""
    inside = Counter(entry[0] for entry in media if len(entry) > 2)
    if len(inside) != 1:
        return media
    ((folder, count),) = inside.items()
    if count > _NEARLY_ALL * len(media) and is_store(folder) and not split_of(folder):
        return [entry for entry in media if entry[0] == folder]
    return media


def _is_classed(placed: list[Placed], *, is_held_out: bool, hints: Hints) -> bool:
    """Pictures that mostly lie loose are unlabelled, whatever folder of thumbnails sits among them.

    So are those in folders with names such as `images` and `unknown`.
    """
    inside = [file.folders for file in placed if file.folders]
    names = {folder for folders in set(inside) for folder in folders}
    known = hints.schema.class_folders if hints.schema else ()
    if not names.intersection(known) and all(is_store(name) or _is_unlabelled(name) for name in names):
        return False
    if is_held_out and known and not names.intersection(known) and are_people(names):
        return False
    return len({folders[0] for folders in inside}) > 1 or 2 * len(inside) > len(placed)


def _is_unlabelled(folder: str) -> bool:
    return folder.lower() in (*_UNLABELLED, "unknown", "all", "data")


def _has_class(file: Placed, levels: Levels, hints: Hints) -> bool:
    """Beside other classes, `unknown` is one too, but `unlabelled` is none."""
    if len(file.folders) <= levels.classes:
        return False
    folder = file.folders[levels.classes]
    return folder.lower() not in _UNLABELLED or bool(hints.schema and folder in hints.schema.class_folders)


def _as_array(labels: list[str], *, are_from_names: bool) -> Array | None:
    if not labels:
        return None
    return from_text(labels) if are_from_names else np.array(labels)


def _groups(placed: list[Placed], levels: Levels, hints: Hints) -> list[str] | None:
    """A folder's name is its group in every class. A file in no such folder is a group of its own."""
    level = levels.groups
    if level is None or NO_GROUPS in (hints.group, hints.schema and hints.schema.group):
        return None
    inside = [file.folders[level] for file in placed if len(file.folders) > level]
    is_saved = hints.schema is not None and hints.schema.group_level is not None
    are_enough = len(set(inside)) >= FEWEST_GROUPS or are_people(inside)  # people count however few they are
    if not inside or (not is_saved and not (are_enough and len(inside) > len(set(inside)))):
        return None
    names = (file.folders[level] if len(file.folders) > level else shown(file.entry) for file in placed)
    return list(map(valid_text, names))


def _without_shared_folders_as_groups(dataset: Dataset) -> Dataset:
    """`day` and `night` in both splits are no groups. The same patients there would be a leak."""
    found = [set(part.groups.tolist()) for part in dataset.splits.values() if part.groups is not None]
    if len(found) < 2 or not found[-1] <= found[0] or are_people(found[-1]):
        return dataset
    splits = {name: replace(part, groups=None) for name, part in dataset.splits.items()}
    notes = [
        f"the folders {listed(sorted(found[-1]), 3)} are not used as groups, since your splits share them"
    ]
    return replace(dataset, splits=splits, notes=notes, schema=replace(dataset.schema, group_level=None))


def _check_nothing_vanishes(files: list[Entry], used: set[Entry]) -> None:
    """A folder that mostly holds files of an unknown kind may be a class, or most of one."""
    unknown = [entry for entry in unknown_files(files) if len(entry) > 1]
    sizes = Counter(entry[:-1] for entry in files) if unknown else Counter()
    for folder, count in Counter(entry[:-1] for entry in unknown).items():
        is_beside_samples = any(entry[: len(folder) - 1] == folder[:-1] for entry in used)
        if count >= _FEWEST_UNKNOWN and 2 * count > sizes[folder] and is_beside_samples:
            names = listed([entry[-1] for entry in unknown if entry[:-1] == folder], 3)
            raise StriateError(
                f"{shown(folder)} holds files that are not in a known format ({names}); "
                "convert them, or move them away if they are not samples"
            )


def _notes(dataset: Dataset, files: list[Entry], media: list[Entry], used: set[Entry]) -> list[str]:
    notes = []
    first = next(iter(dataset.splits.values()))
    if first.labels is not None and not dataset.schema.class_folders:
        notes.append("labels are from the files' names")
    if strays := [shown(entry) for entry in media if entry not in used]:
        notes.append(f"ignored, since they are in no class or split folder: {listed(strays, 3)}")
    if others := list(map(shown, sorted(set(files) - set(media)))):
        notes.append(f"ignored, since they are not pictures, clips or sounds: {listed(others, 3)}")
    return notes
