"""A detector's accuracy and time with no options, and PyTorch's time for the same recipe.

    python -m benchmarks.detection train DATA [OPTION...]
    python -m benchmarks.detection compare DATA [--seconds 5]

`train` runs the command. `compare` times the two kinds of work in such a run on both sides, in turn: a cycle
of training, which is four new mosaics and the five steps that go with them, and one whole picture. Both sides
draw their mosaics with Striate's code. With --avx2, neither side uses wider vectors.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import striate as st
from benchmarks.accuracy import train
from benchmarks.timing import ALLOCATOR, AVX2, interleave, restart_with
from striate import data, tasks
from striate.tasks.design import DesignOptions, Places, Schedule, TrainingSetup
from striate.tasks.detect import objective, search
from striate.tasks.detect.feeds import USES
from striate.tasks.detect.mosaics import Mosaics


def run_command(source: str, options: list[str]) -> None:
    started = time.perf_counter()
    result = train(source, *options)
    low, high = result["interval"]
    print(f"{result['split']}: {result['metrics']}, 95% interval of mAP50 {low:.3f} to {high:.3f}")
    print(f"{time.perf_counter() - started:.0f} s")


def setup_of(source: str) -> tuple[TrainingSetup, Any, Schedule, int]:
    """What `train` would settle on, and how many pictures it would search at the end."""
    dataset = data.read(source)
    samples = dataset.splits["train"]
    design = tasks.Detect.design(dataset, data.survey(samples), DesignOptions())
    loaded = data.load(samples, design.preprocessing, cache=True, skip=True)
    task = tasks.Detect.of(tasks.Labels(loaded.labels))
    schedule, rows = design.schedule(task, len(loaded)), np.arange(len(loaded))
    setup = TrainingSetup(
        task=task,
        model=design.build(task, 0),
        preprocessing=design.preprocessing,
        samples=loaded.array,
        targets=task.encode(loaded.labels),
        rows=rows,
        seed=0,
        precision="int16",
        augmentation=schedule.augmentation,
        weights=np.ones(len(rows)),
    )
    searched = 2 * len(dataset.splits["validation"]) + len(dataset.splits["test"])
    return setup, design.feed(setup), schedule, searched


def our_cycle(feed: Any, schedule: Schedule) -> Callable[[], None]:
    optimizer, steps, size = feed.optimizer(schedule.weight_decay), itertools.count(), schedule.batch_size
    optimizer.rate = schedule.lr
    step = st.compile(lambda *batch: optimizer.minimize(feed.losses(*batch)[0].mean()), precision="int16")

    def cycle() -> None:
        for number in itertools.islice(steps, USES):
            generators = [np.random.default_rng([number, slot]) for slot in range(size)]
            step(*feed.batch(None, generators, Places(number, list(range(size)), size)))

    return cycle


def compare(source: str, seconds: float) -> None:
    from benchmarks import detection_in_pytorch as peer

    setup, feed, schedule, searched = setup_of(source)
    tiling, generator = setup.preprocessing, np.random.default_rng(0)
    mosaics = Mosaics(setup.samples, setup.targets, setup.weights, tiling, setup.augmentation)

    def new_mosaics() -> tuple[np.ndarray, np.ndarray]:
        drawn = [mosaics.draw(generator) for _ in range(schedule.batch_size)]
        targets = [objective.target_map(boxes, labels, pixels.shape[:-1]) for pixels, boxes, labels in drawn]
        return tiling.scale(np.stack([each.pixels for each in drawn])), np.stack(targets)

    twin = peer.Detector(setup.model)
    pixels, targets = new_mosaics()
    ours = st.compile(lambda x, wanted: objective.losses(setup.model(x, training=False), wanted))
    np.testing.assert_allclose(
        peer.evaluated(twin, pixels[:1], targets[:1]), ours(pixels[:1], targets[:1]), rtol=1e-3
    )

    typical = sorted((scene.shape for scene in setup.samples), key=search.tile_pixels)[
        len(setup.samples) // 2
    ]
    picture = np.zeros(
        (1, *(search.tiles_along(length)[1] for length in typical), tiling.shape[-1]), np.float32
    )
    whole = st.compile(lambda x: setup.model(x, training=False))
    runs = {
        "cycle": our_cycle(feed, schedule),
        "PyTorch's cycle": peer.cycle(twin, new_mosaics, schedule, USES),
        "picture": lambda: whole(picture),
        "PyTorch's picture": lambda: peer.outputs(twin, picture),
    }
    for run in runs.values():
        run()
    taken = interleave(runs, seconds)
    cycles = schedule.epochs * schedule.steps_an_epoch / USES
    print(f"{cycles:.0f} cycles on patches of {tiling.shape}, and {searched} pictures of {picture.shape[1:]}")
    for side in "", "PyTorch's ":
        cycle, each = taken[f"{side}cycle"], taken[f"{side}picture"]
        total = (cycles * cycle + searched * each) / 1000
        print(f"{side}cycle {cycle:.0f} ms, picture {each:.0f} ms; so {total:.0f} s for the run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["train", "compare"])
    parser.add_argument("source", metavar="DATA")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--avx2", action="store_true")
    arguments, options = parser.parse_known_args()
    restart_with((AVX2 if arguments.avx2 else {}) | (ALLOCATOR if arguments.job == "compare" else {}))
    if arguments.job == "train":
        run_command(arguments.source, options)
    else:
        compare(arguments.source, arguments.seconds)


if __name__ == "__main__":
    main()
