"""What a model file holds, and all that prediction needs: a model, its preprocessing, schema and task."""

import errno
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate import data, migration, nn, tasks
from striate.cpu import thread_count
from striate.errors import StriateError
from striate.graph import Array
from striate.program import cluster
from striate.text import counted, listed

VERSION = 2
MODEL_FILE, SETTINGS_FILE = "model.safetensors", "settings.json"  # in a run folder
_SEEN = "seen/"
_LARGE_SAMPLE = 2**14  # values
_TINY_SAMPLE = 32  # values; one such sample gains nothing from a program of its own, which rounds otherwise
_LARGE_SAMPLES_A_BATCH, _SMALL_SAMPLES_A_BATCH = 16, 64
_OUTPUTS_A_BLOCK = 2**18  # scoring goes by blocks, so that its memory is not samples times classes

Progress = Callable[[int, int], object]  # hears how many are done, of how many


class Evaluation(NamedTuple):
    split: str  # "test", "validation" or "unseen"; "train" if the model has met every sample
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

    def load(
        self, samples: data.Samples, *, skip: bool = False, progress: Progress | None = None
    ) -> data.Loaded:
        return data.load(samples, self.preprocessing, skip=skip, threads=thread_count(), progress=progress)

    def outputs(self, samples: Array, rows: Array | None = None) -> Array:
        """For loaded samples, which are resized but not yet scaled. A sample that overflows is an error."""
        results = outputs(self.model, self.preprocessing, samples, rows)
        require_finite(results, rows)
        return results

    def predictions(self, samples: Array, rows: Array | None = None) -> Array:
        return self.task.activate(self.outputs(samples, rows))

    def each_prediction(self, samples: Array) -> Iterator[Array | None]:
        """Each sample's prediction, or None where it has no finite one."""
        for rows in blocks(np.arange(len(samples)), self.model):
            results = outputs(self.model, self.preprocessing, samples, rows)
            are_finite = np.isfinite(results).all(1)
            predictions = iter(self.task.activate(results[are_finite]))
            yield from (next(predictions) if is_finite else None for is_finite in are_finite.flat)

    def score(self, loaded: data.Loaded, rows: Array) -> tasks.Scores:
        targets = self.task.encode(labels_of(loaded))
        parts = []
        for block in blocks(rows, self.model):
            groups = None if loaded.groups is None else loaded.groups[block]
            parts.append(self.task.score(targets[block], self.predictions(loaded.array, block), groups))
        return type(parts[0]).joined(parts)

    def evaluate(
        self, dataset: data.Dataset, *, skip: bool = False, progress: Progress | None = None
    ) -> Evaluation:
        """Score the samples that the model has never met, in the split that is held out furthest."""
        split, samples = dataset.for_evaluation()
        loaded = self.load(samples, skip=skip, progress=progress)
        warnings = unknown_names(self.task, labels_of(loaded))
        rows = np.flatnonzero(~self.seen.includes(loaded))
        met = "was trained on them, on copies of them or on their groups"
        if not len(rows):
            split, rows = "train", np.arange(len(loaded))
            warnings.append(f"no samples are new, so the score says nothing of new ones: the model {met}")
        elif len(rows) < len(loaded):
            warnings.append(f"{counted(len(loaded) - len(rows), 'sample')} left out, since the model {met}")
            split = "unseen" if split == "train" else split
        elif split == "train":
            split = "unseen"
        return Evaluation(split, self.score(loaded, rows), loaded.skipped, warnings)

    def save(self, path: str | Path) -> None:
        description = {
            "version": VERSION,
            "preprocessing": self.preprocessing.to_json(),
            "task": self.task.to_json(),
            "schema": None if self.schema is None else self.schema.to_json(),
        }
        hashes = {_SEEN + name: array.view(np.uint8) for name, array in self.seen.to_arrays().items()}
        self.model.save(path, metadata={"predictor": description}, extras=hashes)


