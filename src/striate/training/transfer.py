"""Putting a trained network to a new task: a new head, trained on features that are computed once."""

from dataclasses import dataclass

import numpy as np

from striate import nn, tasks
from striate.errors import StriateError
from striate.graph import Array
from striate.predictor import Predictor

_LEAST_DEVIATION = 0.1  # of the mean one: a feature that is nearly constant must not become loud


def backbone(model: nn.Model) -> nn.Model:
    """All of the model before its last dense layer. It shares the model's variables."""
    previous = None
    for path, (kind, output) in model.layers.items():
        if kind == "Dense" and output is model.graph.outputs[0] and previous is not None:
            body = model.until(previous)
            head = [x.shape for x in model.after(previous).weights]
            if head == [body.output_shape + model.output_shape, model.output_shape]:
                return body
        previous = path
    raise StriateError("the network cannot be given a new head: it does not end in a Dense with a bias")


def with_head(trained: Predictor, task: tasks.Task) -> nn.Model:
    """A copy with the outputs that `task` needs. If it knows them all, its head keeps its weights."""
    known = task.positions_in(trained.task)
    if np.array_equal(known, np.arange(len(trained.task.names))):
        return trained.model.copy()
    body = backbone(trained.model)
    model = nn.Model(nn.Sequential(backbone=body, head=nn.Dense(len(known))), body.input_shape)
    for new, old in zip(model.weights[-2:], trained.model.weights[-2:], strict=True):
        new.assign(old.storage[..., known] if known.min() >= 0 else np.zeros(new.shape))
    return model


@dataclass(frozen=True, eq=False)
class Probe:
    """A model's last dense layer on its own, taking standardised features.

    Backbones' features differ in scale by orders of magnitude; standardised, one rate suits them all.
    """

    head: nn.Model
    mean: Array
    deviation: Array

    @classmethod
    def of(cls, model: nn.Model, features: Array, *, is_solved: bool = False) -> "Probe":
        mean, deviation = features.mean(0), features.std(0)
        deviation += _LEAST_DEVIATION * deviation.mean() or 1
        if is_solved:  # under a ridge penalty, halfway to standardised does better than either end
            deviation = np.sqrt(deviation * deviation.mean())
        head = nn.Model(nn.Dense(model.output_shape[0]), mean.shape)
        weight, bias = (x.numpy() for x in model.weights[-2:])
        head.weights[0].assign(weight * deviation[:, None])
        head.weights[1].assign(bias + (mean[:, None] * weight).sum(0))
        return cls(head, mean, deviation)

    def standardised(self, features: Array) -> Array:
        return (features - self.mean) / self.deviation

    def write_into(self, model: nn.Model) -> None:
        """Fold the standardisation into the head's weights, and give those to the model."""
        weight = self.head.weights[0].numpy() / self.deviation[:, None]
        model.weights[-2].assign(weight)
        model.weights[-1].assign(self.head.weights[1].numpy() - (self.mean[:, None] * weight).sum(0))
