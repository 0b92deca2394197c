"""Each task's figures, against scikit-learn's and against simulation."""

import json
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn import calibration, metrics

from striate.tasks.classify.scores import ClassScores
from striate.tasks.metrics import Scores, curves, intervals
from striate.tasks.regress.scores import NumberScores
from striate.tasks.tag.scores import TagScores
from striate.text import json_text


def class_answers(count=200, classes=4):
    random = np.random.default_rng(0)
    truth = random.integers(0, classes, count)
    weights = np.exp(random.normal(size=(count, classes)) + np.eye(classes)[truth])
    return truth, weights / weights.sum(1, keepdims=True)


def right_or_wrong(is_right, groups=None):
    return ClassScores.of("ab", np.zeros(len(is_right), int), np.c_[is_right, ~is_right] * 1.0, groups)


def test_classes_agree_with_scikit_learn():
    truth, probabilities = class_answers()
    scores, predicted = ClassScores.of(range(4), truth, probabilities), probabilities.argmax(1)
    precision, recall, f1, support = metrics.precision_recall_fscore_support(truth, predicted)
    np.testing.assert_array_equal(scores.confusion, metrics.confusion_matrix(truth, predicted))
    np.testing.assert_allclose([scores.precision, scores.recall, scores.f1], [precision, recall, f1])
    assert scores.accuracy == metrics.accuracy_score(truth, predicted)
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert scores.baseline == support.max() / 200
    one_hot = np.eye(4)[truth]
    assert scores.roc_auc == pytest.approx(metrics.roc_auc_score(one_hot, probabilities, average=None))
    assert scores.average_precision == pytest.approx(
        metrics.average_precision_score(one_hot, probabilities, average=None)
    )
    frequency, promised = calibration.calibration_curve(predicted == truth, probabilities.max(1), n_bins=10)
    np.testing.assert_allclose(scores.reliability[:2], [promised, frequency])


def test_curves_with_ties_agree_with_scikit_learn():
    random = np.random.default_rng(1)
    truth = random.random(300) < 0.2
    scores = (random.random(300) + truth * 0.3).round(1)
    np.testing.assert_allclose(
        curves.roc(truth, scores), metrics.roc_curve(truth, scores, drop_intermediate=False)[:2]
    )
    precision, recall, thresholds = metrics.precision_recall_curve(truth, scores)
    np.testing.assert_allclose(
        np.flip(curves.precision_recall(truth, scores), 1), [precision[:-1], recall[:-1], thresholds]
    )
    assert curves.roc_auc(truth, scores) == pytest.approx(metrics.roc_auc_score(truth, scores))


def test_the_calibration_error_is_the_gap_between_promise_and_outcome():
    truth = np.arange(40) % 2 == 0
    assert curves.reliability(truth, np.repeat([0.5, 0.9], [30, 10])).error == pytest.approx(0.4 / 4)


def test_tags_agree_with_scikit_learn():
    random = np.random.default_rng(2)
    truth = random.random((150, 3)) < [0.1, 0.4, 0.7]
    probabilities, thresholds = 0.3 * truth + 0.7 * random.random((150, 3)), [0.6, 0.5, 0.4]
    scores = TagScores.of("abc", truth, probabilities, thresholds)
    expected = metrics.precision_recall_fscore_support(truth, probabilities >= thresholds)
    np.testing.assert_allclose([scores.precision, scores.recall, scores.f1, scores.support], expected)
    area = metrics.average_precision_score(truth, probabilities)
    assert scores.metrics == {"mean_average_precision": pytest.approx(area)}
    assert scores.baseline == pytest.approx(metrics.average_precision_score(truth, np.ones((150, 3))))
    assert scores.interval[0] < area < scores.interval[1]


def test_numbers_agree_with_scikit_learn():
    random = np.random.default_rng(3)
    truth = random.normal(50, [1, 20], (90, 2))
    predicted = truth + random.normal(0.2, [0.5, 3], (90, 2))
    scores = NumberScores.of("ab", truth, predicted)
    for ours, theirs in (
        (scores.rmse, metrics.root_mean_squared_error),
        (scores.r2, metrics.r2_score),
        (scores.mae, metrics.mean_absolute_error),
    ):
        assert ours == pytest.approx(theirs(truth, predicted, multioutput="raw_values"))
    assert scores.metrics == pytest.approx(
        {"rmse": metrics.root_mean_squared_error(truth, predicted), "r2": metrics.r2_score(truth, predicted)}
    )
    means = np.tile(truth.mean(0), (90, 1))
    assert scores.baseline == pytest.approx(metrics.root_mean_squared_error(truth, means))


