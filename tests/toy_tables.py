"""Small tables of signals, with a label, tags or numbers that any network learns in a moment."""

import csv

import numpy as np

TAGS = np.array(["mould", "rust", "<u>spot"])
STEPS = 12


def signals(count, seed=0):
    """Noise, in which each third of a signal may be raised. Returns the signals, and which thirds are."""
    random = np.random.default_rng(seed)
    is_raised = random.random((count, 3)) < 0.4
    return (is_raised.repeat(STEPS // 3, axis=1) + random.normal(0, 0.3, (count, STEPS))).round(3), is_raised


def write_table(path, values, **columns):
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*columns, *(f"v{step}" for step in range(values.shape[1]))])
        table.writerows(
            [*cells, *row] for row, *cells in zip(values.tolist(), *columns.values(), strict=True)
        )
    return path


def write_task(path, task, count=150, seed=0, **columns):
    """Returns the options that name the labels."""
    values, is_raised = signals(count, seed)
    if task == "classify":
        labels = {"label": np.where(is_raised[:, 0], "raised", "level")}
    elif task == "tag":
        labels = {"tags": [" ".join(TAGS[row]) or "healthy" for row in is_raised]}
    else:
        labels = {"fat": 20 + 10 * values[:, :4].mean(1), "mass": -5000 * values[:, 8:].mean(1)}
    write_table(path, values, **labels, **columns)
    return [word for name in labels for word in ("--label", name)]
