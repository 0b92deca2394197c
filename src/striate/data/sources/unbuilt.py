"""Data for tasks that Striate does not have yet. Read as classes, it would score well and mean nothing."""

import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from striate.data.names import is_media, is_store, split_of_folder, suffix, words
from striate.data.samples import Hints
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_number
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

SOUND_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff"}
)

_MASK_WORD = re.compile(
    r"masks?|labels?(tr|ts|ids)?|labelmaps?|annot(ations?)?|anns|anndir|(train|val|test)annot|gt|gtfine|groundtruths?"
    r"|truths?|segs?|segmaps?|segmentations?|trimaps?|(1st|2nd)manual|manual\d|semantic"
)
_PICTURE_WORD = re.compile(r"images?|imgs?|sat|rgb|raw|input|original|training|test|left|img8bit|000\d")
_YOLO_LINE = re.compile(rb"\s*\d+( +[\d.e-]+){4,}\s*(\n|$)")
_BOX_HEADINGS = (
    {"xmin", "ymin", "xmax", "ymax"},
    {"x1", "y1", "x2", "y2"},
    {"x", "y", "width", "height"},
    {"x", "y", "w", "h"},
    {"bbox"},
    {"boxes"},
)
_MASK_HEADINGS = {"encodedpixels", "rle", "rlemask", "segmentation", "maskpath", "maskfile", "maskfilename"}
_AXIS = re.compile(r"(acc|accel|gyr|gyro|mag|[agm])?[xyz](axis|acc|accel|gyro)?")
_CHANNEL = re.compile(r"(ch|chan|channel|sensor|eeg|emg|ecg|lead|electrode|axis|acc|gyro)\d+")
_RAREST_MASKS = 5  # pictures for each mask; with more, `mask` is one class among many
_SCAN_SUFFIXES = (".npy", ".nrrd", ".mha", ".mhd")
_PEEK_BYTES = 1 << 16
_PEEKED_FILES = 20
_MOST_CHANNELS = 16  # more numbered columns than this are the steps of one signal
_WIDEST_LOG = 512
_FEWEST_STEPS = 20  # so many numbers do not rise throughout by chance


class Finding(NamedTuple):
    what: str
    task: str
    extras: frozenset[Entry] = frozenset()  # the masks, which are no samples of any other task

    def error(self, *, may_be_labelled: bool) -> StriateError:
        advice = (
            "; if its folders or a table label whole samples, say so with --task classify, tag or regress"
        )
        return StriateError(
            f"this looks like {self.what}, which is data for {self.task}, and Striate cannot do that yet"
            + (advice if may_be_labelled else "")
        )


def recognise_folder(root: Path, files: list[Entry]) -> Finding | None:
    media = [
        entry
        for entry in files
        if is_media(entry[-1]) or (len(entry) > 1 and suffix(entry[-1]) in _SCAN_SUFFIXES)
    ]
    recognisers: list[Callable[[Path, list[Entry], list[Entry]], Finding | None]] = [_sound]
    if media:
        recognisers += [_good_and_faulty, _masks, _boxes_a_picture, _boxes_in_json]
    return next(filter(None, (recognise(root, files, media) for recognise in recognisers)), None)


def sound_error(name: str) -> StriateError:
    return Finding(f"sound ({name})", "learning from recordings").error(may_be_labelled=False)


