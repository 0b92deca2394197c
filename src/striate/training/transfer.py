"""Putting a trained network to a new task: a new head, trained on features that are computed once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from striate import data, nn, tasks
from striate.errors import StriateError
from striate.graph import Array
from striate.inference import Inference
from striate.predictor import Predictor
from striate.training.part import Part, Round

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


@dataclass(frozen=True, eq=False)
class FrozenFeatures:
    """The backbone's output for every sample. All rounds share it, and so does the final scoring."""

    of_loaded: dict[data.Loaded, Array]

    @classmethod
    def of(
        cls,
        model: nn.Model,
        preprocessing: data.Preprocessing,
        parts: Iterable[Part],
        count: Callable[[int], None],
    ) -> "FrozenFeatures":
        """`count` hears how many samples each batch has added."""
        body, features = Inference(backbone(model), preprocessing), {}
        for part in parts:
            rows = np.arange(len(part.loaded))
            features[part.loaded] = body.shared(part.samples, rows, count)
        return cls(features)

    def probe(self, model: nn.Model, current: Round, *, is_solved: bool) -> tuple[Probe, Round]:
        """The model's head, and the round with standardised features in place of its samples."""
        training, validation = current.training, current.validation
        probe = Probe.of(model, self.of_loaded[training.loaded][training.rows], is_solved=is_solved)

        def as_features(part: Part) -> Part:
            return replace(part, samples=probe.standardised(self.of_loaded[part.loaded]))

        validation = as_features(validation) if validation else None
        return probe, Round(current.title, as_features(training), validation)

    def outputs(self, model: nn.Model, part: Part, rows: Array) -> Array:
        weight, bias = (x.storage for x in model.weights[-2:])
        return np.einsum("nf,fk->nk", self.of_loaded[part.loaded][rows], weight) + bias
