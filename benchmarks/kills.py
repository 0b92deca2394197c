"""Stops `striate train` at random moments, and checks that resuming gives the same bytes. POSIX only.

    python -m benchmarks.kills [--stops N] [--seed N] [--only NAME...]

Each run of `tiny_runs` is trained once unbroken. It is then trained again, stopped by SIGKILL or by Ctrl-C's
SIGINT, resumed, and so on until it ends by itself. That is repeated until it has been stopped N times.
"""

import argparse
import csv
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import striate as st
from benchmarks import report, tiny_runs
from benchmarks.accuracy import STRIATE
from benchmarks.report import Row
from striate.cli import INTERRUPTED
from striate.training import run_folder

SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGINT)
SHORTEST_PAUSE = 0.005  # seconds; lines that come closer together have no work between them
LONGEST_PAUSE = 1.0  # a longer one is mostly compiling, which only the first run does


class Pause(NamedTuple):
    """Moments are counted from what a run prints, since its pace changes with the machine's load."""

    lines: int  # printed before it
    seconds: float


def started(command: list[Any]) -> subprocess.Popen[str]:
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def pauses_of(command: list[Any]) -> list[Pause]:
    """Runs it to its end."""
    times, printed = [time.monotonic()], []
    with started(command) as process:
        for line in process.stdout:
            times.append(time.monotonic())
            printed.append(line)
    assert process.returncode == 0, "".join(printed)
    gaps = enumerate(later - earlier for earlier, later in pairwise(times))
    return [Pause(lines, min(gap, LONGEST_PAUSE)) for lines, gap in gaps if gap > SHORTEST_PAUSE]


def is_stopped(command: list[Any], lines: int, seconds: float, stop: signal.Signals) -> bool:
    """False if it ended by itself first."""
    with started(command) as process:
        printed = "".join(process.stdout.readline() for _ in range(lines))
        time.sleep(seconds)
        process.send_signal(stop)
        printed += process.stdout.read()
    # Python itself prints a traceback for a Ctrl-C that comes before our first line of code.
    assert "Traceback" not in printed or "striate" not in printed, printed
    assert process.returncode in (0, -stop, INTERRUPTED), printed
    return process.returncode != 0


def safe_epochs(folder: Path) -> int:
    """Opens every file that the run has written, so a broken one raises."""
    if (folder / run_folder.SETTINGS).exists():
        run_folder.saved_settings(folder)
    if (folder / run_folder.MODEL).exists():
        st.load(folder / run_folder.MODEL)
    if not (folder / run_folder.CHECKPOINT).exists():
        return 0
    return len(st.load_state(folder / run_folder.CHECKPOINT)["history"])


def history(folder: Path) -> list[dict[str, str]]:
    """Without the seconds."""
    path = folder / run_folder.HISTORY
    rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else []
    return [row | {"seconds": ""} for row in rows]


def require_same(broken: Path, unbroken: Path) -> None:
    names = [{path.name for path in folder.iterdir()} for folder in (broken, unbroken)]
    assert names[0] == names[1], f"only one folder has {names[0] ^ names[1]}"
    for name in run_folder.MODEL, run_folder.PREDICTIONS, run_folder.SCORES:
        assert (broken / name).read_bytes() == (unbroken / name).read_bytes(), f"{name} differs"
    assert history(broken) == history(unbroken), "the history differs"


def trial(name: str, root: Path, stops: int, chance: random.Random) -> Row:
    unbroken = root / name / "unbroken"
    pauses = pauses_of([*STRIATE, *tiny_runs.command(name, unbroken), "--out", unbroken / "run"])
    made, after_epochs = Counter(), set()
    for attempt in count(1):
        folder = root / name / f"broken-{attempt}"  # data at a new path is not in the cache of decoded files
        run, safe = folder / "run", 0
        command = [*STRIATE, *tiny_runs.command(name, folder), "--out", run, "--resume"]
        while made.total() < stops:
            pause, stop = chance.choice(pauses), chance.choice(SIGNALS)
            if not is_stopped(command, pause.lines, chance.uniform(0, pause.seconds), stop):
                break
            made[stop] += 1
            before, safe = safe, safe_epochs(run)
            assert safe >= max(before, len(history(run))), "a finished epoch was lost"
            after_epochs.add(safe)
        else:
            pauses_of(command)
        require_same(run, unbroken / "run")
        if made.total() == stops:
            break
    return {
        "run": name,
        "SIGKILL": made[signal.SIGKILL],
        "Ctrl-C": made[signal.SIGINT],
        "epochs": safe_epochs(run),
        "stopped after epochs": ", ".join(map(str, sorted(after_epochs))),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kills", usage=__doc__)
    parser.add_argument("--stops", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=tiny_runs.RUNS, default=list(tiny_runs.RUNS))
    options, failed = parser.parse_args(), []

    def rows(root: Path) -> Any:
        for name in options.only:
            try:
                yield trial(name, root, options.stops, random.Random(f"{name} {options.seed}"))
            except AssertionError as error:
                print(f"{name} FAILED: {error}", file=sys.stderr)
                failed.append(name)

    with tempfile.TemporaryDirectory() as root:
        report.show("Runs that ended with the bytes of an unbroken one", rows(Path(root)))
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