def _sound(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    sounds = [entry for entry in files if suffix(entry[-1]) in SOUND_SUFFIXES]
    if len(sounds) > len(media):
        return Finding(f"sound ({shown(sounds[0])})", "learning from recordings")
    return None


def _good_and_faulty(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    """MVTec's layout: `train` holds only `good`."""
    below_train = {
        below.lower()
        for folders in {entry[:-1] for entry in media}
        for folder, below in pairwise(folders)
        if split_of_folder(folder) == "train"
    }
    if below_train and below_train <= {"good", "ok", "normal"}:
        return Finding("MVTec's layout, with only good samples to train on", "anomaly detection")
    return None


def _masks(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    """Pictures whose folder or name says that they are masks, beside others of the same names."""

    @cache
    def count_mask_words(name: str) -> int:
        found = words(name)
        if _MASK_WORD.fullmatch("".join(found)):
            return 1
        return sum(_MASK_WORD.fullmatch(word) is not None for word in found)

    def gist(entry: Entry) -> tuple[str, ...]:
        found = words(stem(entry[-1]))
        return tuple(
            word for word in found if not (_MASK_WORD.fullmatch(word) or _PICTURE_WORD.fullmatch(word))
        ) or tuple(found)

    # A word that every path holds, as in `with_mask` and `without_mask`, marks nothing.
    counts = [sum(map(count_mask_words, entry)) for entry in media]
    least = min(counts)
    masks = [entry for entry, count in zip(media, counts, strict=True) if count > least]
    pictures = [entry for entry, count in zip(media, counts, strict=True) if count == least]
    if _RAREST_MASKS * len(masks) < len(pictures):
        return None
    known = set(map(gist, pictures))
    paired = sum(gist(mask) in known for mask in masks)
    # Whatever the files are called, a folder `masks` beside a folder `images` leaves no doubt.
    stores = {entry[:-2] for entry in pictures if len(entry) > 1 and is_store(entry[-2])}
    is_beside_store = len(masks[0]) > 1 and masks[0][:-2] in stores and count_mask_words(masks[0][-2])
    if is_beside_store or (2 * paired > len(masks) and not masks[0][-1].endswith(".npy")):
        what = f"pictures beside their masks ({shown(pictures[0])}, {shown(masks[0])})"
        return Finding(what, "segmentation", frozenset(masks))
    return None


def _boxes_a_picture(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    """A file of annotations for each picture, of the same name."""
    notes = [entry for entry in files if suffix(entry[-1]) in (".txt", ".xml", ".json")]
    stems = {stem(entry[-1]) for entry in media} if notes else set()
    notes = [entry for entry in notes if stem(entry[-1]) in stems]
    if 4 * len(notes) < len(media):
        return None
    for entry in notes[:: max(1, len(notes) // _PEEKED_FILES)]:
        content = _peek(root.joinpath(*entry))
        if _YOLO_LINE.match(content):
            return Finding(f"boxes in YOLO's layout ({shown(entry)})", "detection")
        if b"<bndbox>" in content:
            return Finding(f"boxes in VOC's layout ({shown(entry)})", "detection")
        if b'"shapes"' in content:
            return Finding(f"outlines in LabelMe's layout ({shown(entry)})", "segmentation or detection")
    return None


def _boxes_in_json(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    for entry in [entry for entry in files if suffix(entry[-1]) == ".json"][:_PEEKED_FILES]:
        if re.search(rb'"(bbox|segmentation)"\s*:', _peek(root.joinpath(*entry))):
            return Finding(
                f"boxes or outlines in COCO's layout ({shown(entry)})", "detection or segmentation"
            )
    return None


def _peek(path: Path) -> bytes:
    """The start, the middle and the end of a file."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            pieces = []
            for start in (0, size // 2, max(0, size - _PEEK_BYTES)) if size else ():
                file.seek(start)
                pieces.append(file.read(_PEEK_BYTES))
        return b"\n".join(pieces)
    except OSError:
        return b""


def check_table(table: Table, hints: Hints) -> None:
    """Refuse a list of sound files, boxes or masks, and a log."""
    first = table.head[0][:_WIDEST_LOG]
    if sounds := [cell for cell in first if suffix(cell) in SOUND_SUFFIXES]:
        if sum(map(is_number, first)) <= _MOST_CHANNELS:
            raise sound_error(sounds[0])
        return
    if hints.shape or hints.model_shape or table.width > _WIDEST_LOG:
        return
    if finding := _annotations(table):
        if not (hints.task or hints.labels):
            raise finding.error(may_be_labelled=True)
    elif not any(map(is_media, first)) and (sign := _sign_of_log(table, hints)):
        columns = [
            table.heading(n) for n in range(table.width) if not all(map(is_number, table.column(n)[:3]))
        ]
        label = [name for name in table.header or [] if headings.bare(name) in headings.LABELS[:-1]]
        label = label or [name for name in columns if name and not headings.is_clock(name)][-1:]
        raise StriateError(
            f"this looks like a log with one row a time step ({sign})"
            + (f", labelled by {label[0]!r}" if label else "")
            + ", and Striate cannot cut logs into windows yet; "
            "if each row is a whole sample, say so by giving its shape with --shape, as in 6x1"
        )


def _annotations(table: Table) -> Finding | None:
    names = set(map(headings.bare, table.header or []))
    has_files = names & {*headings.FILES, "imageid"} or any(map(is_media, table.head[0]))
    if not has_files:
        return None
    if boxes := next((wanted for wanted in _BOX_HEADINGS if wanted <= names), None):
        return Finding(f"a table of boxes ({listed(sorted(boxes))})", "detection")
    files = [table.heading(n) for n, cell in enumerate(table.head[0]) if is_media(cell)]
    if masks := (names & _MASK_HEADINGS) | {name for name in files[1:] if _MASK_WORD.search(name.lower())}:
        return Finding(f"a table of masks ({listed(sorted(masks))})", "segmentation")
    return None


def _sign_of_log(table: Table, hints: Hints) -> str | None:
    """A clock beside channels, or channels that are named after the axes of a sensor."""
    header = table.header or []
    names = [headings.bare(heading) for heading in header]
    if {*headings.FILES, "imageid"}.intersection(names):
        return None
    series = [names[column] for column in headings.series(header)]
    are_channels = all(_CHANNEL.fullmatch(name) for name in series)
    are_steps = len(series) > _MOST_CHANNELS or any(re.fullmatch(r"(t|time|step)\d+|\d+", n) for n in series)
    if series and are_steps and not are_channels:
        return None
    clocks = [
        n for n, heading in enumerate(header) if headings.is_clock(heading) and heading not in hints.labels
    ]
    if clocks and (not hints.labels_given or _rises(table.column(clocks[0]))):
        return f"its clock is {header[clocks[0]]!r}"
    if hints.labels_given:
        return None
    axes = [heading for heading, name in zip(header, names, strict=True) if _AXIS.fullmatch(name)]
    if len(axes) >= 3:
        return f"its channels are {listed(axes, 3)}"
    if table.width <= _MOST_CHANNELS and len(table.head) >= _FEWEST_STEPS:
        for column in range(table.width):
            is_spoken_for = bool(header) and (
                headings.is_identifier(header[column])
                or headings.is_known_heading(header[column])
                or header[column] in hints.labels
            )
            is_last = column == table.width - 1  # a table may be sorted by its target
            if not (is_spoken_for or is_last or series) and _rises(table.column(column)):
                return f"{table.name(column)} rises like a clock"
    return None


def _rises(cells: list[str]) -> bool:
    try:
        return all(before < after for before, after in pairwise(map(float, cells)))
    except ValueError:
        return False
