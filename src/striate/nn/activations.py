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
    function = functional.relu


class Tanh(_Activation):
    function = functional.tanh


class Sigmoid(_Activation):
    function = functional.sigmoid


class GELU(_Activation):
    """The exact form, not the tanh approximation."""

    function = functional.gelu


class SiLU(_Activation):
    function = functional.silu


class HardSigmoid(_Activation):
    function = functional.hard_sigmoid


class HardSwish(_Activation):
    function = functional.hard_swish


class ReLU6(_Activation):
    function = functional.relu6


class Softplus(_Activation):
    function = functional.softplus


class Mish(_Activation):
    function = functional.mish


@dataclass(frozen=True, eq=False)
class ELU(Layer):
    alpha: float = 1.0

    def forward(self, x: Node) -> Node:
        return functional.elu(x, self.alpha)


class Softmax(_Activation):
    """Over the channels. Losses take logits, so a network that is to be trained does not end in this."""

    function = functional.softmax


@dataclass(frozen=True, eq=False)
class LeakyReLU(Layer):
    slope: float = 0.01

    def forward(self, x: Node) -> Node:
        return functional.leaky_relu(x, self.slope)
