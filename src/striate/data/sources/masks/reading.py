"""Whether a source holds masks, and whether they or other labels are what is meant."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from striate.data.names import TABLE_SUFFIXES, is_media, mentions_files, suffix
from striate.data.samples import Dataset, Hints, Samples
from striate.data.schema import Schema
from striate.data.sources.boxes import coco
from striate.data.sources.folders import Entry, shown
from striate.data.sources.marked_tables import read_marked_tables
from striate.data.sources.masks import arrays, folders, outlines, run_lengths, tables
from striate.data.sources.tables import headings
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import counted

_MOST_CLASS_FOLDERS, _FEWEST_MASKS_A_CLASS = 12, 3
_WHOLE_SAMPLE_TASKS = "--task classify, tag or regress"

Reader = Callable[[Path, list[Entry], Hints], Dataset]


def read_folder(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    """Files of masks go before any outlines, which they were usually made from."""
    if not _may_be_wanted(hints):
        return None
    if listed := read_marked_tables(root, files, hints, tables.find_columns, read_table):
        return listed
    found = folders.find_masks(files, hints)
    if found and any(kind.masks for kind in found.kinds):
        return folders.read_pairs(root, files, found, hints) if hints.task else None
    if listed := read_marked_tables(root, files, hints, run_lengths.find_columns, run_lengths.read_table):
        return listed
    if splits := coco.read_folder(root, files):
        return outlines.of_coco(splits, hints) if hints.task or coco.has_outlines(splits) else None
    if drawn := outlines.read_labelme(root, files, hints):
        return drawn
    return folders.read_pairs(root, files, found, hints) if found and hints.task else None


def read_file(path: Path, hints: Hints) -> Dataset | None:
    if suffix(path.name) != ".json" or not _may_be_wanted(hints):
        return None
    splits = coco.read_file(path)
    return outlines.of_coco(splits, hints) if splits else None


def read_table(table: Table, hints: Hints, root: Path) -> Dataset | None:
    """With a column of labels too, it could be meant for either."""
    if hints.labels_given or not _may_be_wanted(hints):
        return None
    columns = tables.find_columns(table, hints)
    if columns is None:
        return run_lengths.read_table(table, hints, root)
    others = [table.heading(column) for column in range(table.width) if column not in columns]
    labels = [heading for heading in others if headings.bare(heading) in headings.LABELS]
    if labels and not (hints.task or hints.labels):
        raise StriateError(
            f"it names masks, and has labels in {labels[0]!r} too; "
            f"give --task segment for the masks, or {_WHOLE_SAMPLE_TASKS} for those labels"
        )
    return tables.read_table(table, columns, hints, root)


def _may_be_wanted(hints: Hints) -> bool:
    return arrays.wants_masks(hints) or not (hints.task or hints.wanted)


def refuse_beside_boxes(files: list[Entry], hints: Hints) -> None:
    found = None if hints.task else folders.find_masks(files, hints)
    if found:
        raise StriateError(
            f"the pictures have both boxes and masks ({shown(found.masks[0])}); "
            "give --task detect for a box around each object, or --task segment for a mask"
        )


def read_either(root: Path, files: list[Entry], hints: Hints, read_labels: Reader) -> Dataset:
    """Masks, or the labels of whole samples that `read_labels` finds. A folder with both needs a task."""
    named = folders.find_masks(files, hints)
    found = named or _pairs(files)
    if found is None:
        return read_labels(root, files, hints)
    labelled = _whole_samples(root, files, found.masks, hints, read_labels)
    if labelled and (hints.task or hints.labels or hints.model_shape):
        return labelled
    examples = f"({shown(found.pictures[0])}, {shown(found.masks[0])})"
    if hints.task or hints.model_shape:
        raise StriateError(
            f"these are pictures beside their masks {examples}, which is data for segmentation"
        )
    if not named:
        raise StriateError(
            f"these are pairs of pictures {examples}; give --task segment if the second is a mask, "
            f"or {_WHOLE_SAMPLE_TASKS} if the folders label whole samples"
        )
    if labelled and not _are_cases(labelled.schema.class_folders, len(found.masks)):
        raise StriateError(
            f"the pictures have masks {examples}, and folders or a table label them too; "
            f"give --task segment for the masks, or {_WHOLE_SAMPLE_TASKS} for those labels"
        )
    return folders.read_pairs(root, files, found, hints)


def _are_cases(folders: tuple[str, ...], masks: int) -> bool:
    """Whether they are patients or places, and no classes."""
    are_numbered = all(any(map(str.isdigit, folder)) for folder in folders)
    are_small = masks < _FEWEST_MASKS_A_CLASS * len(folders)
    return len(folders) > _MOST_CLASS_FOLDERS or (are_numbered and are_small)


def _pairs(files: list[Entry]) -> folders.Found | None:
    """Two folders of the same names, and no table of labels."""
    has_table = any(suffix(entry[-1]) in {*TABLE_SUFFIXES, ".xlsx"} - {".txt"} for entry in files)
    has_two_folders = len({entry[-2] for entry in files if len(entry) > 1}) == 2
    return folders.find_unnamed_masks(files) if has_two_folders and not has_table else None


def _whole_samples(
    root: Path, files: list[Entry], masks: list[Entry], hints: Hints, read: Reader
) -> Dataset | None:
    """The masks are left out, unless their folder is one class among others, as `mask` beside `face` is."""

    def labelled(some: list[Entry]) -> Dataset | None:
        try:
            dataset = read(root, some, hints)
        except StriateError:
            return None
        labels = next(iter(dataset.splits.values())).labels
        if labels is None or any(map(mentions_files, dataset.schema.class_folders)):
            return None
        names = set(map(str, labels.tolist()))
        lists_the_masks = any(map(is_media, names))  # as CamVid's train.txt does
        return dataset if len(names) > 1 and not lists_the_masks else None

    left_out = set(masks)
    whole, without = labelled(files), labelled([entry for entry in files if entry not in left_out])
    if without and (whole is None or whole.schema.class_folders == without.schema.class_folders):
        return replace(without, notes=[*without.notes, f"left out {counted(len(masks), 'mask')}"])
    is_a_class = whole is not None and "mask" in map(str.lower, whole.schema.class_folders)
    return whole if is_a_class or hints.task or hints.labels or hints.model_shape else None


def without_masks(files: list[Entry], hints: Hints) -> list[Entry]:
    """For a model of masks, those in a folder are nothing to predict."""
    found = folders.find_masks(files, Hints()) if arrays.wants_masks(hints) else None
    masks = set(found.masks if found else ())
    return [entry for entry in files if entry not in masks]


def read_array_inputs(paths: list[Path], hints: Hints) -> Samples | None:
    """Each .npy file is one sample, if the model was trained on such files or the first holds only one."""
    paths = [path for path in paths if path.suffix.lower() == ".npy"]
    schema = hints.schema or Schema()
    if not (paths and (schema.beside_masks or arrays.is_one_sample(paths[0], hints))):
        return None
    layout = schema.layout if schema.beside_masks else None
    items, _ = arrays.read_files(paths, None, hints.layout or layout, hints.model_shape)
    return Samples(items, names=list(map(str, paths)))
