"""Pairs the tensors of a PyTorch state dict with the variables of a Model of the same network."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from striate.errors import StriateError
from striate.graph import FLOAT, Array, Elementwise, MatMul, Node, Read, Reshape, Shape, Transpose, Variable
from striate.nn import Model
from striate.nn.tensor_file import FilePath
from striate.ops import BatchNorm, Concatenate, Conv, ConvInputGradient, Dropout, GroupNorm, LayerNorm

_NORM_ROLES = ("weight", "bias", "running_mean", "running_var")
_BATCH_COUNT = "num_batches_tracked"
_NAMES_SHOWN = 5  # in a message


@dataclass(frozen=True)
class Slot:
    """A variable, and how PyTorch lays out its value."""

    variable: Variable
    axes: tuple[int, ...]  # PyTorch's axis for each of the variable's
    rows: Array | None = None  # PyTorch's position for each row, behind a flatten in another order

    @property
    def shape(self) -> Shape:
        """PyTorch's."""
        return tuple(self.variable.shape[self.axes.index(axis)] for axis in range(len(self.axes)))

    def fill(self, tensor: Array) -> None:
        arranged = tensor.transpose(self.axes)
        self.variable.assign(arranged if self.rows is None else arranged[self.rows])

    def tensor(self) -> Array:
        """The inverse of `fill`."""
        values = self.variable.numpy()
        if self.rows is not None:
            values = values[np.argsort(self.rows)]
        return values.transpose(np.argsort(self.axes))


def load_torch_weights(
    model: Model, path: FilePath | Mapping[str, Any], *, order: Iterable[str] | None = None
) -> None:
    """Set every variable of a model from a PyTorch state dict, or from a safetensors file of one.

    Each layer takes the PyTorch module of its own name, or else the one whose tensors have its shapes. The
    axes are rearranged to Striate's order. If anything does not match, nothing changes.

    A safetensors file forgets the order of its tensors. So modules of equal shapes must be numbered alike
    (conv1, conv2), or else `order` must list all the modules, or their tensors' keys, in the order that the
    model uses them.
    """
    if isinstance(path, Mapping):
        tensors, source = arrays_of(path), "the state dict"
    else:
        tensors, source = _read(Path(path)), str(path)
    for key, slot in slots_for(model, tensors, source, order).items():
        slot.fill(tensors[key])


def slots_for(
    model: Model, tensors: dict[str, Array], source: str, order: Iterable[str] | None = None
) -> dict[str, Slot]:
    """The slot for each key of a state dict."""
    try:
        if order is None and model.network.script is None and tensors.keys() & model.variables.keys():
            return _by_own_names(model, tensors)
        return _by_modules(model, tensors, order)
    except StriateError as error:
        raise StriateError(f"{source} does not match the model: {error}") from None


def own_axes(name: str, ndim: int, kinds: Mapping[str, str]) -> tuple[int, ...]:
    """PyTorch's axis for each of a converted module's variable, given the kinds of the layers."""
    layer, _, role = name.rpartition(".")
    if role == "weight" and ndim > 1 and kinds.get(layer) in ("Conv", "ConvTranspose", "Dense"):
        return weight_axes(ndim)
    return tuple(range(ndim))


def weight_axes(ndim: int) -> tuple[int, ...]:
    """Takes PyTorch's (outputs, inputs, *window) to our (*window, inputs, outputs)."""
    return (*range(2, ndim), 1, 0)


def _by_own_names(model: Model, tensors: dict[str, Array]) -> dict[str, Slot]:
    """For a model that was converted from a module."""
    layers = {**model.layers, **model.network.in_mode(training=True).layers}
    kinds = {path: tap.kind for path, tap in layers.items()}
    slots = {
        name: Slot(variable, own_axes(name, variable.ndim, kinds))
        for name, variable in model.variables.items()
        if variable.dtype == FLOAT or name in tensors
    }
    if missing := [name for name in slots if name not in tensors]:
        raise StriateError(f"it has no tensor {_listed(missing)}")
    for name, slot in slots.items():
        if slot.shape != tensors[name].shape:
            raise StriateError(f"{name!r} must be {slot.shape}, but is {tensors[name].shape}")

    def is_tied(key: str) -> bool:
        return any(np.array_equal(tensors[key], tensors[name]) for name in slots)

    if spare := [key for key in tensors if key not in slots and not is_tied(key)]:
        raise StriateError(f"the model has no variable for {_listed(spare)}")
    return slots


