"""One sample whose channels lie in several files, as the sequences of an MRI study often do."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.formats.base import Content, Header
from striate.errors import StriateError
from striate.graph import Array
from striate.graph.shapes import format_shape

MOST_FILES = 16
_SAME_SPACING = 0.01  # headers round it differently


@dataclass(frozen=True)
class ChannelFiles:
    paths: tuple[Path, ...]  # in the order of the channels
    name: str  # of the whole sample, as if it were one file

    def joined_header(self, headers: list[Header]) -> Header:
        """From those of the files, which must cover the same space."""
        first = headers[0]
        for path, header in zip(self.paths, headers, strict=True):
            if header.is_clip or header.rate:
                raise StriateError(f"{path.name} is a clip or a sound, which cannot be one of its channels")
            if header.shape[:-1] != first.shape[:-1] or not _has_same_spacing(header, first):
                raise StriateError(
                    f"{self.paths[0].name} is {_grid(first)}, but {path.name} is {_grid(header)}; "
                    "resample its channels to one grid"
                )
        channels = sum(header.shape[-1] for header in headers)
        # Together they are measurements, and no picture whose fourth channel would be its opacity.
        return first._replace(shape=(*first.shape[:-1], channels), depth="values")


def joined(contents: Iterable[Content]) -> Array:
    parts = [x if isinstance(x, np.ndarray) else np.atleast_3d(np.asarray(next(x))) for x in contents]
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def leading_file(item: Any) -> Any:
    """The file whose header places the sample in space. Any other item is given back."""
    return item.paths[0] if isinstance(item, ChannelFiles) else item


def _has_same_spacing(header: Header, other: Header) -> bool:
    if header.spacing is None or other.spacing is None:
        return True
    return np.allclose(header.spacing, other.spacing, rtol=_SAME_SPACING, atol=0)


def _grid(header: Header) -> str:
    size = format_shape(header.shape[:-1])
    if header.spacing is None:
        return size
    return f"{size} at {'x'.join(f'{step:.3g}' for step in header.spacing)} mm"
