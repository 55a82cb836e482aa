"""Gradient descent on parameters whose priors are standard normal."""

from functools import cache
from typing import Any

from pzazz.core.compute.device import load_jax
from pzazz.core.stored import Array


class Adam:
    """Adam (Kingma & Ba 2015) on mean loss + |parameters|^2 / (2 sources).

    `memory` is its two decay rates, and `sources` how many the mean loss stands for.
    """

    def __init__(
        self, parameters: dict[str, Array], memory: tuple[float, float], sources: float
    ) -> None:
        start, self._step = _compiled(*memory)
        self.parameters = parameters
        self._moments = start(parameters)
        self._sources = sources

    def descend(self, gradient: dict[str, Array], rate: float) -> None:
        """Move by about `rate` prior widths, given the mean loss's gradient."""
        gradient = {name: gradient[name] for name in self.parameters}
        self.parameters, self._moments = self._step(
            self.parameters, self._moments, gradient, rate, self._sources
        )


@cache
def _compiled(b1: float, b2: float) -> tuple[Any, Any]:
    jax = load_jax()
    import optax

    optimiser = optax.scale_by_adam(b1=b1, b2=b2)

    def step(parameters: Any, moments: Any, gradient: Any, rate: float, sources: float) -> Any:
        gradient = jax.tree.map(lambda g, p: g + p / sources, gradient, parameters)
        moves, moments = optimiser.update(gradient, moments)
        return jax.tree.map(lambda p, move: p - rate * move, parameters, moves), moments

    return jax.jit(optimiser.init), jax.jit(step)
