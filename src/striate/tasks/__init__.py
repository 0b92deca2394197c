"""The jobs that a network can be trained for, and the choice among them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from striate.data.annotation import are_annotations
from striate.errors import StriateError
from striate.on_demand import importer
from striate.tasks.classify import Classify
from striate.tasks.metrics import Scores
from striate.tasks.regress import Regress
from striate.tasks.tag import Tag
from striate.tasks.task import Labels, Task
from striate.tasks.whole import LabelTask, SampleTask
from striate.text import listed

__all__ = [
    "TASKS",
    "Anomaly",
    "Classify",
    "Detect",
    "LabelTask",
    "Labels",
    "Regress",
    "SampleTask",
    "Scores",
    "Segment",
    "Tag",
    "Task",
    "choose",
    "every_task",
    "named",
    "restore",
]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classify, Tag, Regress)}
# The tasks of annotations bring many modules, which would slow the start of every command.
# Each lies in a package with the task's name.
_ON_DEMAND = {"segment": "Segment", "detect": "Detect", "anomaly": "Anomaly"}
_imported = importer(__name__, {kind: name for name, kind in _ON_DEMAND.items()})

if TYPE_CHECKING:
    from striate.tasks.anomaly import Anomaly
    from striate.tasks.detect import Detect
    from striate.tasks.segment import Segment
else:
    __getattr__ = _imported


def every_task() -> Iterator[type[Task]]:
    """Each is imported only once it is reached."""
    yield from TASKS.values()
    yield from map(_imported, _ON_DEMAND.values())


def named(name: str) -> type[Task]:
    if name in TASKS:
        return TASKS[name]
    if name in _ON_DEMAND:
        return _imported(_ON_DEMAND[name])
    raise StriateError(f"there is no task named {name!r}; choose from {', '.join([*TASKS, *_ON_DEMAND])}")


def choose(labels: Labels, preferred: Task | None = None) -> type[Task]:
    """The task that the labels show. Where they could mean two, only a `preferred` one settles it."""
    kind = labels.kind if are_annotations(labels.values) else None
    candidates = TASKS.values() if kind is None else every_task()
    suited = [task for task in candidates if task.label_kind == kind and task.suits(labels)]
    if len(suited) == 1:
        return suited[0]
    if preferred is not None and type(preferred) in suited:
        return type(preferred)
    source = f"the labels in {', '.join(labels.columns)}" if labels.columns else "the labels"
    examples = listed([str(label) for label in sorted(set(labels.values.tolist()))])
    choices = ", or ".join(f"--task {task.name} for {task.summary}" for task in suited)
    raise StriateError(f"{source} ({examples}) could mean more than one task; give {choices}")


def restore(saved: Any) -> Task:
    """The task that `Task.to_json` described."""
    return named(saved["name"]).from_json(saved)
