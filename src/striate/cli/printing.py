"""Results go to standard output, and all else to standard error. Users' text stays text in both."""

import sys
import warnings
from typing import TYPE_CHECKING, Any

from striate.errors import StriateError
from striate.text import json_text, printable

if TYPE_CHECKING:
    from striate.report.blocks import Table

_MOST_ROWS_SHOWN = 50


def quieten_decoders() -> None:
    """These libraries remark on each oddity of a file, without naming it. We name any unreadable one."""
    import logging  # `--help` does not wait for it

    warnings.filterwarnings("ignore", category=UserWarning, module="PIL|pydicom")
    logging.getLogger("nibabel.global").disabled = True


def show(*lines: object) -> None:
    print(*map(printable, lines), sep="\n")


def note(line: str) -> None:
    sys.stdout.flush()  # keeps the order when both streams go to one file
    print(printable(line), file=sys.stderr)


def print_json(document: Any) -> None:
    print(json_text(document))


def is_mistake(error: Exception) -> bool:
    """Any other exception is a fault of ours, and its traceback helps to mend it."""
    return isinstance(error, StriateError | OSError | MemoryError)


def report_mistake(error: Exception) -> None:
    from striate.program import cluster

    message = str(error) or "out of memory"
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if cluster.leave():
        note(f"error: {message}")


def print_table(table: "Table") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as RichTable

    first, *others = table.headings
    figures = (Column(heading, justify="right", overflow="fold") for heading in others)
    drawn = RichTable(Column(first, overflow="fold"), *figures, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in table.rows[:_MOST_ROWS_SHOWN]:
        drawn.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(drawn)
    if len(table.rows) > _MOST_ROWS_SHOWN:
        note(f"and {len(table.rows) - _MOST_ROWS_SHOWN:,} more; --json has them all")
