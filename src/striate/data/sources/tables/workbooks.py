"""The sheets of an .xlsx workbook as tables."""

import csv
import io
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from striate.data.names import SPLIT_WORDS
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_MOST_UNPACKED_BYTES = 1 << 30
_TOO_LARGE = "the workbook unpacks to more than the limit of 1 GiB; save it as CSV"


def read_workbook(path: Path, known: Sequence[str] = ()) -> dict[str, Table]:
    """A table for each split: the sheets that are named after splits, or else the fullest sheet."""
    sheets = _sheets(path)
    by_split = {SPLIT_WORDS[name.lower()]: name for name in sheets if name.lower() in SPLIT_WORDS}
    if len(by_split) < 2:
        by_split = {"train": _fullest(sheets)}
    tables: dict[str, Table] = {}
    for split, name in by_split.items():
        tables[split] = DelimitedTable(path, sheet=sheets[name], known=known)
        if len(sheets) > 1:
            tables[split].notes.append(f"read the sheet {name!r}")
    return tables


def _sheets(path: Path) -> dict[str, str]:
    """Each visible sheet as CSV, so that titles, headers and numbers typed as text are read as in any table.

    openpyxl streams the rows. The faster calamine allocates a sheet's whole extent, so one stray cell far
    from the others would end the process.
    """
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
                raise StriateError(_TOO_LARGE)
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _as_csv(sheet) for sheet in book if sheet.sheet_state == "visible"}
    except (StriateError, OSError):
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through
        raise StriateError(f"not an .xlsx workbook, or a damaged one ({error})") from None


def _as_csv(sheet: Any) -> str:
    sheet.reset_dimensions()  # some programs write wrong ones
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    width = 0
    for row in sheet.iter_rows(values_only=True):
        # A sheet does not store the empty cells at the end of a row.
        width = max(width, len(row))
        writer.writerow([*row, *[None] * (width - len(row))] if row else [])
        if text.tell() > _MOST_UNPACKED_BYTES:
            raise StriateError(_TOO_LARGE)
    return text.getvalue()


def _fullest(sheets: dict[str, str]) -> str:
    if not sheets:
        raise StriateError("the workbook has no visible sheet")
    fullest = max(sheets, key=lambda name: len(sheets[name]))

    def first_row(name: str) -> str:
        return sheets[name].lstrip().partition("\n")[0]

    alike = [name for name in sheets if first_row(name) == first_row(fullest)]
    if len(alike) > 1 and first_row(fullest):
        raise StriateError(
            f"the sheets {listed(alike)} have the same columns; join them, or name them train and test"
        )
    return fullest
