"""Small sensor logs."""

import numpy as np
import pandas as pd

CHANNELS = ["x", "y", "z"]


def log(rows=2000, *, episode=500, rate=50, seed=0, noise=0.2, **columns):
    """Episodes of `walk` and `run` in turn, which swing at 2 and at 5 Hz."""
    random = np.random.default_rng(seed)
    time = np.arange(rows) / rate
    is_running = np.arange(rows) // episode % 2 == 1
    phases = 2 * np.pi * np.where(is_running, 5.03, 2.01) * time
    values = np.sin(phases[:, None] + random.uniform(0, 6, 3)) + random.normal(0, noise, (rows, 3))
    table = pd.DataFrame(values.round(4), columns=CHANNELS)
    table.insert(0, "time", time)
    return table.assign(activity=np.where(is_running, "run", "walk"), **columns)


def people(count=4, rows=1000, first=0):
    logs = [log(rows, seed=first + n, subject=f"P{first + n}") for n in range(count)]
    return pd.concat(logs, ignore_index=True)
