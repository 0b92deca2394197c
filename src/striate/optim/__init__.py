"""Optimisers and rate schedules. Updates are ordinary ops, so they compile into the step that makes them."""

from striate.optim.averaging import WeightAverage
from striate.optim.muon import Muon
from striate.optim.optimizer import Optimizer, Rate
from striate.optim.rules import SGD, Adam, AdamW
from striate.optim.schedules import one_cycle

__all__ = ["SGD", "Adam", "AdamW", "Muon", "Optimizer", "Rate", "WeightAverage", "one_cycle"]
