import numpy as np
import pytest
from sklearn import metrics

from striate.training import Scores


def test_scores_agree_with_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(0, 4, (2, 200))
    scores = Scores.of(range(4), truth, predicted)
    precision, recall, f1, support = metrics.precision_recall_fscore_support(truth, predicted)
    np.testing.assert_array_equal(scores.confusion, metrics.confusion_matrix(truth, predicted))
    np.testing.assert_allclose([scores.precision, scores.recall, scores.f1], [precision, recall, f1])
    assert scores.accuracy == metrics.accuracy_score(truth, predicted)
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert scores.baseline == support.max() / 200


@pytest.mark.parametrize(("right", "count"), [(81, 263), (0, 20), (29, 29)])
def test_the_interval_is_wilsons(right, count):
    from scipy.stats import binomtest

    scores = Scores("ab", np.array([[right, count - right], [0, 0]]))
    assert scores.interval == pytest.approx(
        tuple(binomtest(right, count).proportion_ci(method="wilson")), abs=1e-6
    )


def test_a_class_with_no_samples_is_left_out_of_the_balance():
    scores = Scores.of("abcd", np.array([0, 0, 1]), np.array([0, 2, 1]))
    assert scores.balanced_accuracy == 0.75
    assert scores.rows()[2:] == [("c", "0.0%", "n/a", "0.0%", "0")]
