"""A whole log as one signal, for a model that answers for each of its rows."""

from typing import Any

import numpy as np

from striate.graph import Array

NO_STEP = -1


class LogSignal(np.ndarray[Any, Any]):
    """An array of `(steps, channels)` that knows where the log's rows went.

    The steps are in time order and evenly spaced, with one recording after another, which rows need not be.
    """

    step_of_row: Array  # `NO_STEP` for a row that lacks values

    @classmethod
    def of(cls, steps: Array, step_of_row: Array) -> "LogSignal":
        signal = steps.view(cls)
        signal.step_of_row = step_of_row
        return signal

    def by_row(self, values: Array, missing: Any) -> Array:
        """From one for each step, one for each row."""
        results = values[self.step_of_row]
        results[self.step_of_row == NO_STEP] = missing
        return results
