"""How long the whole run will take, from its work so far."""

import math
import time
from itertools import product

from striate import nn
from striate.text import duration
from striate.training.plan import Plan
from striate.training.progress import Monitor
from striate.training.step import count_steps

FORWARD_PASS = 0.3  # the work of a sample that only goes forward; one that trains is 1
_SHORTEST_TRIAL, _LONGEST_TRIAL = 1.0, 10.0  # seconds of work to judge by
_TRIAL_FRACTION = 0.05  # between those, so much of the run
_WORTH_TELLING_SECONDS = 1
_WORTH_CORRECTING = 0.25


def work_left(
    plan: Plan, model: nn.Model, stages_done: int, epochs_done: int, *, is_unfreezing: bool
) -> float:
    """In samples trained. A head on frozen features costs next to nothing beside them.

    A stage that waits on the head's result counts only if `is_unfreezing`.
    """
    costly = [x for x in plan.recipes if x.stage != "head" and (is_unfreezing or x.needed_above is None)]
    work = 0.0
    if plan.task.validates_itself:  # it runs each sample once, whether to fit or to score
        work += sum(len(part) for name, part in plan.splits.parts.items() if name != "train")
    elif costly:
        has_table = plan.options.out is not None
        held_out = [part for name, part in plan.splits.parts.items() if name != "train"]
        scored = sum(map(len, plan.loaded if has_table else held_out))
        work += scored * costly[-1].views * FORWARD_PASS
    for current, recipe in list(product(plan.splits.rounds, plan.recipes))[stages_done:]:
        if recipe in costly:
            trained = count_steps(model, recipe, len(current.training)) * recipe.batch_size
            validated = recipe.epochs * len(current.validation or ()) * FORWARD_PASS
            work += (trained + validated) * (1 - epochs_done / recipe.epochs)
        epochs_done = 0
    return work


class Forecast:
    """Announces the run's whole time once there is enough to judge by, and again if that proves far off.

    The clock runs between calls of `advance`, so it takes in validating and checkpoints as they come.
    """

    def __init__(self, monitor: Monitor, budget: float | None) -> None:
        self._monitor = monitor
        self._budget = budget or math.inf
        self._work_left = self._timed_work = self._timed_seconds = 0.0
        self._last_heard: float | None = None
        self._announced: float | None = None

    def expect(self, work: float) -> None:
        self._work_left = work

    def expect_more(self, work: float) -> None:
        self._work_left += work

    def start_afresh(self, work: float) -> None:
        """The work that is left is of another kind, so the pace so far says little of it."""
        self._work_left, self._timed_work, self._timed_seconds, self._announced = work, 0.0, 0.0, None

    def ignore_next(self) -> None:
        """The next piece of work says nothing of the rest, because it compiles."""
        self._last_heard = None

    def advance(self, work: float) -> None:
        now = time.monotonic()
        self._work_left -= work
        if self._last_heard is not None and work > 0:
            self._timed_work += work
            self._timed_seconds += now - self._last_heard
            self._announce(now)
        self._last_heard = now

    def _announce(self, now: float) -> None:
        left = self._work_left * self._timed_seconds / self._timed_work
        left = min(left, self._budget - self._timed_seconds)
        whole = now - self._monitor.started + left
        trial = min(max(_TRIAL_FRACTION * whole, _SHORTEST_TRIAL), _LONGEST_TRIAL)
        if self._timed_seconds < trial or left < _WORTH_TELLING_SECONDS:
            return
        if self._announced is None or abs(whole - self._announced) > _WORTH_CORRECTING * whole:
            self._announced = whole
            self._monitor.note(f"training will take about {duration(whole)} in all")
