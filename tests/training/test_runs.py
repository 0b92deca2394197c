import csv
import errno
from dataclasses import replace

import numpy as np
import pytest
from toy_data import assert_same_values, bars, small_net

import striate as st
from striate import nn
from striate.training.epochs import Epochs

IMAGES, LABELS = bars()


def settings(out, **options):
    chosen = {
        "model": small_net(),
        "epochs": 3,
        "lr": 0.03,
        "augment": True,
        "validation": 0.25,
        "patience": 2,
    }
    return st.Classifier(out=out, **chosen | options)


def interrupt_after(epochs):
    seen = []

    def callback(record):
        seen.append(record)
        if len(seen) == epochs:
            raise KeyboardInterrupt

    return callback


def timeless(history):
    return [record | {"seconds": 0} for record in history]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return settings(tmp_path_factory.mktemp("unbroken")).fit(IMAGES, LABELS)


def test_the_folder_holds_the_run(unbroken):
    assert {path.name for path in unbroken.out.glob("[!.]*")} == {
        "model.safetensors", "checkpoint.safetensors", "settings.json",
        "history.csv", "scores.json", "report.html", "predictions.csv",
    }  # fmt: skip
    rows = list(csv.DictReader((unbroken.out / "history.csv").read_text().splitlines()))
    assert [float(row["loss"]) for row in rows] == [record["loss"] for record in unbroken.history_]
    assert_same_values(st.Classifier.load(unbroken.out).model_, unbroken.model_)


def test_the_table_of_samples_keeps_awkward_names(tmp_path):
    names = ["two\nlines", 'a "quoted", name', "plain"]
    settings(tmp_path, epochs=1).fit(IMAGES, np.array(names)[LABELS])
    with (tmp_path / "predictions.csv").open(newline="") as file:
        assert [row["truth"] for row in csv.DictReader(file)] == [names[label] for label in LABELS]


@pytest.mark.parametrize(
    "epochs", [1, 3, 4, 6], ids=["early", "before the refit", "in the refit", "at the end"]
)
def test_resuming_gives_the_same_bits(unbroken, epochs, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        settings(tmp_path, callback=interrupt_after(epochs)).fit(IMAGES, LABELS)
    trained = []
    resumed = settings(tmp_path, resume=True, callback=trained.append).fit(IMAGES, LABELS)
    assert len(trained) == 6 - epochs and timeless(resumed.history_) == timeless(unbroken.history_)
    for name in "model.safetensors", "scores.json", "predictions.csv":
        assert (tmp_path / name).read_bytes() == (unbroken.out / name).read_bytes()


def test_a_full_disk_costs_only_the_epoch_in_progress(unbroken, tmp_path, monkeypatch):
    def fail(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space left"):
        fill_disk = lambda record: monkeypatch.setattr(nn.tensor_file, "save_file", fail)  # noqa: E731
        settings(tmp_path, callback=fill_disk).fit(IMAGES, LABELS)
    monkeypatch.undo()
    assert st.load_state(tmp_path / "checkpoint.safetensors")["epoch"] == 1
    assert_same_values(settings(tmp_path, resume=True).fit(IMAGES, LABELS).model_, unbroken.model_)


def test_a_run_is_never_overwritten(unbroken, tmp_path):
    with pytest.raises(st.StriateError, match="already holds"):
        settings(unbroken.out).fit(IMAGES, LABELS)
    (tmp_path / "model.safetensors").write_text("someone's work")
    with pytest.raises(st.StriateError, match="already holds"):
        settings(tmp_path, resume=True).fit(IMAGES, LABELS)
    assert (tmp_path / "model.safetensors").read_text() == "someone's work"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with pytest.raises(st.StriateError, match="another process"):
        settings(tmp_path, callback=lambda _: settings(tmp_path, resume=True).fit(IMAGES, LABELS)).fit(
            IMAGES, LABELS
        )


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({"lr": 0.1}, IMAGES, "because lr was 0.03 and is now 0.1$"),
        ({"epochs": 5}, IMAGES, "because epochs was 3 and is now 5$"),
        ({"seed": 1}, IMAGES, "seed was 0"),
        ({"model": "mlp"}, IMAGES, "model was custom network and is now mlp"),
        ({"model": nn.Sequential(*small_net()[:4], nn.Dropout(0.5), nn.Dense(3))}, IMAGES, "network changed"),
        ({}, IMAGES[:, ::-1], "the data changed"),
    ],
)
def test_resuming_something_else_is_refused(unbroken, options, images, message):
    with pytest.raises(st.StriateError, match=message):
        settings(unbroken.out, resume=True, **options).fit(images, LABELS)


def poison_after(epochs, monkeypatch):
    run_epoch = Epochs._epoch

    def poisoned(stage, trainer, *arguments):
        if len(stage.position.history) == epochs:
            trainer.part = replace(trainer.part, weights=trainer.part.weights * np.nan)
        return run_epoch(stage, trainer, *arguments)

    monkeypatch.setattr(Epochs, "_epoch", poisoned)


def test_a_non_finite_loss_keeps_the_last_good_model(tmp_path, monkeypatch):
    stopped = settings(None, validation=0, patience=None, callback=lambda record: record["epoch"] == 2)
    stopped.fit(IMAGES, LABELS)
    poison_after(2, monkeypatch)
    diverged = settings(tmp_path, validation=0, patience=None)
    with pytest.raises(
        st.StriateError, match=r"nan at step 1 of epoch 3.*last good model.*lower learning rate"
    ):
        diverged.fit(IMAGES, LABELS)
    assert_same_values(diverged.model_, stopped.model_)
    assert_same_values(st.Classifier.load(tmp_path).model_, stopped.model_)


def test_a_rate_that_diverges_at_once_leaves_no_model(tmp_path):
    with pytest.raises(st.StriateError, match="before any epoch had finished"):
        settings(tmp_path, lr=1e30).fit(IMAGES, LABELS)
    assert not (tmp_path / "model.safetensors").exists()


def test_a_refit_that_diverges_leaves_the_validated_model(monkeypatch):
    poison_after(3, monkeypatch)
    diverged = settings(None)
    with pytest.raises(st.StriateError, match="step 1 of epoch 1"):
        diverged.fit(IMAGES, LABELS)
    assert diverged.score(IMAGES, LABELS) > 0.6
