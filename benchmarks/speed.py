"""Time the seven networks, in float32 and in int16, beside PyTorch, ONNX Runtime and OpenVINO.

With no section named, this prints training and inference. With --save, each section that ran replaces its
rows in FOLDER/speed.json, and FOLDER/speed.md and the chart are drawn again from that file.
"""

import argparse
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.chart import PRECISIONS, speed_chart
from benchmarks.networks import WORKLOADS, Workload
from benchmarks.report import Row
from benchmarks.timing import ALLOCATOR, AVX2, restart_with

ROOT = Path(__file__).parent.parent
SECTIONS = {
    "training": "A training step with Adam, against PyTorch's faster layout",
    "inference": "model(x), against the faster of ONNX Runtime and OpenVINO",
    "processes": "A new process: time to the end of its first step, and peak memory",
    "scaling": "Threads, and time over what the share of the cores explains",
    "precision": "The worst layer's error against float64, as a share of its largest value",
}
TITLES = SECTIONS | {"avx2": "A training step, with both sides held to AVX2"}


def measure(section: str, workload: Workload, options: argparse.Namespace) -> Iterator[Row]:
    from benchmarks import compare, precision, processes, threads

    compare.use_threads(options.threads)
    if section in ("training", "avx2"):
        yield compare.training(
            workload, options.seconds, check=options.check, bfloat16=options.bfloat16, precisions=PRECISIONS
        )
    elif section == "inference":
        for batch in 1, workload.batch:
            yield compare.inference(workload, batch, options.seconds, options.threads, PRECISIONS)
    elif section == "processes":
        yield processes.start_and_memory(workload, options.threads)
    elif section == "scaling":
        yield threads.scaling(workload, options.seconds, options.threads)
    else:
        yield precision.worst_errors(workload)


@cache
def multiply_add_limit(threads: int) -> float:
    """In GFLOP/s. Noise can only lower it, so the best of several tries is the truest."""
    from striate.cpu import peak_gflops

    return max(peak_gflops(threads) for _ in range(5))


def with_share_of_limit(row: Row, threads: int) -> Row:
    """Winograd multiplies less than the textbook count, so a share can pass 100%."""
    if "GFLOP/s" not in row:
        return row
    return row | {"% of limit": round(100 * float(row["GFLOP/s"]) / multiply_add_limit(threads))}


def save(folder: Path, chart: Path, fresh: dict[str, list[Row]], threads: int) -> None:
    file = folder / "speed.json"
    results: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {}
    for section, rows in fresh.items():
        names = {row["network"] for row in rows}
        kept = [row for row in results.get(section, []) if row["network"] not in names]
        results[section] = sorted(kept + rows, key=lambda row: list(WORKLOADS).index(row["network"]))
    results["machine"] = report.machine() | {"threads": threads}
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(results, indent=1) + "\n")

    lines = ["# Speed", "", ", ".join(f"{name} {value}" for name, value in results["machine"].items())]
    for section, title in TITLES.items():
        lines += ["", f"## {title}", "", *report.markdown(results[section])] if section in results else []
    (folder / "speed.md").write_text("\n".join(lines) + "\n")
    if len(results.get("training", [])) * 2 == len(results.get("inference", [])) > 0:
        caption = f"{threads} threads, medians, {results['machine']['processor']}."
        chart.parent.mkdir(parents=True, exist_ok=True)
        chart.write_text(speed_chart(results["training"], results["inference"], caption))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    for section, title in SECTIONS.items():
        parser.add_argument(f"--{section}", dest="sections", action="append_const", const=section, help=title)
    parser.add_argument("--all", action="store_true", help="every section above, and --bfloat16")
    parser.add_argument("--avx2", action="store_true", help="training alone, with both sides held to AVX2")
    parser.add_argument("--bfloat16", action="store_true", help="also time PyTorch's bfloat16 autocast")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0, help="the time that each side runs for")
    parser.add_argument("--no-check", dest="check", action="store_false", help="skip checking the gradients")
    parser.add_argument("--save", nargs="?", type=Path, const=ROOT / "benchmarks/results", metavar="FOLDER")
    parser.add_argument("--chart", type=Path, default=ROOT / "docs/images/speed.svg")
    options = parser.parse_args()
    options.bfloat16 = (options.bfloat16 or options.all) and not options.avx2
    chosen = list(SECTIONS) if options.all else options.sections or ["training", "inference"]
    options.sections = ["avx2"] if options.avx2 else chosen
    return options


def main() -> None:
    options = parse()
    restart_with(ALLOCATOR | (AVX2 if options.avx2 else {}))
    for section in options.sections:
        rows = (row for name in options.only for row in measure(section, WORKLOADS[name], options))
        shown = report.show(TITLES[section], (with_share_of_limit(row, options.threads) for row in rows))
        if options.save:
            save(options.save, options.chart, {section: shown}, options.threads)


if __name__ == "__main__":
    main()
