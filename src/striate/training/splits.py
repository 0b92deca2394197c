"""A data set made ready for training: loaded, split, weighted, and checked for leaks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from striate import data
from striate.cpu import thread_count
from striate.errors import ShapeError, StriateError
from striate.graph import Array
from striate.text import counted, listed
from striate.training.options import Options
from striate.training.progress import Monitor

SMALL = 1000  # with fewer samples, those held out are too precious to leave out of the final model
_LARGEST_HOLD_OUT = 3000  # enough to measure an accuracy of 90% to about one point
_IMBALANCE_ALLOWED, _LARGEST_WEIGHT = 4, 100


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of loaded samples. `samples`, `labels` and `weights` hold the other rows too."""

    loaded: data.Loaded
    samples: Array
    labels: Array  # positions among the classes
    rows: Array
    weights: Array  # how much each sample counts in training

    @classmethod
    def of(cls, loaded: data.Loaded, classes: Array) -> "Part":
        labels = data.encode(np.asarray(loaded.labels), classes)
        return cls(loaded, loaded.array, labels, np.arange(len(loaded)), np.ones(len(loaded), np.float32))

    @property
    def truth(self) -> Array:
        return self.labels[self.rows]


@dataclass(frozen=True, eq=False)
class Corpus:
    classes: Array
    parts: dict[str, Part]  # "train", and perhaps "validation" and "test"
    everything: Part | None  # what a small data set is trained on again, once validated
    skipped: list[data.Skipped]
    duplicates: list[data.Duplicate]
    cautions: list[str]

    def digest(self) -> list[str]:
        sources = dict.fromkeys(part.loaded for part in self.parts.values())
        return [loaded.digest() for loaded in sources]


def prepare(
    splits: Mapping[str, data.Samples],
    preprocessing: data.Preprocessing,
    options: Options,
    *,
    from_files: bool,
    sample_weight: Any,
    seed: int,
    monitor: Monitor,
) -> Corpus:
    """Arrays get a validation split only on request, and a fault in one is an error, not a skipped sample."""
    given_weights = _checked_weights(sample_weight, len(splits["train"]))
    loaded = {}
    for name, samples in splits.items():
        if samples.labels is not None:
            with monitor.bar(f"loading {name}") as advance:
                loaded[name] = data.load(
                    samples,
                    preprocessing,
                    skip=from_files,
                    cache=True,
                    threads=thread_count(),
                    progress=advance,
                )
    skipped = [sample for split in loaded.values() for sample in split.skipped]
    for sample in skipped:
        monitor.caution(f"skipped {sample.name}: {sample.reason}")

    classes = _classes(loaded["train"].labels)
    parts = {name: Part.of(split, classes) for name, split in loaded.items() if len(split)}
    weights = given_weights[loaded["train"].kept]
    whole = parts["train"] = replace(parts["train"], rows=np.flatnonzero(weights))
    weights = weights * _class_weights(options.class_weight, classes, whole.truth)[whole.labels]
    if not weights.any():
        raise StriateError("every sample has a weight of 0")
    weights = (weights / weights[whole.rows].mean()).astype(np.float32)
    whole = parts["train"] = replace(whole, weights=weights)

    is_split_here = False
    if "validation" not in parts and (fraction := _hold_out(options, from_files, len(whole.rows))):
        kept, held = _split(whole, fraction, seed)
        if is_split_here := bool(len(held.rows)):
            parts |= {"train": kept, "validation": held}
    if options.patience and "validation" not in parts:
        raise StriateError("patience needs samples to validate on: give validation=0.1, or validation_data")

    duplicates = data.duplicates(loaded) if len(loaded) > 1 else []
    cautions = _cautions(skipped, duplicates, data.shared_groups(loaded))
    everything = whole if is_split_here and len(whole.rows) < SMALL else None
    return Corpus(classes, parts, everything, skipped, duplicates, cautions)


def _classes(labels: Any) -> Array:
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"only one, {classes.tolist()[0]!r}" if len(classes) else "none"
        raise StriateError(f"a classifier needs two classes or more, and the training samples have {found}")
    return classes


def _hold_out(options: Options, from_files: bool, count: int) -> float:
    if options.validation is not None or not from_files:
        return options.validation or 0.0
    return 0.2 if count < SMALL else min(0.1, _LARGEST_HOLD_OUT / count)


def _split(whole: Part, fraction: float, seed: int) -> tuple[Part, Part]:
    groups, fingerprints = whole.loaded.groups, whole.loaded.fingerprints[whole.rows]
    groups = None if groups is None else groups[whole.rows]
    kept, held = data.split(
        whole.truth, fraction=fraction, seed=seed, groups=groups, fingerprints=fingerprints
    )
    return replace(whole, rows=whole.rows[kept]), replace(whole, rows=whole.rows[held])


def _checked_weights(given: Any, count: int) -> Array:
    weights = np.ones(count) if given is None else np.asarray(given, np.float64)
    if weights.shape != (count,):
        raise ShapeError(
            f"sample_weight needs one number for each of {count} samples, not shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise StriateError("weights must be finite and at least 0")
    return weights


def _class_weights(choice: Any, classes: Array, labels: Array) -> Array:
    counts = np.bincount(labels, minlength=len(classes)).clip(1)
    if choice == "balanced":
        return counts.max() / counts
    if choice == "auto":  # mild imbalance is worth learning, but a rare class would never be predicted
        return (counts.max() / counts / _IMBALANCE_ALLOWED).clip(1, _LARGEST_WEIGHT)
    weights = np.ones(len(classes))
    if isinstance(choice, Mapping) and choice:
        named = data.encode(np.array(list(choice)), classes)
        weights[named] = _checked_weights(list(choice.values()), len(choice))
    return weights


def _cautions(skipped: list[data.Skipped], duplicates: list[data.Duplicate], groups: list[str]) -> list[str]:
    cautions = []
    if skipped:
        cautions.append(f"{counted(len(skipped), 'unreadable sample')} skipped")
    if duplicates:
        split, name, other_split, other_name = duplicates[0]
        cautions.append(
            f"{counted(len(duplicates), 'duplicate')} across splits may flatter the score, "
            f"such as {name} ({split}) and {other_name} ({other_split})"
        )
    if groups:
        cautions.append(f"groups in more than one split may flatter the score: {listed(groups)}")
    return cautions
