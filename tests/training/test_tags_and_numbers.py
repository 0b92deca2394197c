import ast
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score
from toy_data import NAMES, assert_same_values, bars, small_net
from toy_tables import TAGS, signals

import striate as st
from striate import nn, tasks
from striate.training.linear import Problem

VALUES, RAISED = signals(240)
NEW_VALUES, NEW_RAISED = signals(100, seed=1)


def numbers_of(values):
    """One far from 0, and one tiny."""
    return np.c_[1e9 + 10 * values[:, :4].mean(1), 1e-6 * values[:, 8:].mean(1)]


@pytest.mark.parametrize(
    "form",
    [
        lambda marks: marks.astype(int),
        lambda marks: [set(TAGS[row]) for row in marks],
        lambda marks: ["|".join(TAGS[row]) for row in marks],
    ],
    ids=["columns", "sets", "text"],
)
def test_tags_are_learned_in_each_form(form):
    tagger = st.Tagger("mlp", epochs=8).fit(VALUES, form(RAISED))
    assert tagger.score(NEW_VALUES, form(NEW_RAISED)) > 0.98 and (tagger.thresholds_ != 0.5).all()
    probabilities = tagger.predict_proba(NEW_VALUES)
    np.testing.assert_array_equal(tagger.predict(NEW_VALUES), probabilities >= tagger.thresholds_)
    assert tagger.predict_tags(NEW_VALUES) == [
        list(tagger.classes_[row > 0]) for row in tagger.predict(NEW_VALUES)
    ]


def test_a_taggers_score_takes_weights():
    tagger, weights = st.Tagger("mlp", epochs=1, lr=1e-4).fit(VALUES, RAISED), np.arange(100) % 3 / 500
    expected = average_precision_score(NEW_RAISED, tagger.predict_proba(NEW_VALUES), sample_weight=weights)
    assert tagger.score(NEW_VALUES, NEW_RAISED, weights) == pytest.approx(expected)


def test_amounts_are_never_negative():
    regressor = st.Regressor("mlp", epochs=20).fit(VALUES, np.exp(3 * VALUES[:, 0]))
    assert (
        regressor.predict(NEW_VALUES).min() >= 0
        and regressor.score(NEW_VALUES, np.exp(3 * NEW_VALUES[:, 0])) > 0.7
    )


def test_a_rare_faint_tag_gets_a_threshold_that_finds_it():
    def faint(count, seed):
        random = np.random.default_rng(seed)
        marks = random.random((count, 2)) < [0.04, 0.5]
        return random.normal(size=(count, 4)) + 0.6 * marks[:, :1], marks

    tagger = st.Tagger(nn.Sequential(nn.Flatten(), nn.Dense(2)), validation=0.4).fit(*faint(4000, 0))
    values, marks = faint(4000, 1)
    probabilities = tagger.predict_proba(values)[:, 0]
    assert probabilities.mean() == pytest.approx(0.04, abs=0.015)
    assert tagger.predict(values)[marks[:, 0], 0].mean() > 0.15 > (probabilities > 0.5)[marks[:, 0]].mean()


def test_a_tag_that_training_lacks_is_named_and_passed_over():
    tagger = st.Tagger("mlp", epochs=1).fit(VALUES, [set(TAGS[:2][row[:2]]) for row in RAISED])
    with pytest.warns(UserWarning, match="not scored: <u>spot"):
        assert tagger.evaluate(NEW_VALUES, [set(TAGS[row]) for row in NEW_RAISED]).samples == 100


def test_numbers_of_any_size_come_out_in_their_own_units():
    regressor = st.Regressor(epochs=40).fit(VALUES, np.c_[numbers_of(VALUES), np.full(240, 7)])
    errors = regressor.predict(NEW_VALUES)[:, :2] - numbers_of(NEW_VALUES)
    assert (errors.std(0) < 0.25 * numbers_of(NEW_VALUES).std(0)).all() and abs(errors.mean()) < 1
    assert (regressor.predict(NEW_VALUES)[:, 2] == 7).all()


@pytest.mark.parametrize("shape", [(8, 8, 1), (4, 8, 8, 1)], ids=["images", "volumes"])
def test_the_default_networks_learn_tags_and_numbers(shape):
    random = np.random.default_rng(0)
    levels = random.uniform(0, 1, (160, 2))
    samples = random.normal(0, 0.1, (160, *shape))
    samples[..., :4, :] += levels[:, 0].reshape(-1, *[1] * len(shape))
    samples[..., 4:, :] += levels[:, 1].reshape(-1, *[1] * len(shape))
    for estimator, targets in (st.Regressor(epochs=8), levels), (st.Tagger(epochs=8), levels > 0.5):
        assert estimator.fit(samples[:128], targets[:128]).score(samples[128:], targets[128:]) > 0.7


CASES = {"tag": (st.Tagger, RAISED), "regress": (st.Regressor, numbers_of(VALUES))}


