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

    def descend(self, gradient: dict[str, Array], rates: dict[str, float]) -> None:
        """Move each parameter by about its rate in prior widths, given the mean loss's gradient."""
        self.parameters, self._moments = self._step(
            self.parameters, self._moments, gradient, rates, self._sources
        )


@cache
def _compiled(b1: float, b2: float) -> tuple[Any, Any]:
    jax = load_jax()
    import optax

    optimiser = optax.scale_by_adam(b1=b1, b2=b2)

    def step(parameters: Any, moments: Any, gradient: Any, rates: Any, sources: float) -> Any:
        gradient = jax.tree.map(lambda g, p: g + p / sources, gradient, parameters)
        moves, moments = optimiser.update(gradient, moments)
        moved = jax.tree.map(lambda p, rate, move: p - rate * move, parameters, rates, moves)
        return moved, moments

    return jax.jit(optimiser.init), jax.jit(step)
