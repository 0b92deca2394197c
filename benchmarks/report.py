"""Results as rows, printed as Markdown while they arrive."""

import platform
import statistics
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import striate

Row = dict[str, str | int | float]
LEAST_WIDTH = 9


def _cell(value: str | int | float) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if value >= 100 else f"{value:.1e}" if 0 < value < 1e-3 else f"{value:#.3g}"


def geometric_means(rows: list[Row]) -> Row:
    ratios = [name for name in rows[0] if "speed-up" in name]
    return {name: statistics.geometric_mean(float(row[name]) for row in rows) for name in ratios}


def markdown(rows: Iterable[Row]) -> Iterator[str]:
    """A table's lines. The last holds the geometric mean of each column of speed-ups."""
    seen: list[Row] = []

    def line(row: Row) -> str:
        widths = {name: max(len(name), len(_cell(value)), LEAST_WIDTH) for name, value in seen[0].items()}
        cells = (_cell(row.get(name, "")).rjust(width) for name, width in widths.items())
        return f"| {' | '.join(cells)} |"

    for row in rows:
        seen.append(row)
        if len(seen) == 1:
            yield line({name: name for name in row})
            yield line({name: "---" if isinstance(value, str) else "---:" for name, value in row.items()})
        yield line(row)
    if len(seen) > 1 and (means := geometric_means(seen)):
        yield line({next(iter(seen[0])): "geo. mean", **means})


def show(title: str, rows: Iterable[Row]) -> list[Row]:
    """Print each row as soon as it is measured, and return them all."""
    kept: list[Row] = []

    def keep(row: Row) -> Row:
        kept.append(row)
        return row

    print(f"\n{title}\n", flush=True)
    for line in markdown(map(keep, rows)):
        print(line, flush=True)
    return kept


def machine() -> dict[str, str]:
    """The processor, and the version of each library that was timed."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    libraries = "llvmlite", "torch", "onnxruntime", "openvino"
    versions = {"striate": striate.__version__}
    versions |= {d.name: d.version for name in libraries for d in metadata.distributions(name=name)}
    return {"processor": next(names, platform.machine()), "python": platform.python_version(), **versions}
