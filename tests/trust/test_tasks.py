"""Labels are taken for what they are, and each kind of sample gets a network that can learn it."""

import re
import time
import tracemalloc
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from command_line import striate
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from toy_data import bars, small_net, write_folders
from toy_tables import signals, write_table

import striate as st
from striate import nn

RANDOM = np.random.default_rng(0)
COUNT = 240


def drawn(*choices):
    return np.resize(choices, COUNT)


def train(folder, heading, labels, *options):
    source = write_table(folder / "data.csv", signals(len(labels))[0], **{heading: labels})
    quick = ("--model", "mlp", "--epochs", 1, "--out", folder / "run", "--json")
    return striate("train", source, "--label", heading, *quick, *options)


@pytest.mark.parametrize(
    ("heading", "labels", "task"),
    [
        ("area", RANDOM.uniform(1, 7, COUNT).round(1), "regress"),
        ("label", RANDOM.normal(size=COUNT).round(3), "regress"),
        ("price", RANDOM.integers(1000, 90_000, COUNT), "regress"),
        ("label", drawn("mould rust", "rust mould", "mould", "rust", "healthy"), "tag"),
        ("label", drawn("cat;dog", "dog;bird", "bird"), "tag"),
        ("label", drawn("cat, dog", "dog", "cat", "cat, bird"), "tag"),
        ("label", drawn("['cat', 'dog']", "['dog']", "[]", "['cat']"), "tag"),
        ("label", drawn("clear", "clear road", "haze road", "clear water", "haze road water"), "tag"),
        ("tags", drawn("daisy", "dandelion yellow", "sunflower yellow"), "tag"),
        ("label", drawn(*range(10)), "classify"),
        ("diagnosis", drawn(0, 1, 2, 3, 4), "classify"),
        ("grade", drawn(1, 2, 3, 4), "classify"),
        ("label", drawn(*range(100)), "classify"),
        ("label", np.arange(1, 19), "classify"),
        ("label", drawn("golden retriever", "labrador retriever", "poodle", "toy poodle"), "classify"),
        ("label", drawn("walking", "walking upstairs", "walking downstairs", "sitting"), "classify"),
        ("label", drawn("red ring", "red box", "red dot", "blue ring", "blue box", "blue dot"), "classify"),
        ("label", drawn("left to right", "right to left", "still"), "classify"),
        ("label", drawn("Shirt, long", "Shirt, short", "Coat"), "classify"),
    ],
    ids=lambda value: value if isinstance(value, str) else str(value[0]),
)
def test_the_task_is_seen_in_the_labels(tmp_path, heading, labels, task):
    result = train(tmp_path, heading, labels)
    assert result.json.get("task") == task and f"task: {task}" in result.err


