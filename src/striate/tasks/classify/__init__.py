"""One label a sample."""

from striate.tasks.classify.task import Classify

__all__ = ["Classify"]
