"""Layers that hold other layers."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from striate.errors import ShapeError, StriateError
from striate.functional import concatenate
from striate.graph import Node, describe
from striate.graph.recording import recorded
from striate.nn.habits import is_torch_module
from striate.nn.inlining import one_or_all
from striate.nn.layer import Layer

Part: TypeAlias = Layer | Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Lambda(Layer):
    """A function of traced values, as a layer. `Sequential` and its kin wrap plain functions themselves."""

    function: Callable[..., Any]

    def forward(self, *inputs: Any, **options: Any) -> Any:
        return self.function(*inputs, **options)

    def _code(self) -> Callable[..., Any]:
        return self.function


def as_layer(part: Part) -> Layer:
    if isinstance(part, type):
        raise StriateError(f"{part.__name__} is a class; a layer is made by calling it: {part.__name__}(...)")
    if is_torch_module(part):
        raise StriateError(
            f"{type(part).__name__} is PyTorch's; convert it with st.from_torch(module, example)"
        )
    if not callable(part):
        hint = "; unpack it with *" if isinstance(part, list | tuple) else ""
        raise StriateError(f"expected a layer, a Model or a function, not a {type(part).__name__}{hint}")
    return part if isinstance(part, Layer) else Lambda(part)


class _Series(Layer):
    """Layers whose paths are their positions, net[0], or the keywords that they were given by, net.stem."""

    def __init__(self, /, *layers: Part, **named: Part) -> None:
        if isinstance(named.get("name"), str) or (layers and isinstance(layers[0], dict)):
            raise StriateError("layers are named by keywords, as in nn.Sequential(stem=nn.Conv(8, 3))")
        self.layers = tuple(map(as_layer, [*layers, *named.values()]))
        self._suffixes = [
            *(f"[{position}]" for position in range(len(layers))),
            *(f".{key}" for key in named),
        ]

    def members(self) -> Iterator[tuple[str, object]]:
        yield from zip(self._suffixes, self.layers, strict=True)
        yield from (member for member in super().members() if not member[0].startswith(".layers["))

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: int | slice) -> Layer:
        if not isinstance(index, slice):
            return self.layers[index]
        part = copy.copy(self)
        vars(part).update(layers=self.layers[index], _suffixes=self._suffixes[index])
        return part

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"


class Sequential(_Series):
    """Runs layers one after another. The first gets all the inputs.

    Each may be a layer, a `Model` or a plain function. Its path in the model is its position, `net[0]`, or
    the keyword that it was given by: `net.stem` in `Sequential(stem=Conv(8, 3))`. The container can be
    indexed and sliced.
    """

    def forward(self, *inputs: Any) -> Any:
        for layer in self.layers:
            inputs = (layer(*inputs),)
        return one_or_all(inputs)


class Branches(_Series):
    """Runs every layer on the same inputs, and concatenates their outputs along the channels.

    The layers are given and named as in `Sequential`.
    """

    def forward(self, *inputs: Node) -> Node:
        return concatenate([layer(*inputs) for layer in self.layers], axis=-1)


@recorded
def residual_sum(change: Node, kept: Node) -> Node:
    if change.shape != kept.shape:
        raise ShapeError(
            f"the body gives {describe(change.shape)} and the shortcut {describe(kept.shape)}; "
            "pad the body, or give a shortcut that matches, such as nn.Conv(filters, 1, stride=...)"
        )
    return change + kept


class Residual(Layer):
    """A skip connection: `body(x) + shortcut(x)`, or with no shortcut `body(x) + x`.

    The two must have the same shape.
    """

    def __init__(self, body: Part, shortcut: Part | None = None) -> None:
        self.body = as_layer(body)
        self.shortcut = None if shortcut is None else as_layer(shortcut)

    def forward(self, x: Node) -> Node:
        return residual_sum(self.body(x), x if self.shortcut is None else self.shortcut(x))

    def __repr__(self) -> str:
        return f"Residual({self.body!r}, shortcut={self.shortcut!r})"
