"""Faults, found from good samples alone, after PatchCore (Roth and others, 2022)."""

from striate.tasks.anomaly.task import Anomaly

__all__ = ["Anomaly"]
