import numpy as np
import pytest
from PIL import Image

from striate import data
from striate.errors import StriateError

ASKED = data.Hints(task="anomaly", wanted="faults")


def found(root, paths, hints=None):
    """Each split's samples, as name: (condition, masks)."""
    for path in map(root.joinpath, paths.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.zeros((4, 4), np.uint8)).save(path)
    dataset = data.read(root, hints=hints or data.Hints())
    assert dataset.label_kind == "faults"
    return {
        split: {
            name: (label.name, *(mask.relative_to(root).as_posix() for mask in label.masks))
            for name, label in zip(part.names, part.labels, strict=True)
        }
        for split, part in dataset.splits.items()
    }


def test_masks_of_one_name_go_to_their_own_kind(tmp_path):
    paths = """mask/train/good/0.png mask/test/good/0.png mask/test/cut/0.png mask/test/hole/0.png
        mask/ground_truth/cut/0_mask.png mask/ground_truth/hole/0_mask.png"""
    assert found(tmp_path, paths) == {
        "train": {"mask/train/good/0.png": ("good",)},
        "test": {
            "mask/test/cut/0.png": ("cut", "mask/ground_truth/cut/0_mask.png"),
            "mask/test/good/0.png": ("good",),
            "mask/test/hole/0.png": ("hole", "mask/ground_truth/hole/0_mask.png"),
        },
    }


@pytest.mark.parametrize(
    ("paths", "split", "expected"),
    [
        (
            "train/ok/0.bmp test/ok/0.bmp test/ko/0.bmp ground_truth/ko/0.png",
            "test",
            ("ko", "ground_truth/ko/0.png"),
        ),
        ("train/0.png test/normal/0.png test/bad/1.png", "test", ("bad",)),
        ("train/normal_0.png test/normal_1.png test/anomaly_0.png", "test", ("faulty",)),
        (
            "train/good/0.png validation/good/0.png test/bad/0.png "
            "ground_truth/bad/0/0.png ground_truth/bad/0/1.png",
            "test",
            ("bad", "ground_truth/bad/0/0.png", "ground_truth/bad/0/1.png"),
        ),
        (
            "train/good/0.png test_public/bad/0.png "
            "test_public/ground_truth/bad/0_mask.png test_private/0.png",
            "test",
            ("bad", "test_public/ground_truth/bad/0_mask.png"),
        ),
        (
            "Data/Images/Normal/0.JPG Data/Images/Anomaly/0.JPG Data/Masks/Anomaly/0.png",
            "train",
            ("Anomaly", "Data/Masks/Anomaly/0.png"),
        ),
        ("good/0.png good/1.png", "train", ("good",)),
    ],
    ids=["BTAD", "loose", "by name", "MVTec LOCO", "MVTec AD 2", "VisA", "only good"],
)
def test_layouts_that_leave_no_doubt(tmp_path, paths, split, expected):
    assert expected in found(tmp_path, paths)[split].values()


def test_masks_beside_their_pictures(tmp_path):
    paths = "MT_Free/Imgs/1.jpg MT_Free/Imgs/1.png MT_Crack/Imgs/2.jpg MT_Crack/Imgs/2.png cover.jpg"
    assert found(tmp_path, paths, ASKED)["train"] == {
        "MT_Crack/Imgs/2.jpg": ("MT_Crack", "MT_Crack/Imgs/2.png"),
        "MT_Free/Imgs/1.jpg": ("MT_Free",),
    }


def test_good_beside_bad_are_classes_unless_faults_are_asked_for(tmp_path):
    assert found(tmp_path, "good/0.png bad/0.png", ASKED)
    assert data.read(tmp_path).label_kind == "classes"


def test_numbered_folders_are_groups(tmp_path):
    found(tmp_path, " ".join(f"good/day{day}/{number}.png" for day in range(3) for number in range(2)))
    assert (
        data.read(tmp_path).splits["train"].groups.tolist() == np.repeat(["day0", "day1", "day2"], 2).tolist()
    )


@pytest.mark.parametrize(
    ("header", "first", "labels"),
    [
        ("", range(500, 530), {"good"}),
        ("temperature,t0,t1,t2\n", np.arange(30) % 17 / 4, {"good"}),
        ("", [0, 1] * 15, {0, 1}),
    ],
)
def test_a_column_of_readings_is_not_taken_for_labels(tmp_path, header, first, labels):
    rows = np.c_[
        np.random.default_rng(0).permutation(first), np.random.default_rng(0).integers(0, 999, (30, 3))
    ]
    (tmp_path / "rows.csv").write_text(header + "\n".join(",".join(f"{x:g}" for x in row) for row in rows))
    assert set(data.read(tmp_path / "rows.csv", hints=ASKED).splits["train"].labels.tolist()) == labels


def test_several_products_are_refused(tmp_path):
    with pytest.raises(StriateError, match=r"\(bottle, cable\); a model learns one kind"):
        found(tmp_path, "bottle/train/good/0.png cable/train/good/0.png")
