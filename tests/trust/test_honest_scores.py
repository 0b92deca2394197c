"""A score is about samples that the model has never met. The labels are random, so chance is honest."""

import csv

import numpy as np
import pytest
from command_line import striate
from PIL import Image
from toy_data import NAMES, bars, write_folders
from toy_tables import write_table

import striate as st
from striate import nn

QUICK = ("--model", "mlp", "--epochs", 30, "--json")


def noise(count, seed=0):
    random = np.random.default_rng(seed)
    return random.integers(0, 256, (count, 8, 8, 1), np.uint8), NAMES[np.arange(count) % 2]


def table_of(run):
    with (run / "predictions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def patients(count, each, seed=0):
    """Each patient's signals are much alike, but no copies."""
    random = np.random.default_rng(seed)
    patient = np.arange(count).repeat(each)
    values = (random.normal(size=(count, 12))[patient] + random.normal(0, 0.4, (count * each, 12))).round(3)
    return values, NAMES[patient % 2], np.array([f"p{number}" for number in patient])


def test_a_training_copy_of_a_test_picture_is_dropped_and_counted(tmp_path):
    images, names = noise(160)
    write_folders(tmp_path / "data" / "train", images, names)
    write_folders(tmp_path / "data" / "test", images[:60], names[:60])
    result = striate("train", tmp_path / "data", *QUICK, "--out", tmp_path / "run").json
    assert result["split"] == "test" and result["samples"] == 60 and result["accuracy"] < 0.75
    assert any("60 train samples dropped" in warning for warning in result["warnings"])
    assert sum(row["split"] == "left out" for row in table_of(tmp_path / "run")) == 60


def test_a_test_set_that_is_the_training_set_gives_way(tmp_path):
    images, names = noise(200)
    for split in "train", "test":
        write_folders(tmp_path / "data" / split, images, names)
    result = striate("train", tmp_path / "data", *QUICK, "--out", tmp_path / "run").json
    assert result["split"] == "validation" and result["accuracy"] < 0.75


def test_near_copies_stay_on_one_side(tmp_path):
    random = np.random.default_rng(0)
    for number in range(60):
        picture = Image.fromarray(random.integers(0, 256, (6, 6), np.uint8)).resize((32, 32), Image.BICUBIC)
        (folder := tmp_path / "data" / NAMES[number % 2]).mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{number}-plain.png")
        picture.save(folder / f"{number}-compressed.jpg", quality=70)
        picture.point(lambda level: 0.8 * level).save(folder / f"{number}-dimmed.png")
        picture.transpose(Image.FLIP_LEFT_RIGHT).save(folder / f"{number}-mirrored.png")
    result = striate("train", tmp_path / "data", *QUICK, "--out", tmp_path / "run").json
    assert result["accuracy"] < 0.8
    sides = {(row["input"].rpartition("-")[0], row["split"]) for row in table_of(tmp_path / "run")}
    assert len(sides) == 60


def test_a_mirrored_picture_of_another_class_is_no_copy():
    random = np.random.default_rng(0)
    left = np.sort(random.integers(0, 256, (20, 16, 16, 1), np.uint8), axis=2)
    both, names = np.concatenate([left[:10], left[10:, :, ::-1]]), ["left"] * 10 + ["right"] * 10
    fitted = st.Classifier("mlp", epochs=1, test=(both[:, :, ::-1], names[::-1])).fit(both, names)
    assert fitted.scores_.samples == 20 and fitted.warnings_ == []


def test_groups_that_two_given_splits_share_leave_training(tmp_path):
    values, names, who = patients(60, 6)
    is_test = (np.arange(360) % 6 < 3) & (np.arange(360) < 150)
    for name, rows in ("train", ~is_test), ("test", is_test):
        write_table(tmp_path / f"{name}.csv", values[rows], label=names[rows], patient=who[rows])
    result = striate("train", tmp_path, *QUICK, "--group", "patient", "--out", tmp_path / "run").json
    assert result["split"] == "test" and result["accuracy"] < 0.8
    assert any("--group none" in warning for warning in result["warnings"])


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    root = tmp_path_factory.mktemp("memorised")
    write_folders(root / "data", *noise(120))
    assert striate("train", root / "data", *QUICK, "--out", root / "run").status == 0
    return root


def test_what_a_starting_model_has_met_is_never_held_out(memorised, tmp_path):
    again = ("--model", memorised / "run", "--epochs", 2, "--json")
    assert striate("train", memorised / "data", *again, "--out", tmp_path / "same").json["split"] == "train"

    write_folders(
        tmp_path / "more", *(np.concatenate(pair) for pair in zip(noise(120), noise(100, 1), strict=True))
    )
    result = striate("train", tmp_path / "more", *again, "--out", tmp_path / "run").json
    assert result["split"] == "validation" and result["accuracy"] < 0.75
    held = [row["input"] for row in table_of(tmp_path / "run") if row["split"] == "validation"]
    assert min(int(name[-7:-4]) for name in held) >= 120
    assert striate("evaluate", tmp_path / "run", memorised / "data", "--json").json["split"] == "train"


def test_evaluate_scores_only_unseen_samples(memorised, tmp_path):
    assert striate("evaluate", memorised / "run", memorised / "data", "--json").json.get("split") == "train"
    write_folders(tmp_path, *(np.concatenate(pair) for pair in zip(noise(120), noise(40, 1), strict=True)))
    result = striate("evaluate", memorised / "run", tmp_path, "--json").json
    assert result["samples"] == 40 and result["accuracy"] < 0.75 and result["split"] != "train"


def test_the_model_file_holds_no_sample(memorised):
    content = (memorised / "run" / "model.safetensors").read_bytes()
    assert not any(image[:2].tobytes() in content for image in noise(120)[0])


def test_folds_hold_out_each_group_once(tmp_path):
    values, names, who = patients(40, 5)
    source = write_table(tmp_path / "data.csv", values, label=names, patient=who)
    arguments = ("--group", "patient", "--folds", 4, "--out", tmp_path / "run")
    result = striate("train", source, *QUICK, *arguments).json
    assert result["split"] == "cross-validation" and result["samples"] == 200 and result["accuracy"] < 0.75
    rows = table_of(tmp_path / "run")
    assert {row["split"] for row in rows} == {"fold 1", "fold 2", "fold 3", "fold 4"}
    assert len({(row["group"], row["split"]) for row in rows}) == 40
    assert np.mean([row["truth"] == row["prediction"] for row in rows]) == pytest.approx(result["accuracy"])


def test_the_table_of_samples_is_safe_in_a_spreadsheet_and_agrees_with_predict(tmp_path):
    names = np.array(["=1+1", "@b", "c"])
    for split, seed in ("train", 0), ("extra", 1):
        images, labels = bars(48, seed)
        write_folders(tmp_path / split, images, names[labels])
    fitted = st.Classifier("mlp", epochs=5, test=tmp_path / "extra", out=tmp_path / "run").fit(
        tmp_path / "train"
    )
    rows = table_of(tmp_path / "run")
    assert len(rows) == 96 and {row["truth"] for row in rows} == {"'=1+1", "'@b", "c"}
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row.values())
    tested = [float(row["probability"]) for row in rows if row["split"] == "test"]
    np.testing.assert_allclose(tested, fitted.predict_proba(images).max(1), atol=1e-6)


