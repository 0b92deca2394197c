import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toy_data import NAMES, SHAPE, assert_same_values, bars, small_net

import striate as st
from striate import nn

IMAGES, LABELS = bars()
NEW_IMAGES, NEW_LABELS = bars(30, seed=1)


def quick(**options):
    return st.Classifier(**{"model": small_net(), "epochs": 10, "lr": 0.03} | options)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(IMAGES, NAMES[LABELS])


def test_it_learns_and_answers_in_class_names(fitted):
    probabilities = fitted.predict_proba(NEW_IMAGES)
    assert fitted.score(NEW_IMAGES, NAMES[NEW_LABELS]) > 0.9
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-12)
    np.testing.assert_array_equal(fitted.predict(NEW_IMAGES), NAMES[probabilities.argmax(1)])
    assert fitted.evaluate(NEW_IMAGES, NAMES[NEW_LABELS]).samples == 30


def test_the_model_inside_takes_preprocessed_samples(fitted):
    logits = fitted.model_(fitted.preprocess(NEW_IMAGES))
    np.testing.assert_allclose(st.softmax(logits), fitted.predict_proba(NEW_IMAGES), atol=1e-5)


def test_arrays_get_no_hidden_hold_out(fitted):
    assert [record["epoch"] for record in fitted.history_] == list(range(1, 11))
    assert "validation_loss" not in fitted.history_[0] and fitted.scores_ is None
    assert fitted.preprocessing_.mean == pytest.approx((IMAGES.mean(),))


def test_every_fit_starts_afresh_and_changes_nothing_given(fitted):
    model, images = st.Model(small_net(), SHAPE), IMAGES.copy()
    untouched, classifier = model.copy(), quick(model=model)
    classifier.fit(NEW_IMAGES, NEW_LABELS).fit(images, NAMES[LABELS])
    assert_same_values(classifier.model_, fitted.model_)
    assert_same_values(model, untouched)
    np.testing.assert_array_equal(images, IMAGES)
    assert not np.array_equal(
        quick(seed=1).fit(IMAGES, LABELS).predict_proba(images), fitted.predict_proba(images)
    )


@pytest.mark.parametrize(
    "classes",
    [NAMES, NAMES.astype(object), NAMES.astype(bytes), np.uint8([2, 7, 200]), np.float32([-1, 0, 1])],
    ids=lambda classes: classes.dtype.name,
)
def test_classes_keep_their_type_through_saving(classes, tmp_path):
    classifier = quick(epochs=1).fit(IMAGES, classes[LABELS])
    classifier.save(tmp_path / "model.safetensors")
    loaded = st.Classifier.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded.classes_, classes, strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(NEW_IMAGES), classifier.predict_proba(NEW_IMAGES))


def test_pickle(fitted):
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_proba(NEW_IMAGES), fitted.predict_proba(NEW_IMAGES))
    assert copy.history_ == fitted.history_


def test_scikit_learn_can_clone_chain_validate_and_search(fitted):
    blank = clone(fitted)
    assert is_classifier(blank) and not hasattr(blank, "classes_") and blank.epochs == 10
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(-1, *SHAPE)), blank)
    assert cross_val_score(pipeline, IMAGES.reshape(96, -1), LABELS, cv=2, scoring="roc_auc_ovr").min() > 0.9
    search = GridSearchCV(blank, {"lr": [1e-7, 0.03]}, cv=2).fit(IMAGES, LABELS)
    assert search.best_params_ == {"lr": 0.03}


def test_scikit_learn_is_not_needed():
    program = "import sys, striate.training.fit; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_rows_of_numbers_are_one_channel_signals():
    waves = np.sin(np.arange(24) * (1 + LABELS[:, None]) / 2 + np.arange(96)[:, None])
    classifier = quick(epochs=20).fit(waves, LABELS)
    assert classifier.model_.input_shape == (24, 1) and classifier.score(waves, LABELS) > 0.9


def test_a_picture_gives_one_answer_as_a_path_as_bytes_and_as_fractions(fitted, tmp_path):
    Image.fromarray(NEW_IMAGES[0, ..., 0]).save(path := tmp_path / "one.png")
    for form in NEW_IMAGES[:1], NEW_IMAGES[:1] / 255:
        np.testing.assert_array_equal(fitted.predict_proba(form), fitted.predict_proba([path]))
    with pytest.raises(st.StriateError, match=r"missing\.png"):
        fitted.predict([path, tmp_path / "missing.png"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": nn.Sequential(small_net(), st.softmax)}, "ends in softmax"),
        ({"model": small_net(5)}, "must end in 3 outputs"),
        ({"model": st.Model(small_net(), SHAPE).freeze()}, "no trainable"),
        ({"model": "lenet6"}, "no network named 'lenet6'"),
        ({"epochs": 0}, "epochs must be"),
        ({"batch_size": 2.5}, "batch_size must be"),
        ({"lr": float("nan")}, "lr must be"),
        ({"patience": 2}, "patience needs samples to validate on"),
        ({"unfreeze": 2}, "needs a trained network"),
        ({"class_weight": {9: 2}}, "unknown class 9"),
        ({"size": (4, 4, 4)}, "size"),
        ({"resume": True}, "needs the run's folder"),
    ],
)
def test_a_mistaken_option_is_named(options, message):
    with pytest.raises(st.StriateError, match=message):
        quick(**options).fit(IMAGES, LABELS)


def test_mistaken_data_is_named():
    spoiled = IMAGES.astype(float)
    spoiled[6, 1, 1] = np.nan
    for arguments, weights, message in [
        ((spoiled, LABELS), None, "sample 7"),
        ((IMAGES,), None, "no labelled training samples"),
        ((IMAGES, LABELS * 0), None, "two classes or more"),
        ((IMAGES, LABELS), np.ones(5), "one number for each of 96"),
        ((IMAGES, LABELS), np.zeros(96), "weight of 0"),
    ]:
        with pytest.raises(st.StriateError, match=message):
            quick().fit(*arguments, sample_weight=weights)
    with pytest.raises(st.StriateError, match="not fitted"):
        quick().predict(IMAGES)


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 99},
        {"classes": ["a"]},
        {"class_dtype": "U999999999"},
        {"preprocessing": None},
        {"temperature": 0},
        {"weights": [1, 1, float("nan")]},
        {"name": "dream"},
        {"schema": 7},
    ],
)
def test_a_damaged_description_is_refused(fitted, damage, tmp_path):
    fitted.save(path := tmp_path / "model.safetensors")
    model, metadata = st.Model.load_with_metadata(path)
    assert str(tmp_path) not in json.dumps(metadata)
    described = metadata["predictor"]
    (described if damage.keys() <= described.keys() else described["task"]).update(damage)
    model.save(path, metadata=metadata)
    with pytest.raises(st.StriateError, match="cannot read the model"):
        st.Classifier.load(path)
