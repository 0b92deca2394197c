"""The update rules. They follow PyTorch's definitions, and take `Optimizer`'s options as well."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from striate.errors import StriateError
from striate.functional import sqrt, tanh
from striate.graph import Node, Variable, as_node
from striate.optim.optimizer import Optimizer, Rate, Rule, require_range


class SGD(Optimizer):
    """w -= rate * gradient. With momentum, the gradient first joins a velocity that keeps that share."""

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

        def update(w: Variable, gradient: Node) -> None:
            if self._velocities:
                velocity = self._velocities[w]
                velocity.assign(velocity * self.momentum + gradient)
                gradient = gradient + velocity * self.momentum if self.nesterov else velocity.traced()
            w.assign(w - gradient * rate)

        return update


class Adam(Optimizer):
    """w -= rate * mean / (sqrt(mean square) + eps), of running means of the gradient that `betas` keep."""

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
        first, second = self.betas
        # Both bias corrections move into the scalars, which leaves one root and one division an element.
        root = sqrt(_filled_share(second, step))
        stride, floor = rate * root / _filled_share(first, step), root * self.eps

        def update(w: Variable, gradient: Node) -> None:
            mean, square = self._means[w], self._squares[w]
            mean.assign(mean * first + gradient * (1 - first))
            square.assign(square * second + gradient * gradient * (1 - second))
            w.assign(w - mean * stride / (sqrt(square) + floor))

        return update


class AdamW(Adam):
    """Adam, whose weight decay leaves the gradient alone and shrinks w by rate * weight_decay of itself."""

    def __init__(
        self,
        parameters: Iterable[Variable],
        rate: Rate = 1e-3,
        *,
        weight_decay: float = 0.01,
        **options: Any,
    ) -> None:
        super().__init__(parameters, rate, weight_decay=weight_decay, **options)

    def _decay(self, rate: Node) -> Callable[[Variable, Node], Node]:
        kept = 1 - rate * self.weight_decay

        def shrink(w: Variable, gradient: Node) -> Node:
            w.assign(w * kept)
            return gradient

        return shrink


def _filled_share(beta: float, step: Node) -> Node:
    """1 - beta ** step. Written with tanh, it does not cancel in float32 while the step is small."""
    if beta == 0:
        return as_node(1.0)
    half = tanh(step * (-math.log(beta) / 2))
    return 2 * half / (1 + half)
