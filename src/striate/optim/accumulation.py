"""Gradient accumulation: one step for several batches, all from the same compiled program."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from striate.graph import INT, Node, Trace, Variable, where


@contextmanager
def only_if(trace: Trace, condition: Node | None) -> Iterator[None]:
    """The assignments in this block take effect only on calls where the condition holds. None is always."""
    before = {variable: values[-1] for variable, values in trace.values.items()}
    yield
    if condition is None:
        return
    for variable, new in list(trace.updates.items()):
        old = before.get(variable, trace.values[variable][0])
        if new is not old:
            variable.assign(where(condition, new, old))


class Accumulator:
    """Holds the mean of each parameter's gradients over a window of `length` batches."""

    def __init__(self, length: int, sums: Mapping[Variable, Variable]) -> None:
        self.length, self._sums = length, sums
        self.batches = Variable(0, name="batches")  # so far in this window
        self.received = Variable(np.zeros(len(sums), INT), name="received")  # gradients, by parameter

    def add(
        self, gradients: Mapping[Variable, Node], parameters: Sequence[Variable]
    ) -> tuple[dict[Variable, Node], Node, Node]:
        """Add one batch's gradients.

        Returns the mean gradient so far of each of `parameters`, whether the window ends with this batch, and
        for each of the optimiser's parameters whether it has had a gradient in the window.
        """
        batches = self.batches + 1
        is_due = batches >= self.length
        received = self.received + np.array([x in gradients for x in self._sums], INT)
        self.batches.assign(where(is_due, 0, batches))
        self.received.assign(where(is_due, 0, received))
        means = {}
        for x in parameters:
            held = self._sums[x].traced()
            means[x] = held + gradients[x] / self.length if x in gradients else held
            self._sums[x].assign(where(is_due, 0.0, means[x]))
        return means, is_due, received > 0
