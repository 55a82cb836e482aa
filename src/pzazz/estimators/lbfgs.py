"""L-BFGS whose caller decides when to stop, and whose line search survives a step that cannot be evaluated."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np

from pzazz.stored import Array

_CORRECTIONS = 20
_TRIALS = 20


class Evaluation(Protocol):
    @property
    def loss(self) -> float: ...
    @property
    def gradient(self) -> Array: ...


E = TypeVar("E", bound=Evaluation)


def descend(evaluate: Callable[[Array], E | None], x: Array) -> Iterator[tuple[Array, E]]:
    """The starting point, then each iterate, until no step lowers the loss. `evaluate` gives None on failure."""
    here = evaluate(x)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_CORRECTIONS)
    while here is not None:
        yield x, here
        found = _line_search(evaluate, x, here, _direction(here.gradient, history))
        if found is None and history:
            history.clear()
            found = _line_search(evaluate, x, here, _direction(here.gradient, history))
        if found is None:
            return
        step, change = found[0] - x, found[1].gradient - here.gradient
        if (curvature := float(step @ change)) > 1e-12:
            history.append((step, change, curvature))
        x, here = found


def _direction(gradient: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion (Nocedal & Wright 2006, algorithm 7.4)."""
    if not history:
        return -gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, shares = -gradient, []
    for step, change, curvature in reversed(history):
        shares.append(step @ direction / curvature)
        direction -= shares[-1] * change
    direction *= history[-1][2] / (history[-1][1] @ history[-1][1])
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction += (share - change @ direction / curvature) * step
    return direction


def _line_search(evaluate: Callable[[Array], E | None], x: Array, here: E, direction: Array) -> tuple[Array, E] | None:
    """Brackets a step that meets the weak Wolfe conditions; failing that, takes one that lowered the loss."""
    slope = float(here.gradient @ direction)
    short, long, length, found = 0.0, np.inf, 1.0, None
    for _ in range(_TRIALS if slope < 0 else 0):
        point = x + length * direction
        trial = evaluate(point)
        if trial is None or not trial.loss < here.loss + 1e-4 * length * slope:
            if found is not None:
                break
            long = length
        else:
            found, short = (point, trial), length
            if trial.gradient @ direction >= 0.9 * slope:
                break
        length = 3 * length if long == np.inf else short + (long - short) / 3
    return found
