"""Measure how closely pretrained networks agree with timm, and exports with the classifiers they came from.

It needs timm, downloads the weights, and takes any JPEG photos.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from PIL import Image, ImageOps

import striate as st
from benchmarks import report
from striate.graph import Array

PRETRAINED = (
    "resnet18.a1_in1k",
    "resnet50.a1_in1k",
    "inception_v3.tv_in1k",
    "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0.ra_in1k",
    "convnext_tiny.in12k_ft_in1k",
)


def upright(path: Path) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def export_differences(classifier: st.Classifier, own: Array, others: list, folder: Path) -> report.Row:
    """The largest difference in a probability, on samples of the network's own size and on the others."""
    classifier.save(folder / "model.safetensors")
    export = ["export", "model.safetensors", "--out", "model.onnx"]
    subprocess.run(
        [sys.executable, "-m", "striate.cli", *export], cwd=folder, check=True, stdout=subprocess.PIPE
    )
    session = onnxruntime.InferenceSession(folder / "model.onnx")

    def difference(samples: Array, expected: Array) -> float:
        return float(abs(session.run(None, {"samples": samples})[0] - expected).max())

    raw = (np.asarray(upright(x) if isinstance(x, Path) else x)[None] for x in others)
    return {
        "export, own size": max(difference(own[:n], classifier.predict_proba(own[:n])) for n in (1, 3, 7)),
        "export, resized": max(map(difference, raw, classifier.predict_proba(others))),
    }


def pretrained(names: Sequence[str], photos: list[Path], folder: Path) -> Iterator[report.Row]:
    for name in names:
        module = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
        with torch.no_grad():
            theirs = module(torch.stack([transform(upright(path)) for path in photos])).numpy()
        classifier = st.pretrained(f"timm/{name}")
        own = np.stack([upright(path).resize(classifier.model_.input_shape[:2]) for path in photos])
        row = export_differences(classifier, own, photos, folder)
        loaded = st.Classifier.load(folder / "model.safetensors")
        gaps = [abs(ours.model_(ours.preprocess(photos)) - theirs).max() for ours in (classifier, loaded)]
        yield {"network": name, "logits, to timm's": float(max(gaps)), **row}


def named(photos: list[Path], folder: Path) -> Iterator[report.Row]:
    """Each network is first trained a little, so that its answers depend on the sample."""
    for name in st.zoo.NETWORKS:
        shape = st.zoo.usual_input(name)
        if len(shape) == 3:
            mode = "RGB" if shape[-1] == 3 else "L"
            own = np.stack([upright(path).resize(shape[:2]).convert(mode) for path in photos])
            own = own.reshape(-1, *shape)
            others = (
                photos if mode == "RGB" else [np.atleast_3d(upright(path).convert(mode)) for path in photos]
            )
        else:
            random = np.random.default_rng(0)
            own = random.standard_normal((len(photos), *shape), np.float32)
            space = (
                shape[:-1] if len(shape) == 2 else [n + 9 for n in shape[:-1]]
            )  # signals keep their length
            others = list(random.standard_normal((3, *space, shape[-1]), np.float32))
        classifier = st.Classifier(name, epochs=3, batch_size=8).fit(own, np.arange(len(own)) % 3)
        yield {"network": name, **export_differences(classifier, own, others, folder)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+", help="seven or more")
    parser.add_argument("--only", metavar="NAME", help="one of timm's networks, with its tag")
    options = parser.parse_args()
    names = [options.only] if options.only else PRETRAINED
    with tempfile.TemporaryDirectory() as folder:
        report.show("Pretrained networks", list(pretrained(names, options.photos, Path(folder))))
        if not options.only:
            report.show("Named networks", list(named(options.photos, Path(folder))))


if __name__ == "__main__":
    main()
