"""How well faulty samples were told from good ones, and with masks, faulty pixels from the rest."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from striate import data
from striate.graph import Array
from striate.report.blocks import Table
from striate.tasks.anomaly import pixels
from striate.tasks.metrics import Metric, Scores, curves, intervals
from striate.tasks.metrics.intervals import Interval
from striate.tasks.metrics.thresholds import PASSED
from striate.text import decimal, percent

_METRICS = {
    "auroc": Metric("AUROC", decimal, "The chance that a faulty sample scores above a good one"),
    "recall": Metric("faults found", percent, "How many faulty samples raise an alarm"),
    "false_alarm_rate": Metric("false alarms", percent, "How many good samples raise an alarm"),
    "pixel_auroc": Metric("pixel AUROC", decimal, "The chance that a fault's pixel scores above any other"),
}
_BY_CHANCE = {"auroc": 0.5, "recall": 1 - PASSED, "false_alarm_rate": 1 - PASSED, "pixel_auroc": 0.5}


class Target(NamedTuple):
    name: str
    is_faulty: bool
    masks: tuple[Any, ...]


def peaks(maps: Any) -> Any:
    """Each sample's score, for an array or a traced value."""
    return maps.max(tuple(range(1, maps.ndim)))


@dataclass(frozen=True, eq=False, kw_only=True)
class AnomalyScores(Scores):
    """`truth` and `predicted` say whether each sample is faulty, and whether it raised an alarm."""

    BASELINE = "raising one alarm in twenty at random"

    kinds: Array  # each sample's label
    maps: Array  # in units of the threshold
    masks: Array  # a tuple of files or arrays for each sample

    @classmethod
    def of(cls, targets: Array, maps: Array, groups: Array | None = None) -> Self:
        kinds, truth, masks = zip(*targets, strict=True)
        return cls(
            names=["score"],
            truth=np.array(truth),
            predicted=peaks(maps) > 1,
            groups=groups,
            kinds=np.array(kinds),
            maps=maps,
            masks=data.objects(masks),
        )

    @cached_property
    def METRICS(self) -> dict[str, Metric]:  # type: ignore[override]
        """Only those that these samples can measure."""
        measured = self._measure_all(slice(None))
        return {key: metric for key, metric in _METRICS.items() if not math.isnan(measured[key])}

    @cached_property
    def scores(self) -> Array:
        return np.asarray(peaks(self.maps))

    @cached_property
    def _pixels(self) -> Array | None:
        return pixels.histograms(self.maps, self.truth, self.masks) if any(self.masks) else None

    def measure(self, rows: Array | slice) -> dict[str, float]:
        measured = self._measure_all(rows)
        return {key: measured[key] for key in self.METRICS}

    def _measure_all(self, rows: Array | slice) -> dict[str, float]:
        truth, alarms = self.truth[rows], self.predicted[rows]
        return {
            "auroc": curves.roc_auc(truth, self.scores[rows]),
            "recall": _fraction(alarms[truth]),
            "false_alarm_rate": _fraction(alarms[~truth]),
            "pixel_auroc": math.nan if self._pixels is None else pixels.auroc(self._pixels[rows].sum(0)),
        }

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        faulty, good = int(self.truth.sum()), int((~self.truth).sum())
        # An area is made of pairs, so it is far surer than a fraction of the rarer kind's samples would be.
        trials = {"auroc": faulty * good, "recall": faulty, "false_alarm_rate": good, "pixel_auroc": math.inf}
        units = {
            "auroc": min(faulty, good),
            "recall": faulty,
            "false_alarm_rate": good,
            "pixel_auroc": faulty,
        }
        return {
            key: intervals.of_fraction(
                value, self.replicates[key], samples=trials[key], groups=min(units[key], self.unit_count)
            )
            for key, value in self.metrics.items()
        }

    @property
    def baselines(self) -> dict[str, float]:
        return {key: _BY_CHANCE[key] for key in self.METRICS}

    @cached_property
    def by_kind(self) -> list[dict[str, Any]]:
        """The good first. Each kind of fault has its own AUROC against all good samples."""
        found = []
        for kind in np.unique(self.kinds).tolist():
            own = self.kinds == kind
            compared = own | ~self.truth
            found.append(
                {
                    "kind": kind,
                    "faulty": bool(self.truth[own][0]),
                    "samples": int(own.sum()),
                    "alarms": _fraction(self.predicted[own]),
                    "auroc": curves.roc_auc(self.truth[compared], self.scores[compared]),
                }
            )
        return sorted(found, key=lambda row: row["faulty"])

    def table(self) -> Table:
        rows = [
            (x["kind"], percent(x["alarms"]), decimal(x["auroc"]), f"{x['samples']:,}") for x in self.by_kind
        ]
        return Table(["kind", "alarms", "AUROC", "samples"], rows)

    def details(self) -> dict[str, Any]:
        return {"kinds": self.by_kind}


def _fraction(flags: Array) -> float:
    return float(flags.mean()) if len(flags) else math.nan
