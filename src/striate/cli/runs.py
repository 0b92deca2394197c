"""Which folder `striate train` uses, and how a run in it is taken up again."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from striate.cli.printing import note
from striate.errors import StriateError


@contextmanager
def folder_for(source: str | None, out: Path | None, *, resume: bool) -> Iterator[Path]:
    """`out`, or else runs/NAME-1, runs/NAME-2 and so on: a new one, or the latest to resume."""
    from striate.program import cluster

    if out is not None:
        yield out
    elif cluster.rank() > 0:
        yield cluster.broadcast(Path())
    elif resume:
        yield cluster.broadcast(_latest(source))
    else:
        folder = _claim(source)
        try:
            yield cluster.broadcast(folder)
        finally:
            with suppress(OSError):  # only an empty folder goes, which a mistake in the data leaves
                folder.rmdir()
                folder.parent.rmdir()


def _home(source: str | None) -> tuple[Path, str]:
    """Where the runs on this data go, which is never among the data, and what their names begin with."""
    import platformdirs

    if source is None:
        return Path("runs"), "sample"
    runs, data = Path("runs"), Path(source).resolve()
    if runs.resolve().is_relative_to(data):
        runs = platformdirs.user_data_path("striate") / "runs"
    return runs, re.sub(r"[^\w-]+", "-", data.stem)


def _numbers(runs: Path, name: str) -> list[int]:
    """Those of the existing runs, the latest first."""
    endings = [path.name.removeprefix(f"{name}-") for path in runs.glob(f"{name}-*")]
    return sorted((int(ending) for ending in endings if ending.isdecimal()), reverse=True)


def _claim(source: str | None) -> Path:
    """Only one process can make a folder, so runs that start together each get their own."""
    runs, name = _home(source)
    runs.mkdir(parents=True, exist_ok=True)
    number = max(_numbers(runs, name), default=0)
    while True:
        number += 1
        folder = runs / f"{name}-{number}"
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            return folder


def _latest(source: str | None) -> Path:
    from striate import data
    from striate.training import run_folder

    runs, name = _home(source)
    folders = [runs / f"{name}-{number}" for number in _numbers(runs, name)]
    begun = [folder for folder in folders if (folder / run_folder.SETTINGS).exists()]
    if not begun:
        raise StriateError(f"{runs} holds no run on this data to resume; name the run's folder with --out")
    key = run_folder.source_key(source or data.SAMPLE_FOLDER)
    for folder in begun:
        with suppress(StriateError):  # a damaged run on other data is no obstacle
            if run_folder.saved_settings(folder)["source"] == key:
                return folder
    # The data may have moved. If it is other data, its hash will say so.
    note(f"no run is known to be on this path, so trying {begun[0]}")
    return begun[0]


def saved_options(folder: Path) -> dict[str, Any]:
    """Those that the run was started with, on every rank, though only the first need see the folder."""
    from striate.program import cluster
    from striate.training import run_folder

    is_readable = cluster.rank() == 0 and (folder / run_folder.SETTINGS).exists()
    return cluster.broadcast(run_folder.saved_settings(folder)["options"] if is_readable else {})


def after_interruption(folder: Path, typed: list[str], *, has_out: bool, has_resume: bool) -> str:
    """The command that continues the run is the one that was typed, so that no option is lost."""
    from striate.program import cluster
    from striate.training import run_folder

    if not (folder / run_folder.SETTINGS).exists():
        return "interrupted"
    added = [] if has_out else ["--out", str(folder)]
    if not has_resume:
        added.append("--resume")
    end = typed.index("--") if "--" in typed else len(typed)  # no option may follow that
    command = as_typed(["striate", *typed[:end], *added, *typed[end:]])
    if cluster.size() > 1:  # only the user knows its hosts and its binding
        return f"interrupted; to continue, give the same launcher: {command}"
    return f"interrupted; to continue: {command}"


def as_typed(words: list[str]) -> str:
    """A command line, quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
