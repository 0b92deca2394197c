"""The ways in which published sets lay out their files and labels."""

from pathlib import Path

import numpy as np
import pytest
from data_files import noise

from striate import StriateError, data


def make(root, names, **texts):
    """Reading decodes nothing, so empty files serve."""
    for name, text in (dict.fromkeys(names.split() if isinstance(names, str) else names, "") | texts).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def crossed(pattern, outer, inner):
    return [pattern.format(a, b, n) for a in outer for b in inner for n in range(2)]


def summary(source, **hints):
    """For each split, its classes and its groups."""

    def distinct(column):
        return None if column is None else sorted(set(column.tolist()))

    splits = data.read(source, hints=data.Hints(**hints)).splits
    return {name: (distinct(part.labels), distinct(part.groups)) for name, part in splits.items()}


PETS, PEOPLE, NAMES = ["cat", "dog"], ["p1", "p2", "p3"], ["ann", "bob", "eve"]
NUMBERS = ["10253", "10254", "8863"]


@pytest.mark.parametrize(
    ("files", "classes", "groups"),
    [
        (crossed("{}/{}/{}.png", PETS, PEOPLE), PETS, PEOPLE),
        (crossed("{}/{}/{}.png", PEOPLE, PETS), PETS, PEOPLE),
        (crossed("{}/{}/{}.png", PETS, NAMES), PETS, NAMES),
        (crossed("{}/{}/{}.png", NAMES, ["benign", "malignant"]), ["benign", "malignant"], NAMES),
        (crossed("{}/{}/{}.png", NUMBERS, "01"), ["0", "1"], NUMBERS),
        (crossed("{}/{}/{}.png", ["01", "02", "03"], PETS), PETS, ["01", "02", "03"]),
        (crossed("{}/{}/{}.png", "abcdef", ["front", "side"]), list("abcdef"), None),
        ([*crossed("images/{}/{}{}.png", PETS, "12"), "docs/figure.png"], PETS, None),
        (crossed("{}/{}/{}.png", "0123", PEOPLE), list("0123"), PEOPLE),
        (crossed("set/v1/{}/scans/{}/left/{}.png", PETS, PEOPLE), PETS, PEOPLE),
        (crossed("{}/visit/{}/{}.png", PEOPLE, PETS), PETS, PEOPLE),
        (crossed("{}/{}/{}.png", ["batch1", "batch2"], PETS), PETS, None),
        (crossed("{}/{}/{}.png", PETS, ["images"]), PETS, None),
        (crossed("{}/{}/{}.png", PETS, ["day", "night"]), PETS, None),
        (crossed("{}/person{}_{}.png", PETS, "123"), PETS, ["person1", "person2", "person3"]),
        (["p1/cat/1.png", "p2/cat/1.png", "p3/dog/1.png", "p3/dog/2.png"], PETS, PEOPLE),
        (crossed("train/{}.{}{}.jpg", PETS, "12"), PETS, None),
        (crossed("{}_{}{}.jpg", ["IMG", "DSC"], "12"), None, None),
        (crossed("{}/{}{}.png", ["with_mask", "without_mask"], "1"), ["with_mask", "without_mask"], None),
    ],
)
def test_levels_of_folders(tmp_path, files, classes, groups):
    assert summary(make(tmp_path, files)) == {"train": (classes, groups)}


def test_levels_that_could_be_either_way_round_are_a_question(tmp_path):
    make(tmp_path, crossed("{}/{}/{}.png", "abcdefgh", PETS))
    with pytest.raises(StriateError, match="--label 1 or --label 2"):
        data.read(tmp_path)
    assert summary(tmp_path, label="2") == {"train": (PETS, list("abcdefgh"))}
    assert summary(tmp_path, label="1") == {"train": (list("abcdefgh"), None)}
    schema = data.read(tmp_path, hints=data.Hints(label="2")).schema
    assert summary(tmp_path, schema=schema) == {"train": (PETS, list("abcdefgh"))}


def test_later_folders_are_read_by_the_names_of_the_classes(tmp_path):
    schema = data.read(make(tmp_path / "a", crossed("{}/{}/{}.png", PETS, NAMES))).schema
    one_class = make(tmp_path / "b", crossed("{}/{}/{}.png", ["cat"], NAMES))
    assert summary(one_class, schema=schema) == {"train": (["cat"], NAMES)}
    flat = make(tmp_path / "c", "new/cat/1.png new/dog/1.png")
    assert summary(flat, schema=schema) == {"train": (PETS, None)}


