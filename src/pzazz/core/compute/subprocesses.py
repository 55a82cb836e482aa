"""Work that is moved to other processes on this machine.

Threads that make many short NumPy calls compete for the interpreter's lock, and are slower
together than one alone.
"""

import atexit
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from multiprocessing import current_process
from pathlib import Path
from threading import get_ident
from typing import Any, TypeVar

from pzazz.core.compute.parallel import using_threads
from pzazz.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_IDLE = 10  # seconds, after which a process ends
# With these, malloc keeps freed arrays, and need not fault their pages in again.
_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
_ENVIRONMENT |= {"OPENBLAS_NUM_THREADS": "1"}
_functions: list[Callable[[Any], Any]] = []  # in a worker, the one that it was started for


@dataclass(frozen=True)
class Processes:
    """`count` workers of one thread each, which last for one `map`."""

    count: int

    def see(self, files: Sequence[Path]) -> bool:
        """They see what this process does."""
        return True

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order, with two jobs a process under way. `function` is sent to each only once."""
        from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

        pool = ProcessPoolExecutor(
            self.count, timeout=_IDLE, initializer=_start, initargs=(function,), env=_ENVIRONMENT
        )
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(_work, item))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenProcessPool as error:
            raise InputError(
                "a helper process died, perhaps for want of memory. Give fewer --threads."
            ) from error
        finally:
            pool.shutdown(kill_workers=True)


def _start(function: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command stops its own processes
    _functions.append(function)


def _work(item: Any) -> Any:
    return _run_serially(_functions[0], item)


def run_in_subprocess(function: Callable[[T], R], item: T) -> R:
    """Return `function(item)`, computed on copies of both in the calling thread's own process.

    The thread waits, so no more cores are busy than there are threads.
    """
    if current_process().daemon:  # it may have no children
        return function(item)
    return _executor(os.getpid(), get_ident()).submit(_run_serially, function, item).result()


@cache
def _executor(process: int, thread: int) -> Any:
    """One executor for each thread of each process."""
    # Unlike the standard library's, it neither forks a process that holds a GPU nor runs the
    # user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, timeout=_IDLE)


# Close the executors while the modules that they need still exist.
atexit.register(_executor.cache_clear)


def _run_serially(function: Callable[[T], R], item: T) -> R:
    with using_threads(1):
        return function(item)
