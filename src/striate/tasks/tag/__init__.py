"""Any number of labels a sample."""

from striate.tasks.tag.task import Tag

__all__ = ["Tag"]
