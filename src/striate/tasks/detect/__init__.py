"""A box around each object, with its class."""

from striate.tasks.detect.task import Detect

__all__ = ["Detect"]
