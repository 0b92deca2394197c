"""What a run was given, read and loaded."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from striate import data, tasks
from striate.cpu import thread_count
from striate.data.outliers import Outliers
from striate.data.sources import file_names
from striate.errors import ShapeError, StriateError
from striate.graph import Array
from striate.text import listed
from striate.training.networks import Network
from striate.training.options import Options
from striate.training.part import Part
from striate.training.progress import Monitor


@dataclass(frozen=True, eq=False)
class Inputs:
    """The arguments of `fit`. With no `task`, the labels decide it."""

    source: Any
    labels: Any = None
    groups: Any = None
    sample_weight: Any = None
    validation_data: Any = None
    task: str | None = None

    @property
    def is_path(self) -> bool:
        return isinstance(self.source, str | os.PathLike)

    @property
    def title(self) -> str:
        return Path(self.source).resolve().name if self.is_path else "the data"


def read(
    inputs: Inputs, options: Options, network: Network | None, monitor: Monitor
) -> tuple[data.Dataset, data.Survey]:
    """The labelled splits, and what the training samples are like. Further data is read alike."""
    hints = options.hints(inputs.task, network.expected_shape if network else None, None)
    dataset = data.read(inputs.source, inputs.labels, groups=inputs.groups, hints=hints)
    if schema := _earlier_order(dataset.schema, network):
        as_earlier = replace(hints, schema=schema)
        dataset = data.read(inputs.source, inputs.labels, groups=inputs.groups, hints=as_earlier)
    splits = dict(dataset.splits)
    if "train" not in splits or splits["train"].labels is None:
        raise _no_labels(inputs, splits.get("train"))
    windows = () if dataset.schema.is_log else (options.window, options.hop)  # a log has been cut already
    survey = data.survey(splits["train"], *windows)
    later = replace(hints, expected=survey.shape, schema=dataset.schema)
    for name, given in ("validation", inputs.validation_data), ("test", options.test):
        if given is not None:
            splits[name] = _read_further(name, given, later)
    for line in replace(dataset, splits=splits).describe(classes=False):
        monitor.note(line)
    labelled = {name: samples for name, samples in splits.items() if samples.labels is not None}
    return replace(dataset, splits=labelled), survey


def _read_further(name: str, given: Any, hints: data.Hints) -> data.Samples:
    """From a path, or from (samples, labels) and perhaps their groups."""
    arguments = given if isinstance(given, tuple) else (given,)
    groups = arguments[2] if len(arguments) > 2 else None
    _, samples = data.read(*arguments[:2], groups=groups, hints=hints).for_evaluation()
    if samples.labels is None:
        raise StriateError(f"the {name} data needs labels: give (samples, labels), or a labelled path")
    return samples


def _no_labels(inputs: Inputs, samples: data.Samples | None) -> StriateError:
    problem = f"there is nothing to learn from: {inputs.title} has no labelled training samples"
    if samples and (advice := file_names.advice(samples.names or ())):
        return StriateError(f"{problem}. {advice}")
    problem += " (if they are all good ones, and faults are sought, give --task anomaly)"
    if not inputs.is_path:
        problem += "; fit requires y to be passed, but the target y is None"  # as scikit-learn words it
    return StriateError(problem)


def _earlier_order(schema: data.Schema, network: Network | None) -> data.Schema | None:
    """How to read a table again, if the model to go on from knows its columns in another order,
    or a log at another rate.
    """
    earlier = network.trained.schema if network and network.trained else None
    if earlier is None or not schema.values or set(schema.values) != set(earlier.values):
        return None
    as_earlier = replace(schema, values=earlier.values, layout=earlier.layout, shape=earlier.shape)
    if schema.is_log and earlier.interval:
        as_earlier = replace(as_earlier, interval=earlier.interval, clock_unit=earlier.clock_unit)
    return None if as_earlier == schema else as_earlier


def labels_of(dataset: data.Dataset, values: Array | None) -> tasks.Labels:
    columns = () if dataset.schema.one_hot else dataset.schema.labels
    return tasks.Labels(np.asarray(values), columns, dataset.label_kind)


def choose_task(inputs: Inputs, dataset: data.Dataset, network: Network | None) -> type[tasks.Task]:
    """The task that was named, or that the labels show. A model to go on from settles a doubt."""
    if inputs.task is not None:
        return tasks.named(inputs.task)
    earlier = network.trained.task if network and network.trained and not network.is_pretrained else None
    return tasks.choose(labels_of(dataset, dataset.splits["train"].labels), earlier)


def with_value_range(
    preprocessing: data.Preprocessing, survey: data.Survey, monitor: Monitor
) -> data.Preprocessing:
    record, fill_value = preprocessing.with_value_range(survey), survey.value_range.fill_value
    if record.clips_on_loading and fill_value is not None:
        monitor.warn(f"{_far_values(fill_value)}, so the model clips them")
    return record


def _far_values(example: float) -> str:
    return f"values such as {example:g} lie far from all others and may mark missing data"


def load(
    dataset: data.Dataset, preprocessing: data.Preprocessing, inputs: Inputs, monitor: Monitor
) -> dict[str, data.Loaded]:
    """An unreadable file is skipped and named, but a fault in an array is an error."""
    loaded, skip, threads = {}, inputs.is_path, thread_count()
    for name, samples in dataset.splits.items():
        with monitor.bar(f"loading {name}") as advance:
            loaded[name] = data.load(
                samples, preprocessing, skip=skip, cache=True, threads=threads, progress=advance
            )
    monitor.warn_of_skipped([sample for split in loaded.values() for sample in split.skipped])
    return loaded


def fitted(
    preprocessing: data.Preprocessing, task: tasks.Task, training: Part, monitor: Monitor
) -> data.Preprocessing:
    """With the scaling of the training samples, unless a trained network brought its own."""
    outliers: list[Outliers] = []
    record = preprocessing.fitted(
        training.samples,
        training.rows,
        keep_scaling=preprocessing.is_fitted,
        threads=training.loaded.threads,
        on_outliers=outliers.append,
    )
    record = task.amended(record)
    for found in outliers:
        prefix = "sample " if training.loaded.names is None else ""
        names = listed([prefix + training.loaded.title(row) for row in found.rows.tolist()], 3)
        remedy = ", so the model clips them" if record.low else ""
        monitor.warn(f"{_far_values(found.example)}{remedy}; they are in {names}")
    return record


def sample_weights(inputs: Inputs, training: data.Loaded) -> Array:
    """One for each training sample that could be loaded."""
    if inputs.sample_weight is None:
        return np.ones(len(training))
    count = len(np.unique(training.kept)) + len(training.skipped)
    weights = np.asarray(inputs.sample_weight, np.float64)
    if weights.shape != (count,):
        raise ShapeError(
            f"sample_weight needs one number for each of {count} samples, not shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise StriateError("weights must be finite and at least 0")
    return weights[training.kept]
