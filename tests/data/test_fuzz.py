"""Damaged files give a result or a clear error, within a cap on memory and time.

A longer run, from the repository's root: `PYTHONPATH=tests python tests/data/test_fuzz.py ROUNDS SEED`.
"""

import gzip
import io
import random
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from data_files import idx_bytes, loaded, noise

from striate import StriateError

MEMORY_CAP = 256 << 20
SECONDS_A_FILE = 20
PIECES = [
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\x7f\xff",
    b"\n",
    b":",
    b",",
    b";",
    b'"',
    b"?",
    b"@data\n",
    b"1e999",
    b"nan",
    b"-",
]


def saved(save, *arrays):
    save(buffer := io.BytesIO(), *arrays)
    return buffer.getvalue()


def workbook(file):
    book = openpyxl.Workbook()
    for row in (["label", "t1", "t2"], ["a", 1, 2.5], ["b", 3, 4]):
        book.active.append(row)
    book.save(file)


SEEDS = [
    ("images-idx3-ubyte", idx_bytes(noise(3, 6, 5))),
    ("images-idx2-float", idx_bytes(noise(3, 4).astype(">f4"), 0x0D)),
    ("images-idx3-ubyte.gz", idx_bytes(noise(2, 5, 5))),
    (
        "a.ts",
        b"#c\n@equalLength true\n@classLabel true a b\n@data\n1,2,3:4,5,6:a\n7,8,9:1,2,3:b\n",
    ),
    ("a.ts", b"@timeStamps false\n@classLabel true 1 2\n@data\n1.5,?,3:1\n-7,8e2:2\n4,5,6,7:2\n"),
    ("a.csv", b"id,label,t1,t2,t3\na,1,0.5,1,2\nb,2,3,4,5\nc,1,6,7,8\n"),
    ("a.tsv", b"1\t0.5\t1\t2\n2\t3\t4\t5\n1\t6\t7\t8\n"),
    ("a.csv", b'Title\n"patient";"a";"b";"t1";"t2";"t3"\n1;0;1;0,5;1;2\n2;1;1;3;4;5\n'),
    ("a.ts", b"@targetLabel true\n@data\n1,2,NaN:0.5\n3,4,5:7\n"),
    ("a.xlsx", saved(workbook)),
    ("a.npy", saved(np.save, noise(3, 6, 5))),
    ("a.npz", saved(np.savez_compressed, noise(3, 6, 5), np.arange(3))),
]


def damaged(content, draw):
    content = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 5])):
        start = draw.randrange(min(len(content), draw.choice([16, 1 << 20])) + 1)
        piece = draw.choice([draw.choice(PIECES), draw.randbytes(1), b"", content[start : start + 20] * 50])
        content[start : start + draw.choice([0, 1, len(piece), len(piece), len(content)])] = piece
    return bytes(content)


def fuzz(rounds, seed):
    import resource
    import signal

    warnings.simplefilter("error", RuntimeWarning)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY_CAP,) * 2)
    draw, outcomes = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds):
            name, content = draw.choice(SEEDS)
            content = damaged(content, draw)
            if name.endswith(".gz"):
                content = draw.choice(
                    [gzip.compress(content, mtime=0), damaged(gzip.compress(content, mtime=0), draw)]
                )
            (path := Path(folder, name)).write_bytes(content)
            signal.alarm(SECONDS_A_FILE)
            try:
                assert np.isfinite(loaded(path, skip=True, threads=1).array).all()
                outcomes["read"] += 1
            except StriateError:
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"{name}: {content!r}")
                raise
            path.unlink()
    print(outcomes["read"], outcomes["refused"])


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_damaged_files_give_a_result_or_a_clear_error(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    done = subprocess.run(
        [sys.executable, __file__, "4000", "0"], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    read, refused = map(int, done.stdout.split())
    assert read > 200 and refused > 2000


if __name__ == "__main__":
    fuzz(*map(int, sys.argv[1:]))
