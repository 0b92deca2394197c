"""Data for tasks that Striate does not have yet. Read as classes, it would score well and mean nothing."""

from typing import NamedTuple

from striate.data.names import is_media
from striate.data.samples import Hints
from striate.data.sources.masks.pairing import count_mask_words
from striate.data.sources.tables import headings
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_MASK_HEADINGS = {"encodedpixels", "rle", "rlemask", "segmentation", "maskpath", "maskfile", "maskfilename"}
_WIDEST_LIST = 32  # columns; a wider table holds the values themselves


class Finding(NamedTuple):
    what: str
    task: str

    def error(self, *, may_be_labelled: bool) -> StriateError:
        message = f"this looks like {self.what}, which is data for {self.task}; Striate cannot do that yet"
        if may_be_labelled:
            message += (
                ". If folders or a table label whole samples, say so with --task classify, tag or regress"
            )
        return StriateError(message)


def check_table(table: Table, hints: Hints) -> None:
    """Refuse a list of masks."""
    if table.width <= _WIDEST_LIST:
        finding = _annotations(table)
        if finding and not (hints.task or hints.labels or hints.model_shape):
            raise finding.error(may_be_labelled=True)


def _annotations(table: Table) -> Finding | None:
    names = set(map(headings.bare, table.header or []))
    files = [table.heading(column) for column, cell in enumerate(table.head[0]) if is_media(cell)]
    if not files and names.isdisjoint({*headings.FILES, "imageid"}):
        return None
    if masks := (names & _MASK_HEADINGS) | set(filter(count_mask_words, files[1:])):
        return Finding(f"a table of masks ({listed(sorted(masks))})", "segmentation from a table")
    return None
