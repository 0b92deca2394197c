"""Which samples train, which validate and which test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from striate import data, tasks
from striate.data.windows.stretches import stretch_names
from striate.errors import StriateError
from striate.predictor import unknown_names
from striate.text import counted
from striate.training import leaks
from striate.training.inputs import Inputs, labels_of, sample_weights
from striate.training.networks import Network
from striate.training.options import Options
from striate.training.part import Part, Round
from striate.training.progress import Monitor

SMALL = 1000  # with fewer samples, those held out are too precious to leave out of the final model
_HOLD_OUT = 0.1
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
    dataset: data.Dataset,
    loaded: dict[str, data.Loaded],
    task_type: type[tasks.Task],
    inputs: Inputs,
    options: Options,
    monitor: Monitor,
) -> tuple[tasks.Task, dict[str, Part]]:
    """The task, and the user's splits with its targets. Weights average 1, and one of 0 does not train."""
    task = task_type.of(labels_of(dataset, loaded["train"].labels)._replace(good=options.good_labels))
    parts = {name: Part.of(split, task) for name, split in loaded.items() if len(split)}
    for name in parts:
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


@dataclass(frozen=True, eq=False)
class Splitter:
    """Holds out what the options ask for. Groups and copies stay on one side, and what is `seen` trains."""

    task: tasks.Task
    seen: data.Seen  # by the starting model
    options: Options
    seed: int
    monitor: Monitor
    finds_leaks: bool = True  # if not, the given splits stand, and only exact copies stay together
    always_validates: bool = False  # even for arrays
    always_refits: bool = False  # even on a large set

    @classmethod
    def of(
        cls, task: tasks.Task, network: Network, options: Options, seed: int, monitor: Monitor
    ) -> "Splitter":
        """A contest needs validation samples, and a bank alone is fitted again in no time."""
        has_rival = network.rival is not None
        splitter = cls(task, network.seen, options, seed, monitor)
        return replace(splitter, always_validates=has_rival, always_refits=network.is_bank and not has_rival)

    def divide(self, given: dict[str, Part], inputs: Inputs) -> Splits:
        fraction = self._fraction(given, inputs)
        parts, dropped = given, list[leaks.Dropped]()
        holds_out = len(given) > 1 or self.options.folds or fraction or self.task.validates_itself
        if self.finds_leaks and holds_out:
            parts, dropped = leaks.separate(given, self.task, self.seen, self.monitor)

        whole = parts["train"]
        rounds = [Round("", whole, parts.get("validation"))]
        if self.options.folds:
            rounds = [*self._folds(whole, self.options.folds), Round("refit", whole, parts.get("validation"))]
        elif fraction and "validation" not in parts:
            training, validation = self._hold_out(whole, fraction)
            if validation:
                parts = parts | {"train": training, "validation": validation}
                rounds = [Round("", training, validation)]
            is_worth_refitting = len(whole) < SMALL or self.always_refits
            if validation and is_worth_refitting and self.options.refit and self.task.refits:
                rounds.append(Round("refit", whole, None))
        if self.options.patience and rounds[0].validation is None:
            raise StriateError(
                "patience needs samples to validate on: give validation=0.1, or validation_data"
            )
        return Splits(given, parts, rounds, dropped)

    def _fraction(self, given: dict[str, Part], inputs: Inputs) -> float:
        """How much of the training samples to hold out, if no others are left to validate on."""
        if self.options.validation is not None:
            return self.options.validation
        if self.task.validates_itself:
            return 0.0
        is_needed = self.always_validates or self.task.needs_validation or "validation" in given
        if not (inputs.is_path or is_needed):
            return 0.0
        count = len(given["train"])
        return self.task.small_hold_out if count < SMALL else min(_HOLD_OUT, _LARGEST_HOLD_OUT / count)

    def _hold_out(self, whole: Part, fraction: float) -> tuple[Part, Part]:
        strata = self.task.strata(whole.truth)
        kept, held = data.split(strata, fraction=fraction, seed=self.seed, **self._ties(whole))
        if not len(held) and whole.groups is not None and not len(self.seen):
            self.monitor.warn(
                "the groups are too few to hold any out; if they mean nothing, give --group none"
            )
        return leaks.kept_apart(whole.take(kept), whole.take(held), self.task)

    def _folds(self, whole: Part, count: int) -> list[Round]:
        ties, loaded = self._ties(whole), whole.loaded
        if loaded.spans is not None and loaded.subjects is None:  # the recordings may be fewer than the folds
            ties["groups"] = stretch_names(loaded.spans, loaded.labels, loaded.name, count)[whole.rows]
        folds = data.folds(self.task.strata(whole.truth), count, self.seed, **ties)
        return [
            Round(f"fold {number}", *leaks.kept_apart(whole.take(kept), whole.take(held), self.task))
            for number, (kept, held) in enumerate(folds, 1)
        ]

    def _ties(self, part: Part) -> dict[str, Any]:
        """What a split must not part, and what it must not hold out."""
        met = leaks.is_seen(part, self.seen)
        if met.any():
            count = counted(int(met.sum()), "sample")
            self.monitor.note(f"the starting model was trained on {count}, which will not be held out")
        # One still moment in each would tie all recordings together, so copied windows are dropped instead.
        copies = part.copies if part.loaded.spans is None else None
        return {"groups": part.groups, "fingerprints": copies, "pinned": met}
