"""What a column's heading says about it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from striate.data.names import GROUP_WORDS, words

# Headings as `bare` spells them. In each list, earlier ones win.
LABELS = ("label", "labels", "class", "classname", "classlabel", "target", "category", "classid", "y")
RARER_LABELS = ("tags", "tag", "classes", "targets", "diagnosis", "dx", "findinglabels")
TAGS = ("labels", "tags", "tag", "classes")
FILES = ("filename", "file", "filepath", "path", "imagepath", "image", "imagename", "img", "video")
IDS = ("id", "imageid", "sampleid", "rowid", "name", "index", "idx", "rownames", "unnamed0", "")
SPLITS = ("split", "set", "subset", "usage", "partition", "dataset", "datasplit", "traintest", "phase")
# Never taken for labels unasked.
ASIDES = (
    *("width", "height", "url", "source", "license", "licence", "author", "fold", "kfold"),
    *("note", "notes", "comment", "comments", "remark", "remarks", "description"),
)

_ID_WORDS = "id|ids|uid|uuid|instanceuid|identifier|key|no|nr|nbr|num|number|code|name|index|idx"
_QUALIFIERS = "anon|anonymous|anonymi[sz]ed|deid|unique|u|id"  # as in `anon_patient_id` and `USUBJID`
# These name groups only with an ending: `video` may hold a file's name, and `plant` a class.
_GROUPS_WITH_IDS = "pat|pt|sub|spk|actor|athlete|author|child|client|cow|rat|plant|video"
_GROUPS = (
    *(re.compile(rf"({_QUALIFIERS})?{word}s?({_ID_WORDS})?") for word in GROUP_WORDS),
    re.compile(rf"({_GROUPS_WITH_IDS})({_ID_WORDS})|mrn"),
)
_CODE_WORDS = {"idx", "index", "code", "encoded", "enc", "num", "number", "numeric", "int", "binary", "name"}
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")  # pandas adds one each time a table is read and saved
_CHANNEL = re.compile(r"(?<![a-z])(ch|chan|channel|sensor|lead|electrode|axis|dim)[\W_]?\d+")
_CLOCK_WORDS = {"time", "timestamp", "datetime", "date", "epoch", "elapsed", "seconds", "millis", "ms"}
_LABEL_STEMS = {"label0", "class0", "target0", "tag0", "output0"}
_LONGEST_HEADING = 20
_NUMBER = re.compile(r"-?\d[\d.,]*(e[-+]\d+)?")
_DECIMAL = re.compile(r"-?\d{1,15}([.,]\d+)?")
_NUMBERED = re.compile(r"(\D*?)(\d{1,9})(\D*)")


def bare(heading: str) -> str:
    """`File Name` and `file_name` are both `filename`."""
    return re.sub(r"[\W_]", "", heading.casefold())


def key(heading: str) -> str:
    """What two spellings of one column share. Unlike `bare`, it tells `1.5` from `15` and `-1` from `1`."""
    if _DECIMAL.fullmatch(heading):  # one program writes the wavelength 400.0, and the next 400
        return repr(float(heading.replace(",", ".")))
    return "".join(heading.casefold().replace("_", "").split())


def is_known_heading(cell: str) -> bool:
    is_listed = bool(bare(cell)) and bare(cell) in (*LABELS, *RARER_LABELS, *FILES, *IDS)
    return is_listed or (len(cell) < _LONGEST_HEADING and _is_worded_as_heading(cell))


def _is_worded_as_heading(cell: str) -> bool:
    """As `id_code` and `photo file` are. With a number it would be a cell of that column."""
    found = words(cell)
    return all(map(str.isalpha, found)) and not {"id", "file", "filename", "label"}.isdisjoint(found)


def group_rank(heading: str) -> int | None:
    """Lower for wider groups: a patient comes before a lesion. None if the heading names no group."""
    name = bare(heading)
    return next((rank for rank, pattern in enumerate(_GROUPS) if pattern.fullmatch(name)), None)


def recodes(heading: str, label: str) -> bool:
    """Whether it is the label again in other terms, as `class_idx` is beside `class_name`."""
    own, labels = set(words(heading)) - _CODE_WORDS, set(words(label)) - _CODE_WORDS
    return bool(own) and (own == labels or own <= {"label", "class", "target"})


def is_clock(heading: str) -> bool:
    found = words(heading)
    return found in (["t"], ["ts"], ["t", "s"]) or bool(_CLOCK_WORDS.intersection(found))


def is_identifier(heading: str) -> bool:
    is_index = _SAVED_INDEX.fullmatch(heading) is not None or heading == "level_0"
    return is_index or bare(heading) in IDS or words(heading)[-1:] in (["id"], ["uid"])


def series(headings: Sequence[str]) -> list[int]:
    """The places of the headings that differ from others only in a number, as `pixel0` and `pixel1` do."""
    stems = [_NUMBER.sub("0", heading.casefold()) for heading in headings]
    counts = Counter(stem for stem in stems if "0" in stem)
    longest = max(counts.values(), default=0)

    def is_of_values(stem: str) -> bool:
        # Beside x0 to x99, `y0` and `y1` are targets, but y0 to y99 are a second channel.
        is_target = bare(stem) in _LABEL_STEMS or (bare(stem) == "y0" and counts[stem] < longest)
        return counts[stem] > 1 and not is_target

    chosen = set(filter(is_of_values, counts))
    places = [place for place, stem in enumerate(stems) if stem in chosen]
    return [place for place in places if not _SAVED_INDEX.fullmatch(headings[place])]


def channels(headings: Sequence[str]) -> list[list[int]] | None:
    """For headings such as x0, x1, y0, y1 or ch1_t0, ch1_t1: each channel's places, by their numbers.

    None unless every channel has the same consecutive numbers. A tool that sorts by name puts x10 before x2.
    """
    numbered: dict[tuple[str, ...], list[tuple[int, int]]] = defaultdict(list)
    for place, heading in enumerate(headings):
        name, channel = heading.casefold(), ""
        if not (match := _NUMBERED.fullmatch(name)) and (named := _CHANNEL.search(name)):
            match, channel = _NUMBERED.fullmatch(_CHANNEL.sub("", name)), named[0]
        if not match:
            return None
        numbered[channel, match[1], match[3]].append((int(match[2]), place))
    runs = [sorted(run) for run in numbered.values()]
    consecutive = list(range(runs[0][0][0], runs[0][0][0] + len(runs[0])))
    if len(consecutive) < 2 or any([number for number, _ in run] != consecutive for run in runs):
        return None
    return [[place for _, place in run] for run in runs]
