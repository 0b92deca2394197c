"""Arrays in .npz, .npy and IDX files, paired into samples and labels by their names."""

import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from striate.data import cache
from striate.data.formats.idx import read_idx
from striate.data.labels import as_labels, one_per_sample
from striate.data.names import SPLITS, is_idx, is_litter, split_of, suffix, words
from striate.data.samples import Array, Dataset, Hints, Samples, naming_errors
from striate.data.sources.layouts import channels_last
from striate.errors import StriateError
from striate.text import listed

Readers = Mapping[str, Callable[[], Array]]

# Labels come first: `train_data_labels` holds labels.
_ROLES = {
    "labels": {"y", "label", "labels", "target", "targets"},
    "samples": {"x", "image", "images", "imgs", "data", "signals", "volumes", "clips", "samples", "inputs"},
}
_UNNAMED = {"arr_0": "samples", "arr_1": "labels"}  # as `np.savez(path, x, y)` calls them


def is_array_file(name: str) -> bool:
    return suffix(name) == ".npy" or is_idx(name)


def read_npz(path: Path, hints: Hints) -> Dataset:
    try:
        with naming_errors(path.name), zipfile.ZipFile(path) as archive:

            def member(name: str) -> Array:
                with archive.open(name) as file:
                    return _read_npy(file)

            names = [name for name in archive.namelist() if suffix(name) == ".npy"]
            return _paired({name[:-4]: partial(member, name) for name in names}, hints)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise StriateError(f"{path.name}: not an .npz file, or a cut-off or damaged one ({error})") from None


def read_array_files(paths: list[Path], hints: Hints) -> Dataset:
    # torchvision keeps each download beside its unpacked copy.
    plain = {path.name for path in paths}
    paths = [path for path in paths if suffix(path.name) != ".gz" or path.stem not in plain]
    return _paired({path.name: partial(_read_file, path) for path in paths}, hints)


def read_array_file(path: Path, hints: Hints) -> Dataset:
    """One file of samples, with the labels from the file beside it whose name differs only in saying so."""

    def gist(name: str) -> list[str]:
        plain = [word for word in words(name) if not is_idx(word) and word not in ("gz", "npy")]
        return [word for word in plain if not any(word in role for role in _ROLES.values())]

    if _role(path.name, hints) == "labels":
        raise StriateError(f"{path.name} holds labels; give the file of samples, or the folder with both")
    names = [] if hints.predicting else sorted(other.name for other in path.parent.iterdir())
    beside = [
        name
        for name in names
        if is_array_file(name) and not is_litter(name) and gist(name) == gist(path.name)
    ]
    chosen = {_role(name, hints): name for name in reversed(beside)} | {"samples": path.name}
    readers = {name: partial(_read_file, path.with_name(name)) for name in chosen.values()}
    notes = [f"labels are from {chosen['labels']}"] if "labels" in chosen else []
    return Dataset({"train": _samples(chosen, readers, hints)}, notes)


def _role(name: str, hints: Hints) -> str | None:
    present = set(words(name))
    for role, wanted in (("groups", hints.group), ("labels", hints.label)):
        if wanted and present >= set(words(wanted)):
            return role
    if present & {"names", "name"}:
        return None
    roles = (
        role for role, known in _ROLES.items() if present & known and not (role == "labels" and hints.label)
    )
    return _UNNAMED.get(name) or next(roles, None)


def _paired(readers: Readers, hints: Hints) -> Dataset:
    found: dict[str, dict[str | None, str]] = {split: {} for split in SPLITS}
    for name in readers:
        if role := _role(name, hints) or ("samples" if len(readers) == 1 else None):
            other = found[split_of(name) or "train"].setdefault(role, name)
            if other != name:
                raise StriateError(f"both {other} and {name} could be the {role}; keep one of them")
    splits = {}
    for split, chosen in found.items():
        if "samples" in chosen:
            splits[split] = samples = _samples(chosen, readers, hints)
            hints = replace(hints, expected=hints.expected or np.shape(samples.items)[1:])
    if not splits:
        raise StriateError(
            f"cannot tell the samples among {listed(list(readers), 8) or 'no arrays'}; "
            "name the arrays x and y, or x_train, y_train, x_test and y_test"
        )
    unused = sorted(set(readers) - {name for split in splits for name in found[split].values()})
    return Dataset(splits, [f"not used: {listed(unused)}"] if unused else [])


def _samples(chosen: Mapping[str | None, str], readers: Readers, hints: Hints) -> Samples:
    values = readers[chosen["samples"]]()
    if hints.predicting and hints.expected and values.shape in (hints.expected, hints.expected[:-1]):
        values = values[None]  # a file of one sample
    with naming_errors(chosen["samples"]):
        items = channels_last(values, hints)
    if hints.predicting:
        return Samples(items)
    for role, wanted in (("labels", hints.label), ("groups", hints.group)):
        if wanted and role not in chosen:
            raise StriateError(f"there is no array named {wanted} to go with {chosen['samples']}")
    labels = groups = None
    if "labels" in chosen:
        values = readers[chosen["labels"]]()
        with naming_errors(chosen["labels"]):
            labels = as_labels(_plain_labels(values), len(items))
            labels = labels.astype(np.int64) if labels.dtype.kind in "iu" else labels
    if "groups" in chosen:
        groups = one_per_sample(readers[chosen["groups"]](), len(items), "groups")
    return Samples(items, labels, groups=groups)


def _plain_labels(values: Array) -> Array:
    if values.dtype.kind == "S":
        return np.char.decode(values, errors="replace")
    is_matrix = values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf"
    if is_matrix and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        return values.argmax(1)
    return values


def _read_file(path: Path) -> Array:
    with naming_errors(path.name):
        if suffix(path.name) != ".npy":
            return read_idx(path)
        with path.open("rb") as file:
            return _read_npy(file, path)


def _read_npy(file: IO[bytes], mappable: Path | None = None) -> Array:
    """Unlike `np.load`, this keeps a large member of an archive out of memory."""
    npy, head = np.lib.format, BytesIO(file.read(1 << 14))  # so a header's claim of length allocates nothing
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
        )
        shape, fortran, dtype = read_header(head)
    except (ValueError, SyntaxError, TokenError, TypeError):
        raise StriateError("not a NumPy array, or a damaged one") from None
    file.seek(head.tell())
    if dtype.hasobject:
        raise StriateError(
            "it holds Python objects, which are never unpickled; save arrays of numbers or text"
        )
    if dtype.subdtype or len(shape) > 5:
        raise StriateError(f"expected a plain array of up to 5 axes, but got {shape} of {dtype}")
    size = math.prod(shape) * dtype.itemsize
    if size <= 0 or min(shape, default=1) < 1:
        raise StriateError(f"an array of shape {shape} holds no values")
    if mappable and cache.MEMORY_BYTES < size <= mappable.stat().st_size - file.tell():
        values = np.asarray(np.memmap(mappable, np.uint8, "r", file.tell(), size))
    else:
        values = cache.collect(cache.read_exactly(file, size))
    return values.view(dtype).reshape(shape, order="F" if fortran else "C")