@pytest.mark.parametrize(("right", "count"), [(81, 263), (0, 20), (29, 29)])
def test_without_groups_the_interval_is_wilsons(right, count):
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert right_or_wrong(np.arange(count) < right).interval == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("count", [2, 3, 7, 9, 15, 40])
def test_the_jackknife_of_a_mean_gives_students_interval(count):
    values = np.random.default_rng(count).normal(100, 1, count)
    replicates = np.array([values[rows].mean() for rows in intervals.jackknife(np.arange(count))])
    _, high = intervals.of_error(values.mean(), replicates)
    margin = stats.t.ppf(0.975, count - 1) * stats.sem(values)
    assert np.log(high / values.mean()) * values.mean() == pytest.approx(margin, rel=3e-3)


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (0.7, 0.3), (4, 1), (1.8, 0.2), (80, 20)])
def test_the_interval_over_eight_patients_holds_the_true_accuracy(a, b):
    """Each patient's own accuracy is drawn from a beta distribution."""
    random, groups, held = np.random.default_rng(0), np.arange(8).repeat(30), 0
    for _ in range(300):
        low, high = right_or_wrong(random.random(240) < random.beta(a, b, 8)[groups], groups).interval
        held += low <= a / (a + b) <= high
    assert held / 300 >= 0.92


@pytest.mark.parametrize(("count", "size"), [(8, 30), (100, 1)])
def test_the_interval_holds_the_true_error(count, size):
    random, groups, held = np.random.default_rng(0), np.arange(count).repeat(size), 0
    for _ in range(200):
        errors = random.normal(0, 0.8, count)[groups] + random.normal(0, 0.6, len(groups))
        low, high = NumberScores.of("a", np.zeros((len(groups), 1)), errors[:, None], groups).interval
        held += low <= 1 <= high
    assert held / 200 >= 0.88


def test_many_independent_groups_give_about_the_plain_interval():
    is_right = np.random.default_rng(0).random(2000) < 0.8
    grouped, plain = right_or_wrong(is_right, np.arange(2000) // 2), right_or_wrong(is_right)
    assert 1 <= np.ptp(grouped.interval) / np.ptp(plain.interval) < 1.3


def test_each_group_is_scored_and_folds_are_pooled():
    truth, probabilities = class_answers()
    groups = np.array(["Ada", "Bo", "Cy"])[np.arange(200) % 3]
    halves = slice(70), slice(70, None)
    scores = Scores.joined([ClassScores.of(range(4), truth[x], probabilities[x], groups[x]) for x in halves])
    assert scores.to_json() == ClassScores.of(range(4), truth, probabilities, groups).to_json()
    name, count, figures = scores.by_group[1]
    assert (name, count) == ("Bo", 67)
    assert figures["accuracy"] == metrics.accuracy_score(truth[1::3], probabilities[1::3].argmax(1))
    assert "200 test samples in 3 groups" in scores.lines("test")[0]


def test_a_class_with_no_samples_is_left_out_of_the_balance():
    scores = ClassScores.of("abcd", np.array([0, 0, 1]), np.eye(4)[[0, 2, 1]])
    assert scores.balanced_accuracy == 0.75
    assert scores.table().rows[2:] == [("c", "0.0%", "n/a", "0.0%", "0")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("has_groups", [False, True])
def test_undefined_figures_are_null_in_json(count, has_groups):
    zeros, groups = np.zeros((count, 2)), np.zeros(count) if has_groups else None
    for scores in (
        ClassScores.of("ab", np.zeros(count, int), zeros + 0.5, groups),
        TagScores.of("ab", zeros, zeros, [0.5, 0.5], groups),
        NumberScores.of("ab", zeros + 0.1, zeros, groups),
    ):
        assert json.loads(json_text(scores.to_json()), parse_constant=pytest.fail)["samples"] == count
        assert "nan" not in f"{scores.lines()} {scores.table()}"


def test_ten_thousand_classes_take_little_memory():
    truth, probabilities = np.arange(50) * 200, np.random.default_rng(0).random((50, 10_000))
    tracemalloc.start()
    text = json_text(ClassScores.of(range(10_000), truth, probabilities).to_json())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and len(text) < 1e6
    assert sum(count for *_, count in json.loads(text)["confusions"]) == 50
