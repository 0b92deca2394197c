"""A table with a row for each sample, which names its file and that of its mask."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from striate.data.annotation import objects
from striate.data.masks import MaskFile, Reading
from striate.data.names import GROUP_WORDS, SPLITS, is_media, split_of
from striate.data.samples import Dataset, Hints, Samples
from striate.data.schema import NO_GROUPS, Schema
from striate.data.sources.groups import from_cells
from striate.data.sources.masks.pairing import count_mask_words
from striate.data.sources.tables import headings
from striate.data.sources.tables.file_column import Finder
from striate.data.sources.tables.split_column import headed_split_column, split_of_row
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import shortened

_WIDEST = 32  # columns; a wider table holds the values themselves


def find_columns(table: Table, hints: Hints) -> tuple[int, int] | None:
    """Those of the samples and of their masks, if it has both."""
    if table.width > _WIDEST:
        return None
    files = [column for column in range(table.width) if any(map(is_media, table.column(column)))]
    masks = [column for column in files if count_mask_words(table.heading(column))]
    if hints.labels:
        masks = [column for column in files if table.heading(column) == hints.labels[0]]
    elif not masks and hints.task and len(files) == 2:
        masks = files[1:]
    samples = [column for column in files if column not in masks]
    return (samples[0], masks[0]) if samples and masks else None


def read_table(table: Table, columns: tuple[int, int], hints: Hints, root: Path) -> Dataset:
    places = {headings.bare(heading): place for place, heading in enumerate(table.header or [])}
    split_column = headed_split_column(table, places)
    group_column = _group_column(places, hints)
    by_split = defaultdict(list)
    for line, cells in table.text_rows().items():
        split = "train" if split_column is None else split_of_row(cells[split_column], "", line)
        by_split[split].append(cells)

    finder = Finder(root, split_of(table.path.stem) if table.path else None)
    splits = {}
    for split in filter(by_split.__contains__, SPLITS):
        rows = by_split[split]
        groups = None if group_column is None else from_cells([cells[group_column] for cells in rows])
        files = np.array(rows, object)[:, columns].tolist()
        splits[split] = _samples(files, groups, finder, Reading(hints.masks, hints.ignore))
    group = None if group_column is None else table.heading(group_column)
    notes = [
        *table.notes,
        f"samples are from {table.name(columns[0])}, and masks from {table.name(columns[1])}",
    ]
    return Dataset(splits, notes, Schema(group=group), "masks")


def _group_column(places: dict[str, int], hints: Hints) -> int | None:
    if hints.group == NO_GROUPS:
        return None
    if hints.group:
        return places.get(headings.bare(hints.group))
    return next((place for name, place in places.items() if name.removesuffix("id") in GROUP_WORDS), None)


def _samples(files: list[list[str]], groups: Any, finder: Finder, reading: Reading) -> Samples:
    """Where no row names a mask, the samples are unlabelled."""
    is_labelled = any(mask for _, mask in files)
    items: list[Any] = []
    labels, names = [], []
    for sample, mask in files:
        item, mask_path = finder.find(sample) or StriateError("No such file"), finder.find(mask)
        if is_labelled and mask_path is None:
            mask_name = PureWindowsPath(mask).name
            item = StriateError(f"its mask {shortened(mask_name)} is not there" if mask else "it has no mask")
        items.append(item)
        labels.append(MaskFile((mask_path,) if mask_path else (), reading))
        names.append(PureWindowsPath(sample).name if PureWindowsPath(sample).root else sample)
    return Samples(items, objects(labels) if is_labelled else None, names, groups)
