"""What a model file holds, and all that prediction needs: a model, its preprocessing, schema and task."""

import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate import data, nn, tasks
from striate.cpu import thread_count
from striate.data.samples import Progress
from striate.errors import StriateError
from striate.graph import Array
from striate.inference import Inference, Overflow, are_finite, require_finite
from striate.tasks.embed import Embed
from striate.text import counted, listed

VERSION = 2
MODEL_FILE, SETTINGS_FILE = "model.safetensors", "settings.json"  # in a run folder
_SEEN, _TASK = "seen/", "task/"  # the prefixes of their arrays in the file
_SAMPLES_AT_ONCE = 512


class Evaluation(NamedTuple):
    split: str  # "test", "validation", "unseen" or "all"; "train" if the model has met every sample
    scores: tasks.Scores
    skipped: list[data.Skipped]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Predictor:
    model: nn.Model
    preprocessing: data.Preprocessing
    task: tasks.Task
    schema: data.Schema | None = None
    seen: data.Seen = field(default_factory=data.Seen.empty)  # the samples that it was trained on

    @cached_property
    def _inference(self) -> Inference:
        return self.task.inference(self.model, self.preprocessing)

    @cached_property
    def embedding(self) -> "Predictor":
        """The predictor whose predictions are this one's embeddings."""
        return replace(self, task=Embed.by(self.task.embedder(self.model)))

    @cached_property
    def answering(self) -> "Predictor":
        """The predictor whose predictions hold all that `striate predict` prints."""
        return replace(self, task=self.task.answering())

    @property
    def samples_at_once(self) -> int:
        """How many to decode at a time, so that answers appear early and memory stays flat."""
        return 1 if self._inference.is_lazy else _SAMPLES_AT_ONCE

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code does not pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def load(
        self,
        samples: data.Samples,
        *,
        skip: bool = False,
        in_windows: bool = False,
        progress: Progress | None = None,
    ) -> data.Loaded:
        threads = thread_count()
        return data.load(
            samples, self.preprocessing, skip=skip, in_windows=in_windows, threads=threads, progress=progress
        )

    def pooled_outputs(self, loaded: data.Loaded, rows: Array | None = None) -> tuple[Array, Array]:
        """One for each sample or file, with the row that stands for it. Some may not be finite."""
        rows = np.arange(len(loaded)) if rows is None else rows
        outputs = self._inference(loaded.array, rows)
        if loaded.spans is None:
            return rows, outputs
        return loaded.spans.pooled(rows, outputs, by_peak=self.task.pools_by_peak)

    def whole_outputs(self, loaded: data.Loaded) -> Array:
        """The same, where a sample that overflows is an error."""
        rows, outputs = self.pooled_outputs(loaded)
        require_finite(outputs, loaded.kept[rows])
        return outputs

    def outputs(self, samples: Array, rows: Array | None = None) -> Array:
        """For loaded samples, which are resized but not yet scaled. A sample that overflows is an error."""
        results = self._inference(samples, rows)
        require_finite(results, rows)
        return results

    def predictions(self, samples: Array, rows: Array | None = None) -> Array:
        return self.task.activate(self.outputs(samples, rows))

    def each_prediction(self, samples: Array) -> Iterator[Array | None]:
        """Each sample's prediction, or None where it has no finite one."""
        for rows in self._inference.blocks(np.arange(len(samples))):
            results = self._inference(samples, rows)
            usable = are_finite(results)
            try:
                predictions = iter(self.task.activate(results[usable]))
            except Overflow:  # a view, which is a block by itself, is checked only as it is computed
                yield None
                continue
            yield from (next(predictions) if is_finite else None for is_finite in usable.flat)

    def score(self, loaded: data.Loaded, rows: Array) -> tasks.Scores:
        targets = self.task.encode(labels_of(loaded))
        groups, parts = loaded.scored_groups, []
        if loaded.has_pooled_scores:
            rows, outputs = self.pooled_outputs(loaded, rows)
            require_finite(outputs, loaded.kept[rows])
            predictions = self.task.activate(outputs)
            return self.task.score(targets[rows], predictions, None if groups is None else groups[rows])
        for block in self._inference.blocks(rows):
            own = None if groups is None else groups[block]
            parts.append(self.task.score(targets[block], self.predictions(loaded.array, block), own))
        return type(parts[0]).joined(parts)

    def evaluate(
        self, dataset: data.Dataset, *, skip: bool = False, progress: Progress | None = None
    ) -> Evaluation:
        """Score the samples that the model has never met, in the split that is held out furthest."""
        split, samples = dataset.for_evaluation()
        loaded = self.load(samples, skip=skip, progress=progress)
        warnings = unknown_names(self.task, labels_of(loaded))
        if not len(self.seen):
            warnings.append(
                "the model has no record of its training samples, so it may have been trained on these"
            )
        rows = np.flatnonzero(~self.seen.includes(loaded))
        met = "was trained on them, on copies of them or on their groups"
        if not len(rows):
            warnings.append(f"no samples are new, so the score says nothing of new ones: the model {met}")
            return Evaluation("train", self.score(loaded, np.arange(len(loaded))), loaded.skipped, warnings)
        if len(rows) < len(loaded):
            warnings.append(f"{counted(len(loaded) - len(rows), 'sample')} left out, since the model {met}")
        if split == "train":  # which is also the name of undivided data
            split = "unseen" if len(self.seen) else "all"
        return Evaluation(split, self.score(loaded, rows), loaded.skipped, warnings)

    def save(self, path: str | Path) -> None:
        description = {
            "version": VERSION,
            "preprocessing": self.preprocessing.to_json(),
            "task": self.task.to_json(),
            "schema": None if self.schema is None else self.schema.to_json(),
        }
        hashes = {_SEEN + name: array.view(np.uint8) for name, array in self.seen.to_arrays().items()}
        arrays = {_TASK + name: array for name, array in self.task.to_arrays().items()}
        self.model.save(path, metadata={"predictor": description}, extras=hashes | arrays)


