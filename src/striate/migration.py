"""What format 1 wrote, in today's terms. It knew one task, and kept no schema and no record of samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from striate import data
from striate.graph import Array

_TASK = "classify"
_NOT_COMPARED = ("network", "scaling")  # a checksum of a printed graph, and a record that is taken as saved


def model_description(described: dict[str, Any]) -> dict[str, Any]:
    """The `classifier` entry of a model file as a `predictor` entry that gives the same answers."""
    task = {
        "name": _TASK,
        "classes": described["classes"],
        "class_dtype": described["class_dtype"],
        "weights": [1.0] * len(described["classes"]),
        "temperature": 1.0,
    }
    preprocessing = described["preprocessing"]
    return {"version": described["version"], "preprocessing": preprocessing, "task": task, "schema": None}


def checkpoint_position(position: dict[str, Any]) -> tuple[dict[str, Any], Array | None]:
    """A checkpoint's metadata, less the held-out outputs that it used to hold; and those, if it did."""
    current = dict(position)
    held_out = current.pop("held_out", None)
    return current, None if held_out is None else np.array(held_out, np.float32)


@dataclass(frozen=True)
class OldRun:
    """A run that format 1 began. It ends with the network, preprocessing and split that it began with."""

    settings: dict[str, Any]

    task = _TASK

    def options(self, *, model: Any, group: str | None, has_groups: bool) -> dict[str, Any]:
        """The options under which today's defaults choose as those did: groups came only when asked for."""
        return {
            "model": self.settings["model"] if model is None else model,
            "group": group if group or has_groups else "none",
        }

    @property
    def preprocessing(self) -> data.Preprocessing:
        geometry = {"shape": self.settings["input shape"], "resize": self.settings["resize"]}
        return data.Preprocessing.from_json(self.settings["scaling"] | geometry)

    def comparable(self, current: dict[str, Any], loaded: list[data.Loaded]) -> dict[str, Any]:
        """Today's settings as format 1 would have recorded them."""
        recorded = {name: current.get(name) for name in self.settings}
        unchecked = {name: self.settings.get(name) for name in _NOT_COMPARED}
        return recorded | unchecked | {"data": [split.digest(version=1) for split in loaded]}
