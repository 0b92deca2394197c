"""The time that a detector's recipe takes in Striate and in PyTorch.

    python -m benchmarks.detection DATA [--seconds 5] [--avx2]

A run of `striate train DATA` has two kinds of work: cycles of training, each of which is one batch of new
mosaics and the steps that go with it, and whole pictures. This times both kinds on both sides, in turn, and
counts how much of each the run has. Both sides draw their mosaics with Striate's code. With --avx2, neither
side uses wider vectors.
"""

import argparse
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import striate as st
from benchmarks.timing import ALLOCATOR, AVX2, interleave, restart_with
from striate import data, tasks
from striate.tasks.design import DesignOptions, Places, Schedule, TrainingSetup
from striate.tasks.detect import objective, search
from striate.tasks.detect.feeds import USES
from striate.tasks.detect.mosaics import Mosaics


def setup_of(source: str) -> tuple[TrainingSetup, Any, Schedule, int]:
    """What `train` would settle on, and how many whole pictures would pass through the backbone."""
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
    feed, validation = design.feed(setup), data.load(dataset.splits["validation"], design.preprocessing)
    watched = feed.watched(validation.array, np.arange(len(validation)))
    return setup, feed, schedule, len(watched) + len(validation) + len(dataset.splits["test"])


def our_cycle(feed: Any, schedule: Schedule) -> Callable[[], None]:
    optimizer, steps, size = feed.optimizer(schedule.weight_decay), itertools.count(), schedule.batch_size
    optimizer.rate = schedule.lr
    step = st.compile(lambda *batch: optimizer.minimize(feed.losses(*batch)[0].mean()), precision="int16")

    def cycle() -> None:
        for number in itertools.islice(steps, USES):
            generators = [np.random.default_rng([number, slot]) for slot in range(size)]
            step(
                *feed.batch(
                    None, generators, Places(number, list(range(size)), size, schedule.steps_an_epoch)
                )
            )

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

    shapes = sorted((scene.shape for scene in setup.samples), key=search.tile_pixels)
    tile = [side for _, side in map(search.tiles_along, shapes[len(shapes) // 2])]
    picture = generator.normal(size=(1, *tile, tiling.shape[-1])).astype(np.float32)
    whole = st.compile(lambda x: setup.model(x, training=False), precision="int16")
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
    parser.add_argument("source", metavar="DATA")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--avx2", action="store_true")
    arguments = parser.parse_args()
    restart_with(ALLOCATOR | AVX2 if arguments.avx2 else ALLOCATOR)
    compare(arguments.source, arguments.seconds)


if __name__ == "__main__":
    main()
