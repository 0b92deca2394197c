"""Work on many samples, shared among threads. Pillow, PyAV and NumPy release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from striate.resources import default_threads

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_order(work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None) -> Iterator[Result]:
    """Like `map`, by default on all cores. Few tasks run ahead, which bounds the memory."""
    tasks = list(tasks)
    threads = (threads or default_threads()) if len(tasks) > 1 else 1
    if threads == 1:
        yield from map(work, tasks)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    running: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def computed(work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None) -> list[Result]:
    """The same for arithmetic. BLAS's own threads are held back meanwhile, or they would fight with these."""
    tasks = list(tasks)
    if len(tasks) < 2 or threads == 1:
        return list(map(work, tasks))
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        return list(in_order(work, tasks, threads))
