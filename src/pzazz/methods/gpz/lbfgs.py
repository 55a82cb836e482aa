"""L-BFGS, one evaluation at a time, so that a GPU can run many in step. It survives a trial that gives NaN."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pzazz.core.compute.arrays import assigned, choose
from pzazz.core.stored import Array

CORRECTIONS = 20
_TRIALS = 20


class Point(NamedTuple):
    x: Array
    loss: Any
    gradient: Array
    extra: Array  # whatever else the objective found there


class History(NamedTuple):
    """The latest steps S and changes of gradient Y, in a ring. R_ij = s_i.y_j if i is no later than j, or else 0."""

    steps: Array
    changes: Array
    curvatures: Array  # the diagonal of R
    inverse: Array  # of R; zero for the places not in use
    scale: Any  # s.y / y.y of the latest
    count: Any

    def remembering(self, xp: Any, step: Array, change: Array) -> "History":
        at, curvature = self.count % CORRECTIONS, step @ change
        others = xp.arange(CORRECTIONS) != at
        inverse = self.inverse * (others & others[:, None])
        column = xp.where(others, -inverse @ (self.steps @ change), 1) / curvature
        return History(
            assigned(xp, self.steps, at, step),
            assigned(xp, self.changes, at, change),
            xp.where(others, self.curvatures, curvature),
            xp.where(others, inverse, column[:, None]),
            curvature / (change @ change),
            self.count + 1,
        )

    def direction(self, xp: Any, gradient: Array) -> Array:
        """The two-loop recursion (Nocedal & Wright 2006, algorithm 7.4). Each loop is a solve with R."""
        scale = xp.where(
            self.count > 0, self.scale, 1 / xp.maximum(1, xp.sqrt(gradient @ gradient))
        )
        shares = self.inverse @ (self.steps @ gradient)
        scaled = scale * (gradient - shares @ self.changes)
        return (
            -scaled - (self.curvatures * shares - self.changes @ scaled) @ self.inverse @ self.steps
        )


class Search(NamedTuple):
    """Brackets a step that meets the weak Wolfe conditions; failing that, takes one that lowered the loss."""

    direction: Array
    reached: Point  # the last trial that lowered the loss
    short: Any = 0.0  # its length
    long: Any = float("inf")
    length: Any = 1.0  # of the next trial
    trials: Any = 0


class Descent(NamedTuple):
    here: Point
    search: Search
    history: History
    iteration: Any  # of `here`; the start is 0, once it has been evaluated
    stuck: Any  # no step lowers the loss

    @classmethod
    def starting(cls, xp: Any, x: Array, extra: Array) -> "Descent":
        """The first trial is a step of zero from an infinite loss. `extra` gives that part's shape."""
        here, ring = Point(x, xp.inf, xp.zeros_like(x), extra), (CORRECTIONS, len(x))
        history = History(
            xp.zeros(ring),
            xp.zeros(ring),
            xp.zeros(CORRECTIONS),
            xp.zeros((CORRECTIONS,) * 2),
            1.0,
            0,
        )
        return cls(here, Search(xp.zeros_like(x), here), history, -1, xp.asarray(False))

    def advanced(self, xp: Any, evaluate: Callable[[Array], tuple[Any, Array, Array]]) -> "Descent":
        """After one more trial. `evaluate` gives the loss, its gradient and the extra."""
        here, search = self.here, self.search
        x, slope = here.x + search.length * search.direction, here.gradient @ search.direction
        trial = Point(x, *evaluate(x))
        lowered = (slope <= 0) & (trial.loss < here.loss + 1e-4 * search.length * slope)
        over = xp.where(
            lowered,
            trial.gradient @ search.direction >= 0.9 * slope,
            (search.short > 0) | ~(slope <= 0),
        )
        reached, short, long = choose(
            xp,
            lowered,
            lambda: (trial, search.length, search.long),
            lambda: (search.reached, search.short, search.length),
        )
        length = xp.where(long == xp.inf, 3 * search.length, short + (long - short) / 3)
        tried = self._replace(
            search=Search(search.direction, reached, short, long, length, search.trials + 1)
        )
        return choose(
            xp, over | (search.trials + 1 >= _TRIALS), lambda: tried._turned(xp), lambda: tried
        )

    def _turned(self, xp: Any) -> "Descent":
        """At the end of a search. After one that failed, the history is forgotten, to try straight downhill."""
        here, moved, old = self.search.reached, xp.asarray(self.search.short > 0), self.history
        step, change = here.x - self.here.x, here.gradient - self.here.gradient
        kept = old._replace(inverse=old.inverse * moved, count=old.count * moved)
        history = choose(
            xp, step @ change > 1e-12, lambda: old.remembering(xp, step, change), lambda: kept
        )
        search = Search(history.direction(xp, here.gradient), here)
        return Descent(here, search, history, self.iteration + moved, ~moved & (old.count == 0))
