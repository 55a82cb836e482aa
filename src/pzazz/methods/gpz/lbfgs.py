"""L-BFGS, one evaluation at a time, so that a GPU can run many in step.

It survives a trial that gives NaN. `xp` is the array library. JAX cannot branch on a value, so a
condition here is `xp.where` or `choose`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from pzazz.core.compute.arrays import assigned, choose
from pzazz.core.stored import Array

CORRECTIONS = 20  # the steps that are remembered
_MAX_TRIALS = 20  # in one line search
_WOLFE_DECREASE = 1e-4  # c1 of Nocedal & Wright 2006, eq. 3.6
_WOLFE_CURVATURE = 0.9  # c2
_MIN_CURVATURE = 1e-12  # s.y of a step that is remembered


class Point(NamedTuple):
    """The objective at `x`."""

    x: Array
    loss: Any
    gradient: Array
    extra: Array  # whatever else the objective computed there


class History(NamedTuple):
    """The latest steps S and changes of gradient Y, in a ring buffer.

    R_ij = s_i.y_j if step i is no later than step j, or else 0.
    """

    steps: Array
    changes: Array
    curvatures: Array  # the diagonal of R
    inverse: Array  # of R; zero for the slots not in use
    scale: Any  # s.y / y.y of the latest
    count: Any

    def remember(self, xp: Any, step: Array, change: Array) -> "History":
        """The history with this pair in the slot of its oldest."""
        slot = self.count % CORRECTIONS
        curvature = step @ change
        others = xp.arange(CORRECTIONS) != slot
        inverse = xp.where(others & others[:, None], self.inverse, 0)
        column = xp.where(others, -inverse @ (self.steps @ change), 1) / curvature
        return History(
            steps=assigned(xp, self.steps, slot, step),
            changes=assigned(xp, self.changes, slot, change),
            curvatures=xp.where(others, self.curvatures, curvature),
            inverse=xp.where(others, inverse, column[:, None]),
            scale=curvature / (change @ change),
            count=self.count + 1,
        )

    def direction(self, xp: Any, gradient: Array) -> Array:
        """The two-loop recursion (Nocedal & Wright 2006, algorithm 7.4), as two solves with R."""
        first_scale = 1 / xp.maximum(1, xp.sqrt(gradient @ gradient))
        scale = xp.where(self.count > 0, self.scale, first_scale)
        alpha = self.inverse @ (self.steps @ gradient)
        r = scale * (gradient - alpha @ self.changes)
        return -r - (self.curvatures * alpha - self.changes @ r) @ self.inverse @ self.steps


class Search(NamedTuple):
    """A line search, which brackets a step that meets the weak Wolfe conditions.

    Failing that, it takes one that lowered the loss.
    """

    direction: Array
    reached: Point  # the last trial that lowered the loss
    short: Any = 0.0  # its length
    long: Any = float("inf")  # the length of the last trial that did not
    length: Any = 1.0  # of the next trial
    trials: Any = 0


class Descent(NamedTuple):
    """The whole state of the optimiser."""

    here: Point
    search: Search
    history: History
    iteration: Any  # of `here`; the start is 0, once it has been evaluated
    stuck: Any  # no step lowers the loss

    @classmethod
    def start(cls, xp: Any, x: Array, extra: Array) -> "Descent":
        """The first trial is a step of zero from an infinite loss. `extra` gives only a shape."""
        here = Point(x, xp.inf, xp.zeros_like(x), extra)
        history = History(
            steps=xp.zeros((CORRECTIONS, len(x))),
            changes=xp.zeros((CORRECTIONS, len(x))),
            curvatures=xp.zeros(CORRECTIONS),
            inverse=xp.zeros((CORRECTIONS, CORRECTIONS)),
            scale=1.0,
            count=0,
        )
        return cls(here, Search(xp.zeros_like(x), here), history, -1, xp.asarray(False))

    def advance(self, xp: Any, evaluate: Callable[[Array], tuple[Any, Array, Array]]) -> "Descent":
        """The state after one more trial. `evaluate` gives the loss, its gradient and the extra."""
        here, search = self.here, self.search
        x = here.x + search.length * search.direction
        trial = Point(x, *evaluate(x))

        slope = here.gradient @ search.direction
        downhill = slope <= 0  # false for NaN
        lowered = downhill & (trial.loss < here.loss + _WOLFE_DECREASE * search.length * slope)
        flattened = trial.gradient @ search.direction >= _WOLFE_CURVATURE * slope
        finished = xp.where(lowered, flattened, (search.short > 0) | ~downhill)

        reached, short, long = choose(
            xp,
            lowered,
            lambda: (trial, search.length, search.long),
            lambda: (search.reached, search.short, search.length),
        )
        length = xp.where(long == xp.inf, 3 * search.length, short + (long - short) / 3)
        trials = search.trials + 1
        state = self._replace(search=Search(search.direction, reached, short, long, length, trials))
        finished = finished | (trials >= _MAX_TRIALS)
        return choose(xp, finished, lambda: state._end_search(xp), lambda: state)

    def _end_search(self, xp: Any) -> "Descent":
        """Take the step, and begin the next search.

        After a search that failed, the history is forgotten, to try straight downhill.
        """
        here = self.search.reached
        moved = xp.asarray(self.search.short > 0)
        step = here.x - self.here.x
        change = here.gradient - self.here.gradient
        old = self.history
        kept = old._replace(
            inverse=xp.where(moved, old.inverse, 0), count=xp.where(moved, old.count, 0)
        )
        is_convex = step @ change > _MIN_CURVATURE
        history = choose(xp, is_convex, lambda: old.remember(xp, step, change), lambda: kept)
        search = Search(history.direction(xp, here.gradient), here)
        iteration = choose(xp, moved, lambda: self.iteration + 1, lambda: self.iteration)
        return Descent(here, search, history, iteration, stuck=~moved & (old.count == 0))
