"""Whether held-out samples show that mirroring is safe, judged by a model that has seen no mirror image."""

from collections.abc import Callable

import numpy as np

from striate.graph import Array

_LEAST_LEARNED = 0.9  # of the loss against other samples' targets; above that, the model knows too little
_MOST_HARM = 0.05  # of the loss, beside what chance explains
_CHANCE = 1.0  # standard errors
_MOST_SYSTEMATIC = 0.1  # of what mirroring does to a stratum's outputs
_SIGNIFICANT = 4.0  # times what changes of random sign would add up to


def are_safe(
    plain: Array, mirrored: Array, targets: Array, strata: Array, losses: Callable[[Array, Array], Array]
) -> bool:
    """`plain` and `mirrored` are the model's outputs for the samples, which are in a random order."""
    own = losses(plain, targets)
    if own.mean() > _LEAST_LEARNED * losses(plain, np.roll(targets, 1, axis=0)).mean():
        return False
    harm = losses(mirrored, targets) - own
    if harm.mean() > _MOST_HARM * own.mean() + _CHANCE * harm.std() / np.sqrt(len(harm)):
        return False
    changes = mirrored - plain
    return not any(_is_systematic(changes[strata == stratum]) for stratum in np.unique(strata))


def _is_systematic(changes: Array) -> bool:
    """In a class that faces either way, the changes cancel. In one that faces one way they add up, and
    they do so before the model has learned to tell the class from its mirror image, as b from d.
    """
    agreement = np.square(changes.sum(0)).sum() / (np.square(changes).sum() or 1)  # from 0 to their number
    return bool(agreement > max(_SIGNIFICANT, 1 + _MOST_SYSTEMATIC * (len(changes) - 1)))
