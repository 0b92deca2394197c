"""Decode samples once, into one array, and keep account of those that could not be read."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate.data import scene_store
from striate.data.annotation import Annotation, are_annotations, objects
from striate.data.cache import collect, expire, recall, remember, require_room
from striate.data.decoding import array_blocks, is_ready, item_blocks
from striate.data.fingerprints import ROUGH_LENGTH, exact_fingerprints, rough_fingerprints
from striate.data.formats import dicom
from striate.data.formats.channel_files import ChannelFiles
from striate.data.preprocessing import Preprocessing
from striate.data.samples import Array, Progress, Samples
from striate.data.scene_decoding import for_cache
from striate.data.scenes import content_hash
from striate.data.tiling import Tiling
from striate.data.windows import loading as window_loading
from striate.data.windows import recordings
from striate.data.windows.stretches import stretch_names
from striate.data.windows.views import Spans
from striate.errors import StriateError
from striate.files import file_identity
from striate.text import listed

_FINGERPRINTED_PIXELS = 1 << 20  # of a scene; a rough fingerprint sees far fewer


class Skipped(NamedTuple):
    """A sample that `load` could not read: its row among the `Samples`, its name and the reason."""

    row: int
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Loaded:
    """What `load` gives: samples at the network's size, not yet scaled.

    Attributes:
        array: The samples, one a row, with the channels last. It may be the caller's own array or a memory
            map, so do not write to it.
        labels: The label of each row, or None.
        groups: The group of each row, or None. Windows always have groups.
        kept: The row that each sample had before any were skipped. The windows of one file share its row.
        skipped: The samples that could not be read.
        names: The samples' names, by the rows that `kept` refers to.
        threads: How many threads loaded it, which further work on it may use too.
        spans: If the samples are windows, where each lies in its recording.
    """

    array: Array
    labels: Array | None
    groups: Array | None
    kept: Array
    skipped: list[Skipped]
    names: list[str] | None = None
    threads: int | None = None
    spans: Spans | None = None

    def __len__(self) -> int:
        return len(self.array)

    def title(self, row: int) -> str:
        """Its name, and for a window its place."""
        return self.name(row) if self.spans is None else f"{self.name(row)}, {self.spans.describe(row)}"

    @property
    def subjects(self) -> Array | None:
        """The groups, unless they are only stretches of time, whose names mean nothing in other data."""
        return self.groups if self.spans is None or self.spans.has_subjects else None

    @property
    def has_pooled_scores(self) -> bool:
        """Whether the windows of each file are scored together, as one sample."""
        return self.spans is not None and self.spans.are_of_clips

    @property
    def scored_groups(self) -> Array | None:
        """The groups that a score's confidence interval resamples."""
        return self.subjects if self.has_pooled_scores else self.groups

    @property
    def rank(self) -> int:
        """The number of spatial axes: 1 for signals, 2 for images and 3 for volumes and clips."""
        return self.array.ndim - 2

    @property
    def sample_size(self) -> int:
        """The number of values in a sample."""
        return math.prod(self.array.shape[1:])

    def name(self, row: int) -> str:
        """What the user calls the sample in this row: a file's name, an id, or else its number from 1."""
        return str(self.kept[row] + 1) if self.names is None else self.names[self.kept[row]]

    @cached_property
    def fingerprints(self) -> Array:
        """A 64-bit hash of each sample's values."""
        return exact_fingerprints(self.array)

    @cached_property
    def rough_fingerprints(self) -> Array:
        """A few bytes for each sample, which are nearly equal for near copies."""
        if self.spans is not None and self.spans.are_rows:  # a rhythm repeats itself without being a copy
            return np.zeros((len(self), ROUGH_LENGTH), np.int8)
        return rough_fingerprints(self.array, self.threads)

    def digest(self, version: int = 2) -> str:
        """A hash that changes when any sample, label or group does, or their order.

        Run folders of format 1 hold that of `version=1`, which is slower.
        """
        if version == 1:
            digest = hashlib.sha256(b"".join(hashlib.sha256(row.data).digest()[:8] for row in self.array))
        else:
            digest = hashlib.sha256(self.fingerprints.data)
        for column in (self.labels, self.groups):
            digest.update(repr(None if column is None else column.tolist()).encode())
        return digest.hexdigest()


