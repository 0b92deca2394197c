"""The update rules. They follow PyTorch's definitions, and take `Optimizer`'s options as well."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from striate.errors import StriateError
from striate.functional import sqrt, tanh
from striate.graph import Node, Variable, as_node
from striate.graph.habits import explains_keywords
from striate.optim.optimizer import Moments, Optimizer, Rate, Rule, require_range


class SGD(Optimizer):
    """Stochastic gradient descent: `w -= rate * gradient`.

    With `momentum`, each step follows `velocity = momentum * velocity + gradient` instead, and `nesterov`
    makes that Nesterov's momentum. It also takes the options of `Optimizer`.
    """

    @explains_keywords
    def __init__(
        self,
        parameters: Iterable[Variable],
        rate: Rate,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(parameters, rate, **options)
        if nesterov and not momentum:
            raise StriateError("nesterov=True needs a momentum")
        self.momentum, self.nesterov = require_range("momentum", momentum, below=1), nesterov
        self._velocities = self._moments("velocity") if momentum else {}

    def _rule(self, rate: Node, step: Node) -> Rule:
        if self.momentum and not self._velocities:
            raise StriateError("an SGD that was made without momentum cannot be given one; make another")
        return sgd_rule(rate, self.momentum, self.nesterov, self._velocities)


class Adam(Optimizer):
    """Adam: `w -= rate * mean / (sqrt(mean_square) + eps)`.

    The mean and the mean square are bias-corrected moving averages of the gradient, with the decay rates
    `betas`. It also takes the options of `Optimizer`.
    """

    @explains_keywords
    def __init__(
        self,
        parameters: Iterable[Variable],
        rate: Rate = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(parameters, rate, **options)
        self.betas = tuple(require_range("each of betas", beta, below=1) for beta in betas)
        self.eps = require_range("eps", eps)
        self._means, self._squares = self._moments("mean"), self._moments("square")

    def _rule(self, rate: Node, step: Node) -> Rule:
        return adam_rule(rate, step, self.betas, self.eps, self._means, self._squares)


class DecoupledDecay(Optimizer):
    """Weight decay that leaves the gradient alone, and shrinks w by rate * weight_decay of itself."""

    def _decay(self, rate: Node) -> Callable[[Variable, Node], Node]:
        kept = 1 - rate * self.weight_decay

        def shrink(w: Variable, gradient: Node) -> Node:
            w.assign(w * kept)
            return gradient

        return shrink


class AdamW(DecoupledDecay, Adam):
    """Adam with decoupled weight decay: each step first multiplies a weight by `1 - rate * weight_decay`.

    It also takes the options of `Adam` and `Optimizer`.
    """

    @explains_keywords
    def __init__(
        self,
        parameters: Iterable[Variable],
        rate: Rate = 1e-3,
        *,
        weight_decay: float = 0.01,
        **options: Any,
    ) -> None:
        super().__init__(parameters, rate, weight_decay=weight_decay, **options)


def sgd_rule(rate: Node, momentum: float, nesterov: bool, velocities: Moments) -> Rule:
    def update(w: Variable, gradient: Node) -> None:
        if velocities:
            velocity = velocities[w]
            velocity.assign(velocity * momentum + gradient)
            gradient = gradient + velocity * momentum if nesterov else velocity.traced()
        w.assign(w - gradient * rate)

    return update


def adam_rule(
    rate: Node, step: Node, betas: Sequence[float], eps: float, means: Moments, squares: Moments
) -> Rule:
    first, second = betas
    # Both bias corrections move into the scalars, which leaves one root and one division an element.
    root = sqrt(_bias_correction(second, step))
    step_size, scaled_eps = rate * root / _bias_correction(first, step), root * eps

    def update(w: Variable, gradient: Node) -> None:
        mean, square = means[w], squares[w]
        mean.assign(mean * first + gradient * (1 - first))
        square.assign(square * second + gradient * gradient * (1 - second))
        w.assign(w - mean * step_size / (sqrt(square) + scaled_eps))

    return update


def _bias_correction(beta: float, step: Node) -> Node:
    """1 - beta ** step. Written with tanh, it does not cancel in float32 while the step is small."""
    if beta == 0:
        return as_node(1.0)
    half = tanh(step * (-math.log(beta) / 2))
    return 2 * half / (1 + half)
