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

from pzazz.core.compute.arrays import on_host
from pzazz.core.compute.device import CPU, Device, current_device, load_jax
from pzazz.core.stored import Array

_THREADS = 64  # in a block of a GPU
_PAGE = 4096  # bytes
_LIGHT_LOOP = 16  # a loop over PDFs needs this many times the usual size to repay the transfer

# Two threads' first launches of a kernel would both load it, which Numba refuses.
_launching = Lock()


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
        self._function = function
        self._on_cpu = njit(cache=True, nogil=True, **options)(function)

    def __call__(self, out: Empty, rows: Any, *others: Any) -> Array:
        """Run the loop on the device that holds `rows`, and return `out` as a NumPy array."""
        if not isinstance(rows, np.ndarray) and _loops_on_gpu(current_device()):
            return self._on_gpu(out, rows, *others)
        result: Array = np.empty(*out)
        self._on_cpu(result, *(_cpu_argument(argument) for argument in (rows, *others)))
        return result

    def _on_gpu(self, out: Empty, rows: Any, *others: Any) -> Array:
        from numba import cuda

        jax = load_jax()
        stream = cuda.per_thread_default_stream()

        def to_gpu(argument: Any) -> Any:
            if isinstance(argument, Scratch):
                return jax.numpy.zeros((len(rows), argument.width), argument.dtype)
            if isinstance(argument, np.ndarray):
                argument = np.ascontiguousarray(argument)
            return jax.device_put(argument)

        # All memory is from JAX's pool: an allocation by CUDA would hold up every other thread.
        with jax.enable_x64(True):
            buffers = jax.block_until_ready([jax.numpy.zeros(*out), rows, *map(to_gpu, others)])
        gpu_result, *arguments = map(cuda.as_cuda_array, buffers)
        blocks = -(-len(rows) // _THREADS)
        with _launching:
            kernel(self._function)[blocks, _THREADS, stream](gpu_result, *arguments)

        # Touch every page now. Mapping them inside the driver would also hold up other threads.
        result: Array = np.empty(*out)
        result.ravel()[:: _PAGE // result.itemsize] = 0
        stream.synchronize()
        gpu_result.copy_to_host(result, stream)
        stream.synchronize()
        return result


def row_loop(**options: Any) -> Callable[[Callable[..., None]], RowLoop]:
    """Decorate a function as a `RowLoop`. `options` are Numba's, for the CPU."""
    return partial(RowLoop, **options)


def device_for(mass: Array) -> Device:
    """Where to send PDFs for a light loop. Only a large block repays the trip."""
    device = current_device().for_size(mass.size // _LIGHT_LOOP)
    return CPU if device.gpu and not _loops_on_gpu(device) else device


def _loops_on_gpu(device: Device) -> bool:
    if not device.gpu:
        return False
    with _launching:
        return _cuda_works()


@cache
def _cuda_works() -> bool:
    """Try a kernel. numba-cuda may be absent, or unable to compile for this card or NumPy."""
    try:
        from numba import cuda

        kernel(_trial_loop)[1, 1](cuda.device_array(1))
    except Exception as error:
        logging.getLogger("pzazz").warning(
            "PDFs are binned and summarised on the CPU, since Numba cannot use the GPU (%s). "
            "Install pzazz[gpu].",
            str(error).strip().partition("\n")[0],
        )
        return False
    return True


def _trial_loop(out: Array) -> None:
    for i in prange(len(out)):
        out[i] = i


def _cpu_argument(argument: Any) -> Array:
    """A loop's argument on the CPU, where one row of working space serves each source in turn."""
    if isinstance(argument, Scratch):
        return np.empty((1, argument.width), argument.dtype)
    return on_host(argument)


@cache
def kernel(function: Any) -> Any:
    """`function` for a GPU, where `prange` gives each thread its own source."""
    from numba import cuda

    warnings.filterwarnings("ignore", ".*Grid size .* will likely result in GPU under-utilization")

    @cuda.jit(device=True)
    def rows_of_thread(count: int) -> range:
        return range(cuda.grid(1), count, cuda.gridsize(1))  # type: ignore[call-arg]

    # A name of its own keeps it apart from the CPU's version in Numba's cache.
    copy = FunctionType(function.__code__, function.__globals__ | {"prange": rows_of_thread})
    copy.__qualname__ += "_cuda"
    return cuda.jit(cache=True)(copy)
