"""Results go to standard output, and all else to standard error. Users' text stays text in both."""

import json
import sys
from typing import TYPE_CHECKING, Any

from striate.errors import StriateError

if TYPE_CHECKING:
    from striate.training import Scores

_MOST_CLASSES_SHOWN = 50


def note(text: str) -> None:
    from striate.text import printable

    sys.stdout.flush()  # keeps the order when both streams go to one file
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document))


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


def print_accuracy(scores: "Scores", split: str = "") -> None:
    from striate.text import percent

    low, high = map(percent, scores.interval)
    samples = " ".join(filter(None, (f"{scores.samples:,}", split, "samples")))
    print(f"accuracy {scores.accuracy:.2%} on {samples} (95% interval {low} to {high})")
    print(f"balanced accuracy {scores.balanced_accuracy:.2%}")
    print(f"always naming the commonest class would give {scores.baseline:.2%}")


def print_classes(scores: "Scores") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from striate.text import printable

    rows = scores.rows()
    figures = (Column(heading, justify="right") for heading in ("precision", "recall", "F1", "samples"))
    table = Table(Column("class", overflow="fold"), *figures, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows[:_MOST_CLASSES_SHOWN]:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
    if len(rows) > _MOST_CLASSES_SHOWN:
        note(f"and {len(rows) - _MOST_CLASSES_SHOWN:,} more classes; --json has them all")
