"""Pascal VOC's layout: an XML file a picture, and lists of each split's pictures in `ImageSets/Main`."""

from pathlib import Path
from xml.etree import ElementTree

from striate.data.boxes import Box, Boxes
from striate.data.names import split_of, suffix
from striate.data.samples import Shape, naming_errors
from striate.data.sources.boxes.marked import lines_of, small_file
from striate.data.sources.folders import Entry, shown, stem
from striate.errors import StriateError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PLAIN_LISTS = {"train", "training", "val", "valid", "validation", "test", "testing", "trainval"}


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, public: str | None, system: str | None) -> None:
        """Only a document type can define entities, with which a small file may expand without end."""
        raise StriateError("XML with a DOCTYPE is not read")


def read_boxes(path: Path) -> Boxes:
    try:
        parser = ElementTree.XMLParser(target=_WithoutEntities())
        document = ElementTree.fromstring(small_file(path).strip() or b"<annotation/>", parser)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        if isinstance(error, StriateError):
            raise
        raise StriateError(f"not XML, or damaged ({error})") from None
    return Boxes.of(map(_box, document.findall("object")), _size(document))


def _box(element: ElementTree.Element) -> Box:
    """The object's own `bndbox`, and not those of its parts."""
    corners = [element.findtext(f"bndbox/{corner}", "").replace(",", ".") for corner in _CORNERS]
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Box.checked(element.findtext("name", ""), corners, "difficult" if is_difficult else "plain")


def _size(document: ElementTree.Element) -> Shape | None:
    """Tools that do not know it write zeros, or nothing."""
    try:
        size = tuple(round(float(document.findtext(f"size/{side}", ""))) for side in ("height", "width"))
    except (ValueError, OverflowError):
        return None
    return size if min(size) > 1 else None


def listed_splits(root: Path, files: list[Entry], job: str = "main") -> dict[tuple[Entry, str], str]:
    """The split of each listed picture, by the folder that holds `ImageSets` and the picture's stem.

    `job` is the folder in `ImageSets` that has the lists.
    """
    lists = [entry for entry in files if _is_list(entry, job)]
    splits: dict[tuple[Entry, str], str] = {}
    # `trainval` repeats the others, and some sets' `train` holds their `val` too, so the held-out ones win.
    for entry in sorted(lists, key=lambda entry: ("train", "validation", "test").index(_split(entry))):
        with naming_errors(shown(entry)):
            names = [line.strip() for line in lines_of(root.joinpath(*entry)) if line.strip()]
        top = entry[: [part.lower() for part in entry].index("imagesets")]
        splits |= {(top, name.replace("\\", "/").rpartition("/")[2]): _split(entry) for name in names}
    return splits


def _is_list(entry: Entry, job: str) -> bool:
    folders = [part.lower() for part in entry[:-1]]
    is_placed = folders[-1:] == ["imagesets"] or folders[-2:] == ["imagesets", job]
    return is_placed and suffix(entry[-1]) == ".txt" and stem(entry[-1]).lower() in _PLAIN_LISTS


def _split(entry: Entry) -> str:
    return split_of(stem(entry[-1]).lower()) or "train"
