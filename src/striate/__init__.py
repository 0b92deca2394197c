"""Striate builds, trains, explains and runs convolutional networks on signals, images and video."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Names load on first use, so that `striate --help` need not wait for NumPy or LLVM. Type checkers read the
# imports instead, and a test keeps the two in step.
_HOMES = {
    "data": ("batches",),
    "errors": ("ShapeError", "StriateError", "TraceError"),
    "estimators": (
        "AnomalyDetector",
        "Classifier",
        "Detector",
        "Regressor",
        "Segmenter",
        "Tagger",
        "load",
        "pretrained",
    ),
    "graph": ("Variable", "grad"),
    "interop": ("from_onnx", "from_torch"),
    "nn": ("Model", "load_state", "save_state"),
    "optim": ("SGD", "Adam", "AdamW", "Muon", "WeightAverage", "one_cycle"),
    "program": ("cluster", "compile", "print", "profile", "set_device", "set_precision", "set_threads"),
}

if TYPE_CHECKING:
    from striate import augment as augment
    from striate import data as data
    from striate import explain as explain
    from striate import interop as interop
    from striate import nn as nn
    from striate import random as random
    from striate import zoo as zoo
    from striate.data import batches as batches
    from striate.errors import ShapeError as ShapeError
    from striate.errors import StriateError as StriateError
    from striate.errors import TraceError as TraceError
    from striate.estimators import AnomalyDetector as AnomalyDetector
    from striate.estimators import Classifier as Classifier
    from striate.estimators import Detector as Detector
    from striate.estimators import Regressor as Regressor
    from striate.estimators import Segmenter as Segmenter
    from striate.estimators import Tagger as Tagger
    from striate.estimators import load as load
    from striate.estimators import pretrained as pretrained
    from striate.functional import *  # noqa: F403
    from striate.graph import Variable as Variable
    from striate.graph import grad as grad
    from striate.interop import from_onnx as from_onnx
    from striate.interop import from_torch as from_torch
    from striate.nn import Model as Model
    from striate.nn import load_state as load_state
    from striate.nn import save_state as save_state
    from striate.optim import SGD as SGD
    from striate.optim import Adam as Adam
    from striate.optim import AdamW as AdamW
    from striate.optim import Muon as Muon
    from striate.optim import WeightAverage as WeightAverage
    from striate.optim import one_cycle as one_cycle
    from striate.program import cluster as cluster
    from striate.program import compile as compile
    from striate.program import print as print
    from striate.program import profile as profile
    from striate.program import set_device as set_device
    from striate.program import set_precision as set_precision
    from striate.program import set_threads as set_threads
else:

    def __getattr__(name: str) -> object:
        if name.isidentifier() and not name.startswith("_"):
            if find_spec(f"striate.{name}"):
                return import_module(f"striate.{name}")
            home = next((home for home, names in _HOMES.items() if name in names), "functional")
            if home != "functional" or name in import_module("striate.functional").__all__:
                return globals().setdefault(name, getattr(import_module(f"striate.{home}"), name))
            habits = import_module("striate.graph.habits")
            raise habits.missing("module 'striate'", name, habits.OF_THE_PACKAGE)
        raise AttributeError(f"module 'striate' has no attribute {name!r}")

    def __dir__() -> list[str]:
        functions = import_module("striate.functional").__all__
        packages = ("augment", "data", "explain", "interop", "nn", "random", "zoo")
        return [*packages, *functions, *(name for names in _HOMES.values() for name in names), "__version__"]
