"""Finding masks, and reading what their values mean."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from toy_masks import blobs, save, touching, write_pairs

from striate import StriateError, data
from striate.data.outlines import Outline, Outlines, RunLengths
from striate.tasks import Labels, Segment
from striate.tasks.segment.legend import IGNORED

WANTED = {"task": "segment", "wanted": "masks"}
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 128, 255]], np.uint8)


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def loaded(folder, **hints):
    samples = data.read(folder, hints=data.Hints(**hints)).splits["train"]
    return data.load(samples, data.Tiling((8, 8, 1)), skip=True)


def understood(folder, **hints):
    labels = loaded(folder, **hints).labels
    task = Segment.of(Labels(labels))
    return task.legend, [truth.classes(...) for truth in task.encode(labels)]


@pytest.mark.parametrize(
    ("picture", "mask", "others"),
    [
        ("images/{}.png", "masks/{}.png", []),
        ("imgs/img00{}.jpg", "gt/mask_{}.png", []),
        ("imagesTr/liver_{}.nii.gz", "labelsTr/liver_{}.nii.gz", []),
        ("imagesTr/la_00{}_0000.nii.gz", "labelsTr/la_00{}.nii.gz", []),
        ("train/{}.jpg", "train_masks/{}_mask.gif", []),
        ("train/0016E5_0{}.png", "train_labels/0016E5_0{}_L.png", []),
        ("{}.tif", "{}_mask.tif", []),
        ("{}_sat.jpg", "{}_mask.png", []),
        ("volume-{}.nii", "segmentation-{}.nii", []),
        ("case_0{}/imaging.nii.gz", "case_0{}/segmentation.nii.gz", []),
        ("Input/ISIC_{}.jpg", "Ground Truth/ISIC_{}_segmentation.png", []),
        ("images/pet_{}.jpg", "annotations/trimaps/pet_{}.png", []),
        ("JPEGImages/2007_{}.jpg", "SegmentationClass/2007_{}.png", ["SegmentationObject/2007_{}.png"]),
        ("images/{}_training.tif", "1st_manual/{}_manual1.gif", ["mask/{}_training_mask.gif"]),
        (
            "leftImg8bit/ulm/ulm_{}_leftImg8bit.png",
            "gtFine/ulm/ulm_{}_gtFine_labelIds.png",
            ["gtFine/ulm/ulm_{}_gtFine_color.png", "gtFine/ulm/ulm_{}_gtFine_instanceIds.png"],
        ),
    ],
)
def test_masks_are_found_under_the_names_that_people_use(tmp_path, picture, mask, others):
    touch(tmp_path, [name.format(n) for name in (picture, mask, *others) for n in range(8, 24)])
    dataset = data.read(tmp_path)
    samples = dataset.splits["train"]
    pairs = {(item, *label.files) for item, label in zip(samples.items, samples.labels, strict=True)}
    assert pairs == {(tmp_path / picture.format(n), tmp_path / mask.format(n)) for n in range(8, 24)}
    assert dataset.label_kind == "masks"


def test_the_decathlons_layout_gives_names_and_unlabelled_test_samples(tmp_path):
    touch(tmp_path, [f"{folder}/a_{n}.nii.gz" for folder in ("imagesTr", "labelsTr") for n in range(3)])
    touch(tmp_path, ["imagesTs/a_7.nii.gz", "imagesTr/._a_0.nii.gz"])
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"0": "background", "1": "spleen"}}))
    splits = data.read(tmp_path).splits
    assert splits["test"].labels is None and len(splits["train"]) == 3
    assert splits["train"].labels[0].reading.names == ((0, "background"), (1, "spleen"))


def test_nnunets_label_ignore_is_ignored(tmp_path):
    write_pairs(tmp_path, range(4))
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "rim": 1, "ignore": 2}}))
    legend, _ = understood(tmp_path)
    assert (legend.names, legend.ignored) == (("background", "rim"), (2,))


def test_splits_may_reuse_names_and_several_kinds_need_a_choice(tmp_path):
    touch(
        tmp_path,
        [
            f"{x}/{kind}/{n}.png"
            for x in ("train", "val")
            for kind in ("img", "masks/disc", "masks/cup")
            for n in range(3)
        ],
    )
    with pytest.raises(StriateError, match=r"several masks.*--label"):
        data.read(tmp_path)
    validation = data.read(tmp_path, hints=data.Hints(label="cup", **WANTED)).splits["validation"]
    assert validation.labels[1].files == (tmp_path / "val/masks/cup/1.png",)


def test_a_table_may_pair_them_and_give_splits_and_groups(tmp_path):
    touch(tmp_path, [f"files/{name}.png" for name in "abcdefg"])
    rows = "a.png,d.png,train,1", "b.png,,train,2", "c.png,files/e.png,val,3", "f.png,,test,4"
    (tmp_path / "list.csv").write_text("\n".join(["image,mask_path,split,patient_id", *rows]))
    train, validation, test = data.read(tmp_path).splits.values()
    assert validation.labels[0].files == (tmp_path / "files/e.png",) and test.labels is None
    assert train.groups.tolist() == [1, 2] and str(train.items[1]) == "it has no mask"


def test_a_list_of_the_pairs_is_no_table_of_labels(tmp_path):
    """As in CamVid."""
    touch(tmp_path, [f"{folder}/{n}.png" for folder in ("train", "trainannot") for n in range(6)])
    (tmp_path / "train.txt").write_text(
        "".join(f"/a/train/{n}.png /a/trainannot/{n}.png\n" for n in range(6))
    )
    assert data.read(tmp_path).label_kind == "masks"


@pytest.mark.parametrize(
    ("picture", "endings", "mask"),
    [
        ("imagesTr/prostate_0{n}_{}.nii.gz", ["0000", "0001"], "labelsTr/prostate_0{n}.nii.gz"),
        ("BraTS20_{n}/BraTS20_{n}_{}.nii", ["flair", "t1", "t1ce", "t2"], "BraTS20_{n}/BraTS20_{n}_seg.nii"),
        ("GLI-{n}-000/GLI-{n}-000-{}.nii", ["t1c", "t1n", "t2f", "t2w"], "GLI-{n}-000/GLI-{n}-000-seg.nii"),
        ("case{n}/{}.nii.gz", ["FLAIR", "T1"], "case{n}/mask.nii.gz"),
        ("images/tile {n}_{}.png", ["nir", "red"], "masks/tile {n}.png"),
    ],
)
def test_a_sample_may_have_a_file_for_each_channel(tmp_path, picture, endings, mask):
    pairs = {
        (*(tmp_path / picture.format(ending, n=n) for ending in endings), tmp_path / mask.format(n=n))
        for n in range(10, 16)
    }
    touch(tmp_path, [path for pair in pairs for path in pair])
    samples = data.read(tmp_path).splits["train"]
    assert {(*x.paths, *y.files) for x, y in zip(samples.items, samples.labels, strict=True)} == pairs


@pytest.mark.parametrize(
    "names",
    [
        ["p{}/p{}_ED.nii", "p{}/p{}_ES.nii", "p{}/p{}_ED_gt.nii", "p{}/p{}_ES_gt.nii"],
        ["{}_image.png", "{}_overlay.png", "{}_mask.png"],
    ],
)
def test_frames_and_drawings_are_no_channels(tmp_path, names):
    touch(tmp_path, [name.format(n, n) for name in names for n in range(6)])
    assert not data.read(tmp_path).schema.channel_endings


def run_lengths(is_inside, order):
    edges = np.flatnonzero(np.diff(is_inside.ravel(order), prepend=False, append=False))
    return " ".join(f"{start + 1} {end - start}" for start, end in edges.reshape(-1, 2))


@pytest.mark.parametrize("order", "FC")
@pytest.mark.parametrize(
    ("header", "row"),
    [("ImageId,ClassId,EncodedPixels", "{}.png,{},{}"), ("Image_Label,EncodedPixels", "{}.png_{},{}")],
)
def test_a_table_of_run_lengths_gives_classes(tmp_path, order, header, row):
    truths = [blobs((24, 40), seed, count=seed)[1] for seed in range(5)]
    rows = []
    for seed, classes in enumerate(truths):
        save(tmp_path / f"train_images/{seed}.png", classes)
        rows += [row.format(seed, kind, run_lengths(classes == kind, order)) for kind in (2, 1)]
    (tmp_path / "train.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "sample_submission.csv").write_text(f"{header}\n{rows[0]}")
    legend, found = understood(tmp_path)
    assert legend.names == ("background", "1", "2") and not legend.separates
    np.testing.assert_array_equal(found, truths)


def test_several_rows_of_run_lengths_for_a_picture_are_its_objects(tmp_path):
    pixels, numbers = touching()
    save(tmp_path / "train/a.png", pixels)
    rows = [f"a,{run_lengths(numbers == n, 'F')}" for n in range(1, numbers.max() + 1)]
    (tmp_path / "masks.csv").write_text("\n".join(["id,rle_mask", *rows]))
    assert understood(tmp_path / "masks.csv")[0].separates
    np.testing.assert_array_equal(loaded(tmp_path / "masks.csv").labels[0].codes, numbers)


def test_a_picture_without_its_mask_or_of_another_size_is_named(tmp_path):
    write_pairs(tmp_path)
    (tmp_path / "masks/3.png").unlink()
    save(tmp_path / "masks/5.png", np.zeros((32, 31), np.uint8))
    assert [sample[1:] for sample in loaded(tmp_path).skipped] == [
        ("images/3.png", "it has no mask"),
        ("images/5.png", "it is 32x32, but its mask 5.png is 32x31"),
    ]


def indexed(classes):
    picture = Image.fromarray(classes)
    picture.putpalette(COLOURS.tobytes())
    return picture


def enlarged_smoothly(classes):
    return Image.fromarray(np.uint8(255) * (classes > 0)).resize((96, 96)).resize((64, 64))


FORMS = {
    "values": (lambda classes: classes, "png"),
    "spread": (lambda classes: np.uint8([0, 128, 255])[classes], "png"),
    "deep": (lambda classes: np.uint16([0, 300, 600])[classes], "tif"),
    "floats": (lambda classes: classes.astype(np.float32), "tif"),
    "indexed": (indexed, "png"),
    "indexed tiff": (indexed, "tif"),
    "coloured": (lambda classes: COLOURS[[0, 2, 1]][classes], "png"),
    "grey as colour": (lambda classes: np.dstack([classes] * 3), "png"),
    "optimised": (lambda classes: Image.fromarray(COLOURS[[0, 2, 1]][classes]).quantize(), "png"),
    "transparent": (
        lambda classes: np.dstack([COLOURS[[1, 2, 1]][classes], np.uint8(255) * (classes > 0)]),
        "png",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_mask_gives_the_same_classes(tmp_path, form):
    convert, suffix = FORMS[form]
    truths = [blobs((32, 32), seed, count=seed + 1)[1] for seed in range(8)]
    for seed, classes in enumerate(truths):
        save(tmp_path / f"images/{seed}.png", blobs((32, 32), seed)[0])
        save(tmp_path / f"masks/{seed}.{suffix}", convert(classes))
    legend, found = understood(tmp_path)
    assert len(legend.codes) == 3 and not legend.is_numbered
    np.testing.assert_array_equal(found, truths)


@pytest.mark.parametrize(
    ("convert", "suffix", "count"),
    [
        (lambda classes: np.uint8(255) * (classes > 0), "jpg", 2),
        (lambda classes: COLOURS[[0, 2, 1]][classes], "jpg", 3),
        (enlarged_smoothly, "png", 2),
    ],
)
def test_blurred_masks_are_read_as_their_true_values(tmp_path, convert, suffix, count):
    truths = [blobs((64, 64), seed, radius=18)[1] for seed in range(6)]
    for seed, classes in enumerate(truths):
        save(tmp_path / f"images/{seed}.png", classes)
        save(tmp_path / f"masks/{seed}.{suffix}", convert(classes), quality=90)
    legend, found = understood(tmp_path)
    assert legend.is_blurred and len(legend.codes) == count
    assert np.mean(np.minimum(truths, count - 1) == found) > 0.99


@pytest.mark.parametrize(
    ("codes", "ignore", "expected"),
    [
        ((0, 1, 255), None, (0, 1, IGNORED)),
        ((0, 1, 255), "none", (0, 1, 2)),
        ((1, 2, 3), "3", (0, 1, IGNORED)),
    ],
)
def test_a_value_may_be_ignored(tmp_path, codes, ignore, expected):
    _, found = understood(write_pairs(tmp_path, range(4), codes=codes), ignore=ignore)
    np.testing.assert_array_equal(found[0], np.array(expected)[blobs((32, 32))[1]])


def test_numbered_objects_are_told_from_organs(tmp_path):
    for seed in range(10):
        pixels, numbers = touching(seed=seed)
        organs = np.uint8(np.arange(48) // 8 * (pixels[:, :1] >= 0))
        for folder, mask in ("cells", numbers), ("organs", organs):
            save(tmp_path / folder / f"images/{seed}.png", pixels)
            save(tmp_path / folder / f"masks/{seed}.png", mask)
        for number in range(1, numbers.max() + 1):
            save(tmp_path / f"files/id{seed}/images/id{seed}.png", pixels)
            save(
                tmp_path / f"files/id{seed}/masks/{seed}ab{number}cd0123ef.png",
                np.uint8(255) * (numbers == number),
            )
    assert understood(tmp_path / "cells")[0].is_numbered
    assert not understood(tmp_path / "cells", masks="classes")[0].is_numbered
    assert len(understood(tmp_path / "organs")[0].codes) == 6
    np.testing.assert_array_equal(loaded(tmp_path / "files", **WANTED).labels[2].codes, touching(seed=2)[1])


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_mask_follows_its_photos_exif_turn(tmp_path, turn):
    """It may have the tag too, or be upright, or for a quarter turn be as the photo is stored."""
    exif, classes = Image.Exif(), blobs((24, 40))[1]
    exif[0x0112] = turn
    upright = np.asarray(
        ImageOps.exif_transpose(Image.open(save(tmp_path / "masks/0.png", classes, exif=exif)))
    )
    save(tmp_path / "masks/1.png", upright)
    save(tmp_path / "masks/2.png", classes if turn > 4 else upright)
    for number in range(3):
        save(tmp_path / f"images/{number}.png", classes, exif=exif)
    found = loaded(tmp_path)
    for scene, mask in zip(found.array, found.labels, strict=True):
        np.testing.assert_array_equal(scene.pixels[..., 0], upright)
        np.testing.assert_array_equal(mask.codes, upright)
    assert len(found) == 3


def test_coco_and_labelme_give_the_same_mask(tmp_path):
    triangle, expected = [[2, 2], [12, 2], [2, 12]], np.zeros((16, 20), np.uint8)
    expected[2:12, 2:12] = 2 * (np.add.outer(np.arange(10), np.arange(10)) < 9)
    expected[10:14, 15:19] = 1
    shapes = [
        {"label": "roof", "points": triangle, "shape_type": "polygon"},
        {"label": "door", "points": [[19, 14], [15, 10]], "shape_type": "rectangle"},
    ]
    door = {"size": [16, 20], "counts": [15 * 16 + 10, 4, 12, 4, 12, 4, 12, 4, 18]}
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "height": 16, "width": 20}],
        "categories": [{"id": 4, "name": "roof"}, {"id": 9, "name": "door"}],
        "annotations": [
            {"image_id": 1, "category_id": 4, "segmentation": [np.ravel(triangle).tolist()]},
            {"image_id": 1, "category_id": 9, "segmentation": door},
        ],
    }
    for folder, name, document in ("labelme", "a.json", {"shapes": shapes}), ("coco", "all.json", coco):
        save(tmp_path / folder / "a.png", expected)
        (tmp_path / folder / name).write_text(json.dumps(document))
        legend, (classes,) = understood(tmp_path / folder)
        assert legend.names == ("background", "door", "roof") and legend.separates
        np.testing.assert_array_equal(classes, expected)


def test_compressed_run_lengths_are_cocos():
    """pycocotools encodes this mask so."""
    expected = np.zeros((40, 30), np.uint16)
    expected[5:38, 2:5], expected[1:3, 20] = 1, 1
    outlines = Outlines((Outline("a", {"size": [40, 30], "counts": "e2Q17000db0QObI"}),))
    np.testing.assert_array_equal(outlines.decode((40, 30), None), expected)


@pytest.mark.parametrize(
    "shape",
    [
        *([[1, 2, 3]], [[0, 0, 5, float("nan"), 3, 3]], {"counts": [5]}, {"x": 1}, 7),
        *map(RunLengths, ["1 2 3", "0 2", "5 3 6 1", "60 6", "1 x", "1 " + "9" * 30]),
    ],
)
def test_a_damaged_outline_is_named(shape):
    with pytest.raises(StriateError, match="outline number 1 is damaged"):
        Outlines((Outline("a", shape),)).decode((8, 8), None)


def test_scenes_come_back_from_the_cache_until_a_mask_changes(tmp_path):
    def digest():
        samples = data.read(tmp_path).splits["train"]
        return data.load(samples, data.Tiling((8, 8, 1)), cache=True).digest()

    write_pairs(tmp_path, range(3))
    first = digest()
    assert digest() == first
    save(tmp_path / "masks/1.png", np.ones((32, 32), np.uint8))
    assert digest() != first
