"""Where dense arithmetic runs. It is written once, against an array namespace: NumPy's or, compiled, JAX's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from pzazz.errors import require, unknown
from pzazz.stored import Array


@dataclass(frozen=True)
class Device:
    """NumPy on the CPU, which needs no compilation; or JAX, on its default device."""

    jax: bool = False

    @property
    def block(self) -> int:
        """How many numbers an array should hold: what fits a core's cache, or what fills a GPU."""
        return 2**25 if self.jax else 2**17

    def put(self, array: Array) -> Any:
        if not self.jax:
            return array
        import jax

        return jax.device_put(array)

    @cache  # noqa: B019  (there are two devices)
    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function(xp, ...)` with its array namespace filled in."""
        if not self.jax:
            return partial(function, np)
        import jax

        def exact(*arguments: Any) -> Any:
            with jax.default_matmul_precision("highest"):  # a GPU's default is TF32, too coarse for a Gram matrix
                return function(jax.numpy, *arguments)

        return jax.jit(exact)


_device: ContextVar[Device] = ContextVar("device", default=Device())  # noqa: B039  (frozen)


def current_device() -> Device:
    return _device.get()


@contextmanager
def using_device(device: str | Device | None) -> Iterator[None]:
    """Run on "cpu", "gpu" or, with "auto", a GPU if JAX has one. None changes nothing."""
    if isinstance(device, str):
        if device not in ("auto", "cpu", "gpu"):
            raise unknown("device", device, ("auto", "cpu", "gpu"))
        found = device != "cpu" and _has_gpu()
        require(found or device != "gpu", "JAX finds no GPU. Install its GPU build (jax[cuda]) or use --device cpu.")
        device = Device(jax=found)
    token = _device.set(device or _device.get())
    try:
        yield
    finally:
        _device.reset(token)


@cache
def _has_gpu() -> bool:
    if not entry_points(group="jax_plugins"):  # GPU support is a plug-in; without one, spare the import
        return False
    import jax

    return jax.default_backend() == "gpu"
