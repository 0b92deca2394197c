import numpy as np
import pytest
from command_line import striate
from toy_data import bars, small_net

import striate as st
from striate.augment import Augmentation
from striate.training.step import Trainer

IMAGES, LABELS = bars()


@pytest.mark.parametrize("augment", [True, Augmentation(mixup=0.4, brightness=0.2)], ids=["default", "mixup"])
def test_a_classifier_learns_under_full_augmentation(augment):
    classifier = st.Classifier(small_net(), epochs=12, lr=0.03, augment=augment).fit(IMAGES, LABELS)
    plain = st.Classifier(small_net(), epochs=12, lr=0.03, shift=0).fit(IMAGES, LABELS)
    assert classifier.score(*bars(seed=1)) > 0.9
    assert classifier.history_[-1]["loss"] > plain.history_[-1]["loss"]


def test_the_trainer_moves_each_sample_as_batches_does(monkeypatch):
    """So a run that began when `batches` did this work goes on with the same shifts and flips."""
    trainers = []
    monkeypatch.setattr(Trainer, "compile", lambda self: trainers.append(self))
    x, y = IMAGES[:32], np.arange(32) % 3
    st.Classifier(small_net(), epochs=1, batch_size=16, shift=0.2, flip=True, validation=0).fit(x, y)
    part, augment = trainers[0].part, trainers[0].recipe.augmentation
    expected = st.batches(part.samples, size=16, seed=(0, 5), rows=part.rows, augment=augment)
    for (samples, *_, numbers), batch in zip(trainers[0]._batches(5), expected, strict=True):
        np.testing.assert_array_equal(augment(samples, numbers=numbers), batch)


def test_the_command_augments_signals(tmp_path):
    signals = np.random.default_rng(0).normal(size=(40, 30, 2))
    np.savez(tmp_path / "signals.npz", x_train=signals, y_train=np.arange(40) % 2)
    result = striate("train", tmp_path / "signals.npz", "--augment", "--epochs", 1, "--out", tmp_path / "run")
    assert result.status == 0 and "erase 0.25" in result.out + result.err


@pytest.mark.parametrize(
    ("augment", "message"), [("yes", "must be True"), (Augmentation(crop=4), "not crop")]
)
def test_what_a_run_cannot_do_is_refused(augment, message):
    with pytest.raises(st.StriateError, match=message):
        st.Classifier(small_net(), augment=augment).fit(IMAGES, LABELS)
