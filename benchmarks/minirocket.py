"""aeon's side of `benchmarks.signals`. It imports nothing of Striate's, so that it can have its own NumPy.

Each line of its input holds a seed and the path of an .npz file.
It fits and predicts, and prints the seconds and the accuracy.
"""

import sys
import time

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier


def main(threads: int) -> None:
    for line in sys.stdin:
        seed, path = line.strip().split(maxsplit=1)
        arrays = dict(np.load(path))
        started = time.perf_counter()
        classifier = MiniRocketClassifier(n_jobs=threads, random_state=int(seed))
        predicted = classifier.fit(arrays["train"], arrays["train_labels"]).predict(arrays["test"])
        print(time.perf_counter() - started, np.mean(predicted == arrays["test_labels"]), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
