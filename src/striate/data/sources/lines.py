"""Text files as lines of bounded length."""

from collections.abc import Iterator
from pathlib import Path

from striate.errors import StriateError

LONGEST_LINE = 1 << 24


def read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise StriateError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
            yield line
