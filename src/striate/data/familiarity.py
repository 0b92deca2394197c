"""The bounds past which a sample is too unlike those in training for an honest answer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from striate.data.samples import Array
from striate.errors import StriateError

_TOLERANCE = 3  # times past the most extreme training sample, in length or in scale
_FEWEST_TO_JUDGE = 8  # training samples; fewer say too little about what is usual


@dataclass(frozen=True)
class Bounds:
    """A bound that is None is not checked.

    Two measures of a scaled sample are bounded. Its reach is each channel's root mean square, which says how
    far it lies from training's mean. Its spread is its standard deviation about its own mean.
    """

    lengths: tuple[int, int] | None = None  # of the shortest and the longest signal
    most_reach: tuple[float, ...] | None = None  # for each channel
    least_spread: float = 0.0

    def __post_init__(self) -> None:
        numbers = (*(self.lengths or ()), *(self.most_reach or ()), self.least_spread)
        if not all(0 <= number < math.inf for number in numbers) or len(self.lengths or (1, 1)) != 2:
            raise StriateError(f"the preprocessing record is damaged: {self}")

    @classmethod
    def around(cls, lengths: tuple[int, int] | None) -> "Bounds":
        """For training signals from the one length to the other."""
        if lengths is None:
            return cls()
        shortest, longest = lengths
        return cls((math.ceil(shortest / _TOLERANCE), longest * _TOLERANCE))

    def fitted(self, scaled_blocks: Iterable[Array]) -> "Bounds":
        reach, spread = map(np.concatenate, zip(*map(_reach_and_spread, scaled_blocks), strict=True))
        if len(spread) < _FEWEST_TO_JUDGE:
            return self
        # Where training samples differ much in spread, a far quieter one is no surprise.
        evenness = spread.min() / spread.max() if spread.max() else 0
        return replace(
            self,
            most_reach=tuple((_TOLERANCE * reach.max(0)).tolist()),
            least_spread=float(evenness * spread.min() / _TOLERANCE),
        )

    def scale_problems(self, scaled: Array) -> dict[int, str]:
        """The samples whose values are on another scale than training's, each with the reason."""
        reach, spread = _reach_and_spread(scaled)
        advice = "than in any training sample; are they in other units?"
        quiet = np.flatnonzero(spread < self.least_spread).tolist()
        loud = np.flatnonzero(~(reach <= (self.most_reach or math.inf)).all(1)).tolist()
        return {
            **dict.fromkeys(quiet, f"its values vary far less {advice}"),
            **dict.fromkeys(loud, f"its values are much further from the mean {advice}"),
        }


def _reach_and_spread(scaled: Array) -> tuple[Array, Array]:
    planes = scaled.reshape(len(scaled), -1, scaled.shape[-1]).swapaxes(1, 2).astype(np.float64, order="C")
    means, variances = planes.mean(2), planes.var(2)
    return np.sqrt(means**2 + variances), np.sqrt(variances.mean(1))
