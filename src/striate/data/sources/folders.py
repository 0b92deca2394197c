"""Listing the files below a folder."""

import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from striate.data.formats import dicom
from striate.data.names import is_litter, is_media, suffix, valid_text
from striate.errors import StriateError

Entry = tuple[str, ...]  # a file's path below the root, in parts

_DEEPEST = 32
_BY_PRODUCTS = (
    ".txt .csv .tsv .tab .xls .xlsx .json .jsonl .xml .yaml .yml .toml .ini .cfg .md .rst .html .log .cache "
    ".py .ipynb .sh .zip .gz .tar .tgz .xmp .aae .thm .lnk .url .safetensors .onnx .pt .pth .lock"
)
_BY_PRODUCT_SUFFIXES = frozenset(_BY_PRODUCTS.split())
_BY_PRODUCT_NAMES = ("readme", "license", "licence", "copying", "makefile", "icon\r")


@dataclass
class Listing:
    files: list[Entry] = field(default_factory=list)
    loops: list[Entry] = field(default_factory=list)  # links that lead to themselves or to a folder above


def walk(root: Path, *, depth: int | None = None) -> Listing:
    """Every file but litter, in order of name. Links are followed, except in circles. A folder of
    DICOM slices is one file.

    With a `depth` this is only a look around: what lies deeper, or may not be read, is passed over.
    """
    listing = Listing()

    def visit(entry: Entry, above: frozenset[Path]) -> None:
        folder = root.joinpath(*entry)
        if (real := folder.resolve()) in above:
            listing.loops.append(entry)
            return
        if depth is not None and (len(entry) == depth or not os.access(folder, os.R_OK | os.X_OK)):
            return
        if len(entry) == _DEEPEST:
            raise StriateError(
                f"{shown(entry[:3])}/... goes past the limit of {_DEEPEST} folders within folders"
            )
        children = list(_children(folder))
        slices = set(dicom.series_among(folder, [child.name for child in children]) if entry else ())
        if slices:
            listing.files.append((*entry[:-1], entry[-1] + dicom.SERIES_SUFFIX))
        for child in children:
            try:
                is_folder = child.is_dir()
            except OSError as error:
                if error.errno == errno.ELOOP:
                    listing.loops.append((*entry, child.name))
                    continue
                is_folder = False  # reading it will say what is wrong
            if is_folder:
                visit((*entry, child.name), above | {real})
            elif child.name not in slices:
                listing.files.append((*entry, child.name))

    visit((), frozenset())
    return listing


def _children(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as children:
        in_order = sorted(children, key=lambda child: (valid_text(child.name), child.name))
    return (child for child in in_order if not is_litter(child.name))


def shown(entry: Entry) -> str:
    return "/".join(entry)


def stem(name: str) -> str:
    """Without its suffix, or the two of `scan.nii.gz`."""
    name = name.removesuffix(".gz")
    return name.rpartition(".")[0] or name


def unknown_files(files: list[Entry]) -> list[Entry]:
    """Those that may be samples in an unknown format: not pictures, their sidecars or documents."""
    others = [
        entry
        for entry in files
        if not is_media(entry[-1])
        and suffix(entry[-1]) not in _BY_PRODUCT_SUFFIXES
        and not entry[-1].lower().startswith(_BY_PRODUCT_NAMES)
    ]
    media = (entry for entry in files if is_media(entry[-1])) if others else ()
    pictures = {(entry[:-1], stem(entry[-1])) for entry in media}
    return [entry for entry in others if (entry[:-1], stem(entry[-1])) not in pictures]
