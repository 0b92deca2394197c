"""PyTorch's modules, to and from a Model. PyTorch is imported only when one is handed over."""

from collections.abc import Iterable
from typing import Any

from striate.errors import StriateError
from striate.interop.state_dict import arrays_of, slots_for
from striate.nn import Model
from striate.nn.habits import is_torch_module


def from_torch(module: Any, example: Any) -> Model:
    """A Model that takes and returns what the module does, in its layout, for any batch size.

    `example` is a batch, or a tuple of them, of which only the shapes and dtypes matter. The variables are
    copies, under the keys of the module's state dict. The module is left as it is.
    """
    _require_module(module)
    from striate.interop.torch.conversion import convert

    return convert(module, example)


def to_torch(model: Model, module: Any, *, order: Iterable[str] | None = None) -> None:
    """Copy the model's weights and statistics into a module of the same network, or refuse and change none.

    The model may be written in `striate.nn`, and is then matched as `load_torch_weights` matches it.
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
