"""What a trial leaves for the final scoring. It lives in variables, so that a checkpoint holds it."""

import numpy as np

from striate.graph import Array, Shape, Variable
from striate.inference import Inference
from striate.training.part import Part
from striate.training.plan import Plan


class Trial:
    """Its outputs for the samples that it held out."""

    def __init__(self, plan: Plan, held_out: Part, output_shape: Shape) -> None:
        self.held_out = held_out
        self.variables = [Variable(np.zeros((len(held_out), *output_shape), np.float32))]

    def keep(self, inference: Inference, validation: Part) -> None:
        self.variables[0].assign(inference.shared(validation.samples, validation.rows))

    def outputs(self) -> Array:
        return self.variables[0].numpy()


class LazyTrial(Trial):
    """Its weights, where outputs are as large as the samples and are computed only when they are needed."""

    def __init__(self, plan: Plan, held_out: Part, output_shape: Shape) -> None:
        self.held_out = held_out
        self._inference = plan.task.inference(plan.new_model(), plan.preprocessing)
        self.variables = list(self._inference.model.variables.values())

    def keep(self, inference: Inference, validation: Part) -> None:
        for own, trained in zip(self.variables, inference.model.variables.values(), strict=True):
            own.assign(trained.storage)

    def outputs(self) -> Array:
        return self._inference(self.held_out.samples, self.held_out.rows)
