"""Which samples train, which validate and which test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from striate import data, tasks
from striate.errors import StriateError
from striate.graph import Array
from striate.predictor import unknown_names
from striate.text import counted
from striate.training import leaks
from striate.training.inputs import Inputs, sample_weights
from striate.training.options import Options
from striate.training.part import Part, Round
from striate.training.progress import Monitor

SMALL = 1000  # with fewer samples, those held out are too precious to leave out of the final model
_SMALL_HOLD_OUT, _HOLD_OUT = 0.2, 0.1
_LARGEST_HOLD_OUT = 3000  # enough to measure an accuracy of 90% to about one point


@dataclass(frozen=True, eq=False)
class Splits:
    """The last round makes the model. Any before it are trials, which only measure how well it will do."""

    loaded: dict[str, Part]  # all that was loaded, by the user's own splits
    parts: dict[str, Part]  # "train", and perhaps "validation" and "test"
    rounds: list[Round]
    dropped: list[leaks.Dropped]

    @property
    def final(self) -> Round:
        return self.rounds[-1]

    @property
    def held_out(self) -> list[Part]:
        """The samples that each trial validates on."""
        return [trial.validation for trial in self.rounds[:-1] if trial.validation]

    @property
    def every_sample(self) -> list[Part]:
        return [replace(part, rows=np.arange(len(part.loaded))) for part in self.loaded.values()]

    @property
    def has_folds(self) -> bool:
        return len(self.held_out) > 1

    def describe(self) -> str:
        names = [name for name in ("train", "validation", "test") if name in self.parts]
        text = ", ".join(f"{len(self.parts[name]):,} {name}" for name in names)
        if self.has_folds:
            return f"{text}; {len(self.held_out)} folds are validated, and then the model is trained on all"
        if self.held_out:
            return f"{text}; once validated, the model is trained again on all {len(self.final.training):,}"
        return text


def weighted(
    loaded: dict[str, data.Loaded], task: tasks.Task, inputs: Inputs, options: Options, monitor: Monitor
) -> tuple[tasks.Task, dict[str, Part]]:
    """The user's splits with their targets. Samples of weight 0 do not train; the rest average 1."""
    parts = {name: Part.of(split, task) for name, split in loaded.items() if len(split)}
    for name in parts.keys() - {"train"}:
        for warning in unknown_names(task, np.asarray(loaded[name].labels)):
            monitor.warn(warning)
    weights = sample_weights(inputs, loaded["train"]).copy()
    training = parts["train"].take(weights > 0)
    for line in task.describe(parts["train"].targets):
        monitor.note(line)
    task, factors = task.balanced(training.truth, options.class_weight)
    weights[training.rows] *= factors
    if not weights.any():
        raise StriateError("every sample has a weight of 0; some weights must be more than zero")
    weights /= weights[training.rows].mean()
    return task, parts | {"train": replace(training, weights=weights.astype(np.float32))}


def divide(
    given: dict[str, Part],
    task: tasks.Task,
    seen: data.Seen | None,
    options: Options,
    *,
    wants_validation: bool,
    seed: int,
    monitor: Monitor,
) -> Splits:
    """Hold out what the options ask for. Groups and copies stay on one side, and what is `seen` trains.

    With `seen` None, as for a run of format 1, the given splits stand, and only exact copies count.
    """
    parts, dropped = dict(given), list[leaks.Dropped]()
    is_divided = bool(
        len(given) > 1 or options.folds or _fraction(options, wants_validation, len(given["train"]))
    )
    if seen is not None and is_divided:
        clusters = data.copies([part.loaded for part in given.values()])
        parts = {
            name: replace(given[name], clusters=each) for name, each in zip(given, clusters, strict=True)
        }
        parts, dropped = leaks.separate(parts, task, seen, monitor)

    whole = parts["train"]
    rounds = [Round("", whole, parts.get("validation"))]
    fraction = _fraction(options, wants_validation or "validation" in given, len(whole))
    if options.folds:
        folds = data.folds(task.strata(whole.truth), options.folds, seed, **_ties(whole, seen, monitor))
        trials = [
            Round(f"fold {n}", whole.take(kept), whole.take(held)) for n, (kept, held) in enumerate(folds, 1)
        ]
        rounds = [*trials, Round("refit", whole, parts.get("validation"))]
    elif fraction and "validation" not in parts:
        kept, held = data.split(
            task.strata(whole.truth), fraction=fraction, seed=seed, **_ties(whole, seen, monitor)
        )
        if len(held):
            parts |= {"train": whole.take(kept), "validation": whole.take(held)}
            rounds = [Round("", parts["train"], parts["validation"])]
            if len(whole) < SMALL:
                rounds.append(Round("refit", whole, None))
    if options.patience and rounds[0].validation is None:
        raise StriateError("patience needs samples to validate on: give validation=0.1, or validation_data")
    return Splits(given, parts, rounds, dropped)


def _fraction(options: Options, wants_validation: bool, count: int) -> float:
    """How much of the training samples to hold out."""
    if options.validation is not None:
        return options.validation
    if not wants_validation:
        return 0.0
    return _SMALL_HOLD_OUT if count < SMALL else min(_HOLD_OUT, _LARGEST_HOLD_OUT / count)


def _ties(part: Part, seen: data.Seen | None, monitor: Monitor) -> dict[str, Any]:
    """What a split must not part, and what it must not hold out."""
    pinned: Array | None = None
    if seen and (met := leaks.is_seen(part, seen)).any():
        pinned = met
        monitor.note(
            f"the starting model has met {counted(int(met.sum()), 'sample')}, which will not be held out"
        )
    return {"groups": part.groups, "fingerprints": part.copies, "pinned": pinned}
