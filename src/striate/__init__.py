"""Striate builds, trains, explains and runs convolutional networks on signals, images and video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from striate.api import *  # noqa: F403

__version__ = "0.1.0"

_PACKAGES = ("data", "explain", "interop", "nn", "zoo")
# Names load on first use, so that `striate --help` need not wait for NumPy or LLVM.
_HOMES = {
    "errors": "ShapeError StriateError TraceError",
    "graph": "Variable grad",
    "program": "compile profile set_device set_threads",
    "functional": "",
    "nn": "Model load_state save_state",
    "optim": "SGD Adam AdamW one_cycle",
    "data": "batches",
    "interop": "from_onnx",
    "training": "Classifier pretrained",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"striate.{name}")
    home = next((home for home, names in _HOMES.items() if name in names.split()), "functional")
    if name.startswith("_") or not hasattr(import_module(f"striate.{home}"), name):
        raise AttributeError(f"module 'striate' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"striate.{home}"), name)
    return globals()[name]
