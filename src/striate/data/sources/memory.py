"""Samples that a Python caller holds: arrays, or lists of paths, PIL images and arrays."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.formats.channel_files import ChannelFiles, leading_file
from striate.data.samples import Array, Dataset, Hints, Samples, is_masked
from striate.data.schema import Layout, Schema
from striate.data.sources.layouts import arrange, channels_last
from striate.data.sources.logs.memory import read_held_logs
from striate.data.sources.tables.frames import FrameTable, is_frame
from striate.data.sources.tables.rows import read_table
from striate.errors import StriateError


def from_memory(source: Any, hints: Hints) -> Dataset:
    if _is_picture(source):
        return Dataset({"train": Samples([source])})
    if logs := read_held_logs(source, hints):
        return logs
    if is_frame(source) and _has_named_columns(source):
        return read_table(FrameTable(source), hints, root=Path())
    if hasattr(source, "__array__"):  # also a tensor, or a DataFrame with no names
        source = _as_array(source)
        if source.dtype.kind not in "OU":
            return _from_array(source, hints)
        source = source[:, 0] if source.shape[1:] == (1,) else source
    if not isinstance(source, Iterable) or isinstance(source, dict | set | bytes):
        raise StriateError(f"expected an array, a path, or a list of them, but got {type(source).__name__}")
    given = list(source)
    if not given:
        raise StriateError("there are no samples")
    items = [_item(item, row) for row, item in enumerate(given)]
    shapes = Counter((item.shape, item.dtype) for item in items if isinstance(item, np.ndarray))
    if len(shapes) == 1 and shapes.total() == len(items):
        return _from_array(np.stack(items), hints)
    items, layout = _with_channels_last(items, hints)
    return Dataset({"train": Samples(items, names=_names(items))}, schema=Schema(layout=layout))


def _from_array(array: Array, hints: Hints) -> Dataset:
    items, layout = arrange(array, hints)
    return Dataset({"train": Samples(items)}, schema=Schema(layout=layout, shape=items.shape[1:]))


def _has_named_columns(frame: Any) -> bool:
    """Numbers such as wavelengths are names too, unless they only count the columns."""
    names = frame.columns.tolist()
    if all(isinstance(name, int | float) for name in names):
        return any(after - before != 1 for before, after in pairwise(names))
    return len(names) > 1 and any(isinstance(name, str) for name in names)


def _as_array(source: Any) -> Array:
    """What a masked array hides is missing."""
    if is_masked(source) and source.dtype.kind in "biuf":
        return np.ma.filled(source.astype(np.result_type(source.dtype, np.float32)), np.nan)
    return np.asarray(source)


def _is_picture(item: Any) -> bool:
    return "PIL.Image" in sys.modules and isinstance(item, sys.modules["PIL.Image"].Image)


def _item(item: Any, row: int) -> Any:
    if isinstance(item, str | os.PathLike):
        return Path(item).expanduser()
    if _is_picture(item):
        return item
    if isinstance(item, list | tuple) and item and all(isinstance(x, str | os.PathLike) for x in item):
        paths = tuple(Path(path).expanduser() for path in item)
        return ChannelFiles(paths, paths[0].name)
    try:
        array = _as_array(item)
        return array.astype(np.float32) if array.dtype.kind == "O" else array
    except (TypeError, ValueError):
        raise StriateError(f"sample {row + 1} is not a path, a picture or an array of numbers") from None


def _with_channels_last(items: list[Any], hints: Hints) -> tuple[list[Any], Layout | None]:
    """Arrays of unequal size. The largest shows the layout most clearly, and the others follow it."""
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    layout = None
    if arrays and not hints.model_shape:
        largest, layout = arrange(max(arrays, key=np.size)[None], hints)
        hints = replace(hints, expected=largest.shape[1:], schema=Schema(layout=layout))
    arranged = [
        channels_last(item[None], hints)[0] if isinstance(item, np.ndarray) else item for item in items
    ]
    return arranged, layout


def _names(items: list[Any]) -> list[str] | None:
    """Paths from the folder that they share, because reports must not show where the user keeps things."""
    items = list(map(leading_file, items))
    paths = [item.absolute().parts for item in items if isinstance(item, Path)]
    if not paths:
        return None
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return [
        "/".join(item.absolute().parts[shared:][-3:]) if isinstance(item, Path) else str(row + 1)
        for row, item in enumerate(items)
    ]
