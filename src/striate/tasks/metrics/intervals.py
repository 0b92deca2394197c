"""95% intervals that stay honest with few samples, and with few groups.

The samples of one patient are not independent, so a score is resampled by whole groups. The jackknife leaves
each group out in turn, and Student's t allows for having few of them. With eight groups, the percentiles of
a bootstrap would be too narrow.
"""

import math
from collections.abc import Iterator

import numpy as np

from striate.graph import Array

Interval = tuple[float, float]

_Z_95 = 1.959964  # the normal quantile that leaves 2.5% in each tail
# The same quantile of Student's t, by degrees of freedom. Between these it is nearly linear in 1 / degrees.
_T_95 = {math.inf: _Z_95, 20: 2.086, 10: 2.228, 7: 2.365, 5: 2.571, 4: 2.776, 3: 3.182, 2: 4.303, 1: 12.706}
_MOST_REPLICATES = 40  # more would cost time, and narrow an interval by 3% at most


def jackknife(units: Array) -> Iterator[Array]:
    """For each replicate, a mask of the samples that stay. `units` numbers each sample's group from 0."""
    count = int(units.max()) + 1
    if count < 2:
        return
    blocks = np.random.default_rng(0).permutation(count)[units] % _MOST_REPLICATES
    for block in range(min(count, _MOST_REPLICATES)):
        yield blocks != block


def wilson(fraction: float, samples: float) -> Interval:
    """Wilson's interval for independent trials, which stays sound for few of them and near 100%."""
    pull = _Z_95**2 / samples
    centre = (fraction + pull / 2) / (1 + pull)
    half = math.sqrt(fraction * (1 - fraction) * pull + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


def of_fraction(fraction: float, replicates: Array, *, samples: float, groups: int) -> Interval:
    """Wilson's interval, for as many independent trials as would vary as much as the replicates do."""
    if math.isnan(fraction):
        return math.nan, math.nan
    margin = _margin(replicates)
    if math.isinf(margin):
        return 0.0, 1.0
    if fraction in (0, 1):  # nothing varies, so all that is known is that this many groups agreed
        return wilson(fraction, min(samples, groups))
    # A few groups may agree by luck, so the variance allows for one more, whose samples all go one way.
    trial_variance = fraction * (1 - fraction)
    variance = (margin / _Z_95) ** 2 + trial_variance / groups**2
    return wilson(fraction, min(trial_variance / variance, samples))


def of_error(error: float, replicates: Array) -> Interval:
    """For a measure that is never negative, and so is nearer to normal in its logarithm."""
    if not error > 0:
        return error, error
    with np.errstate(over="ignore"):
        factor = float(np.exp(_margin(replicates) / error))
    return error / factor, error * factor


def _margin(replicates: Array) -> float:
    """Half the width of the interval, were the estimate normal."""
    known = replicates[np.isfinite(replicates)]
    degrees = len(known) - 1
    if degrees < 1:
        return math.inf
    quantile = np.interp(1 / degrees, [1 / listed for listed in _T_95], list(_T_95.values()))
    return float(quantile * math.sqrt(degrees * known.var()))