@pytest.mark.parametrize("validation", [None, 0.3])
def test_a_rare_class_gets_its_true_probability_and_is_still_found(validation):
    def faint(count, seed):
        labels = (np.arange(count) % 50 == 0).astype(int)
        return np.random.default_rng(seed).normal(size=(count, 4)) + 1.2 * labels[:, None], labels

    net = nn.Sequential(nn.Flatten(), nn.Dense(2))
    fitted = st.Classifier(net, validation=validation).fit(*faint(3000, 0))
    signals, labels = faint(5000, 1)
    assert fitted.predict_proba(signals)[:, 1].mean() == pytest.approx(0.02, abs=0.007)
    assert fitted.predict(signals)[labels == 1].mean() > 0.6


def test_a_model_that_learned_noise_is_not_sure_of_itself():
    fitted = st.Classifier("mlp", epochs=30, validation=0.25).fit(*noise(400))
    assert fitted.predict_proba(noise(200, 1)[0]).max(1).mean() < 0.62


def test_going_on_with_fewer_classes_says_what_it_leaves_behind(tmp_path):
    images, labels = bars()
    st.Classifier("mlp", epochs=1).fit(images, NAMES[labels]).save(tmp_path / "model.safetensors")
    write_folders(tmp_path / "data", images[32:], NAMES[labels[32:]])
    options = ("--model", tmp_path / "model.safetensors", "--epochs", 1, "--out", tmp_path / "run")
    told = striate("train", tmp_path / "data", *options).err.splitlines()
    assert any("leaves behind" in line and line.endswith(": ant") for line in told)
