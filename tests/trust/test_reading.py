"""Data is taken for what it is, and a model reads new data exactly as it read its training data."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from command_line import striate
from data_files import noise, save_picture, save_pictures

import striate as st
from striate import StriateError, data

QUICK = ("--model", "mlp", "--epochs", "8", "--json")
COUNT = 120
CLASSES = np.arange(COUNT) % 2
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def signals(names, seed=0):
    """The first column is high in class 1, and the second in class 0."""
    values = np.random.default_rng(seed).normal(size=(COUNT, len(names)))
    values[:, 0] += 8 * CLASSES
    values[:, 1] -= 8 * CLASSES
    return pd.DataFrame(values, columns=names)


def steps(count=8):
    return [f"t{n}" for n in range(count)]


def first_split(source):
    return data.read(source).splits["train"]


def train(source, *options):
    return striate("train", source, *QUICK, "--out", "run", *options).json


def evaluate(source):
    return striate("evaluate", "run", source, "--json")


BANDS = ["alpha", "beta", "gamma", "delta", "theta", "mu", "sigma", "kappa"]
SWAPPED = [BANDS[1], BANDS[0], *BANDS[2:]]


def test_columns_match_by_name_in_files():
    signals(BANDS).assign(label=CLASSES).to_csv("a.csv", index=False)
    train("a.csv")
    new = signals(BANDS, seed=1)[SWAPPED].assign(label=CLASSES)
    new.to_csv("b.csv", index=False)
    assert evaluate("b.csv").json["accuracy"] > 0.95
    new.to_excel("b.xlsx", index=False)
    assert evaluate("b.xlsx").json["accuracy"] > 0.95
    new.rename(columns={"mu": "nu"}).to_csv("c.csv", index=False)
    assert evaluate("c.csv").refused("mu")


def test_columns_match_by_name_in_data_frames():
    classifier = st.Classifier("mlp", epochs=8).fit(signals(BANDS), CLASSES)
    new = signals(BANDS, seed=1)
    assert classifier.score(new[SWAPPED], CLASSES) > 0.95
    np.testing.assert_array_equal(classifier.predict(new[SWAPPED]), classifier.predict(new.to_numpy()))
    whole = new.assign(split=["test", "train"] * (COUNT // 2), label=None, remark="new")
    np.testing.assert_array_equal(classifier.predict(whole), classifier.predict(new))
    with pytest.raises(StriateError, match="mu"):
        classifier.predict(new.rename(columns={"mu": "nu"}))


def test_target_columns_match_by_name():
    samples = signals(BANDS)
    targets = samples[["alpha", "beta"]].set_axis(["fat", "water"], axis=1)
    regressor = st.Regressor("mlp", epochs=2).fit(samples, targets)
    assert regressor.score(samples, targets[["water", "fat"]]) == regressor.score(samples, targets)


def test_the_label_column_is_remembered():
    for seed, name in enumerate(("a.csv", "b.csv")):
        table = signals(steps(), seed).assign(diagnosis=CLASSES, category=np.arange(COUNT) // 2 % 2)
        table.to_csv(name, index=False)
    train("a.csv", "--label", "diagnosis")
    assert evaluate("b.csv").json["accuracy"] > 0.95
    table.drop(columns="diagnosis").to_csv("c.csv", index=False)
    assert evaluate("c.csv").refused("diagnosis")


def test_the_shape_and_layout_are_remembered():
    for seed, name in enumerate(("a.csv", "b.csv")):
        planes = noise(COUNT, 3, 64, seed=seed) // 2
        planes[np.arange(COUNT), CLASSES] += 127  # red or green
        table = pd.DataFrame(planes.reshape(COUNT, -1), columns=[f"v{n}" for n in range(192)])
        table.assign(label=CLASSES).to_csv(name, index=False)
    train("a.csv", "--shape", "8x8x3", "--layout", "channels-first")
    assert evaluate("b.csv").json["accuracy"] > 0.95


@pytest.mark.parametrize("shape", [(20, 3), None])
def test_headings_say_which_channel_a_column_is(shape):
    names = [f"{axis}{step}" for axis in "xyz" for step in range(20)]
    table = signals(names).assign(label=CLASSES)
    for order in (names, sorted(names), sorted(names, key=lambda name: int(name[1:]))):
        table[[*order, "label"]].to_csv("a.csv", index=False)
        items = data.read("a.csv", hints=data.Hints(shape=shape)).splits["train"].items
        np.testing.assert_allclose(items[:, 2], table[["x2", "y2", "z2"]], rtol=1e-6)


def test_predict_answers_for_every_split():
    table = signals(steps())
    splits = np.repeat(["test", "train", "val", "train"], COUNT // 4)
    arrays = {f"x_{name}": table[splits == name].to_numpy() for name in set(splits)}
    np.savez("a.npz", **arrays, **{f"y_{name}": CLASSES[splits == name] for name in set(splits)})
    table.assign(label=CLASSES, split=splits).to_csv("a.csv", index=False)
    train("a.npz")
    for source in ("a.npz", "a.csv"):
        output = striate("predict", "run", source, "--json").out
        rows = json.loads(output) if output.startswith("[") else list(map(json.loads, output.splitlines()))
        assert len({row["input"] for row in rows}) == COUNT


def patients():
    """Each of 40 patients has a look of its own and a label at random, so 50% is the honest score."""
    draw = np.random.default_rng(0)
    looks, labels = draw.integers(30, 220, (40, 8, 8)), draw.permutation(40) % 2
    for patient in range(40):
        for visit in range(5):
            yield patient, visit, labels[patient], looks[patient] + draw.integers(-30, 30, (8, 8))


@pytest.mark.parametrize("pattern", ["{label}/p{patient}/{visit}.png", "p{patient}/{label}/{visit}.png"])
def test_patients_folders_are_groups(tmp_path, pattern):
    for patient, visit, label, pixels in patients():
        name = pattern.format(label=("ill", "well")[label], patient=patient, visit=visit)
        save_picture(tmp_path / "scans" / name, pixels.astype(np.uint8))
    assert set(first_split("scans").labels) == {"ill", "well"}
    assert len(set(first_split("scans").groups)) == 40
    assert data.read("scans", hints=data.Hints(group="none")).splits["train"].groups is None


@pytest.mark.parametrize("heading", ["patient", "Subject ID", "speaker_id", "participantNo"])
def test_a_column_of_people_gives_groups_and_no_values(heading):
    signals(BANDS).assign(label=CLASSES, **{heading: np.arange(COUNT) // 5}).to_csv("a.csv", index=False)
    samples = first_split("a.csv")
    assert samples.items.shape[1] == len(BANDS) and len(set(samples.groups)) == COUNT // 5


def test_a_score_is_about_patients_that_the_model_has_not_met():
    rows = [(patient, label, *pixels.ravel() / 7) for patient, _, label, pixels in patients()]
    pd.DataFrame(rows, columns=["patient", "label", *steps(64)]).to_csv("a.csv", index=False)
    assert train("a.csv", "--epochs", "30")["accuracy"] < 0.9
    assert train("a.csv", "--epochs", "30", "--group", "none", "--out", "leaky")["accuracy"] > 0.9


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("label", ["label", "kind"])
def test_row_names_are_no_values(separator, label):
    kinds = ["ill", "well"] * (COUNT // 2)
    table = signals(steps()).assign(**{label: kinds}).set_axis(range(1, COUNT + 1))
    table.to_csv("a.txt", sep=separator, index_label=False)
    samples = first_split("a.txt")
    np.testing.assert_allclose(samples.items[..., 0], table[steps()], rtol=1e-6)
    assert samples.labels.tolist() == kinds


def test_what_a_mask_hides_is_missing():
    values = np.ma.masked_equal(np.arange(40).reshape(4, 10), 13)
    for source in (values, list(values)):
        loaded = data.load(first_split(source), data.Preprocessing((10, 1), units="raw"), skip=True)
        assert loaded.kept.tolist() == [0, 2, 3]


def test_no_class_vanishes(tmp_path):
    save_pictures(tmp_path, "set/ant/1.png", "set/bee/1.png", "set/cow/1.jp2")
    assert first_split("set").labels.tolist() == ["ant", "bee", "cow"]
    (tmp_path / "set/dog").mkdir()
    for name in "123":
        (tmp_path / f"set/dog/{name}.xyz").write_bytes(b"?")
    with pytest.raises(StriateError, match=r"dog holds .*1\.xyz"):
        data.read("set")


def test_pictures_past_the_deepest_folder_are_an_error(tmp_path):
    save_pictures(tmp_path, "set/ant/1.png", "set/bee/1.png", "set/bee/" + "a/" * 33 + "2.png")
    with pytest.raises(StriateError, match="limit of 32 folders"):
        data.read("set")


@posix_only
def test_a_folder_that_links_to_itself_is_named_and_passed_over(tmp_path):
    save_pictures(tmp_path, "set/ant/1.png", "set/bee/1.png")
    (tmp_path / "set/ant/again").symlink_to("again")
    dataset = data.read("set")
    assert len(dataset.splits["train"]) == 2 and "ant/again" in dataset.describe()[-1]


def test_images_beside_masks_are_not_two_classes(tmp_path):
    save_pictures(tmp_path, *(f"set/{folder}/{n}.png" for folder in ("images", "masks") for n in range(9)))
    assert striate("train", "set", "--task", "classify", *QUICK).refused("segmentation")
    assert data.read(tmp_path / "set").label_kind == "masks"


@pytest.mark.parametrize(
    ("columns", "label"), [(["time", "x", "y", "z"], "activity"), (["timestamp", "acc_x", "acc_y"], "label")]
)
def test_a_log_is_not_a_table_of_samples(columns, label):
    table = signals(columns).assign(
        **{columns[0]: np.arange(COUNT) / 50, label: np.repeat(["sit", "run"], 60)}
    )
    table.to_csv("log.csv", index=False)
    schema = data.read("log.csv").schema
    assert schema.is_log and (schema.labels, schema.values) == ((label,), tuple(columns[1:]))
    samples = data.read("log.csv", hints=data.Hints(shape=(len(columns) - 1, 1))).splits["train"]
    np.testing.assert_allclose(samples.items[..., 0], table[columns[1:]], rtol=1e-6)
    assert set(samples.labels) == {"sit", "run"}


def test_a_file_in_several_rows_is_one_sample_with_several_labels(tmp_path):
    save_pictures(tmp_path, "a.png", "b.png")
    (tmp_path / "a.csv").write_text("file,label\na.png,rust\nb.png,rust\na.png,mould\n")
    assert first_split("a.csv").labels.tolist() == [("mould", "rust"), ("rust",)]


def test_roboflows_export_trains(tmp_path):
    for seed, split in enumerate(("train", "valid", "test")):
        rows = ["filename, dark, light"]
        for n, pixels in enumerate(noise(20, 8, 8, seed=seed)):
            save_picture(tmp_path / f"set/{split}/{n}.png", pixels // 2 + 127 * (n % 2))
            rows.append(f"{n}.png, {1 - n % 2}, {n % 2}")
        (tmp_path / f"set/{split}/_classes.csv").write_text("\n".join(rows))
    result = train("set", "--epochs", "20")
    assert (result["task"], result["split"], result["accuracy"]) == ("classify", "test", 1)


def test_one_training_row_a_class_trains(tmp_path):
    draw = np.random.default_rng(0)
    looks = draw.normal(size=(18, 30))
    (tmp_path / "Fungi").mkdir()
    for name, copies in (("TRAIN", 1), ("TEST", 3)):
        rows = np.c_[np.arange(1, 19), looks].repeat(copies, 0)
        rows[:, 1:] += draw.normal(0, 0.3, rows[:, 1:].shape)
        np.savetxt(f"Fungi/Fungi_{name}.tsv", rows, "%g", "\t")
    assert train("Fungi", "--epochs", "60")["accuracy"] > 0.8


def test_missing_values_at_the_end_of_a_ts_line_mark_a_shorter_signal(tmp_path):
    (tmp_path / "a.ts").write_text("@classLabel true a b\n@data\n1,2,NaN:3,4,NaN:a\n1,2,3:4,5,6:b\n")
    assert [np.shape(signal) for signal in first_split("a.ts").items] == [(2, 2), (3, 2)]


def test_a_point_that_may_mark_thousands_is_refused(tmp_path):
    rows = "label;t1;t2\n" + "a;987;12\n" * 100 + "b;987;1.234\n"
    (tmp_path / "a.csv").write_text(rows)
    with pytest.raises(StriateError, match=r"line 102: '1\.234'"):
        data.read("a.csv")
    (tmp_path / "a.csv").write_text(rows + "b;0.5;3\n")
    assert first_split("a.csv").items[100, 1] == np.float32(1.234)
