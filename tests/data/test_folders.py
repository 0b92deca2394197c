import os

import pytest
from data_files import save_pictures, train_split

from striate import StriateError, data


def classes_by_split(root):
    return {
        name: part.labels if part.labels is None else part.labels.tolist()
        for name, part in data.read(root).splits.items()
    }


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("ant/1 bee/2 bee/deep/3", {"train": ["ant", "bee", "bee"]}),
        ("bee/1", {"train": ["bee"]}),
        ("1/a 2/b 10/c", {"train": ["1", "10", "2"]}),
        ("bus/1 car/2 train/3", {"train": ["bus", "car", "train"]}),
        ("train/1 test_tube/2", {"train": ["test_tube", "train"]}),
        ("Train/ant/1 VALID/bee/2 test/cow/3", {"train": ["ant"], "validation": ["bee"], "test": ["cow"]}),
        ("train/ant/1 train/bee/2", {"train": ["ant", "bee"]}),
        ("train/ant/1 test/2", {"train": ["ant"], "test": None}),
        ("pets/train/ant/1 pets/val/bee/2", {"train": ["ant"], "validation": ["bee"]}),
        ("seg_train/seg_train/ant/1 seg_test/seg_test/bee/2", {"train": ["ant"], "test": ["bee"]}),
        ("1 2 3 thumbnails/1", {"train": None}),
    ],
)
def test_layouts(tmp_path, names, expected):
    save_pictures(tmp_path, *(f"{name}.png" for name in names.split()))
    assert classes_by_split(tmp_path) == expected


def labels_in_names(root, names, **hints):
    save_pictures(root, *names)
    labels = data.read(root, hints=data.Hints(**hints)).splits["train"].labels
    return None if labels is None else labels.tolist()


@pytest.mark.parametrize(
    "form", ["{kind}.{n}", "{kind}{n}", "{kind} ({n})", "{n:03}_{kind}", "img_{n}-{kind}"]
)
def test_a_word_that_recurs_in_names_is_the_label(tmp_path, form):
    names = [form.format(kind=kind, n=n) + ".png" for n, kind in enumerate(["cat", "cat", "dog", "dog"])]
    assert labels_in_names(tmp_path, names) == ["cat", "cat", "dog", "dog"]


@pytest.mark.parametrize(
    "names",
    ["GOPR01 GOPR02 CIMG01 CIMG02", "1_001 1_002 2_003 2_004", "01_left 01_right 02_left 02_right"],
)
def test_names_that_leave_a_doubt_give_no_labels(tmp_path, names):
    assert labels_in_names(tmp_path, [f"{name}.png" for name in names.split()]) is None


def test_numbers_choose_the_parts_of_a_name_and_a_model_remembers_them(tmp_path):
    names = [f"{digit}_{who}_{take}.png" for digit in (0, 1) for who in ("ann", "bob") for take in (0, 1)]
    save_pictures(tmp_path / "old", *(f"train/{name}" for name in names), "test/1.png", "test/2.png")
    dataset = data.read(tmp_path / "old", hints=data.Hints(label="1", group="2"))
    assert dataset.splits["train"].labels.tolist() == [0] * 4 + [1] * 4
    assert dataset.splits["train"].groups.tolist() == ["ann", "ann", "bob", "bob"] * 2
    assert dataset.splits["test"].labels is None
    assert labels_in_names(tmp_path / "new", ["1_cy_7.png"], schema=dataset.schema) == [1]


def test_a_number_is_a_column_where_pictures_lie_beside_a_table(tmp_path):
    (tmp_path / "data.csv").write_text("a,kind,b,c\n1,x,2,3\n4,y,5,6\n")
    assert labels_in_names(tmp_path, ["plot_1.png", "plot_2.png"], label="2") == ["x", "y"]


def test_litter_is_neither_a_sample_nor_a_class(tmp_path):
    litter = ["ant/._a.jpg", "__MACOSX/ant/a.jpg", ".ipynb_checkpoints/a.jpg", "bee/.ipynb_checkpoints/a.jpg"]
    save_pictures(tmp_path, "ant/a.jpg", "bee/b.jpg", *litter)
    for name in (".DS_Store", "ant/.DS_Store", "bee/Thumbs.db"):
        (tmp_path / name).write_bytes(b"\0")
    assert data.read(tmp_path).describe() == ["train: 2 pictures", "2 classes: ant (1), bee (1)"]


def test_what_is_left_out_is_said(tmp_path):
    save_pictures(tmp_path, "ant/a.jpg", "bee/b.jpg", "cover.png")
    (tmp_path / "predictions.csv").write_text("input,label\nant/a.jpg,bee\n")
    assert classes_by_split(tmp_path) == {"train": ["ant", "bee"]}
    account = "\n".join(data.read(tmp_path).describe())
    assert "cover.png" in account and "predictions.csv" in account


def test_links_are_followed_but_not_in_circles(tmp_path, symbolic_links):
    save_pictures(tmp_path, "set/ant/a.png", "elsewhere/b.png")
    (tmp_path / "set/bee").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/ant/loop").symlink_to(tmp_path / "set")
    assert train_split(tmp_path / "set").names == ["ant/a.png", "bee/b.png"]


def test_accents_stored_apart_name_the_same_class(tmp_path):
    save_pictures(tmp_path, "train/caf\u00e9/a.png", "test/cafe\u0301/b.png")
    assert classes_by_split(tmp_path) == {"train": ["caf\u00e9"], "test": ["caf\u00e9"]}


def test_names_of_listed_paths_are_not_absolute(tmp_path):
    assert train_split(save_pictures(tmp_path, "ant/a.png", "bee/b.png")).names == ["ant/a.png", "bee/b.png"]


def test_sources_that_hold_nothing(tmp_path):
    (tmp_path / "photos.zip").write_bytes(b"PK")
    for source, message in (
        ("nowhere", "No such file"),
        (".", "found photos.zip"),
        ("photos.zip", "unpack it"),
    ):
        with pytest.raises(StriateError, match=message):
            data.read(tmp_path / source)


def test_inputs_to_predict_keep_their_order_and_their_failures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pictures(tmp_path, "z.png", "more/b.png", "more/deep/a.png")
    (tmp_path / "rows.csv").write_text("filename\nmore/b.png\ngone.png\n")
    results = []
    for samples in data.read_inputs(["z.png", "gone.jpg", "more", "gone.npz", "rows.csv", "z.png"]):
        failed = {row for row, _, _ in data.load(samples, data.Preprocessing((4, 4, 1)), skip=True).skipped}
        results += [samples.name(row) + "!" * (row in failed) for row in range(len(samples))]
    found = " ".join(results).replace(os.sep, "/")
    assert found == "z.png gone.jpg! more/b.png more/deep/a.png gone.npz! more/b.png gone.png! z.png"