def open_model(source: str | Path, size: Any = None, channels: int | None = None) -> Predictor | nn.Model:
    """One of our own files, which may hold a bare `Model`, or pretrained weights by hub name or folder.

    `size` and `channels` are those of `load_pretrained`, and leave our own files as they are.
    """
    if not Path(source, "config.json").exists():  # which marks a folder of timm's
        if Path(source, MODEL_FILE).is_file():
            return _from_file(Path(source, MODEL_FILE))
        _refuse_unfinished_run(Path(source))
    if Path(source).is_file():
        return _from_file(source)
    from striate import interop

    if not Path(source).exists() and not interop.is_pretrained(os.fspath(source)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
    loaded = interop.load_pretrained(source, input_size=size, channels=channels)
    return Predictor(loaded.model, loaded.preprocessing, tasks.Classify.named(np.array(loaded.classes)))


def _refuse_unfinished_run(path: Path) -> None:
    """The path may be that of the run's folder, or of the model that it has yet to write."""
    folder = path.parent if path.name == MODEL_FILE and not path.exists() else path
    if (folder / SETTINGS_FILE).is_file():
        raise StriateError(
            f"the run in {folder} is unfinished, so it has no model yet; "
            f"let it end, or resume it with `striate train DATA --out {folder} --resume`"
        )
    if folder.is_dir() and not any(folder.iterdir()):
        raise StriateError(f"{folder} is empty; if a run is starting there, it is unfinished")


def _from_file(path: str | Path) -> Predictor | nn.Model:
    model, metadata, extras = nn.Model.load_with_extras(path)
    if not isinstance(metadata, dict) or not metadata.keys() & {"predictor", "classifier"}:
        return model
    try:
        described = metadata.get("predictor") or _from_format_1(metadata["classifier"])
        if described["version"] > VERSION:
            raise ValueError("a later release wrote it; upgrade Striate")
        task = tasks.restore(described["task"])
        preprocessing = data.Tiling.from_json(described["preprocessing"])
        schema = None if described["schema"] is None else data.Schema.from_json(described["schema"])
        if model.input_shape != preprocessing.shape or not task.fits(model):
            raise ValueError(f"its preprocessing or {task.plural} do not fit its network")
        arrays = {name.removeprefix(_TASK): x for name, x in extras.items() if name.startswith(_TASK)}
        return Predictor(model, preprocessing, task.with_arrays(arrays, model), schema, _seen(extras))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise StriateError(f"cannot read the model in {path}: {error}") from None


def _from_format_1(described: dict[str, Any]) -> dict[str, Any]:
    """It knew only classes, and did not calibrate them."""
    uncalibrated = {"name": tasks.Classify.name, "weights": [1] * len(described["classes"]), "temperature": 1}
    return described | {"task": described | uncalibrated, "schema": None}


def _seen(extras: dict[str, Array]) -> data.Seen:
    if not extras:
        return data.Seen.empty()
    forms = data.Seen.empty().to_arrays()
    arrays = {name: extras[_SEEN + name].view(form.dtype) for name, form in forms.items()}
    return data.Seen.from_arrays(arrays)


def labels_of(loaded: data.Loaded) -> Array:
    if loaded.labels is None or not len(loaded.labels):
        raise StriateError("there are no labelled samples to score")
    return loaded.labels


def unknown_names(task: tasks.Task, labels: Array) -> list[str]:
    """A warning, if the labels name anything that the task passes over."""
    if unknown := task.unknown_names(labels):
        return [f"these {task.plural} were not trained on, and are not scored: {listed(unknown)}"]
    return []
