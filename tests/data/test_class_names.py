"""Names for numbered classes."""

import numpy as np
import pytest

import striate as st
from striate import data

NAMES = ["rust", "mould", "rust mould"]  # as text in a table, these would be tags
SIGNALS = (
    np.random.default_rng(0).normal(size=(30, 24)) + np.arange(30)[:, None] % 3 * np.sin(np.arange(24)) * 5
)
NUMBERS = np.arange(30) % 3


def test_every_split_gets_the_names(tmp_path):
    np.savez(tmp_path / "set.npz", x_train=SIGNALS, y_train=NUMBERS, x_test=SIGNALS[:2], y_test=[2.0, 0.0])
    dataset = data.read(tmp_path / "set.npz", hints=data.Hints(class_names="rust, mould, rust mould"))
    assert dataset.splits["train"].labels[:3].tolist() == NAMES and dataset.label_kind == "classes"
    assert dataset.splits["test"].labels.tolist() == ["rust mould", "rust"]


def test_a_saved_model_answers_with_names_and_is_scored_by_names_or_numbers(tmp_path):
    st.Classifier(class_names=NAMES).fit(SIGNALS, NUMBERS).save(tmp_path / "model.safetensors")
    loaded, names = st.load(tmp_path / "model.safetensors"), np.array(NAMES)[NUMBERS]
    assert loaded.predict(SIGNALS).tolist() == names.tolist()
    assert loaded.score(SIGNALS, NUMBERS) == loaded.score(SIGNALS, names) == 1


@pytest.mark.parametrize(
    ("names", "labels", "cause"),
    [
        ("a,b", NUMBERS, "the label 2 has no name"),
        ("a,b,c", NUMBERS - 1, "the label -1 has no name"),
        ("a,b,c", NUMBERS / 2, "the label 0.5 has no name"),
        ("a,b,c", ["cat", "dog"] * 15, "have other labels"),
        ("a,b,a", NUMBERS, "a different name for each"),
        ("cat,Cat,dog", NUMBERS, "a different name for each"),
        ("a,,b", NUMBERS, "a different name for each"),
    ],
)
def test_names_that_do_not_fit_are_refused(names, labels, cause):
    with pytest.raises(st.StriateError, match=cause):
        data.read(SIGNALS, labels, hints=data.Hints(class_names=names))