@pytest.mark.parametrize(
    "pattern", ["{}/{}/{}.png", "{1}/{0}/{2}.png", "data/{}_set/{}/{}.png", "{}_images/images/{}/{}.png"]
)
def test_splits_lie_above_or_below_the_classes(tmp_path, pattern):
    make(tmp_path, crossed(pattern, ["train", "test"], PETS))
    assert summary(tmp_path) == {"train": (PETS, None), "test": (PETS, None)}


@pytest.mark.parametrize("test", ["test", "test1", "test/test", "test/images", "test/unknown", "test_images"])
def test_a_test_folder_with_no_labels(tmp_path, test):
    make(tmp_path, f"train/cat/1.png train/dog/1.png {test}/1.png {test}/2.png")
    assert summary(tmp_path) == {"train": (PETS, None), "test": (None, None)}


def test_tiny_imagenet(tmp_path):
    texts = {
        "val/val_annotations.txt": "val_0.JPEG\tn02\t0\t32\t44\t62\nval_1.JPEG\tn01\t52\t55\t57\t59\n",
        "train/n01/n01_boxes.txt": "n01_0.JPEG\t0\t10\t63\t58\n",
        "wnids.txt": "n01\nn02\n",
    }
    pictures = "train/n01/images/n01_0.JPEG train/n02/images/n02_0.JPEG test/images/test_0.JPEG"
    make(tmp_path, pictures + " val/images/val_0.JPEG val/images/val_1.JPEG", **texts)
    splits = data.read(tmp_path).splits
    assert [part.labels.tolist() for part in list(splits.values())[:2]] == [["n01", "n02"], ["n02", "n01"]]
    assert splits["test"].labels is None


def test_traffic_signs_have_class_folders_and_a_table_for_the_test(tmp_path):
    header = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n"
    texts = {
        "Train.csv": header + "27,26,5,5,22,20,0,Train/0/a.png\n27,26,5,5,22,20,1,Train/1/b.png\n",
        "Test.csv": header + "53,54,6,5,48,49,1,Test/0.png\n",
    }
    make(tmp_path, "Train/0/a.png Train/1/b.png Test/0.png Meta/0.png", **texts)
    assert summary(tmp_path) == {"train": (["0", "1"], None), "test": (["1"], None)}


def test_skin_lesions_lie_in_parts_beside_several_tables(tmp_path):
    texts = {
        "metadata.csv": "lesion_id,image_id,dx,age\nL1,I_1,nv,80\nL1,I_2,nv,80\nL2,I_3,mel,5\nL3,I_4,nv,9\n",
        "hmnist_8_8.csv": "pixel0,pixel1,pixel2,pixel3,label\n1,2,3,4,0\n",
    }
    make(tmp_path, [f"HAM_images_part_{1 + n // 3}/I_{n}.jpg" for n in range(1, 5)], **texts)
    assert summary(tmp_path) == {"train": (["mel", "nv"], ["L1", "L2", "L3"])}


def test_a_table_beside_class_folders_gives_their_groups(tmp_path):
    table = "file,patient_id,sex,site\na.png,1,f,x\nb.png,2,m,x\nc.png,2,m,y\nd.png,3,f,y\n"
    make(tmp_path, "cat/a.png cat/b.png dog/c.png dog/d.png", **{"about.csv": table})
    assert summary(tmp_path) == {"train": (PETS, [1, 2, 3])}
    assert summary(tmp_path, label="sex") == {"train": (["f", "m"], [1, 2, 3])}


def test_a_table_of_labels_that_contradicts_the_folders_is_a_question(tmp_path):
    table = "file,label\na.png,cat\nb.png,dog\nc.png,cat\n"
    make(tmp_path, "north/a.png north/b.png south/c.png", **{"about.csv": table})
    with pytest.raises(StriateError, match=r"folders and about\.csv give different labels"):
        data.read(tmp_path)
    assert summary(tmp_path, label="label") == {"train": (PETS, None)}
    assert summary(tmp_path, label="1") == {"train": (["north", "south"], None)}


def test_a_folder_of_plots_does_not_hide_a_table(tmp_path):
    make(tmp_path, "plots/a.png", **{"signals.csv": "label,t1,t2\n0,1,2\n1,3,4\n"})
    assert summary(tmp_path) == {"train": ([0, 1], None)}


