"""What scikit-learn asks of an estimator. It is imported only where it has called, so it is no dependency.

Its checks look for certain words in errors and warnings, which the messages here therefore hold.
"""

import copy
import inspect
import sys
import warnings
from dataclasses import fields
from typing import Any, Self

import numpy as np

from striate.errors import ShapeError, StriateError
from striate.training.options import Options

_ROUTED_METHODS = ("fit", "score")


class NotFitted(StriateError, AttributeError):
    """An AttributeError too, so that `hasattr(classifier, "classes_")` answers no."""


class NotNumbers(StriateError, TypeError):
    """Samples of a type that cannot be taken for numbers."""


def not_fitted(message: str) -> NotFitted:
    """In a program that uses scikit-learn, the error is its `NotFittedError` as well."""
    if exceptions := sys.modules.get("sklearn.exceptions"):
        return type("NotFitted", (NotFitted, exceptions.NotFittedError), {})(message)
    return NotFitted(message)


def warn_of_column(y: Any) -> None:
    exceptions = sys.modules.get("sklearn.exceptions")
    if exceptions and hasattr(y, "shape") and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is read as flat"
        warnings.warn(message, exceptions.DataConversionWarning, stacklevel=3)


def check_samples(X: Any) -> None:
    """Name what is wrong with an array that no network could take."""
    if hasattr(X, "toarray"):
        raise NotNumbers("sparse matrices are not supported; pass X.toarray()")
    if not isinstance(X, np.ndarray):
        return
    if X.dtype.kind == "c":
        raise NotNumbers("Complex data not supported: give the real and imaginary parts as two channels")
    if X.ndim == 1 and X.dtype.kind in "biuf":
        raise ShapeError(
            f"expected samples as (n, *space, channels), but got shape {X.shape}. "
            "Reshape your data: X[None] is one signal, and X[:, None] is one value a sample"
        )
    if X.ndim == 2 and X.shape[1] == 0:
        raise ShapeError(f"the samples have 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if X.ndim == 2 and X.shape[1] > 1 and X.dtype == object:
        try:
            X.astype(np.float32)
        except (TypeError, ValueError) as error:
            raise NotNumbers(f"the samples must be numbers: {error}") from None


def check_width(X: Any, length: int, estimator: str) -> None:
    """Rows of numbers must be as long as the one-channel signals of training. One column is one signal."""
    are_rows = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
    if are_rows and X.shape[1] != length and X.shape != (length, 1):
        raise ShapeError(
            f"X has {X.shape[1]} features, but {estimator} is expecting {length} features as input"
        )


class Conventions(Options):
    """Parameters, tags and metadata routing, without `BaseEstimator`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options as a dict. `deep` is accepted for scikit-learn, and changes nothing."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change options by name, for the next `fit`, and return this estimator."""
        if unknown := params.keys() - self.get_params().keys():
            raise StriateError(
                f"{type(self).__name__} has no option {min(unknown)!r}; it has {', '.join(self.get_params())}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = ((field, repr(getattr(self, field.name))) for field in fields(self))
        changed = [f"{field.name}={value}" for field, value in shown if value != repr(field.default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=True),
            input_tags=InputTags(three_d_array=True),
        )

    def get_metadata_routing(self) -> Any:
        """Return the metadata that `fit` and `score` have asked for. scikit-learn calls this."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):  # `clone` carries over the attribute of this name
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in _ROUTED_METHODS:
            for name in self._metadata_of(method):
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Ask a scikit-learn meta-estimator to pass `groups`, `sample_weight` or `validation_data` to `fit`.

        For example, `set_fit_request(groups=True)`. It needs scikit-learn's metadata routing to be on.
        """
        return self._request("fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask a scikit-learn meta-estimator to pass `sample_weight` to `score`."""
        return self._request("score", requests)

    def _request(self, method: str, requests: dict[str, bool | str | None]) -> Self:
        routing = self.get_metadata_routing()
        for name, alias in requests.items():
            if name not in self._metadata_of(method):
                raise TypeError(f"{type(self).__name__}.{method} takes no {name}")
            getattr(routing, method).add_request(param=name, alias=alias)
        self._metadata_request: Any = routing
        return self

    def _metadata_of(self, method: str) -> list[str]:
        parameters = inspect.signature(getattr(self, method)).parameters
        return [name for name in parameters if name not in ("X", "y")]
