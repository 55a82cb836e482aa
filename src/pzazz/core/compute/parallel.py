"""Threads and workers.

Work is cut into pieces that do not depend on their number, so results do not either.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from math import ceil
from pathlib import Path
from threading import Lock
from typing import Protocol, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it can be limited)
from threadpoolctl import threadpool_limits

from pzazz.core.errors import require

T = TypeVar("T")
R = TypeVar("R")

_BATCH = 16  # short jobs that are handed to a thread together


class Workers(Protocol):
    """Other processes to which jobs can be sent."""

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Apply `function` to each item, and yield the results in order."""

    def see(self, files: Sequence[Path]) -> bool:
        """Whether they all have these very files."""


class ProcessSetting:
    """A change to the whole process, made by the first job in and undone by the last one out.

    Parameters
    ----------
    change : callable
        Gives a context manager that makes the change and undoes it.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change = change
        self._undo = ExitStack()
        self._lock = Lock()
        self._jobs = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._jobs:
                self._undo.enter_context(self._change())
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._undo.close()


@contextmanager
def _limiting_blas() -> Iterator[None]:
    limits = threadpool_limits(1, "blas")
    try:
        yield
    finally:
        # This may be another thread by now, and threadpoolctl wants one thread to enter and leave.
        with limits:
            pass


_serial_blas = ProcessSetting(_limiting_blas)
_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def using_threads(count: int | None = None) -> Iterator[None]:
    """Let `parallel_map` use `count` threads, each with a serial BLAS.

    By default the count is that of the enclosing context or, without one, every core.
    A threaded BLAS rounds differently for each thread count, and an optimiser magnifies that.
    """
    require(count is None or count >= 1, f"threads must be at least 1, not {count}.")
    if count is None and _threads.get() is not None:
        yield
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    token = _threads.set(count or cores)
    try:
        with _serial_blas, threadpool_limits(1):  # OpenMP's limit is each thread's own
            yield
    finally:
        _threads.reset(token)


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], *, batched: bool = False
) -> Iterator[R]:
    """`map` on the threads, in order. A map inside a map is serial.

    `batched` is for jobs so short that handing each out alone would take as long as doing it.
    """
    threads = current_threads()
    if threads == 1 or (isinstance(items, Sized) and len(items) < 2):
        return map(function, items)

    def run_serially(batch: list[T]) -> list[R]:
        _threads.set(1)
        return [function(item) for item in batch]

    batches = _even_batches(list(items), threads) if batched else ([item] for item in items)
    return chain.from_iterable(_in_order(_pool(threads, os.getpid()), run_serially, batches))


def map_fits(
    function: Callable[[T], R], items: Iterable[T], *, nested: bool = False
) -> Iterator[R]:
    """`parallel_map` for whole fits, which go to Dask's workers if there are any.

    `nested` fits make maps of their own. They stay in this process, each on a thread outside the
    pool, so that their smaller jobs fill the cores, or the workers, that the others leave idle.
    """
    workers = _workers.get()
    threads = current_threads()
    if not nested:
        return parallel_map(function, items) if workers is None else workers.map(function, items)
    if threads == 1:
        return map(function, items)
    # Its threads end once the map is done with it.
    return _in_order(ThreadPoolExecutor(threads + 1, "pzazz-fits"), function, items)


def _in_order(pool: Executor, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Runs only a few items ahead, so that memory stays flat."""
    ahead = current_threads() + 1
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _even_batches(items: list[T], threads: int) -> Iterator[list[T]]:
    """Cut `items` into nearly equal batches, the same number for each thread."""
    count = min(len(items), threads * ceil(len(items) / (_BATCH * threads)))
    for k in range(count):
        yield items[len(items) * k // count : len(items) * (k + 1) // count]


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """`items`, each fetched on a thread of its own while the one before is in use."""
    if current_threads() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1, "pzazz-reading") as reader:
        ahead = reader.submit(list, islice(items, 1))
        while fetched := ahead.result():
            ahead = reader.submit(list, islice(items, 1))
            yield fetched.pop()


@contextmanager
def using_workers(workers: Workers | None) -> Iterator[None]:
    """Let `map_fits` send its jobs to other processes."""
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def current_threads() -> int:
    """The number that `using_threads` chose."""
    return _threads.get() or 1


def current_workers() -> Workers | None:
    """The workers that `using_workers` chose, if any."""
    return _workers.get()


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(count, "pzazz")
