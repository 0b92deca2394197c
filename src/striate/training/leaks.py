"""Keeps the splits that a user made apart, so that a score is about samples that the model has never met."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from striate import data, tasks
from striate.data.windows import overlap
from striate.errors import StriateError
from striate.graph import Array
from striate.text import counted, listed, short_path
from striate.training.part import Part
from striate.training.progress import Monitor

_PAIRS = ("validation", "test"), ("train", "test"), ("train", "validation")  # the first loses what they share
_MOST_DROPPED = 0.5  # of the training samples; past that, the held-out samples are dropped instead


class Dropped(NamedTuple):
    """A sample that was left out, and the one in another split that it copies."""

    name: str
    split: str
    other_name: str
    other_split: str


def separate(
    parts: dict[str, Part], task: tasks.Task, seen: data.Seen, monitor: Monitor
) -> tuple[dict[str, Part], list[Dropped]]:
    """The parts with no copy and no group in two of them, and with nothing `seen` held out."""
    clusters = data.copies([part.loaded for part in parts.values()])
    parts = {name: replace(parts[name], clusters=each) for name, each in zip(parts, clusters, strict=True)}
    dropped = []
    for name in ("validation", "test"):
        if name in parts and (met := is_seen(parts[name], seen)).any():
            count = counted(int(met.sum()), f"{name} sample")
            reason = "the starting model was trained on them, on copies of them or on their groups"
            monitor.warn(f"{count} left out, since {reason}")
            parts[name] = parts[name].take(~met)

    for loser, keeper in _PAIRS:
        if loser not in parts or keeper not in parts:
            continue
        if loser == "train" and not _can_spare(parts[loser], _is_tied(parts[loser], parts[keeper]), task):
            loser, keeper = keeper, loser
        part, other = parts[loser], parts[keeper]
        copies = _copies(part, loser, other, keeper)
        if copies:
            name, other_name = short_path(copies[0].name), short_path(copies[0].other_name)
            monitor.warn(
                f"{counted(len(copies), f'{loser} sample')} dropped as duplicated in the {keeper} split, "
                f"such as {name} ({loser}) and {other_name} ({keeper})"
            )
        if shared := part.take(_shares_group(part, other)):
            groups = sorted({short_path(str(group)) for group in np.asarray(shared.groups)})
            monitor.warn(
                f"{counted(len(shared), f'{loser} sample')} dropped, since the {keeper} split has their "
                f"groups too ({listed(groups)}); if they are meant to be shared, give --group none"
            )
        if (shares_steps := _shares_steps(part, other)).any():
            count = counted(int(shares_steps.sum()), f"{loser} window")
            monitor.warn(f"{count} dropped, since the {keeper} split has some of their time steps too")
        parts[loser] = part.take(~_is_tied(part, other))
        dropped += copies
    return {name: part for name, part in parts.items() if len(part)}, dropped


def kept_apart(training: Part, held_out: Part, task: tasks.Task) -> tuple[Part, Part]:
    """Two parts of the same samples, less the training windows that share a time step with held-out ones."""
    ours, theirs = training.spans, held_out.spans
    if ours is None or theirs is None:
        return training, held_out
    overlapping = overlap.overlaps(ours.windows, theirs.windows)
    if overlapping.all():
        raise StriateError("the recording is too short to hold any of it out; choose a shorter --window")
    tied = overlapping | _shares_steps(training, held_out) | np.isin(training.copies, held_out.copies)
    # Where most windows recur, the signal is periodic, and no part of it is a copy of another.
    return training.take(~(tied if _can_spare(training, tied, task) else overlapping)), held_out


def is_seen(part: Part, seen: data.Seen) -> Array:
    return seen.includes(part.loaded)[part.rows] if len(seen) else np.zeros(len(part), bool)


def _is_tied(part: Part, other: Part) -> Array:
    return np.isin(part.copies, other.copies) | _shares_group(part, other) | _shares_steps(part, other)


def _shares_steps(part: Part, other: Part) -> Array:
    if part.spans is None or other.spans is None:
        return np.zeros(len(part), bool)
    return overlap.repeats(part.spans, other.spans)


def _shares_group(part: Part, other: Part) -> Array:
    if part.loaded.subjects is None or other.loaded.subjects is None:
        return np.zeros(len(part), bool)
    ours, theirs = (np.strings.lower(np.asarray(each.groups, str)) for each in (part, other))
    return np.isin(ours, theirs)


def _can_spare(training: Part, tied: Array, task: tasks.Task) -> bool:
    """Whether enough is left without the tied samples, and some of every stratum."""
    if not tied.any():
        return True
    strata = task.strata(training.truth)
    return bool(tied.mean() <= _MOST_DROPPED and np.isin(strata[tied], strata[~tied]).all())


def _copies(part: Part, split: str, other: Part, other_split: str) -> list[Dropped]:
    originals = dict(zip(other.copies.tolist(), other.rows.tolist(), strict=True))
    found = part.take(np.isin(part.copies, other.copies))
    return [
        Dropped(part.loaded.title(row), split, other.loaded.title(originals[key]), other_split)
        for row, key in zip(found.rows.tolist(), found.copies.tolist(), strict=True)
    ]
