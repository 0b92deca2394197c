"""Each command and each estimator on ten kinds of job, beside ONNX Runtime on the same model's export.

    python -m benchmarks.features prepare WORK --photos FOLDER [JOB...]
    python -m benchmarks.features {predict,others,python} WORK [JOB...]

`prepare` writes the data of `benchmarks/jobs.py` into WORK, and trains and exports each model. Any JPEG files
below FOLDER serve as backgrounds.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import striate as st
from benchmarks import jobs, onnx_loop
from benchmarks.launching import CHECKOUT, Launched, launch, striate
from benchmarks.report import Row, show
from benchmarks.timing import interleave

ENOUGH_SECONDS, MOST_TURNS = 2, 5  # a case is repeated until it has taken this long, or so many turns
SECONDS_IN_A_LOOP = 0.3
TRAINED_ELSEWHERE = "segment", "detect"  # their training is timed on real data, and takes minutes


def prepare(folder: Path, photos: list[Path]) -> None:
    if not folder.exists():
        jobs.write(folder.name, folder, photos)
    shutil.rmtree(folder / "run", ignore_errors=True)
    striate("train", "train", "--out", "run", *jobs.JOBS[folder.name].options.split(), folder=folder)
    striate("export", "run", "--out", "model.onnx", folder=folder)


def inputs_of(folder: Path) -> list[Path]:
    return [*folder.glob("one.*"), folder / "many", *folder.glob("large.*")]


def command(folder: Path, cache: str, words: str) -> Launched:
    """Decoded data is never cached, so that a second run does the work of the first."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    variables = {"STRIATE_CACHE": cache, "STRIATE_DATA_CACHE_GB": 0}
    return striate(*words.split(), folder=folder, variables=variables)


def in_turns(*sides: Callable[[], Launched]) -> list[tuple[float, float]]:
    """Each side's median seconds, and its peak memory."""
    turns, started = [], time.perf_counter()
    while len(turns) < MOST_TURNS and time.perf_counter() - started < ENOUGH_SECONDS:
        turns.append([side() for side in sides])
    return [
        (statistics.median(run.seconds for run in runs), max(run.peak_mb for run in runs))
        for runs in zip(*turns, strict=True)
    ]


def predict(folder: Path) -> Iterator[Row]:
    """`striate predict`, and a script around ONNX Runtime, from the start of each process to its end"""
    for source in inputs_of(folder):
        words = f"predict run {source.name}" + (" --out out" if folder.name == "segment" else "")
        theirs = partial(launch, "benchmarks.onnx_loop", folder / "model.onnx", source, folder=CHECKOUT)
        with tempfile.TemporaryDirectory() as cache:
            cold = command(folder, cache, words)
            (warm, peak), (peer, peers_peak) = in_turns(partial(command, folder, cache, words), theirs)
        yield {
            "job": folder.name,
            "input": source.stem,
            "cold s": cold.seconds,
            "warm s": warm,
            "ONNX Runtime s": peer,
            "speed-up": peer / warm,
            "MB": peak,
            "ONNX Runtime MB": peers_peak,
        }


def others(folder: Path) -> Iterator[Row]:
    """The other commands, in seconds: cold, and then warm"""
    commands = [
        f"train train --out out {jobs.JOBS[folder.name].options}",
        "evaluate run test",
        "embed run many",
        f"explain run {inputs_of(folder)[0].name} --out out",
        "export run --out out/model.onnx",
        "summary run",
    ]
    row: Row = {"job": folder.name}
    for words in commands:
        verb = words.split()[0]
        if verb == "train" and folder.name in TRAINED_ELSEWHERE:
            row[verb] = ""
            continue
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (command(folder, cache, words).seconds for _ in range(2))
        row[verb] = f"{cold:.2f}, {warm:.2f}"
    yield row


def python(folder: Path) -> Iterator[Row]:
    """In a process that is already running, in ms: Striate, and then ONNX Runtime"""
    estimator, session = st.load(folder / "run"), onnx_loop.open_session(folder / "model.onnx")
    file, many = inputs_of(folder)[:2]
    array = onnx_loop.read(file, session)[:1].copy()
    cases = {
        "load": (partial(st.load, folder / "run"), partial(onnx_loop.open_session, folder / "model.onnx")),
        "an array": (partial(estimator.predict, array), partial(onnx_loop.run, session, array)),
        "a file": (partial(estimator.predict, file), partial(onnx_loop.predict, session, file)),
        "many": (partial(estimator.predict, many), partial(onnx_loop.predict, session, many)),
    }
    for case, (ours, theirs) in cases.items():
        if case == "many" and folder.name in TRAINED_ELSEWHERE:
            continue
        ours(), theirs()
        times = interleave({"Striate ms": ours, "ONNX Runtime ms": theirs}, SECONDS_IN_A_LOOP)
        speed_up = times["ONNX Runtime ms"] / times["Striate ms"]
        yield {"job": folder.name, "case": case, **times, "speed-up": speed_up}


def main() -> None:
    parts = {part.__name__: part for part in (predict, others, python)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["prepare", *parts])
    parser.add_argument("work", type=Path)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=" ".join(jobs.JOBS))
    parser.add_argument("--photos", type=Path, default=Path("data/flowers"), metavar="FOLDER")
    arguments = parser.parse_intermixed_args()
    folders = [arguments.work.resolve() / name for name in arguments.jobs or jobs.JOBS]
    if arguments.part == "prepare":
        for folder in folders:
            prepare(folder, sorted(arguments.photos.rglob("*.jpg")))
        return
    part = parts[arguments.part]
    show(part.__doc__ or "", (row for folder in folders for row in part(folder)))


if __name__ == "__main__":
    main()
