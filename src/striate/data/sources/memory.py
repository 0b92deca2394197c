"""Samples that a Python caller holds: arrays, or lists of paths, PIL images and arrays."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.names import valid_text
from striate.data.samples import Array, Hints, Samples
from striate.data.sources.layouts import channels_last
from striate.errors import StriateError


def from_memory(source: Any, hints: Hints) -> Samples:
    if _is_picture(source):
        return Samples([source])
    if hasattr(source, "__array__"):  # also a DataFrame or a tensor
        source = np.asarray(source)
        if source.dtype.kind not in "OU":
            return Samples(channels_last(source, hints))
        source = source[:, 0] if source.shape[1:] == (1,) else source
    if not isinstance(source, Iterable) or isinstance(source, dict | set | bytes):
        raise StriateError(f"expected an array, a path, or a list of them, but got {type(source).__name__}")
    given = list(source)
    if not given:
        raise StriateError("there are no samples")
    items = [_item(item, row) for row, item in enumerate(given)]
    shapes = Counter((item.shape, item.dtype) for item in items if isinstance(item, np.ndarray))
    if len(shapes) == 1 and shapes.total() == len(items):
        return Samples(channels_last(np.stack(items), hints))
    return Samples(_with_channels_last(items, hints), names=_names(items))


def _is_picture(item: Any) -> bool:
    return "PIL.Image" in sys.modules and isinstance(item, sys.modules["PIL.Image"].Image)


def _item(item: Any, row: int) -> Any:
    if isinstance(item, str | os.PathLike):
        return Path(item).expanduser()
    if _is_picture(item):
        return item
    try:
        array = np.asarray(item)
        return array.astype(np.float32) if array.dtype.kind == "O" else array
    except (TypeError, ValueError):
        raise StriateError(f"sample {row + 1} is not a path, a picture or an array of numbers") from None


def _with_channels_last(items: list[Any], hints: Hints) -> list[Any]:
    """Arrays of unequal size. The largest shows the layout most clearly, and the others follow it."""
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    if arrays and not hints.expected:
        largest: Array = max(arrays, key=np.size)
        hints = replace(hints, expected=channels_last(largest[None], hints).shape[1:])
    return [channels_last(item[None], hints)[0] if isinstance(item, np.ndarray) else item for item in items]


def _names(items: list[Any]) -> list[str] | None:
    """Paths from the folder that they share, because reports must not show where the user keeps things."""
    paths = [item.absolute().parts for item in items if isinstance(item, Path)]
    if not paths:
        return None
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return [
        valid_text("/".join(item.absolute().parts[shared:][-3:])) if isinstance(item, Path) else str(row + 1)
        for row, item in enumerate(items)
    ]
