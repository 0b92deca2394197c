"""Files that release 0.1.0 wrote, from `small_net` on `bars` in folders of class and patient."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toy_data import NAMES, bars, small_net, write_folders

import striate as st

OLD = Path(__file__).parent / "format-1"
ANSWERS = json.loads((OLD / "answers.json").read_text())
NEW_IMAGES = bars(6, seed=1)[0]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    images, labels = bars()
    folders = [f"{NAMES[label]}/patient{row // 8}" for row, label in enumerate(labels)]
    return write_folders(tmp_path_factory.mktemp("pictures"), images, folders)[0].parents[2]


def test_a_model_gives_the_answers_that_it_gave(tmp_path):
    old = st.load(OLD / "model.safetensors")
    old.save(tmp_path / "model.safetensors")
    for classifier in old, st.Classifier.load(tmp_path / "model.safetensors"):
        np.testing.assert_array_equal(classifier.classes_, NAMES)
        np.testing.assert_allclose(classifier.predict_proba(NEW_IMAGES), ANSWERS["probabilities"], atol=1e-5)


def interrupt(record):
    raise KeyboardInterrupt


@pytest.mark.parametrize("run", ["before-refit", "in-refit"])
def test_an_unfinished_run_ends_with_the_split_that_it_had(run, pictures, tmp_path):
    folder = shutil.copytree(OLD / run, tmp_path / "run")
    classifier = st.Classifier(small_net(), epochs=3, lr=0.03, out=folder, resume=True)
    with pytest.raises(KeyboardInterrupt):  # so that it also resumes from a checkpoint of today's
        classifier.set_params(callback=interrupt).fit(pictures)
    classifier.set_params(callback=None).fit(pictures)

    losses = [record["validation_loss"] for record in classifier.history_[:3]]
    np.testing.assert_allclose(losses, ANSWERS["validation_losses"], rtol=1e-3)
    np.testing.assert_array_equal(classifier.scores_.confusion, ANSWERS["confusion"])
    finished, unbroken = st.load(folder), st.load(OLD / "model.safetensors")
    inputs = unbroken.preprocess(NEW_IMAGES)
    np.testing.assert_allclose(finished.model_(inputs), unbroken.model_(inputs), atol=1e-3)


def test_an_unfinished_run_refuses_other_data(pictures, tmp_path):
    folder, fewer = (
        shutil.copytree(OLD / "in-refit", tmp_path / "run"),
        shutil.copytree(pictures, tmp_path / "data"),
    )
    next(fewer.rglob("*.png")).unlink()
    with pytest.raises(st.StriateError, match="the data changed"):
        st.Classifier(small_net(), epochs=3, lr=0.03, out=folder, resume=True).fit(fewer)
