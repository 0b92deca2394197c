"""How near the answered numbers are to the true ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from striate.graph import Array
from striate.report.blocks import Table
from striate.tasks.metrics import Metric, Scores, intervals, mean_of_known, ratio
from striate.tasks.metrics.intervals import Interval
from striate.text import decimal, number


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberScores(Scores):
    """`truth` and `predicted` are (samples, columns), in the user's units.

    `rmse`, `r2`, `mae` and `bias` have one figure a column. `metrics` holds their means over the columns.
    """

    METRICS: ClassVar = {
        "rmse": Metric("RMSE", number, "The typical error, in the data's own units"),
        "r2": Metric("R²", decimal, "The fraction of the variance that is explained"),
    }
    BASELINE = "always answering the mean"

    @classmethod
    def of(cls, columns: Sequence[Any], truth: Array, predicted: Array, groups: Array | None = None) -> Self:
        return cls(
            names=list(columns), truth=truth.astype(float), predicted=predicted.astype(float), groups=groups
        )

    @property
    def columns(self) -> list[Any]:
        return self.names

    @cached_property
    def residuals(self) -> Array:
        """Predicted less true."""
        return self.predicted - self.truth

    @property
    def rmse(self) -> Array:
        return _rmse(self.residuals)

    @property
    def r2(self) -> Array:
        """NaN for a column whose true values are all alike."""
        return _r2(self.residuals, self.truth)

    @property
    def mae(self) -> Array:
        return abs(self.residuals).mean(0)

    @property
    def bias(self) -> Array:
        return self.residuals.mean(0)

    def measure(self, rows: Array | slice) -> dict[str, float]:
        residuals = self.residuals[rows]
        return {"rmse": float(_rmse(residuals).mean()), "r2": mean_of_known(_r2(residuals, self.truth[rows]))}

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        least, most = intervals.of_error(1 - self.metrics["r2"], 1 - self.replicates["r2"])
        return {
            "rmse": intervals.of_error(self.metrics["rmse"], self.replicates["rmse"]),
            "r2": (1 - most, 1 - least),
        }

    @property
    def baselines(self) -> dict[str, float]:
        return {"rmse": float(self.truth.std(0).mean()), "r2": 0.0}

    def table(self) -> Table:
        figures = zip(self.names, self.rmse, self.truth.std(0), self.r2, self.mae, self.bias, strict=True)
        rows = [
            (name, number(rmse), number(baseline), decimal(r2), number(mae), number(bias))
            for name, rmse, baseline, r2, mae, bias in figures
        ]
        return Table(["column", "RMSE", "baseline", "R²", "mean absolute error", "bias"], rows)

    def details(self) -> dict[str, Any]:
        figures = {name: getattr(self, name).tolist() for name in ("rmse", "r2", "mae", "bias")}
        return {"columns": self.names, "by_column": figures | {"baseline": self.truth.std(0).tolist()}}


def _rmse(residuals: Array) -> Array:
    return np.sqrt(np.square(residuals).mean(0))


def _r2(residuals: Array, truth: Array) -> Array:
    variance = np.where(np.ptp(truth, axis=0) > 0, truth.var(0), 0)  # rounding gives equal values a little
    return 1 - ratio(np.square(residuals).mean(0), variance)
