"""Data-parallel training under mpiexec or srun. In a single process, nothing here costs anything.

Each process, or rank, takes its share of every batch, and the ranks average their gradients::

    @st.compile
    def step(images, labels):
        loss = st.cross_entropy(model(images, training=True), labels)
        loss, *gradients = st.cluster.average([loss, *st.grad(loss, model.parameters)], weight=labels.size)
        optimizer.update(gradients)
        return loss

    for images, labels in st.batches(x, y, size=64, seed=epoch):
        step(st.cluster.share(images), st.cluster.share(labels))
"""

import hashlib
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from striate.errors import StriateError, TraceError
from striate.graph import FLOAT, Node, Value, cast, current_trace
from striate.ops import AllSum
from striate.program.job import current_job, joined_job

__all__ = ["average", "broadcast", "gather", "leave", "rank", "require_same", "share", "size"]

T = TypeVar("T")
LEAST_WEIGHT = 2.0**-60  # lost in rounding unless no rank has any weight, and then the ranks count equally


def rank() -> int:
    """This process's number, from 0."""
    return job.rank if (job := current_job()) else 0


def size() -> int:
    """The number of processes that train together."""
    return job.size if (job := current_job()) else 1


def share(batch: Any) -> Any:
    """This rank's slice of a batch, which is an array or a list.

    A batch with fewer samples than there are ranks goes whole to every rank, which leaves its average as it
    was.
    """
    count, ranks = len(batch), size()
    return batch if count < ranks else batch[count * rank() // ranks : count * (rank() + 1) // ranks]


def average(values: Iterable[Value], *, weight: Value) -> list[Node]:
    """The weighted mean of each traced value over the ranks. `weight` is this rank's number of samples.

    Call it inside a compiled function. The float variables that the function has assigned so far, which are
    batch norm's running statistics, are averaged too. All of it travels in one buffer.
    """
    if (trace := current_trace()) is None:
        raise TraceError("st.cluster.average works under @st.compile; for arrays, use st.cluster.gather")
    if size() == 1:
        return [cast(value, FLOAT) for value in values]
    mine = cast(weight, FLOAT) + LEAST_WEIGHT
    total = AllSum()(mine)

    def mean(value: Value) -> Node:
        return AllSum()(mine * value) / total

    means = list(map(mean, values))
    for variable in [variable for variable in trace.updates if variable.dtype == FLOAT]:
        variable.assign(mean(variable))
    return means


def gather(value: T) -> list[T]:
    """Every rank's value, in order, on every rank. It returns once all have called it."""
    return job.gather(value) if (job := current_job()) else [value]


def broadcast(value: T) -> T:
    """Rank 0's value, on every rank."""
    return job.broadcast(value) if (job := current_job()) else value


def require_same(what: str, *values: Any) -> None:
    """Raise on every rank unless all hold the same arrays, variables, numbers or text.

    `what` names the values in the message.
    """
    if size() == 1:
        return
    digest = hashlib.sha256()
    for array in map(np.asarray, values):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    digests = gather(digest.digest())
    if others := [number for number, theirs in enumerate(digests) if theirs != digests[0]]:
        raise StriateError(f"ranks 0 and {others[0]} do not have the same {what}")


def leave() -> bool:
    """End this rank's part in the job, as exiting does. True on the one rank that should report a failure."""
    return job.leave() if (job := joined_job()) else True
