"""Pictures of coloured shapes, and their boxes in each layout."""

import json

import numpy as np
from PIL import Image, ImageDraw

from striate import nn

CLASSES = ["square", "disc"]  # not sorted, as in most sets
COLOURS = {"square": (230, 60, 40), "disc": (40, 90, 240)}


def scene(generator, size=(56, 64), objects=2):
    """A picture, and rows of (left, top, right, bottom, class) that do not overlap."""
    picture = Image.fromarray(generator.integers(100, 150, (*size, 3), np.uint8))
    rows = []
    for _ in range(20 * objects):
        side = int(generator.integers(14, 24))
        top, left = (int(generator.integers(length - side)) for length in size)
        is_free = all(left > r or left + side < l or top > b or top + side < t for l, t, r, b, _ in rows)  # noqa: E741
        if is_free and len(rows) < objects:
            name = CLASSES[generator.integers(2)]
            pen = ImageDraw.Draw(picture)
            draw = pen.rectangle if name == "square" else pen.ellipse
            draw([left, top, left + side - 1, top + side - 1], COLOURS[name])
            rows.append((left, top, left + side, top + side, name))
    return picture, rows


def scenes(counts, seed=0):
    """By split, and then by name. Every sixth picture shows nothing."""
    generator = np.random.default_rng(seed)
    return {
        split: {f"{split[:2]}{n:02}": scene(generator, objects=2 if n % 6 < 5 else 0) for n in range(count)}
        for split, count in counts.items()
    }


def tiny_backbone():
    """A classifier with maps at strides 8 and 16."""
    stages = nn.Conv(16, 8, stride=8), nn.ReLU(), nn.Conv(16, 2, stride=2), nn.ReLU()
    return nn.Sequential(*stages, nn.GlobalAvgPool(), nn.Dense(2))


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        content.save(path)
    return path


def yolo_text(picture, rows):
    width, height = picture.size
    return "".join(
        f"{CLASSES.index(name)} {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
        f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
        for x0, y0, x1, y1, name in rows
    )


def voc_text(size, rows, difficult=()):
    objects = "".join(
        f"<object><name>{name}</name><difficult>{int(n in difficult)}</difficult><bndbox><xmin>{x0}</xmin>"
        f"<ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for n, (x0, y0, x1, y1, name) in enumerate(rows)
    )
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>"
    )


def coco_document(pictures):
    images, annotations = [], []
    for number, (name, (picture, rows)) in enumerate(pictures.items()):
        images.append(
            {"id": number, "file_name": f"{name}.png", "width": picture.width, "height": picture.height}
        )
        for x0, y0, x1, y1, kind in rows:
            bbox = [x0, y0, x1 - x0, y1 - y0]
            record = {"image_id": number, "category_id": 5 + CLASSES.index(kind), "bbox": bbox, "iscrowd": 0}
            annotations.append(
                record | {"id": len(annotations) + 1, "area": bbox[2] * bbox[3], "segmentation": []}
            )
    categories = [{"id": 5 + number, "name": name} for number, name in enumerate(CLASSES)]
    return {"images": images, "annotations": annotations, "categories": categories}


def write_yolo(root, splits):
    for split, pictures in splits.items():
        for name, (picture, rows) in pictures.items():
            put(root / split / "images" / f"{name}.png", picture)
            if rows:
                put(root / split / "labels" / f"{name}.txt", yolo_text(picture, rows))
    places = "".join(f"{split}: /Users/someone/shapes/{split}/images\n" for split in splits)
    put(root / "data.yaml", f"{places}names: {CLASSES}\n")
    return root


def write_voc(root, splits):
    for split, pictures in splits.items():
        put(root / "ImageSets" / "Main" / f"{split}.txt", "\n".join(reversed(pictures)))
        for name, (picture, rows) in pictures.items():
            put(root / "JPEGImages" / f"{name}.png", picture)
            put(root / "Annotations" / f"{name}.xml", voc_text(picture.size, rows[::-1]))
    return root


def write_coco(root, splits):
    for split, pictures in splits.items():
        document = coco_document(dict(reversed(pictures.items())))
        put(root / "annotations" / f"instances_{split}2017.json", json.dumps(document))
        for name, (picture, _) in pictures.items():
            put(root / f"{split}2017" / f"{name}.png", picture)
    return root


def write_table(root, splits):
    for split, pictures in splits.items():
        lines = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
        for name, (picture, rows) in pictures.items():
            put(root / split / f"{name}.png", picture)
            start = f"{name}.png,{picture.width},{picture.height}"
            lines += [f"{start},{kind},{x0},{y0},{x1},{y1}" for x0, y0, x1, y1, kind in rows] or [
                f"{start},,,,,"
            ]
        put(root / split / "_annotations.csv", "\n".join(lines))
    return root


WRITERS = [write_yolo, write_voc, write_coco, write_table]
