"""Muon (Jordan and others, 2024): momentum whose matrices are made nearly orthogonal before each step."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from striate.functional import maximum, sqrt
from striate.functional.options import one_of, whole_number
from striate.graph import MatMul, Node, Variable
from striate.graph.habits import explains_keywords
from striate.optim.optimizer import Rate, Rule, require_range
from striate.optim.rules import DecoupledDecay, adam_rule, sgd_rule

# Each round maps a singular value s to a s + b s^3 + c s^5. Five rounds bring most to between 0.7 and 1.2.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_OBLONG = 3  # the ratio of the sides from which rounds on the Gram matrix alone save time
# Rounding leaves a Gram matrix some eigenvalues below 0, and each round makes those twelve times as large.
_MOST_ROUNDS_AT_ONCE = 3
_LEAST_NORM = 1e-7
_ADAMS_RMS = 0.2  # the usual root mean square of Adam's update at a rate of 1 (Liu and others, 2025)


def orthogonalized(matrix: Node, rounds: int = 5) -> Node:
    """The matrix with its singular values moved near 1. The products run over its shorter side."""
    is_wide = matrix.shape[0] <= matrix.shape[1]
    is_oblong = max(matrix.shape) >= _OBLONG * min(matrix.shape)
    at_once = _MOST_ROUNDS_AT_ONCE if is_oblong else 1
    x = matrix / maximum(sqrt((matrix * matrix).sum()), _LEAST_NORM)
    for done in range(0, rounds, at_once):
        gram = MatMul("right" if is_wide else "left")(x, x)
        factor = _factor_of_rounds(gram, min(at_once, rounds - done))
        x = factor @ x if is_wide else x @ factor
    return x


def _factor_of_rounds(gram: Node, rounds: int) -> Node:
    """What so many rounds multiply x by, from its Gram matrix alone, which is far smaller than an oblong x.

    One round multiplies x by the symmetric matrix p = a + b G + c G^2, and so turns G into p G p.
    """
    a, b, c = _NEWTON_SCHULZ
    first = gram * b + a * np.eye(gram.shape[0]) + (gram @ gram) * c
    if rounds == 1:
        return first
    return first @ _factor_of_rounds(first @ gram @ first, rounds - 1)


def _with_unit_filters(weight: Node) -> Node:
    return weight * (math.sqrt(weight.shape[-1]) / maximum(sqrt((weight * weight).sum()), _LEAST_NORM))


class Muon(DecoupledDecay):
    """Momentum whose update of each weight matrix is made nearly orthogonal (Jordan and others, 2024).

    Each weight counts as a matrix with one column a filter. Vectors, such as biases, follow the rule
    `others`. It also takes the options of `Optimizer`.

    Args:
        weight_decay: Decoupled, as in `AdamW`.
        scale: How large a step is. With "adamw" it is as large as AdamW's, so one learning rate suits all
            parameters. "original" multiplies by `sqrt(max(1, columns / rows))` alone, as PyTorch does by
            default. "unit" first brings the filters' mean square length to 1, so that the learning rate is
            about the fraction by which a step changes them; it suits filters that batch norm follows.
        rounds: The Newton-Schulz iterations of the orthogonalisation.
        others: "adamw", which takes `betas` and `eps`, or "sgd".
        plain: Further parameters that follow the rule `others`, such as an embedding or the last layer.
    """

    @explains_keywords
    def __init__(
        self,
        parameters: Iterable[Variable],
        rate: Rate = 1e-3,
        *,
        momentum: float = 0.95,
        nesterov: bool = True,
        weight_decay: float = 0.1,
        scale: str = "adamw",
        rounds: int = 5,
        others: str = "adamw",
        plain: Iterable[Variable] = (),
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(parameters, rate, weight_decay=weight_decay, **options)
        one_of("scale", scale, ("adamw", "original", "unit"))
        one_of("others", others, ("adamw", "sgd"))
        self.momentum, self.nesterov = require_range("momentum", momentum, below=1), nesterov
        self.betas = tuple(require_range("each of betas", beta, below=1) for beta in betas)
        self.scale, self.eps = scale, require_range("eps", eps)
        self.rounds = whole_number("rounds", rounds)
        self._plain = frozenset([*self._own(plain), *(x for x in self.parameters if x.ndim < 2)])
        self._means = self._moments("mean")
        self._squares = self._moments("square", among=self._plain) if others == "adamw" else None

    def _rule(self, rate: Node, step: Node) -> Rule:
        if self._squares is None:
            plain_rule = sgd_rule(rate, self.momentum, self.nesterov, self._means)
        else:
            plain_rule = adam_rule(rate, step, self.betas, self.eps, self._means, self._squares)

        def update(w: Variable, gradient: Node) -> None:
            if w in self._plain:
                plain_rule(w, gradient)
                return
            mean, fresh = self._means[w], gradient * (1 - self.momentum)
            mean.assign(mean * self.momentum + fresh)
            direction = mean * self.momentum + fresh if self.nesterov else mean.traced()
            matrix = orthogonalized(direction.reshape(-1, w.shape[-1]), self.rounds)
            start = _with_unit_filters(w.traced()) if self.scale == "unit" else w.traced()
            w.assign(start - matrix.reshape(w.shape) * (rate * self._gain(*matrix.shape)))

        return update

    def _gain(self, rows: int, columns: int) -> float:
        if self.scale == "adamw":
            return _ADAMS_RMS * math.sqrt(max(rows, columns))
        return math.sqrt(max(1, columns / rows))
