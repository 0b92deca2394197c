"""The remedies for PyTorch's and Keras's ways of writing layers and using models."""

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NoReturn

from striate.errors import StriateError
from striate.graph import Variable


class ArgumentError(StriateError, TypeError):
    """A layer or a model was given arguments that it does not take."""


_SIZED_FROM_INPUT = "a Model sizes the weights from the input, so leave out the input's channels"
_AFTER_THE_LAYER = "put a layer such as nn.ReLU() after this one"
_KEYWORDS = {
    **dict.fromkeys(("in_channels", "in_features", "num_features", "num_channels"), _SIZED_FROM_INPUT),
    **dict.fromkeys(("normalized_shape", "embed_dim", "input_dim"), _SIZED_FROM_INPUT),
    **dict.fromkeys(("kernel_size", "pool_size"), "write size="),
    **dict.fromkeys(("scale_factor", "upscale_factor"), "write scale="),
    **dict.fromkeys(("negative_slope", "alpha"), "write slope="),
    **dict.fromkeys(("inputs", "outputs"), "write st.Model(layer, input_shape), where a layer has `forward`"),
    **dict.fromkeys(("inplace", "device", "dtype"), "leave it out"),
    "out_channels": "write filters=",
    "out_features": "write units=",
    "strides": "write stride=",
    "dilation_rate": "write dilation=",
    "use_bias": "write bias=",
    "kernel_initializer": "write init=",
    "epsilon": "write eps=",
    "p": "write rate=",
    "num_groups": "write groups=",
    "num_heads": "write heads=",
    "num_embeddings": "write count=",
    "embedding_dim": "write width=",
    "interpolation": "write mode=",
    "activation": _AFTER_THE_LAYER,
    "input_shape": "give it to st.Model(net, input_shape=...)",
    "data_format": "the channels always come last",
    "name": "name a layer where it is held: nn.Sequential(stem=nn.Conv(...))",
}

# By their names in either library, without the number of axes.
_LAYERS = {
    "Conv": "nn.Conv(filters, size)",
    "ConvTranspose": "nn.ConvTranspose(filters, size)",
    "DepthwiseConv": "nn.Conv(filters, size, groups=channels)",
    "Linear": "nn.Dense(units)",
    "Module": "nn.Layer",
    "Parameter": "self.parameter(name, shape) in `forward`",
    "ModuleList": "a list",
    "ModuleDict": "a dict",
    "Identity": "nn.Sequential()",
    "Input": "st.Model(net, input_shape=...)",
    "Activation": "a layer such as nn.ReLU(), or a function such as st.relu",
    "Dropout": "nn.Dropout(rate)",
    "InstanceNorm": "nn.InstanceNorm()",
    "LayerNormalization": "nn.LayerNorm()",
    "UpSampling": "nn.Upsample(scale)",
    "GlobalAveragePooling": "nn.GlobalAvgPool()",
    "GlobalMaxPooling": "nn.GlobalMaxPool()",
    "AdaptiveAvgPool": "nn.AdaptiveAvgPool(size) or nn.GlobalAvgPool()",
    "AdaptiveMaxPool": "nn.AdaptiveMaxPool(size) or nn.GlobalMaxPool()",
    "CrossEntropyLoss": "st.cross_entropy(logits, labels)",
    "BCEWithLogitsLoss": "st.binary_cross_entropy(logits, targets)",
    "MSELoss": "st.mean_squared_error(a, b)",
    "functional": "the functions in st, such as st.relu",
    **dict.fromkeys(("BatchNorm", "BatchNormalization"), "nn.BatchNorm()"),
    **dict.fromkeys(("MaxPool", "MaxPooling"), "nn.MaxPool(size)"),
    **dict.fromkeys(("AvgPool", "AveragePooling"), "nn.AvgPool(size)"),
    **dict.fromkeys(("MultiheadAttention", "MultiHeadAttention"), "nn.Attention(heads)"),
    **dict.fromkeys(("ZeroPad", "ZeroPadding", "ReflectionPad"), "nn.Pad(padding, mode=...)"),
}

