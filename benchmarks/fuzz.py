"""Damages one file of a data set at a time, and takes the set through all that comes before training.

    python -m benchmarks.fuzz [--rounds N] [--seed N] [--only NAME...] [--keep FOLDER] [--messages]

That is reading, decoding, splitting and planning the network. Each outcome must be a plan, or a message of
one line. Any other exception, any warning that the command would print, and any round past the cap
on memory or on time is a failure, and `--keep` saves its data. Linux only.
"""

import argparse
import contextlib
import gzip
import json
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.fuzz_examples import EXAMPLES, Example
from benchmarks.report import Row
from striate import StriateError
from striate.cli.printing import quieten_decoders
from striate.training import fit
from striate.training.inputs import Inputs
from striate.training.options import Options
from striate.training.progress import Monitor

MEMORY_CAP = 1 << 30  # beyond what the process had reserved before
SECONDS_A_ROUND = 3  # of the processor's time
LONGEST_MESSAGE = 1000

PIECES = [
    *(b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\x7f\xff", b"\0\0\xc0\x7f", b"\0\0\x80\x7f"),
    *(b"\n", b"\r", b" ", b"\t", b":", b",", b";", b'"', b"?", b"-", b"[", b"{", b"<", b"&", b"*a", b"\\"),
    *(b"@data\n", b"1e999", b"nan", "\N{SUPERSCRIPT TWO}".encode(), b"\xe9"),
]
NUMBERS = [
    *("", "0", "-1", "1", "0.5", "1e-320", "1e-9", "255", "65536", "1e9", "2147483648", "1e30", "1e308"),
    *("-1e308", "1e999", "NaN", "Infinity", "9" * 30, "9" * 5000, "0x10", "1_0", "\N{SUPERSCRIPT TWO}", "a"),
]
JSON_VALUES = [
    *(None, True, 0, -1, 1e308, -1e308, 10**30, 2**31, float("nan"), float("inf")),
    *("", "a", "1", "\0", "\ud800"),
    *("a" * 5000, [], [[]], [0], [1, 2], [[1, 2]], [[1e308, -1e308]] * 3, [1e9] * 6, {}, {"counts": "0"}),
]


class OutOfTime(BaseException):
    """No reader may take it for a damaged file."""


def with_bytes_changed(content: bytes, draw: random.Random) -> bytes:
    """Headers come first, so the start gets more than its share."""
    start = draw.randrange(min(len(content), draw.choice([16, 400, len(content)])) + 1)
    piece = draw.choice([draw.choice(PIECES), draw.randbytes(1), b"", content[start : start + 20] * 50])
    replaced = draw.choice([0, 1, len(piece), len(piece), len(piece), len(content)])
    return content[:start] + piece + content[start + replaced :]


def with_bytes_overwritten(content: bytes, draw: random.Random) -> bytes:
    """Every offset in a binary file stays right."""
    start = draw.randrange(min(len(content), draw.choice([64, 400, len(content)])) + 1)
    piece = draw.choice([draw.choice(PIECES), draw.randbytes(1), draw.randbytes(2)])
    return content[:start] + piece + content[start + len(piece) :]


def with_numbers_changed(content: bytes, draw: random.Random) -> bytes:
    """One number, or each that is spelled like it."""
    numbers = list(re.finditer(rb"-?\d+(\.\d+)?", content))
    if not numbers:
        return content
    chosen, new = draw.choice(numbers), draw.choice(NUMBERS).encode()
    changed = draw.choice([[chosen], [number for number in numbers if number[0] == chosen[0]]])
    for number in reversed(changed):
        content = content[: number.start()] + new + content[number.end() :]
    return content


def with_lines_changed(content: bytes, draw: random.Random) -> bytes:
    lines = content.splitlines(keepends=True) or [b""]
    start = draw.randrange(len(lines))
    some = slice(start, start + draw.choice([1, 3, len(lines)]))
    lines[some] = draw.choice([[], lines[some] * 2, lines[some][::-1], [lines[start]] * len(lines[some])])
    return b"".join(lines)


def with_column_changed(content: bytes, draw: random.Random) -> bytes:
    """Below the header, one column is given a few values in turn, or numbers that rise by one step."""
    header, *rows = [line.split(b",") for line in content.splitlines()] or [[b""]]
    column, step = draw.randrange(len(header)), draw.choice([1e-320, 1e-12, 1, -1, 1e12, 1e306])
    rising = [repr(step * number) for number in range(len(rows))]
    cells = draw.choice([rising, draw.sample(NUMBERS, 1), draw.sample(NUMBERS, 3)])
    for number, row in enumerate(rows):
        row[column : column + 1] = [cells[number % len(cells)].encode()]
    return b"\n".join(b",".join(row) for row in [header, *rows])


def with_value_changed(content: bytes, draw: random.Random) -> bytes:
    """JSON that stays JSON, with one value replaced or left out."""
    try:
        holder = [json.loads(content)]
    except ValueError:
        return content
    parent, key = draw.choice(list(_places(holder)))
    if parent is not holder and draw.random() < 0.2:
        del parent[key]
    else:
        parent[key] = draw.choice(JSON_VALUES)
    return json.dumps(holder[0]).encode()


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def damaged(content: bytes, suffix: str, draw: random.Random) -> bytes:
    if suffix == ".gz":  # mostly within the compression, which would otherwise notice first
        packed = gzip.compress(damaged(gzip.decompress(content), "", draw), mtime=0)
        return draw.choice([packed, packed, packed, with_bytes_changed(packed, draw)])
    changes = [with_bytes_changed, with_bytes_overwritten, with_bytes_overwritten]
    if suffix == ".json":
        changes = [with_bytes_changed, with_numbers_changed, with_value_changed, with_value_changed]
    elif suffix in (".csv", ".tsv", ".ts", ".txt", ".xml", ".yaml"):
        changes = [with_bytes_changed, with_numbers_changed, with_lines_changed, with_column_changed]
    for _ in range(draw.choice([1, 1, 2, 4])):
        content = draw.choice(changes)(content, draw)
    return content


class Listener(Monitor):
    """Keeps the reasons why samples were skipped."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped: list[str] = []

    def alert(self, text: str) -> None:
        if text.startswith("skipped"):
            self.skipped.append(text)


def attempt(example: Example) -> tuple[str, list[str]]:
    """Its outcome, and the messages that a user would see."""
    options, listener = dict(example.options), Listener()
    given = Inputs(example.source, task=options.pop("task", None))
    try:
        fit._plan(given, Options(**options), 0, listener)
    except StriateError as error:
        return "refused", [str(error)]
    return "skipped" if listener.skipped else "read", listener.skipped


@contextlib.contextmanager
def strictly() -> Iterator[None]:
    """Within the cap on time, and with no warning."""

    def stop(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, SECONDS_A_ROUND)
    try:
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            quieten_decoders()  # as the command does
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    for each in heard:
        raise AssertionError(f"{each.category.__name__} at {each.filename}:{each.lineno}: {each.message}")


def cap_memory() -> None:
    reserved = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (reserved + MEMORY_CAP, resource.RLIM_INFINITY))


def require_clear(message: str) -> None:
    assert "\n" not in message and len(message) <= LONGEST_MESSAGE, f"a long message: {message[:200]!r}"
    assert not re.search("MemoryError|Unable to allocate", message), message


def fuzz(name: str, folder: Path, options: argparse.Namespace) -> Row:
    example, draw = EXAMPLES[name](folder=folder), random.Random(f"{name} {options.seed}")
    outcome, messages = attempt(example)
    assert outcome == "read", f"{name} is not sound before it is damaged: {messages}"
    cap_memory()
    outcomes, known = Counter(), set()
    for number in range(options.rounds):
        target = draw.choice(example.targets)
        content = target.read_bytes()
        target.write_bytes(damaged(content, target.suffix, draw))
        try:
            with strictly():
                outcome, messages = attempt(example)
            for message in messages:
                require_clear(message)
            news = messages if options.messages else []
        except (Exception, OutOfTime) as error:
            outcome, news = "FAILED", [_described(error)]
        for line in news:
            if (kind := re.sub(r"'.*'|\d+", "", line)[:120]) not in known:
                known.add(kind)
                print(f"{name} {number} {outcome}: {line[:400]!r}", file=sys.stderr)
                if options.keep and outcome == "FAILED":
                    shutil.copytree(folder, options.keep / f"{name}-{number}", dirs_exist_ok=True)
        outcomes[outcome] += 1
        target.write_bytes(content)
    return {"example": name} | {kind: outcomes[kind] for kind in ("read", "skipped", "refused", "FAILED")}


def _described(error: BaseException) -> str:
    ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "striate" in frame.filename]
    places = [f"{Path(frame.filename).name}:{frame.name}:{frame.lineno}" for frame in ours[-2:]]
    return f"{' '.join(places)} {type(error).__name__}: {error}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fuzz", usage=__doc__)
    parser.add_argument("--rounds", type=int, default=300, help="for each example")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=EXAMPLES, default=list(EXAMPLES))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--messages", action="store_true", help="show each kind of message once")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        os.environ["STRIATE_CACHE"] = root  # decoded copies of damaged files are no use afterwards
        rows = (fuzz(name, Path(tempfile.mkdtemp(dir=root)), options) for name in options.only)
        outcomes = report.show(f"{options.rounds} damaged forms of each example", rows)
    sys.exit(any(row["FAILED"] for row in outcomes))


if __name__ == "__main__":
    main()
