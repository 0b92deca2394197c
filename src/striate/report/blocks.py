"""What a page is made of. These hold text and numbers, never markup: the templates escape all of it."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from striate.graph import Array

GALLERY_SIZE = 16  # samples; enough to show a pattern, and few enough to look at


class Figure(NamedTuple):
    """One large number, over some remarks."""

    text: str
    remarks: Sequence[str] = ()


class Bullets(NamedTuple):
    lines: Sequence[str]


class Table(NamedTuple):
    """The first column names the row."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    holds: Literal["numbers", "words"] = "numbers"


class Matrix(NamedTuple):
    """Counts with the same names down and across. Those on the diagonal are right."""

    names: Sequence[object]
    counts: Array


class Axis(NamedTuple):
    title: str
    unit: Literal["number", "whole", "fraction"] = "number"
    span: tuple[float, float] | None = None  # by default, that of the points


class Series(NamedTuple):
    """Points that are not finite are left out. A guide is a faint line to compare with."""

    name: str
    x: Array | Sequence[float]
    y: Array | Sequence[float]
    style: Literal["line", "dots", "line dots", "guide"] = "line"


class Chart(NamedTuple):
    x: Axis
    y: Axis
    series: Sequence[Series]
    shape: Literal["wide", "square"] = "wide"


class Caption(NamedTuple):
    """Reads as: **truth**, taken for *answer* remark."""

    truth: str
    link: str = ""
    answer: str = ""
    remark: str = ""


class Example(NamedTuple):
    sample: Array  # (*space, channels)
    name: str
    rate: float | None = None  # of a sound, in samples a second


Examples = Callable[[int], Example]  # by a sample's row among those that were scored


class Gallery(NamedTuple):
    items: Sequence[tuple[Example, Caption]]
    is_large: bool = False  # for pictures with drawings on them, which are shown as they are


class Pictures(NamedTuple):
    """Picture files that lie beside the page: each one's relative path and caption."""

    files: Sequence[tuple[str, str]]


class Mark(NamedTuple):
    style: Literal["signal", "curve", "truth", "band"]
    path: str  # in SVG's notation, in pixels from its lane's corner
    title: str = ""
    colour: int | None = None


class Lane(NamedTuple):
    name: str
    height: int
    marks: Sequence[Mark]
    remark: str = ""


class Strip(NamedTuple):
    """One recording: lanes over one axis of time."""

    title: str
    lanes: Sequence[Lane]
    ticks: Sequence[tuple[float, str]]
    frame: tuple[float, float] | None = None  # the left and right of a window to point out


class Timeline(NamedTuple):
    strips: Sequence[Strip]
    legend: Sequence[tuple[str, int]]  # what each colour of a band means
    width: int


Block = Figure | Bullets | Table | Matrix | Chart | Gallery | Pictures | Timeline


class Section(NamedTuple):
    identifier: str
    heading: str
    lead: str = ""
    block: Block | None = None


Row = list[Section]  # these stand side by side, where there is room
