"""What scikit-learn asks of an estimator. It is imported only where it has called, so it is no dependency."""

import sys
from typing import Any

from striate.errors import StriateError


class NotFitted(StriateError, AttributeError):
    """An AttributeError too, so that `hasattr(classifier, "classes_")` answers no."""


def not_fitted(message: str) -> NotFitted:
    """In a program that uses scikit-learn, the error is its `NotFittedError` as well."""
    if exceptions := sys.modules.get("sklearn.exceptions"):
        return type("NotFitted", (NotFitted, exceptions.NotFittedError), {})(message)
    return NotFitted(message)


class Protocol:
    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=True),
            input_tags=InputTags(three_d_array=True),
        )
