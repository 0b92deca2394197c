"""Splits, groups, logs and tags are found under the other names that people give them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from data_files import noise, save_picture

from striate import StriateError, data, tasks

COUNT = 60
ROWS = np.arange(COUNT)
LABELS = np.repeat(["ill", "well"], COUNT // 2)
STEPS = [f"t{n}" for n in range(20)]
BANDS = ("alpha", "beta", "gamma", "delta")


@pytest.fixture
def table(tmp_path):
    def read(columns, values=STEPS, **hints):
        numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(COUNT, len(values))), columns=values)
        pd.DataFrame(columns).join(numbers).to_csv(tmp_path / "table.csv", index=False)
        return data.read(tmp_path / "table.csv", hints=data.Hints(**hints))

    return read


@pytest.fixture
def folder(tmp_path):
    def read(names):
        for name in names:
            save_picture(tmp_path / name, noise(4, 4))
        return data.read(tmp_path)

    return read


def classes_in(*folders):
    return [f"{above}/{label}/{n}.png" for above in folders for label in ("cat", "dog") for n in range(2)]


@pytest.mark.parametrize(
    "folders", [("train", "eval"), ("train", "hold-out"), ("trainval", "test"), ("trainset", "testset")]
)
def test_the_folders_of_splits_are_no_classes(folder, folders):
    splits = folder(classes_in(*folders)).splits
    assert [set(part.labels) for part in splits.values()] == [{"cat", "dog"}] * 2
    assert all(name.startswith(f"{folders[0]}/") for name in splits["train"].names)


def test_an_unknown_folder_beside_train_is_a_question(folder):
    with pytest.raises(StriateError, match="--label 2"):
        folder(classes_in("train", "external"))


def test_unlabelled_pictures_are_no_class(folder):
    dataset = folder([f"{label}/{n}.png" for label in ("cat", "dog", "Unlabeled") for n in range(2)])
    assert set(dataset.splits["train"].labels) == {"cat", "dog"}
    assert "Unlabeled/0.png" in " ".join(dataset.notes)


@pytest.mark.parametrize("pair", [("img", "ann"), ("input", "target"), ("rgb", "depth"), ("LR", "HR")])
def test_pairs_of_pictures_are_no_classes(folder, pair):
    with pytest.raises(StriateError, match="--task segment"):
        folder([f"{side}/{n}.png" for side in pair for n in range(4)])


@pytest.mark.parametrize("name", ["P00{}_{}", "mouse{}_slice{}", "case_{}-{}", "patient{}_{}"])
def test_groups_in_names_survive_a_stray_file(folder, name):
    names = [f"{label}/{name.format(g, n)}.png" for label in "ab" for g in range(4) for n in range(2)]
    assert len(set(folder([*names, "a/stray.png"]).splits["train"].groups)) == 5


@pytest.mark.parametrize(
    "heading", ["pat_id", "patient_nbr", "anon_patient_id", "Patients", "USUBJID", "client_id", "MRN"]
)
def test_headings_of_groups(table, heading):
    assert table({heading: ROWS % 10, "label": LABELS}).schema.group == heading


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("phase", ["train", "train", "val"]),
        ("role", ["Train", "Train", "Test"]),
        ("Usage", ["Training", "Training", "PrivateTest"]),
        ("split", ["train", "train", "hold-out"]),
        ("is_valid", [False, False, True]),
        ("is_train", [1, 1, 0]),
    ],
)
def test_columns_of_splits(table, heading, cells):
    splits = table({"emotion": LABELS, heading: cells * 20}).splits
    assert [len(part) for part in splits.values()] == [40, 20]


@pytest.mark.parametrize(
    "columns",
    [
        {"label": LABELS, "No": ROWS + 1},
        {"label": LABELS, "Sample": 3 * ROWS + 100},
        {"Unnamed: 0.1": ROWS, "Unnamed: 0": ROWS, "label": LABELS},
        {"level_0": ROWS, "index": ROWS, "label": LABELS},
        {"label": LABELS, "label_encoded": ROWS // 30},
        {"class_name": LABELS, "class_idx": ROWS // 30},
        {"activity": LABELS, "activity_code": ROWS // 30},
    ],
    ids=" ".join,
)
def test_what_gives_the_answer_away_is_no_value(table, columns):
    assert table(columns, BANDS).schema.values == BANDS


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ({}, [f"Acceleration {axis} (m/s^2)" for axis in "xyz"]),
        ({}, [f"gyroscope_{axis}" for axis in "XYZ"]),
        ({"recorded_at": pd.date_range("2020", periods=COUNT, freq="s")}, BANDS),
    ],
)
def test_logs(table, columns, values):
    schema = table({**columns, "label": LABELS}, values).schema
    assert schema.is_log and (schema.labels, schema.values) == (("label",), tuple(values))


@pytest.mark.parametrize("heading", ["ch{channel}_t{step}", "t{step}_sensor{channel}"])
def test_numbered_channels(table, heading):
    values = [heading.format(channel=channel, step=step) for channel in (1, 2, 3) for step in range(10)]
    flat = table({"label": LABELS}, values, shape=(30, 1)).splits["train"].items
    signals = table({"label": LABELS}, values).splits["train"].items
    np.testing.assert_array_equal(signals, flat.reshape(COUNT, 3, 10).transpose(0, 2, 1))


def test_labels_whose_headings_hold_commas(table):
    dataset = table({"fat, g": ROWS / 7, "water": ROWS / 9}, label=["fat, g", "water"])
    assert dataset.schema.labels == ("fat, g", "water")


def test_tags_as_y_and_n(table):
    labels = table({"rust": list("YN") * 30, "mould": list("YYN") * 20}).splits["train"].labels
    assert labels[:3].tolist() == [[1, 1], [0, 1], [1, 0]]


@pytest.mark.parametrize("mark", ["+", " + ", "/", " & ", " and "])
def test_other_marks_between_tags(mark):
    cells = np.array(["rust", "leaf spot", f"rust{mark}leaf spot", f"leaf spot{mark}rust", "scab"])
    assert tasks.choose(tasks.Labels(cells, ("label",), None)) is tasks.Tag
    separator = tasks.evidence.separator_of(set(cells))
    assert tasks.evidence.split_tags(cells[2], separator) == ["rust", "leaf spot"]


def test_such_marks_within_names():
    cells = np.array(["T-shirt/top", "coat", "A+", "A", "salt and pepper"])
    assert tasks.choose(tasks.Labels(cells, ("label",), None)) is tasks.Classify


WAVELENGTHS = [400 + 2.5 * np.arange(20), 4000 - 4 * np.arange(20), np.rint(900 + 1.6 * np.arange(20))]


@pytest.mark.parametrize("wavelengths", WAVELENGTHS)
def test_a_header_of_wavelengths_is_no_sample(table, wavelengths):
    samples = table({"variety": LABELS}, wavelengths).splits["train"]
    assert samples.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("form", ["frame", "csv", "xlsx"])
@pytest.mark.parametrize("wavelengths", WAVELENGTHS)
def test_wavelengths_match_by_name(tmp_path, wavelengths, form):
    spectra = pd.DataFrame(np.random.default_rng(0).normal(size=(COUNT, 20)), columns=wavelengths)
    hints = data.Hints(schema=data.read(spectra, LABELS).schema, predicting=True)
    source = backwards = spectra.iloc[:1, ::-1]
    if form != "frame":
        source = tmp_path / f"new.{form}"
        (backwards.to_csv if form == "csv" else backwards.to_excel)(source, index=False)
    items = data.read(source, hints=hints).splits["train"].items
    np.testing.assert_allclose(items[..., 0], spectra[:1], rtol=1e-6)


def test_ramps_with_no_header_are_all_samples(tmp_path):
    np.savetxt(tmp_path / "ramps.csv", np.outer(ROWS + 1.5, np.arange(2, 22)), delimiter=",")
    assert len(data.read(tmp_path / "ramps.csv", LABELS).splits["train"]) == COUNT


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.json", '{"0.png": "cat", "1.png": "dog"}'),
        ("labels.json", json.dumps([{"image": "0.png", "class": "cat"}, {"class": "dog", "image": "1.png"}])),
        (
            "metadata.jsonl",
            '{"file_name": "0.png", "label": "cat"}\n{"file_name": "1.png", "label": "dog"}\n',
        ),
    ],
)
def test_labels_in_json(folder, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert folder(["images/0.png", "images/1.png"]).splits["train"].labels.tolist() == ["cat", "dog"]


@pytest.mark.parametrize("text", ["", "[]", "3", "[1]", "[{}]", '{"a": ', "[" * 100_000], ids=len)
def test_json_with_no_records(tmp_path, text):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(StriateError, match=r"labels\.json"):
        data.read(tmp_path / "labels.json")


def test_a_column_that_is_given_as_the_labels_is_no_value():
    frame = pd.DataFrame(noise(COUNT, 4), columns=BANDS).assign(sick=ROWS % 2)
    assert data.read(frame, frame["sick"]).schema.values == BANDS


def test_nan_in_a_list_of_words_is_no_class():
    with pytest.raises(StriateError, match="no value for sample 3"):
        data.read(noise(3, 20), ["cat", "dog", np.nan])


def test_tags_as_a_sparse_matrix_or_as_lists_of_numbers():
    from scipy.sparse import csr_matrix

    tags = [[1, 1], [0, 1], [0, 0]]
    assert data.read(noise(3, 20), csr_matrix(tags)).splits["train"].labels.tolist() == tags
    assert data.read(noise(2, 20), [[3, 7], [7]]).splits["train"].labels.tolist() == [("3", "7"), ("7",)]


def test_a_group_in_another_letter_case_is_the_same_group(table):
    mixed = [f"{'P' if row % 20 < 10 else 'p'}{row % 10}" for row in ROWS]
    samples = table({"patient": mixed, "label": LABELS}).splits["train"]
    assert len(set(samples.groups)) == 10
    assert len(set(data.read(samples.items, LABELS, groups=mixed).splits["train"].groups)) == 10

    preprocessing = data.Preprocessing((len(STEPS), 1), units="raw")
    others = replace(samples, items=samples.items[:, ::-1] + 1, groups=np.strings.swapcase(samples.groups))
    seen = data.Seen.of(data.load(samples, preprocessing))
    assert seen.includes_groups(data.load(others, preprocessing)).all()


def test_replicates_of_one_sample_are_a_group(table):
    columns = {"Sample ID": [f"S{row // 3}" for row in ROWS], "label": LABELS}
    dataset = table(columns)
    assert dataset.splits["train"].groups.tolist() == columns["Sample ID"]
    assert (
        table(columns, schema=dataset.schema, predicting=True).splits["train"].names == columns["Sample ID"]
    )
    assert table(columns, group="none").splits["train"].groups is None
