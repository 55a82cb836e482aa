"""Where arithmetic runs. It is written once, for NumPy's array namespace and for JAX's."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from pzazz.core.compute.caches import cache_folder
from pzazz.core.errors import require, unknown

# Timing trial kernels would cost seconds a function, and let the rounding differ from run to run.
_UNTUNED = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
_MIN_GPU_SIZE = 2**18  # numbers


@dataclass(frozen=True)
class Device:
    """NumPy on the CPU, which needs no compilation; or JAX, on its default device.

    Attributes
    ----------
    jax : bool, default False
        Use JAX.
    min_size : int, default 0
        A prediction over fewer numbers than this is quicker on the CPU.
    """

    jax: bool = False
    min_size: int = 0

    @property
    def block(self) -> int:
        """How many numbers an array should hold: what fits a core's cache, or what fills a GPU."""
        return 2**25 if self.jax else 2**17

    def for_size(self, numbers: int) -> "Device":
        """This device, or the CPU if so few numbers are not worth the transfer."""
        return self if numbers >= max(self.min_size, 1) else CPU

    def put(self, arrays: Any) -> Any:
        """Copy an array, or a nest of arrays, to the device, keeping double precision."""
        if not self.jax:
            return arrays
        with load_jax().enable_x64(True):
            return load_jax().device_put(arrays)

    @cache  # noqa: B019  (there are few devices)
    def compile(
        self, function: Callable[..., Any], *fixed: Hashable, batched: bool = False
    ) -> Callable[..., Any]:
        """Prepare a function to run on this device.

        Parameters
        ----------
        function : callable
            Called as ``function(xp, *fixed, *arguments)``, where `xp` is the array namespace.
        *fixed
            Hashable values that are constants of the compiled function.
        batched : bool, default False
            Under JAX, map the function over the first axis of every argument.

        Returns
        -------
        callable
            A function of the remaining arguments.
        """
        if not self.jax:
            return partial(function, np, *fixed)
        jax = load_jax()

        def filled(*arguments: Any) -> Any:
            # A Python number would come out weakly typed, and cost another compilation if it
            # were passed back.
            return jax.tree.map(
                lambda a: jax.numpy.asarray(a, jax.numpy.result_type(a)),
                function(jax.numpy, *fixed, *arguments),
            )

        filled.__name__ = function.__name__
        compiled = self.jit(jax.vmap(filled) if batched else filled)

        def at_full_precision(*arguments: Any) -> Any:
            # NumPy's precision. A GPU's default product is TF32, too coarse for a Gram matrix.
            with jax.enable_x64(True), jax.default_matmul_precision("highest"):
                return compiled(*arguments)

        return at_full_precision

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`jax.jit`. On a JAX device, the compiler's timing trials are turned off."""
        return load_jax().jit(function, compiler_options=_UNTUNED if self.jax else None)


CPU = Device()
_device: ContextVar[Device] = ContextVar("device", default=CPU)


def current_device() -> Device:
    """The device that `using_device` chose; otherwise the CPU."""
    return _device.get()


@contextmanager
def using_device(device: str | Device | None) -> Iterator[None]:
    """Run on "cpu", "gpu" or, with "auto", a GPU if JAX has one. None changes nothing."""
    if isinstance(device, str):
        if device not in ("auto", "cpu", "gpu"):
            raise unknown("device", device, ("auto", "cpu", "gpu"))
        gpu = None if device == "cpu" else find_gpu()
        if device == "gpu":
            require(gpu, "JAX finds no GPU. Install pzazz[gpu], or use --device cpu.")
        device = gpu or CPU
    token = _device.set(device or _device.get())
    try:
        yield
    finally:
        _device.reset(token)


def load_jax() -> Any:
    """JAX, told to take a GPU's memory as it needs it, and not three quarters at once."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    return jax


@cache
def find_gpu() -> Device | None:
    """JAX's GPU, or None if it has none that works."""
    # GPU support is a plug-in. Without one, JAX need not be imported.
    if not entry_points(group="jax_plugins"):
        return None
    jax = load_jax()
    try:
        if jax.default_backend() != "gpu":
            return None
    except RuntimeError:  # the plug-in is there, but no working card or driver
        return None
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return Device(jax=True, min_size=_MIN_GPU_SIZE)
