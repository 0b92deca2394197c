"""The score up to which a sample passes as usual."""

import numpy as np

from striate.graph import Array

PASSED = 0.95  # the fraction of usual samples that should pass
# Held-out samples. A new one stays within the largest of n with a chance of n / (n + 1).
FEWEST_FOR_A_THRESHOLD = 19


def threshold_of(held_out: Array, passed: float = PASSED) -> float:
    """From the scores of usual samples that played no part in how scores are worked out.

    A new sample is as likely to fall in any of the n + 1 gaps among n scores. Weibull's quantile counts those
    gaps, so the promise also holds for few samples.
    """
    return float(np.quantile(held_out, passed, method="weibull"))