def _by_modules(model: Model, tensors: dict[str, Array], order: Iterable[str] | None) -> dict[str, Slot]:
    modules: dict[str, dict[str, Array]] = {}
    for key, tensor in tensors.items():
        module, _, role = key.rpartition(".")
        modules.setdefault(module, {})[role] = tensor
    layers = _layers(model)
    names = _match(layers, modules) if order is None else _in_order(layers, modules, order)
    for layer, name in names.items():
        _require_same(layer, layers[layer], name, modules[name])
    if spare := [name for name in modules if name not in names.values()]:
        raise StriateError(f"the model has no layer for {_listed(spare)}")
    return {
        f"{name}.{role}".removeprefix("."): slot
        for layer, name in names.items()
        for role, slot in layers[layer].items()
    }


def arrays_of(state: Mapping[str, Any]) -> dict[str, Array]:
    """PyTorch's tensors or NumPy's arrays, without batch norm's counts, which Striate does not keep."""
    arrays = {}
    for key, value in state.items():
        if hasattr(value, "detach"):  # NumPy has no bfloat16
            value = (value.float() if value.is_floating_point() else value).detach().cpu().numpy()
        if not isinstance(value, np.ndarray):
            raise StriateError(f"a state dict holds tensors, but {key!r} is a {type(value).__name__}")
        if not key.endswith(_BATCH_COUNT):
            arrays[key] = value
    return arrays


def _read(path: Path) -> dict[str, Array]:
    if not path.is_file():
        raise StriateError(f"No such file: {path}")
    try:
        with safe_open(path, "numpy") as file:
            keys = [key for key in file.offset_keys() if not key.endswith(_BATCH_COUNT)]
            for key in keys:
                if (dtype := file.get_slice(key).get_dtype()) not in ("F16", "F32", "F64", "I64", "BOOL"):
                    raise StriateError(
                        f"{key!r} in {path} is {dtype}; call .float() on the network, and save again"
                    )
            return {key: file.get_tensor(key) for key in keys}
    except SafetensorError as error:
        raise StriateError(
            f"{path} is not a safetensors file, or is cut off ({error}); "
            "write one with safetensors.torch.save_file(net.state_dict(), path)"
        ) from None


def _layers(model: Model) -> dict[str, dict[str, Slot]]:
    """Each layer's slots by PyTorch's name for them. How the graph uses a variable tells its layout."""
    orders = _feature_orders(model.graph.nodes)
    found: dict[Variable, tuple[str | None, Slot]] = {}
    for node in model.graph.nodes:
        for position, x in enumerate(node.inputs):
            if isinstance(x.op, Read) and x.dtype == FLOAT:
                role, axes, rows = None, tuple(range(x.ndim)), orders.get(node)
                if isinstance(node.op, Conv | ConvInputGradient) and position == 1:
                    role, axes = "weight", weight_axes(x.ndim)
                elif isinstance(node.op, MatMul) and position == 1:
                    role, axes, rows = "weight", (1, 0), orders.get(node.inputs[0])
                elif isinstance(node.op, BatchNorm | GroupNorm | LayerNorm) and position:
                    role = _NORM_ROLES[position - 1]
                rows = rows if rows is not None and x.shape[:1] == rows.shape else None
                found.setdefault(x.op.variable, (role, Slot(x.op.variable, axes, rows)))

    layers: dict[str, dict[str, Slot]] = defaultdict(dict)
    for path, variable in model.variables.items():
        if variable.dtype == FLOAT:
            layer, _, own_name = path.rpartition(".")
            role, slot = found.get(variable, (None, Slot(variable, tuple(range(variable.ndim)))))
            if role is None or role in layers[layer]:
                role = own_name
            layers[layer][role] = slot
    return dict(layers)


