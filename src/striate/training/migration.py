"""Runs that format 1 began. Each ends with the task, network, preprocessing and split that it began with."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from striate import data, nn, tasks
from striate.graph import Array
from striate.training import inputs, recipes, splits
from striate.training.networks import Network
from striate.training.options import Options
from striate.training.plan import Plan
from striate.training.progress import Monitor

_NOT_COMPARED = ("network", "scaling")  # a checksum of a printed graph, and a record that is taken as saved


@dataclass(frozen=True, eq=False)
class OldPlan(Plan):
    saved: dict[str, Any]

    def settings(self, model: nn.Model) -> dict[str, Any]:
        """Today's settings, as format 1 would have recorded them."""
        current = super().settings(model) | {"data": [loaded.digest(version=1) for loaded in self.loaded]}
        return {
            name: value if name in _NOT_COMPARED else current.get(name) for name, value in self.saved.items()
        }


def plan(saved: dict[str, Any], given: inputs.Inputs, options: Options, seed: int, monitor: Monitor) -> Plan:
    """Format 1 had one task, found groups only when asked, and looked for no leaks."""
    given = replace(given, task=tasks.Classify.name)
    if options.model is None:
        options = replace(options, model=saved["model"])
    if options.group is None and given.groups is None:
        options = replace(options, group="none")
    network = Network.of(options)
    assert network is not None
    geometry = {"shape": saved["input shape"], "resize": saved["resize"]}
    preprocessing = data.Preprocessing.from_json(saved["scaling"] | geometry)

    dataset, _ = inputs.read(given, options, network, monitor)
    loaded = inputs.load(dataset, preprocessing, given, monitor)
    task, parts = splits.weighted(dataset, loaded, tasks.Classify, given, options, monitor)
    splitter = splits.Splitter(task, network.seen, options, seed, monitor, finds_leaks=False)
    divided = splitter.divide(parts, given)
    options = replace(options, epochs=options.epochs or saved["epochs"])  # it solved for no head
    stages = recipes.choose(options, network, task, preprocessing.shape, len(divided.parts["train"]))
    return OldPlan(task, dataset.schema, preprocessing, divided, network, stages, options, seed, saved)


def checkpoint_position(position: dict[str, Any]) -> tuple[dict[str, Any], Array | None]:
    """A checkpoint's metadata, less the held-out outputs that it used to hold; and those, if it did."""
    current = dict(position)
    held_out = current.pop("held_out", None)
    return current, None if held_out is None else np.array(held_out, np.float32)
