"""Maps against masks. Each sample leaves only two histograms of scores, whatever its size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from striate import data
from striate.cpu import thread_count
from striate.data.resizing import fit_block
from striate.data.threads import in_order
from striate.graph import Array, Shape

_ENLARGEMENT = 8  # masks are compared at the size that the network saw, which is so many times its map's
_BINS, _OCTAVES = 1024, 8  # evenly over the logarithms of the scores, with the threshold in the middle
_MOST_KINDS = 8  # of fault in one mask; more values than that come of a soft or compressed edge


def enlarged(scores: Array, space: Shape) -> Array:
    """One map, interpolated to another size."""
    geometry = data.Preprocessing((*space, 1), units="raw")
    return fit_block(scores[None, ..., None].astype(np.float32), geometry)[0, ..., 0]


def histograms(maps: Array, are_faulty: Array, masks: Array) -> Array:
    """(samples, 2, bins): outside the faults, and inside. A faulty sample with no mask counts for nothing."""
    space = tuple(length * _ENLARGEMENT for length in maps.shape[1:])

    def counts(row: int) -> Array:
        if are_faulty[row] and not masks[row]:
            return np.zeros(2 * _BINS, np.intp)
        places = np.log2(enlarged(maps[row], space).clip(2.0**-_OCTAVES)) / _OCTAVES + 0.5
        bins = (places * _BINS).clip(0, _BINS - 1).astype(np.intp)
        bins[marked(masks[row], space)] += _BINS
        return np.bincount(bins.ravel(), minlength=2 * _BINS)

    return np.reshape(list(in_order(counts, range(len(maps)), thread_count())), (-1, 2, _BINS))


def marked(masks: Sequence[Any], space: Shape) -> Array:
    """Where any of a sample's masks, which are files or arrays, marks a fault."""
    if not masks:
        return np.zeros(space, bool)
    rank = len(space)
    items = [mask.reshape(*mask.shape[:rank], -1) if isinstance(mask, np.ndarray) else mask for mask in masks]
    samples = data.Samples(items, names=[getattr(mask, "name", "a mask") for mask in masks])
    survey = data.survey(samples)
    geometry = data.Preprocessing((*space, survey.shape[-1]), filter="nearest", units=survey.units)
    values = data.load(samples, geometry, threads=1).array.max((0, -1))
    is_soft = len(np.unique(values)) > _MOST_KINDS
    return np.asarray(values > (values.max() / 2 if is_soft else 0))


def auroc(counts: Array) -> float:
    outside, inside = counts.astype(float)
    pairs = outside.sum() * inside.sum()
    return float(inside @ (np.cumsum(outside) - outside / 2) / pairs) if pairs else math.nan
