"""Mini-batches for a training loop."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.augment import Augmentation
from striate.augment.roles import Role
from striate.data.samples import Array
from striate.data.windows.views import Windows
from striate.errors import ShapeError, StriateError

# Batches are gathered a block at a time: enough to spread NumPy's cost per call, yet it stays in cache.
_BLOCK_BYTES = 1 << 20


def batches(
    *arrays: ArrayLike | Role,
    size: int,
    seed: int | Sequence[int] | None = None,
    rows: ArrayLike | None = None,
    augment: Augmentation | None = None,
    drop_last: bool = False,
) -> Iterator[Any]:
    """Yield mini-batches for one pass over arrays of equal length.

    For example::

        for x, y in st.batches(images, labels, size=64, seed=epoch):
            step(x, y)

    Args:
        arrays: One or more arrays, with a sample a row. A batch is a tuple, or an array if only one is given.
        size: The number of rows in a batch.
        seed: Shuffles the rows and decides the augmentation. Give another for each epoch, such as `epoch` or
            `(seed, epoch)`. Without one, the rows come in order.
        rows: The row numbers to use, such as those of the training split. The arrays are not copied first.
        augment: Random changes to the first array, which masks and other pictures follow. It needs a `seed`.
        drop_last: Leave out a last batch that is smaller than `size`, which would need a compilation of its
            own.
    """
    columns = [_as_column(array.values if isinstance(array, Role) else array) for array in arrays]
    if not columns or any(column.ndim == 0 or len(column) != len(columns[0]) for column in columns):
        raise ShapeError(f"batches needs arrays of equal length, but got shapes {[c.shape for c in columns]}")
    if not isinstance(size, Integral) or size < 1:
        raise StriateError(f"size must be a whole number of at least 1, but got {size!r}")
    if not isinstance(augment, Augmentation | None):
        raise StriateError(
            f"augment must be an Augmentation, such as Augmentation(shift=0.1), not {augment!r}"
        )
    if augment is not None and seed is None:
        raise StriateError("augmentation needs a seed, such as seed=epoch")
    order, generator = np.arange(len(columns[0])), np.random.default_rng(seed)
    if rows is not None:
        order = order[np.asarray(rows)] if np.size(rows) else order[:0]
    if seed is not None:
        order = generator.permutation(order)
    used = order[: len(order) - len(order) % size] if drop_last else order

    batch_bytes = size * sum(column[:1].nbytes for column in columns)
    step = size * max(1, _BLOCK_BYTES // max(1, batch_bytes))
    blocks: Iterable[Sequence[Array]] = (
        [_gathered(column, used[start : start + step]) for column in columns]
        for start in range(0, len(used), step)
    )
    if augment is not None:
        roles = augment.roles(*arrays)
        numbers = augment.draw(generator, len(order), columns[0].ndim - 2)
        blocks = _augmented(blocks, augment, roles, numbers)
    return _cut(blocks, size)


def _as_column(values: ArrayLike) -> Array:
    return values.as_array() if isinstance(values, Windows) else np.asarray(values)


def _gathered(column: Array, rows: Array) -> Array:
    # `take` is the quicker, but would first copy the whole of an array that is not contiguous.
    if isinstance(column, np.ndarray) and column.flags.c_contiguous:
        return column.take(rows, axis=0)
    return np.ascontiguousarray(column[rows])


def _augmented(
    blocks: Iterable[Sequence[Array]], augment: Augmentation, roles: list[Role], numbers: Array
) -> Iterator[Sequence[Array]]:
    for block in blocks:
        own, numbers = np.split(numbers, [len(block[0])])
        parts = [replace(role, values=values) for role, values in zip(roles, block, strict=True)]
        changed = augment(*parts, numbers=own)
        yield changed if len(parts) > 1 else [changed]


def _cut(blocks: Iterable[Sequence[Array]], size: int) -> Iterator[Any]:
    for block in blocks:
        cuts = [[array[first : first + size] for first in range(0, len(array), size)] for array in block]
        yield from cuts[0] if len(cuts) == 1 else zip(*cuts, strict=True)
