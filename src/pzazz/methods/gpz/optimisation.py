"""Raising the evidence until the validation score stops rising.

NumPy runs one fit at a time, and JAX many in step.
"""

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
_BATCH_NUMBERS = 2**27  # that a batch of fits may hold on a GPU
_MIN_PADDED_NODES = 8192  # of one fit there


class Problem(NamedTuple):
    """One fit to be optimised."""

    start: Parameters
    learning: Sample
    validation: Sample
    nodes: int  # of a source with noise or gaps

    @property
    def most_in_batch(self) -> int:
        """How many problems of this size a GPU may take at once."""
        basis = self.learning.basis
        nodes = sum(x[..., 0].size for x, _, _ in self.learning.parts)
        design = max(nodes, _MIN_PADDED_NODES) * max(basis.size, basis.terms)
        history = 4 * CORRECTIONS * len(self.start.flat())
        return max(1, _BATCH_NUMBERS // (design + history))


class Optimum(NamedTuple):
    """The iterate with the best validation score."""

    x: Array
    score: Any
    iteration: Any


class _Run(NamedTuple):
    descent: Descent
    best: Optimum
    finished: Any


def optimise(
    problem: Problem, heteroscedastic: bool, iterations: int, patience: int
) -> tuple[Parameters, int]:
    """The best parameters, and their iteration."""
    evidence = Evidence(problem.learning, heteroscedastic)
    run = _start_run(np, problem.start)
    for until in track(range(iterations + 1), "GPz", iterations):
        run = _continue_run(evidence, problem.validation, problem.start, run, until, patience)
        if run.finished:
            break
    return problem.start.like(run.best.x), int(run.best.iteration)


def optimise_together(
    device: Device,
    problems: Sequence[Problem],
    heteroscedastic: bool,
    iterations: int,
    patience: int,
) -> list[tuple[Parameters, int]]:
    """The same as `optimise` of each problem, in JAX. The problems must have one basis."""
    first = problems[0]
    starts = [problem.start for problem in problems]
    start = Parameters(*map(np.stack, zip(*starts, strict=True)))
    learning = stacked([problem.learning for problem in problems], first.nodes, device.block)
    validation = stacked([problem.validation for problem in problems], first.nodes, device.block)
    start, learning, validation = device.put((start, learning, validation))

    basis, joint = first.learning.basis, first.learning.joint
    advance = device.compile(_continue_stacked_run, basis, joint, heteroscedastic, batched=True)
    run = device.compile(_start_run, batched=True)(start)
    for done in track(range(0, iterations + 1, _STRIDE), "GPz", iterations, lambda _: _STRIDE):
        until = np.full(len(problems), min(done + _STRIDE, iterations))
        run = advance(learning, validation, start, run, until, np.full(len(problems), patience))
        if np.asarray(run.finished).all():
            break
    best = zip(np.asarray(run.best.x), np.asarray(run.best.iteration).tolist(), strict=True)
    return [(first.start.like(x), iteration) for x, iteration in best]


def _start_run(xp: Any, start: Parameters) -> _Run:
    x = start.flat(xp)
    descent = Descent.start(xp, x, xp.zeros_like(start.log_alpha))
    return _Run(descent, Optimum(x, -np.inf, 0), finished=xp.asarray(False))


def _continue_run(
    evidence: Evidence, validation: Blocks, start: Parameters, run: _Run, until: Any, patience: Any
) -> _Run:
    """Go on to iteration `until`, unless the run finishes first. `start` gives only shapes."""
    xp = validation.xp

    def update_best(descent: Descent, best: Optimum) -> Optimum:
        score = validation_score(validation, start.like(descent.here.x), descent.here.extra)
        latest = Optimum(descent.here.x, score, descent.iteration)
        return choose(xp, score > best.score, lambda: latest, lambda: best)

    def step(run: _Run) -> _Run:
        descent = run.descent.advance(xp, lambda x: evidence(start.like(x)))
        moved = descent.iteration > run.descent.iteration
        best = choose(xp, moved, lambda: update_best(descent, run.best), lambda: run.best)
        out_of_patience = descent.iteration - best.iteration >= patience
        return _Run(descent, best, descent.stuck | out_of_patience)

    return repeat(xp, lambda run: ~run.finished & (run.descent.iteration < until), step, run)


def _continue_stacked_run(
    xp: Any,
    basis: Basis,
    joint: bool,
    heteroscedastic: bool,
    learning: list[Part],
    validation: list[Part],
    start: Parameters,
    run: _Run,
    until: Any,
    patience: Any,
) -> _Run:
    """`_continue_run` of arrays alone, for JAX to compile."""
    evidence = Evidence(StackedSample(basis, learning, joint), heteroscedastic)
    validation_sample = StackedSample(basis, validation, joint)
    return _continue_run(evidence, validation_sample, start, run, until, patience)
