"""The base of all layers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from striate.errors import ShapeError, StriateError
from striate.functional.options import whole_number
from striate.graph import FLOAT, Variable, describe, is_open
from striate.nn.building import current_builder
from striate.nn.initializers import Initializer, he_uniform


class Layer(ABC):
    """A description of part of a network. It holds no weights: each Model makes its own.

    A subclass defines `forward`, and makes any sublayers in `__init__`.
    """

    @abstractmethod
    def forward(self, x: Any, /) -> Any:
        """The layer's output for the traced value x, which is (batch, *space, channels)."""

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if (builder := current_builder()) is None:
            return self.forward(*inputs, **options)
        return builder.enter(self, self.members(), lambda: self.forward(*inputs, **options))

    def parameter(
        self,
        name: str,
        shape: int | Iterable[int],
        *,
        init: Initializer = he_uniform,
        trainable: bool = True,
        dtype: str = FLOAT,
    ) -> Variable:
        """This layer's variable of that name in the model being built, made on first use.

        `init` is a function of the shape and a random generator, an array or a number.
        """
        if (builder := current_builder()) is None:
            raise StriateError(
                f"{type(self).__name__} holds no weights of its own; call st.Model(layer, input_shape=...)"
            )
        given = shape if isinstance(shape, Iterable) else [shape]
        lengths = tuple(whole_number(f"each length of {name}", length) for length in given)
        if any(map(is_open, lengths)):
            raise ShapeError(f"{name} cannot have the shape {describe(lengths)}: leave out the batch axis")
        return builder.variable(self, name, lengths, dtype, init, trainable)

    def members(self) -> Iterator[tuple[str, object]]:
        """What this layer holds, each with the suffix that it would add to this layer's path."""
        for name, value in vars(self).items():
            yield from _nested(f".{name}", value)


def _nested(suffix: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{suffix}[{key}]", item)
    else:
        yield suffix, value
