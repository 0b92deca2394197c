"""Folders whose labels say where things are. Each layout has a reader, which knows it when it sees it."""

from collections.abc import Callable
from pathlib import Path

from striate.data.samples import Dataset, Hints
from striate.data.sources.boxes import reading as boxes
from striate.data.sources.folders import Entry

Reader = Callable[[Path, list[Entry], Hints], Dataset | None]

READERS: tuple[Reader, ...] = (boxes.read_folder,)


def read_annotated(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    """A reader gives None for another layout than its own, and where the task that was named wants others."""
    return next(filter(None, (read(root, files, hints) for read in READERS)), None)
