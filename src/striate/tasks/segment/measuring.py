"""What a design needs to know of the data, from some of the training samples."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from striate import data
from striate.data.formats import registry
from striate.data.formats.base import Request
from striate.data.masks import Mask
from striate.data.scene_decoding import header_of
from striate.errors import StriateError
from striate.graph import Array, Shape
from striate.tasks.segment.conventions import legend_of
from striate.tasks.segment.legend import IGNORED, Legend
from striate.tasks.segment.truth import Truth
from striate.text import listed

_MOST_SAMPLES, _MOST_PIXELS = 32, 1 << 27
_LOOKED_AT_PIXELS = 1 << 22  # of one mask
_ANISOTROPY = 3  # nnU-Net's: along an axis this much coarser, the finer scans set the spacing
_THIN_QUANTILE = 0.2  # the thinner classes and cases must survive any shrinking
_OFF_CENTRE = 0.04  # of a side
_STANDARD_ERRORS = 3
_AIR = -900  # Hounsfield units; only CT goes so low
_SCANS_FOR_LIMITS = 4
_LIMIT_QUANTILES = (0.005, 0.995)


class _Case(NamedTuple):
    item: object
    spacing: tuple[float, ...] | None
    mask: Mask


@dataclass(frozen=True)
class Measures:
    spacing: tuple[float, ...] | None  # to resample to
    shape: Shape  # the median, at that spacing
    thickness: float  # of the thinner objects, in pixels at that spacing
    mirrorable: tuple[int, ...]  # the axes along which the objects keep to no side
    limits: tuple[float, float] | None  # of the objects' values, if the samples are CT


def measure(samples: data.Samples, survey: data.Survey) -> Measures:
    cases = _cases(samples, survey.rank)
    try:
        legend = legend_of([case.mask for case in cases])
    except StriateError:  # the objects may be rare; if there are none, all the masks together will say so
        legend = Legend((0, 1), ("background", "foreground"))
    spacing = _common_spacing([case.spacing for case in cases if case.spacing])
    scales = [np.divide(x.spacing, spacing) if x.spacing and spacing else np.ones(survey.rank) for x in cases]
    shape = np.median([scale * case.mask.codes.shape for case, scale in zip(cases, scales, strict=True)], 0)
    truths = [Truth.of(case.mask, legend) for case in cases]
    chords = [
        chord for truth, scale in zip(truths, scales, strict=True) for chord in _chords(truth, scale, legend)
    ]
    is_scan = survey.units == "raw" and survey.rank > 1 and survey.shape[-1] == 1
    return Measures(
        spacing,
        tuple(np.ceil(shape).astype(int).tolist()),
        float(np.quantile(chords, _THIN_QUANTILE)) if chords else 1.0,
        _mirrorable(truths),
        _ct_limits(cases, truths) if is_scan else None,
    )


def _cases(samples: data.Samples, rank: int) -> list[_Case]:
    assert samples.labels is not None
    cases, problems, pixels = [], [], 0
    for row in np.random.default_rng(0).permutation(len(samples)).tolist():
        item, label = samples.items[row], samples.labels[row]
        try:
            header = header_of(item)
            if len(header.shape) == rank + 1:
                mask = label.loaded(None, label.decode(header.shape[:-1], item))
                cases.append(_Case(item, header.spacing, mask))
                pixels += mask.codes.size
        except StriateError as error:
            problems.append(f"{samples.name(row)} ({error})")
        if len(cases) == _MOST_SAMPLES or pixels > _MOST_PIXELS:
            break
    if not cases:
        raise StriateError(f"no sample can be read with its mask: {listed(sorted(problems), 3)}")
    return cases


def _common_spacing(spacings: list[tuple[float, ...]]) -> tuple[float, ...] | None:
    if not spacings:
        return None
    spacing = np.median(spacings, 0)
    coarsest = spacing.argmax()
    if spacing[coarsest] > _ANISOTROPY * spacing.min():
        spacing[coarsest] = np.quantile(np.array(spacings)[:, coarsest], 0.1)
    return tuple(float(f"{step:.5g}") for step in spacing)


def _chords(truth: Truth, scale: Array, legend: Legend) -> list[float]:
    """For each class, the mean length of a straight line through it, along the two finest axes."""
    step = math.ceil((math.prod(truth.shape) / _LOOKED_AT_PIXELS) ** (1 / len(truth.shape)))
    classes = truth.classes(tuple(slice(None, None, step) for _ in truth.shape))
    pixels = np.bincount(classes.ravel(), minlength=IGNORED + 1)
    entries = np.zeros(IGNORED + 1)
    axes = np.argsort(scale * truth.shape)[-2:].tolist()
    for axis in axes:
        is_first = np.diff(classes, axis=axis, prepend=np.uint8(IGNORED)) != 0
        entries += np.bincount(classes[is_first], minlength=IGNORED + 1) / (step * scale[axis] * len(axes))
    return [pixels[kind] / entries[kind] for kind in range(IGNORED)[legend.foreground] if pixels[kind]]


def _mirrorable(truths: list[Truth]) -> tuple[int, ...]:
    """A mirror would put the left kidney where the right one belongs."""
    with_objects = [truth for truth in truths if len(truth.places) > 1 and len(truth.places[1])]
    centres = [truth.places[1].mean(0) / truth.shape for truth in with_objects]
    if len(centres) < 2:
        return tuple(range(len(truths[0].shape)))
    offsets = np.array(centres) - 0.5
    chance = _STANDARD_ERRORS * offsets.std(0, ddof=1) / math.sqrt(len(offsets))
    return tuple(np.flatnonzero(abs(offsets.mean(0)) <= np.maximum(chance, _OFF_CENTRE)).tolist())


def _ct_limits(cases: list[_Case], truths: list[Truth]) -> tuple[float, float] | None:
    """CT's values mean the same in every scan, and nearly all of their range is air and bone."""
    inside = []
    for case, truth in list(zip(cases, truths, strict=True))[:_SCANS_FOR_LIMITS]:
        values = case.item
        if not isinstance(values, np.ndarray):
            with suppress(StriateError), registry.content(values, Request(1, is_large=True)) as values:
                pass
        if not isinstance(values, np.ndarray) or not values.min() < _AIR:
            return None
        inside += [values[tuple(places.T)].ravel() for places in truth.places[1:] if len(places)]
    if not inside:
        return None
    low, high = np.quantile(np.concatenate(inside), _LIMIT_QUANTILES).tolist()
    # The surroundings must stay distinct from the objects' darkest and brightest parts.
    return (low - (high - low) / 2, high + (high - low) / 2) if high > low else None
