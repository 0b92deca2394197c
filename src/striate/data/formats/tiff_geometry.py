"""Where a TIFF's pixels lie: a stack's spacing as ImageJ or OME state it, and a map's place on the earth."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from striate.graph import Array

_MILLIMETRES = {
    "nm": 1e-6,
    "um": 1e-3,
    "µm": 1e-3,
    "μm": 1e-3,
    "\\u00B5m": 1e-3,
    "micron": 1e-3,
    "mm": 1,
    "cm": 10,
}
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_COLOURS = 256


def spacing_of(page: Any) -> tuple[float, ...] | None:
    """Millimetres between slices, rows and columns."""
    imagej = page.parent.imagej_metadata or {}
    try:
        if page.is_ome:
            sizes = dict(re.findall(r'\bPhysicalSize(\w+)="([^"]*)"', page.description))
            steps = [float(sizes[axis]) * _MILLIMETRES[sizes.get(f"{axis}Unit", "um")] for axis in "ZYX"]
        else:
            across, down = page.resolution
            steps = [
                step * _MILLIMETRES[imagej["unit"]] for step in (imagej["spacing"], 1 / down, 1 / across)
            ]
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    return tuple(steps) if all(0 < step < math.inf for step in steps) else None


def write_like(path: Path, mask: Array, rank: int, source: Path | None, palette: Array | None) -> None:
    """Values or colours, with the geometry of the source if that is a TIFF too."""
    import tifffile

    options: dict[str, Any] = {"photometric": "rgb" if mask.ndim > rank else "minisblack"}
    if palette is not None:
        colours = np.resize(palette, (_COLOURS, 3)).T.astype(np.uint16) * 257
        options = {"photometric": "palette", "colormap": colours}
    if source and source.suffix.lower() in (".tif", ".tiff", ".btf"):
        options |= _geometry(source, rank, mask)
    tifffile.imwrite(path, mask, compression="zlib", **options)


def _geometry(source: Path, rank: int, mask: Array) -> dict[str, Any]:
    import tifffile

    try:
        tiff = tifffile.TiffFile(source)
    except tifffile.TiffFileError:  # it was another format under this suffix
        return {}
    with tiff:
        page = tiff.pages.first
        spacing = spacing_of(page) if rank == 3 else None
        if spacing and mask.dtype.kind == "u" and mask.itemsize <= 2:  # all that ImageJ holds
            depth, down, across = (step * 1000 for step in spacing)
            metadata = {"spacing": depth, "unit": "um", "axes": "ZYXS"[: mask.ndim]}
            return {"imagej": True, "resolution": (1 / across, 1 / down), "metadata": metadata}
        tags = [page.tags[code].astuple() for code in _GEOTIFF_TAGS if code in page.tags]
        return {"resolution": page.resolution, "resolutionunit": page.resolutionunit, "extratags": tags}
