"""What a run was given, read and loaded."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from striate import data, tasks
from striate.cpu import thread_count
from striate.errors import ShapeError, StriateError
from striate.graph import Array
from striate.text import counted
from striate.training.networks import Network
from striate.training.options import Options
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


def read(inputs: Inputs, options: Options, network: Network | None, monitor: Monitor) -> data.Dataset:
    """The labelled splits. Further data is read as the training data was."""
    hints = options.hints(inputs.task, network.expected_shape if network else None, None)
    dataset = data.read(inputs.source, inputs.labels, groups=inputs.groups, hints=hints)
    if schema := _earlier_order(dataset.schema, network):
        dataset = data.read(
            inputs.source, inputs.labels, groups=inputs.groups, hints=replace(hints, schema=schema)
        )
    splits = dict(dataset.splits)
    if "train" not in splits or splits["train"].labels is None:
        problem = f"there is nothing to learn from: {inputs.title} has no labelled training samples"
        advice = "" if inputs.is_path else "; fit requires y to be passed, but the target y is None"
        raise StriateError(problem + advice)
    further = {"validation": inputs.validation_data, "test": options.test}
    for name, given in further.items():
        if given is not None:
            later = replace(hints, expected=data.survey(splits["train"]).shape, schema=dataset.schema)
            arguments = given if isinstance(given, tuple) else (given,)
            splits[name] = data.read(*arguments, hints=later).for_evaluation()[1]
            if splits[name].labels is None:
                raise StriateError(
                    f"the {name} data needs labels: give (samples, labels), or a labelled path"
                )
    for line in replace(dataset, splits=splits).describe(classes=False):
        monitor.note(line)
    return replace(dataset, splits={name: part for name, part in splits.items() if part.labels is not None})


def _earlier_order(schema: data.Schema, network: Network | None) -> data.Schema | None:
    """How to read a table again, if the model to go on from knows its columns in another order."""
    earlier = network.trained.schema if network and network.trained else None
    if earlier is None or not schema.values or set(schema.values) != set(earlier.values):
        return None
    as_earlier = replace(schema, values=earlier.values, layout=earlier.layout, shape=earlier.shape)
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


def load(
    dataset: data.Dataset, preprocessing: data.Preprocessing, inputs: Inputs, monitor: Monitor
) -> dict[str, data.Loaded]:
    """An unreadable file is skipped and named, but a fault in an array is an error."""
    loaded = {}
    for name, samples in dataset.splits.items():
        with monitor.bar(f"loading {name}") as advance:
            loaded[name] = data.load(
                samples,
                preprocessing,
                skip=inputs.is_path,
                cache=True,
                threads=thread_count(),
                progress=advance,
            )
    skipped = [sample for split in loaded.values() for sample in split.skipped]
    for sample in skipped:
        monitor.alert(f"skipped {sample.name}: {sample.reason}")
    if skipped:
        monitor.warn(f"{counted(len(skipped), 'unreadable sample')} skipped")
    return loaded


def sample_weights(inputs: Inputs, training: data.Loaded) -> Array:
    """One for each training sample that could be loaded."""
    if inputs.sample_weight is None:
        return np.ones(len(training))
    count = len(training) + len(training.skipped)
    weights = np.asarray(inputs.sample_weight, np.float64)
    if weights.shape != (count,):
        raise ShapeError(
            f"sample_weight needs one number for each of {count} samples, not shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise StriateError("weights must be finite and at least 0")
    return weights[training.kept]
