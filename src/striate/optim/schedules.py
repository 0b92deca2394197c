"""Rates that change with the update count."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from striate import functional
from striate.functional.options import whole_number
from striate.graph import Operand
from striate.optim.optimizer import require_range


@dataclass(frozen=True)
class OneCycle:
    start: float
    peak: float
    end: float
    rise: float  # the count at the peak
    fall: float  # the updates from there to the last

    def __call__(self, count: Any) -> Any:
        """The rate at a traced count. A number or an array, as for a plot, needs no program."""
        library: Any = functional if isinstance(count, Operand) else np

        def eased(progress: Any) -> Any:
            return 0.5 - 0.5 * library.cos(library.clip(progress, 0.0, 1.0) * math.pi)

        risen = eased(count / self.rise) if self.rise else 1.0
        left = eased((self.rise + self.fall - count) / self.fall)  # 1 until the peak, and 0 at the end
        height = self.start + (self.peak - self.start) * risen
        return self.end + (height - self.end) * left


def one_cycle(
    peak: float, steps: int, *, warmup: float = 0.3, start: float = 1 / 25, end: float = 4e-6
) -> OneCycle:
    """The one-cycle learning rate schedule, to pass as an optimiser's `rate`.

    The rate rises and then falls, each along half a cosine. The defaults are those of PyTorch's OneCycleLR.

    Args:
        peak: The highest learning rate.
        steps: The number of optimiser steps in the whole run.
        warmup: The fraction of the steps during which the rate rises.
        start: The first rate, as a fraction of the peak.
        end: The last rate, as a fraction of the peak. Any further steps keep it.
    """
    peak, steps = require_range("peak", peak), whole_number("steps", steps)
    rise = max(0.0, require_range("warmup", warmup, below=1) * steps - 1)
    first, last = require_range("start", start) * peak, require_range("end", end) * peak
    return OneCycle(first, peak, last, rise, max(1.0, steps - 1 - rise))
