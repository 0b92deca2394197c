"""Folders whose labels say where things are. Each layout has a reader, which knows it when it sees it."""

from collections.abc import Callable
from pathlib import Path

from striate.data.samples import Dataset, Hints
from striate.data.sources import faults
from striate.data.sources.boxes import reading as boxes
from striate.data.sources.folders import Entry
from striate.data.sources.masks import reading as masks

Reader = Callable[[Path, list[Entry], Hints], Dataset | None]


def _read_boxes(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    dataset = boxes.read_folder(root, files, hints)
    if dataset:
        masks.refuse_beside_boxes(files, hints)
    return dataset


READERS: tuple[Reader, ...] = (faults.read_folder, _read_boxes, masks.read_folder)


def read_annotated(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    """A reader gives None for another layout than its own, and where the task that was named wants others."""
    return next(filter(None, (read(root, files, hints) for read in READERS)), None)
