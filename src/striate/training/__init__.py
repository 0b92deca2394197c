"""From raw samples to a trained `Classifier`: recipes, the loop, checkpoints, metrics and the report."""

from striate.training.classifier import Classifier, pretrained
from striate.training.metrics import Scores

__all__ = ["Classifier", "Scores", "pretrained"]
