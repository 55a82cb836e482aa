"""Where arithmetic runs. It is written once, against an array namespace: NumPy's or, compiled, JAX's."""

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


@dataclass(frozen=True)
class Device:
    """NumPy on the CPU, which needs no compilation; or JAX, on its default device."""

    jax: bool = False
    gpu: bool = False  # that device is one, so Numba's loops may go there too
    least: int = 0  # a prediction over fewer numbers than this is not worth the trip

    @property
    def block(self) -> int:
        """How many numbers an array should hold: what fits a core's cache, or what fills a GPU."""
        return 2**25 if self.jax else 2**17

    def for_size(self, numbers: int) -> "Device":
        return self if numbers >= max(self.least, 1) else CPU

    def put(self, arrays: Any) -> Any:
        if not self.jax:
            return arrays
        with load_jax().enable_x64(True):
            return load_jax().device_put(arrays)

    @cache  # noqa: B019  (there are few devices)
    def compile(
        self, function: Callable[..., Any], *fixed: Hashable, batched: bool = False
    ) -> Callable[..., Any]:
        """`function(xp, *fixed, ...)` with those filled in. If `batched`, JAX maps it over every first axis."""
        if not self.jax:
            return partial(function, np, *fixed)
        jax = load_jax()

        def filled(*arguments: Any) -> Any:
            # A Python number would come out loosely typed, and cost another compilation if it were passed back.
            return jax.tree.map(
                lambda a: jax.numpy.asarray(a, jax.numpy.result_type(a)),
                function(jax.numpy, *fixed, *arguments),
            )

        filled.__name__ = function.__name__
        compiled = self.jit(jax.vmap(filled) if batched else filled)

        def exact(*arguments: Any) -> Any:
            # NumPy's precision. A GPU's default product is TF32, too coarse for a Gram matrix.
            with jax.enable_x64(True), jax.default_matmul_precision("highest"):
                return compiled(*arguments)

        return exact

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return load_jax().jit(function, compiler_options=_UNTUNED if self.jax else None)


CPU = Device()
_device: ContextVar[Device] = ContextVar("device", default=CPU)


def current_device() -> Device:
    return _device.get()


@contextmanager
def using_device(device: str | Device | None) -> Iterator[None]:
    """Run on "cpu", "gpu" or, with "auto", a GPU if JAX has one. None changes nothing."""
    if isinstance(device, str):
        if device not in ("auto", "cpu", "gpu"):
            raise unknown("device", device, ("auto", "cpu", "gpu"))
        found = None if device == "cpu" else find_gpu()
        require(
            found or device != "gpu", "JAX finds no GPU. Install pzazz[gpu], or use --device cpu."
        )
        device = found or CPU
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
    if not entry_points(
        group="jax_plugins"
    ):  # GPU support is a plug-in; without one, spare the import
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
    return Device(jax=True, gpu=True, least=2**18)
