"""The base of all layers."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

from striate.errors import ShapeError, StriateError, TraceError
from striate.functional.options import whole_number
from striate.graph import FLOAT, Variable, describe, is_open
from striate.nn import habits
from striate.nn.building import current_builder
from striate.nn.initializers import Initializer, he_uniform


class Layer(ABC):
    """A description of part of a network. It holds no weights: each Model makes its own.

    A subclass defines `forward`, and makes any sublayers in `__init__`. To see the mode, it gives `forward`
    a parameter `training`, or reads `self.training`.
    """

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        habits.check_construction(cls, arguments, options)
        return super().__new__(cls)

    @abstractmethod
    def forward(self, *inputs: Any, **options: Any) -> Any:
        """The layer's output for traced values, which are (batch, *space, channels)."""

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if (builder := current_builder()) is None:
            return self.forward(*inputs, **options)
        given = options.pop("training", None)
        position = self._training_position()
        if position is not None and position < len(inputs):
            given, position = inputs[int(position)], None
        elif given and position is None and not builder.is_training():
            raise TraceError(
                f"{type(self).__name__} trains when its model does, so it cannot be given training=True; "
                "for noise in evaluation too, use st.random"
            )

        def forward() -> Any:
            if position is not None:
                options["training"] = builder.is_training() if given is None else given
            return self.forward(*inputs, **options)

        return builder.enter(self, self.members(), forward, held=given is False)

    def _training_position(self) -> float | None:
        return training_position(self.forward)

    if not TYPE_CHECKING:  # a type checker would take every name for an attribute

        def __getattr__(self, name: str) -> Any:
            """`training` is no property, so that a layer may have an attribute of its own by that name."""
            if name == "training" and (builder := current_builder()) is not None:
                return builder.is_training()
            raise habits.missing_member(self, name)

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


def training_position(function: Callable[..., Any]) -> float | None:
    """Where a call would pass the function's `training`: infinite if only by name, and None if nowhere."""
    if inspect.ismethod(function):
        position = _training_position(function.__func__)
        return None if position is None else position - 1
    return _training_position.__wrapped__(function)  # uncached, so as not to keep a closure alive


@lru_cache(maxsize=256)
def _training_position(function: Callable[..., Any]) -> float | None:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a built-in function may have no signature
        return None
    if "training" not in parameters:
        return None
    if parameters["training"].kind is inspect.Parameter.KEYWORD_ONLY:
        return math.inf
    return list(parameters).index("training")


def _nested(suffix: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{suffix}[{key}]", item)
    else:
        yield suffix, value
