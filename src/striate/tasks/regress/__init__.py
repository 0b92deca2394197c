"""One or more numbers a sample."""

from striate.tasks.regress.task import Regress

__all__ = ["Regress"]
