"""One or more numbers a sample."""

from typing import Any

import numpy as np

from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Regress


class Regressor(Estimator):
    """Predicts one or more numbers for each sample.

    For example::

        regressor = st.Regressor().fit(spectra, fat)
        regressor = st.Regressor(label=["fat", "protein"]).fit("spectra.csv")
        print(regressor.predict(new_spectra))

    `y` has the shape `(samples,)` or `(samples, columns)`, and needs no scaling: predictions come in the same
    units. `Estimator` describes the forms of `X`, and `Options` the constructor's arguments.
    """

    task_type = Regress

    @property
    def columns_(self) -> list[str]:
        """The names of the predicted numbers, in the order of the columns of `predict`."""
        return self.predictor_.task.names

    def predict(self, X: Any) -> Array:
        """Return an array of shape `(samples,)` for one column, or `(samples, columns)` for several."""
        values = super().predict(X)
        return values[:, 0] if len(self.columns_) == 1 else values

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R², averaged over the columns and weighted by any `sample_weight`.

        As in scikit-learn, a constant column scores 1 if it is predicted exactly, and otherwise 0.
        """
        labels, predictions = self._labels_and_predictions(X, y)
        truth = self.predictor_.task.encode(labels)
        errors = np.average((predictions - truth) ** 2, 0, sample_weight)
        variance = np.average((truth - np.average(truth, 0, sample_weight)) ** 2, 0, sample_weight)
        unexplained = np.divide(errors, variance, out=np.sign(errors), where=variance > 0)
        return float(1 - unexplained.mean())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = True
        return tags
