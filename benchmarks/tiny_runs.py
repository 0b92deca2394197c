"""A tiny data set and a command for each task and kind of data, for the trials of kills and of clusters."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import striate as st
from striate import data, tasks
from striate.predictor import Predictor
from tests import sounds, toy_boxes, toy_faults, toy_logs, toy_masks, toy_tables

Arguments = list[object]  # of `striate train`


def _shapes(folder: Path, count: int = 48, side: int = 32) -> Path:
    random = np.random.default_rng(0)
    for number in range(count):
        picture, ((*_, name),) = toy_boxes.scene(random, (side, side), objects=1)
        toy_boxes.put(folder / "shapes" / name / f"{number}.png", picture)
    return folder / "shapes"


def _backbone(folder: Path) -> Path:
    """A classifier's file, which stands in for pretrained weights."""
    shape, path = (64, 64, 3), folder / "backbone.safetensors"
    model = st.Model(toy_boxes.tiny_backbone(), shape, seed=0)
    scaling = data.Preprocessing(shape, mean=(125.0,), std=(50.0,))
    Predictor(model, scaling, tasks.Classify.named(np.array(["a", "b"]))).save(path)
    return path


def _table(folder: Path, task: str) -> Arguments:
    return [folder / "table.csv", *toy_tables.write_task(folder / "table.csv", task)]


def _log(folder: Path) -> Path:
    toy_logs.people().to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


def _sounds(folder: Path) -> Path:
    sounds.write_glides(folder / "glides", 24)
    return folder / "glides"


def _boxes(folder: Path) -> Path:
    return toy_boxes.write_yolo(folder / "boxes", toy_boxes.scenes({"train": 24, "val": 12}))


def _masks(folder: Path) -> Path:
    return toy_masks.write_pairs(folder / "masks", range(16), (16, 16))


def _hums(folder: Path) -> Path:
    np.save(folder / "hums.npy", toy_faults.hums(200))
    return folder / "hums.npy"


_MLP = "--model", "mlp", "--epochs", 4
_QUICK = "--effort", "quick"
_BRIEFLY = *_QUICK, "--epochs", 3

# Each writes its data into a folder. Only `pretrained` needs a download.
RUNS: dict[str, Callable[[Path], Arguments]] = {
    "scratch": lambda folder: [_shapes(folder), *_BRIEFLY],
    "pretrained": lambda folder: [_shapes(folder), "--model", "timm/convnext_atto.d2_in1k", "--size", 32],
    "unfreeze": lambda folder: [_shapes(folder), "--model", _backbone(folder), "--unfreeze", 3],
    "filterbank": lambda folder: _table(folder, "classify"),
    "contest": lambda folder: [*_table(folder, "classify"), "--effort", "best"],
    "sound": lambda folder: [_sounds(folder), *_QUICK],
    "log": lambda folder: [_log(folder)],
    "log-by-steps": lambda folder: [_log(folder), *_MLP, "--patience", 2],
    "tag": lambda folder: [*_table(folder, "tag"), *_MLP],
    "regress": lambda folder: [*_table(folder, "regress"), *_MLP],
    "folds": lambda folder: [*_table(folder, "classify"), *_MLP, "--folds", 3],
    "segment": lambda folder: [_masks(folder), *_BRIEFLY, "--batch-size", 4, "--validation", 0.25],
    "detect": lambda folder: [_boxes(folder), *_BRIEFLY, "--model", _backbone(folder), "--size", 64],
    "anomaly": lambda folder: [_hums(folder), "--task", "anomaly"],
    "anomaly-pictures": lambda folder: [toy_faults.write_mvtec(folder / "cloth"), "--task", "anomaly"],
}


def command(name: str, folder: Path) -> list[str]:
    """Writes the data into a new folder, and gives the arguments of `striate` that train on it."""
    folder.mkdir(parents=True)
    return ["train", *map(str, RUNS[name](folder))]
