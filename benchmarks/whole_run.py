"""The scores, time and memory of one `striate train`, with empty caches.

python -m benchmarks.whole_run DATA [OPTION...]
"""

import json
import sys
import tempfile

from benchmarks.launching import striate


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        variables = {"STRIATE_CACHE": f"{folder}/cache"}
        run = striate("train", "--out", f"{folder}/run", "--json", *sys.argv[1:], variables=variables)
    print(run.notes)
    result = json.loads(run.printed)
    print(f"{result['samples']} {result['split']} samples, {run.seconds:.0f} s, {run.peak_mb / 1000:.2f} GB")
    for name, score in result["metrics"].items():
        print(name, score, result["intervals"].get(name))


if __name__ == "__main__":
    main()
