"""Mini-batches for a training loop."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.data.augmentation import Augmentation, augment_in_place
from striate.data.samples import Array
from striate.errors import ShapeError, StriateError

# Batches are gathered a block at a time: enough to spread NumPy's cost per call, yet it stays in cache.
_BLOCK_BYTES = 1 << 20


def batches(
    *arrays: ArrayLike,
    size: int,
    seed: int | Sequence[int] | None = None,
    rows: ArrayLike | None = None,
    augment: Augmentation | None = None,
    drop_last: bool = False,
) -> Iterator[Any]:
    """One pass over arrays of equal length, `size` rows at a time: a tuple a batch, or an array if given one.

    A `seed`, such as `epoch` or `(seed, epoch)`, shuffles the rows and decides the augmentation of the
    first array. Without one the rows come in order. `rows` picks a subset without copying it first.
    """
    columns = [np.asarray(array) for array in arrays]
    if not columns or any(column.ndim == 0 or len(column) != len(columns[0]) for column in columns):
        raise ShapeError(f"batches needs arrays of equal length, but got shapes {[c.shape for c in columns]}")
    if not isinstance(size, Integral) or size < 1:
        raise StriateError(f"size must be a whole number of at least 1, but got {size!r}")
    if augment is not None and seed is None:
        raise StriateError("augmentation needs a seed, such as seed=epoch")
    order = np.arange(len(columns[0]))
    if rows is not None:
        order = order[np.asarray(rows)] if np.size(rows) else order[:0]
    moves = None
    if seed is not None:
        random = np.random.default_rng(seed)
        order = random.permutation(order)
        moves = augment and augment.draw(random, (len(order), *columns[0].shape[1:]))
    if drop_last:
        order = order[: len(order) - len(order) % size]
    return _gather(columns, order, size, moves)


def _gather(
    columns: list[Array], order: Array, size: int, moves: tuple[Array, Array] | None
) -> Iterator[Any]:
    batch_bytes = size * sum(column[:1].nbytes for column in columns)
    step = size * max(1, _BLOCK_BYTES // max(1, batch_bytes))
    for start in range(0, len(order), step):
        rows = order[start : start + step]
        blocks = [np.ascontiguousarray(column[rows]) for column in columns]
        if moves is not None:
            augment_in_place(blocks[0], *(move[start : start + len(rows)] for move in moves))
        cuts = [[block[first : first + size] for first in range(0, len(rows), size)] for block in blocks]
        yield from cuts[0] if len(cuts) == 1 else zip(*cuts, strict=True)
