"""PyTorch's modules, to and from a Model. PyTorch is imported only when one is handed over."""

from collections.abc import Iterable
from typing import Any

from striate.errors import StriateError
from striate.interop.state_dict import arrays_of, slots_for
from striate.nn import Model
from striate.nn.habits import is_torch_module


def from_torch(module: Any, example: Any) -> Model:
    """Convert a `torch.nn.Module` to a `Model`, which takes and returns arrays in the module's own layout.

    `example` is an input batch, or a tuple of them, of which only the shapes and dtypes matter. The model
    takes any batch size. Its variables are copies, named by the keys of the module's state dict. The module
    is left as it is.
    """
    _require_module(module)
    from striate.interop.torch.conversion import convert

    return convert(module, example)


def to_torch(model: Model, module: Any, *, order: Iterable[str] | None = None) -> None:
    """Copy a model's weights and running statistics into a `torch.nn.Module` of the same network.

    The model may come from `from_torch`. Or it may be written in `striate.nn`, and is then matched as in
    `load_torch_weights`, which explains `order`. If anything does not match, nothing is copied.
    """
    _require_module(module)
    if not isinstance(model, Model):
        raise StriateError(f"expected a Model, such as an estimator's model_, not a {type(model).__name__}")
    state = getattr(module, "_orig_mod", module).state_dict()  # its tensors share the module's memory
    for key, slot in slots_for(model, arrays_of(state), type(module).__name__, order).items():
        state[key].copy_(state[key].new_tensor(slot.tensor()))


def _require_module(module: object) -> None:
    if not is_torch_module(module):
        raise StriateError(f"expected a torch.nn.Module, not a {type(module).__name__}")
