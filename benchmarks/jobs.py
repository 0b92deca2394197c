"""Seeded data for each kind of job, in shapes that no recipe or kernel was tuned on.

Each job has a folder. `train` and `test` in it are labelled, `one.*` is one input, `many` holds many, and
`large.*` is one large input. The labels are easy, since only the time is of interest.
"""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
from PIL import Image, ImageDraw

COLOURS = "red", "blue", "white"
PHOTO_COUNTS = {"train": 48, "test": 24}
PHOTO_SIDES, LARGE_PHOTO = (240, 900), (4100, 2900)
DISC_WIDTHS = 22, 44
MOST_DISCS, LARGE_PHOTO_DISCS = 40, 2000
ICON_COUNTS, ICON_SIDE = {"train": 2400, "test": 3000}, 36
CLASSES, TAGS, TAGS_AN_ICON = 600, 150, 3
SOUND_COUNTS, SOUND_RATE, LONG_SOUND_SECONDS = {"train": 120, "test": 200}, 22_050, 600
LOG_ROWS, LOG_CHANNELS, LOG_RATE = {"train": 60_000, "test": 30_000, "large": 400_000}, 9, 100
TABLE_ROWS, TABLE_COLUMNS = {"train": 400, "test": 2000}, 1700
SIGNAL_COUNTS, SIGNAL_SHAPE, SIGNAL_CLASSES = {"train": 360, "test": 2000}, (333, 7), 30

Random = np.random.Generator


class Disc(NamedTuple):
    colour: int
    box: tuple[int, int, int, int]


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _photo(
    photos: list[Path], random: Random, size: tuple[int, int], count: int, colour: int | None = None
) -> tuple[Image.Image, list[Disc]]:
    """One of the photos, stretched to the size, with discs drawn on it."""
    picture = Image.open(photos[random.integers(len(photos))]).convert("RGB").resize(size)
    discs = []
    for width in random.integers(*DISC_WIDTHS, count).tolist():
        left, top = random.integers(np.subtract(size, width)).tolist()
        own_colour = int(random.integers(len(COLOURS))) if colour is None else colour
        discs.append(Disc(own_colour, (left, top, left + width, top + width)))
        ImageDraw.Draw(picture).ellipse(discs[-1].box, COLOURS[own_colour], "black", width=2)
    return picture, discs


def _photo_sizes(random: Random) -> Iterator[tuple[str, int, tuple[int, int]]]:
    """Each photo's split, number and size. Hardly any two have the same size."""
    for split, count in PHOTO_COUNTS.items():
        for number in range(count):
            width, height = random.integers(*PHOTO_SIDES, 2).tolist()
            yield split, number, (width, height)


def _large_photo(folder: Path, photos: list[Path], random: Random) -> None:
    _photo(photos, random, LARGE_PHOTO, LARGE_PHOTO_DISCS)[0].save(folder / "large.jpg")


def transfer(folder: Path, photos: list[Path], random: Random) -> None:
    for split, number, size in _photo_sizes(random):
        colour = number % len(COLOURS)
        picture, _ = _photo(photos, random, size, MOST_DISCS, colour)
        picture.save(_made(folder / split / COLOURS[colour] / f"{number}.jpg"))
    _large_photo(folder, photos, random)


def anomaly(folder: Path, photos: list[Path], random: Random) -> None:
    for split, number, size in _photo_sizes(random):
        is_faulty = split == "test" and number % 2 == 1
        picture, _ = _photo(photos, random, size, 1 if is_faulty else 0)
        picture.save(_made(folder / split / ("spot" if is_faulty else "good") / f"{number}.jpg"))
    _large_photo(folder, photos, random)


def segment(folder: Path, photos: list[Path], random: Random) -> None:
    for split, number, size in _photo_sizes(random):
        picture, discs = _photo(photos, random, size, random.integers(1, MOST_DISCS))
        mask = Image.new("L", size)
        for disc in discs:
            ImageDraw.Draw(mask).ellipse(disc.box, 1 + disc.colour)
        picture.save(_made(folder / split / "images" / f"{number}.jpg"))
        mask.save(_made(folder / split / "masks" / f"{number}.png"))
    _large_photo(folder, photos, random)


def detect(folder: Path, photos: list[Path], random: Random) -> None:
    """In YOLO's layout."""
    for split, number, size in _photo_sizes(random):
        picture, discs = _photo(photos, random, size, random.integers(1, MOST_DISCS))
        corners = np.reshape([disc.box for disc in discs], (-1, 2, 2)) / size
        rows = np.c_[[disc.colour for disc in discs], corners.mean(1), np.ptp(corners, axis=1)]
        picture.save(_made(folder / split / "images" / f"{number}.jpg"))
        np.savetxt(_made(folder / split / "labels" / f"{number}.txt"), rows, "%g")
    _large_photo(folder, photos, random)


def _icon(patterns: np.ndarray, random: Random) -> Image.Image:
    """The mean of some coarse patterns, with noise."""
    coarse = Image.fromarray(patterns.mean(0).astype(np.uint8)).resize((ICON_SIDE, ICON_SIDE))
    return Image.fromarray(random.normal(coarse, 20).clip(0, 255).astype(np.uint8))


def classes(folder: Path, photos: list[Path], random: Random) -> None:
    patterns = random.integers(256, size=(CLASSES, 4, 4, 3))
    for split, count in ICON_COUNTS.items():
        for number in range(count):
            label = number % CLASSES
            _icon(patterns[[label]], random).save(_made(folder / split / f"kind{label}" / f"{number}.png"))