class LoadedScenes(Loaded):
    """Its `array` holds a `Scene` for each sample."""

    @property
    def rank(self) -> int:
        return len(self.array[0].shape) if len(self) else 0

    @property
    def sample_size(self) -> int:
        return min((scene.pixels.size for scene in self.array), default=0)

    @cached_property
    def fingerprints(self) -> Array:
        return np.array([content_hash(scene.pixels) for scene in self.array], np.uint64)

    @cached_property
    def rough_fingerprints(self) -> Array:
        each = [rough_fingerprints(scene.thinned(_FINGERPRINTED_PIXELS)[None]) for scene in self.array]
        return np.concatenate([np.empty((0, ROUGH_LENGTH), np.int8), *each])


def load(
    samples: Samples,
    preprocessing: Preprocessing,
    *,
    skip: bool = False,
    cache: bool = False,
    in_windows: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Loaded:
    """Decode the samples and bring them to the size and units of `preprocessing`. They are not scaled.

    A sound or video that is longer than one sample becomes several windows, which `Loaded.spans` locates.

    Args:
        samples: One of the splits that `read` found.
        preprocessing: The size and the units.
        skip: Leave out unreadable samples and list them in `Loaded.skipped`, instead of raising a
            `StriateError`. Losing most of a labelled set, or a whole class, still raises.
        cache: Keep the decoded files on disk for the next run.
        in_windows: Give short sounds and videos `spans` too.
        threads: How many files to decode at once. By default, one for each core.
        progress: Called with the number of samples done and the total.
    """
    expire()
    items = samples.items
    problems: dict[int, str] = {}
    spans = samples.spans
    if isinstance(preprocessing, Tiling):
        array, annotations = _scenes(samples, preprocessing, problems, cache, threads, progress)
    elif samples.spans is not None and window_loading.can_stay_views(samples.spans.windows, preprocessing):
        for _ in _chunks(items, preprocessing, problems, threads, progress):
            pass  # only the problems are wanted
        array = window_loading.converted(samples.spans.windows, preprocessing, problems)
    elif (lengths := recordings.lengths_if_long(items, preprocessing, always=in_windows)) is not None:
        files = list(items)
        key = _key(files, preprocessing) if cache else None
        steps, counts = recordings.stored(files, lengths, preprocessing, problems, key, threads, progress)
        spans = recordings.cut(steps, counts, lengths, preprocessing)
        spans = spans if samples.labels is None else recordings.without_silence(spans)
        array = spans.windows.as_array()
    elif isinstance(items, np.ndarray) and is_ready(items, preprocessing):
        array = items
    else:
        key = _key(items, preprocessing) if cache and isinstance(items, list) else None
        stored = _recall(key, items, preprocessing, problems) if key and isinstance(items, list) else None
        if stored is None:
            most = len(items) * (_sample_bytes(preprocessing) + 1)
            require_room(most)
            chunks = _chunks(items, preprocessing, problems, threads, progress)
            stored = remember(key, chunks, most) if key else collect(chunks)
        array = stored[: -len(items)].view(preprocessing.dtype).reshape(-1, *preprocessing.shape)

    skipped = [Skipped(row, samples.title(row), reason) for row, reason in sorted(problems.items())]
    if skipped and not skip:
        raise StriateError(f"cannot read {_described(skipped, samples)}")
    if skipped and samples.labels is not None:
        _require_representative(skipped, samples, samples.labels)
    kept = np.delete(np.arange(len(items)), list(problems))
    if spans is not None and spans.are_rows:
        spans = spans.take(kept)
    elif spans is not None:
        kept = spans.recording
    labels, groups = (None if column is None else column[kept] for column in (samples.labels, samples.groups))
    names = None if samples.names is None else list(samples.names)
    if isinstance(preprocessing, Tiling):
        labels = annotations if are_annotations(labels) else labels
        return LoadedScenes(array, labels, groups, kept, skipped, names, threads)
    loaded = Loaded(array, labels, groups, kept, skipped, names, threads)
    return loaded if spans is None else _with_spans(loaded, spans)


def _with_spans(loaded: Loaded, spans: Spans) -> Loaded:
    if loaded.groups is not None:
        return replace(loaded, spans=replace(spans, has_subjects=True))
    return replace(loaded, spans=spans, groups=stretch_names(spans, loaded.labels, loaded.name))


def _scenes(
    samples: Samples,
    tiling: Tiling,
    problems: dict[int, str],
    cache: bool,
    threads: int | None,
    progress: Progress | None,
) -> tuple[Array, Array]:
    """The scenes that could be read, and their loaded annotations, if they have any."""
    labels = samples.labels.tolist() if samples.labels is not None and are_annotations(samples.labels) else []
    key = None
    if cache and isinstance(samples.items, list):
        key = _key(samples.items, for_cache(tiling), labels)
    results = scene_store.stored(samples, tiling, key, threads, progress)
    scenes, annotations = [], []
    for row, result in enumerate(results):
        if isinstance(result, str):
            problems[row] = result
        else:
            scenes.append(result[0])
            annotations += [label.loaded(*result) for label in labels[row : row + 1]]
    return objects(scenes), objects(annotations)


def _described(skipped: list[Skipped], samples: Samples) -> str:
    prefix = "sample " if samples.names is None else ""
    return listed([f"{prefix}{name} ({reason})" for _, name, reason in skipped])


def _require_representative(skipped: list[Skipped], samples: Samples, labels: Array) -> None:
    """What is left must still be the data set that the user meant."""
    if 2 * len(skipped) > len(samples):
        raise StriateError(
            f"{len(skipped):,} of the {len(samples):,} samples cannot be read: {_described(skipped, samples)}"
        )
    if labels.dtype.kind == "f" or labels.ndim > 1 or are_annotations(labels):
        return
    totals = Counter(labels.tolist())
    if 2 * len(totals) > len(samples):  # so many labels are measurements, not classes
        return
    for label, count in Counter(labels[[sample.row for sample in skipped]].tolist()).items():
        if count == totals[label] > 1:
            lost = [sample for sample in skipped if labels[sample.row] == label]
            raise StriateError(f"no sample of the class {label} can be read: {_described(lost, samples)}")


def _chunks(
    items: Array | list[Any],
    preprocessing: Preprocessing,
    problems: dict[int, str],
    threads: int | None,
    progress: Progress | None,
) -> Iterator[Array]:
    """The stored form: the samples that could be read, and then a byte for each row, 1 if it could not."""
    done = 0
    blocks = (
        item_blocks(items, preprocessing, threads)
        if isinstance(items, list)
        else array_blocks(items, preprocessing, threads)
    )
    for block, failures in blocks:
        problems.update(failures)
        yield block
        done += len(block) + len(failures)
        if progress:
            progress(done, len(items))
    yield np.isin(np.arange(len(items)), list(problems))


def _recall(
    key: str, items: list[Any], preprocessing: Preprocessing, problems: dict[int, str]
) -> Array | None:
    """The stored form from the cache, if it is whole and the files that failed then still fail."""
    stored = recall(key)
    if stored is None:
        return None
    failed = np.flatnonzero(stored[-len(items) :]).tolist()
    if len(stored) != (len(items) - len(failed)) * _sample_bytes(preprocessing) + len(items):
        return None
    blocks = item_blocks([items[row] for row in failed], preprocessing, threads=1)
    reasons = {failed[place]: reason for _, failures in blocks for place, reason in failures.items()}
    if len(reasons) < len(failed):
        return None
    problems.update(reasons)
    return stored


def _key(items: list[Any], preprocessing: Preprocessing, labels: Sequence[Annotation] = ()) -> str | None:
    """Only files are cached."""
    import PIL

    if preprocessing.bounds.most_reach is None:  # the scaling then has no part in what is loaded
        preprocessing = replace(preprocessing, mean=(0.0,), std=(1.0,))
    digest = hashlib.sha256(repr((PIL.__version__, preprocessing)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):  # another release may decode differently
        digest.update(source.read_bytes())
    for item in items:
        if not isinstance(item, Path | ChannelFiles | StriateError):
            return None
        digest.update(repr((str(item), _identity(item))).encode())
    for label in labels:
        digest.update(repr((label, [_identity(path) for path in label.files])).encode())
    return digest.hexdigest()


def _identity(item: Path | ChannelFiles | StriateError) -> list[Any] | None:
    if isinstance(item, ChannelFiles):
        return list(map(_identity, item.paths))
    if not isinstance(item, Path):
        return None
    try:
        return [file_identity(path) for path in (dicom.files_of(item) if dicom.is_series(item) else [item])]
    except (OSError, ValueError):
        return None


def _sample_bytes(preprocessing: Preprocessing) -> int:
    return math.prod(preprocessing.shape) * preprocessing.dtype.itemsize
