"""Workers in other processes, through Dask.

They need no access to the files: jobs and results can travel as messages.
"""

import ctypes
import logging
import os
import pickle
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pzazz import __version__
from pzazz.core.compute.device import using_device
from pzazz.core.compute.parallel import ProcessSetting, using_threads, using_workers
from pzazz.core.errors import InputError, require

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("pzazz")

MAX_WORKERS = 512
_CONNECT_SECONDS = 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_USUAL_MMAP_THRESHOLD = 2**17  # bytes; glibc's default
_JOB_MMAP_THRESHOLD = 2**25  # bytes
_JOB_TRIM_THRESHOLD = 2**27  # bytes
# Ctrl-C reaches every process of the terminal. The command stops its workers, which would each
# print a traceback.
_IGNORE_INTERRUPTS = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"


@contextmanager
def running(
    threads: int | None = None,
    device: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> Iterator[None]:
    """Choose where the work inside this context runs.

    Parameters
    ----------
    threads : int, optional
        Threads in this process, by default every core; and in each worker's job, by default one.
    device : {"auto", "cpu", "gpu"}, optional
        By default this process keeps its device, and workers use "auto".
    workers : int, optional
        Start this many local worker processes.
    scheduler : str, or a Dask client or cluster, optional
        Join this cluster instead.
    """
    with using_threads(threads), using_device(device), ExitStack() as stack:
        if workers is not None or scheduler is not None:
            client = stack.enter_context(_client(workers, scheduler, threads or 1))
            stack.enter_context(using_workers(_DaskWorkers(client, threads or 1, device or "auto")))
        yield


@contextmanager
def _client(workers: int | None, scheduler: Any, threads: int) -> Iterator[Any]:
    """A Dask client of a new local cluster, or of the one that `scheduler` names."""
    require(
        workers is None or scheduler is None,
        "--workers starts a cluster and --scheduler joins one. Give one.",
    )
    require(
        workers is None or 1 <= workers <= MAX_WORKERS,
        f"--workers takes 1 to {MAX_WORKERS}, not {workers}.",
    )
    require(scheduler != "", "--scheduler is empty. Give an address, as tcp://HOST:PORT.")
    require(
        find_spec("distributed"), "workers need Dask. Install the extra: pip install 'pzazz[dask]'."
    )
    import dask
    from distributed import Client

    with ExitStack() as stack:
        # A partition travels in its task, so the scheduler can resend it if a worker dies.
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"})
        )
        if workers is not None:
            scheduler = stack.enter_context(_local_cluster(workers, threads))
        if not isinstance(scheduler, Client):
            try:
                scheduler = stack.enter_context(
                    Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(
                    f"cannot reach a Dask scheduler at {scheduler} ({error})."
                ) from error
        if not scheduler.nthreads():
            log.warning("The cluster has no workers yet. Waiting for some.")
        yield scheduler


@contextmanager
def _local_cluster(workers: int, threads: int) -> Iterator[Any]:
    import dask
    from distributed import LocalCluster

    with TemporaryDirectory() as scratch, dask.config.set({"temporary-directory": scratch}):
        try:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                env={"PJRT_NPROC": str(threads)},
                preload=[_IGNORE_INTERRUPTS],
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise InputError(
                "the workers failed to start. Each imports the script that starts it, "
                'so in a script put the work under `if __name__ == "__main__":`.'
            ) from error
        with cluster:
            yield cluster


@dataclass(frozen=True)
class _DaskWorkers:
    client: Any
    threads: int
    device: str

    def see(self, files: Sequence[Path]) -> bool:
        """Whether the workers that have arrived find files of the same paths, sizes and times."""
        with self._naming_failures():
            self.client.wait_for_workers(1)
            found = self.client.run(_stamps, files).values()
        return bool(found) and all(map(_stamps(files).__eq__, found))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order, with two jobs a worker under way, however many workers there are by then."""
        import cloudpickle

        pending: deque[Any] = deque()
        with self._naming_failures():
            shared = self.client.submit(bytes, cloudpickle.dumps(function), pure=False)
            for item in items:
                job = shared, cloudpickle.dumps(item), self.threads, self.device, __version__
                pending.append(self.client.submit(_work, *job, key=f"pzazz-{os.urandom(16).hex()}"))
                while len(pending) > 2 * max(1, sum(self.client.nthreads().values())):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:
            raise InputError(
                "one job killed several workers. Give them more memory, or lower --partition-rows."
            ) from error
        except Exception as error:
            disconnected = isinstance(error, CommClosedError | CancelledError)
            if disconnected or self.client.status != "running":
                raise InputError(
                    "lost the Dask scheduler. Once it runs, give the same command again."
                ) from error
            raise


def _stamps(files: Sequence[Path]) -> list[tuple[int, int]]:
    """The size and time of each that exists."""
    states = [file.stat() for file in files if os.access(file, os.R_OK)]
    return [(state.st_size, state.st_mtime_ns) for state in states]


def _work(function: bytes, item: bytes, threads: int, device: str, version: str) -> Any:
    """Run one pickled job on a worker. `version` is the sender's."""
    require(
        version == __version__,
        f"a worker has pzazz {__version__}, and this is {version}. Install the same on all.",
    )
    with _roomy_malloc, using_threads(threads), using_device(device):
        return _load_function(function)(pickle.loads(item))


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """Dask has malloc hand back each freed array, and faulting it in again doubles a job's time.

    Malloc's settings cannot be read, so they are changed only where the environment tells them.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(_USUAL_MMAP_THRESHOLD))
    if not (trim.isdecimal() and mmap.isdecimal() and platform.libc_ver()[0] == "glibc"):
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _JOB_MMAP_THRESHOLD)
    libc.mallopt(_M_TRIM_THRESHOLD, _JOB_TRIM_THRESHOLD)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_THRESHOLD, int(mmap))
        libc.mallopt(_M_TRIM_THRESHOLD, int(trim))
        libc.malloc_trim(0)


_roomy_malloc = ProcessSetting(_keeping_freed_memory)
_load_function = lru_cache(maxsize=2)(pickle.loads)
