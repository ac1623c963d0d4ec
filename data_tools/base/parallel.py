"""Work on many scans at once, in threads.

Inflating, hashing, NumPy and SciPy all release the interpreter's lock. Threads, unlike
processes, cost nothing to start and are safe in notebooks and beside TensorFlow.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8


_libraries = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager:
    """Limit BLAS to one thread: more make small products far slower once the cores are busy."""
    return _libraries().limit(limits=1, user_api="blas")


def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map a function that keeps a core busy over the items, in order, with a thread per core."""
    with one_blas_thread():
        yield from threaded_map(function, items, _thread_count())


def threaded_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Map a function over the items, in order, with few results per thread waiting in memory."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                while waiting and (len(waiting) > 4 * threads or waiting[0].done()):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