def tag(folder: Path, photos: list[Path], random: Random) -> None:
    patterns = random.integers(256, size=(TAGS, 4, 4, 3))
    for split, count in ICON_COUNTS.items():
        rows = []
        for number in range(count):
            tags = random.choice(TAGS, TAGS_AN_ICON, replace=False)
            _icon(patterns[tags], random).save(_made(folder / split / f"{number}.png"))
            rows.append({"file": f"{number}.png", "tags": " ".join(f"tag{each}" for each in tags)})
        pd.DataFrame(rows).to_csv(folder / split / "tags.csv", index=False)


def _tone(pitch: float, seconds: float, random: Random) -> np.ndarray:
    times = np.arange(round(seconds * SOUND_RATE)) / SOUND_RATE
    return 0.3 * np.sin(2 * np.pi * pitch * times) + random.normal(0, 0.05, len(times))


def sound(folder: Path, photos: list[Path], random: Random) -> None:
    pitches = 220, 440, 880, 1760
    for split, count in SOUND_COUNTS.items():
        for number in range(count):
            pitch = pitches[number % len(pitches)]
            tone = _tone(pitch * random.uniform(0.9, 1.1), random.uniform(1, 3), random)
            soundfile.write(_made(folder / split / f"pitch{pitch}" / f"{number}.wav"), tone, SOUND_RATE)
    soundfile.write(folder / "large.flac", _tone(pitches[0], LONG_SOUND_SECONDS, random), SOUND_RATE)


def _log(rows: int, random: Random) -> pd.DataFrame:
    """Sensors whose rhythm changes with the state, every ten seconds. The clock is written as dates."""
    steps = np.arange(rows)
    states = steps // (10 * LOG_RATE) % 3
    phases = (steps * 0.1 * (1 + states))[:, None] + np.arange(LOG_CHANNELS)
    log = pd.DataFrame(random.normal(np.sin(phases), 0.3).round(4))
    log.columns = [f"sensor_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"[:LOG_CHANNELS]]
    log.insert(0, "time", pd.date_range("2024-03-01", periods=rows, freq=pd.Timedelta(1 / LOG_RATE, "s")))
    return log.assign(state=np.array(["idle", "running", "worn"])[states])


def logs(folder: Path, photos: list[Path], random: Random) -> None:
    for split in "train", "test":
        _log(LOG_ROWS[split], random).to_csv(_made(folder / split / "log.csv"), index=False)
    _log(LOG_ROWS["large"], random).to_csv(folder / "large.csv", index=False)
    for number in range(50):
        _log(10 * LOG_RATE, random).to_csv(_made(folder / "many" / f"{number}.csv"), index=False)


def regress(folder: Path, photos: list[Path], random: Random) -> None:
    """A wide table of spectra, each with one peak whose height is wanted."""
    for split, count in TABLE_ROWS.items():
        heights, places = random.uniform(1, 9, (count, 1)), random.uniform(0.3, 0.7, (count, 1))
        peaks = heights * np.exp(-((np.linspace(0, 1, TABLE_COLUMNS) - places) ** 2) / 0.002)
        table = pd.DataFrame(random.normal(peaks, 0.05).round(4)).add_prefix("band")
        table.assign(target=heights.round(3)).to_csv(_made(folder / split / "spectra.csv"), index=False)
    table[:1].to_csv(folder / "one.csv", index=False)
    table.to_csv(_made(folder / "many" / "spectra.csv"), index=False)


def bank(folder: Path, photos: list[Path], random: Random) -> None:
    """Signals of several channels, in NumPy's files."""
    length, channels = SIGNAL_SHAPE
    pitches = random.uniform(0.05, 1, (SIGNAL_CLASSES, 1, channels))
    for split, count in SIGNAL_COUNTS.items():
        labels = np.arange(count) % SIGNAL_CLASSES
        waves = np.sin(pitches[labels] * np.arange(length)[:, None] + random.uniform(0, 7, (count, 1, 1)))
        signals = random.normal(waves, 0.5).astype(np.float32)
        np.savez(_made(folder / split / "signals.npz"), x=signals, y=labels)
    np.save(folder / "one.npy", signals[:1])
    np.save(_made(folder / "many" / "signals.npy"), signals)


class Job(NamedTuple):
    write: Callable[[Path, list[Path], Random], None]
    options: str = ""  # of `striate train`, to keep it short


JOBS = {
    "transfer": Job(transfer, "--unfreeze 0"),
    "anomaly": Job(anomaly, "--task anomaly"),
    "segment": Job(segment, "--epochs 1"),
    "detect": Job(detect, "--epochs 1"),
    "classes": Job(classes, "--epochs 2"),
    "tag": Job(tag, "--epochs 2 --task tag"),
    "sound": Job(sound),
    "logs": Job(logs, "--label state"),
    "regress": Job(regress),
    "bank": Job(bank),
}


def write(name: str, folder: Path, photos: list[Path]) -> None:
    """Where a job writes no `many` or `one.*`, they are copies of its test samples."""
    JOBS[name].write(folder, photos, np.random.default_rng(0))
    if not (folder / "many").exists():
        for path in (folder / "test").rglob("*"):
            if path.suffix in (".jpg", ".png", ".wav") and path.parent.name != "masks":
                shutil.copy(path, _made(folder / "many" / path.name))
    if not any(folder.glob("one.*")):
        first = min((folder / "many").iterdir())
        shutil.copy(first, folder / f"one{first.suffix}")
