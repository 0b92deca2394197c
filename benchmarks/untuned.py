"""Time networks that nobody tuned: training in int16 beside PyTorch, and model(x) in float32 beside the
faster of ONNX Runtime and OpenVINO.

Every draw is reported. One that fails or disagrees with its peer is named, and the exit status is 1.
PyTorch's channels-last kernels crash on a few shapes, so each draw has a process of its own. If that dies,
the draw runs again with PyTorch's default layout only, and is marked. With --save, the draws that ran join
those of the same seed that the file holds.
"""

import argparse
import json
import multiprocessing
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

import striate as st
from benchmarks import networks, report
from benchmarks.draws import draw
from benchmarks.networks import Workload
from benchmarks.report import Row
from benchmarks.timing import ALLOCATOR, restart_with

MARK = "*"
LEGEND = (
    "A training step in int16, against PyTorch's faster float32 layout. Then one sample and a batch in\n"
    "float32, against the faster of ONNX Runtime and OpenVINO."
)


def measure(workload: Workload, options: argparse.Namespace, channels_last: bool) -> Row:
    from benchmarks import compare

    compare.use_threads(options.threads)
    row: Row = {
        "network": (workload.name + ("" if channels_last else MARK)).ljust(28),
        "batch": workload.batch,
    }
    if options.part != "inference":
        step = compare.training(workload, options.seconds, channels_last=channels_last, precisions=["int16"])
        row |= {"int16 step ms": step["int16 ms"], "int16 step speed-up": step["int16 speed-up"]}
    if options.part != "training":
        by_batch = {
            batch: compare.inference(workload, batch, options.seconds / 2, options.threads, ["float32"])
            for batch in {1, workload.batch}
        }
        for name, batch in ("sample", 1), ("batch", workload.batch):
            row[f"{name} ms"] = by_batch[batch]["float32 ms"]
            row[f"{name} speed-up"] = by_batch[batch]["float32 speed-up"]
    return row


def measure_apart(workload: Workload, options: argparse.Namespace, channels_last: bool = True) -> Row:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.compare", "benchmarks.runtimes"])  # once for all the draws
    try:
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(measure, workload, options, channels_last).result()
    except BrokenProcessPool:
        if not channels_last:
            raise
        return measure_apart(workload, options, channels_last=False)


def profile(workload: Workload, part: str | None) -> None:
    model = networks.model(workload)
    step, x, labels = networks.training_step(workload, model, "int16")
    print(f"\n{workload.name}, batch {workload.batch}\n{model.summary()}")
    if part != "inference":
        print(f"A training step\n{st.profile(step, x, labels)}")
    for batch in sorted({1, workload.batch}) if part != "training" else []:
        print(f"Predicting {batch}\n{st.profile(st.compile(lambda x: model(x)), x[:batch])}")


def notes(rows: list[Row], failed: list[str]) -> Iterator[str]:
    for name in report.geometric_means(rows) if rows else ():
        yield f"Least {name}: {min(float(row[name]) for row in rows):.2f}."
    if any(MARK in str(row["network"]) for row in rows):
        yield f"({MARK}) The first try crashed, so PyTorch ran in its default layout only."
    for name in failed:
        yield f"Failed: {name}."


def save(path: Path, title: str, rows: list[Row], failed: list[str]) -> None:
    def number_of(name: object) -> int:
        return int(str(name).split()[0])

    file = path.with_suffix(".json")
    earlier = json.loads(file.read_text()) if file.exists() else {}
    if earlier.get("title") == title:
        fresh = {number_of(row["network"]) for row in rows} | set(map(number_of, failed))
        rows = rows + [row for row in earlier["draws"] if number_of(row["network"]) not in fresh]
        failed = failed + [name for name in earlier["failed"] if number_of(name) not in fresh]
    rows = sorted(rows, key=lambda row: number_of(row["network"]))
    results = {"title": title, "machine": report.machine(), "draws": rows, "failed": failed}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(results, indent=1) + "\n")
    lines = [f"# {title}", "", LEGEND, "", *report.markdown(rows), "", *notes(rows, failed)]
    path.with_suffix(".md").write_text("\n".join(lines) + "\n")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.untuned", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="just these draws")
    for part in "training", "inference":
        parser.add_argument(f"--{part}", dest="part", action="store_const", const=part, help=f"{part} alone")
    parser.add_argument("--profile", action="store_true", help="print layers and kernels, and time no peer")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.4, help="the time that each side trains for")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write FILE.json and FILE.md")
    return parser.parse_args()


def main() -> None:
    options = parse()
    restart_with(ALLOCATOR)
    workloads = (draw(options.seed, number) for number in options.only or range(options.draws))
    if options.profile:
        st.set_threads(options.threads)
        for workload in workloads:
            profile(workload, options.part)
        return
    failed: list[str] = []

    def measured() -> Iterator[Row]:
        for workload in workloads:
            try:
                yield measure_apart(workload, options)
            except Exception:
                failed.append(workload.name)
                print(f"{workload.name} failed: {traceback.format_exc()}", file=sys.stderr)

    title = f"Untuned networks, seed {options.seed}, {options.threads} threads"
    rows = report.show(title, measured())
    print("", *notes(rows, failed), sep="\n")
    if options.save:
        save(options.save, title, rows, failed)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
