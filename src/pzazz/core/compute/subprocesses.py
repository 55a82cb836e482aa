"""Work on small arrays, moved to a process of the calling thread's own.

Threads that make many short NumPy calls fight for the interpreter, and are slower together than one alone.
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
    """`function(item)`, on copies of both. The thread waits, so no more cores are busy than there are threads."""
    if current_process().daemon:  # it may have no children
        return function(item)
    return _helper(os.getpid(), get_ident()).submit(_serially, function, item).result()


@cache
def _helper(process: int, thread: int) -> Any:
    # Unlike the standard library's, it neither forks a process that holds a GPU nor runs the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, timeout=_IDLE)


atexit.register(
    _helper.cache_clear
)  # while the modules that they need in order to close still exist


def _serially(function: Callable[[T], R], item: T) -> R:
    with using_threads(1):
        return function(item)
