"""Work on small arrays, moved to a process that belongs to the calling thread.

Threads that make many short NumPy calls compete for the interpreter's lock, and are slower
together than one alone.
"""

import atexit
import os
from collections.abc import Callable
from functools import cache
from multiprocessing import current_process
from threading import get_ident
from typing import Any, TypeVar

from pzazz.core.compute.parallel import using_threads

T = TypeVar("T")
R = TypeVar("R")

_IDLE = 10  # seconds, after which a process ends


def run_in_subprocess(function: Callable[[T], R], item: T) -> R:
    """Return `function(item)`, computed on copies of both in another process.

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
