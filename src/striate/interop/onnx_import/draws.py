"""Random operators. They draw from `st.random`, whatever seed the file gives them."""

from striate import random
from striate.errors import StriateError
from striate.graph import FLOAT, Node, Shape, as_node, cast
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, floats, rule
from striate.interop.onnx_import.file import dtype_of
from striate.ops import Dropout


def _shape(call: Call, like: Tensor | None) -> Shape:
    if dtype_of(call.option("dtype", 1)) != FLOAT:
        raise StriateError("it draws only floats")
    limits.check_tensor(shape := tuple(call.option("shape")) if like is None else like.shape)
    return shape


@rule("RandomUniform", "RandomUniformLike")
def _uniform(call: Call, like: Tensor | None = None) -> Node:
    return random.uniform(_shape(call, like), low=call.number("low", 0.0), high=call.number("high", 1.0))


@rule("RandomNormal", "RandomNormalLike")
def _normal(call: Call, like: Tensor | None = None) -> Node:
    return random.normal(_shape(call, like), mean=call.number("mean", 0.0), std=call.number("scale", 1.0))


@rule("Bernoulli")
def _bernoulli(call: Call, p: Tensor) -> Node:
    target = call.option("dtype", None)
    return cast(random.bernoulli(as_node(p)), FLOAT if target is None else dtype_of(target))


@rule("Dropout")
def _dropout(call: Call, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> Node:
    """The Model's own mode decides whether cells drop, as for any dropout layer."""
    name = f"{call.operator.name}.counter"
    counter = call.store.variable(name, len(call.store.variables) << 32)  # far from every other layer's
    call.store.variables[name] = counter
    return Dropout(float(call.option("ratio", 0.5, ratio)))(floats(x), counter.traced())
