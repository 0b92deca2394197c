"""The activation functions, as layers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from striate import functional
from striate.graph import Node
from striate.nn.layer import Layer


@dataclass(frozen=True, eq=False)
class _Activation(Layer):
    """A function that has no options."""

    function: ClassVar[Callable[..., Node]]

    def forward(self, x: Node) -> Node:
        return type(self).function(x)


class ReLU(_Activation):
    """The rectified linear unit: `max(x, 0)`."""

    function = functional.relu


class Tanh(_Activation):
    """The hyperbolic tangent, which lies between -1 and 1."""

    function = functional.tanh


class Sigmoid(_Activation):
    """The logistic function: `1 / (1 + exp(-x))`."""

    function = functional.sigmoid


class GELU(_Activation):
    """The Gaussian error linear unit, in its exact form and not the tanh approximation."""

    function = functional.gelu


class SiLU(_Activation):
    """The sigmoid linear unit, also called swish: `x * sigmoid(x)`."""

    function = functional.silu


class HardSigmoid(_Activation):
    """`x / 6 + 1 / 2`, clipped to between 0 and 1."""

    function = functional.hard_sigmoid


class HardSwish(_Activation):
    """`x * hard_sigmoid(x)`."""

    function = functional.hard_swish


class ReLU6(_Activation):
    """`x`, clipped to between 0 and 6."""

    function = functional.relu6


class Softplus(_Activation):
    """A smooth ReLU: `log(1 + exp(x))`."""

    function = functional.softplus


class Mish(_Activation):
    """`x * tanh(softplus(x))`."""

    function = functional.mish


@dataclass(frozen=True, eq=False)
class ELU(Layer):
    """The exponential linear unit: `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    alpha: float = 1.0

    def forward(self, x: Node) -> Node:
        return functional.elu(x, self.alpha)


class Softmax(_Activation):
    """Turns logits into probabilities along the last axis.

    Losses take logits, so a network that is to be trained does not end in this.
    """

    function = functional.softmax


@dataclass(frozen=True, eq=False)
class LeakyReLU(Layer):
    """`x` where it is positive, and `slope * x` elsewhere."""

    slope: float = 0.01

    def forward(self, x: Node) -> Node:
        return functional.leaky_relu(x, self.slope)
