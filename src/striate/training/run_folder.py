"""The run folder. Each file is replaced in one step, so a kill or a full disk leaves none half written."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from striate import nn
from striate.errors import StriateError
from striate.files import replacing
from striate.graph import Variable
from striate.predictor import MODEL_FILE, SETTINGS_FILE
from striate.program import cluster

MODEL, CHECKPOINT, REPORT = MODEL_FILE, "checkpoint.safetensors", "report.html"
SETTINGS, HISTORY, SCORES, PREDICTIONS = SETTINGS_FILE, "history.csv", "scores.json", "predictions.csv"
FILES = (MODEL, CHECKPOINT, REPORT, SETTINGS, HISTORY, SCORES, PREDICTIONS)
VERSION = 2
# The values of these settings would tell a user nothing.
_DIGESTS = ("data", "split", "sample weights", "network", "starting weights", "scaling")

State = Mapping[str, Sequence[Variable]]


class Run:
    """With no folder it keeps nothing, as on every MPI rank but the first."""

    def __init__(self, folder: str | Path | None, *, resume: bool) -> None:
        self.folder = None if folder is None or cluster.rank() else Path(folder)
        self._resume = resume
        self._require_ours()
        self.format_1_settings = cluster.broadcast(self._format_1_settings())
        self.precision = cluster.broadcast(self._precision())  # None for a new run

    def _precision(self) -> str | None:
        if self.folder is None or not (self.folder / SETTINGS).exists():
            return None
        return saved_settings(self.folder)["settings"].get("precision", "float32")

    def _format_1_settings(self) -> dict[str, Any] | None:
        if self.folder is None or not (self.folder / SETTINGS).exists():
            return None
        saved = saved_settings(self.folder)
        return saved["settings"] if saved["version"] < VERSION else None

    def _require_ours(self) -> None:
        if self.folder is None or (self._resume and (self.folder / SETTINGS).exists()):
            return
        if self.folder.is_file():
            raise StriateError(f"{self.folder} is a file, and a run needs a folder")
        if taken := [name for name in FILES if (self.folder / name).exists()]:
            remedy = ", or resume that run" if SETTINGS in taken else ""
            raise StriateError(f"{self.folder} already holds a {taken[0]}; choose another folder{remedy}")

    @contextmanager
    def opened(self, settings: Mapping[str, Any], options: Mapping[str, Any], source: Any) -> Iterator[None]:
        """Hold the folder. `settings` are all that decide the result, and `options` what was asked for."""
        if self.folder is None:
            yield
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise StriateError(f"another process is training in {self.folder}") from None
        with lock:
            self._require_ours()
            if (self.folder / SETTINGS).exists():
                _require_same(saved_settings(self.folder)["settings"], json.loads(json.dumps(settings)))
                _sweep(self.folder)
            else:
                document = {
                    "version": VERSION,
                    "source": source_key(source),
                    "options": options,
                    "settings": settings,
                }
                self.write(SETTINGS, json.dumps(document, indent=1))
            yield

    def write(self, name: str, text: str, *, durable: bool = True) -> None:
        if self.folder is not None:
            with replacing(self.folder / name, durable=durable) as temporary:
                temporary.write_text(text, "utf-8", "replace", newline="")  # a name may hold a newline

    def position(self) -> Any:
        """How far the checkpoint had come, if there is one."""
        if self.folder is None or not (self.folder / CHECKPOINT).exists():
            return None
        return nn.load_state(self.folder / CHECKPOINT)

    def restore(self, state: State) -> None:
        """Every rank calls this, though only the first need see the folder."""
        if self.folder is not None:
            nn.load_state(self.folder / CHECKPOINT, **state)
        if cluster.size() > 1:
            variables = [variable for held in state.values() for variable in held]
            values = cluster.broadcast([variable.storage for variable in variables])
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

    def checkpoint(self, state: State, position: Mapping[str, Any]) -> None:
        if self.folder is not None:
            nn.save_state(self.folder / CHECKPOINT, metadata=position, **state)

    def write_history(self, history: Sequence[Mapping[str, Any]], measure: str) -> None:
        if self.folder is None:
            return
        columns = ["stage", "epoch", "loss", measure, "validation_loss", f"validation_{measure}", "seconds"]
        writer = csv.DictWriter(table := io.StringIO(), columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(history)
        # The checkpoint holds it too, so a run goes on while a spreadsheet on Windows keeps the file open.
        with suppress(PermissionError):
            self.write(HISTORY, table.getvalue(), durable=False)


def source_key(source: Any) -> str | None:
    """Tells which runs were on the data at this path, without giving the path away."""
    if not isinstance(source, str | os.PathLike):
        return None
    return hashlib.sha256(os.fsencode(Path(source).expanduser().resolve())).hexdigest()[:16]


def saved_settings(folder: Path) -> dict[str, Any]:
    path = folder / SETTINGS
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > VERSION:
            raise ValueError("a later release wrote it; upgrade Striate")
        return {
            "version": document["version"],
            "source": document.get("source"),
            "options": dict(document["options"]),
            "settings": dict(document["settings"]),
        }
    except (KeyError, TypeError, ValueError) as error:
        raise StriateError(f"cannot read the run's settings in {path}: {error}") from None


def _sweep(folder: Path) -> None:
    """Remove the temporary files of a run that was killed: ours, and those that safetensors makes."""
    begun = (folder / SETTINGS).stat().st_mtime_ns
    for pattern in ".tmp??????", *(f".{name}.*.partial" for name in FILES):
        for path in folder.glob(pattern):
            if path.is_file() and path.stat().st_mtime_ns >= begun:
                path.unlink()


def _require_same(saved: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    changes = []
    for name in {**saved, **current}:
        was, now = saved.get(name), current.get(name)
        if was != now:
            changes.append(
                f"the {name} changed" if name in _DIGESTS else f"{name} was {was} and is now {now}"
            )
    if changes:
        raise StriateError(f"cannot resume, because {'; '.join(changes)}")
