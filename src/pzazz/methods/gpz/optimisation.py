"""Raising the evidence until the validation score stops rising: one fit in NumPy, or many in step in JAX."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.compute.arrays import choose, repeat
from pzazz.core.compute.device import Device
from pzazz.core.compute.progress import track
from pzazz.core.stored import Array
from pzazz.methods.gpz.basis import Basis
from pzazz.methods.gpz.blocks import Blocks, Part, Sample, StackedSample, stacked
from pzazz.methods.gpz.evidence import Evidence, Parameters, validation_score
from pzazz.methods.gpz.lbfgs import CORRECTIONS, Descent

_STRIDE = 50  # iterations between two looks at a GPU's progress
_BATCH_NUMBERS = 2**27


class Problem(NamedTuple):
    start: Parameters
    learning: Sample
    validation: Sample
    nodes: int  # of a source with noise or gaps

    @property
    def most_in_batch(self) -> int:
        basis, nodes = self.learning.basis, sum(x[..., 0].size for x, _, _ in self.learning.parts)
        history = 4 * CORRECTIONS * len(self.start.flat())
        return max(1, _BATCH_NUMBERS // (max(nodes, 8192) * max(basis.size, basis.terms) + history))


class Optimum(NamedTuple):
    """The iterate with the best validation score."""

    x: Array
    score: Any
    iteration: Any


class _Run(NamedTuple):
    descent: Descent
    best: Optimum
    finished: Any


def optimised(
    problem: Problem, heteroscedastic: bool, iterations: int, patience: int
) -> tuple[Parameters, int]:
    """The best parameters, and their iteration."""
    evidence, run = Evidence(problem.learning, heteroscedastic), _begun(np, problem.start)
    for until in track(range(iterations + 1), "GPz", iterations):
        run = _continued(evidence, problem.validation, problem.start, run, until, patience)
        if run.finished:
            break
    return problem.start.like(run.best.x), int(run.best.iteration)


def optimised_together(
    device: Device,
    problems: Sequence[Problem],
    heteroscedastic: bool,
    iterations: int,
    patience: int,
) -> list[tuple[Parameters, int]]:
    """Likewise, for problems with the same basis."""
    first, each = problems[0], np.ones(len(problems), int)
    starts, *samples, _ = zip(*problems, strict=True)
    start = Parameters(*map(np.stack, zip(*starts, strict=True)))
    parts = [stacked(sample, first.nodes, device.block) for sample in samples]
    advance = device.compile(
        _stacked_run, first.learning.basis, first.learning.joint, heteroscedastic, batched=True
    )
    start, parts = device.put((start, parts))
    run = device.compile(_begun, batched=True)(start)
    for done in track(range(0, iterations + 1, _STRIDE), "GPz", iterations, lambda _: _STRIDE):
        run = advance(*parts, start, run, each * min(done + _STRIDE, iterations), each * patience)
        if np.asarray(run.finished).all():
            break
    best = zip(np.asarray(run.best.x), np.asarray(run.best.iteration).tolist(), strict=True)
    return [(first.start.like(x), iteration) for x, iteration in best]


def _begun(xp: Any, start: Parameters) -> _Run:
    x = start.flat(xp)
    return _Run(
        Descent.starting(xp, x, xp.zeros_like(start.log_alpha)),
        Optimum(x, -np.inf, 0),
        xp.asarray(False),
    )


def _continued(
    evidence: Evidence, validation: Blocks, like: Parameters, run: _Run, until: Any, patience: Any
) -> _Run:
    xp = validation.xp

    def judged(descent: Descent, best: Optimum) -> Optimum:
        score = validation_score(validation, like.like(descent.here.x), descent.here.extra)
        return choose(
            xp,
            score > best.score,
            lambda: Optimum(descent.here.x, score, descent.iteration),
            lambda: best,
        )

    def step(run: _Run) -> _Run:
        descent = run.descent.advanced(xp, lambda x: evidence(like.like(x)))
        moved = descent.iteration > run.descent.iteration
        best = choose(xp, moved, lambda: judged(descent, run.best), lambda: run.best)
        return _Run(descent, best, descent.stuck | (descent.iteration - best.iteration >= patience))

    return repeat(xp, lambda run: ~run.finished & (run.descent.iteration < until), step, run)


def _stacked_run(
    xp: Any,
    basis: Basis,
    joint: bool,
    heteroscedastic: bool,
    learning: list[Part],
    validation: list[Part],
    *rest: Any,
) -> _Run:
    evidence = Evidence(StackedSample(basis, learning, joint), heteroscedastic)
    return _continued(evidence, StackedSample(basis, validation, joint), *rest)
