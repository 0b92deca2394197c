"""An average of a model's weights over training, which often does better than the last of them."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from striate.errors import StriateError, TraceError
from striate.functional import maximum
from striate.graph import FLOAT, Variable, current_trace, where
from striate.optim.optimizer import require_range
from striate.program import Compiled, compile


class WeightAverage:
    """Keeps an average of a model's weights over training, which often does better than the last weights.

    Call `update` after each step, and evaluate `average.model`. Running statistics are averaged like the
    weights, so that model is ready at any time.

    Args:
        decay: That of an exponential moving average (EMA), or None for the plain mean. The first update
            copies the weights.
        warmup: Whether a moving average starts as the plain mean, so that the first weights fade quickly.
    """

    def __init__(self, model: Any, decay: float | None = 0.999, *, warmup: bool = False) -> None:
        if current_trace() is not None:
            raise TraceError("make the average outside the compiled function, so that its state lasts")
        if not isinstance(getattr(model, "variables", None), Mapping):
            raise StriateError(f"WeightAverage takes a model, not {type(model).__name__}")
        self._decay = None if decay is None else require_range("decay", decay, below=1)
        self._warmup, self._sources = warmup, dict(model.variables)
        self._model = copy.deepcopy(model)
        self.count = Variable(0, name="count")

    @property
    def model(self) -> Any:
        """A copy of the given model, which holds the averages."""
        return self._model

    @property
    def variables(self) -> dict[str, Variable]:
        """What `save_state` keeps."""
        return {"count": self.count} | {f"model/{name}": x for name, x in self._model.variables.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled_update"}

    @cached_property
    def _compiled_update(self) -> Compiled:
        return compile(self.update)

    def update(self) -> None:
        """Take in the model's variables as they are now. Call it after the optimiser's step."""
        if current_trace() is None:
            self._compiled_update()
            return
        is_first, weight = self.count == 0, 1 / (self.count + 1)
        if self._decay is not None:
            weight = maximum(weight if self._warmup else 0.0, 1 - self._decay)
        for name, average in self._model.variables.items():
            source = self._sources[name]
            if source.dtype == FLOAT:
                average.assign(where(is_first, source, average + (source - average) * weight))
            else:
                average.assign(source)
        self.count.assign(self.count + 1)
