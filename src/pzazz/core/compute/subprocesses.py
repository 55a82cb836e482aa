"""Work that is moved to other processes on this machine.

Threads that make many short NumPy calls compete for the interpreter's lock, and are slower
together than one alone.
"""

import atexit
import os
import pickle
import shutil
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from multiprocessing import current_process
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread, get_ident
from typing import Any, TypeVar

from pzazz.core.compute.parallel import using_threads
from pzazz.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_IDLE = 10  # seconds, after which a process ends
# With these, malloc keeps freed arrays, and need not fault their pages in again.
_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
_ENVIRONMENT |= {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Processes:
    """`count` workers of one thread each, which last for one `map`."""

    count: int

    def see(self, files: Sequence[Path]) -> bool:
        """They see what this process does."""
        return True

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order, with two jobs a process under way."""
        from joblib.externals.loky import BrokenProcessPool

        pending: deque[Future[R]] = deque()
        with _pool_for(function, self.count) as pool:
            try:
                for item in items:
                    with _interrupts_held():  # a process may start here, and inherits this
                        pending.append(pool.submit(_work, item))
                    if len(pending) > 2 * self.count:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            except BrokenProcessPool as error:
                raise InputError(
                    "a helper process died, perhaps for want of memory. Give fewer --threads."
                ) from error


@contextmanager
def _pool_for(function: Callable[[T], R], count: int) -> Iterator[Any]:
    """The function waits in a scratch folder, so that the processes can start together."""
    from joblib.externals.loky import ProcessPoolExecutor
    from joblib.externals.loky.backend.reduction import dumps

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        Path(scratch, "function").write_bytes(dumps(function))
        pool = ProcessPoolExecutor(
            count,
            initializer=_start,
            initargs=(Path(scratch), os.getpid()),
            env=_ENVIRONMENT | {"TMPDIR": scratch},
        )
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C reaches every process of the terminal, and only the command should answer it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(scratch: Path, parent: int) -> None:
    def end_with_the_command() -> None:
        while os.getppid() == parent and scratch.exists():
            time.sleep(0.2)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    Thread(target=end_with_the_command, daemon=True).start()


def _work(item: Any) -> Any:
    return _run_serially(_function(), item)


@cache
def _function() -> Callable[[Any], Any]:
    return pickle.loads(Path(os.environ["TMPDIR"], "function").read_bytes())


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
