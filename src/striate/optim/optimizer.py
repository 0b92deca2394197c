"""What all optimisers share: the rate, the update count, clipping and frozen parameters."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from striate.errors import ShapeError, StriateError, TraceError
from striate.functional import clip, minimum, sqrt
from striate.functional.options import whole_number
from striate.graph import FLOAT, INT, Node, Trace, Value, Variable, cast, current_trace, describe, grad, where
from striate.graph.habits import OF_OPTIMIZERS, missing
from striate.graph.memory import require_memory
from striate.optim.accumulation import Accumulator, only_if
from striate.optim.unreached import unreached_among
from striate.program import Compiled, compile

Rate: TypeAlias = float | Callable[[Any], Any]
Rule: TypeAlias = Callable[[Variable, Node], None]  # updates one parameter, given its gradient
Moments: TypeAlias = dict[Variable, Variable]  # by parameter

_NORM_EPS = 1e-6  # PyTorch's, which keeps clipping from dividing by zero


def require_range(name: str, value: Any, below: float = math.inf) -> float:
    value = value[()] if isinstance(value, np.ndarray) else value  # as a compiled function returns a number
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < below:
        limit = f" and below {below}" if below < math.inf else ""
        raise StriateError(f"{name} must be a number of at least 0{limit}, not {value!r}")
    return float(value)


class Optimizer(ABC):
    """The base class of the optimisers, with the options and methods that they all have.

    Args:
        parameters: The variables to train, usually `model.parameters`. Frozen ones are skipped.
        rate: The learning rate: a number, or a schedule such as `one_cycle`. A schedule is a function of the
            traced count of steps, which starts at 0.
        weight_decay: Adds this multiple of each parameter to its gradient (L2 regularisation). `AdamW` and
            `Muon` shrink the parameter instead.
        undecayed: Parameters that get no weight decay, such as biases.
        clip_norm: Scales all the gradients down together until their joint norm is at most this.
        clip_value: Limits each element of each gradient to between minus this and this.
        multipliers: Maps parameters to factors on their learning rate.
        accumulate: Takes one step for this many calls, with the mean of their gradients.
    """

    def __init__(
        self,
        parameters: Iterable[Variable],
        rate: Rate,
        *,
        weight_decay: float = 0.0,
        undecayed: Iterable[Variable] = (),
        clip_norm: float | None = None,
        clip_value: float | None = None,
        multipliers: Mapping[Variable, float] | None = None,
        accumulate: int = 1,
    ) -> None:
        if current_trace() is not None:
            raise TraceError("make the optimiser outside the compiled function, so that its state lasts")
        self._edition = object()  # replaced whenever a setting is
        self.parameters = tuple(dict.fromkeys(parameters))
        if not self.parameters or not all(isinstance(x, Variable) for x in self.parameters):
            raise StriateError("an optimiser needs a list of one or more variables, such as model.parameters")
        self.weight_decay, self.undecayed = require_range("weight_decay", weight_decay), frozenset(undecayed)
        self.clip_norm = None if clip_norm is None else require_range("clip_norm", clip_norm)
        self.clip_value = None if clip_value is None else require_range("clip_value", clip_value)
        self.count = Variable(0, name="count")
        self._fixed_rate = Variable(0.0, trainable=False, name="rate")
        # A parameter that is frozen, or that a loss does not reach, misses steps. Its own count of steps, for
        # Adam's bias correction, is `count` less those.
        self._missed = Variable(np.zeros(len(self.parameters), INT), name="missed")
        self._subsets: frozenset[frozenset[Variable]] = frozenset()  # the parameters of each traced update
        self._state = [self.count, self._fixed_rate, self._missed]
        self._schedule: Callable[[Any], Any] | None = None
        self._multipliers: dict[Variable, float] = {}
        self._accumulator: Accumulator | None = None
        if whole_number("accumulate", accumulate) > 1:
            self._accumulator = Accumulator(accumulate, self._moments("sum"))
            self._state += [self._accumulator.batches, self._accumulator.received]
        self.rate = rate
        for parameter, factor in (multipliers or {}).items():
            self.multiply_rate([parameter], factor)

    @abstractmethod
    def _rule(self, rate: Node, step: Node) -> Rule:
        """The update at this rate, for parameters that take their `step`-th, counted from 1.

        What depends on these two alone is computed here, once, so that each parameter's update is one kernel.
        """

    def _decay(self, rate: Node) -> Callable[[Variable, Node], Node]:
        """What weight decay does before the rule runs. It returns the gradient for the rule."""
        return lambda w, gradient: gradient + w * self.weight_decay

    def _update_at(self, rate: Node, step: Node) -> Rule:
        rule, decay = self._rule(rate, step), self._decay(rate)

        def update(w: Variable, gradient: Node) -> None:
            rule(w, decay(w, gradient) if self.weight_decay and w not in self.undecayed else gradient)

        return update

    def _moments(self, name: str, among: Container[Variable] | None = None) -> Moments:
        """A new variable of zeros for each parameter, or for each `among` some."""
        held = sum(x.nbytes for x in (*self._state, *self.parameters))
        require_memory(held + 2 * sum(x.nbytes for x in self.parameters), "training these parameters")
        moments = {
            x: Variable(np.zeros(x.shape, FLOAT), trainable=False, name=f"{name}[{position}]")
            for position, x in enumerate(self.parameters)
            if among is None or x in among
        }
        self._state += moments.values()
        return moments

    @property
    def variables(self) -> dict[str, Variable]:
        """The optimiser's own state, such as its moments, by name. This is what `save_state` keeps."""
        return {variable.name: variable for variable in self._state}

    @property
    def accumulate(self) -> int:
        """The number of calls that make one step. Unlike the other settings, it cannot be changed."""
        return self._accumulator.length if self._accumulator else 1

    @property
    def rate(self) -> Any:
        """The learning rate or its schedule. Assign to it at any time; a new number compiles nothing."""
        if (trace := current_trace()) is not None:
            self._assume_settings(trace)
            trace.consulted.append(self._schedule)
        if self._schedule is not None:
            return self._schedule
        if trace is not None:
            return self._fixed_rate.traced()
        return float(str(self._fixed_rate.storage))  # the shortest decimal, as it was typed

    @rate.setter
    def rate(self, rate: Rate | Node) -> None:
        if not callable(rate):
            self._fixed_rate.assign(rate if isinstance(rate, Node) else require_range("the rate", rate))
        self._schedule = rate if callable(rate) else None

    def multiply_rate(self, parameters: Iterable[Variable], factor: float) -> None:
        """From now on, update these parameters at `factor` times the learning rate."""
        factors = dict.fromkeys(self._own(parameters), require_range("a rate's multiplier", factor))
        self._multipliers = self._multipliers | factors

    def _own(self, parameters: Iterable[Variable]) -> set[Variable]:
        given = set(parameters)
        if strangers := given - set(self.parameters):
            raise StriateError(f"{strangers.pop()!r} is not one of the optimiser's parameters")
        return given

    if not TYPE_CHECKING:  # or any misspelling would pass the type checker

        def __getattr__(self, name: str) -> Any:
            raise missing("an optimiser", name, OF_OPTIMIZERS)

    def __setattr__(self, name: str, value: Any) -> None:
        """Settings are compiled into programs, so a new one traces those that use this optimiser again."""
        if name in ("lr", "learning_rate"):
            raise missing("an optimiser", name, OF_OPTIMIZERS)
        is_new = vars(self).get(name, value) is not value
        super().__setattr__(name, value)
        if is_new:
            if name != "_subsets":  # which the user does not set, and should not be warned about
                vars(self)["_edition"] = object()
            Trace.revise()

    def _assume_settings(self, trace: Trace) -> None:
        trace.assume(self, "_edition", "an optimiser's setting")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled_update"}

    @cached_property
    def _compiled_update(self) -> Compiled:
        return compile(self.update)

    def minimize(self, loss: Node) -> None:
        """Compute the gradients of a scalar loss, and take one step. Call it inside a compiled function."""
        self.update(grad(loss, [x for x in self.parameters if x.trainable]))

    def update(self, gradients: Sequence[Value | None]) -> None:
        """Take one step, given a gradient for each parameter, or for each one that is not frozen.

        A parameter is left as it is, with its moments, if the loss does not reach it or its gradient is None.
        """
        if (trace := current_trace()) is None:
            self._compiled_update([None if x is None else np.asarray(x) for x in gradients])
            return
        reached = self._reached(trace, list(gradients))
        if frozenset(reached) not in self._subsets:
            self._subsets |= {frozenset(reached)}
        trace.assume(self, "_subsets")
        self._assume_settings(trace)
        if self._accumulator is None:
            self._step(trace, reached)
            return
        # Another compiled function may have added gradients to the window, for other parameters.
        counts = self._by_parameter(self._accumulator.received)
        held = [x for x in self.parameters if counts[x] or any(x in subset for subset in self._subsets)]
        means, is_due, received = self._accumulator.add(reached, held)
        with only_if(trace, is_due):
            self._step(trace, {x: mean for x, mean in means.items() if x.trainable}, received)

    def _reached(self, trace: Trace, gradients: list[Value | None]) -> dict[Variable, Node]:
        """The gradient of each trainable parameter that the loss depends on."""
        paired = self._paired(gradients)
        unreached = unreached_among(paired.values(), trace)
        reached = {x: gradient for x, gradient in paired.items() if gradient not in unreached}
        if not reached and any(x.trainable for x in self.parameters):
            raise TraceError(
                "the loss depends on none of the optimiser's parameters, so nothing would train. A model "
                "that is a layer of another, or is copied or loaded, has new variables: use the "
                "parameters of the model that the loss calls"
            )
        if not trace.modeless.isdisjoint(reached):
            raise TraceError(
                "a model with batch norm or dropout is being updated, so say which mode it runs in: "
                "model(x, training=True), or training=False"
            )
        return reached

    def _step(self, trace: Trace, gradients: dict[Variable, Node], received: Node | None = None) -> None:
        """Update the parameters that have `gradients`.

        Under accumulation, only the program knows which got a gradient in this window. `received` then says
        so, with a boolean for each of the optimiser's parameters.
        """
        rate, count, clipped = self._current_rate(trace), self.count.traced(), self._clipped(gradients)
        positions = {x: position for position, x in enumerate(self.parameters)}
        for group in self._groups(gradients):
            factor, position = self._multipliers.get(group[0], 1.0), positions[group[0]]
            if all(group[0] in subset for subset in self._subsets):  # so it will miss no more steps
                step, takes_part = count + (1 - self._missed.storage.item(position)), None
            else:
                step = count + 1 - self._missed[position]
                takes_part = None if received is None else received[position]
            update = self._update_at(rate if factor == 1 else rate * factor, step)
            with only_if(trace, takes_part):
                for parameter in group:
                    update(parameter, clipped[parameter])
        self.count.assign(count + 1)
        left_out = np.array([x not in gradients for x in self.parameters])
        if received is not None:
            self._missed.assign(self._missed + where(received, left_out.astype(INT), 1))
        elif left_out.any():
            self._missed.assign(self._missed + left_out.astype(INT))

    def _by_parameter(self, counts: Variable) -> dict[Variable, int]:
        return dict(zip(self.parameters, counts.storage.tolist(), strict=True))

    def _groups(self, parameters: Iterable[Variable]) -> list[list[Variable]]:
        """Parameters that share a learning rate and a count of steps, and will go on sharing them.

        Their counts can come to differ only through an update of a new subset, and that traces the older
        updates again.
        """
        missed = self._by_parameter(self._missed)
        received = self._by_parameter(self._accumulator.received) if self._accumulator else {}
        groups = defaultdict(list)
        for x in parameters:
            subsets = tuple(x in subset for subset in self._subsets)
            groups[self._multipliers.get(x, 1.0), missed[x], received.get(x), subsets].append(x)
        return list(groups.values())

    def _current_rate(self, trace: Trace) -> Node:
        if self._schedule is None:
            return self._fixed_rate.traced()
        trace.consulted.append(self._schedule)
        try:
            rate = cast(self._schedule(self.count.traced()), FLOAT)
        except TraceError as error:
            raise TraceError(
                f"a rate's function is traced: {error}. Or assign optimizer.rate a number before each step"
            ) from error
        if rate.shape != ():
            raise ShapeError(f"a rate's function must give one number, not shape {describe(rate.shape)}")
        return rate

    def _paired(self, gradients: list[Value | None]) -> dict[Variable, Node]:
        trainable = [x for x in self.parameters if x.trainable]
        owners = self.parameters if len(gradients) == len(self.parameters) else trainable
        if len(gradients) != len(owners):
            raise ShapeError(
                f"the optimiser has {len(trainable)} parameters, but got {len(gradients)} gradients"
            )
        paired = {
            x: cast(gradient, FLOAT)
            for x, gradient in zip(owners, gradients, strict=True)
            if x.trainable and gradient is not None
        }
        for x, gradient in paired.items():
            if gradient.shape != x.shape:
                raise ShapeError(
                    f"{x.name} is {describe(x.shape)}, but its gradient {describe(gradient.shape)}"
                )
        return paired

    def _clipped(self, gradients: dict[Variable, Node]) -> dict[Variable, Node]:
        if self.clip_value is not None:
            gradients = {x: clip(g, -self.clip_value, self.clip_value) for x, g in gradients.items()}
        if self.clip_norm is not None:
            norm = sqrt(sum((g * g).sum() for g in gradients.values()))
            shrink = minimum(self.clip_norm / (norm + _NORM_EPS), 1.0)
            gradients = {x: g * shrink for x, g in gradients.items()}
        return gradients
