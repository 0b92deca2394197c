"""Runs a module in a new process, and says what that cost."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]
# The peak is read inside the process, since getrusage would count the parent that it was forked from.
_WITH_PEAK = """
import atexit, os, runpy, sys

def print_peak():
    lines = open("/proc/self/status") if os.path.exists("/proc/self/status") else ["VmHWM: nan kB"]
    print(*(line.split()[1] for line in lines if line.startswith("VmHWM")), file=sys.stderr)

atexit.register(print_peak)
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


class Launched(NamedTuple):
    printed: str
    notes: str  # from standard error
    seconds: float  # from the start of the process to its end
    peak_mb: float  # of resident memory; only Linux tells it


def launch(
    module: str,
    *arguments: object,
    folder: str | Path | None = None,
    variables: Mapping[str, object] | None = None,
) -> Launched:
    """`python -m MODULE ARGUMENTS` in the folder, with these environment variables added."""
    command = [sys.executable, "-c", _WITH_PEAK, module, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in (variables or {}).items()}
    started = time.perf_counter()
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    seconds = time.perf_counter() - started
    if result.returncode:
        sys.exit(result.stderr.decode())
    *notes, peak_kb = result.stderr.decode().splitlines()
    return Launched(result.stdout.decode(), "\n".join(notes), seconds, float(peak_kb) * 1024 / 1e6)


def striate(
    *arguments: object, folder: str | Path | None = None, variables: Mapping[str, object] | None = None
) -> Launched:
    return launch("striate.cli", *arguments, folder=folder, variables=variables)
