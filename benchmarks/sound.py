"""The default for sound, through the command. Linux only.

    python -m benchmarks.sound {digits,speakers,resaved,long,esc10} DATA WORK

DATA holds the recordings of the Free Spoken Digit Dataset, or for `esc10` the class folders of ESC-10. WORK
is a folder for the copies and the runs. `resaved` and `long` use the model that `digits` leaves there.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

import striate as st
from benchmarks.commands import WITH_PEAK
from benchmarks.report import Row, show

TEST_TAKES = range(5)
# The suffix, the rate if it changes, the gain, and the seconds of silence on each side
FORMS = {
    "WAV, 44.1 kHz": (".wav", 44_100, 1, 0),
    "WAV, 8 kHz": (".wav", 8000, 1, 0),
    "FLAC, 16 kHz, 12 dB quieter": (".flac", 16_000, 0.25, 0),
    "Ogg, 48 kHz": (".ogg", 48_000, 1, 0),
    "MP3, 44.1 kHz": (".mp3", 44_100, 1, 0),
    "MP3, 8 kHz": (".mp3", 8000, 1, 0),
    "WAV, in 2 s of silence": (".wav", None, 1, 1),
}


def striate(*words: object) -> tuple[str, Row]:
    """What the command prints, and its time and peak memory."""
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", WITH_PEAK, *map(str, words)], capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)
    peak = int(re.findall(r"\d+", result.stderr)[-1]) * 1024 / 1e6
    return result.stdout, {"s": time.perf_counter() - started, "MB": peak}


def train(folder: Path, run: Path, *options: object) -> tuple[dict, Row]:
    shutil.rmtree(run, ignore_errors=True)
    printed, cost = striate("train", folder, "--out", run, "--json", *options)
    return json.loads(printed), cost


def copy(path: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, folder)


def digits(data: Path, work: Path, *options: str) -> Iterator[Row]:
    for path in data.glob("*.wav"):
        digit, _, take = path.stem.split("_")
        copy(path, work / "digits" / ("test" if int(take) in TEST_TAKES else "train") / digit)
    result, cost = train(work / "digits", work / "digits-run", *options)
    yield {"split": result["split"], "accuracy %": f"{100 * result['accuracy']:.2f}", **cost}


def speakers(data: Path, work: Path, *options: str) -> Iterator[Row]:
    for path in data.glob("*.wav"):
        copy(path, work / "speakers" / path.name[0])
    by_speaker = "--group-pattern", "_([a-z]+)_", "--folds", 6
    result, cost = train(work / "speakers", work / "speakers-run", *by_speaker, *options)
    folds = " ".join(f"{100 * fold['accuracy']:.1f}" for fold in result["folds"])
    yield {"split": result["split"], "accuracy %": f"{100 * result['accuracy']:.2f}", "folds": folds, **cost}


def esc10(data: Path, work: Path, *options: str) -> Iterator[Row]:
    """A file's name starts with its fold, and the fifth is the test."""
    for path in data.glob("*/*.ogg"):
        copy(path, work / "esc10" / ("test" if path.name.startswith("5") else "train") / path.parent.name)
    result, cost = train(work / "esc10", work / "esc10-run", *options)
    yield {"split": result["split"], "accuracy %": f"{100 * result['accuracy']:.2f}", **cost}


def resaved(data: Path, work: Path, name: str = "digits") -> Iterator[Row]:
    """How many test clips change their label when they are saved in another form."""
    model, paths = st.load(work / f"{name}-run"), sorted((work / name / "test").glob("*/*"))
    expected, truth = model.predict(paths), [path.parent.name for path in paths]
    (work / "resaved").mkdir(exist_ok=True)
    for form, (suffix, new_rate, gain, silence) in FORMS.items():
        copies = [work / "resaved" / f"{number}{suffix}" for number in range(len(paths))]
        for path, destination in zip(paths, copies, strict=True):
            samples, rate = soundfile.read(path)
            samples = soxr.resample(np.pad(gain * samples, silence * rate), rate, new_rate or rate)
            soundfile.write(destination, samples.clip(-1, 1), new_rate or rate)
        predicted = model.predict(copies)
        accuracy = f"{100 * np.mean(predicted.astype(str) == truth):.2f}"
        yield {
            "saved as": form.ljust(27),
            "changed": int((predicted != expected).sum()),
            "accuracy %": accuracy,
        }


def long(data: Path, work: Path) -> Iterator[Row]:
    """The digits end to end, as 44.1 kHz stereo."""
    minute = np.concatenate([soundfile.read(path)[0] for path in sorted(data.glob("*.wav"))[::15]])
    minute = np.tile(soxr.resample(minute[: 60 * 8000], 8000, 44_100)[:, None], 2)
    for minutes in 1, 15, 60:
        with soundfile.SoundFile(work / "long.wav", "w", 44_100, 2) as file:
            for _ in range(minutes):
                file.write(minute)
        printed, cost = striate("predict", work / "digits-run", work / "long.wav", "--windows")
        yield {"minutes": minutes, "windows": printed.count("\n") - 1, **cost}
    (work / "long.wav").unlink()


def main() -> None:
    cases = {case.__name__: case for case in (digits, speakers, resaved, long, esc10)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("more", nargs=argparse.REMAINDER, help="options for train; or esc10, for resaved")
    arguments = parser.parse_args()
    show(arguments.case, cases[arguments.case](arguments.data, arguments.work, *arguments.more))


if __name__ == "__main__":
    main()
