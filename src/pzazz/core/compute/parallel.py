"""Threads and workers. Work is cut into pieces that do not depend on their number, so results do not either."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from threading import Lock
from typing import Protocol, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it can be limited)
from threadpoolctl import threadpool_limits

from pzazz.core.errors import require

T = TypeVar("T")
R = TypeVar("R")

_RUN = 16


class Workers(Protocol):
    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order."""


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
    """Let `parallel_map` use `count` threads (by default, as outside; else every core), each with a serial BLAS.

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


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in order, running only a few items ahead. A map inside a map is serial."""
    count = _threads.get() or 1
    if count == 1 or (isinstance(items, list | tuple | range) and len(items) < 2):
        yield from map(function, items)
        return

    def serially(item: T) -> R:
        _threads.set(1)
        return function(item)

    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(_pool(count, os.getpid()).submit(copy_context().run, serially, item))
            if len(pending) > count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def map_briefly(function: Callable[[int], R], count: int) -> Iterator[R]:
    """`parallel_map` over a range of jobs so short that they are handed out in runs."""
    threads = _threads.get() or 1
    total = min(count, threads * -(-count // (_RUN * threads)))  # as many for each thread
    runs = [range(count * k // total, count * (k + 1) // total) for k in range(total)]
    return chain.from_iterable(parallel_map(lambda run: list(map(function, run)), runs))


def side_by_side(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """For a few unlike jobs that use `parallel_map` themselves: each fills the cores that the others leave idle."""
    if (_threads.get() or 1) == 1:
        return list(map(function, items))
    others = ThreadPoolExecutor(max(1, len(items) - 1), "pzazz-side")
    try:
        later = [others.submit(copy_context().run, function, item) for item in items[1:]]
        return [*map(function, items[:1]), *(future.result() for future in later)]
    finally:
        others.shutdown(wait=False)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """`items`, each fetched on a thread of its own while the one before is in use."""
    if (_threads.get() or 1) == 1:
        yield from items
        return
    with ThreadPoolExecutor(1, "pzazz-reading") as reader:
        ahead = reader.submit(list, islice(items, 1))
        while found := ahead.result():
            ahead = reader.submit(list, islice(items, 1))
            yield found.pop()


@contextmanager
def using_workers(workers: Workers | None) -> Iterator[None]:
    """Let `spread` send its jobs to other processes."""
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def current_workers() -> Workers | None:
    return _workers.get()


def spread(function: Callable[[T], R], items: Iterable[T], *, nested: bool = False) -> Iterator[R]:
    """`parallel_map` for whole fits, which go to the workers if there are any.

    `nested` jobs spread fits of their own. They stay here, so that those smaller fits keep every worker busy.
    """
    workers = _workers.get()
    return parallel_map(function, items) if workers is None or nested else workers.map(function, items)


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(count, "pzazz")


def blocks(rows: int, size: int) -> list[slice]:
    """Nearly equal slices of at most `size` rows; one, even of none."""
    count = max(1, -(-rows // size))
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]
