"""Reading boxes, in each layout and as people leave them."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from toy_boxes import WRITERS, coco_document, put, scenes, voc_text, write_coco, write_voc, write_yolo

from striate import data
from striate.data.sources.boxes import coco
from striate.errors import StriateError

SPLITS = scenes({"train": 6, "val": 2, "test": 2})
PICTURE = Image.new("RGB", (100, 50), "grey")
CAT = [("cat", (10, 5, 30, 25))]
YOLO_CAT = "0 0.2 0.3 0.2 0.4\n"
DETECT = data.Hints(task="detect", wanted="boxes")


def load(samples):
    return data.load(samples, data.Tiling((8, 8, 3)), skip=True)


def boxes(samples):
    return [[(box.name, box.corners) for box in label.boxes] for label in load(samples).labels]


def folder(root, pictures, texts):
    for name in pictures.split():
        put(root / name, PICTURE)
    for name, text in texts.items():
        put(root / name, text)
    return root


def expected(split):
    return [sorted((row[4], row[:4]) for row in rows) for _, rows in SPLITS[split].values()]


@pytest.mark.parametrize("write", WRITERS)
def test_every_layout_gives_the_same_boxes(tmp_path, write):
    dataset = data.read(write(tmp_path / "shapes", SPLITS).parent)  # as unpacking an archive leaves it
    assert dataset.label_kind == "boxes"
    assert list(map(boxes, dataset.splits.values())) == list(map(expected, SPLITS))


@pytest.mark.parametrize(
    ("write", "part"),
    [
        (write_yolo, "data.yaml"),
        (write_yolo, "test"),
        (write_yolo, "test/images"),
        (write_coco, "annotations/instances_test2017.json"),
        (WRITERS[-1], "test/_annotations.csv"),
    ],
)
def test_part_of_a_set_can_be_named(tmp_path, write, part):
    _, samples = data.read(write(tmp_path, SPLITS) / part, hints=DETECT).for_evaluation()
    assert boxes(samples) == expected("test")


@pytest.mark.parametrize(
    "config",
    [
        "path: ../datasets/pets\ntrain: images/train\nval: images/val\nnames:\n  0: cat\n",
        "train: ../images/train\nval: ../images/val\ntest: ../images/test\nnames: [cat]",
        "train: C:\\Users\\me\\pets\\images\\train\nval: D:\\pets\\images\\val\nnames: [cat]",
        "train: [train.txt]\nval: images/val\nnames: [cat]",
        "train: /gone/photos\nval: /gone/more\nnames: [cat]",
    ],
)
def test_the_paths_of_a_data_yaml_are_found(tmp_path, config):
    texts = {
        "labels/train/a.txt": YOLO_CAT,
        "labels/val/a.txt": "",
        "train.txt": "/content/images/train/a.png",
    }
    dataset = data.read(
        folder(tmp_path, "images/train/a.png images/val/a.png", texts | {"data.yaml": config})
    )
    assert {split: boxes(samples) for split, samples in dataset.splits.items()} == {
        "train": [CAT],
        "validation": [[]],
    }


@pytest.mark.parametrize(
    "line",
    [
        "\ufeff0 0.2 0.3 0.2 0.4\r\n\r\n",
        "0.0\t2e-1\t.3\t0.2\t0.4 0.93",
        "0 0,2 0,3 0,2 0,4",
        "0,0.2,0.3,0.2,0.4",
        "0 0.1 0.1 0.3 0.2 0.2 0.5",
    ],
)
def test_spellings_of_a_yolo_line(tmp_path, line):
    root = folder(tmp_path, "a.png", {"a.txt": line, "classes.txt": "cat\ndog\n"})
    assert boxes(data.read(root).splits["train"]) == [CAT]


def test_yaml_keeps_names_as_text_and_runs_nothing(tmp_path):
    config = f"names: [no, 007]\nmade: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']"
    root = folder(tmp_path, "a.png", {"a.txt": YOLO_CAT + "1 .5 .5 .1 .2", "data.yaml": config})
    assert [name for name, _ in boxes(data.read(root).splits["train"])[0]] == ["007", "no"]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("b.txt", "0 20 15 20 20", "line 1: .*look like pixels"),
        ("b.txt", YOLO_CAT + "2 .5 .5 .1 .1", "line 2: there is no class 2"),
        ("b.txt", "0 .5 .5", "expected a class and four numbers"),
        ("b.txt", "0 nan .5 .1 .1", "finite"),
        ("b.xml", "<annotation><object>", "damaged"),
        ("b.xml", '<!DOCTYPE a [<!ENTITY e "text">]><annotation>&e;</annotation>', "DOCTYPE"),
        ("b.xml", voc_text((100, 50), [(200, 5, 230, 25, "cat")]), "outside its 100x50"),
        ("b.xml", voc_text((70, 70), [(10, 5, 30, 25, "cat")]), "drawn on 70x70"),
        ("b.xml", " " * (1 << 24) + "<annotation/>", "limit of 16 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_of_boxes_names_its_picture(tmp_path, name, text, reason):
    good = (
        {"a.txt": YOLO_CAT} if name == "b.txt" else {"a.xml": voc_text((100, 50), [(10, 5, 30, 25, "cat")])}
    )
    root = folder(tmp_path, "a.png b.png", good | {name: text, "classes.txt": "cat"})
    loaded = load(data.read(root).splits["train"])
    (skipped,) = loaded.skipped
    assert len(loaded) == 1 and skipped.name == "b.png"
    with pytest.raises(StriateError, match=reason):
        raise StriateError(skipped.reason)


def test_boxes_are_clipped_turned_round_or_dropped(tmp_path):
    rows = [
        (-5, 5, 30, 80, "over"),
        (30, 25, 10, 5, "reversed"),
        (9, 9, 9, 20, "flat"),
        (120, 0, 130, 9, "out"),
    ]
    root = folder(tmp_path, "a.png", {"a.xml": voc_text((0, 0), rows, difficult=[1])})
    (label,) = load(data.read(root).splits["train"]).labels
    assert label.boxes == (("over", (0, 5, 30, 50), "plain"), ("reversed", (10, 5, 30, 25), "difficult"))
    assert label.dropped == 2


@pytest.mark.parametrize(
    ("stated", "corners"),
    [((200, 100), (20, 10, 60, 50)), ((50, 100), (10, 5, 30, 25)), ((0, 0), (10, 5, 30, 25))],
)
def test_a_stated_size_that_is_not_the_pictures(tmp_path, stated, corners):
    root = folder(tmp_path, "a.png", {"a.xml": voc_text(stated, [(*corners, "cat")])})
    assert boxes(data.read(root).splits["train"]) == [CAT]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("marked_on", ["upright", "stored"])
def test_boxes_stay_on_their_objects_under_exif_turns(tmp_path, orientation, marked_on):
    if marked_on == "stored" and orientation < 5:
        orientation = 1  # nothing would show that a picture of the same size was marked before its turn
    stored, exif = Image.new("L", (100, 50)), Image.Exif()
    stored.paste(255, (10, 5, 30, 20))
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.jpg", exif=exif, quality=100)
    with Image.open(tmp_path / "a.jpg") as opened:
        marked = stored if marked_on == "stored" else ImageOps.exif_transpose(opened)
    put(tmp_path / "a.xml", voc_text(marked.size, [(*marked.point(lambda x: x > 128).getbbox(), "cat")]))
    loaded = load(data.read(tmp_path).splits["train"])
    assert (
        Image.fromarray(loaded.array[0].pixels[..., 0] > 128).getbbox() == loaded.labels[0].boxes[0].corners
    )


def test_pictures_with_no_file_show_nothing_unless_most_have_none(tmp_path):
    root = folder(tmp_path, "a.png b.png", {"a.txt": YOLO_CAT, "classes.txt": "cat"})
    assert boxes(data.read(root).splits["train"]) == [CAT, []]
    dataset = data.read(folder(root, "c.png", {}))
    assert boxes(dataset.splits["train"]) == [CAT] and "left out 2 pictures" in dataset.notes[-1]


def test_voc_lists_overlap_and_its_masks_are_no_pictures(tmp_path):
    root = write_voc(tmp_path, SPLITS)
    (root / "ImageSets/Main/train.txt").unlink()
    lists = {
        "ImageSets/Main/trainval.txt": "\n".join([*SPLITS["train"], *SPLITS["val"]]),
        "ImageSets/Main/disc_val.txt": "tr00 1",
    }
    dataset = data.read(folder(root, "SegmentationClass/tr00.png", lists), hints=DETECT)
    assert list(map(boxes, dataset.splits.values())) == list(map(expected, SPLITS))


@pytest.mark.parametrize(
    "text",
    [
        "image,source,species,x1,y1,x2,y2\na.png,web,cat,10,5,30,25",
        "image,label,x1,y1,x2,y2\na.png,cat,10,5,30,25",
        "Image ID;Class Name;Left;Top;Width;Height\na;cat;10,0;5;20,0;20",
        "file,category,cx,cy,w,h\na.png,cat,0.2,0.3,0.2,0.4",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.1,0.3,0.1,0.5",
        'image_id,width,height,bbox,label\na,100,50,"[10.0, 5.0, 20.0, 20.0]",cat',
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\ncat,20,10,40,40,a.png,200,100",
        "images/a.png,10,5,30,25,cat",
        "image,label,x1,y1,x2,y2\na.png, cat\0,10,5,30,25",
    ],
)
def test_tables_in_their_usual_headings(tmp_path, text):
    root = folder(tmp_path, "images/a.png", {"boxes.csv": text})
    assert (
        boxes(data.read(root).splits["train"])
        == boxes(data.read(root / "boxes.csv").splits["train"])
        == [CAT]
    )


def test_a_table_may_lie_in_a_folder_beside_its_pictures(tmp_path):
    folder(tmp_path, "images/a.png", {"data/boxes.csv": "image,label,x1,y1,x2,y2\na.png,cat,10,5,30,25"})
    assert boxes(data.read(tmp_path / "data/boxes.csv").splits["train"]) == [CAT]


def test_two_columns_that_could_be_the_classes_ask(tmp_path):
    folder(tmp_path, "a.png", {"boxes.csv": "image,pet,coat,x1,y1,x2,y2\na.png,cat,black,10,5,30,25"})
    with pytest.raises(StriateError, match="choose with --label"):
        data.read(tmp_path)
    assert boxes(data.read(tmp_path, hints=data.Hints(label="pet")).splits["train"]) == [CAT]


def test_a_frame_with_splits_and_groups(tmp_path):
    paths = [str(put(tmp_path / f"{name}.png", PICTURE)) for name in "aabc"]
    corners = {"xmin": 10, "ymin": 5, "xmax": 30, "ymax": 25}
    frame = pd.DataFrame(
        {"path": paths, **corners, "patient": [1, 1, 2, 3], "split": ["train"] * 3 + ["test"]}
    )
    train, test = data.read(frame).splits.values()
    assert list(map(len, boxes(train))) == [2, 1] and boxes(test) == [[("object", CAT[0][1])]]
    assert train.groups.tolist() == [1, 2]
    with pytest.raises(StriateError, match="line 4: the split 'tset'"):
        data.read(frame.replace("test", "tset"))


@pytest.mark.parametrize(
    "given",
    [
        [(10, 5, 30, 25, "cat")],
        [("cat", [10, 5, 30, 25])],
        [{"label": "cat", "probability": 0.9, "box": [10, 5, 30, 25]}],
        {"boxes": np.array([[10, 5, 30, 25]]), "labels": np.array(["cat"])},
    ],
)
def test_boxes_from_python(given):
    assert boxes(data.read([PICTURE, PICTURE], [given, []], hints=DETECT).splits["train"]) == [CAT, []]


def test_faulty_boxes_from_python_name_their_picture():
    with pytest.raises(StriateError, match="picture 2: a box must be four numbers"):
        data.read([PICTURE, PICTURE], [[], [(1, 2, 3)]], hints=DETECT)


@pytest.mark.parametrize("name", [None, np.nan, " "])
def test_a_missing_class_does_not_become_a_name(name):
    with pytest.raises(StriateError, match="picture 1: an object has no class"):
        data.read([PICTURE], [[(10, 5, 30, 25, name)]], hints=DETECT)


def test_labelme_rectangles(tmp_path):
    shape = {"label": "cat", "points": [[30, 5], [10, 25]], "shape_type": "rectangle"}
    root = folder(
        tmp_path, "a.png", {"a.json": json.dumps({"shapes": [shape], "imageWidth": 100, "imageHeight": 50})}
    )
    assert boxes(data.read(root).splits["train"]) == [CAT]


def test_data_that_could_mean_two_tasks_asks(tmp_path):
    document = coco_document({"a": (PICTURE, [(10, 5, 30, 25, "disc")])})
    document["annotations"][0]["segmentation"] = [[10, 5, 30, 9, 20, 25]]
    outlined = folder(tmp_path / "outlined", "a.png", {"labels.json": json.dumps(document)})
    texts = {f"{name}/{name}.xml": voc_text((100, 50), [(10, 5, 30, 25, name)]) for name in ("cat", "dog")}
    in_classes = folder(tmp_path / "pets", "cat/cat.png dog/dog.png", texts)
    for root in outlined, in_classes:
        with pytest.raises(StriateError, match="--task detect"):
            data.read(root)
        assert data.read(root, hints=DETECT).label_kind == "boxes"
    assert data.read(in_classes, hints=data.Hints(task="classify")).label_kind == "classes"


def test_a_coco_file_of_no_split_is_never_lost(tmp_path):
    root = write_coco(tmp_path, SPLITS)
    put(root / "annotations/all.json", json.dumps(coco_document(SPLITS["train"])))
    assert len(data.read(root).splits["train"]) == len(SPLITS["train"])
    folder(root, "new.png", {"annotations/all.json": json.dumps(coco_document({"new": (PICTURE, [])}))})
    with pytest.raises(StriateError, match=r"all\.json has pictures that no split"):
        data.read(root)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-9], "damaged"),
        (
            lambda text: text.replace('"category_id": 5', '"category_id": 9'),
            "category 9, which is not listed",
        ),
        (lambda text: text.replace("file_name", "name"), "lacks 'file_name'"),
        (lambda text: text.replace('"square"', "null"), "category 5 has no name"),
    ],
)
def test_damaged_coco(tmp_path, damage, message):
    put(
        write_coco(tmp_path, SPLITS) / "annotations/instances_train2017.json",
        damage(json.dumps(coco_document(SPLITS["train"]))),
    )
    with pytest.raises(StriateError, match=message):
        data.read(tmp_path)


def test_a_huge_coco_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(coco, "MOST_BYTES", 100)
    with pytest.raises(StriateError, match="larger than the limit"):
        data.read(write_coco(tmp_path, SPLITS))