def _feature_orders(nodes: Iterable[Node]) -> dict[Node, Array]:
    """For each vector flattened channels last, where PyTorch's flatten puts each of its features."""
    orders: dict[Node, Array] = {}
    for node in nodes:
        if isinstance(node.op, Reshape):
            (x,) = node.inputs
            is_flatten = node.ndim == 2 and _is_map(x) and node.shape[0] == x.shape[0]
            if is_flatten and not isinstance(x.op, Transpose):  # which would have put the channels first
                orders[node] = np.arange(node.shape[1]).reshape(x.shape[-1], -1).T.ravel()
        elif isinstance(node.op, Concatenate) and node.ndim == 2:
            parts = zip(node.inputs, node.op.starts(node), strict=True)
            orders[node] = np.concatenate([orders.get(x, np.arange(x.shape[1])) + at for x, (_, at) in parts])
        elif isinstance(node.op, Elementwise | Dropout | BatchNorm):
            for x in filter(orders.__contains__, node.inputs):
                orders[node] = orders[x]
        if not isinstance(node.op, Transpose | Reshape) and any(map(_is_unflattened, node.inputs)):
            raise StriateError(
                f"the input of {node.path} is a vector reshaped to (*space, channels), where PyTorch's "
                "would be (channels, *space); reshape it as PyTorch does, and then transpose it"
            )
    return orders


def _is_map(x: Node) -> bool:
    return x.ndim > 2 and x.shape[-1] > 1 and math.prod(x.shape[1:-1]) > 1


def _is_unflattened(x: Node) -> bool:
    return (
        isinstance(x.op, Reshape) and _is_map(x) and x.inputs[0].shape == (x.shape[0], x.size // x.shape[0])
    )


def _in_order(
    layers: dict[str, dict[str, Slot]], modules: dict[str, dict[str, Array]], order: Iterable[str]
) -> dict[str, str]:
    def module_of(entry: str) -> str:
        module, _, role = entry.rpartition(".")
        return module if role in (*modules.get(module, ()), _BATCH_COUNT) else entry

    names = list(dict.fromkeys(map(module_of, order)))
    if missing := [name for name in names if name not in modules]:
        raise StriateError(f"it has no tensors for {_listed(missing)}")
    if len(names) != len(layers):
        raise StriateError(f"the order names {len(names)} modules, but {len(layers)} layers have weights")
    return dict(zip(layers, names, strict=True))


def _match(layers: dict[str, dict[str, Slot]], modules: dict[str, dict[str, Array]]) -> dict[str, str]:
    """Each layer's module: that of its own name, or else the next of its shapes, unless that is a guess."""
    namesakes = {layer: re.sub(r"\[(\w+)\]", r".\1", layer).partition(".")[2] for layer in layers}
    if set(namesakes.values()) == modules.keys():
        return namesakes

    alike: dict[str, list[str]] = defaultdict(list)
    for name in sorted(modules, key=_numbers):
        alike[_shapes(modules[name])].append(name)
    names, guesses = {}, {}
    for layer, slots in layers.items():
        if not (candidates := alike[_shapes(slots)]):
            raise StriateError(f"no module is left for {layer}, which needs {_shapes(slots)}")
        if len(candidates) > 1:
            guesses[layer] = list(candidates)
        names[layer] = candidates.pop(0)
    for layer, candidates in guesses.items():
        series = [name for name in names.values() if _unnumbered(name) == _unnumbered(candidates[0])]
        if len(set(map(_unnumbered, candidates))) > 1 or series != sorted(series, key=_numbers):
            raise StriateError(
                f"{layer} could take any of {_listed(candidates)}; pass order=, a list of the modules in the "
                "order that the model uses them"
            )
    return names


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _require_same(layer: str, slots: dict[str, Slot], name: str, tensors: dict[str, Array]) -> None:
    if missing := [f"{name}.{role}" for role in slots if role not in tensors]:
        raise StriateError(f"it has no tensor {_listed(missing)}, which {layer} needs")
    if _shapes(slots) != _shapes(tensors):
        raise StriateError(f"{layer} needs {_shapes(slots)}, but {name!r} has {_shapes(tensors)}")


def _shapes(module: dict[str, Slot] | dict[str, Array]) -> str:
    return ", ".join(f"{role!r} {module[role].shape}" for role in sorted(module))


def _listed(names: list[str]) -> str:
    shown, others = ", ".join(map(repr, names[:_NAMES_SHOWN])), len(names) - _NAMES_SHOWN
    return f"{shown} and {others} more" if others > 0 else shown
