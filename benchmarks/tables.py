"""How fast tables are read, beside pandas and DuckDB where those are installed. Linux only.

`python -m benchmarks.tables MNIST [READER...]`, where MNIST is that name or a folder. Each reading runs in a
fresh process, and its time includes the reader's import.
"""

import importlib.util
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.processes import memory_mb

ROUNDS = 3
PATIENCE_SECONDS = 10


def _striate(path: Path) -> np.ndarray:
    from striate import data

    return np.asarray(data.read(path).splits["train"].items)


def _pandas(path: Path) -> np.ndarray:
    import pandas

    return pandas.read_csv(path, low_memory=False).to_numpy(np.float32)[:, 1:]


def _duckdb(path: Path) -> np.ndarray:
    import duckdb

    _, *values = duckdb.read_csv(str(path), max_line_size=1 << 24).fetchnumpy().values()
    return np.stack(values, axis=1, dtype=np.float32)


READERS = {"striate": _striate, "pandas": _pandas, "duckdb": _duckdb}


def _measure(reader: str, path: Path) -> tuple[float, float, float]:
    start = time.perf_counter()
    values = READERS[reader](path)
    return time.perf_counter() - start, memory_mb(), float(values.sum(dtype=np.float64))


def compare(title: str, path: Path, readers: list[str]) -> None:
    results: dict[str, list[tuple[float, float, float]]] = {reader: [] for reader in readers}
    for reader in readers * ROUNDS:
        if reader not in results:
            continue
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            try:
                results[reader].append(fresh.apply_async(_measure, [reader, path]).get(PATIENCE_SECONDS))
            except multiprocessing.TimeoutError:
                print(f"{title}, {reader}: over {PATIENCE_SECONDS} s")
                del results[reader]
    sums = [total for runs in results.values() for _, _, total in runs]
    np.testing.assert_allclose(sums, sums[0], rtol=1e-5)
    for reader, runs in results.items():
        seconds, peak, _ = min(runs)
        print(f"{title}, {reader}: {seconds:.2f} s, peak {peak:.0f} MB")


def main(mnist: str, *wanted: str) -> None:
    from benchmarks.datasets import as_tables
    from striate import data

    readers = [reader for reader in wanted or READERS if importlib.util.find_spec(reader)]
    digits = data.read(mnist).splits["train"]
    draw = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        as_tables({"train": (np.asarray(digits.items), digits.labels)}, Path(scratch))
        compare("MNIST", Path(scratch, "train.csv"), readers)
        for rows, columns in ((40, 50_000), (100, 100)):
            header = ",".join(["label", *(f"t{n}" for n in range(columns))])
            table = np.c_[np.arange(rows) % 2, draw.uniform(size=(rows, columns))]
            np.savetxt(Path(scratch, "signals.csv"), table, "%.4g", ",", header=header, comments="")
            compare(f"{rows} rows of {columns:,} floats", Path(scratch, "signals.csv"), readers)


if __name__ == "__main__":
    main(*sys.argv[1:])