def open_model(source: str | Path, size: Any = None) -> Predictor | nn.Model:
    """One of our own files, which may hold a bare `Model`, or pretrained weights by hub name or folder."""
    if not Path(source, "config.json").exists():  # which marks a folder of timm's
        if Path(source, MODEL_FILE).is_file():
            return _from_file(Path(source, MODEL_FILE))
        _refuse_unfinished_run(Path(source))
    if Path(source).is_file():
        return _from_file(source)
    from striate import interop

    if not Path(source).exists() and not interop.is_pretrained(os.fspath(source)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
    loaded = interop.load_pretrained(source, input_size=size)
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
        described = metadata.get("predictor") or migration.model_description(metadata["classifier"])
        if described["version"] > VERSION:
            raise ValueError("a later release wrote it; upgrade Striate")
        task = tasks.restore(described["task"])
        preprocessing = data.Preprocessing.from_json(described["preprocessing"])
        schema = None if described["schema"] is None else data.Schema.from_json(described["schema"])
        if (model.input_shape, model.output_shape) != (preprocessing.shape, task.output_shape):
            raise ValueError(f"its preprocessing or {task.plural} do not fit its network")
        return Predictor(model, preprocessing, task, schema, _seen(extras))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise StriateError(f"cannot read the model in {path}: {error}") from None


def _seen(extras: dict[str, Array]) -> data.Seen:
    if not extras:
        return data.Seen.empty()
    forms = data.Seen.empty().to_arrays()
    return data.Seen.from_arrays(
        {name: extras[_SEEN + name].view(form.dtype) for name, form in forms.items()}
    )


def labels_of(loaded: data.Loaded) -> Array:
    if loaded.labels is None or not len(loaded.labels):
        raise StriateError("there are no labelled samples to score")
    return loaded.labels


def unknown_names(task: tasks.Task, labels: Array) -> list[str]:
    """A warning, if the labels name anything that the task passes over."""
    unknown = task.unknown_names(labels)
    return (
        [f"these {task.plural} were not trained on, and are not scored: {listed(unknown)}"] if unknown else []
    )


def require_finite(results: Array, rows: Array | None = None) -> None:
    are_finite = np.isfinite(results).all(1)
    if not are_finite.all():
        place = int(are_finite.argmin())
        number = 1 + (place if rows is None else rows[place])
        raise StriateError(f"sample {number} has no finite answer: its values overflow the network")


def blocks(rows: Array, model: nn.Model) -> list[Array]:
    """The rows in runs of whole batches, each with a bounded number of outputs."""
    batch_outputs = _SMALL_SAMPLES_A_BATCH * math.prod(model.output_shape)
    size = _SMALL_SAMPLES_A_BATCH * max(1, _OUTPUTS_A_BLOCK // batch_outputs)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def outputs(
    model: nn.Model,
    preprocessing: data.Preprocessing | None,
    samples: Array,
    rows: Array | None = None,
    count: Callable[[int], None] | None = None,
) -> Array:
    """The model's output for each sample in `rows`. Each batch size costs a compile, so a model has two."""
    rows = np.arange(len(samples)) if rows is None else rows
    values = math.prod(model.input_shape)
    size = _LARGE_SAMPLES_A_BATCH if values > _LARGE_SAMPLE else _SMALL_SAMPLES_A_BATCH
    if len(samples) == 1 and values > _TINY_SAMPLE:
        size = 1
    results = np.empty((len(rows), *model.output_shape), np.float32)
    for start in range(0, len(rows), size):
        chosen = rows[start : start + size]
        batch = samples[chosen if len(chosen) == size else np.resize(chosen, size)]
        inputs = preprocessing.scale(batch) if preprocessing else batch
        results[start : start + size] = model(inputs)[: len(chosen)]
        if count:
            count(len(chosen))
    return results


def shared_outputs(
    model: nn.Model,
    preprocessing: data.Preprocessing | None,
    samples: Array,
    rows: Array,
    count: Callable[[int], None] | None = None,
) -> Array:
    """`outputs`, with the rows divided among the ranks of an MPI job. Every rank must call it."""
    mine = outputs(model, preprocessing, samples, cluster.share(rows), count)
    return mine if len(rows) < cluster.size() else np.concatenate(cluster.gather(mine))