def test_a_table_labels_files_in_patients_folders(tmp_path):
    table = "file,label\n" + "".join(f"{p}/{n}.png,{PETS[n]}\n" for p in PEOPLE for n in range(2))
    make(tmp_path, crossed("{}{}/{}.png", PEOPLE, [""]), **{"labels.csv": table})
    assert summary(tmp_path) == {"train": (PETS, PEOPLE)}


@pytest.mark.parametrize("table", ["labels.csv", "annotations/labels.csv", "set/labels.csv"])
def test_one_table_over_the_folders_of_the_splits(tmp_path, table):
    top = "set/" if table.startswith("set") else ""
    pictures = [top + name for name in ("train/a.png", "train/b.png", "test/c.png")]
    make(tmp_path, pictures, **{table: "id,breed\na,cat\nb,dog\nc,dog\n"})
    assert summary(tmp_path) == {"train": (PETS, None), "test": (["dog"], None)}


def test_roboflows_tables_are_one_hot_or_tags_over_all_splits(tmp_path):
    texts = {
        "train/_classes.csv": "filename, cat, dog, fox\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0\n",
        "valid/_classes.csv": "filename, dog, cat\na.jpg, 1, 0\n",
        "README.roboflow.txt": "Exported",
    }
    dataset = data.read(make(tmp_path, "train/a.jpg train/b.jpg valid/a.jpg", **texts))
    assert [part.labels.tolist() for part in dataset.splits.values()] == [PETS, ["dog"]]
    assert dataset.splits["validation"].items == [tmp_path / "valid/a.jpg"]
    make(tmp_path, "", **{"valid/_classes.csv": "filename, dog, cat\na.jpg, 1, 1\n"})
    dataset = data.read(tmp_path)
    assert dataset.schema.labels == ("cat", "dog", "fox")
    assert [part.labels.tolist() for part in dataset.splits.values()] == [[[1, 0, 0], [0, 1, 0]], [[1, 1, 0]]]


def test_medmnists_several_labels_and_arrays_in_the_splits_folders(tmp_path):
    tags = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], np.uint8)
    arrays = {"train_images": noise(3, 9, 9), "train_labels": tags}
    np.savez(tmp_path / "chest.npz", **arrays, test_images=noise(1, 9, 9), test_labels=tags[2:])
    assert [part.labels.shape for part in data.read(tmp_path).splits.values()] == [(3, 3), (1, 3)]
    for split in ("train", "test"):
        (tmp_path / "set" / split).mkdir(parents=True)
        np.save(tmp_path / "set" / split / "x", noise(3, 9, 9))
        np.save(tmp_path / "set" / split / "y", [0, 1, 0])
    assert summary(tmp_path / "set") == {"train": ([0, 1], None), "test": ([0, 1], None)}


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ("cat/1.png cat/1_mask.png dog/1.png dog/1_mask.png", PETS),
        ("cat/images/1.png cat/masks/1.png dog/images/1.png dog/masks/1.png", PETS),
        ("images/cat/1.png masks/cat/1.png images/dog/1.png masks/dog/1.png", PETS),
        ("face/1.png mask/1.png", ["face", "mask"]),
        ("face/1.png hat/1.png mask/1.png", ["face", "hat", "mask"]),
    ],
)
def test_naming_the_task_settles_classes_that_have_masks(tmp_path, files, classes):
    with pytest.raises(StriateError, match="--task classify"):
        data.read(make(tmp_path, files))
    samples = data.read(tmp_path, hints=data.Hints(task="classify")).splits["train"]
    assert samples.labels.tolist() == classes


def test_naming_the_task_makes_no_classes_of_images_and_masks(tmp_path):
    with pytest.raises(StriateError, match="segmentation"):
        summary(make(tmp_path, "images/1.png masks/1.png"), task="classify")


def test_a_pattern_finds_groups_in_names(tmp_path):
    make(tmp_path, crossed("{}/7_{}_{}.png", PETS, NAMES))
    assert summary(tmp_path, group_pattern="_([a-z]+)_") == {"train": (PETS, NAMES)}
    for pattern, message in (("(", "not a regular expression"), ("ann", "no group in 'cat/7_bob_0.png'")):
        with pytest.raises(StriateError, match=message):
            summary(tmp_path, group_pattern=pattern)


def test_names_are_the_file_systems_own(tmp_path):
    samples = data.read(make(tmp_path, ["cafe\u0301/e\u0301.png", "tea/a.png"])).splits["train"]
    assert all(Path(tmp_path, name).exists() for name in samples.names)
