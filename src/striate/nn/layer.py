"""The base of all layers."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from striate.errors import ShapeError, StriateError, TraceError
from striate.functional.options import whole_number
from striate.graph import FLOAT, Variable, describe, is_open
from striate.nn import habits
from striate.nn.building import current_builder
from striate.nn.initializers import Initializer, he_uniform


class Layer(ABC):
    """The base class of layers. A layer describes a computation, and each `Model` makes weights for it.

    A subclass makes any sublayers in `__init__`, and defines `forward`, which takes and returns traced
    values. To know whether the model is training, it gives `forward` a parameter `training`, or reads
    `self.training`::

        class Scale(nn.Layer):
            def forward(self, x):
                return x * self.parameter("gain", x.shape[-1], init=1.0)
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
        parameter = _training_parameter(self._code())
        is_positional = parameter.is_among(inputs)
        given = inputs[parameter.position] if is_positional else options.pop("training", None)
        if given and not (parameter.is_named or parameter.takes_any or builder.is_training()):
            raise TraceError(
                f"{type(self).__name__} trains when its model does, so it cannot be given training=True; "
                "for noise in evaluation too, use st.random"
            )

        def forward() -> Any:
            if not is_positional and (parameter.is_named or (parameter.takes_any and given is not None)):
                options["training"] = builder.is_training() if given is None else given
            return self.forward(*inputs, **options)

        return builder.enter(self, self.members(), forward, in_evaluation=given is False)

    def _code(self) -> Callable[..., Any]:
        """The function that gets a call's arguments."""
        return self.forward

    if not TYPE_CHECKING:  # a type checker would take every name for an attribute

        def __getattr__(self, name: str) -> Any:
            """`training` is no property, so that a layer may have an attribute of its own by that name."""
            if name == "training" and (builder := current_builder()) is not None:
                return builder.is_training()
            raise habits.missing_member(self, name)

        def __setattr__(self, name: str, value: Any) -> None:
            habits.check_assignment(self, name)
            super().__setattr__(name, value)

    def parameter(
        self,
        name: str,
        shape: int | Iterable[int],
        *,
        init: Initializer = he_uniform,
        trainable: bool = True,
        dtype: str = FLOAT,
    ) -> Variable:
        """This layer's variable of that name, which is made on first use. Call it in `forward`.

        Args:
            shape: It may depend on the input's shape, but not on its batch size.
            init: The first value: a number, an array, or a function of the shape and a NumPy random
                generator.
            trainable: Whether optimisers update it. Pass False for a buffer, such as a running statistic.
            dtype: "float32", or "int64" for a counter.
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
        """The objects that this layer holds, each after the suffix of its path, such as ".body"."""
        for name, value in vars(self).items():
            yield from _nested(f".{name}", value)


class _TrainingParameter(NamedTuple):
    """How a function takes `training`."""

    is_named: bool = False
    takes_any: bool = False  # as **options
    position: int = -1  # if it can be passed without its name

    def is_among(self, inputs: Sized) -> bool:
        return 0 <= self.position < len(inputs)


def _training_parameter(function: Callable[..., Any]) -> _TrainingParameter:
    if not inspect.ismethod(function):
        return _read_signature(function)
    parameter = _read_method(function.__func__)
    return parameter._replace(position=parameter.position - 1)  # for `self`


def _read_signature(function: Callable[..., Any]) -> _TrainingParameter:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a built-in function may have none
        return _TrainingParameter()
    if "training" not in parameters:
        return _TrainingParameter(takes_any=any(x.kind is x.VAR_KEYWORD for x in parameters.values()))
    if parameters["training"].kind is inspect.Parameter.KEYWORD_ONLY:
        return _TrainingParameter(is_named=True)
    return _TrainingParameter(is_named=True, position=list(parameters).index("training"))


_read_method = lru_cache(maxsize=256)(_read_signature)  # a plain function may be a closure, not to be kept


def _nested(suffix: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{suffix}[{key}]", item)
    else:
        yield suffix, value