@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("age", RANDOM.integers(20, 60, COUNT)),
        ("label", RANDOM.integers(20, 60, COUNT)),
        ("count", RANDOM.integers(0, 9, COUNT)),
        ("animals", RANDOM.integers(0, 9, COUNT)),
        ("rings", RANDOM.integers(1, 30, COUNT)),
        ("dose", drawn(0.5, 1.5, 2.5)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_that_could_mean_two_tasks_stop_the_run(tmp_path, heading, labels):
    assert train(tmp_path, heading, labels).refused("--task regress")


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_named_task_settles_it(tmp_path, task):
    assert train(tmp_path, "age", drawn(*range(20, 60)), "--task", task).json["task"] == task


def test_words_under_the_heading_tags_are_tags_though_none_recurs(tmp_path):
    result = train(tmp_path, "Tags", drawn("daisy white", "dandelion yellow"))
    assert result.json.get("task") == "tag"
    assert st.load(tmp_path / "run").classes_.tolist() == ["daisy", "dandelion", "white", "yellow"]


@pytest.mark.parametrize("kind", ["Regressor", "Tagger"])
def test_a_data_frame_of_targets_is_matched_by_name(kind, tmp_path):
    x = np.random.default_rng(0).normal(size=(COUNT, 16)).astype(np.float32)
    y = pd.DataFrame({"fat": x[:, 0] + 1, "water": 5 * x[:, 1] - 4})
    if kind == "Tagger":
        y = (y > 0).astype(int)
    swapped = y[["water", "fat"]]

    def fit(model, training, validation):
        estimator = getattr(st, kind)(model, epochs=2)
        return estimator.fit(x[:160], training[:160], validation_data=(x[160:], validation[160:]))

    fitted = fit("mlp", y, y)
    assert fitted.score(x, swapped) == fitted.score(x, y)
    assert fitted.evaluate(x[160:], swapped[160:]).metrics == fitted.scores_.metrics
    assert fit("mlp", y, swapped).scores_.metrics == fitted.scores_.metrics
    with pytest.raises(st.StriateError, match="water"):
        fitted.score(x, y.rename(columns={"water": "salt"}))

    fitted.save(first := str(tmp_path / "first.safetensors"))
    onward, reordered = fit(first, y, y), fit(first, swapped, swapped)
    assert reordered.scores_.metrics == pytest.approx(onward.scores_.metrics)


def test_the_command_can_repeat_signals_to_a_length(tmp_path):
    assert train(tmp_path, "label", drawn("a", "b"), "--resize", "repeat", "--size", 200).status == 0
    preprocessing = st.load(tmp_path / "run").preprocessing_
    assert (preprocessing.resize, preprocessing.shape[0]) == ("repeat", 200)


def test_a_hundred_numbered_classes_in_arrays_are_classes(tmp_path):
    np.savez(tmp_path / "data.npz", x=signals(900)[0], y=RANDOM.integers(0, 100, 900))
    options = ("--model", "mlp", "--epochs", 1, "--out", tmp_path / "run", "--json")
    assert striate("train", tmp_path / "data.npz", *options).json.get("task") == "classify"


def test_grey_photos_take_the_pretrained_path(tmp_path):
    photos = RANDOM.integers(100, 156, (20, 128, 128, 1), np.uint8)
    photos[:10, ::16], photos[10:, :, ::16] = 255, 255
    write_folders(tmp_path, photos, ["level"] * 10 + ["upright"] * 10)
    fitted = st.Classifier(size=32, unfreeze=0).fit(tmp_path)
    assert fitted.history_[0]["stage"] == "head" and fitted.scores_.accuracy == 1


def test_a_long_signal_keeps_its_frequencies():
    labels, seconds = np.arange(48) % 2, np.arange(160_000) / 16_000
    phases = 2 * np.pi * np.where(labels, 3000, 3400)[:, None] * seconds + RANDOM.uniform(0, 7, (48, 1))
    sounds = (np.sin(phases) + RANDOM.normal(0, 1, phases.shape)).astype(np.float32)
    fitted = st.Classifier(epochs=8).fit(sounds[:32], labels[:32])
    assert fitted.score(sounds[32:], labels[32:]) == 1


def test_many_classes_cost_memory_and_files_in_proportion(tmp_path):
    classes = 4000
    values, labels = signals(2 * classes)[0], np.arange(2 * classes) % classes
    net = nn.Sequential(nn.Flatten(), nn.Dense(classes))
    tracemalloc.start()
    st.Classifier(net, epochs=1, validation=0.4, out=tmp_path).fit(values, labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * classes**2 and (tmp_path / "scores.json").stat().st_size < 300 * classes


@pytest.mark.parametrize("name", ["Classifier", "Tagger", "Regressor"])
def test_scikit_learns_own_checks_pass(name):
    reason = "minibatches of repeated samples are not those of weighted ones"
    with warnings.catch_warnings(action="ignore"):
        check_estimator(
            getattr(st, name)("mlp", epochs=8, batch_size=16),
            expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason},
        )


def test_metadata_is_routed():
    values, is_raised = signals(128)
    labels, classifier = is_raised[:, 0], st.Classifier("mlp", epochs=5)
    with config_context(enable_metadata_routing=True):
        for last in classifier, st.Tagger("mlp", epochs=5), st.Regressor("mlp", epochs=5):
            assert make_pipeline(StandardScaler(), last).fit(values, labels).score(values, labels) > 0.6
        classifier.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        scores = cross_val_score(classifier, values, labels, params={"sample_weight": 1.0 - labels}, cv=2)
    assert scores.mean() == pytest.approx(1 - labels.mean(), abs=0.02)  # it was shown one class alone


def test_the_time_estimate_is_for_the_whole_run(monkeypatch, capsys):
    """The clock is the test's own: it moves only when a batch is drawn, and the first ones take longer."""
    clock, batches = SimpleNamespace(now=0.0), st.data.batches

    def slow_batches(*arguments, **options):
        for batch in batches(*arguments, **options):
            clock.now += 0.25 if clock.now < 0.75 else 0.05
            yield batch

    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr(st.data, "batches", slow_batches)
    st.Classifier(small_net(), epochs=100, validation=0.2, verbose=True).fit(*bars())
    number, unit = re.search(r"take about ([\d.]+) (s|min)", capsys.readouterr().err).groups()
    assert float(number) * {"s": 1, "min": 60}[unit] == pytest.approx(clock.now, rel=0.3)
