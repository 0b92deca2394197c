"""What every task's scores share: the `Scores` base, intervals, and curves."""

from striate.tasks.metrics.scores import Metric, Scores, mean_of_known, ratio

__all__ = ["Metric", "Scores", "mean_of_known", "ratio"]
