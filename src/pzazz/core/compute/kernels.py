"""Loops over each source's bins. Numba compiles the one function for a CPU core and for a GPU."""

import logging
import warnings
from collections.abc import Callable
from functools import cache, partial
from threading import Lock
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from pzazz.core.compute.device import CPU, Device, current_device, load_jax
from pzazz.core.stored import Array

_THREADS = 64  # in a block of a GPU
_PAGE = 4096  # bytes
_launching = (
    Lock()
)  # two threads' first launches of a kernel would both load it, which Numba refuses


class Empty(NamedTuple):
    """An array to be made where the loop runs."""

    shape: tuple[int, ...]
    dtype: type = np.float64


class Scratch(NamedTuple):
    """Working space, with a row for each source in hand at once. Source i takes row i % len."""

    width: int
    dtype: type = np.float64


class RowLoop:
    """`function(out, rows, ...)` fills `out`, in a `prange` over `rows`. It allocates nothing."""

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        self._function, self._on_cpu = function, njit(cache=True, nogil=True, **options)(function)

    def __call__(self, out: Empty, rows: Any, *others: Any) -> Array:
        """It runs where `rows` lies."""
        if not isinstance(rows, np.ndarray) and _loops_on_gpu(current_device()):
            return self._on_gpu(out, rows, *others)
        found: Array = np.empty(*out)
        self._on_cpu(found, *(_on_host(argument) for argument in (rows, *others)))
        return found

    def _on_gpu(self, out: Empty, rows: Any, *others: Any) -> Array:
        from numba import cuda

        jax, stream = load_jax(), cuda.per_thread_default_stream()

        def moved(argument: Any) -> Any:
            if isinstance(argument, Scratch):
                return jax.numpy.zeros((len(rows), argument.width), argument.dtype)
            return jax.device_put(
                np.ascontiguousarray(argument) if isinstance(argument, np.ndarray) else argument
            )

        # All from JAX's pool of memory: each of CUDA's own allocations would hold up every other thread.
        with jax.enable_x64(True):
            held = jax.block_until_ready([jax.numpy.zeros(*out), rows, *map(moved, others)])
        found, *arguments = map(cuda.as_cuda_array, held)
        with _launching:
            kernel(self._function)[-(-len(rows) // _THREADS), _THREADS, stream](found, *arguments)
        result: Array = np.empty(*out)
        result.ravel()[:: _PAGE // result.itemsize] = (
            0  # mapped now, and not inside the driver, for the same reason
        )
        stream.synchronize()
        found.copy_to_host(result, stream)
        stream.synchronize()
        return result


def row_loop(**options: Any) -> Callable[[Callable[..., None]], RowLoop]:
    """`options` are Numba's, for the CPU."""
    return partial(RowLoop, **options)


def device_for(mass: Array) -> Device:
    """Where to send PDFs for a light loop. Only a large block repays the trip."""
    device = current_device().for_size(mass.size // 16)
    return CPU if device.gpu and not _loops_on_gpu(device) else device


def _loops_on_gpu(device: Device) -> bool:
    if not device.gpu:
        return False
    with _launching:
        return _cuda_works()


@cache
def _cuda_works() -> bool:
    """numba-cuda may be absent, or import and yet be unable to compile for this card or this NumPy."""
    try:
        from numba import cuda

        kernel(_number)[1, 1](cuda.device_array(1))
    except Exception as error:
        logging.getLogger("pzazz").warning(
            "PDFs are binned and summarised on the CPU, since Numba cannot use the GPU (%s). Install pzazz[gpu].",
            str(error).strip().partition("\n")[0],
        )
        return False
    return True


def _number(out: Array) -> None:
    for i in prange(len(out)):
        out[i] = i


def _on_host(argument: Any) -> Array:
    if isinstance(argument, Scratch):
        return np.empty((1, argument.width), argument.dtype)
    return argument if isinstance(argument, np.ndarray) else np.array(argument)


@cache
def kernel(function: Any) -> Any:
    """`function` for a GPU, where `prange` gives each thread its own source."""
    from numba import cuda

    warnings.filterwarnings("ignore", ".*Grid size .* will likely result in GPU under-utilization")

    @cuda.jit(device=True)
    def own_rows(count: int) -> range:
        return range(cuda.grid(1), count, cuda.gridsize(1))  # type: ignore[call-arg]

    # A name of its own keeps it apart from the CPU's version in Numba's cache.
    copy = FunctionType(function.__code__, function.__globals__ | {"prange": own_rows})
    copy.__qualname__ += "_cuda"
    return cuda.jit(cache=True)(copy)
