"""All that is decided before the first step."""

import json
import secrets
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from striate import data, nn, tasks
from striate.graph import Array
from striate.graph.shapes import format_shape
from striate.predictor import Predictor
from striate.program import cluster
from striate.training.networks import Network, is_network_name
from striate.training.options import Options
from striate.training.progress import Monitor
from striate.training.recipes import Recipe
from striate.training.splits import Splits


@dataclass(frozen=True, eq=False)
class Plan:
    task: tasks.Task
    schema: data.Schema
    preprocessing: data.Preprocessing
    splits: Splits
    network: Network
    recipes: list[Recipe]  # the stages of each round
    options: Options
    seed: int
    precision: str = field(default="float32", kw_only=True)  # of the training steps
    rival: "Plan | None" = field(default=None, kw_only=True)  # trained afterwards, and kept if it does better

    def new_model(self) -> nn.Model:
        return self.network.build(self.preprocessing.shape, self.task, self.seed)

    def predictor(self, model: nn.Model, task: tasks.Task) -> Predictor:
        training = self.splits.final.training
        seen = self.network.seen | data.Seen.of(training.loaded, training.rows)
        return Predictor(model, self.preprocessing, task, self.schema, seen)

    def facts(self, model: nn.Model) -> dict[str, str]:
        """What the run will do, for the terminal and the report."""
        count = sum(x.size for x in model.weights)
        facts = {
            "task": f"{self.task.name} ({self.task.summary})",
            "splits": self.splits.describe(),
            "network": f"{self.network.name}, {count:,} parameters, input {format_shape(model.input_shape)}",
            "recipe": "; then ".join(recipe.describe() for recipe in self.recipes),
        }
        if self.precision == "int16":
            facts["precision"] = "int16 products in training, where they are quicker than float32"
        return facts

    def announce(self, model: nn.Model, monitor: Monitor) -> None:
        for name, fact in self.facts(model).items():
            monitor.note(f"{name}: {fact}")
        if self.network.remark:
            monitor.note(self.network.remark)
        for caveat in self.network.caveats(self.task):
            monitor.caveat(caveat)

    @property
    def loaded(self) -> list[data.Loaded]:
        return [part.loaded for part in self.splits.loaded.values()]

    def agreed_settings(self, model: nn.Model) -> dict[str, Any]:
        """Hashing the weights takes time, so it is done only for a run folder or for other ranks."""
        if self.options.out is None and cluster.size() == 1:
            return {}
        settings = self.settings(model)
        for name, value in settings.items():
            cluster.require_same(name, json.dumps(value))
        return settings

    def settings(self, model: nn.Model) -> dict[str, Any]:
        """All that decides the result, and so must agree between ranks and when a run resumes."""
        options, splits, scaling = self.options, self.splits, self.preprocessing.to_json()
        stages = {
            name if position == 0 else f"{recipe.stage} {name}": value
            for position, recipe in enumerate(self.recipes)
            for name, value in recipe.settings().items()
        }
        return {
            "data": [loaded.digest() for loaded in self.loaded],
            "task": self.task.name,
            "model": self.network.name,
            "seed": self.seed,
            **stages,
            "precision": self.precision,
            "input shape": scaling.pop("shape"),
            "resize": scaling.pop("resize"),
            "samples": {name: len(part) for name, part in splits.parts.items()},
            "split": _checksum(each.training.rows for each in splits.rounds),
            "folds": options.folds and int(options.folds),
            "patience": options.patience and int(options.patience),
            "time_budget": options.time_budget and float(options.time_budget),
            "scaling": scaling,
            "sample weights": _checksum([splits.parts["train"].weights]),
            "network": zlib.crc32(str(model.graph).encode()),
            "starting weights": _checksum(x.storage for x in model.variables.values()),
        }

    def inheritable_options(self) -> dict[str, Any]:
        """The options that `striate train --resume` need not be told again. Paths and data are left out."""
        plain = {
            option.name: value
            for option in fields(Options)
            if option.name not in ("out", "resume", "verbose", "test")
            and isinstance(value := getattr(self.options, option.name), str | int | float | tuple | list)
        }
        model = self.options.model
        if isinstance(model, str) and not is_network_name(model) and Path(model).exists():
            del plain["model"]
        return json.loads(json.dumps(plain | {"task": self.task.name}, default=int))


def agreed_seed(options: Options) -> int:
    return cluster.broadcast(secrets.randbits(31) if options.seed is None else int(options.seed))


def _checksum(arrays: Iterable[Array]) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total
