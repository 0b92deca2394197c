"""Checkpoints: the variables of models and optimisers, saved and restored to the bit."""

from collections.abc import Mapping
from typing import Any

from striate.errors import StriateError
from striate.graph import Trace, Variable, describe
from striate.nn import tensor_file
from striate.nn.tensor_file import FilePath
from striate.program.draws import default_stream

_RANDOM = "st.random"  # the default generator's state, under a name that is no keyword


def _variables(holders: Mapping[str, Any]) -> dict[str, Variable]:
    found = {}
    for owner, holder in holders.items():
        if isinstance(holder, Variable):
            found[owner] = holder
        elif isinstance(holder, list | tuple):
            found |= _variables({f"{owner}/{position}": item for position, item in enumerate(holder)})
        elif isinstance(getattr(holder, "variables", None), Mapping):
            found |= {f"{owner}/{name}": variable for name, variable in holder.variables.items()}
        else:
            raise StriateError(
                f"{owner} must be a model, an optimiser, a variable or a list of them, not {holder!r}"
            )
    return found


def save_state(path: FilePath, /, *, metadata: Any = None, **holders: Any) -> None:
    """Write a checkpoint, from which training can resume exactly.

    Each keyword names a model, an optimiser, a variable or a list of them, as in
    `save_state(path, model=model, optimizer=optimizer)`. The file holds their variables, the state of
    `st.random`, and any `metadata` that JSON can hold. It does not hold the network; for that, use
    `Model.save`.
    """
    variables = _variables(holders) | {_RANDOM: default_stream.get().state}
    document = {"metadata": metadata, "frozen": [name for name, x in variables.items() if not x.trainable]}
    tensor_file.write(path, "state", document, {name: x.storage for name, x in variables.items()})


def load_state(path: FilePath, /, **holders: Any) -> Any:
    """Restore a checkpoint into the objects named as in `save_state`, and return its metadata.

    The state of `st.random` is restored too. If any variable does not match, nothing changes. What the file
    holds under other names is ignored, so `load_state(path)` only reads the metadata.
    """
    variables = _variables(holders)
    document, arrays = tensor_file.read(path, "state")
    saved = {name: array for name, array in arrays.items() if name.partition("/")[0] in holders}
    if holders and _RANDOM in arrays:  # the first release wrote none
        variables[_RANDOM], saved[_RANDOM] = default_stream.get().state, arrays[_RANDOM]
    for name in [*variables, *saved]:
        there, here = _described(saved.get(name)), _described(variables.get(name))
        if there != here:
            raise StriateError(f"{path} does not match: {name!r} is {there} in the file, and {here} here")
    frozen = document.get("frozen")
    if not isinstance(frozen, list):
        raise StriateError(f"{path} is damaged: it does not say which variables are frozen")
    frozen = set(map(str, frozen))
    for name, variable in variables.items():
        variable.assign(saved[name])
        variable.trainable = name not in frozen
    if variables:
        Trace.invalidate_all()  # an optimiser's trace depends on how long each parameter has been frozen
    return document.get("metadata")


def _described(value: Any) -> str:
    return "missing" if value is None else f"{value.dtype} {describe(value.shape)}"
