"""The magnetic tiles of Huang, Qiu and Yuan (2020), laid out as MVTec's sets are.

Each tile was photographed under six exposures, with neighbouring numbers. A random split puts a tile's other
pictures among the training samples; a split by runs of 48 numbers holds out whole tiles.

The recipe was chosen on the development split: runs 0, 5, 10 and 15, and every third block of six faulty
pictures. The test splits score none of those faulty pictures, and the split by runs none of those good ones.
"""

import re
import shutil
from pathlib import Path

import numpy as np

KINDS = "Blowhole", "Break", "Crack", "Fray", "Uneven"
SPLITS = "runs", "random", "development"
_RUN, _EXPOSURES, _PARTS = 48, 6, 5
_DEVELOPMENT_RUNS, _TEST_RUNS = 0, 2  # modulo _PARTS


def _pictures(source: Path, kind: str) -> list[Path]:
    paths = (source / f"MT_{kind}" / "Imgs").glob("*.jpg")
    return sorted(paths, key=lambda path: int(re.findall(r"num_(\d+)", path.name)[0]))


def _good_splits(count: int, split: str) -> dict[str, np.ndarray]:
    part = np.arange(count) // _RUN % _PARTS
    if split == "development":
        return {"train": ~np.isin(part, (_DEVELOPMENT_RUNS, _TEST_RUNS)), "test": part == _DEVELOPMENT_RUNS}
    if split == "random":
        part = np.random.default_rng(0).permutation(part)
    return {"train": part != _TEST_RUNS, "test": part == _TEST_RUNS}


def lay_out(source: Path, root: Path, split: str) -> Path:
    def copy(path: Path, *parts: str) -> None:
        root.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, root.joinpath(*parts))

    good = _pictures(source, "Free")
    for name, chosen in _good_splits(len(good), split).items():
        for place in np.flatnonzero(chosen):
            copy(good[place], name, "good", good[place].name)
    for kind in KINDS:
        for place, path in enumerate(_pictures(source, kind)):
            if (place // _EXPOSURES % 3 == 1) == (split == "development"):
                copy(path, "test", kind.lower(), path.name)
                copy(path.with_suffix(".png"), "ground_truth", kind.lower(), f"{path.stem}_mask.png")
    return root