_BUILD_FIRST = "a layer holds no weights; build model = st.Model(layer, input_shape=...) and use that"
_OF_LAYERS = {
    **dict.fromkeys(("parameters", "named_parameters", "state_dict", "weight", "weights"), _BUILD_FIRST),
    **dict.fromkeys(("summary", "fit", "compile", "predict", "train", "eval", "to", "save"), _BUILD_FIRST),
    **dict.fromkeys(("add_weight", "register_parameter"), "call self.parameter(name, shape) in `forward`"),
    **dict.fromkeys(("add", "append"), "pass all the layers at once: nn.Sequential(*layers)"),
    "register_buffer": "call self.parameter(name, shape, init=array, trainable=False) in `forward`",
}
_OF_MODELS = {
    **dict.fromkeys(("train", "eval"), "a model keeps no mode; call model(x, training=True) or model(x)"),
    **dict.fromkeys(("to", "cuda", "cpu"), "arrays stay NumPy's; st.set_device chooses the device"),
    **dict.fromkeys(("fit", "compile", "evaluate"), "use st.Classifier, or write a step under @st.compile"),
    **dict.fromkeys(("state_dict", "named_parameters", "get_weights"), "use model.variables"),
    **dict.fromkeys(("save_weights", "load_weights"), "use st.save_state and st.load_state"),
    **dict.fromkeys(("load_state_dict", "set_weights"), "assign to model.variables[path]"),
    **dict.fromkeys(("trainable_variables", "trainable_weights"), "use model.parameters"),
    "requires_grad_": "use model.freeze() or model.freeze(False)",
    "zero_grad": "gradients do not accumulate; call optimizer.minimize(loss) under @st.compile",
    "predict": "call model(x)",
    "register_forward_hook": "use model.activations(x) or model.trace(x)",
}


class Parameters(list[Variable]):
    """A list that answers PyTorch's `model.parameters()` with the remedy."""

    def __call__(self, *_: Any) -> NoReturn:
        raise ArgumentError("model.parameters is a list; leave out the brackets")


@cache
def _signature(cls: type) -> inspect.Signature:
    constructor = inspect.signature(cls.__init__)  # type: ignore[misc]
    return constructor.replace(parameters=list(constructor.parameters.values())[1:])


def check_construction(cls: type, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
    """Refuse the arguments that one of the library's layers does not take. Python reports missing ones."""
    if inspect.isabstract(cls) and hasattr(cls, "call"):
        raise ArgumentError(
            f"{cls.__name__} must name its method `forward`, not `call`, and make its weights there, "
            "with self.parameter(name, shape)"
        )
    if cls.__init__ is object.__init__ and (arguments or options):  # type: ignore[misc]
        raise ArgumentError(f"{cls.__name__}() takes no arguments")
    if not cls.__module__.startswith("striate."):
        return
    signature = _signature(cls)
    try:
        signature.bind_partial(*arguments, **options)
    except TypeError as error:
        parameters = signature.parameters.values()
        positional = [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD]
        named = [f"{x.name}=" for x in parameters if x.kind is x.KEYWORD_ONLY]
        strangers = [key for key in options if key not in signature.parameters]
        remedies = [f"for {key}=, {_KEYWORDS[key]}" for key in strangers if key in _KEYWORDS]
        if len(arguments) + sum(name in options for name in positional) > len(positional) or (
            len(arguments) == len(positional) > 1 and "kernel_size" in options
        ):
            remedies.append(f"{_SIZED_FROM_INPUT}, and give other options by name")
        usage = f"{cls.__name__}({', '.join([*positional, *named])})"
        raise ArgumentError(f"it is {usage}: {'; '.join(remedies) or error}") from None


def check_assignment(layer: object, name: str) -> None:
    """Refuse what would change no model. A custom layer's attributes are followed instead."""
    if name.startswith("_") or not type(layer).__module__.startswith("striate."):
        return
    if name in ("training", "trainable"):
        raise StriateError(f"setting {name} does nothing; use model(x, training=True) and model.freeze()")
    if name in vars(layer):
        raise StriateError(f"{type(layer).__name__}.{name} cannot change; make a new layer, and a new model")


def missing_layer(name: str) -> AttributeError:
    remedy = _LAYERS.get(re.sub(r"[123][dD]", "", name))
    return _missing("module 'striate.nn'", name, remedy and f"use {remedy}")


def missing_member(owner: object, name: str) -> AttributeError:
    remedies = _OF_MODELS if hasattr(type(owner), "variables") else _OF_LAYERS
    return _missing(f"{type(owner).__name__!r} object", name, remedies.get(name))


def _missing(owner: str, name: str, remedy: str | None) -> AttributeError:
    message = f"{owner} has no attribute {name!r}"
    return AttributeError(f"{message}; {remedy}" if remedy else message)


def is_torch_module(value: object) -> bool:
    """It cannot be one unless PyTorch has been imported, so this imports nothing."""
    layers = sys.modules.get("torch.nn")
    return layers is not None and isinstance(value, layers.Module)