@pytest.mark.parametrize("task", CASES)
def test_cross_validation_resumes_to_the_same_bytes_and_loads_as_its_class(task, tmp_path):
    def interrupt(record):
        raise KeyboardInterrupt

    kind, targets = CASES[task]
    unbroken = kind("mlp", epochs=2, folds=2, out=tmp_path / "unbroken").fit(VALUES, targets)
    broken = kind("mlp", epochs=2, folds=2, out=tmp_path / "broken", resume=True, callback=interrupt)
    for _ in unbroken.history_:
        with pytest.raises(KeyboardInterrupt):
            broken.fit(VALUES, targets)
    broken.fit(VALUES, targets)
    for name in "model.safetensors", "scores.json", "predictions.csv":
        assert (broken.out / name).read_bytes() == (unbroken.out / name).read_bytes()
    assert len(unbroken.folds_) == 2 and unbroken.cross_validation_.samples == 240

    for copy in st.load(broken.out), pickle.loads(pickle.dumps(unbroken)):
        assert type(copy) is kind
        np.testing.assert_array_equal(copy.predict(NEW_VALUES), unbroken.predict(NEW_VALUES))
    with pytest.raises(st.StriateError, match=f"for the task {task}"):
        st.Classifier.load(broken.out)


def test_a_classifiers_backbone_serves_tags_and_numbers(tmp_path):
    images, labels = bars()
    st.Classifier(small_net(), epochs=10, lr=0.03).fit(images, NAMES[labels]).save(path := tmp_path / "model")
    (images, labels), (new_images, new_labels) = bars(seed=2), bars(seed=3)
    for kind, targets in (st.Tagger, np.eye(3, dtype=int)), (st.Regressor, np.array([5.0, -5.0, 0.0])):
        fitted = kind(path, unfreeze=0).fit(images, targets[labels])
        assert fitted.history_[0]["stage"] == "head" and fitted.score(new_images, targets[new_labels]) > 0.8
        assert "ant, bee, cow" in fitted.warnings_[0]
        again = kind(path, unfreeze=0, out=tmp_path / kind.__name__, resume=True)
        for _ in range(2):
            assert_same_values(again.fit(images, targets[labels]).model_, fitted.model_)


@pytest.mark.parametrize(("samples", "width"), [(90, 7), (30, 50)], ids=["tall", "wide"])
def test_the_solver_finds_what_scikit_learn_does(samples, width):
    random = np.random.default_rng(0)
    features = np.float32(random.normal(1, 1, (samples, width)) * random.uniform(0.2, 3, width))
    numbers, weights = features[:, :1] + random.normal(size=(samples, 1)), random.uniform(0.5, 2, samples)
    peers = {
        tasks.Regress: (numbers, Ridge(0.1 * width)),
        tasks.Tag: (numbers > numbers.mean(), LogisticRegression(C=1 / (0.1 * width), tol=1e-8)),
    }
    for task, (targets, peer) in peers.items():
        problem = Problem.of(
            task.of(tasks.Labels(targets)).linear_model, features, np.float32(targets), np.float32(weights)
        )
        weight, centre = problem.solve(0.1)
        bias = centre - problem.mean @ weight
        peer.fit(features, targets[:, 0], sample_weight=weights)
        np.testing.assert_allclose(
            np.r_[weight[:, 0], bias], np.r_[peer.coef_.ravel(), peer.intercept_], atol=0.03
        )


@pytest.mark.parametrize(
    ("estimator", "targets", "message"),
    [
        (st.Regressor(), ["a", "b"] * 120, "needs labels that are numbers"),
        (st.Regressor(), [1.0, np.inf] * 120, "sample 2"),
        (st.Regressor(label_smoothing=0.1), VALUES[:, 0], "label_smoothing"),
        (st.Regressor(small_net(2)), VALUES[:, 0], "must end in 1 output,"),
        (st.Tagger(), VALUES[:, :2], "0 or 1"),
        (st.Tagger(class_weight="balanced"), RAISED, "class_weight"),
        (st.Tagger(nn.Sequential(small_net(), nn.Sigmoid())), RAISED, "ends in sigmoid"),
        (st.Tagger(), [[]] * 240, "has a tag"),
        (st.Classifier(), RAISED, "Tagger"),
        (st.Classifier(), VALUES[:, 0], "Regressor"),
        (st.Classifier(folds=3, validation=0.1), RAISED[:, 0], "either folds or validation"),
    ],
)
def test_mistaken_targets_and_options_are_named(estimator, targets, message):
    with pytest.raises(st.StriateError, match=message):
        estimator.fit(VALUES, targets)


def test_an_answer_that_is_not_finite_is_an_error():
    net = nn.Sequential(nn.Flatten(), lambda x: st.exp(st.exp(x / 2)), nn.Dense(1))
    regressor = st.Regressor(net, epochs=1).fit(VALUES, VALUES[:, 0])
    spiked = NEW_VALUES[:3].copy()
    spiked[1, 0] = 6.5
    with pytest.raises(st.StriateError, match="sample 2"):
        regressor.predict(spiked)


def test_no_module_outside_tasks_asks_which_task_it_has():
    root = Path(st.__file__).parent
    marks = {mark for task in tasks.every_task() for mark in (task.name, task.__name__)}

    def mentions_a_task(node):
        parts = list(ast.walk(node))
        words = {getattr(part, key, None) for part in parts for key in ("id", "attr")}
        return marks & (words | {part.value for part in parts if isinstance(part, ast.Constant)})

    def is_a_question(node):
        is_a_check = isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
            "isinstance",
            "issubclass",
        )
        return is_a_check or isinstance(node, ast.Compare | ast.pattern)

    questions = [
        f"{path.relative_to(root)}:{node.lineno}"
        for path in root.rglob("*.py")
        if not path.is_relative_to(root / "tasks")
        if "torch" not in path.relative_to(root).parts  # PyTorch has a `Tag` of its own
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if is_a_question(node) and mentions_a_task(node)
    ]
    assert questions == []
